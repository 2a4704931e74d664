import type { IncomingMessage } from 'node:http';
import { request as httpsRequest, type Agent } from 'node:https';
import { apiVersionOf, pathOf, type Kind } from './kinds.js';

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Tests reach into raw objects of every kind.
export type Json = any;

export interface CallOptions {
  namespace?: string;
  subresource?: string;
  /** A user to impersonate. */
  as?: string;
  asGroups?: string[];
  dryRun?: boolean;
  fieldManager?: string;
  force?: boolean;
  labelSelector?: string;
  fieldSelector?: string;
}

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly reason: string | undefined,
    readonly warnings: string[],
  ) {
    super(message);
  }
}

const warningsByResponse = new WeakMap<object, string[]>();

/** The warnings that came with an object which a client returned. */
export const warningsOf = (response: object) => warningsByResponse.get(response) ?? [];

const unquoteWarning = (header: string) => header.replace(/^299 - "(.*)"$/, '$1').replace(/\\(.)/g, '$1');

export type Client = ReturnType<typeof createClient>;

/** Raw JSON in, raw JSON out. */
export function createClient(server: { url: string; agent: Agent; token: string }, defaults: CallOptions = {}) {
  function open(method: string, path: string, { body = '', headers = {}, signal = AbortSignal.timeout(60_000) } = {}) {
    return new Promise<IncomingMessage>((resolve, reject) => {
      const all = { authorization: `Bearer ${server.token}`, 'content-length': Buffer.byteLength(body), ...headers };
      httpsRequest(server.url + path, { method, agent: server.agent, headers: all, signal }, resolve)
        .on('error', reject)
        .end(body);
    });
  }

  async function request(method: string, path: string, body?: Json, given: CallOptions = {}, type = 'json') {
    const { as, asGroups, dryRun, namespace, subresource, ...parameters } = { ...defaults, ...given };
    const query = Object.entries({ ...parameters, dryRun: dryRun ? 'All' : undefined })
      .filter(([, value]) => value !== undefined)
      .map(([key, value]) => [key, String(value)]);
    const response = await open(method, query.length ? `${path}?${new URLSearchParams(query)}` : path, {
      body: JSON.stringify(body),
      headers: {
        'content-type': `application/${type}`,
        'user-agent': 'testbed',
        ...(as && { 'impersonate-user': as }),
        ...(asGroups && { 'impersonate-group': asGroups }),
      },
    });
    const text = Buffer.concat(await response.toArray()).toString();
    const result: Json = response.headers['content-type']?.includes('json') ? JSON.parse(text) : text;
    const warnings = (response.headersDistinct.warning ?? []).map(unquoteWarning);
    if (response.statusCode! >= 400) {
      throw new ApiError(response.statusCode!, result.message ?? text, result.reason, warnings);
    }
    if (typeof result === 'object') warningsByResponse.set(result, warnings);
    return result;
  }

  const path = (kind: Kind, name?: string, options: CallOptions = {}) =>
    pathOf(kind, options.namespace ?? defaults.namespace, name, options.subresource);

  async function send(method: string, object: Json, options?: CallOptions, type?: string) {
    const body = { apiVersion: object.apiVersion ?? apiVersionOf(object.kind), ...object };
    const name = method === 'POST' ? undefined : body.metadata.name;
    return request(method, path(body, name, { namespace: body.metadata?.namespace, ...options }), body, options, type);
  }

  const get = (kind: Kind, name: string, options?: CallOptions) =>
    request('GET', path(kind, name, options), undefined, options);

  return {
    open,
    request,
    get,
    /** Like get, but undefined if there is no such object. */
    find: (kind: Kind, name: string, options?: CallOptions) =>
      get(kind, name, options).catch((error) => (error.status === 404 ? undefined : Promise.reject(error))),
    list: async (kind: Kind, options?: CallOptions): Promise<Json[]> =>
      (await request('GET', path(kind, undefined, options), undefined, options)).items,
    create: (object: Json, options?: CallOptions) => send('POST', object, options),
    update: (object: Json, options?: CallOptions) => send('PUT', object, options),
    /** Server-side apply. */
    apply: (object: Json, options?: CallOptions) =>
      send('PATCH', object, { fieldManager: defaults.fieldManager ?? 'testbed', ...options }, 'apply-patch+yaml'),
    /** An array is a JSON Patch, and an object is a merge patch. */
    patch(kind: Kind, name: string, patch: Json, options?: CallOptions) {
      const type = Array.isArray(patch) ? 'json-patch+json' : 'merge-patch+json';
      return request('PATCH', path(kind, name, options), patch, options, type);
    },
    /** In the background by default, as kubectl does. */
    delete(kind: Kind, name: string, options: CallOptions & { propagationPolicy?: string } = {}) {
      const { propagationPolicy = 'Background', ...rest } = options;
      // The API server ignores the query of a DELETE that has a body.
      const dryRun = (rest.dryRun ?? defaults.dryRun) ? ['All'] : undefined;
      return request('DELETE', path(kind, name, rest), { propagationPolicy, dryRun }, rest);
    },
    /** A client with other defaults, such as a namespace or a user. */
    with: (options: CallOptions) => createClient(server, { ...defaults, ...options }),
  };
}
