/** Every change of a JobRun. A function that returns undefined has found nothing to change. */
import { argoPhasesOf } from '../job/hooks.js';
import { imagesOf } from '../job/image.js';
import { timestamp, type Job } from '../job/job.js';
import { HASH_LABEL, SERIES_LABEL, type Mode } from '../job/names.js';
import { doesWork, finishedAtOf, outcomeOf } from '../job/state.js';
import { clip } from '../job/text.js';
import { storedOrigin } from '../plan/kinds.js';
import { policiesBehind, type Plan } from '../plan/plan.js';
import { RECIPE } from '../version/version-hash.js';
import type { Failure } from './attempts.js';
import { releaseOf, settledAgainst, showsInstallation, witnessesOfRun, type RunContext } from './context.js';
import { installationOf, type Witness } from './installation.js';
import {
  attemptsOf,
  forgetWithOf,
  HOUR_MS,
  identityOf,
  likelyReleaseOf,
  runName,
  seriesId,
  versionLabel,
  versionsOf,
  type Duplicates,
  type JobRun,
  type RunSpec,
} from './job-run.js';
import { filledContext } from './provisional.js';
import { withTokensOf } from './tokens.js';
import { durationSecondsOf, runCountsOf, totalsOf, type Totals } from './totals.js';

export type RunStart = Pick<RunSpec, 'startedAt' | 'cause' | 'reason' | 'context' | 'parts' | 'release'>;

const MAX_REASON_LENGTH = 1024;
const MAX_ATTEMPTS = 5;
const MAX_VERSIONS = 20;
const MAX_EVICTED = 20;

const withSpec = (run: JobRun, changes: Partial<RunSpec>): JobRun => ({ ...run, spec: { ...run.spec, ...changes } });

const nextSequence = (series: readonly JobRun[]): number => Math.max(0, ...series.map(({ spec }) => spec.sequence)) + 1;

/** The versions that a run stands for, once this Job has run or been skipped for it. */
const withVersionsOf = (plan: Plan, run?: JobRun): string[] =>
  [...new Set([...(run?.spec.versions ?? []), ...versionsOf(plan)])].slice(-MAX_VERSIONS);

function policiesOf(plan: Plan): string[] | undefined {
  const policies = policiesBehind(plan);
  return policies.length > 0 ? policies : undefined;
}

/** What a new run keeps of the last of the same version. A claim that is taken up again is no new attempt. */
function carriedOver(plan: Plan, earlier: JobRun | undefined): Partial<RunSpec> {
  const isResumed = earlier?.spec.job.uid === plan.sent.metadata.uid && earlier?.spec.outcome === 'Running';
  const attempts = !earlier || isResumed ? earlier?.spec.earlierAttempts : attemptsOf(earlier);
  return {
    // An attempt that still says Running has lost its Job.
    earlierAttempts: attempts
      ?.slice(1 - MAX_ATTEMPTS)
      .map((one) => (one.outcome === 'Running' ? { ...one, outcome: 'Abandoned' } : one)),
    earlier: earlier && (isResumed ? earlier.spec.earlier : runCountsOf(earlier)),
    rerunTokens: withTokensOf(plan, earlier?.spec.rerunTokens),
    versions: withVersionsOf(plan, earlier),
  };
}

/** A run that starts now. `series` holds the runs of its series, perhaps one of the same name. */
export function started(plan: Plan, namespace: string, start: RunStart, series: readonly JobRun[]): JobRun {
  const name = runName(plan.series, plan.hash);
  const earlier = series.find((run) => run.metadata.name === name);
  return {
    apiVersion: 'jobgate.dev/v1',
    kind: 'JobRun',
    metadata: {
      ...earlier?.metadata,
      name,
      namespace,
      labels: { ...earlier?.metadata.labels, [HASH_LABEL]: plan.hash, [SERIES_LABEL]: seriesId(plan.series) },
    },
    spec: {
      recipe: RECIPE,
      series: plan.series,
      versionHash: plan.hash,
      version: versionLabel(plan),
      job: identityOf(plan.sent),
      ...storedOrigin(plan.origin),
      outcome: 'Running',
      ...start,
      reason: clip(start.reason, MAX_REASON_LENGTH),
      release: start.release ?? likelyReleaseOf(plan),
      sequence: nextSequence(series),
      superseded: false,
      ...carriedOver(plan, earlier),
      completions: plan.sent.spec.completions,
      forgetWith: forgetWithOf(plan),
      images: imagesOf(plan.sent.spec.template).slice(0, MAX_VERSIONS),
      policies: policiesOf(plan),
      duplicates: earlier ? duplicatesOf(earlier) : { stopped: 0, audited: 0 },
    },
  };
}

