/** Reads the last deploy of each release. The role `view` cannot read Helm's Secrets, so nothing here needs them. */
import { list, tolerating, visit, type KubeApi, type Resource } from '../../cluster/client/api.js';
import { JOB_RUNS, JOBS, PODS } from '../../cluster/client/resources.js';
import { createHelmStorage, type RevisionHead } from '../../cluster/deployers/helm-storage.js';
import type { KubeObject, StoredJob } from '../../rules/job/job.js';
import { WAIT_LABEL } from '../../rules/job/names.js';
import { readStamp, recordNameOf } from '../../rules/plan/stamp.js';
import { DAY_MS } from '../../rules/runs/history.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { createChains, type Chains } from '../shared/chain.js';
import { stepOfJob, stepOfRun } from './jobs.js';
import { hasFailed, isUnfinished, lastDeployOf, type Found, type Reading, type ReleaseStatus } from './report.js';
import { stepsOfWorkloads, type LabelledPod } from './workloads.js';

export interface Scope {
  /** Absent for all of them. */
  namespace?: string;
  /** A release's name, or the whole of its id. */
  release?: string;
  ownNamespace: string;
  helmStorage: Resource;
}

interface Objects {
  jobs: StoredJob[];
  runs: JobRun[];
  pods: LabelledPod[];
}

async function stepsIn(reading: Reading, { jobs, runs, pods }: Objects): Promise<Found[]> {
  const byUid = new Map(runs.map((run) => [run.spec.job.uid, run]));
  const byName = new Map(runs.map((run) => [run.metadata.name, run]));
  const unclaimed = new Set(runs);
  const ofJobs: Found[] = [];
  for (const job of jobs) {
    const run = byUid.get(job.metadata.uid) ?? byName.get(recordNameOf(job) ?? '');
    if (run) unclaimed.delete(run);
    ofJobs.push(await stepOfJob(reading, job, run));
  }
  // Times are only to the second. Of two steps that tie, the later in this list counts.
  const gone = [...unclaimed].sort((a, b) => a.spec.sequence - b.spec.sequence).map(stepOfRun);
  // A hook that is still held has no run, and may have no label that names its release.
  for (const step of ofJobs) step.release ??= gone.findLast(({ series }) => series === step.series)?.release;
  return [...gone, ...ofJobs, ...(await stepsOfWorkloads(reading, pods))];
}

/**
 * A rollback, or an upgrade that drops a failed hook, may create no Job. Only the labels of Helm's Secrets then show that
 * the failure is past, to those who may list them.
 */
async function deployedRevisionOf(
  { api, namespace }: Reading,
  helmStorage: Resource,
  id: string | undefined,
  steps: readonly Found[],
): Promise<RevisionHead | undefined> {
  if (!id?.startsWith('helm/') || !steps.some(hasFailed)) return undefined;
  const listing = createHelmStorage(api, () => undefined).list(helmStorage, namespace, id.slice('helm/'.length));
  const [head] = (await tolerating([403], listing)) ?? [];
  return head?.status === 'deployed' ? head : undefined;
}

const isNamed = (id: string | undefined, name: string): boolean => id !== undefined && `/${id}`.endsWith(`/${name}`);

/** Runs outlive their release, and there is no telling when that was uninstalled. */
const isRecent = (step: Found, nowMs: number): boolean =>
  isUnfinished(step) || step.stays === true || nowMs - Date.parse(step.finishedAt ?? step.createdAt) < DAY_MS;

export async function readStatus(api: KubeApi, scope: Scope): Promise<ReleaseStatus[]> {
  const { namespace, release, ownNamespace } = scope;
  const [runs, pods] = await Promise.all([
    list<JobRun>(api, { resource: JOB_RUNS, namespace }),
    list<LabelledPod>(api, { resource: PODS, namespace, labelSelector: `${WAIT_LABEL}=true` }),
  ]);
  const recorded = new Set(runs.map(({ spec }) => spec.job.uid));
  const jobs: StoredJob[] = [];
  await visit<StoredJob>(api, { resource: JOBS, namespace }, (job) => {
    if (readStamp(job) || recorded.has(job.metadata.uid)) jobs.push(job);
  });

  const items: ReleaseStatus[] = [];
  for (const name of [...new Set([...runs, ...pods, ...jobs].map(({ metadata }) => metadata.namespace))].sort()) {
    const isHere = ({ metadata }: KubeObject): boolean => metadata.namespace === name;
    let chains: Promise<Chains> | undefined;
    const reading = { api, namespace: name, chains: () => (chains ??= createChains(api, name, ownNamespace)) };
    const steps = await stepsIn(reading, {
      jobs: jobs.filter(isHere),
      runs: runs.filter(isHere),
      pods: pods.filter(isHere),
    });
    for (const id of [...new Set(steps.map((step) => step.release))].sort()) {
      const own = steps.filter((step) => step.release === id);
      const recent = own.filter((step) => isRecent(step, api.nowMs()));
      const isWanted = release === undefined ? recent.length > 0 : isNamed(id, release);
      if (!isWanted) continue;
      const deployed = await deployedRevisionOf(reading, scope.helmStorage, id, own);
      items.push(lastDeployOf(name, id, id === undefined ? recent : own, deployed));
    }
  }
  return items;
}
