/** The writes that carry out a verdict on a held Job. Any of them may be the last before a crash. */
import { ApiError } from '../../cluster/client/api.js';
import { changeJob, endHold, isSameBut, writeStatus } from '../../cluster/client/jobs.js';
import { JOBS } from '../../cluster/client/resources.js';
import { isOlder } from '../../cluster/client/watch.js';
import { amend } from '../../cluster/ledger/ledger.js';
import type { JobObservation } from '../../cluster/observer.js';
import { deployerOf } from '../../rules/deployers/deployers.js';
import { reasonAnnotations, releaseChange, settleChange, type JobChange } from '../../rules/edits/hold.js';
import { valueOf } from '../../rules/facts/fact.js';
import { contextOf } from '../../rules/facts/observation.js';
import { timestamp, type StoredJob } from '../../rules/job/job.js';
import { endedStatus, type Ending } from '../../rules/job/state.js';
import type { Plan } from '../../rules/plan/plan.js';
import { LOOP_THRESHOLD, LOOP_WARNING, type JobRun } from '../../rules/runs/job-run.js';
import { counted, recreated, returnedTo, skippedFor } from '../../rules/runs/transitions.js';
import { say } from '../../rules/verdict/say.js';
import type { Duplicate, Judgement, LetGo } from '../../rules/verdict/verdict.js';
import { againOnChange, DONE, type Next } from '../../runtime/next.js';
import type { ControllerDeps } from '../deps.js';
import { startRun, supersede } from '../records/start-run.js';
import { announce } from '../report.js';
import { SLOW_RESYNC_MS, topics } from '../topics.js';

export interface Case {
  job: StoredJob;
  plan: Plan;
  observation: JobObservation;
}

type Of<Outcome extends Judgement['outcome']> = Judgement & { outcome: Outcome };

/** The Job controller writes a start time just as a Job is judged. Going by that spares a conflict. */
function latest({ view }: ControllerDeps, job: StoredJob): StoredJob {
  const newer = view.jobs.get(job.metadata.uid)?.object;
  return newer && isOlder(job.metadata.resourceVersion, newer.metadata.resourceVersion) && isSameBut(newer, job)
    ? newer
    : job;
}

/** Lets the Job run with no claim. It is recorded afterwards, as any Job that started without a hold. */
export async function letGo(deps: ControllerDeps, job: StoredJob, plan: Plan, verdict: LetGo): Promise<void> {
  const change = releaseChange(job, say(verdict, plan), verdict.cause);
  await endHold(deps.api, job, change, { onEnded: () => announce(deps, { job, plan }, verdict) });
}

/** The change that marks the Job as recorded. One that may carry no marks is noted elsewhere, and first. */
async function settling(
  { seen }: ControllerDeps,
  job: StoredJob,
  plan: Plan,
  runName: string,
  reason: string,
): Promise<JobChange> {
  if (plan.origin.kind === 'managed') await seen.add(job.metadata.namespace, job.metadata.uid, runName);
  return settleChange(job, { runName, reason, hash: plan.hash });
}

/** Resolves to the run that the Job has claimed. A claim that it made before a crash is taken up again. */
export async function claim(
  deps: ControllerDeps,
  { job, plan, observation }: Case,
  verdict: Of<'run'>,
): Promise<JobRun> {
  const { runs, facts, parts, nowMs } = observation;
  const own = runs.find(({ spec }) => spec.job.uid === job.metadata.uid && spec.versionHash === plan.hash);
  const reason = own?.spec.reason ?? say(verdict, plan);
  const run = await startRun(deps.ledger, job.metadata.namespace, plan, {
    runs,
    context: contextOf(plan, facts),
    parts,
    release: valueOf(facts.deploy)?.release,
    cause: own?.spec.cause ?? verdict.cause,
    reason,
    startedAt: timestamp(nowMs),
  });
  if (!run) throw new ApiError(409, 'a later run is on record');
  if (!own) deps.metrics.runsRecorded.inc({ outcome: 'Running' });
  return run;
}

export async function release(deps: ControllerDeps, held: Case, verdict: Of<'run'>, run: JobRun): Promise<void> {
  const { job, plan } = held;
  const message = run.spec.reason;
  const change = await settling(deps, job, plan, run.metadata.name, message);
  await endHold(deps.api, latest(deps, job), change, { onEnded: () => announce(deps, held, verdict, message) });
}

