import type { KubeApi } from '../../cluster/client/api.js';
import { readProgress } from '../../cluster/facts/progress.js';
import { timestamp, type StoredJob } from '../../rules/job/job.js';
import { isDecided } from '../../rules/job/state.js';
import { isStuck, type Blockage } from '../../rules/pods/progress.js';

/** A Job whose pod cannot start. Scripts read these names. */
export interface Stuck extends Pick<Blockage, 'cause' | 'detail'> {
  since: string;
  /** What to do, in words that lead up to the command. */
  remedy: string;
  command: string;
}

const REMEDIES: Record<Blockage['cause'], string> = {
  Image: 'Deploy an image that exists, or fix its pull Secret',
  Config: 'Create what it lacks, or deploy a Job that does without',
  Volume: 'Create the Secret, ConfigMap or claim that it mounts',
  Runtime: 'Check the node',
  NoNode: 'Add a node, or deploy a Job that asks for less',
  NoPod: 'Make room in the quota, or deploy a Job that is allowed',
};

/** For kubectl: the Job's pod, or the Job itself if it has none. */
export const subjectOf = ({ metadata }: StoredJob, pod: string | undefined): string =>
  `${pod ? `pod ${pod}` : `job ${metadata.name}`} -n ${metadata.namespace}`;

export function describeStuck(job: StoredJob, { cause, detail, sinceMs, pod }: Blockage): Stuck {
  const command = `kubectl describe ${subjectOf(job, pod)}`;
  return { cause, detail, since: timestamp(sinceMs), remedy: `${REMEDIES[cause]}. To see more`, command };
}

export async function findStuck(api: KubeApi, job: StoredJob): Promise<Stuck | undefined> {
  if (isDecided(job) || job.status?.ready) return undefined;
  const { blockage } = await readProgress(api, job);
  return blockage && isStuck(blockage, api.nowMs()) ? describeStuck(job, blockage) : undefined;
}
