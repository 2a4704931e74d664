import { CHART, webhookAnswers } from '../testbed/jobgate.js';
import { chartFiles, writeFiles, type ChartOptions, type Files } from '../testbed/manifests.js';
import { createNamespace, type NamespaceOptions } from '../testbed/namespace.js';
import { JOBGATE_NAMESPACE } from '../testbed/replica.js';
import { createTools } from '../testbed/tools.js';
import { succeeded, type Workspace } from '../testbed/workspace.js';
import { startClusterWithNode } from './cluster.js';
import { rememberPods } from './pods.js';

export interface NodeTestbedOptions {
  /** For jobgate's chart. */
  values?: object;
  /** Is told of each slow step. */
  progress?: (step: string) => void;
}

export type NodeTestbed = Awaited<ReturnType<typeof startNodeTestbed>>;
export type NodeNamespace = Awaited<ReturnType<NodeTestbed['namespace']>>;

/** A cluster with a real node, on which jobgate's chart runs its own pods. Everything ends with the workspace. */
export async function startNodeTestbed(
  workspace: Workspace,
  { values = {}, progress = () => {} }: NodeTestbedOptions = {},
) {
  const { cluster, node } = await startClusterWithNode(workspace, progress);
  const tools = createTools(workspace, cluster.kubeconfig);

  const helm = async (...args: string[]) =>
    succeeded(await tools.helm4([...args, '-n', JOBGATE_NAMESPACE, '--wait', '--timeout=3m'], { timeoutMs: 200_000 }));
  const valueFlags = (extra: object) =>
    [values, extra].map((set) => `--values=${workspace.file('values.json', JSON.stringify(set))}`);
  const jobgate = {
    /** To the first values plus these. */
    upgrade: (extra = {}) => helm('upgrade', 'jobgate', CHART, ...valueFlags(extra)),
    uninstall: () => helm('uninstall', 'jobgate'),
    pods: () => cluster.api.list('Pod', { namespace: JOBGATE_NAMESPACE }),
    /** What the pods that exist now have logged. */
    async output() {
      const selector = '--selector=app.kubernetes.io/name=jobgate';
      return succeeded(await tools.kubectl(['logs', '-n', JOBGATE_NAMESPACE, selector, '--tail=-1']));
    },
  };

  progress("Installing jobgate's chart");
  await helm('install', 'jobgate', CHART, '--create-namespace', ...valueFlags({}));
  await webhookAnswers(cluster.api);

  const pods = rememberPods(cluster.api);
  const directory = (files: Files) => writeFiles(workspace.directory('files'), files);
  return {
    workspace,
    cluster,
    api: cluster.api,
    node,
    jobgate,
    ...tools,
    podsEver: pods.podsEver,
    /** As on the quick testbed, but only its containers decide how a pod ends. */
    async namespace(options?: Pick<NamespaceOptions, 'mode' | 'name' | 'labels'>) {
      const { setPods, finishPods, ...namespace } = await createNamespace(
        { workspace, cluster, kubelet: pods },
        options,
      );
      return namespace;
    },
    directory,
    chart: (options: ChartOptions) => directory(chartFiles(options)),
    close: pods.stop,
  };
}
