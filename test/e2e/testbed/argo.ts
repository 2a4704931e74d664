import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ARGO_NAMESPACE, createApplication, remindOfRequests, type ApplicationOptions } from './argo-application.js';
import type { Client } from './client.js';
import type { ControlPlane } from './control-plane.js';
import { eventually } from './eventually.js';
import { freePort } from './ports.js';
import type { Daemon, Workspace } from './workspace.js';

const REMINDER_MS = 5000;

/** A CRD with no schema and no status subresource. */
export function looseCrd(group: string, kind: string, version = 'v1') {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, schema }],
    },
  };
}

async function configure(api: Client, settings: Record<string, string>) {
  const labels = { 'app.kubernetes.io/part-of': 'argocd' };
  const stringData = { 'server.secretkey': randomUUID() };
  const spec = {
    sourceRepos: ['*'],
    destinations: [{ server: '*', namespace: '*' }],
    clusterResourceWhitelist: [{ group: '*', kind: '*' }],
  };
  for (const kind of ['Application', 'AppProject']) await api.apply(looseCrd('argoproj.io', kind, 'v1alpha1'));
  await api.apply({ kind: 'Namespace', metadata: { name: ARGO_NAMESPACE } });
  await api.apply({ kind: 'ConfigMap', metadata: { name: 'argocd-cm', labels }, data: settings });
  await api.apply({ kind: 'Secret', metadata: { name: 'argocd-secret', labels }, stringData });
  await eventually(() => api.apply({ kind: 'AppProject', metadata: { name: 'default' }, spec }));
  await eventually(() => api.list('Application'));
}

/** Argo CD's application controller and repository server. Nothing runs until start(). */
export function createArgo({ workspace, cluster }: { workspace: Workspace; cluster: ControlPlane }) {
  const api = cluster.api.with({ namespace: ARGO_NAMESPACE });
  const daemons: Daemon[] = [];

  async function startComponent(name: string, args: string[]) {
    const metricsPort = await freePort();
    const env = {
      ARGOCD_BINARY_NAME: name,
      ARGOCD_FAKE_IN_CLUSTER: 'true',
      ARGOCD_GPG_ENABLED: 'false',
      ARGOCD_ASK_PASS_SOCK: join(workspace.directory('argo'), 'socket'),
      ARGOCD_SYNC_WAVE_DELAY: '1',
      KUBECONFIG: cluster.kubeconfig,
    };
    const daemon = workspace.start(name, 'argocd', [...args, `--metrics-port=${metricsPort}`], { env });
    daemons.push(daemon);
    await daemon.until(async () => (await fetch(`http://127.0.0.1:${metricsPort}/healthz`)).ok);
    return daemon;
  }

  async function keepReminding(controller: Daemon) {
    while (controller.isRunning()) {
      // An Application may go between the list and the patch.
      await remindOfRequests(api).catch(() => undefined);
      await sleep(REMINDER_MS, undefined, { ref: false });
    }
  }

  return {
    /** Takes entries for the ConfigMap argocd-cm. */
    async start(settings: Record<string, string> = {}) {
      const [redisPort, repoPort] = [await freePort(), await freePort()];
      const redis = `--redis=127.0.0.1:${redisPort}`;
      const redisArgs = ['--bind', '127.0.0.1', '--port', `${redisPort}`, '--save', ''];
      daemons.push(workspace.start('redis', 'redis-server', redisArgs));
      await Promise.all([
        configure(api, settings),
        startComponent('argocd-repo-server', [
          redis,
          '--address=127.0.0.1',
          `--port=${repoPort}`,
          '--metrics-address=127.0.0.1',
          '--disable-tls',
        ]),
      ]);
      const controller = await startComponent('argocd-application-controller', [
        redis,
        `--kubeconfig=${cluster.kubeconfig}`,
        `--namespace=${ARGO_NAMESPACE}`,
        `--repo-server=127.0.0.1:${repoPort}`,
        '--repo-server-plaintext',
        `--commit-server=127.0.0.1:${await freePort()}`,
        '--persist-resource-health',
        // A fixed pause, where the default backs off for minutes.
        '--self-heal-timeout-seconds=1',
        '--self-heal-backoff-timeout-seconds=0',
      ]);
      void keepReminding(controller);
    },
    stop: () => Promise.all(daemons.splice(0).map((daemon) => daemon.end('SIGKILL'))),
    app: (namespace: { name: string }, options: ApplicationOptions) =>
      createApplication({ workspace, api }, namespace.name, options),
  };
}
