/** The step of one Job, from the Job itself or, once that is gone, from its run. */
import type { KubeApi } from '../../cluster/client/api.js';
import { podsOf } from '../../cluster/client/jobs.js';
import { listWitnesses } from '../../cluster/deployers/gitops.js';
import { readProgress } from '../../cluster/facts/progress.js';
import { helmEventsOf, isHook } from '../../rules/job/hooks.js';
import type { StoredJob } from '../../rules/job/job.js';
import { REASON_ANNOTATION } from '../../rules/job/names.js';
import { ENDING_REASONS, endingOf, finishedAtOf, isDecided, isPaused, outcomeOf } from '../../rules/job/state.js';
import { planStored, type Plan } from '../../rules/plan/plan.js';
import { isHeld } from '../../rules/plan/stamp.js';
import { isGated, type StoredPod } from '../../rules/pods/pod.js';
import { isStuck, showsStart } from '../../rules/pods/progress.js';
import { failureOf, lastFailed, type Failure, type PodWithStatus } from '../../rules/runs/attempts.js';
import { releaseOf } from '../../rules/runs/context.js';
import { lastStoppedAt, likelyReleaseOf, versionLabel, type JobRun } from '../../rules/runs/job-run.js';
import { describeRun } from '../../rules/verdict/say.js';
import { describeFailure } from '../shared/attempts.js';
import { describeStuck, subjectOf } from '../shared/stuck.js';
import type { Found, Reading, Step } from './report.js';
import { waitingFor } from './workloads.js';

type Standing = Pick<Step, 'state' | 'cause' | 'failure' | 'next' | 'startedAt'>;

/** Helm's default timeout, after which nobody is waiting for a hook. */
const HOOK_PATIENCE_MS = 300_000;

function placeOf({ spec }: JobRun): Pick<Found, 'release' | 'series' | 'deploy' | 'revision'> {
  const mark = spec.context?.release;
  return {
    release: spec.release ?? releaseOf(spec.context),
    series: `job/${spec.series}`,
    deploy: mark ? `${mark.installedAt}/${mark.revision}` : spec.context?.deploy,
    revision: mark?.revision,
  };
}

function failedWith(failure: Failure | undefined, namespace: string, name: string, exists: boolean): Standing {
  const isOutput = failure?.container !== undefined;
  const cause = failure && (isOutput ? describeFailure({ ...failure, message: undefined }) : describeFailure(failure));
  const next = exists
    ? {
        remedy: 'Fix the cause and deploy again, or run it again as it is',
        command: `jobgate rerun ${name} -n ${namespace}`,
      }
    : {
        remedy: 'Fix the cause and deploy again. To see its attempts',
        command: `jobgate explain job/${name} -n ${namespace}`,
      };
  return { state: 'Failed', cause, failure, next };
}

export function stepOfRun(run: JobRun): Found {
  const { job, version, outcome, startedAt, finishedAt, reason, failure } = run.spec;
  const step = { ...placeOf(run), name: `job/${job.name}`, version, createdAt: startedAt, startedAt, finishedAt };
  if (outcome === 'Failed') return { ...step, ...failedWith(failure, run.metadata.namespace, job.name, false) };
  // Its Job has only just gone, and jobgate is about to record how it ended.
  if (outcome === 'Running')
    return { ...step, state: 'Running', cause: 'the Job is gone, and its end is not yet on record' };
  if (outcome === 'Abandoned') {
    const { next } = failedWith(undefined, run.metadata.namespace, job.name, false);
    return { ...step, state: 'Abandoned', cause: 'it was deleted before it finished', next };
  }
  const at = lastStoppedAt(run) ?? '';
  if (at < (finishedAt ?? startedAt)) return { ...step, state: 'Complete', cause: reason };
  return {
    ...step,
    state: 'Skipped',
    createdAt: at,
    startedAt: at,
    finishedAt: at,
    cause: `same as ${describeRun(run)}`,
  };
}

/** Helm deletes no hook that it has stopped waiting for, not even with its release. */
async function ifLeftBehind(
  { api, namespace }: Reading,
  job: StoredJob,
  release: string | undefined,
): Promise<Partial<Standing>> {
  const events = helmEventsOf(job);
  if (!release?.startsWith('helm/') || events.length === 0) return {};
  const command = `kubectl delete job ${job.metadata.name} -n ${namespace}`;
  if ((await listWitnesses(api, namespace, 'helm', release)).length === 0) {
    const comesAlone = events.includes('pre-install') || events.includes('post-delete');
    const remedy = comesAlone
      ? 'If Helm is no longer waiting for it, stop it'
      : 'If the release was uninstalled, stop it';
    return { cause: 'this hook has not ended, and its release has no other object', next: { remedy, command } };
  }
  const isLate = api.nowMs() - Date.parse(job.metadata.creationTimestamp) > HOOK_PATIENCE_MS;
  return isLate ? { next: { remedy: 'If it hangs, stop it', command } } : {};
}

