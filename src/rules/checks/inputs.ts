import type { FactValues } from '../facts/observation.js';
import { ALL_KEYS } from '../job/inputs.js';
import { show } from '../job/text.js';
import { ignoresInput, type Plan } from '../plan/plan.js';
import { changedKeys, counterpart, kindAndName, type Input } from '../runs/context.js';
import { check, hasContext, objection, type Objection } from './check.js';

type Found = Objection<'InputChanged' | 'UnknownContext'>[];

const doubt = (detail: string): Found => objection('UnknownContext', 'doubt', detail);

/** All that a person can tell without jobgate's key. Removing a key need not change the time of the last write. */
function looksUnwritten(before: Input | undefined, now: Input): boolean {
  const keysOf = ({ digests }: Input): string =>
    Object.keys(digests ?? {})
      .sort()
      .join();
  return (
    before?.state === 'Present' &&
    now.state === 'Present' &&
    before.writtenAt === now.writtenAt &&
    keysOf(before) === keysOf(now)
  );
}

function compare(
  before: Input | undefined,
  input: FactValues['inputs']['inputs'][0],
  sameKey: boolean,
  plan: Plan,
): Found {
  const name = kindAndName(input);
  if (input.hidden) return looksUnwritten(before, input) ? [] : objection('UnknownContext', 'unread', input.hidden);
  if (input.state === 'Unreadable') return doubt(`jobgate may not read ${name}, so it cannot see a change`);
  if (!before || before.state === 'Unreadable') return doubt(`the last run has no record of ${name}`);
  if (!sameKey && input.state !== 'Absent') return doubt("jobgate's digest key is new, so inputs cannot be compared");
  if ((before.state === 'Absent') !== (input.state === 'Absent'))
    return objection('InputChanged', 'changed', `${name} was ${input.state === 'Present' ? 'created' : 'deleted'}`);
  // The run may be older than the setting.
  const keys = changedKeys(before, input).filter((key) => !ignoresInput(plan, input, key));
  // A Job that writes its own input finds it changed after every run.
  const unsettled = before.state === 'Unsettled';
  const changedSince = changedKeys({ ...before, digests: before.lastDigests }, input);
  if (keys.length === 0 && unsettled) return doubt(`${name} was written while the last run was under way`);
  const certainty = unsettled && changedSince.length === 0 ? 'changed' : 'settled';
  return keys.flatMap((key) =>
    objection('InputChanged', certainty, key === ALL_KEYS ? `${name} changed` : `key ${show(key)} of ${name} changed`),
  );
}

/** The ConfigMap and Secret keys that the Job consumes keep their content. */
export const sameInputs = check(
  ['inputs'],
  ({ run, plan, inputs: now }) => {
    const then = run.spec.context!;
    return now.inputs.flatMap((input) =>
      compare(counterpart(input, then.inputs), input, then.keyId === now.keyId, plan),
    );
  },
  hasContext,
);
