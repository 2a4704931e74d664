/**
 * A run that a person recorded has gaps in its context: few may read jobgate's key, and work that is marked done may
 * come before its release does. The first Job that matches it fills them.
 */
import { counterpart, showsInstallation, type BoundObject, type Input, type RunContext } from './context.js';
import type { RunSpec } from './job-run.js';

function filledInput(startedAt: string, then: RunContext, now: RunContext, input: Input): Input {
  const before = counterpart(input, then.inputs);
  if (before?.digests && then.keyId === now.keyId) return before;
  // A person vouches for marked work. For an adopted run, the input must be as old as the run: one that is
  // absent may have been deleted since.
  const unchanged = then.provisional === 'marked' || (input.writtenAt !== undefined && input.writtenAt <= startedAt);
  return unchanged ? input : { ...input, state: 'Unsettled' };
}

export function filledContext({ context: then, startedAt }: RunSpec, now: RunContext): RunContext | undefined {
  if (!then?.provisional) return then;
  const known = (before: BoundObject | undefined, present: BoundObject | undefined): BoundObject | undefined =>
    before?.uid ? before : present;
  const { installation, release } = showsInstallation(then)
    ? then
    : { ...now, release: now.release && { ...now.release, skipped: true as const } };
  return {
    keyId: now.keyId,
    inputs: now.inputs?.map((input) => filledInput(startedAt, then, now, input)),
    owner: known(then.owner, now.owner),
    serviceAccount: known(then.serviceAccount, now.serviceAccount),
    boundTo: now.boundTo?.flatMap((bound) => known(counterpart(bound, then.boundTo), bound) ?? []),
    deploy: then.deploy ?? now.deploy,
    installation,
    release,
  };
}

/** What to keep of a context that a person read for the next revision of a release. */
export function provisionalContext(seen: RunContext, provisional: RunContext['provisional']): RunContext {
  const { owner, serviceAccount, boundTo, installation, awaitsWitnesses, release } = seen;
  const skipped = provisional === 'marked' || undefined;
  const current = release && { ...release, revision: release.revision - 1, skipped };
  return { owner, serviceAccount, boundTo, installation, awaitsWitnesses, release: current, provisional };
}
