/** Reads the ConfigMaps and Secrets that a Job consumes. */
import type { FactValues } from '../../rules/facts/observation.js';
import { digestKeys, type Digester, type InputSource } from '../../rules/job/inputs.js';
import { timestamp, type DataObject, type KubeObject } from '../../rules/job/job.js';
import { ignoresInput, inputsThatCount, type Plan } from '../../rules/plan/plan.js';
import { kindAndName } from '../../rules/runs/context.js';
import { find, hasStatus } from '../client/api.js';
import { CONTEXT_RESOURCES } from '../client/resources.js';
import type { ReaderDeps } from '../deployers/finder.js';

type Consumed = { input: FactValues['inputs']['inputs'][0]; writtenMs: number };

/** For a person who may not read jobgate's key. */
const KEYS_ONLY: Digester = { keyId: '', digest: () => '' };

export function lastWriteMs({ metadata }: KubeObject): number {
  const times = [metadata.creationTimestamp, ...(metadata.managedFields ?? []).map(({ time }) => time)];
  return Math.max(...times.map((time) => (time ? Date.parse(time) : 0)));
}

async function readInput(
  deps: ReaderDeps,
  namespace: string,
  plan: Plan,
  source: InputSource,
  startedAtMs: number,
): Promise<Consumed> {
  const { kind, name } = source;
  const digester = deps.digester();
  const unreadable: Consumed = { input: { kind, name, state: 'Unreadable' }, writtenMs: Infinity };
  if (kind === 'Secret' && !deps.config().readSecrets) return unreadable;
  const hidden = `${kindAndName(source)} cannot be compared: ${deps.person?.keyless ?? 'you have no read access'}`;
  const refused = deps.person ? { input: { ...unreadable.input, hidden }, writtenMs: 0 } : unreadable;
  if (!digester && !deps.person) return refused;
  try {
    const object = await find<DataObject>(deps.api, { resource: CONTEXT_RESOURCES[kind], namespace, name });
    if (!object) return { input: { kind, name, state: 'Absent' }, writtenMs: 0 };
    const data = Object.entries({ ...object.data, ...object.binaryData }).filter(
      ([key]) => !ignoresInput(plan, source, key),
    );
    const digests = digestKeys(digester ?? KEYS_ONLY, namespace, source, Object.fromEntries(data));
    const writtenMs = lastWriteMs(object);
    const state = writtenMs > startedAtMs ? 'Unsettled' : 'Present';
    return {
      input: { kind, name, state, digests, writtenAt: timestamp(writtenMs), hidden: digester ? undefined : hidden },
      writtenMs,
    };
  } catch (error) {
    if (hasStatus(error, 403)) return refused;
    throw error;
  }
}

export async function readInputs(
  deps: ReaderDeps,
  namespace: string,
  plan: Plan,
  startedAtMs = Infinity,
): Promise<FactValues['inputs']> {
  const consumed = await Promise.all(
    inputsThatCount(plan).map((source) => readInput(deps, namespace, plan, source, startedAtMs)),
  );
  return {
    keyId: deps.digester()?.keyId,
    inputs: consumed.map(({ input }) => input),
    writtenMs: Math.max(0, ...consumed.map(({ writtenMs }) => writtenMs)),
  };
}
