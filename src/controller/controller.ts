/** Turns what the watches show into work. An event only says where to look: every step reads the state afresh. */
import type { CachedJob } from '../cluster/cache/job-index.js';
import type { CachedRun } from '../cluster/cache/run-index.js';
import type { ViewListener } from '../cluster/cache/view.js';
import { namespaceExists } from '../cluster/client/namespaces.js';
import { EVERYWHERE } from '../cluster/self/gaps.js';
import { isKept } from '../rules/plan/eviction.js';
import { againIn, DONE, type Next } from '../runtime/next.js';
import { createQueue, type Queue, type QueueOptions } from '../runtime/queue.js';
import type { ControllerDeps } from './deps.js';
import { evictKeptJobs } from './expiry/evict.js';
import { createExpirer } from './expiry/expire.js';
import { createHolds, isUntidy } from './holds/judge.js';
import { createPodGates } from './pods/gates.js';
import { createRecorder, type Recorder } from './records/recorder.js';
import { createUpkeep } from './records/upkeep.js';
import { reportFailure } from './report.js';
import { createStuckJobs } from './stuck.js';
import { topics } from './topics.js';

const RESYNC_MS = 30_000;
/** The watch shows a new Job before its sender has the answer. Recording it at once would compete with that answer. */
const AFTER_CREATION_MS = 10;
/** A namespace has the slots of this many busy series, and a queue those of this many busy namespaces. */
const BUSY_SERIES = 2;
const BUSY_NAMESPACES = 3;

export interface Controller {
  recorder: Recorder;
  /** Look at this Job soon. */
  nudge(uid: string, delayMs: number): void;
  start(): void;
  stop(): Promise<void>;
}

const isUnderWay = (job: CachedJob): boolean => !job.finished && !job.departed;

