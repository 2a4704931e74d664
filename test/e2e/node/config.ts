import { readFileSync } from 'node:fs';
import type { ControlPlane } from '../testbed/control-plane.js';
import type { Files } from '../testbed/manifests.js';

// Ranges that are reserved for documentation. The script `boot` sets them up.
export const NODE_ADDRESS = '192.0.2.1';
export const SERVICE_RANGE = '198.51.100.0/24';
const POD_RANGE = '192.0.2.0/24';

export const PAUSE_IMAGE = 'example.test/pause:1';

/** A user namespace may not touch cgroups, AppArmor or the kernel's OOM scores, so limits are not enforced. */
const CONTAINERD = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${PAUSE_IMAGE}"
disable_apparmor = true
disable_cgroup = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/mnt/programs/cni-bridge/cni"
conf_dir = "/mnt/cni"
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd-opt"
`;

const KUBELET = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  address: NODE_ADDRESS,
  // Only the API server and the test's own pods can reach it.
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  clusterDNS: [NODE_ADDRESS],
  clusterDomain: 'cluster.local',
  resolvConf: '',
  featureGates: { KubeletInUserNamespace: true },
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  failSwapOn: false,
  localStorageCapacityIsolation: false,
  makeIPTablesUtilChains: false,
  volumePluginDir: '/var/lib/kubelet/volume-plugins',
  // Its disk is in memory, and an image that it collected could not be pulled again.
  evictionHard: { 'memory.available': '1Mi' },
  imageGCHighThresholdPercent: 100,
};

const KUBE_PROXY = {
  apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
  kind: 'KubeProxyConfiguration',
  clientConnection: { kubeconfig: '/mnt/kubeconfig' },
  // Otherwise one pod's answer to another would cross the bridge without being translated back.
  iptables: { masqueradeAll: true, localhostNodePorts: false },
  // Zero leaves the machine's own settings alone.
  conntrack: { maxPerCore: 0, tcpEstablishedTimeout: '0s', tcpCloseWaitTimeout: '0s' },
};

const POD_NETWORK = {
  cniVersion: '1.0.0',
  name: 'pods',
  type: 'bridge',
  bridge: 'cni0',
  isDefaultGateway: true,
  hairpinMode: true,
  ipam: { type: 'host-local', subnet: POD_RANGE },
};

const COREFILE = `cluster.local {
  bind ${NODE_ADDRESS}
  kubernetes {
    kubeconfig /mnt/kubeconfig testbed
  }
}
`;

/** The files that the node finds in /mnt. */
export function nodeConfig({ kubeconfig, certFile, port }: ControlPlane): Files {
  const config = JSON.parse(readFileSync(kubeconfig, 'utf8'));
  config.clusters[0].cluster = { server: `https://${NODE_ADDRESS}:${port}`, 'certificate-authority': '/mnt/ca.crt' };
  return {
    kubeconfig: config,
    'ca.crt': readFileSync(certFile, 'utf8'),
    'containerd.toml': CONTAINERD,
    'kubelet.yaml': KUBELET,
    'kube-proxy.yaml': KUBE_PROXY,
    'cni/pods.conf': JSON.stringify(POD_NETWORK),
    Corefile: COREFILE,
  };
}
