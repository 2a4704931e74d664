/** What a run depended on besides its Job. A completed run counts only while that still holds. */
import type { InputKind } from '../job/inputs.js';
import { controllerOf, type Job, type StringMap } from '../job/job.js';
import { show } from '../job/text.js';
import { LATE_WITNESS_WINDOW_MS, type Installation, type Witness } from './installation.js';

export interface BoundObject {
  kind: string;
  name: string;
  /** Absent if the object did not exist. */
  uid?: string;
  /** The object is a hook, so its deployer makes it anew for each deploy. */
  hook?: true;
}

export interface Input {
  kind: InputKind;
  name: string;
  /** `Unsettled`: it was written around the run, so which content the run saw is not known. */
  state: 'Present' | 'Absent' | 'Unreadable' | 'Unsettled';
  digests?: StringMap;
  writtenAt?: string;
  /** For an unsettled input: how it was when the run ended. */
  lastDigests?: StringMap;
}

/** One revision of a Helm release. */
export interface ReleaseMark {
  /** When the release was first installed, to the nanosecond. It tells one installation from the next. */
  installedAt: string;
  revision: number;
  /** A keyed digest of the chart and the values. */
  digest: string;
  /** Where Helm keeps the release's Secrets, if that is not the Job's namespace. */
  storedIn?: string;
  /** The Job did not run in this revision. */
  skipped?: true;
}

export interface RunContext {
  owner?: BoundObject;
  serviceAccount?: BoundObject;
  boundTo?: BoundObject[];
  keyId?: string;
  inputs?: Input[];
  installation?: Installation;
  /** A hook that ran before its application had objects. The first that appear become its witnesses. */
  awaitsWitnesses?: boolean;
  /** The last revision in which the Job ran or was skipped. */
  release?: ReleaseMark;
  /** Under Argo CD and Flux: `revision:` and a digest of the source's revision. */
  deploy?: string;
  /** Of a run that a person recorded, until a Job has matched it. */
  provisional?: 'marked' | 'adopted';
}

export const releaseOf = (context: RunContext | undefined): string | undefined =>
  context?.installation?.identified ? context.installation.releases[0]?.id : undefined;

export const witnessesIn = (context: RunContext | undefined): Witness[] =>
  (context?.installation?.identified && context.installation.releases[0]?.witnesses) || [];

/** Whether Helm's revision or a witness can tell this installation from the next. */
export const showsInstallation = (context: RunContext | undefined): boolean =>
  Boolean(context?.release) || witnessesIn(context).length > 0;

/**
 * The run's witnesses. A PreSync hook runs before its application has any object, so it takes those of `present` that
 * appeared right after it: had the application been installed again since, the hook would have run again first.
 */
export function witnessesOfRun(
  run: { startedAt: string; finishedAt?: string; context?: RunContext },
  present: readonly Witness[],
): Witness[] {
  if (!run.context?.awaitsWitnesses) return witnessesIn(run.context);
  const lastMs = Date.parse(run.finishedAt ?? run.startedAt) + LATE_WITNESS_WINDOW_MS;
  return present.filter(({ createdAt }) => Date.parse(createdAt) <= lastMs);
}

/** As a message names it. */
export const kindAndName = ({ kind, name }: { kind: string; name: string }): string => `${kind} ${show(name)}`;

export const counterpart = <T extends { kind: string; name: string }>(
  item: Pick<T, 'kind' | 'name'>,
  among: readonly T[] | undefined,
): T | undefined => among?.find(({ kind, name }) => kind === item.kind && name === item.name);

export function ownerOf(job: Job): BoundObject | undefined {
  const owner = controllerOf(job) ?? job.metadata.ownerReferences?.[0];
  return owner && { kind: owner.kind, name: owner.name, uid: owner.uid };
}

/** The keys whose content is known to differ. */
export function changedKeys(then: Input | undefined, now: Input): string[] {
  if (!then?.digests || !now.digests) return [];
  const [before, after] = [new Map(Object.entries(then.digests)), new Map(Object.entries(now.digests))];
  return [...new Set([...before.keys(), ...after.keys()])].filter((key) => before.get(key) !== after.get(key));
}

/** Marks the inputs that differ at the end of a run. A Job that fills its own Secret must not match an emptied one. */
export function settledAgainst(start: RunContext, end: Pick<RunContext, 'keyId' | 'inputs'>): RunContext {
  if (!start.inputs || start.keyId !== end.keyId) return start;
  const inputs = start.inputs.map((input): Input => {
    const after = counterpart(input, end.inputs);
    // Gone is normal: Helm deletes a hook's ConfigMap along with the hook.
    const written = after?.state === 'Present' && (input.state === 'Absent' || changedKeys(input, after).length > 0);
    return written || input.state === 'Unsettled'
      ? { ...input, state: 'Unsettled', lastDigests: after?.digests }
      : input;
  });
  return { ...start, inputs };
}