export function createController(deps: ControllerDeps): Controller {
  const { view, leader } = deps;
  const recorder = createRecorder(deps);
  const expirer = createExpirer(deps, recorder);
  const holds = createHolds(deps, recorder);
  const upkeep = createUpkeep(deps);
  const stuck = createStuckJobs(deps);

  const pods = createPodGates(deps, wake);

  /** Reaches the held Jobs and the gated pods. */
  function wake(topic: string): void {
    for (const waiters of [queues.holds, pods]) waiters.wake(topic);
  }

  function queueOf(queue: string, options: Omit<QueueOptions, 'onError'>): Queue {
    const onError = (key: string, error: unknown): void => {
      const { namespace, name: job } = view.jobs.get(key) ?? {};
      reportFailure(deps, { queue, key, namespace, job }, error);
    };
    return createQueue({ ...options, onError, work: async (key) => (leader.isLeading() ? options.work(key) : DONE) });
  }

  const addRun = ({ namespace, name }: CachedRun): void => queues.runs.add(`${namespace}/${name}`);

  function afterDeparture({ namespace, name, series, recordName }: CachedJob): void {
    const named = recordName ? view.runs.get(namespace, recordName) : undefined;
    for (const run of [...view.runs.ofSeries(namespace, series), ...(named ? [named] : [])])
      if (upkeep.isDue(run)) addRun(run);
    wake(topics.job(namespace, name));
  }

  async function recordStart(uid: string): Promise<Next> {
    const job = view.jobs.get(uid);
    const mode = job && view.modeOf(job.namespace);
    if (job && mode && isUnderWay(job) && recorder.isBehind(job)) await recorder.catchUp(job, mode);
    return DONE;
  }

  async function reconcileJob(uid: string): Promise<Next> {
    const job = view.jobs.get(uid);
    const mode = job && view.modeOf(job.namespace);
    if (job && mode && recorder.isBehind(job)) await recorder.catchUp(job, mode);
    if (job && isKept(job, deps.nowMs())) queues.evictions.add(job.namespace);
    if (job && !job.departed) return mode === 'enforce' ? expirer.reconcile(job) : DONE;
    view.jobs.drop(uid);
    expirer.forget(uid);
    if (job) afterDeparture(job);
    return DONE;
  }

  function seriesOf(uid: string): string {
    const job = view.jobs.get(uid);
    return job ? `${job.namespace}/${job.series}` : uid;
  }

  /** The Jobs of a series wait for one another's writes while they hold their slots, so others need slots besides. */
  const perSeries = (concurrency: number): Pick<QueueOptions, 'concurrency' | 'lanes' | 'groups'> => ({
    concurrency: concurrency * BUSY_SERIES * BUSY_NAMESPACES,
    lanes: { of: (uid) => view.jobs.get(uid)?.namespace ?? '', concurrency: concurrency * BUSY_SERIES },
    groups: { of: seriesOf, concurrency },
  });

  // Apart, so that nothing urgent is behind a backlog of outcomes. A deployer waits on a hold, and a run whose start
  // is read only after it has ended has no context.
  const queues = {
    holds: queueOf('holds', { ...perSeries(8), work: (uid) => holds.reconcile(uid) }),
    starts: queueOf('starts', { ...perSeries(16), work: recordStart }),
    jobs: queueOf('jobs', { ...perSeries(4), work: reconcileJob }),
    runs: queueOf('runs', {
      concurrency: 2,
      lanes: { of: (key) => key.split('/')[0]!, concurrency: 2 },
      work: (key) => upkeep.reconcile(...(key.split('/') as [string, string])),
    }),
    evictions: queueOf('evictions', { concurrency: 4, work: (namespace) => evictKeptJobs(deps, recorder, namespace) }),
    // Also after the lead is lost, so that this replica stops counting the Job.
    stuck: createQueue({
      ...perSeries(1),
      work: (uid) => stuck.reconcile(uid),
      onError: (key, error) => reportFailure(deps, { queue: 'stuck', key }, error),
    }),
    resync: queueOf('resync', { concurrency: 1, work: resync }),
  };

  function look(job: CachedJob): void {
    const behind = leader.isLeading() && recorder.isBehind(job);
    if (!leader.isLeading() || !(job.held || (behind && job.finished && job.recordName !== undefined)))
      job.object = undefined;
    // Whoever takes over asks the API server for the Jobs that went meanwhile.
    if (!leader.isLeading()) return job.departed && view.jobs.drop(job.uid);
    if (job.held || isUntidy(deps, job)) queues.holds.add(job.uid);
    const stuckInMs = stuck.delayMs(job);
    if (stuckInMs !== undefined) queues.stuck.add(job.uid, stuckInMs);
    if (behind && isUnderWay(job)) queues.starts.add(job.uid, AFTER_CREATION_MS);
    else if (behind || job.departed || expirer.concerns(job)) queues.jobs.add(job.uid);
  }

  async function mayExist(namespace: string, uid: string, known: Map<string, Promise<boolean>>): Promise<boolean> {
    if (view.hasAllJobsOf(namespace)) return view.jobs.get(uid) !== undefined;
    if (!known.has(namespace)) known.set(namespace, namespaceExists(deps.api, namespace));
    return known.get(namespace)!;
  }

  async function resync(): Promise<Next> {
    for (const job of view.jobs.all()) if (isUntidy(deps, job) || recorder.isBehind(job)) look(job);
    upkeep.surplus().forEach(addRun);
    for (const series of view.runs.allSeries()) {
      for (const run of series) if (upkeep.isDue(run)) addRun(run);
      upkeep.surplusOf(series).forEach(addRun);
    }
    const namespaces = new Map<string, Promise<boolean>>();
    await deps.seen.prune((namespace, uid) => mayExist(namespace, uid, namespaces));
    return againIn(RESYNC_MS);
  }

  const listener: ViewListener = {
    onJob(after, before) {
      if (after) look(after);
      else if (before) {
        expirer.forget(before.uid);
        stuck.forget(before.uid);
        afterDeparture(before);
      }
      // A quota counts a Job before the Job is stored, so its own change may have come too early.
      if (after && !before && view.quotaIn(after.namespace)) queues.evictions.add(after.namespace);
      if (after && (after.finished !== before?.finished || after.paused !== before.paused))
        wake(topics.job(after.namespace, after.name));
    },
    onRun(after, before) {
      const run = after ?? before;
      if (!run || !leader.isLeading()) return;
      if (after?.outcome !== before?.outcome || after?.job.uid !== before?.job.uid)
        wake(topics.version(run.namespace, run.hash));
      // A skip changes a run too: it then stands for another revision, or version.
      for (const name of [run.series, run.job.name]) wake(topics.job(run.namespace, name));
      if (after && upkeep.isDue(after)) addRun(after);
      if (after && after.outcome !== before?.outcome)
        upkeep.surplusOf(view.runs.ofSeries(run.namespace, run.series)).forEach(addRun);
      if (!after) for (const job of view.jobs.inNamespace(run.namespace)) if (job.recordName === run.name) look(job);
    },
    onNamespace(namespace) {
      pods.look(namespace);
      for (const job of view.jobs.inNamespace(namespace)) look(job);
    },
    onQuota: (namespace) => queues.evictions.add(namespace),
    onOptOut: (namespace) => leader.gaps.record(namespace),
    onSignal(resource, object) {
      const { namespace } = object.metadata;
      if (namespace !== undefined && !view.modeOf(namespace)) return;
      const topic = topics.changed(resource, object);
      for (const queue of [queues.holds, queues.jobs, pods]) queue.wake(topic);
    },
    pods,
    onRolloutRecord: (namespace) => pods.look(namespace),
    onJobsListed(isRelist) {
      if (isRelist) leader.gaps.record(EVERYWHERE);
      queues.resync.add('all');
    },
  };

  return {
    recorder,
    nudge: (uid, delayMs) => void (view.jobs.get(uid)?.expiry && queues.jobs.add(uid, delayMs)),
    start() {
      deps.waits.onChange(wake);
      view.start(listener);
      leader.start(() => {
        for (const job of [...view.jobs.all()]) look(job);
        pods.look();
        queues.resync.add('all');
      });
    },
    async stop() {
      view.stop();
      await Promise.all([deps.waits, pods, ...Object.values(queues)].map((queue) => queue.stop()));
      await Promise.all([leader.stop(), deps.events.drained()]);
    },
  };
}
