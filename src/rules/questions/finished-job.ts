/** Keep, delete or replace this finished Job? */
import { deployerOf } from '../deployers/deployers.js';
import type { JobChange } from '../edits/hold.js';
import { senderOwnsAnnotation } from '../edits/owned-fields.js';
import { valueOf } from '../facts/fact.js';
import type { Observation } from '../facts/observation.js';
import { isIgnored, type Job } from '../job/job.js';
import { LAST_APPLIED, RERUN_ANNOTATION } from '../job/names.js';
import { finishedAtOf, outcomeOf } from '../job/state.js';
import { runsEveryTime } from '../plan/defaults.js';
import { expiryOf, isPastTtl } from '../plan/expiry.js';
import { roleOf } from '../plan/kinds.js';
import type { Plan } from '../plan/plan.js';
import { recordNameOf } from '../plan/stamp.js';
import { DAY_MS } from '../runs/history.js';
import type { JobRun } from '../runs/job-run.js';
import { describeToken, requestOf } from '../runs/tokens.js';
import { describeObjections, describeSigns } from '../verdict/say.js';
import type { Duplicate, Judgement } from '../verdict/verdict.js';
import { decide } from './decide.js';
import { standingOf } from './duplicate.js';

export type Fate =
  /** `mayBeUpgrading`: Helm changes an input just before it updates the Job, and a deletion in between fails the upgrade. */
  { fate: 'delete'; why: string; mayBeUpgrading?: boolean } | { fate: 'keep'; untilMs?: number };

export const FAILED_BEFORE = 'it failed, and is deployed again';
const TTL_PASSED = 'its TTL has passed';

/** A token that somebody else put on the Job goes with it, so deleting the Job would not run it. */
export function tokenToCome({ sent, settings, sources }: Plan): string | undefined {
  return sources.rerun?.from === 'policy' || senderOwnsAnnotation(sent, RERUN_ANNOTATION) ? settings.rerun : undefined;
}

/** A deployer does not create a Job that exists, so one with a new rerun token has to go, whatever its TTL. */
export function fateByToken(plan: Plan, run: JobRun): Fate | undefined {
  const token = roleOf(plan.origin) === 'resource' ? tokenToCome(plan) : undefined;
  if (!token || run.spec.rerunTokens?.includes(token)) return undefined;
  return { fate: 'delete', why: describeToken(plan, token), mayBeUpgrading: !deployerOf(plan.origin).sendsMissingJobs };
}

/** For a Job whose TTL has passed. Undefined for one that stays while its run counts. */
export function fateByTtl(job: Job, plan: Plan, maxAgeDays: number, nowMs: number): Fate | undefined {
  const { job: rule, resent } = expiryOf(job) ?? {};
  if (rule === 'delete' || (rule === 'keep' && !resent && runsEveryTime(plan)))
    return { fate: 'delete', why: TTL_PASSED };
  if (rule !== 'age') return undefined;
  const untilMs = Date.parse(finishedAtOf(job) ?? '') + maxAgeDays * DAY_MS;
  return untilMs > nowMs
    ? { fate: 'keep', untilMs }
    : { fate: 'delete', why: `it finished more than ${maxAgeDays} days ago` };
}

/** Whether Argo CD or Flux is to run the kept Job again for each revision of its source. */
export const followsSource = ({ settings, origin }: Plan): boolean =>
  settings.run === 'on-deploy' && deployerOf(origin).sendsMissingJobs;

/** For a deployer's kept Job, which goes so that the deployer creates it again. */
export function fateByRun(plan: Plan, run: JobRun | undefined, observation: Observation, mayReplace: boolean): Fate {
  if (!run) return { fate: 'delete', why: 'its run was forgotten' };
  // Anything less than a settled change would be true again after the next run, and the deployer would loop.
  const change = standingOf(run, plan, observation).objections.find(
    ({ cause, certainty }) => certainty === 'settled' && cause !== 'Rerun',
  );
  if (change) {
    // A new version came with the Job's own update, so no other is on its way.
    const isReplaced = mayReplace && plan.settings.replace && !deployerOf(plan.origin).sendsMissingJobs;
    return { fate: 'delete', why: change.detail, mayBeUpgrading: isReplaced && change.cause !== 'NewVersion' };
  }
  const source = valueOf(observation.facts.deploy)?.source;
  const hasMoved = followsSource(plan) && source && run.spec.context && source !== run.spec.context.deploy;
  return hasMoved ? { fate: 'delete', why: describeSigns(plan) } : { fate: 'keep' };
}

