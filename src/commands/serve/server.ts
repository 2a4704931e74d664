/** Starts the server, and stops it in order. */
import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import type { AddressInfo, Server } from 'node:net';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildApp } from '../../admission/app.js';
import { connectInCluster, connectLikeKubectl, isInCluster } from '../../cluster/client/credentials.js';
import { DEFAULT_NAMESPACE } from '../../rules/job/names.js';
import { createDecisionReporter } from '../../runtime/decisions.js';
import { messageOf, UserError } from '../../runtime/errors.js';
import { createHealthServer } from '../../runtime/health-server.js';
import { createLogger, type Logger } from '../../runtime/logger.js';
import { createMetrics } from '../../runtime/metrics.js';
import { localCertificates } from '../../tls/local.js';
import { managedCertificates } from '../../tls/managed.js';
import { mountedCertificates } from '../../tls/mounted.js';
import type { CertificateSource } from '../../tls/source.js';
import type { Connected } from '../shared/connect.js';
import type { Io } from '../shared/output.js';
import { clusterBackend, localBackend } from './backend.js';

export interface ServeOptions {
  kubeconfig?: string;
  namespace?: string;
  host: string;
  port: number;
  metricsPort: number;
  tlsCertFile?: string;
  tlsKeyFile?: string;
  certDir: string;
  logLevel: string;
  shutdownDelay: number;
  kubeApiQps: number;
  kubeApiBurst: number;
}

/** Within the 30 s that the kubelet allows, after the delay. */
const DRAIN_TIMEOUT_MS = 15_000;
const DRAIN_POLL_MS = 100;

async function listening(server: Server, flag: string, listen: () => unknown): Promise<number> {
  try {
    await Promise.all([once(server, 'listening'), listen()]);
    return (server.address() as AddressInfo).port;
  } catch (error) {
    throw new UserError(`cannot listen: ${messageOf(error)}. Choose another ${flag} or --host`);
  }
}

/** Never from an ambient kubeconfig: `npm start` on a laptop must not begin to gate a cluster. */
async function connect(options: ServeOptions, env: Io['env']): Promise<Connected | undefined> {
  const { kubeconfig, namespace } = options;
  const rate = { perSecond: options.kubeApiQps, burst: options.kubeApiBurst };
  if (kubeconfig !== undefined) {
    const { api } = await connectLikeKubectl({ file: kubeconfig }, env, rate);
    return { api, namespace: namespace ?? DEFAULT_NAMESPACE };
  }
  if (!isInCluster(env)) return undefined;
  const pod = await connectInCluster(env, rate);
  return { api: pod.api, namespace: namespace ?? pod.namespace ?? DEFAULT_NAMESPACE };
}

function mounted(options: ServeOptions, log: Logger): Promise<CertificateSource> | undefined {
  const { tlsCertFile: certFile, tlsKeyFile: keyFile } = options;
  if (certFile !== undefined && keyFile !== undefined) return mountedCertificates({ certFile, keyFile, log });
  if ((certFile ?? keyFile) !== undefined)
    throw new UserError('--tls-cert-file and --tls-key-file go together. Pass both, or neither', 2);
  return undefined;
}

/** Resolves to the function that drains the server. */
async function start(options: ServeOptions, env: Io['env'], log: Logger): Promise<() => Promise<void>> {
  const { host } = options;
  const metrics = createMetrics();
  const runtime = { log, metrics, report: createDecisionReporter(log, metrics) };
  const files = await mounted(options, log);
  const cluster = await connect(options, env);

  let whyNotReady = (): string | undefined => 'starting';
  const health = createHealthServer(metrics, () => whyNotReady());
  const metricsPort = await listening(health, '--metrics-port', () => health.listen(options.metricsPort, host));
  const backend = cluster
    ? await clusterBackend(runtime, cluster, `${hostname()}:${metricsPort}`)
    : localBackend(runtime);
  const local = { directory: options.certDir, log };
  const certificates = files ?? (await (cluster ? managedCertificates({ ...cluster, log }) : localCertificates(local)));
  metrics.watch({ ...backend.gauges, expiryMs: () => certificates.expiryMs() });

  const app = buildApp({ ...runtime, gate: backend.gate, tls: certificates.current() });
  let reviewsInHand = 0;
  app.server.prependListener('request', (_request, response: ServerResponse) => {
    reviewsInHand += 1;
    response.once('close', () => (reviewsInHand -= 1));
  });
  certificates.onChange((pair) => app.server.setSecureContext(pair));
  const port = await listening(app.server, '--port', () => app.listen({ host, port: options.port }));
  whyNotReady = () => (certificates.isUsable() ? backend.whyNotReady() : 'the certificate has expired');
  log.info({ host, port, metricsPort }, 'listening');

  return async () => {
    whyNotReady = () => 'shutting down';
    // The API server keeps its connections. Closing each after a reply moves it to another replica with no call lost.
    app.server.prependListener('request', (_request, response: ServerResponse) =>
      response.setHeader('connection', 'close'),
    );
    // Until every node has taken this replica out of the Service, reviews still arrive.
    await sleep(options.shutdownDelay * 1000);
    // Closing alone would wait for a spare connection, which the API server has opened and never used.
    app.server.close();
    while (reviewsInHand > 0) await sleep(DRAIN_POLL_MS);
    app.server.closeAllConnections();
    certificates.stop();
    await backend.stop();
    log.info('stopped');
  };
}

/** Resolves when the server has stopped. The caller ends the process. */
export async function serve(options: ServeOptions, env: Io['env'], stopRequested: Promise<unknown>): Promise<void> {
  const log = createLogger(options.logLevel);
  const drain = await Promise.race([start(options, env, log), stopRequested.then(() => undefined)]);
  await stopRequested;
  log.info('shutting down');
  await Promise.race([drain?.(), sleep(options.shutdownDelay * 1000 + DRAIN_TIMEOUT_MS)]);
}