function whileUnhindered(job: StoredJob, pods: readonly PodWithStatus[]): Standing {
  const { namespace, name, annotations } = job.metadata;
  if (!pods.some(showsStart) && !job.status?.failed && !job.status?.succeeded) {
    const next = {
      remedy: 'To see how far it is',
      command: `kubectl describe ${subjectOf(job, pods[0]?.metadata.name)}`,
    };
    return { state: 'Waiting', cause: 'its pod is starting', next, startedAt: undefined };
  }
  return {
    state: 'Running',
    cause: lastFailed(pods)
      ? `trying again: ${describeFailure(failureOf(job, pods))}`
      : annotations?.[REASON_ANNOTATION],
    next: { remedy: 'To see its output', command: `kubectl logs job/${name} -n ${namespace}` },
  };
}

async function whileUnfinished(
  reading: Reading,
  job: StoredJob,
  plan: Plan,
  release: string | undefined,
): Promise<Standing> {
  const { api, namespace } = reading;
  const { name, annotations } = job.metadata;
  const cause = annotations?.[REASON_ANNOTATION];
  if (isPaused(plan.sent)) return { state: 'Suspended', cause: 'it is suspended', startedAt: undefined };
  if (isHeld(job))
    return {
      ...waitingFor(await (await reading.chains()).ofJob(name), `job/${name}`, namespace, cause),
      startedAt: undefined,
    };

  if (isDecided(job)) return { state: 'Running', cause: 'it is ending, and waits for its pods to stop' };

  const { pods, blockage } = await readProgress(api, job);
  if (blockage && isStuck(blockage, api.nowMs())) {
    const { detail, remedy, command } = describeStuck(job, blockage);
    // An update replaces an ordinary Job. A deployer waits for its hook, and creates no other meanwhile.
    const stop = {
      remedy: 'Fix the cause. To end the hook, so that you can deploy again',
      command: `kubectl delete job ${name} -n ${namespace}`,
    };
    return {
      state: 'Stuck',
      cause: detail,
      next: isHook(plan.sent) ? stop : { remedy, command },
      startedAt: undefined,
    };
  }
  if (blockage) return { state: 'Waiting', cause: blockage.detail, startedAt: undefined };
  const gated = (pods as StoredPod[]).find(isGated);
  if (gated)
    return {
      ...waitingFor(await (await reading.chains()).ofPod(gated), `pod/${gated.metadata.name}`, namespace),
      startedAt: undefined,
    };
  return { ...whileUnhindered(job, pods), ...(await ifLeftBehind(reading, job, release)) };
}

/** Only the run has the output, with its Secrets masked. Where it has none, the pod's log may still be there. */
async function onceFailed(api: KubeApi, job: StoredJob, recorded: Failure | undefined): Promise<Standing> {
  const { namespace, name } = job.metadata;
  const pods = recorded?.message ? [] : await podsOf<PodWithStatus>(api, job);
  const standing = failedWith(recorded ?? failureOf(job, pods), namespace, name, true);
  const last = lastFailed(pods);
  const pod = pods.find((one) => lastFailed([one])?.finishedAt === last?.finishedAt);
  if (!last || !pod) return standing;
  const command = `kubectl logs ${pod.metadata.name} -c ${last.container} -n ${namespace}`;
  return { ...standing, next: { remedy: 'Fix the cause and deploy again. To see its output', command } };
}

async function onceFinished({ api, namespace }: Reading, job: StoredJob, own: JobRun | undefined): Promise<Standing> {
  const { name, annotations } = job.metadata;
  const ending = endingOf(job);
  if (outcomeOf(job) === 'Complete') {
    const state = ending?.reason === ENDING_REASONS.skip ? 'Skipped' : 'Complete';
    const cause = ending?.message ?? own?.spec.reason ?? annotations?.[REASON_ANNOTATION];
    // The command that would run it again follows, which is no part of why it was skipped.
    return { state, cause: cause?.replace(/\. To (run it again|skip it when).*$/, '') };
  }
  if (ending) {
    const next = { remedy: 'To see what to do', command: `jobgate explain job/${name} -n ${namespace}` };
    return { state: 'Failed', cause: ending.message, next, startedAt: finishedAtOf(job) };
  }
  return onceFailed(api, job, own?.spec.failure);
}

/** `run` is the one that the Job made or matched. */
export async function stepOfJob(reading: Reading, job: StoredJob, run: JobRun | undefined): Promise<Found> {
  const { name, uid, creationTimestamp: createdAt } = job.metadata;
  const plan = planStored(job, []);
  const own = run?.spec.job.uid === uid ? run : undefined;
  const place = run && placeOf(run);
  const release = place?.release ?? likelyReleaseOf(plan);
  const [outcome, finishedAt] = [outcomeOf(job), finishedAtOf(job)];
  return {
    series: `job/${plan.series}`,
    ...place,
    release,
    name: `job/${name}`,
    version: own?.spec.version ?? versionLabel(plan),
    createdAt,
    startedAt: own?.spec.startedAt ?? finishedAt ?? createdAt,
    finishedAt,
    stays: outcome === 'Failed' && !isHook(plan.sent),
    ...(outcome ? await onceFinished(reading, job, own) : await whileUnfinished(reading, job, plan, release)),
  };
}
