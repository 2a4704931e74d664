import type { ControlPlane } from './control-plane.js';
import type { Workspace } from './workspace.js';

/** The controllers that a control plane needs besides, to run workloads and bind their volumes. */
export const WORKLOAD_CONTROLLERS = ['deployment', 'replicaset', 'statefulset', 'daemonset', 'persistentvolume-binder'];

const NODE = { apiVersion: 'v1', kind: 'Node' };

/** The real scheduler, and one Node with room for every pod. */
export async function startScheduler(workspace: Workspace, { api, kubeconfig }: ControlPlane) {
  const room = { cpu: '1000', memory: '1000Gi', pods: '1000' };
  const status = { capacity: room, allocatable: room, conditions: [{ type: 'Ready', status: 'True' }] };
  await api.create({ ...NODE, metadata: { name: 'node' }, status });
  // The API server taints a new Node as not ready, and no controller here would take that off.
  await api.patch(NODE, 'node', { spec: { taints: null } });
  workspace.start('kube-scheduler', 'kube-scheduler', [
    `--kubeconfig=${kubeconfig}`,
    '--leader-elect=false',
    '--secure-port=0',
  ]);
}
