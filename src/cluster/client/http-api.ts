import { addAbortListener } from 'node:events';
import type { IncomingMessage } from 'node:http';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { FIELD_MANAGER } from '../../rules/job/names.js';
import { retry } from '../../runtime/retry.js';
import { ApiError, hasStatus, NoAnswer, pathOf, retryAfterMsOf, type ApiRequest, type KubeApi } from './api.js';
import { tunnelOptions, type Proxy } from './proxy.js';
import { createTokenBucket, type RateLimit } from './rate-limit.js';
import { createServerClock } from './server-clock.js';

export interface Credentials {
  server: string;
  /** The namespace of the kubeconfig's context, or of the pod. */
  namespace?: string;
  proxy?: Proxy;
  headers: Record<string, string | string[]>;
  /** Holds a token that may be newer than the one in the headers. */
  tokenFile?: string;
  tls: https.RequestOptions;
}

/** The timeout is under the 90 s after which the API server, and the 60 s after which most load balancers, hang up. */
export const POOL = { keepAlive: true, timeout: 30_000, maxFreeSockets: 32 };
const REQUEST_TIMEOUT_MS = 15_000;
/** With Retry-After, as many as client-go makes. Without, the 429 is not the API server's own. */
const THROTTLED_ATTEMPTS = { told: 10, untold: 3 };
const THROTTLED_PAUSE_MS = 250;
const UNLIMITED: RateLimit = { perSecond: 0, burst: 0 };

function headersOf({ method, body, serverSideApply, metadataOnly, name, query }: ApiRequest): Record<string, string> {
  const partial = name === undefined && !query?.watch ? 'PartialObjectMetadataList' : 'PartialObjectMetadata';
  const patchType = serverSideApply ? 'apply-patch+yaml' : Array.isArray(body) ? 'json-patch+json' : 'merge-patch+json';
  return {
    // The API server takes the default field manager from the user agent.
    'user-agent': FIELD_MANAGER,
    accept: metadataOnly ? `application/json;as=${partial};g=meta.k8s.io;v=v1` : 'application/json',
    'content-type': method === 'PATCH' ? `application/${patchType}` : 'application/json',
  };
}

function urlOf(server: string, request: ApiRequest): URL {
  const url = new URL(server.replace(/\/+$/, '') + pathOf(request));
  for (const [key, value] of Object.entries(request.query ?? {})) {
    if (value !== undefined) url.searchParams.set(key, value);
  }
  return url;
}

/** The header holds seconds, or a date by the server's clock. */
function retryAfterMsIn({ headers: { 'retry-after': value = '', date = '' } }: IncomingMessage): number | undefined {
  const ms = /^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.parse(date);
  return ms > 0 ? ms : undefined;
}

async function failureOf(response: IncomingMessage): Promise<ApiError> {
  const status = response.statusCode ?? 0;
  let message = `the API server answered ${status}`;
  const body = await text(response);
  try {
    message = (JSON.parse(body) as { message?: string }).message ?? message;
  } catch {
    // A load balancer's page.
  }
  return new ApiError(status, message, retryAfterMsIn(response));
}

