/** Has this prerequisite Job been done? */
import { isSameInstallation } from '../checks/installation.js';
import { isSuperseded } from '../checks/run.js';
import { deployerOf } from '../deployers/deployers.js';
import type { Deploy, Intent } from '../facts/deploy.js';
import { valueOf, type Fact } from '../facts/fact.js';
import { helmEventsOf, runsBeforeInstall } from '../job/hooks.js';
import { imagesOf } from '../job/image.js';
import type { Job } from '../job/job.js';
import { finishedAtOf, outcomeOf } from '../job/state.js';
import { planJob, planStored, type Plan } from '../plan/plan.js';
import type { JobPolicy } from '../plan/policy.js';
import { isHeld } from '../plan/stamp.js';
import type { WaitingPod } from '../pods/pod.js';
import type { UnreadyState } from '../prerequisites/kind.js';
import { showsInstallation } from '../runs/context.js';
import { lastUsedMs, latestOf, versionsOf, versionWithImage, type JobRun } from '../runs/job-run.js';

export interface AwaitedJob {
  name: string;
  /** As the reference names it. */
  version?: string;
  /** Who waits: a Job, or a pod. */
  waiter?: Job;
  pod?: WaitingPod;
  /** The Job of that name or, of a series, the one in Helm's revision, if it exists. */
  job?: Job;
  runs: readonly JobRun[];
  policies: readonly JobPolicy[];
  /** Of the Job's release. Undefined if it has none, or is not installed. */
  deploy: Fact<Deploy | undefined>;
  /** The Job is past its TTL and its run no longer counts, so it is about to be created again. */
  runsAgain?: boolean;
  nowMs: number;
}

type Found = Omit<AwaitedJob, 'deploy'>;

/** kubectl and Flux announce nothing, and apply a workload before its Job. This is how long a pod allows for that. */
const ARRIVAL_MS = 10_000;

export const arrivalEndsMs = ({ createdMs }: WaitingPod): number => createdMs + ARRIVAL_MS;

/** A reference without a version means the run with the image of whoever waits, if the Job is from the same repository. */
export function versionMeant({ version, waiter, pod, job, runs }: Found): string | undefined {
  const jobImages = job ? imagesOf(job.spec.template) : (latestOf(runs)?.spec.images ?? []);
  return version ?? versionWithImage(waiter ? imagesOf(waiter.spec.template) : (pod?.images ?? []), jobImages);
}

function isMeant(found: Found, plan: Plan): boolean {
  const version = versionMeant({ ...found, job: plan.sent });
  return version === undefined || versionsOf(plan).includes(version);
}

/** The live Job, if it is the one that is meant. */
export const jobMeant = (found: Found): Job | undefined =>
  found.job && isMeant(found, planStored(found.job, found.policies)) ? found.job : undefined;

export function runMeant(found: Found): JobRun | undefined {
  const version = versionMeant(found);
  return latestOf(
    found.runs.filter(({ spec }) => version === undefined || (spec.versions ?? [spec.version]).includes(version)),
  );
}

/** The plan of a new Job does not yet show that the number in its name is that of Helm's revision. */
const isOfSeries = (name: string, { series }: Plan): boolean => [series, series.replace(/-\d+$/, '')].includes(name);

/** Whether the reference is to a series whose Jobs have other names. A Job of that series means the runs before its own. */
export function namesSeries({ name, waiter, job, runs, policies }: Found): boolean {
  const last = latestOf(runs)?.spec;
  if (job || last?.series !== name || last.job.name === name) return false;
  return !waiter || !isOfSeries(name, planStored(waiter, policies));
}

/** Whether a Job of Helm's revision is of the series that the reference names. */
export const isComingInSeries = ({ name, policies }: Found, manifest: Job): boolean =>
  isOfSeries(name, planJob(manifest, { policies, fieldManager: 'helm' }));

/** Whether this Job takes the place of the run that is meant, and has not completed. Until it starts it has no run. */
export function isNextInSeries(found: Found, job: Job): boolean {
  const isLater = isHeld(job) || Date.parse(job.metadata.creationTimestamp ?? '') >= lastUsedMs(runMeant(found)!);
  if (!isLater || outcomeOf(job) === 'Complete') return false;
  const plan = planStored(job, found.policies);
  return isOfSeries(found.name, plan) && isMeant(found, plan);
}

/** Where the release cannot be read the run stands, since a wait for a right that nobody grants would never end. */
function isUninstalled(run: JobRun, deploy: AwaitedJob['deploy']): boolean {
  if (deploy.is !== 'known' || !showsInstallation(run.spec.context)) return false;
  return !deploy.value || isSameInstallation(run, deploy.value) === false;
}

function whyNoRun({ version, pod, job, runs, nowMs }: AwaitedJob): UnreadyState {
  if (job || runs.length > 0) return version === undefined ? 'OtherImage' : 'NotFound';
  return pod && nowMs >= arrivalEndsMs(pod) ? 'NoRecord' : 'NotFound';
}

/** The Job that replaced the last one has not run, and is gone or yet to be created. It may be of any version. */
function lacksSuccessor({ job, runs }: AwaitedJob): boolean {
  const isLastReplaced = (run: JobRun): boolean =>
    run.spec.replacedAt !== undefined &&
    runs.every((other) => other === run || lastUsedMs(other) < Date.parse(run.spec.replacedAt!));
  return !job && runs.some(isLastReplaced);
}

