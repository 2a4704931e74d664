/** One Helm release, whose migration hook is the Job in every measurement. */
import { job } from '../e2e/testbed/manifests.js';
import type { Namespace } from '../e2e/testbed/namespace.js';

export const SERIAL = '7777777777';
export const AS_HELM = { fieldManager: 'helm' };

const SELECTOR = { 'app.kubernetes.io/name': 'shop', 'app.kubernetes.io/instance': 'shop' };
const LABELS = { ...SELECTOR, 'app.kubernetes.io/managed-by': 'Helm', 'helm.sh/chart': 'shop-1.4.2' };

/** It needs all three patches, and has inputs and witnesses for the controller to read. */
export function hook(name: string, version: string, spec: object = {}) {
  return job({
    name,
    image: `example.test/shop/migrate:${version}`,
    labels: LABELS,
    annotations: { 'helm.sh/hook': 'post-install,post-upgrade', 'helm.sh/hook-delete-policy': 'before-hook-creation' },
    podLabels: { ...SELECTOR, 'app.kubernetes.io/component': 'migrate', team: 'payments' },
    spec: { ttlSecondsAfterFinished: 3600, ...spec },
    pod: {
      serviceAccountName: 'shop',
      securityContext: { runAsNonRoot: true, runAsUser: 1000 },
      volumes: [{ name: 'config', configMap: { name: 'shop' } }],
    },
    container: {
      command: ['/bin/migrate', '--config', '/etc/shop/config.yaml', 'up'],
      env: [
        { name: 'DB_HOST', value: 'postgres.shop.svc' },
        { name: 'DB_NAME', value: 'shop' },
        { name: 'DB_PASSWORD', valueFrom: { secretKeyRef: { name: 'shop', key: 'password' } } },
      ],
      resources: { requests: { cpu: '100m', memory: '128Mi' }, limits: { memory: '256Mi' } },
      volumeMounts: [{ name: 'config', mountPath: '/etc/shop' }],
    },
  });
}

export async function installRelease(ns: Namespace) {
  const annotations = { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': ns.name };
  const metadata = { name: 'shop', labels: LABELS, annotations };
  await ns.create({ kind: 'ServiceAccount', metadata }, AS_HELM);
  await ns.create({ kind: 'ConfigMap', metadata, data: { 'config.yaml': 'pool: 4' } }, AS_HELM);
  await ns.create({ kind: 'Secret', metadata, stringData: { password: 'example' } }, AS_HELM);
  return ns;
}