/** A deploy that reaches a Job within this time of `jobgate rerun` creating it has raced the command. */
const RACE_MS = 10_000;

/** A deploy goes before `jobgate rerun`, but does not stop a rerun that is well under way. */
export const givesWayToDeploy = (job: Job, nowMs: number): boolean =>
  requestOf(job) !== undefined &&
  (outcomeOf(job) !== undefined || nowMs - Date.parse(job.metadata.creationTimestamp ?? '') < RACE_MS);

/** Whether an update may replace the Job. One that would not be there without jobgate is kept only by a setting. */
export const isReplaceable = (old: Job, { settings, sources }: Plan, nowMs: number): boolean =>
  settings.replace || ((isPastTtl(old, nowMs) || givesWayToDeploy(old, nowMs)) && !sources.replace);

/**
 * Why a Job that is past its TTL, and that its sender applies again with the same spec, is to be replaced. `verdict` gives
 * what a new Job would get, and is called only if that matters.
 */
export async function whyReplacedAfterTtl(
  old: Job,
  { before, after }: { before: Plan; after: Plan },
  verdict: () => Promise<Judgement>,
): Promise<string | undefined> {
  if (before.hash !== after.hash) return 'its version changed';
  // A Job that failed, or is a hook, is only waiting for its deletion.
  if (expiryOf(old)?.job === 'delete') return TTL_PASSED;
  // Argo CD and Flux apply a Job all the time, so the controller deletes theirs instead.
  if (deployerOf(after.origin).sendsMissingJobs) return undefined;
  const judged = await verdict();
  if ('objections' in judged) return describeObjections(judged.objections);
  if (judged.cause === 'Deploy') return describeSigns(after);
  const isForgotten = recordNameOf(old) && (judged.cause === 'FirstRun' || judged.cause === 'NewVersion');
  return isForgotten ? 'its JobRun changed' : undefined;
}

/** An update that changes a Job asks for it to run, even to a version that has run, unless a setting pins it. */
export const updateAsksToRun = (before: Plan, after: Plan): boolean =>
  after.settings.run !== 'once-ever' && !(after.sources.version && before.hash === after.hash);

/** An update is skipped only if the version stays, a rollback returns to it, or `run` allows each version one run. */
export const isSkippedOnUpdate = (before: Plan, after: Plan, { isRollback }: Duplicate): boolean =>
  after.settings['on-duplicate'] === 'skip' &&
  (before.hash === after.hash || Boolean(isRollback) || after.settings.run === 'once');

/** Whether its deployer's next request, or the controller, is about to have a Job that is past its TTL run again. */
export async function runsAgainAfterTtl(job: Job, plan: Plan, observation: Observation): Promise<boolean> {
  const verdict = (): Promise<Judgement> => Promise.resolve(decide(plan, observation));
  if (!deployerOf(plan.origin).sendsMissingJobs)
    return (await whyReplacedAfterTtl(job, { before: plan, after: plan }, verdict)) !== undefined;
  const run = observation.runs.find(({ metadata }) => metadata.name === recordNameOf(job));
  return run !== undefined && fateByRun(plan, run, observation, true).fate === 'delete';
}

/** A failed ordinary Job runs again with the next deploy, changed or not. */
export const runsAgainWithDeploy = (job: Job, { settings }: Plan): boolean =>
  outcomeOf(job) === 'Failed' && settings.replace && !isIgnored(job) && !job.metadata.finalizers?.length;

export const runsAgainWithRelease = (job: Job, plan: Plan, release: string): boolean =>
  runsAgainWithDeploy(job, plan) && deployerOf(plan.origin).releases?.of(job, 'Job') === release;

/**
 * A client-side apply sends no request if nothing differs. A space after the manifest that it left on the Job means
 * nothing to any parser, and makes the next one differ.
 */
export function invitationToApply(job: Job, plan: Plan): JobChange | undefined {
  const manifest = job.metadata.annotations?.[LAST_APPLIED];
  if (!manifest || manifest.endsWith(' ') || !runsAgainWithDeploy(job, plan)) return undefined;
  return { metadata: { annotations: { [LAST_APPLIED]: `${manifest} ` } } };
}
