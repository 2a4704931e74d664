/** All that can be known to be wrong before anything is deleted or created. */
import type { V1RoleBinding } from '@kubernetes/client-node';
import { mayI } from '../../cluster/client/access.js';
import { ApiError, find, tolerating, type Resource } from '../../cluster/client/api.js';
import { deleteJob } from '../../cluster/client/jobs.js';
import { CLUSTER_ROLE_BINDINGS, CONTEXT_RESOURCES, JOBS, ROLE_BINDINGS } from '../../cluster/client/resources.js';
import { readReleaseHooks, type ReleaseHooks } from '../../cluster/deployers/helm-releases.js';
import { helmEventsOf, undoesWork } from '../../rules/job/hooks.js';
import { inputSourcesOf } from '../../rules/job/inputs.js';
import { isObject, serviceAccountOf, type Job, type PodSpec } from '../../rules/job/job.js';
import { HELM_RELEASE } from '../../rules/job/names.js';
import { outcomeOf } from '../../rules/job/state.js';
import { listOf, show } from '../../rules/job/text.js';
import { KINDS } from '../../rules/plan/kinds.js';
import { UserError } from '../../runtime/errors.js';
import { ClusterError, type Cluster } from '../shared/connect.js';
import { refuseIfBusy, type RerunSource } from './source.js';
import { overtakenBySomeone } from './start.js';

interface Needed {
  resource: Resource;
  name: string;
}

function whyNotNow({ plan, live }: RerunSource): string | undefined {
  if (plan.origin.kind === 'managed')
    return `is ${KINDS.managed.description}. Have that run it, as in kubectl create job NAME --from=cronjob/NAME`;
  if (plan.settings.run === 'never') return 'never starts a pod, because its run is never. Change that setting first';
  if (live && !outcomeOf(live)) return 'has not finished. Wait for it, or delete it';
  const finalizer = live?.metadata.finalizers?.[0];
  return finalizer && `has the finalizer ${show(finalizer)}, so it cannot be replaced. Have it deleted, then deploy`;
}

async function checkRights({ api, namespace }: Cluster, { live }: RerunSource): Promise<void> {
  const verbs = live ? ['create', 'delete', 'patch'] : ['create'];
  const jobs = { group: 'batch', resource: 'jobs', namespace };
  const allowed = await Promise.all(
    verbs.map((verb) => mayI(api, { ...jobs, verb, name: verb === 'create' ? undefined : live?.metadata.name })),
  );
  const lacking = verbs.filter((_, index) => !allowed[index]);
  if (lacking.length > 0)
    throw new ClusterError(`you may not ${lacking.join(' or ')} Jobs in ${namespace}. Ask for the role edit there`);
}

/** For a Job of Helm's that still exists. */
export async function checkRelease({ api, namespace }: Cluster, { live, plan }: RerunSource): Promise<void> {
  if (!live || plan.origin.sender !== 'helm') return;
  const { name, creationTimestamp, annotations } = live.metadata;
  const { releases } = await readReleaseHooks(api, namespace);
  // Helm applies each Job once. One that it created in this revision has only `--wait` to come, which needs a success.
  const isPassed = ({ createdMs }: ReleaseHooks): boolean =>
    outcomeOf(live) === 'Failed' && Date.parse(creationTimestamp) >= createdMs;
  if (helmEventsOf(live).length === 0)
    return releases
      .filter((one) => one.release === annotations?.[HELM_RELEASE] && !isPassed(one))
      .forEach(refuseIfBusy);
  const owners = releases.filter(({ jobs }) => jobs.some(({ metadata }) => metadata.name === name));
  owners.forEach(refuseIfBusy);
  // A rollback leaves the hooks of the upgrade that it undid. To run one again would redo that upgrade's work.
  const rolledBack = owners.find(
    ({ record, createdMs }) => record?.isRollback && Date.parse(creationTimestamp) <= createdMs,
  );
  if (!rolledBack || undoesWork(live)) return;
  throw new UserError(
    `Job ${name} is from before release ${show(rolledBack.release)} was rolled back, so it may be the version that was ` +
      `undone. To run the hook of revision ${rolledBack.revision}: kubectl delete job ${name} -n ${namespace}, then try again`,
  );
}

