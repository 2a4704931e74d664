/** Reads how far an unfinished Job has got. The rights of the role `view` are enough. */
import type { KubeObject, StoredJob } from '../../rules/job/job.js';
import { isDecided, isPaused } from '../../rules/job/state.js';
import { isLive } from '../../rules/pods/pod.js';
import { blockageOf, type Blockage, type KubeEvent } from '../../rules/pods/progress.js';
import type { PodWithStatus } from '../../rules/runs/attempts.js';
import { tolerating, visit, type KubeApi } from '../client/api.js';
import { podsOf } from '../client/jobs.js';
import { EVENTS } from '../client/resources.js';

export interface Progress {
  pods: PodWithStatus[];
  blockage: Blockage | undefined;
}

/** One call however many objects there are, since the API server goes through a namespace's Events for each. */
async function eventsOf(api: KubeApi, namespace: string, subjects: readonly KubeObject[]): Promise<KubeEvent[]> {
  const uids = new Set(subjects.map(({ metadata }) => metadata.uid));
  if (uids.size === 0) return [];
  const fieldSelector = uids.size > 1 ? 'involvedObject.kind=Pod' : `involvedObject.uid=${[...uids][0]}`;
  const events: KubeEvent[] = [];
  const listing = visit<KubeEvent>(api, { resource: EVENTS, namespace, fieldSelector }, (event) => {
    if (uids.has(event.involvedObject.uid)) events.push(event);
  });
  await tolerating([403], listing);
  return events;
}

export async function readProgress(api: KubeApi, job: StoredJob): Promise<Progress> {
  const pods = await podsOf<PodWithStatus>(api, job);
  // A held Job counts as paused here, since it has no parallelism.
  if (isDecided(job) || isPaused(job)) return { pods, blockage: undefined };
  const live = pods.filter(isLive);
  const subjects = live.length > 0 ? live.filter(({ status }) => status?.phase === 'Pending') : [job];
  const events = await eventsOf(api, job.metadata.namespace, subjects);
  return { pods, blockage: blockageOf(job, pods, events, api.nowMs()) };
}
