import { createArgo } from './argo.js';
import { startControlPlane } from './control-plane.js';
import { createJobgate, type JobgateOptions } from './jobgate.js';
import { startKubelet } from './kubelet.js';
import { chartFiles, writeFiles, type ChartOptions, type Files } from './manifests.js';
import { createNamespace, type NamespaceOptions } from './namespace.js';
import { startScheduler, WORKLOAD_CONTROLLERS } from './scheduler.js';
import { builtMain, createTools } from './tools.js';
import type { Workspace } from './workspace.js';

export interface TestbedOptions extends JobgateOptions {
  /** False leaves it to the test to call jobgate.install() and jobgate.start(). */
  install?: boolean;
  argo?: boolean;
  /** Runs the scheduler and the controllers of Deployments, StatefulSets and DaemonSets. A pod then starts only once it is bound. */
  workloads?: boolean;
  apiServerArgs?: string[];
}

export type Testbed = Awaited<ReturnType<typeof startTestbed>>;

/** Its processes end with the workspace. */
export async function startTestbed(
  workspace: Workspace,
  { install = true, argo: withArgo = false, workloads = false, apiServerArgs, ...jobgateOptions }: TestbedOptions = {},
) {
  // Before any server starts: this fails outside the testbed's own network.
  builtMain();
  const cluster = await startControlPlane(workspace, {
    apiServerArgs,
    controllers: workloads ? WORKLOAD_CONTROLLERS : [],
  });
  if (workloads) await startScheduler(workspace, cluster);
  const tools = createTools(workspace, cluster.kubeconfig);
  const kubelet = startKubelet(cluster.api, { scheduled: workloads });
  const parts = { workspace, cluster, kubelet, tools };
  const jobgate = await createJobgate(parts, jobgateOptions);
  const argo = createArgo(parts);

  function close() {
    kubelet.stop();
    jobgate.balancer?.close();
  }

  try {
    if (install) await jobgate.install();
    await Promise.all([install && jobgate.start(), withArgo && argo.start()]);
  } catch (error) {
    close();
    throw error;
  }

  const directory = (files: Files) => writeFiles(workspace.directory('files'), files);
  return {
    workspace,
    cluster,
    api: cluster.api,
    kubelet,
    jobgate,
    argo,
    ...tools,
    namespace: (options?: NamespaceOptions) => createNamespace(parts, options),
    /** Writes files to a new directory, and returns its path. */
    directory,
    chart: (options: ChartOptions) => directory(chartFiles(options)),
    close,
  };
}
