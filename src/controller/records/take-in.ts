/** Takes into the ledger a Job that started without a hold. */
import { ApiError, hasStatus } from '../../cluster/client/api.js';
import type { EventReason } from '../../cluster/client/events.js';
import { changeJob, isSameBut, refetchJob } from '../../cluster/client/jobs.js';
import { amend, relatedRuns } from '../../cluster/ledger/ledger.js';
import type { JobObservation } from '../../cluster/observer.js';
import { deployerOf } from '../../rules/deployers/deployers.js';
import { settleChange, type Settlement } from '../../rules/edits/hold.js';
import { valueOf } from '../../rules/facts/fact.js';
import { contextOf, type Facts } from '../../rules/facts/observation.js';
import type { StoredJob } from '../../rules/job/job.js';
import { REASON_ANNOTATION, type Mode } from '../../rules/job/names.js';
import { doesWork, ENDING_REASONS, endingOf, outcomeOf } from '../../rules/job/state.js';
import { runsEveryTime } from '../../rules/plan/defaults.js';
import type { Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { readStamp, recordNameOf } from '../../rules/plan/stamp.js';
import { withSuggestedRun } from '../../rules/plan/suggestion.js';
import { admitted, asksForOrder } from '../../rules/questions/admit.js';
import { decide } from '../../rules/questions/decide.js';
import { runName, type JobRun } from '../../rules/runs/job-run.js';
import { counted, countedAsSkippable, finished } from '../../rules/runs/transitions.js';
import { say } from '../../rules/verdict/say.js';
import { badSettings, type Judgement } from '../../rules/verdict/verdict.js';
import type { ControllerDeps } from '../deps.js';
import { emit, eventFor } from '../report.js';
import { readFailure } from './failure.js';
import { startRun } from './start-run.js';

/** Later than this, an object younger than the Job may have replaced the one that the Job saw. */
const PROMPT_MS = 10_000;

export interface UnheldJob {
  job: StoredJob;
  plan: Plan;
  policies: readonly JobPolicy[];
  mode: Mode;
  /** The Job has been deleted. */
  gone: boolean;
}

interface Written {
  reason: string;
  /** The Event that is still owed, because a later run of the version left nothing to write. */
  owed?: EventReason;
}

/**
 * Once marked, a Job is never recorded again, so a forgotten run stays forgotten. Of replicas that mark the Job itself,
 * one succeeds. Resolves to false if the Job is gone.
 */
async function mark(
  deps: ControllerDeps,
  { job, plan, mode, gone }: UnheldJob,
  settlement: Settlement,
): Promise<boolean> {
  const { namespace, uid } = job.metadata;
  if (gone) return false;
  if (mode === 'enforce' && plan.origin.kind !== 'managed') {
    try {
      return (await changeJob(deps.api, job, settleChange(job, settlement))) !== undefined;
    } catch (error) {
      // Some other policy may forbid changes to this Job.
      if (!hasStatus(error, 400, 403, 422)) throw error;
    }
  }
  await deps.seen.add(namespace, uid, settlement.runName);
  return true;
}

/** Whether jobgate would have stopped the Job, or had it wait. */
const isUnchecked = ({ job, plan }: UnheldJob, verdict: Judgement): boolean =>
  verdict.outcome !== 'run' || (asksForOrder(plan) && readStamp(job)?.hold === undefined);

function explanation(unheld: UnheldJob, verdict: Judgement): { event?: EventReason; reason: string } {
  const { job, plan, mode } = unheld;
  if (mode === 'audit') {
    const refused = plan.errors.length > 0;
    const reason = `audit: ${say(refused ? badSettings(plan.errors) : verdict, plan, 'would')}`;
    return { event: refused ? 'WouldReject' : eventFor(verdict, mode), reason };
  }
  const unchecked = (because: 'no-ledger' | 'not-held'): string =>
    say({ outcome: 'run', cause: 'Unchecked', because }, plan);
  // Its release has been told and counted.
  if (readStamp(job)?.hold === 'Unchecked') return { reason: unchecked('no-ledger') };
  if (!isUnchecked(unheld, verdict)) return { event: 'Admitted', reason: say(verdict, plan) };
  return { event: 'Unchecked', reason: unchecked('not-held') };
}

/** A delete or rollback hook voids the runs on record. It may have been recorded first, and so have missed this one. */
function mayBeUndone({ view }: ControllerDeps, { job, plan }: UnheldJob): boolean {
  const { namespace, uid, creationTimestamp } = job.metadata;
  if (!deployerOf(plan.origin).releases || runsEveryTime(plan)) return false;
  const createdMs = Date.parse(creationTimestamp);
  return [...view.jobs.inNamespace(namespace)].some(
    (other) =>
      other.undoesWork &&
      other.uid !== uid &&
      (other.createdMs > createdMs || (other.createdMs === createdMs && !other.finished)),
  );
}

/** When the youngest of the objects that a context names by UID was created. One witness as old as the run is enough. */
function youngestMs({ identities, deploy }: Facts): number {
  const { accountMs = 0, boundMs = 0 } = valueOf(identities) ?? {};
  const [oldest] = (valueOf(deploy)?.witnesses ?? []).map(({ createdAt }) => createdAt).sort();
  return Math.max(accountMs, boundMs, oldest ? Date.parse(oldest) : 0);
}

/** The run that a Job in audit mode repeats, and how that is counted on it. */
function auditedDuplicate(
  plan: Plan,
  verdict: Judgement,
  observation: JobObservation,
): { matched: JobRun; count: (run: JobRun) => JobRun } | undefined {
  if (plan.errors.length > 0) return undefined;
  if (verdict.cause === 'Duplicate')
    return { matched: verdict.run, count: (run) => counted(run, verdict, 'audit', observation.nowMs) };
  const suggested = withSuggestedRun(plan);
  const trial = suggested && decide(suggested, observation);
  return trial?.outcome === 'skip' ? { matched: trial.run, count: countedAsSkippable } : undefined;
}

/** In audit mode, the cause of the verdict that `enforce` would have given. */
function causeOf(unheld: UnheldJob, verdict: Judgement): string {
  if (unheld.mode === 'audit') return unheld.plan.errors.length > 0 ? 'BadSetting' : verdict.cause;
  return isUnchecked(unheld, verdict) ? 'Unchecked' : verdict.cause;
}

async function write(
  deps: ControllerDeps,
  unheld: UnheldJob,
  observation: JobObservation,
  startedAt: string,
): Promise<Written> {
  const { job, plan, mode } = unheld;
  const { namespace, creationTimestamp } = job.metadata;
  const verdict = decide(plan, observation);
  const { event, reason } = explanation(unheld, verdict);
  const late = observation.nowMs - Date.parse(creationTimestamp) > PROMPT_MS;
  const doubtful = unheld.gone || outcomeOf(job) || (late && youngestMs(observation.facts) > Date.parse(startedAt));
  const { matched, count } = (mode === 'audit' && auditedDuplicate(plan, verdict, observation)) || {};
  const matchedOwn = matched?.metadata.name === runName(plan.series, plan.hash);

  const failure = await readFailure(deps, job);
  const run = await startRun(deps.ledger, namespace, plan, {
    runs: observation.runs,
    late: true,
    startedAt,
    cause: causeOf(unheld, verdict),
    reason,
    context: doubtful || mayBeUndone(deps, unheld) ? undefined : contextOf(plan, observation.facts),
    parts: observation.parts,
    release: valueOf(observation.facts.deploy)?.release,
    amended: (fresh) => finished(count && matchedOwn ? count(fresh) : fresh, job, { failure }),
  });
  if (!run) return { reason, owed: event };
  if (matched && count && !matchedOwn)
    await amend(deps.ledger, await deps.ledger.get(namespace, matched.metadata.name), count);
  deps.metrics.runsRecorded.inc({ outcome: run.spec.outcome });
  if (event) emit(deps, job, event, reason);
  return { reason };
}

/** Admission does not count a Job that it lets start, since the API server may yet refuse it. */
function reportStart(deps: ControllerDeps, { job, plan, mode }: UnheldJob, words: string): void {
  const wasHeld = job.metadata.annotations?.[REASON_ANNOTATION] !== undefined;
  if (mode !== 'enforce' || !readStamp(job) || wasHeld) return;
  const verdict = admitted(plan);
  deps.report({ stage: 'controller', mode, namespace: job.metadata.namespace, plan, verdict, words });
}

/** The run that a Job was skipped for, where a crash came before the mark that names it. */
async function matchOf({ ledger }: ControllerDeps, namespace: string, plan: Plan): Promise<string> {
  const runs = await relatedRuns(ledger, namespace, plan);
  const match = runs.find(({ spec }) => spec.versionHash === plan.hash && spec.outcome === 'Complete');
  return match?.metadata.name ?? runName(plan.series, plan.hash);
}

/** Resolves to the name of the Job's record, or to `''` if it has none. */
export async function takeIn(deps: ControllerDeps, unheld: UnheldJob): Promise<string> {
  const { job, plan, policies, mode, gone } = unheld;
  const { namespace, uid, creationTimestamp } = job.metadata;
  if (!doesWork(job)) {
    const ending = endingOf(job);
    const matched = ending?.reason === ENDING_REASONS.skip ? await matchOf(deps, namespace, plan) : '';
    await mark(deps, unheld, { runName: matched, reason: ending?.message });
    return matched;
  }

  const name = runName(plan.series, plan.hash);
  const startedAt = job.status?.startTime ?? creationTimestamp;
  const underWay = !gone && !outcomeOf(job);
  let current: StoredJob | undefined;
  const written = await deps.withLock(`series/${namespace}/${plan.series}`, async (): Promise<Written | undefined> => {
    const observation = await deps.observer.job(namespace, (mode === 'audit' && withSuggestedRun(plan)) || plan, {
      policies,
      inAudit: mode === 'audit',
      waits: mode === 'audit' && underWay ? 'too' : 'not',
      // A finished Job's context comes too late to be kept. It is read only to tell what the webhook would have done.
      only: underWay || mode === 'audit' || !readStamp(job) ? undefined : ['jobs'],
      startedAtMs: Date.parse(startedAt),
    });
    const own = observation.runs.find(({ spec }) => spec.job.uid === uid && spec.versionHash === plan.hash);
    if (own) return { reason: own.spec.reason };
    // Since the Job was read, another replica may have recorded it, and a person may have deleted that record.
    current = gone ? job : await refetchJob(deps.api, job.metadata);
    if (!current) throw new ApiError(409, `Job ${job.metadata.name} is gone, and the watch will bring its last state`);
    return recordNameOf(current) === undefined ? write(deps, unheld, observation, startedAt) : undefined;
  });
  const marked = current && isSameBut(current, job) ? { ...unheld, job: current } : unheld;
  if (written && (await mark(deps, marked, { runName: name, reason: written.reason, hash: plan.hash }))) {
    reportStart(deps, unheld, written.reason);
    if (written.owed) emit(deps, job, written.owed, written.reason);
  }
  return name;
}
