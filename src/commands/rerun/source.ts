/** Finds the manifest to run again: that of the Job itself, or that of a hook in Helm's record. */
import { randomUUID } from 'node:crypto';
import { tolerating } from '../../cluster/client/api.js';
import { findJob } from '../../cluster/client/jobs.js';
import { readReleaseHooks, type ReleaseHooks } from '../../cluster/deployers/helm-releases.js';
import { createClusterLedger } from '../../cluster/ledger/ledger.js';
import { sameJobAgain } from '../../rules/edits/fresh-job.js';
import { senderManagerOf } from '../../rules/edits/owned-fields.js';
import { helmDeletePoliciesOf, helmEventsOf } from '../../rules/job/hooks.js';
import { without, type Job, type KubeObject, type StoredJob } from '../../rules/job/job.js';
import { REQUEST_ANNOTATION, RERUN_ANNOTATION, STAMP_ANNOTATION } from '../../rules/job/names.js';
import { listOf, show } from '../../rules/job/text.js';
import { originFrom, roleOf } from '../../rules/plan/kinds.js';
import { planJob, planStored, type Plan } from '../../rules/plan/plan.js';
import { latestOf, type JobRun } from '../../rules/runs/job-run.js';
import { UserError } from '../../runtime/errors.js';
import type { Cluster } from '../shared/connect.js';
import { readVisiblePolicies } from '../shared/policies.js';

export interface RerunSource {
  /** What to create. */
  job: Job;
  plan: Plan;
  /** jobgate tells a Job's sender, and so its kind, by this. */
  fieldManager?: string;
  /** The Job to replace. */
  live?: StoredJob;
  /** The bindings that are hooks of its release. */
  bindings: KubeObject[];
  /** In words. */
  from: string;
}

/** Long enough for this command to see the Job end. */
const LEFTOVER_TTL_SECONDS = 60;

/** Helm trips over a hook that it does not delete before creating it, so such a one must go even if nobody follows it. */
function requested(job: Job, namespace: string, token: string): Job {
  const lingers = helmEventsOf(job).length > 0 && !helmDeletePoliciesOf(job).includes('before-hook-creation');
  const ttlSecondsAfterFinished = job.spec.ttlSecondsAfterFinished ?? (lingers ? LEFTOVER_TTL_SECONDS : undefined);
  const annotations = { ...without(job.metadata.annotations, [STAMP_ANNOTATION]), [REQUEST_ANNOTATION]: token };
  return {
    ...job,
    metadata: { ...job.metadata, namespace, annotations },
    spec: { ...job.spec, ttlSecondsAfterFinished },
  };
}

function remedyWithoutManifest(namespace: string, last: JobRun | undefined): string {
  if (!last)
    return `Check -n, and the name: jobgate runs -n ${namespace}. A Job with no run there runs at its next deploy`;
  if (last.spec.outcome === 'Forgotten') return 'Its run is forgotten, so the next deploy or sync runs it';
  if (last.spec.sender === 'argo-cd' && roleOf(originFrom(last.spec)) === 'hook')
    return (
      'Argo CD keeps no copy of a hook that it has deleted. ' +
      `To run it: jobgate forget ${show(last.spec.series)} -n ${namespace}, then sync its application`
    );
  return `To run it, set ${RERUN_ANNOTATION} to a new value in its manifest or a JobPolicy, then deploy or sync`;
}

function noManifest(namespace: string, name: string, last: JobRun | undefined, unread: string[]): UserError {
  const why = unread.length > 0 ? ` (${listOf(unread)})` : '';
  const problem = `namespace ${namespace} has no Job ${show(name)}, and no Helm release there has such a hook${why}`;
  return new UserError(`${problem}. ${remedyWithoutManifest(namespace, last)}`);
}

/** Helm deletes and creates Jobs while it works, and would trip over one that somebody else has sent. */
export function refuseIfBusy({ release, isBusy }: ReleaseHooks): void {
  if (isBusy)
    throw new UserError(
      `Helm is at work on release ${show(release)}. Try again when helm status shows that it is done. ` +
        'If Helm was cut off, first roll the release back or uninstall it',
    );
}

async function findHook(
  { api, namespace, helmStorage }: Cluster,
  name: string,
  last?: JobRun,
): Promise<[Job, ReleaseHooks]> {
  const { releases, unread } = await readReleaseHooks(api, namespace, [helmStorage]);
  const isIt = ({ metadata }: Job, { revision }: ReleaseHooks): boolean =>
    [name, last?.spec.job.name, last && `${name}-${revision}`].includes(metadata.name || (metadata.generateName ?? ''));
  const found = releases.flatMap((of) =>
    of.jobs.filter((job) => isIt(job, of)).map((job): [Job, ReleaseHooks] => [job, of]),
  );
  if (!found[0]) throw noManifest(namespace, name, last, unread);
  if (found.length > 1) {
    const names = listOf(found.map(([, { release }]) => show(release)));
    throw new UserError(
      `several hooks are named ${show(name)}, in ${names}. Run jobgate forget, then upgrade the release`,
    );
  }
  refuseIfBusy(found[0][1]);
  return found[0];
}

export async function findSource(cluster: Cluster, name: string): Promise<RerunSource> {
  const { api, namespace } = cluster;
  const { policies = [] } = (await tolerating([403], readVisiblePolicies(api, namespace))) ?? {};
  const fromLive = (live: StoredJob): RerunSource => {
    const plan = planStored(live, policies);
    const job = requested(sameJobAgain(live, plan.origin), namespace, live.metadata.uid);
    return { job, plan, live, fieldManager: senderManagerOf(live), bindings: [], from: 'the finished Job' };
  };
  const named = await findJob(api, namespace, name);
  if (named) return fromLive(named);

  const lastOf = async (series: string): Promise<JobRun | undefined> =>
    latestOf((await tolerating([403], createClusterLedger(api).ofSeries(namespace, series))) ?? []);
  // The series of a Job with a generateName ends in a hyphen, which nobody types.
  const last = (await lastOf(name)) ?? (await lastOf(`${name}-`));
  const ofSeries = last && (await findJob(api, namespace, last.spec.job.name));
  // A Helm hook's latest manifest is in the record, and an older revision's Job may still be there.
  if (ofSeries && !(last.spec.sender === 'helm' && helmEventsOf(ofSeries).length > 0)) return fromLive(ofSeries);

  const [hook, { release, revision, bindings }] = await findHook(cluster, name, last);
  const live = hook.metadata.name ? await findJob(api, namespace, hook.metadata.name) : undefined;
  if (live) return fromLive(live);
  const job = requested(hook, namespace, randomUUID());
  const from = `revision ${revision} of Helm release ${show(release)}`;
  return { job, plan: planJob(job, { policies, fieldManager: 'helm' }), fieldManager: 'helm', bindings, from };
}
