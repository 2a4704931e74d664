/** Brings the ledger up to date with a Job. Safe to repeat, from any replica. */
import type { CachedJob } from '../../cluster/cache/job-index.js';
import { claimantOf } from '../../cluster/cache/run-index.js';
import { refetchJob } from '../../cluster/client/jobs.js';
import { readPolicies } from '../../cluster/client/namespaces.js';
import { amend } from '../../cluster/ledger/ledger.js';
import { undoesWork } from '../../rules/job/hooks.js';
import type { StoredJob } from '../../rules/job/job.js';
import type { Mode } from '../../rules/job/names.js';
import { doesWork, isDecided, isPaused, outcomeOf } from '../../rules/job/state.js';
import { isUntouched, whyLeftAlone, type Plan } from '../../rules/plan/plan.js';
import { isHeld, readStamp, recordNameOf } from '../../rules/plan/stamp.js';
import { type JobRun } from '../../rules/runs/job-run.js';
import { finished } from '../../rules/runs/transitions.js';
import type { ControllerDeps } from '../deps.js';
import { readFailure } from './failure.js';
import { supersede } from './start-run.js';
import { takeIn } from './take-in.js';

export interface Recorder {
  /** Takes a Job as the API server gave it, never as a review showed it. Resolves to the name of its record. */
  observe(job: StoredJob, mode: Mode, gone?: boolean): Promise<string | undefined>;
  /** Whether memory shows the Job's outcome to be on record. That never changes back. */
  hasEnded(namespace: string, runName: string | undefined, uid: string): boolean;
  /** Whether the ledger may lag behind this Job, as far as memory shows. */
  isBehind(job: CachedJob): boolean;
  /** Observes the Job as it is now, or as it was when it went. Resolves to the Job if it exists. */
  catchUp(job: CachedJob, mode: Mode): Promise<StoredJob | undefined>;
}

/** Writes the outcome of a finished Job to the run that it claimed. */
export async function finishRun(deps: ControllerDeps, job: StoredJob, run: JobRun | undefined): Promise<void> {
  const { namespace, uid, name } = job.metadata;
  const outcome = doesWork(job) ? outcomeOf(job) : 'Abandoned';
  const isOpen = ({ spec }: JobRun): boolean =>
    spec.job.uid === uid && spec.outcome !== outcome && (spec.outcome === 'Running' || spec.outcome === 'Abandoned');
  if (!run || !outcome || !isOpen(run)) return;

  const hasInputs = outcome === 'Complete' && (run.spec.context?.inputs ?? []).length > 0;
  const plan = deps.observer.plan(job, deps.view.policiesIn(namespace));
  const end = {
    inputs: hasInputs ? await deps.observer.inputs(namespace, plan) : undefined,
    failure: await readFailure(deps, job, run),
  };
  if (!(await amend(deps.ledger, run, (now) => (isOpen(now) ? finished(now, job, end) : undefined)))) return;
  deps.metrics.runsRecorded.inc({ outcome });
  deps.log.info({ namespace, job: name, run: run.metadata.name, outcome }, 'recorded');
}

export function createRecorder(deps: ControllerDeps): Recorder {
  const { api, view, seen, ledger } = deps;
  /** Summaries are replaced when their Job changes, so this forgets by itself. */
  const observed = new WeakSet<CachedJob>();

  /**
   * A Job outdates only the runs that are on record, so those that it bears on are recorded first: the earlier Jobs of its
   * series or, for a delete or rollback hook, all that are under way.
   */
  async function catchUpEarlier({ metadata }: StoredJob, plan: Plan, mode: Mode): Promise<void> {
    // The index keeps Jobs in the order in which the watch first showed them.
    const jobs = [...view.jobs.inNamespace(metadata.namespace)];
    const position = jobs.findIndex(({ uid }) => uid === metadata.uid);
    const bears = (other: CachedJob, index: number): boolean =>
      !other.undoesWork && (undoesWork(plan.sent) ? !other.finished : index < position && other.series === plan.series);
    for (const other of jobs.filter(bears)) if (recorder.isBehind(other)) await recorder.catchUp(other, mode);
  }

  async function nameOf(job: StoredJob, mode: Mode, gone: boolean): Promise<string | undefined> {
    const { namespace, uid } = job.metadata;
    const marked = recordNameOf(job) ?? seen.peek(namespace, uid);
    if (marked !== undefined) return marked;
    const justAdmitted = mode === 'enforce' && readStamp(job) !== undefined && !outcomeOf(job);
    const [known, policies] = await Promise.all([
      justAdmitted ? undefined : seen.lookup(namespace, uid),
      readPolicies(api, namespace),
    ]);
    if (known !== undefined) return known;

    const stored = deps.observer.plan(job, policies);
    if (isUntouched(stored) || isPaused(stored.sent)) return undefined;
    const plan = readStamp(job)
      ? stored
      : await deps.observer.withRevisionStem(namespace, stored, policies, {
          startedAtMs: Date.parse(job.metadata.creationTimestamp),
        });
    await catchUpEarlier(job, plan, mode);
    if (!whyLeftAlone(plan)) return takeIn(deps, { job, plan, policies, mode, gone });
    // It is left alone, but it did run: an older version of its series must not be skipped after it.
    await supersede(ledger, plan, await ledger.ofSeries(namespace, plan.series));
    return undefined;
  }

  function observe(job: StoredJob, mode: Mode, gone = false): Promise<string | undefined> {
    const { namespace, uid } = job.metadata;
    if (gone && !doesWork(job)) return Promise.resolve(recordNameOf(job));
    if (isHeld(job) && !(isDecided(job) && doesWork(job))) return Promise.resolve(undefined);
    return deps.withLock(`job/${uid}`, async () => {
      const name = await nameOf(job, mode, gone);
      if (name && outcomeOf(job) && doesWork(job) && !recorder.hasEnded(namespace, name, uid))
        await finishRun(deps, job, await ledger.get(namespace, name));
      return name;
    });
  }

  const recorder: Recorder = {
    observe,
    hasEnded(namespace, runName, uid) {
      const run = view.runs.get(namespace, runName ?? '');
      return run?.job.uid === uid && (run.outcome === 'Complete' || run.outcome === 'Failed');
    },
    isBehind(job) {
      if (job.untouched || job.held || job.paused || observed.has(job)) return false;
      const name = job.recordName ?? seen.peek(job.namespace, job.uid);
      if (name === undefined) return true;
      if (!job.finished || name === '' || recorder.hasEnded(job.namespace, name, job.uid)) return false;
      const run = view.runs.get(job.namespace, name);
      // A Job's last state is not to be had again, so it is not dropped on the word of a cache.
      return job.departed !== undefined || (run !== undefined && claimantOf(run)?.uid === job.uid);
    },
    async catchUp(summary, mode) {
      // A marked Job that has finished has nothing more to tell.
      const settled = summary.finished && summary.recordName !== undefined ? summary.object : undefined;
      summary.object = undefined;
      const job = summary.departed ?? settled ?? (await refetchJob(api, summary));
      if (job) await observe(job, mode, summary.departed !== undefined);
      if (job) observed.add(summary);
      return summary.departed ? undefined : job;
    },
  };
  return recorder;
}
