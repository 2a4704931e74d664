/** Tells of Jobs whose pods cannot start, and fails them at their `start-timeout`. */
import type { CachedJob } from '../cluster/cache/job-index.js';
import { refetchJob, writeStatus } from '../cluster/client/jobs.js';
import { readProgress } from '../cluster/facts/progress.js';
import type { StoredJob } from '../rules/job/job.js';
import { isDecided, isPaused, START_TIMEOUT, timedOutStatus } from '../rules/job/state.js';
import { whyLeftAlone } from '../rules/plan/plan.js';
import { isStuck, isWorking, STUCK_AFTER_MS, type Blockage } from '../rules/pods/progress.js';
import { againIn, DONE, type Next } from '../runtime/next.js';
import type { ControllerDeps } from './deps.js';
import { emit } from './report.js';

/** Only Jobs without a ready pod are polled, and less often the longer that lasts. */
const POLL = { minMs: 10_000, maxMs: 300_000, share: 0.25 };

interface Followed {
  sinceMs: number;
  /** The cause that has been told of. */
  told?: Blockage['cause'];
}

export interface StuckJobs {
  /** In how long to look at this Job, if at all. */
  delayMs(job: CachedJob): number | undefined;
  reconcile(uid: string): Promise<Next>;
  forget(uid: string): void;
}

const mayBeStuck = (job: CachedJob): boolean =>
  !(job.finished || job.departed || job.held || job.paused || job.untouched || job.hasReadyPod);

export function createStuckJobs(deps: ControllerDeps): StuckJobs {
  const { api, view } = deps;
  const followed = new Map<string, Followed>();
  const stuck = new Set<string>();

  function setStuck(uid: string, is: boolean): void {
    stuck[is ? 'add' : 'delete'](uid);
    deps.metrics.stuckJobs.set(stuck.size);
  }

  function forget(uid: string): void {
    followed.delete(uid);
    setStuck(uid, false);
  }

  /** The log gets no detail, in which an admission policy may quote an environment value. */
  function tell(job: StoredJob, event: 'Stuck' | typeof START_TIMEOUT, { cause }: Blockage, message: string): void {
    emit(deps, job, event, message);
    deps.log.warn({ namespace: job.metadata.namespace, job: job.metadata.name, reason: event, cause }, 'cannot start');
  }

  async function fail(job: StoredJob, blockage: Blockage, timeout: string): Promise<Next> {
    const message = `failed: after ${timeout}, ${blockage.detail}`;
    if (await writeStatus(api, job, (current) => timedOutStatus(current, message, deps.nowMs())))
      tell(job, START_TIMEOUT, blockage, message);
    return DONE;
  }

  async function examine(job: StoredJob, state: Followed): Promise<Next> {
    const { namespace, uid } = job.metadata;
    const plan = deps.observer.plan(job, view.policiesIn(namespace));
    if (whyLeftAlone(plan)) return DONE;
    const { pods, blockage } = await readProgress(api, job);
    const nowMs = deps.nowMs();
    const timeout = view.modeOf(namespace) === 'enforce' ? plan.settings['start-timeout'] : undefined;
    const pollMs = Math.min(Math.max(POLL.minMs, (nowMs - state.sinceMs) * POLL.share), POLL.maxMs);
    if (!blockage) {
      state.told = undefined;
      setStuck(uid, false);
      return againIn(Math.min(pollMs, timeout?.ms ?? Infinity));
    }

    const leftMs = timeout && !pods.some(isWorking) ? blockage.sinceMs + timeout.ms - nowMs : Infinity;
    if (timeout && leftMs <= 0) return fail(job, blockage, timeout.text);
    if (isStuck(blockage, nowMs) && state.told !== blockage.cause) {
      state.told = blockage.cause;
      setStuck(uid, true);
      tell(job, 'Stuck', blockage, `stuck: ${blockage.detail}. See what to do: jobgate status -n ${namespace}`);
    }
    return againIn(Math.min(pollMs, leftMs));
  }

  return {
    forget,
    delayMs(job) {
      if (mayBeStuck(job)) return Math.min(STUCK_AFTER_MS, job.startTimeoutMs ?? Infinity);
      forget(job.uid);
      return undefined;
    },
    async reconcile(uid) {
      const cached = view.jobs.get(uid);
      const isDue = cached && mayBeStuck(cached) && view.modeOf(cached.namespace) && deps.leader.isLeading();
      const job = isDue ? await refetchJob(api, cached) : undefined;
      const isRunning = job && !isDecided(job) && !isPaused(job) && !job.metadata.deletionTimestamp;
      const state = followed.get(uid) ?? { sinceMs: deps.nowMs() };
      followed.set(uid, state);
      const next = isRunning ? await examine(job, state) : DONE;
      if (next === DONE) forget(uid);
      return next;
    },
  };
}
