import { without, type KubeObject, type Metadata, type StoredJob } from '../../rules/job/job.js';
import { LAST_APPLIED, MODE_LABEL, WAIT_LABEL, type Mode } from '../../rules/job/names.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { messageOf } from '../../runtime/errors.js';
import type { Logger } from '../../runtime/logger.js';
import { DONE } from '../../runtime/next.js';
import { createQueue } from '../../runtime/queue.js';
import type { KubeApi, Resource } from '../client/api.js';
import { modeOf } from '../client/namespaces.js';
import {
  CLUSTER_JOB_POLICIES,
  CRDS,
  JOB_POLICIES,
  JOB_RUNS,
  JOBS,
  NAMESPACES,
  PODS,
  QUOTAS,
  ROLLOUT_RECORDS,
} from '../client/resources.js';
import { RECORD_NAME } from '../client/rollouts.js';
import { isOlder, startWatch, type Watch } from '../client/watch.js';
import { byName, informerOf, type Store } from './informer.js';
import { createJobFeed } from './job-feed.js';
import { createJobIndex, type JobIndex, type CachedJob } from './job-index.js';
import { createPodIndex, type PodIndex, type PodListener } from './pod-index.js';
import { createPolicyIndex } from './policy-index.js';
import { createQuotaStore, type JobQuota } from './quotas.js';
import { createRestarts, RESTARTING_PODS, type Restarts } from './restarts.js';
import { createRolloutStore, type RolloutStore } from './rollouts.js';
import { createRunIndex, type RunIndex, type CachedRun } from './run-index.js';
import { createSignals } from './signals.js';

export interface ViewListener {
  onJob(after: CachedJob | undefined, before: CachedJob | undefined): void;
  onRun(after: CachedRun | undefined, before: CachedRun | undefined): void;
  /** Its mode or its policies changed. */
  onNamespace(namespace: string): void;
  onOptOut(namespace: string): void;
  onQuota(namespace: string): void;
  /** An object of a kind that `follow` was asked for has changed. */
  onSignal(resource: Resource, object: KubeObject): void;
  /** `isRelist`: the watch had lost its place, so Jobs may have come and gone unseen. */
  onJobsListed(isRelist: boolean): void;
  onRolloutRecord(namespace: string): void;
  pods: PodListener;
}

export type Watched =
  | 'namespaces'
  | 'jobpolicies'
  | 'clusterjobpolicies'
  | 'jobruns'
  | 'jobs'
  | 'pods'
  | 'jobpods'
  | 'rolloutrecords'
  | 'resourcequotas'
  | 'customresourcedefinitions';

/** The cluster as the watches show it. It may lag, so it says where to look and never decides against a Job. */
export interface View {
  jobs: JobIndex;
  runs: RunIndex;
  pods: PodIndex;
  restarts: Restarts;
  rollouts: RolloutStore;
  modeOf(namespace: string): Mode | undefined;
  optedIn(): string[];
  optedInCount(): number;
  /** How many JobRuns each namespace has that has opted in. */
  runCounts(): number[];
  policiesIn(namespace: string): readonly JobPolicy[];
  /** Of the policies that are stored in the namespace or, for `''`, in none. */
  policyCountIn(namespace: string): number;
  /** The tightest quota on the number of Jobs. */
  quotaIn(namespace: string): JobQuota | undefined;
  /** Whether `jobs` holds every Job of this opted-in namespace, up to the last event. */
  hasAllJobsOf(namespace: string): boolean;
  follow(resource: Resource, namespace: string): void;
  /** These take in what the API server has told this replica in other ways than by the watch. */
  learnOfJob(job: StoredJob): void;
  learnOfDeletion(job: StoredJob): void;
  learnOfRun(run: JobRun): void;
  learnOfRunGone(run: CachedRun): void;
  watches: Partial<Record<Watched, Watch>>;
  start(listener: ViewListener): void;
  stop(): void;
}

/** A store for kinds that are few. `trim` gives the fields that are used. */
function fewObjects<T extends KubeObject>(
  trim: (object: T) => T,
  onChange?: (object: T, exists: boolean) => void,
): Store<T> {
  const known = new Map<string, T>();
  return {
    keyOf: byName,
    keys: () => known.keys(),
    put(whole) {
      const object = trim(whole);
      known.set(byName(object), object);
      onChange?.(object, true);
    },
    remove(key) {
      const object = known.get(key);
      known.delete(key);
      if (object) onChange?.(object, false);
    },
  };
}

function trimmedMetadata({ name, namespace, labels, annotations, deletionTimestamp }: Metadata): Metadata {
  return { name, namespace, labels, deletionTimestamp, annotations: without(annotations, [LAST_APPLIED]) };
}

