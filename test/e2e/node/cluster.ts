/** A control plane on loopback, and a real node in a network of its own. */
import { cpSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { startControlPlane, type ControlPlane } from '../testbed/control-plane.js';
import { toYaml, writeFiles } from '../testbed/manifests.js';
import { WORKLOAD_CONTROLLERS } from '../testbed/scheduler.js';
import type { Workspace } from '../testbed/workspace.js';
import { NODE_ADDRESS, nodeConfig, SERVICE_RANGE } from './config.js';
import { packImages } from './images.js';
import { isReady } from './pods.js';
import { splice } from './splice.js';

const NODE_CONTROLLERS = ['root-ca-cert-publisher', 'endpointslice', 'nodelifecycle', 'disruption', 'daemonset'];
const VOLUMES = 8;

const script = (name: string) => join(import.meta.dirname, name);

/** The API server reaches the node through a tunnel, as that of a hosted cluster does. */
function apiServerArgs(workspace: Workspace, udsName: string) {
  const egress = {
    apiVersion: 'apiserver.k8s.io/v1beta1',
    kind: 'EgressSelectorConfiguration',
    egressSelections: [
      { name: 'cluster', connection: { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName } } } },
    ],
  };
  return [
    `--egress-selector-config-file=${workspace.file('egress.yaml', toYaml(egress))}`,
    `--advertise-address=${NODE_ADDRESS}`,
    '--endpoint-reconciler-type=lease',
    `--service-cluster-ip-range=${SERVICE_RANGE}`,
    '--kubelet-preferred-address-types=InternalIP',
  ];
}

function startNodeControllers(workspace: Workspace, { kubeconfig, certFile }: ControlPlane) {
  const common = [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0'];
  workspace.start('kube-scheduler', 'kube-scheduler', common);
  workspace.start('node-controllers', 'kube-controller-manager', [
    ...common,
    `--root-ca-file=${certFile}`,
    `--controllers=${NODE_CONTROLLERS.join(',')}`,
  ]);
}

/** In place of a provisioner. No volume is used twice, so each new claim starts empty. */
async function createVolumes({ api }: ControlPlane) {
  for (let index = 0; index < VOLUMES; index++) {
    const hostPath = { path: `/var/lib/volumes/${index}`, type: 'DirectoryOrCreate' };
    const spec = { capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], hostPath };
    await api.create({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: `volume-${index}` }, spec });
  }
}

/** Its processes and containers end with the workspace. */
export async function startClusterWithNode(workspace: Workspace, progress: (step: string) => void) {
  const { code, stdout } = await workspace.run(script('check'), []);
  if (code !== 0) throw new Error(`This machine cannot run a real node. It lacks:\n${stdout}`);

  const [home, sockets] = [workspace.directory('node'), workspace.directory('sockets')];
  const [apiSocket, nodeSocket] = [join(sockets, 'api'), join(sockets, 'node')];
  progress("Starting a control plane, and packing jobgate's image and PostgreSQL's");
  const [cluster] = await Promise.all([
    startControlPlane(workspace, {
      apiServerArgs: apiServerArgs(workspace, nodeSocket),
      controllers: WORKLOAD_CONTROLLERS,
    }),
    packImages(workspace, join(home, 'images.tar')),
  ]);
  startNodeControllers(workspace, cluster);
  await createVolumes(cluster);

  progress('Starting containerd, the kubelet, kube-proxy and CoreDNS');
  writeFiles(home, nodeConfig(cluster));
  cpSync(script('boot'), join(home, 'boot'));
  const node = workspace.start('node', 'unshare', ['--mount', script('isolate'), home]);
  await node.until(() => node.output().includes('network is up'));
  createServer((client) => splice(client, connect({ host: '127.0.0.1', port: cluster.port, noDelay: true })))
    .listen(apiSocket)
    .unref();
  const tunnel = [script('tunnel.js'), NODE_ADDRESS, String(cluster.port), apiSocket, nodeSocket];
  workspace.start('tunnel', 'nsenter', [`--target=${node.pid}`, '--net', process.execPath, ...tunnel]);
  await node.until(async () => isReady(await cluster.api.get({ apiVersion: 'v1', kind: 'Node' }, 'node')));
  return { cluster, node };
}
