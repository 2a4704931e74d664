/** Has this prerequisite Job been done? */
import { isSameInstallation } from '../checks/installation.js';
import { isSuperseded } from '../checks/run.js';
import type { Deploy, Intent } from '../facts/deploy.js';
import { valueOf, type Fact } from '../facts/fact.js';
import { helmEventsOf, runsBeforeInstall } from '../job/hooks.js';
import type { Job, KubeObject } from '../job/job.js';
import { outcomeOf } from '../job/state.js';
import { planJob, planStored, type Plan } from '../plan/plan.js';
import type { JobPolicy } from '../plan/policy.js';
import type { UnreadyState } from '../prerequisites/kind.js';
import { showsInstallation } from '../runs/context.js';
import { latestOf, versionsOf, type JobRun } from '../runs/job-run.js';

export interface AwaitedJob {
  name: string;
  version?: string;
  /** The Job that waits. Without one, a pod is asking. */
  waiter?: KubeObject;
  /** The Job of that name, if it exists. */
  job?: Job;
  runs: readonly JobRun[];
  policies: readonly JobPolicy[];
  /** Of the Job's release. Undefined if it has none, or is not installed. */
  deploy: Fact<Deploy | undefined>;
}

type Found = Omit<AwaitedJob, 'deploy'>;

const hasVersion = ({ version }: Found, plan: Plan): boolean =>
  version === undefined || versionsOf(plan).includes(version);

/** The live Job, if it is the one that is meant. */
export const jobMeant = (found: Found): Job | undefined =>
  found.job && hasVersion(found, planStored(found.job, found.policies)) ? found.job : undefined;

export const runMeant = ({ runs, version }: Found): JobRun | undefined =>
  latestOf(runs.filter(({ spec }) => version === undefined || (spec.versions ?? [spec.version]).includes(version)));

/** Where the release cannot be read the run stands, since a wait for a right that nobody grants would never end. */
function isUninstalled(run: JobRun, deploy: AwaitedJob['deploy']): boolean {
  if (deploy.is !== 'known' || !showsInstallation(run.spec.context)) return false;
  return !deploy.value || isSameInstallation(run, deploy.value) === false;
}

function stateOfRun(awaited: AwaitedJob, run: JobRun | undefined): UnreadyState | undefined {
  const { name, version, waiter, job, runs, deploy } = awaited;
  if (!run) return 'NotFound';
  const { outcome, forgetWith, context, undoneBy } = run.spec;
  const isDeleted = outcome === 'Forgotten' || (outcome === 'Complete' && !job && forgetWith?.name === name);
  // The deletion asks for another run, and a Job waits for that. A pod does only if it may have been an uninstall.
  const awaitsRerun = waiter && (outcome === 'Forgotten' || version === undefined);
  if (isDeleted && (awaitsRerun || !showsInstallation(context))) return 'NotFound';
  if (outcome !== 'Complete' && outcome !== 'Forgotten') return outcome === 'Failed' ? 'Failed' : 'NotComplete';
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
  const { job, policies } = awaited;
  const planOf = (manifest: Job): Plan => planJob(manifest, { policies, fieldManager: 'helm' });
  const isNewer = (time = ''): boolean => Date.parse(time) > sinceMs;
  const coming = planOf(intent.job);
  if (!hasVersion(awaited, coming)) return false;
  if (intent.to === 'run-hook') return !intent.succeeded && !isNewer(run?.spec.startedAt);
  if (!job) return true;
  if (isNewer(job.metadata.creationTimestamp) || planStored(job, policies).hash === coming.hash) return false;
  // Another webhook may have changed the live Job, so the manifests are compared with each other.
  return coming.hash !== (intent.previous && planOf(intent.previous).hash);
}

/** Whether the deploy under way has yet to create the Job, so that what has completed so far is not the run to wait for. */
function isYetToCome(awaited: AwaitedJob, { underWay, revision: now }: Deploy, run: JobRun | undefined): boolean {
  const { job, waiter } = awaited;
  // A deployer creates its hooks in order. What such a hook has not seen created will not come while it waits.
  if (!underWay?.intent || (waiter && (helmEventsOf(waiter).length > 0 || runsBeforeInstall(waiter)))) return false;
  const { intent, sinceMs } = underWay;
  if (intent.to === 'sync') return !(Date.parse(job?.metadata.creationTimestamp ?? '') >= sinceMs);
  const then = run?.spec.context?.release;
  const hasCome = then !== undefined && then.installedAt === now?.installedAt && then.revision >= now.revision;
  return !hasCome && isYetToApply(awaited, intent, sinceMs, run);
}

/** Undefined if it has been done. */
export function whyNotCompleted(awaited: AwaitedJob): UnreadyState | undefined {
  const [job, run, deploy] = [jobMeant(awaited), runMeant(awaited), valueOf(awaited.deploy)];
  const ofJob = { Complete: undefined, Failed: 'Failed', none: 'NotComplete' } as const;
  const state = job ? ofJob[outcomeOf(job) ?? 'none'] : stateOfRun(awaited, run);
  return state ?? (deploy && isYetToCome(awaited, deploy, run) ? 'NotSent' : undefined);
}