/** A pod starts without the inputs that are optional. */
function requiredBy(job: Job): Needed[] {
  const text = JSON.stringify(job.spec.template.spec ?? {}, (_key, value: unknown) =>
    isObject(value) && value.optional === true ? undefined : value,
  );
  const pod = JSON.parse(text) as PodSpec;
  const claims = (pod.volumes ?? []).flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []);
  return [
    { resource: CONTEXT_RESOURCES.ServiceAccount, name: serviceAccountOf(job) },
    ...inputSourcesOf(pod).map(({ kind, name }) => ({ resource: CONTEXT_RESOURCES[kind], name })),
    ...claims.map((name) => ({ resource: CONTEXT_RESOURCES.PersistentVolumeClaim, name })),
  ];
}

function bindingsOf({ job, bindings }: RerunSource): Needed[] {
  return [ROLE_BINDINGS, CLUSTER_ROLE_BINDINGS].flatMap((resource) =>
    (bindings as V1RoleBinding[])
      .filter(
        ({ kind, subjects }) => kind === resource.kind && subjects?.some(({ name }) => name === serviceAccountOf(job)),
      )
      .map(({ metadata }) => ({ resource, name: metadata?.name ?? '' })),
  );
}

/** What the caller may not read is taken to be there. */
async function checkNeeds({ api, namespace }: Cluster, source: RerunSource, name: string): Promise<void> {
  const gone = await Promise.all(
    [...requiredBy(source.job), ...bindingsOf(source)].map(async (needed) => {
      const where = needed.resource === CLUSTER_ROLE_BINDINGS ? undefined : namespace;
      const absent = find(api, { ...needed, namespace: where, metadataOnly: true }).then((object) => !object);
      return (await tolerating([403], absent)) ? [`${needed.resource.kind} ${show(needed.name)}`] : [];
    }),
  );
  if (gone.flat().length === 0) return;
  throw new UserError(
    `Job ${name} needs what is gone: ${listOf(gone.flat(), 10)}. Create that first. If it is a hook too, ` +
      `let the deployer create it all: jobgate forget ${show(source.plan.series)} -n ${namespace}, then upgrade or sync`,
  );
}

/** Admission comes before the check of the name. The place in a quota that the old Job has is about to be free. */
async function checkAdmission({ api, namespace }: Cluster, { job, live, fieldManager }: RerunSource): Promise<void> {
  try {
    await api.send({ method: 'POST', resource: JOBS, namespace, query: { fieldManager, dryRun: 'All' }, body: job });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (live && (error.status === 409 || /exceeded quota.*count\/jobs/.test(error.message))) return;
    if (error.status === 409) throw overtakenBySomeone(job.metadata.name);
    throw new UserError(`the cluster would refuse the Job: ${error.message}. Fix that, then try again`);
  }
}

/** A policy can forbid what the caller's rights allow. */
async function checkDeletion({ api }: Cluster, { live }: RerunSource): Promise<void> {
  try {
    if (live) await deleteJob(api, live, { dryRun: true });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    throw new UserError(`the cluster would refuse to delete the Job: ${error.message}. Fix that, then try again`);
  }
}

export async function preflight(cluster: Cluster, source: RerunSource): Promise<void> {
  const { name, generateName = '' } = source.job.metadata;
  const obstacle = whyNotNow(source);
  if (obstacle) throw new UserError(`Job ${show(name ?? generateName)} ${obstacle}`);
  await checkRights(cluster, source);
  await checkRelease(cluster, source);
  await checkNeeds(cluster, source, show(name ?? generateName));
  await checkAdmission(cluster, source);
  await checkDeletion(cluster, source);
}