function stateOfRun(awaited: AwaitedJob, run: JobRun): UnreadyState | undefined {
  const { name, version, waiter, job, runs, deploy } = awaited;
  const { outcome, series, forgetWith, undoneBy } = run.spec;
  // The deletion asks for another run. In a series that spans names the deployer deletes old versions by itself.
  const isDeleted = outcome === 'Complete' && !job && forgetWith?.name === name && (!version || series === name);
  if (outcome === 'Forgotten' || isDeleted || lacksSuccessor(awaited)) return 'NotFound';
  if (outcome !== 'Complete') return outcome === 'Failed' ? 'Failed' : 'NotComplete';
  if (isUninstalled(run, deploy)) return 'Uninstalled';
  // A pod has no timeout, so it does not wait for a run that nothing is about to start.
  return waiter && version === undefined && (undoneBy || isSuperseded(run, runs)) ? 'NotComplete' : undefined;
}

/** Whether Helm's revision has yet to bring this Job. */
function isYetToApply(
  awaited: AwaitedJob,
  intent: Extract<Intent, { job: Job }>,
  sinceMs: number,
  run: JobRun | undefined,
): boolean {
  const { job, policies, runsAgain } = awaited;
  const planOf = (manifest: Job): Plan => planJob(manifest, { policies, fieldManager: 'helm' });
  const isNewer = (time = ''): boolean => Date.parse(time) > sinceMs;
  const coming = planOf(intent.job);
  if (!isMeant(awaited, coming)) return false;
  if (intent.to === 'run-hook') return !intent.succeeded && !isNewer(run?.spec.startedAt);
  if (!job) return true;
  if (isNewer(job.metadata.creationTimestamp)) return false;
  const live = planStored(job, policies);
  if (runsAgain || (coming.settings.rerun ?? live.settings.rerun) !== live.settings.rerun) return true;
  // Another webhook may have changed the live Job, so the manifests are compared with each other too.
  return coming.hash !== live.hash && coming.hash !== (intent.previous && planOf(intent.previous).hash);
}

/** A deployer creates its hooks in order, so what a hook has not seen created will not come while it waits. */
const awaitsDeploy = ({ waiter }: AwaitedJob, hasFailed: boolean): boolean =>
  !waiter || !(hasFailed || helmEventsOf(waiter).length > 0 || runsBeforeInstall(waiter));

/** Whether the deploy has yet to create the Job, so that what has completed so far is not the run to wait for. */
function isYetToCome(awaited: AwaitedJob, { underWay, revision: now }: Deploy, run: JobRun | undefined): boolean {
  if (!underWay?.intent || !awaitsDeploy(awaited, underWay.hasFailed)) return false;
  const { intent, sinceMs } = underWay;
  const createdMs = Date.parse(awaited.job?.metadata.creationTimestamp ?? '');
  if (intent.to === 'sync') return !(createdMs >= sinceMs);
  const then = run?.spec.context?.release;
  const hasCome = then !== undefined && then.installedAt === now?.installedAt && then.revision >= now.revision;
  // A run that was recorded late may be marked with a revision that began after its Job.
  return (!hasCome || createdMs < sinceMs) && isYetToApply(awaited, intent, sinceMs, run);
}

/** For a rollout that no Helm revision accounts for: whether what was done before it began may be about to be redone. */
function stateWithoutRevision(awaited: AwaitedJob, pod: WaitingPod, run: JobRun | undefined): UnreadyState | undefined {
  const job = jobMeant(awaited);
  const doneMs = job ? Date.parse(finishedAtOf(job) ?? '') : lastUsedMs(run!);
  // jobgate deletes an outdated Job of Argo CD's or Flux's, so that they create it again.
  const wasDeleted = !awaited.job && run?.spec.keptFor !== undefined && deployerOf(run.spec).sendsMissingJobs;
  if (doneMs <= pod.createdMs && (awaited.runsAgain || wasDeleted)) return 'NotSent';
  // The Job of the deploy before may end between this one's workload and its Job.
  const sentMs = Date.parse(job?.metadata.creationTimestamp ?? run!.spec.startedAt);
  const isOwn = sentMs >= pod.createdMs && doneMs > pod.createdMs;
  return !isOwn && awaited.nowMs < arrivalEndsMs(pod) ? 'MayBeSent' : undefined;
}

/** Undefined if it has been done. */
export function whyNotCompleted(awaited: AwaitedJob): UnreadyState | undefined {
  const [job, run, deploy, { pod }] = [jobMeant(awaited), runMeant(awaited), valueOf(awaited.deploy), awaited];
  const ofJob = { Complete: undefined, Failed: 'Failed', none: 'NotComplete' } as const;
  const state = job ? ofJob[outcomeOf(job) ?? 'none'] : run ? stateOfRun(awaited, run) : whyNoRun(awaited);
  if (state) return state;
  if (deploy && isYetToCome(awaited, deploy, run)) return 'NotSent';
  return pod?.hasController && !deploy?.revision ? stateWithoutRevision(awaited, pod, run) : undefined;
}
