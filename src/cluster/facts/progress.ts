/** Reads how far an unfinished Job has got. The rights of the role `view` are enough. */
import type { KubeObject, StoredJob } from '../../rules/job/job.js';
import { isDecided, isPaused } from '../../rules/job/state.js';
import { blockageOf, isLive, type Blockage, type KubeEvent } from '../../rules/pods/progress.js';
import type { PodWithStatus } from '../../rules/runs/attempts.js';
import { list, tolerating, type KubeApi } from '../client/api.js';
import { podsOf } from '../client/jobs.js';
import { EVENTS } from '../client/resources.js';

export interface Progress {
  pods: PodWithStatus[];
  blockage: Blockage | undefined;
}

/** The pods of a Job are alike, so the Events of a few speak for all. */
const MAX_PODS_ASKED = 10;

async function eventsOf(api: KubeApi, { metadata: { namespace, uid } }: KubeObject): Promise<KubeEvent[]> {
  const listing = list<KubeEvent>(api, { resource: EVENTS, namespace, fieldSelector: `involvedObject.uid=${uid}` });
  return (await tolerating([403], listing)) ?? [];
}

export async function readProgress(api: KubeApi, job: StoredJob): Promise<Progress> {
  const pods = await podsOf<PodWithStatus>(api, job);
  // A held Job counts as paused here, since it has no parallelism.
  if (isDecided(job) || isPaused(job)) return { pods, blockage: undefined };
  const live = pods.filter(isLive);
  const asked = live.slice(0, MAX_PODS_ASKED);
  const subjects = live.length > 0 ? asked.filter(({ status }) => status?.phase === 'Pending') : [job];
  const events = (await Promise.all(subjects.map((subject) => eventsOf(api, subject)))).flat();
  const others = live.slice(MAX_PODS_ASKED).filter(({ status }) => status?.phase !== 'Pending');
  return { pods, blockage: blockageOf(job, live.length > 0 ? [...asked, ...others] : pods, events, api.nowMs()) };
}
