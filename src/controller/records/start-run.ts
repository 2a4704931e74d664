/** Writes the start of a run. What it outdates is marked first, so that a crash in between can only cause a rerun. */
import { ApiError } from '../../cluster/client/api.js';
import { amend, type Ledger } from '../../cluster/ledger/ledger.js';
import { deployerOf } from '../../rules/deployers/deployers.js';
import { undoesWork } from '../../rules/job/hooks.js';
import { finishedAtOf } from '../../rules/job/state.js';
import type { Plan } from '../../rules/plan/plan.js';
import { releaseOf, showsInstallation, type RunContext } from '../../rules/runs/context.js';
import { likelyReleaseOf, runName, type JobRun } from '../../rules/runs/job-run.js';
import { overtaken, started, superseded, undoneBy, type RunStart } from '../../rules/runs/transitions.js';

/** A run that began after this Job had ended is not affected by it. */
const beganBeforeEndOf = (plan: Plan, { spec }: JobRun): boolean =>
  spec.startedAt <= (finishedAtOf(plan.sent) ?? spec.startedAt);

/** A flag on the older runs, and not only their order, because a person may delete the newer one. */
export async function supersede(ledger: Ledger, plan: Plan, series: readonly JobRun[]): Promise<void> {
  const outdated = (run: JobRun): boolean =>
    run.spec.versionHash !== plan.hash && !run.spec.superseded && beganBeforeEndOf(plan, run);
  const flag = (run: JobRun): Promise<unknown> =>
    amend(ledger, run, (now) => {
      if (!outdated(now)) return undefined;
      // Which of the two came later takes a fresh look at the Job.
      if (now.spec.job.uid !== run.spec.job.uid) throw new ApiError(409, 'another run of the series has started');
      return superseded(now);
    });
  await Promise.all(series.map(flag));
}

/** Voids the runs of a delete or rollback hook's release, or of every release if it is not known which. */
async function undoRuns(ledger: Ledger, namespace: string, plan: Plan, context: RunContext | undefined): Promise<void> {
  const runs = (await ledger.all(namespace)).filter(
    ({ spec }) => deployerOf(spec).releases && spec.series !== plan.series,
  );
  const named = likelyReleaseOf(plan);
  const isOnRecord = runs.some(({ spec }) => releaseOf(spec.context) === named);
  const release = showsInstallation(context) ? releaseOf(context) : isOnRecord ? named : undefined;
  const affected = (run: JobRun): boolean =>
    !run.spec.undoneBy &&
    beganBeforeEndOf(plan, run) &&
    (release === undefined || (releaseOf(run.spec.context) ?? release) === release);
  for (const run of runs) await amend(ledger, run, (now) => (affected(now) ? undoneBy(now, plan.sent) : undefined));
}

export interface Start extends RunStart {
  /** The fresh runs that the decision rested on. The write fails if the one of this name has changed since. */
  runs: readonly JobRun[];
  /** For a Job that was not held, and so may have started before runs that are already on record. */
  late?: boolean;
  amended?(run: JobRun): JobRun;
}

/** Resolves to the run, or to undefined if a later run of the same version is on record. */
export async function startRun(
  ledger: Ledger,
  namespace: string,
  plan: Plan,
  start: Start,
): Promise<JobRun | undefined> {
  const { startedAt, cause, reason, context, parts, release } = start;
  const series = start.runs.filter(({ spec }) => spec.series === plan.series);
  await supersede(ledger, plan, series);
  if (undoesWork(plan.sent)) await undoRuns(ledger, namespace, plan, context);

  const newer = start.late ? series.filter(({ spec }) => spec.startedAt >= startedAt) : [];
  if (newer.some(({ metadata }) => metadata.name === runName(plan.series, plan.hash))) return undefined;
  const fresh = started(plan, namespace, { startedAt, cause, reason, parts, context, release }, series);
  const run = newer.length > 0 ? overtaken(fresh) : fresh;
  return ledger.save(start.amended?.(run) ?? run);
}
