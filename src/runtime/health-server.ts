import { createServer, type Server } from 'node:http';
import type { Metrics } from './metrics.js';

/** Probes and metrics, in plain HTTP. `whyNotReady` gives undefined when ready. */
export function createHealthServer(metrics: Metrics, whyNotReady: () => string | undefined): Server {
  async function answer(path: string | undefined): Promise<[status: number, body: string]> {
    if (path === '/healthz') return [200, 'ok\n'];
    if (path === '/metrics') return [200, await metrics.registry.metrics()];
    if (path !== '/readyz') return [404, 'not found. Try /healthz, /readyz or /metrics\n'];
    const problem = whyNotReady();
    return problem === undefined ? [200, 'ok\n'] : [503, `${problem}\n`];
  }
  return createServer((request, response) => {
    answer(request.url?.split('?')[0]).then(
      ([status, body]) => response.writeHead(status, { 'content-type': metrics.registry.contentType }).end(body),
      () => response.writeHead(500).end(),
    );
  });
}