/** A run that is recorded only after a later one of its series. */
export const overtaken = (run: JobRun): JobRun => withSpec(run, { superseded: true, sequence: 0 });

/** A flag, and not only the order of the runs, because a person may delete the newer one. */
export const superseded = (run: JobRun): JobRun => withSpec(run, { superseded: true });

export const undoneBy = (run: JobRun, hook: Job): JobRun =>
  withSpec(run, {
    undoneBy: hook.metadata.name,
    undoneOn: argoPhasesOf(hook).includes('syncfail') ? 'SyncFail' : undefined,
  });

export interface RunEnd {
  failure?: Failure;
  /** The Job's inputs as they are now. */
  inputs?: Pick<RunContext, 'keyId' | 'inputs'>;
}

/** The run as its Job ended it. A success policy, or scaling, can complete a Job with part of its work undone. */
export function finished(run: JobRun, job: Job, { failure, inputs }: RunEnd = {}): JobRun {
  const { completions = job.spec.completions, context } = run.spec;
  const [outcome, finishedAt] = [doesWork(job) ? outcomeOf(job) : 'Abandoned', finishedAtOf(job)] as const;
  if (!outcome) return run;
  const whole =
    completions === job.spec.completions && (!job.spec.successPolicy || job.status?.succeeded === completions);
  const { creationTimestamp = '' } = run.metadata;
  return withSpec(run, {
    outcome,
    finishedAt,
    finishedVersion: job.metadata.resourceVersion,
    failure,
    partial: (outcome === 'Complete' && !whole) || undefined,
    recordedLate: (finishedAt !== undefined && creationTimestamp > finishedAt) || undefined,
    context: context && inputs ? settledAgainst(context, inputs) : context,
  });
}

/** Its Job went before it was seen to finish. */
export const abandoned = (run: JobRun, nowMs: number): JobRun =>
  withSpec(run, { outcome: 'Abandoned', finishedAt: timestamp(nowMs) });

/** By `mark-done` or `adopt`. `same` is the server's own record of the very same attempt, if there is one. */
export function recordedByPerson(
  run: JobRun,
  done: Pick<RunSpec, 'job' | 'finishedAt' | 'recordedBy'>,
  same?: JobRun,
): JobRun {
  // Without a Job there is none whose deletion could ask for another run.
  const forgetWith = done.job.uid ? run.spec.forgetWith : undefined;
  return withSpec(run, {
    ...done,
    outcome: 'Complete',
    forgetWith,
    earlierAttempts: (same ?? run).spec.earlierAttempts,
    earlier: (same ?? run).spec.earlier,
  });
}

/** The counters, with what an older JobRun only implies written out before the run that it rests on is replaced. */
function duplicatesOf(run: JobRun): Duplicates & Pick<Totals, 'rejected' | 'wouldReject' | 'secondsSaved'> {
  const { rejected, wouldReject, secondsSaved } = totalsOf(run);
  return { ...run.spec.duplicates, rejected, wouldReject, secondsSaved };
}

export interface Sighting {
  outcome: 'skip' | 'reject';
  ground?: { name: string };
}

/** One more duplicate was stopped or, in audit mode, would have been. */
export function counted(run: JobRun, { outcome, ground }: Sighting, mode: Mode, nowMs: number, uid?: string): JobRun {
  const old = duplicatesOf(run);
  if (uid !== undefined && old.lastJob === uid) return run;
  const lastAt = timestamp(nowMs);
  const sameHour = old.burstSince !== undefined && nowMs - Date.parse(old.burstSince) < HOUR_MS;
  const burst = sameHour ? { burst: (old.burst ?? 0) + 1 } : { burst: 1, burstSince: lastAt };
  const rejections = Number(outcome === 'reject');
  const counts =
    mode === 'audit'
      ? { audited: old.audited + 1, wouldReject: old.wouldReject + rejections }
      : {
          stopped: old.stopped + 1,
          rejected: old.rejected + rejections,
          secondsSaved: old.secondsSaved + durationSecondsOf(run),
          lastStoppedAt: lastAt,
        };
  const duplicates = { ...old, ...counts, ground: ground?.name, lastAt, lastJob: uid, ...burst };
  // A duplicate that is stopped shows that this run is wanted again.
  return withSpec(run, { duplicates, ...(mode !== 'audit' && { replacedAt: undefined }) });
}