async function bodyOf(response: IncomingMessage, { onBytes }: ApiRequest): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    onBytes?.(bytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/**
 * Raw JSON over kept-alive connections, with a deadline on every call. The typed client drops unknown fields, opens a
 * TLS connection for each call and can hang for ever. `credentials(true)` is asked for after a 401.
 * `rate` spares watches and Leases: a backlog of work must not make a replica blind, or make it look dead.
 */
export function createHttpApi(credentials: (refresh: boolean) => Promise<Credentials>, rate = UNLIMITED): KubeApi {
  const agents = { plain: new http.Agent(POOL), secure: new https.Agent(POOL) };
  const takeToken = createTokenBucket(rate);
  const clock = createServerClock();

  async function open(request: ApiRequest, signal: AbortSignal, refresh: boolean): Promise<IncomingMessage> {
    const { server, proxy, headers, tls } = await credentials(refresh);
    const url = urlOf(server, request);
    const body = request.body === undefined ? '' : JSON.stringify(request.body);
    const options = {
      ...tls,
      agent: url.protocol === 'http:' ? agents.plain : agents.secure,
      ...(proxy && tunnelOptions(proxy, url, tls.servername)),
      signal,
      method: request.method,
      headers: { ...headers, ...headersOf(request), 'content-length': Buffer.byteLength(body) },
    };
    const sentAtMs = Date.now();
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const route = proxy ? `${url.origin} through the proxy ${proxy.url.host}` : url.origin;
      const fail = (cause: string): void => reject(new NoAnswer(`no answer from ${route}: ${cause}`));
      const call = (url.protocol === 'http:' ? http : https).request(url, options, resolve);
      // A call that still waits for a proxy's tunnel does not heed its signal.
      const listener = addAbortListener(signal, () => fail('timed out'));
      call.on('close', () => listener[Symbol.dispose]());
      // A reset in mid-answer is also reported here. The reader of the answer deals with that.
      let answered = false;
      call.on('response', () => (answered = true));
      call.on('error', (error: NodeJS.ErrnoException) => {
        const closedWhileIdle = !answered && call.reusedSocket && error.code === 'ECONNRESET' && !signal.aborted;
        if (closedWhileIdle && request.method === 'GET') resolve(open(request, signal, false));
        else fail(signal.aborted ? 'timed out' : error.message);
      });
      call.end(body);
    });
    clock.observe(response.headers.date, sentAtMs);
    if ((response.statusCode ?? 0) >= 300) throw await failureOf(response);
    return response;
  }

  async function awaitTurn({ resource, unmetered }: ApiRequest, patienceMs: number): Promise<void> {
    const waitMs = unmetered || resource.plural === 'leases' ? 0 : takeToken(patienceMs);
    if (waitMs === undefined)
      throw new NoAnswer(`not sent: over ${rate.perSecond} requests a second. Raise --kube-api-qps`);
    if (waitMs > 0) await sleep(waitMs);
  }

  /**
   * A 401 or 429 means that the request had no effect, so even a write is safe to repeat. A stream has no deadline, and
   * leaves a 429 to its caller's back-off.
   */
  function openPatiently(request: ApiRequest, signal: AbortSignal, deadlineMs?: number): Promise<IncomingMessage> {
    const leftMs = (): number => (deadlineMs ?? 0) - performance.now();
    let refresh = false;
    const pauseMs = (error: unknown, attempt: number): number | undefined => {
      refresh = hasStatus(error, 401) && attempt === 1;
      if (refresh) return 0;
      const askedMs = retryAfterMsOf(error);
      if (!hasStatus(error, 429) || (askedMs === 0 && attempt >= THROTTLED_ATTEMPTS.untold)) return undefined;
      const ms = askedMs || THROTTLED_PAUSE_MS * attempt;
      return ms < leftMs() ? ms : undefined;
    };
    return retry({ attempts: THROTTLED_ATTEMPTS.told, pauseMs }, async () => {
      // Half of the time is kept for the answer.
      if (deadlineMs !== undefined) await awaitTurn(request, Math.max(0, leftMs() / 2));
      return open(request, signal, refresh);
    });
  }

  return {
    async send<T>(request: ApiRequest): Promise<T> {
      const deadline = new AbortController();
      const timer = setTimeout(() => deadline.abort(), REQUEST_TIMEOUT_MS);
      try {
        const response = await openPatiently(request, deadline.signal, performance.now() + REQUEST_TIMEOUT_MS);
        return JSON.parse(await bodyOf(response, request)) as T;
      } finally {
        clearTimeout(timer);
      }
    },

    async stream(request, { signal, onOpen, onLine }) {
      const response = await openPatiently(request, signal);
      onOpen();
      let rest = '';
      for await (const chunk of response.setEncoding('utf8')) {
        const lines = (chunk as string).split('\n');
        lines[0] = rest + lines[0];
        rest = lines.pop() ?? '';
        for (const line of lines) if (line !== '') onLine(line);
      }
    },

    nowMs: () => clock.nowMs(),

    close() {
      for (const agent of Object.values(agents)) agent.destroy();
    },
  };
}