export function createView(deps: { api: KubeApi; log: Logger; ownNamespace: string }): View {
  const { api, log, ownNamespace } = deps;
  const jobs = createJobIndex();
  const runs = createRunIndex();
  const pods = createPodIndex(() => listener.pods);
  const rollouts = createRolloutStore((namespace) => listener.onRolloutRecord(namespace));
  const restarts = createRestarts(jobs);
  const modes = new Map<string, Mode>();
  const unloaded = new Set<string>();
  const policies = createPolicyIndex();
  const quotas = createQuotaStore((namespace) => listener.onQuota(namespace));
  const signals = createSignals(deps, (resource, object) => listener.onSignal(resource, object));
  const watches: View['watches'] = {};
  let listener: ViewListener;
  let stopped = false;
  let jobLists = 0;

  const policiesIn = (namespace: string): readonly JobPolicy[] => policies.in(namespace);
  const feed = createJobFeed({
    api,
    jobs,
    policiesIn,
    isOptedIn: (namespace) => modes.has(namespace),
    onChange: (after, before) => listener.onJob(after, before),
    onListed: () => listener.onJobsListed(jobLists++ > 0),
  });
  const loads = createQueue({
    concurrency: 2,
    async work(namespace) {
      await feed.load(namespace);
      unloaded.delete(namespace);
      listener.onNamespace(namespace);
      return DONE;
    },
    onError: (namespace, error) => log.warn({ namespace, cause: messageOf(error) }, 'could not list Jobs'),
  });

  function onNamespace(object: KubeObject, exists: boolean): void {
    const namespace = object.metadata.name ?? '';
    const [before, after] = [modes.get(namespace), exists ? modeOf(object, ownNamespace) : undefined];
    const hasOtherPolicies = policies.label(namespace, after && object.metadata.labels);
    if (before === after) return hasOtherPolicies ? listener.onNamespace(namespace) : undefined;
    if (after) modes.set(namespace, after);
    else modes.delete(namespace);
    if (!before && watches.jobs) {
      unloaded.add(namespace);
      loads.add(namespace);
    }
    if (!after) signals.leave(namespace);
    if (!after) listener.onOptOut(namespace);
    if (!after)
      for (const job of [...jobs.inNamespace(namespace)])
        if (job.departed || (!job.held && !job.untidy && !job.ttlWithheld)) jobs.drop(job.uid);
    listener.onNamespace(namespace);
  }

  function watchPolicies(resource: Resource): Watch {
    const trim = ({ metadata, spec }: JobPolicy): JobPolicy => ({
      kind: resource.kind,
      metadata: trimmedMetadata(metadata),
      spec,
    });
    function onPolicy(policy: JobPolicy, exists: boolean): void {
      for (const namespace of policies.put(policy, exists)) listener.onNamespace(namespace);
    }
    return startWatch(deps, { resource }, informerOf(fewObjects(trim, onPolicy)));
  }

  const runStore: Store<JobRun> = {
    keyOf: byName,
    keys: () => [...runs.allSeries()].flat().map(({ namespace, name }) => `${namespace}/${name}`),
    put(run, isListed) {
      const { namespace, name, resourceVersion = '' } = run.metadata;
      const kept = runs.get(namespace, name)?.resourceVersion ?? '';
      if (!isOlder(kept, resourceVersion) && !(isListed && kept !== resourceVersion)) return;
      const { before, after } = runs.put(run);
      listener.onRun(after, before);
    },
    remove(key, last) {
      const [namespace = '', name = ''] = key.split('/');
      // It may have been written anew since.
      if (last && isOlder(last.metadata.resourceVersion ?? '', runs.get(namespace, name)?.resourceVersion ?? ''))
        return;
      listener.onRun(undefined, runs.drop(namespace, name));
    },
  };

  const runInformer = informerOf(runStore);

  /** Which Jobs to keep depends on the namespaces, so those are listed first. */
  function watchJobs(): void {
    if (!stopped) watches.jobs ??= startWatch(deps, { resource: JOBS }, feed);
  }

  return {
    jobs,
    runs,
    pods,
    restarts,
    rollouts,
    watches,
    policyCountIn: (namespace) => policies.countIn(namespace),
    policiesIn,
    follow: (resource, namespace) => modes.has(namespace) && signals.follow(resource, namespace),
    learnOfJob: (job) => jobs.get(job.metadata.uid) && feed.learn(job),
    learnOfDeletion: (job) => feed.onDeleted(job),
    learnOfRun: (run) => runInformer.learn(run),
    learnOfRunGone: ({ namespace, name }) => runStore.remove(`${namespace}/${name}`),
    quotaIn: (namespace) => quotas.tightestIn(namespace),
    modeOf: (namespace) => modes.get(namespace),
    optedIn: () => [...modes.keys()],
    optedInCount: () => modes.size,
    runCounts: () => [...modes.keys()].map((namespace) => runs.countIn(namespace)),
    hasAllJobsOf: (namespace) => modes.has(namespace) && !unloaded.has(namespace) && !feed.isListing(),
    start(newListener) {
      listener = newListener;
      const optedIn = { resource: NAMESPACES, labelSelector: MODE_LABEL, metadataOnly: true };
      watches.namespaces = startWatch(
        deps,
        optedIn,
        informerOf(
          fewObjects(({ metadata }) => ({ metadata: trimmedMetadata(metadata) }), onNamespace),
          watchJobs,
        ),
      );
      watches.jobpolicies = watchPolicies(JOB_POLICIES);
      watches.clusterjobpolicies = watchPolicies(CLUSTER_JOB_POLICIES);
      watches.jobruns = startWatch(deps, { resource: JOB_RUNS }, runInformer);
      watches.pods = startWatch(deps, { resource: PODS, labelSelector: `${WAIT_LABEL}=true` }, informerOf(pods));
      watches.jobpods = startWatch(deps, RESTARTING_PODS, restarts);
      const records = { resource: ROLLOUT_RECORDS, fieldSelector: `metadata.name=${RECORD_NAME}` };
      watches.rolloutrecords = startWatch(deps, records, informerOf(rollouts));
      watches.resourcequotas = startWatch(deps, { resource: QUOTAS }, informerOf(quotas));
      watches.customresourcedefinitions = startWatch(
        deps,
        { resource: CRDS, metadataOnly: true },
        { onObject: (crd) => listener.onSignal(CRDS, crd) },
      );
    },
    stop() {
      stopped = true;
      for (const watch of Object.values(watches)) watch.stop();
      signals.stop();
      void loads.stop();
    },
  };
}
