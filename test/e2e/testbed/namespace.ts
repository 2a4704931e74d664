import { randomBytes } from 'node:crypto';
import type { CallOptions, Json } from './client.js';
import type { ControlPlane } from './control-plane.js';
import { eventually, Hopeless } from './eventually.js';
import type { Kubelet, Outcome, PodBehaviour } from './kubelet.js';
import { job, type JobOptions } from './manifests.js';
import { createTools } from './tools.js';
import type { Workspace } from './workspace.js';

export interface NamespaceOptions {
  /** Null for a namespace that has not opted in. */
  mode?: 'enforce' | 'audit' | null;
  name?: string;
  labels?: Record<string, string>;
  pods?: PodBehaviour;
  /** Pods end without waiting for jobgate's record of their start. */
  podsEndAtOnce?: boolean;
}

export type Namespace = Awaited<ReturnType<typeof createNamespace>>;

/** A Job's condition of this type, if it is true. */
export const conditionOf = (found: Json, type: string) =>
  found.status?.conditions?.find((condition: Json) => condition.type === type && condition.status === 'True');

export async function createNamespace(
  { workspace, cluster, kubelet }: { workspace: Workspace; cluster: ControlPlane; kubelet: Kubelet },
  {
    mode = 'enforce',
    name = `test-${randomBytes(4).toString('hex')}`,
    labels,
    pods,
    podsEndAtOnce,
  }: NamespaceOptions = {},
) {
  const api = cluster.api.with({ namespace: name });
  if (pods) kubelet.setBehaviour(name, pods);
  if (podsEndAtOnce) kubelet.endAtOnce(name);
  await api.create({
    kind: 'Namespace',
    metadata: { name, labels: { ...(mode && { 'jobgate.dev/mode': mode }), ...labels } },
  });
  await eventually(() => api.get('ServiceAccount', 'default'), { intervalMs: 25 });

  const waitFor = (jobName: string, wanted: string, opposite: string) =>
    eventually(async () => {
      const found = await api.get('Job', jobName);
      if (conditionOf(found, wanted)) return found;
      const { annotations } = found.metadata;
      const problem = `Job ${name}/${jobName} is not ${wanted}: ${JSON.stringify({ annotations, ...found.status })}`;
      throw conditionOf(found, opposite) ? new Hopeless(problem) : new Error(problem);
    });
  const complete = (jobName: string) => waitFor(jobName, 'Complete', 'Failed');
  const createJob = (options?: JobOptions, call?: CallOptions) => api.create(job(options), call);
  const gone = (jobName: string) =>
    eventually(async () => {
      if (await api.find('Job', jobName)) throw new Error(`Job ${name}/${jobName} still exists`);
    });

  return {
    name,
    ...api,
    ...createTools(workspace, cluster.kubeconfig, name),
    setMode: (next: string | null) =>
      api.patch('Namespace', name, { metadata: { labels: { 'jobgate.dev/mode': next } } }),

    createJob,
    /** Creates a Job, and returns it once it is Complete. */
    runJob: async (options?: JobOptions) => complete((await createJob(options)).metadata.name),
    async deleteJob(jobName: string) {
      await api.delete('Job', jobName);
      await gone(jobName);
    },
    complete,
    failed: (jobName: string) => waitFor(jobName, 'Failed', 'Complete'),
    gone,
    /** Until then, an update may replace the Job. */
    running: (jobName: string) =>
      eventually(async () =>
        (await api.list('Pod', { labelSelector: `job-name=${jobName}` })).some(
          ({ status }) => status.phase === 'Running',
        ),
      ),

    setPods: (behaviour: PodBehaviour) => kubelet.setBehaviour(name, behaviour),
    finishPods: (jobName?: string | RegExp, outcome?: Outcome) => kubelet.finish(name, jobName, outcome),
    podsEver: (jobName?: string | RegExp) => kubelet.podsEver(name, jobName),
    podCount: async (jobName?: string | RegExp) => (await kubelet.podsEver(name, jobName)).length,

    jobRuns: () => api.list('JobRun'),
    events: async (objectName?: string) =>
      (await api.list('Event')).filter((event) => !objectName || event.involvedObject.name === objectName),

    /** A ServiceAccount with only these rights, here. Use `as` with a client and `kubeconfig` with a tool. */
    async user(userName: string, rules: { apiGroups: string[]; resources: string[]; verbs: string[] }[]) {
      const metadata = { name: userName };
      const as = `system:serviceaccount:${name}:${userName}`;
      await api.create({ kind: 'ServiceAccount', metadata });
      await api.create({ kind: 'Role', metadata, rules });
      await api.create({
        kind: 'RoleBinding',
        metadata,
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: userName },
        subjects: [{ kind: 'ServiceAccount', name: userName, namespace: name }],
      });
      // The authorizer learns of the binding through a watch.
      for (const { apiGroups, resources, verbs } of rules.slice(0, 1)) {
        const [resource, subresource] = resources[0]!.split('/');
        const resourceAttributes = { namespace: name, group: apiGroups[0], resource, subresource, verb: verbs[0] };
        const review = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview' };
        const spec = { user: as, resourceAttributes };
        await eventually(async () => (await api.create({ ...review, spec })).status.allowed);
      }
      return { as, kubeconfig: await cluster.serviceAccountKubeconfig(name, userName) };
    },
  };
}
