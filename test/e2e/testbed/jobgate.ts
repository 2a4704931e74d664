import { join } from 'node:path';
import { startBalancer } from './balancer.js';
import type { Client } from './client.js';
import type { ControlPlane } from './control-plane.js';
import { eventually } from './eventually.js';
import type { Kubelet } from './kubelet.js';
import { job } from './manifests.js';
import { createReplica, JOBGATE_NAMESPACE, type Replica, type ReplicaOptions } from './replica.js';
import { freePort } from './ports.js';
import { REPOSITORY, type Tools } from './tools.js';
import { succeeded, type Workspace } from './workspace.js';

export const CHART = join(REPOSITORY, 'charts/jobgate');
const PROBE_NAMESPACE = 'testbed-probe';

/** The part of a binding that gives jobgate its rights in a namespace. */
export const NAMESPACE_GRANT = {
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'jobgate-namespace' },
  subjects: [{ kind: 'ServiceAccount', name: 'jobgate', namespace: JOBGATE_NAMESPACE }],
};

export interface JobgateOptions extends ReplicaOptions {
  replicas?: number;
  values?: object;
  helm?: 'helm3' | 'helm4';
}

export type Jobgate = Awaited<ReturnType<typeof createJobgate>>;

/** Resolves once the API server calls the webhook, which /readyz alone cannot tell. */
export async function webhookAnswers(api: Client) {
  await api.apply({
    kind: 'Namespace',
    metadata: { name: PROBE_NAMESPACE, labels: { 'jobgate.dev/mode': 'enforce' } },
  });
  await eventually(async () => {
    const { metadata } = await api.create(job({ name: 'probe' }), { namespace: PROBE_NAMESPACE, dryRun: true });
    if (!metadata.labels?.['jobgate.dev/version-hash']) throw new Error('jobgate did not label a dry-run Job');
  });
}

/** The real chart, with local processes in place of its Deployment. Nothing happens until install() and start(). */
export async function createJobgate(
  parts: { workspace: Workspace; cluster: ControlPlane; kubelet: Kubelet; tools: Tools },
  { replicas: count = 1, values = {}, helm = 'helm4', ...replicaOptions }: JobgateOptions = {},
) {
  const { workspace, cluster, kubelet, tools } = parts;
  const replicas: Replica[] = [];
  while (replicas.length < count)
    replicas.push(await createReplica(parts, `jobgate-${replicas.length}`, replicaOptions));
  const port = count === 1 ? replicas[0]!.port : await freePort();
  const balancer = count === 1 ? undefined : await startBalancer('127.0.0.1', port, replicas);
  const url = `https://127.0.0.1:${port}`;

  // The chart's hook really runs, with its own arguments and ServiceAccount.
  kubelet.setBehaviour(JOBGATE_NAMESPACE, async ({ spec }) => {
    const kubeconfig = await cluster.serviceAccountKubeconfig(JOBGATE_NAMESPACE, spec.serviceAccountName);
    const { code } = await tools.cli(spec.containers[0].args ?? [], { kubeconfig });
    return code === 0 ? 'succeed' : 'fail';
  });

  const release = async (...args: string[]) => succeeded(await tools[helm]([...args, '-n', JOBGATE_NAMESPACE]));
  const valueFlags = (extra: object) =>
    [{ webhook: { url } }, values, extra].map(
      (set) => `--values=${workspace.file('values.json', JSON.stringify(set))}`,
    );
  const ready = () => webhookAnswers(cluster.api);
  const logs = () => replicas.flatMap((replica) => replica.logs());

  return {
    url,
    replicas,
    balancer,
    ready,
    install: (extra = {}, chart = CHART) =>
      release('install', 'jobgate', chart, '--create-namespace', ...valueFlags(extra)),
    /** To the first values plus these. The server sees the change a moment later. */
    upgrade: (extra = {}) => release('upgrade', 'jobgate', CHART, ...valueFlags(extra)),
    uninstall: () => release('uninstall', 'jobgate'),
    /** Starts every replica that is not running, and waits until the API server calls the webhook. */
    async start(options?: ReplicaOptions) {
      await Promise.all(replicas.filter((replica) => !replica.isRunning()).map((replica) => replica.start(options)));
      await ready();
    },
    stop: () => Promise.all(replicas.map((replica) => replica.stop())),
    kill: () => Promise.all(replicas.map((replica) => replica.kill())),
    logs,
    /** Waits until just one of these replicas is the leader, and returns it. */
    onDuty: (among = replicas.filter((replica) => replica.isRunning())) =>
      eventually(async () => {
        const metrics = await Promise.all(among.map((replica) => replica.metrics()));
        const working = among.filter((_, index) => /^jobgate_on_duty 1$/m.test(metrics[index]!));
        return working.length === 1 && working[0]!;
      }),
    /** Waits for a line with these fields, and returns all such. A replica answers first and writes its log after. */
    logged: (fields: Record<string, string>) =>
      eventually(() => {
        const lines = logs().filter((line) => Object.entries(fields).every(([key, value]) => line[key] === value));
        if (lines.length === 0) throw new Error(`No replica logged ${JSON.stringify(fields)}`);
        return lines;
      }),
  };
}
