import { list, tolerating, visit, type KubeApi } from '../../cluster/client/api.js';
import { JOB_RUNS, JOBS, NAMESPACES } from '../../cluster/client/resources.js';
import type { StoredJob } from '../../rules/job/job.js';
import { MODE_LABEL } from '../../rules/job/names.js';
import { KINDS, originFrom } from '../../rules/plan/kinds.js';
import { asSent } from '../../rules/plan/stamp.js';
import type { JobRun } from '../../rules/runs/job-run.js';

async function rerunsIn(api: KubeApi, namespace: string): Promise<string[]> {
  const lines = new Set<string>();
  const kept = new Set<string>();
  await visit<StoredJob>(api, { resource: JOBS, namespace }, (job) => {
    const goes = job.metadata.deletionTimestamp || asSent(job).spec.ttlSecondsAfterFinished !== undefined;
    if (!goes) kept.add(job.metadata.name);
  });
  const note = ({ spec }: JobRun): void => {
    const { run, role } = KINDS[originFrom(spec).kind];
    if (spec.outcome !== 'Complete' || run === 'always') return;
    // A Job with no TTL keeps its name taken. A hook is deleted before it is sent again.
    if (role !== 'hook' && kept.has(spec.series)) return;
    lines.add(`${namespace}/${spec.series}: the next time that it is created`);
  };
  await tolerating([404], visit<JobRun>(api, { resource: JOB_RUNS, namespace }, note));
  return [...lines].sort();
}

/** The Jobs that only jobgate keeps from running again, in words. */
export async function mayRerun(api: KubeApi): Promise<string[]> {
  const enforced = await list(api, { resource: NAMESPACES, labelSelector: `${MODE_LABEL}=enforce` });
  const lines: string[] = [];
  for (const { metadata } of enforced) lines.push(...(await rerunsIn(api, metadata.name ?? '')));
  return lines;
}
