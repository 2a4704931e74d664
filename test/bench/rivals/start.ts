import { join } from 'node:path';
import { freePort } from '../../e2e/testbed/ports.js';
import { sendOne, type Target } from '../load.js';
import type { Site } from '../site.js';

async function start(site: Site, name: string, path: string, env: Record<string, string> = {}): Promise<Target> {
  const { workspace } = site.bed;
  const port = await freePort();
  const daemon = workspace.start(name, process.execPath, [join(import.meta.dirname, `${name}.js`)], {
    env: {
      NODE_ENV: 'production',
      PORT: String(port),
      SSL_CERT_PATH: workspace.file('tls.crt', site.pair.cert),
      SSL_KEY_PATH: workspace.file('tls.key', site.pair.key),
      ...env,
    },
  });
  const target = { pid: daemon.pid, port, path, ca: site.pair.cert, review: site.reviews.mutate };
  await daemon.until(() => sendOne(target));
  return target;
}

export const startBare = (site: Site, patch = '') => start(site, 'bare', '/mutate', { PATCH: patch });

/** Pepr answers only once it has its store, which is a custom resource in its own namespace. */
export async function startPepr(site: Site) {
  const { api, cluster } = site.bed;
  await api.create({ kind: 'Namespace', metadata: { name: 'pepr-system' } });
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await api.create({
    kind: 'CustomResourceDefinition',
    metadata: { name: 'peprstores.pepr.dev' },
    spec: {
      group: 'pepr.dev',
      scope: 'Namespaced',
      names: { kind: 'PeprStore', plural: 'peprstores' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  });
  return start(site, 'pepr', '/mutate/bench', {
    BENCH_PEPR: process.env.BENCH_PEPR!,
    KUBECONFIG: cluster.kubeconfig,
    PEPR_API_PATH: 'bench',
    PEPR_WATCH_MODE: 'false',
  });
}
