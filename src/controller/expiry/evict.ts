/** Keeps kept Jobs out of the way: within the namespace's bound, and clear of its quota. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ClusterGate } from '../../admission/gate.js';
import type { CachedJob } from '../../cluster/cache/job-index.js';
import { refetchJob } from '../../cluster/client/jobs.js';
import { isIgnored } from '../../rules/job/job.js';
import { jobsToEvict, NEARLY_FULL } from '../../rules/plan/eviction.js';
import { isPastTtl } from '../../rules/plan/expiry.js';
import { DONE, type Next } from '../../runtime/next.js';
import type { ControllerDeps } from '../deps.js';
import type { Recorder } from '../records/recorder.js';
import { expire } from './remove.js';

/** How long a quota gets to notice a deletion. Kubernetes also charges it for creates that fail, and for minutes. */
const USAGE_LAG_MS = 2000;
/** The longest that a Job takes from its review to memory. */
const IN_FLIGHT_MS = 5000;
/** For this long after a kept Job was seen, a wait for the quota is taken to be jobgate's fault. */
const RECENT_MS = 10_000;
const POLL_MS = 25;
/** A burst of new Jobs waits in admission for this room. */
const REMOVALS_AT_ONCE = 8;

const jobsIn = ({ view }: ControllerDeps, namespace: string): CachedJob[] =>
  [...view.jobs.inNamespace(namespace)].filter(({ departed }) => !departed);

export async function evictKeptJobs(deps: ControllerDeps, recorder: Recorder, namespace: string): Promise<Next> {
  if (deps.view.modeOf(namespace) !== 'enforce') return DONE;
  const room = { maxKept: deps.config().finishedJobsPerNamespace, quota: deps.view.quotaIn(namespace)?.hard };
  async function remove(summary: CachedJob): Promise<void> {
    const job = await refetchJob(deps.api, summary);
    if (job && !isIgnored(job) && isPastTtl(job, deps.nowMs()))
      await expire(deps, recorder, job, 'its TTL has passed, and the namespace has no room to keep it');
  }
  const crowded = jobsToEvict(jobsIn(deps, namespace), room, deps.nowMs());
  while (crowded.length > 0) await Promise.all(crowded.splice(0, REMOVALS_AT_ONCE).map(remove));
  return DONE;
}

/** What admission has lately seen in a namespace with a quota. */
interface Traffic {
  /** The names of Jobs that were let through, and are not in memory yet. */
  coming: Set<string>;
  keptSeenMs: number;
  /** Forgets a namespace that has gone quiet. */
  timer: NodeJS.Timeout;
}

/** How long after its arrival a new Job should stop waiting. 0 if nothing is in its way. */
function patienceMs(deps: ControllerDeps, namespace: string, traffic: Traffic): number {
  const [quota, jobs, nowMs] = [deps.view.quotaIn(namespace), jobsIn(deps, namespace), deps.nowMs()];
  const hasKept = jobs.some(({ expiry }) => expiry && expiry.goneMs <= nowMs);
  if (hasKept) traffic.keptSeenMs = nowMs;
  const coming = traffic.coming.size;
  if (!quota || quota.hard - Math.max(quota.used, jobs.length) - coming >= NEARLY_FULL) return 0;
  // While Jobs come and go, the cached usage does not show whether it still counts deleted ones.
  const unsettled = hasKept || coming > 0 || quota.used !== jobs.length;
  if (unsettled && nowMs - traffic.keptSeenMs < RECENT_MS) return Infinity;
  return quota.used > jobs.length ? USAGE_LAG_MS : 0;
}

/** For admission, which only waits: the controller does the deleting. */
export function createQuotaWait(deps: ControllerDeps): ClusterGate['awaitQuota'] {
  const byNamespace = new Map<string, Traffic>();

  function trafficIn(namespace: string): Traffic {
    const traffic = byNamespace.get(namespace) ?? {
      coming: new Set<string>(),
      keptSeenMs: 0,
      timer: setTimeout(() => byNamespace.delete(namespace), RECENT_MS).unref(),
    };
    byNamespace.set(namespace, traffic);
    traffic.timer.refresh();
    return traffic;
  }

  async function expectJob(namespace: string, name: string): Promise<void> {
    const { coming } = trafficIn(namespace);
    const endMs = Date.now() + IN_FLIGHT_MS;
    coming.add(name);
    while (Date.now() < endMs && !deps.view.jobs.named(namespace, name))
      await sleep(POLL_MS, undefined, { ref: false });
    coming.delete(name);
  }

  return async (namespace, name = randomUUID(), deadlineMs) => {
    if (!deps.view.quotaIn(namespace)) return;
    const startMs = Date.now();
    // The API server calls again if another webhook has changed the Job.
    trafficIn(namespace).coming.delete(name);
    const limitMs = (): number =>
      Math.min(patienceMs(deps, namespace, trafficIn(namespace)), (deadlineMs - startMs) / 2);
    while (Date.now() - startMs < limitMs()) await sleep(POLL_MS);
    void expectJob(namespace, name);
  };
}