function giveReason(
  { api }: ControllerDeps,
  job: StoredJob,
  reason: string,
  cause: string,
): Promise<StoredJob | undefined> {
  return changeJob(api, job, { metadata: { annotations: reasonAnnotations(job, reason, cause) } });
}

/** Another replica may be about to release the Job on this claim. Changing the Job first makes that release fail. */
async function withdraw(deps: ControllerDeps, job: StoredJob, run: JobRun): Promise<StoredJob | undefined> {
  const fenced = await giveReason(
    deps,
    job,
    `giving up its claim (resource version ${run.metadata.resourceVersion})`,
    'Claimed',
  );
  if (fenced) await deps.ledger.remove(run);
  return fenced;
}

async function explainWait(deps: ControllerDeps, held: Case, verdict: Of<'wait'>): Promise<void> {
  const claimed = verdict.cause === 'Claimed' ? verdict.withdraw : undefined;
  const job = claimed ? await withdraw(deps, held.job, claimed) : held.job;
  const reason = say(verdict, held.plan);
  if (!job) return;
  const marks = Object.entries(reasonAnnotations(job, reason, verdict.cause));
  if (marks.every(([key, value]) => value === undefined || job.metadata.annotations?.[key] === value)) return;
  if (await giveReason(deps, job, reason, verdict.cause)) announce(deps, held, verdict);
}

/**
 * Written before the Job ends: Helm creates the next hook at once, and that hook's verdict rests on this mark. It also
 * fails if the run has changed since it was read.
 */
async function recordDuplicate(
  deps: ControllerDeps,
  { job, plan, observation }: Case,
  verdict: Duplicate,
): Promise<void> {
  const { uid, namespace } = job.metadata;
  const series = observation.runs.filter(({ spec }) => spec.series === plan.series);
  if (verdict.isRollback) await supersede(deps.ledger, plan, series);
  let run = verdict.isRollback ? returnedTo(verdict.run, series) : verdict.run;
  if (verdict.outcome === 'skip') run = skippedFor(run, plan, contextOf(plan, observation.facts));
  const { spec } = await deps.ledger.save(counted(run, verdict, 'enforce', observation.nowMs, uid));
  if (!deployerOf(plan.origin).releases || spec.duplicates.burst !== LOOP_THRESHOLD) return;
  deps.events.emit(JOBS, job, 'DeployerLooping', LOOP_WARNING);
  deps.log.warn({ namespace, series: plan.series }, LOOP_WARNING);
}

/** Ends the Job without a pod. The status comes first: restoring `parallelism` before it would start one. */
async function end(deps: ControllerDeps, held: Case, verdict: Of<Ending>): Promise<void> {
  const { job, plan } = held;
  const [{ outcome }, message] = [verdict, say(verdict, plan)];
  const run = verdict.cause === 'Duplicate' ? verdict.run : undefined;
  if (verdict.cause === 'Duplicate') await recordDuplicate(deps, held, verdict);
  const ended = await writeStatus(deps.api, latest(deps, job), (current) =>
    endedStatus(current, outcome, message, deps.nowMs()),
  );
  if (!ended) return;
  announce(deps, held, verdict);
  if (run && recreated(run, job.metadata.name))
    await amend(deps.ledger, run, (now) => recreated(now, job.metadata.name));
  const runName = outcome === 'skip' && run ? run.metadata.name : '';
  await endHold(deps.api, ended, await settling(deps, ended, plan, runName, message), { held: job });
}

export async function withoutRunning(deps: ControllerDeps, held: Case, verdict: Of<Ending | 'wait'>): Promise<Next> {
  if (verdict.outcome !== 'wait') return end(deps, held, verdict).then(() => DONE);
  await explainWait(deps, held, verdict);
  const { namespace, uid } = held.job.metadata;
  if ('missing' in verdict) {
    const isWaiting = (): boolean => deps.leader.isLeading() && deps.view.jobs.get(uid)?.held === true;
    const next = deps.waits.next(held.observation.missing, { uid, isWaiting }, verdict.untilMs - deps.nowMs());
    // A cycle ends when any of its Jobs goes.
    const others = (verdict.cycle ?? []).flatMap((node) => /^job\/(.+)$/.exec(node)?.[1] ?? []);
    return againOnChange([...next.of, ...others.map((name) => topics.job(namespace, name))], next.inMs);
  }
  const claims = verdict.cause === 'Claimed' ? [topics.version(namespace, held.plan.hash)] : [];
  return againOnChange([topics.job(namespace, verdict.rival.name), ...claims], SLOW_RESYNC_MS);
}