/** One more Job ran in audit mode that a suggested setting would have skipped. */
export const countedAsSkippable = (run: JobRun): JobRun =>
  withSpec(run, { duplicates: { ...run.spec.duplicates, couldSkip: totalsOf(run).couldSkip + 1 } });

/** After a duplicate has found the context to hold, what shows its installation today takes over. */
function renewed(then: RunContext | undefined, now: RunContext | undefined): RunContext | undefined {
  if (!then || !now) return then;
  const release = now.release && { ...now.release, skipped: true as const };
  if (then.provisional) return { ...now, release };
  if (!showsInstallation(now) || (release?.revision ?? Infinity) < (then.release?.revision ?? 0)) return then;
  return { ...then, release, deploy: now.deploy, installation: now.installation, awaitsWitnesses: undefined };
}

/** A Job is about to be skipped for this run. From now on it is that Job whose deletion asks for another run. */
export function skippedFor(run: JobRun, plan: Plan, context: RunContext | undefined): JobRun {
  return withSpec(run, {
    context: renewed(run.spec.context, context),
    versions: withVersionsOf(plan, run),
    policies: policiesOf(plan),
    forgetWith: forgetWithOf(plan),
    keptFor: undefined,
  });
}

/** The Job of this name has been created again, so applying it is no longer a special case. */
export function recreated(run: JobRun, name: string | undefined): JobRun | undefined {
  const { evicted = [] } = run.spec;
  return evicted.includes(name ?? '')
    ? withSpec(run, { evicted: evicted.filter((other) => other !== name) })
    : undefined;
}

/** A rollback has returned the series to this run's version. */
export const returnedTo = (run: JobRun, series: readonly JobRun[]): JobRun =>
  withSpec(run, { superseded: false, sequence: nextSequence(series) });

/** An update is changing a Job back to this run's version. */
export const rerunRequested = (run: JobRun): JobRun => withSpec(run, { rerunRequested: true });

/** The Job is about to go, and not by a person's wish, so the run is not to be forgotten with it. */
export function outlivingJob(run: JobRun, { metadata: { name = '', uid } }: Job, evicts: boolean): JobRun | undefined {
  const { forgetWith, evicted = [] } = run.spec;
  if (forgetWith && forgetWith.uid === uid) return withSpec(run, { forgetWith: undefined, keptFor: uid });
  return evicts && !evicted.includes(name)
    ? withSpec(run, { evicted: [...evicted, name].slice(-MAX_EVICTED) })
    : undefined;
}

/** The Job is about to make way for another, which may be deleted before it has a run of its own. */
export function replaced(run: JobRun, job: Job, nowMs: number): JobRun | undefined {
  const kept = outlivingJob(run, job, false);
  return run.spec.outcome === 'Complete' ? withSpec(kept ?? run, { replacedAt: timestamp(nowMs) }) : kept;
}

/** Undoes `outlivingJob` and `replaced`, for a Job that did not go after all. */
export function tiedTo(run: JobRun, job: Job): JobRun | undefined {
  if (run.spec.keptFor === job.metadata.uid)
    return withSpec(run, { forgetWith: identityOf(job), keptFor: undefined, replacedAt: undefined });
  return run.spec.replacedAt === undefined ? undefined : withSpec(run, { replacedAt: undefined });
}

/** The witnesses that a PreSync hook was waiting for have appeared. */
export function witnessed(run: JobRun, present: readonly Witness[]): JobRun | undefined {
  const [id, witnesses] = [releaseOf(run.spec.context), witnessesOfRun(run.spec, present)];
  if (!id || witnesses.length === 0) return undefined;
  const installation = installationOf(id, witnesses);
  return withSpec(run, { context: { ...run.spec.context, installation, awaitsWitnesses: undefined } });
}

/** A run that a person recorded, as it is to be judged. This is never stored. */
export const withGapsFilled = (run: JobRun, now: RunContext): JobRun =>
  run.spec.context?.provisional ? withSpec(run, { context: filledContext(run.spec, now) }) : run;

/** A duplicate that ran in audit mode, as it would be on record had it been skipped. This is never stored. */
export function asIfEnforced(run: JobRun): JobRun {
  const { cause, context } = run.spec;
  if (cause !== 'Duplicate' || !context?.release) return run;
  return withSpec(run, { context: { ...context, release: { ...context.release, skipped: true } } });
}
