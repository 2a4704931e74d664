import { deployerOf } from '../deployers/deployers.js';
import { ignoresInput } from '../plan/plan.js';
import { counterpart, kindAndName, type BoundObject } from '../runs/context.js';
import { check, hasContext, objection, type Match, type Objection } from './check.js';

type Found = Objection<'ContextChanged'>[];

function replaced(then: BoundObject | undefined, now: BoundObject | undefined, settled = false): Found {
  const either = now ?? then;
  if (!either || then?.uid === now?.uid) return [];
  const detail = `${kindAndName(either)} is another object (UID ${then?.uid ?? 'none'}, now ${now?.uid ?? 'none'})`;
  return objection('ContextChanged', settled ? 'settled' : 'changed', detail);
}

function rebound(then: BoundObject | undefined, now: BoundObject): Found {
  if (now.uid !== undefined) return replaced(then, now, then?.uid !== undefined);
  const detail = `${kindAndName(now)} does not exist${now.kind === 'Secret' ? ', or jobgate may not read it' : ''}`;
  return objection('ContextChanged', 'changed', detail);
}

/** An account that is a hook is new for each deploy. With `detectRepairs` off, that is the one sign of a repair left. */
function newAccount({ run, plan, detectRepairs }: Match, now: BoundObject | undefined): Found {
  const then = run.spec.context?.serviceAccount;
  if (!now || ignoresInput(plan, now)) return [];
  const isHook = now.uid === undefined ? then?.hook : now.hook;
  if (isHook && deployerOf(plan.origin).releases && (detectRepairs || plan.sources.run)) return [];
  return replaced(then, now, Boolean(then?.uid && now.uid && !isHook));
}

/** The owner, the ServiceAccount and the `bound-to` objects keep their UIDs. */
export const sameIdentities = check(
  ['identities'],
  (match) => {
    const [then, now] = [match.run.spec.context!, match.identities];
    return [
      ...replaced(then.owner, now.owner),
      ...newAccount(match, now.serviceAccount),
      ...now.boundTo.flatMap((bound) => rebound(counterpart(bound, then.boundTo), bound)),
    ];
  },
  hasContext,
);
