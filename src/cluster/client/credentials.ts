import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { createHttpApi, type Credentials } from './http-api.js';
import type { KubeApi } from './api.js';
import type { Environment } from './proxy.js';
import type { RateLimit } from './rate-limit.js';

export interface Connection {
  api: KubeApi;
  /** Of the kubeconfig's context, or of the pod. */
  namespace: string | undefined;
}

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
/** The kubelet renews a token at least two minutes before it expires. */
const TOKEN_MAX_AGE_MS = 60_000;
const MIN_REFRESH_GAP_MS = 5000;

/** A token file is read for each request. While it is missing or empty, the token from before is used. */
async function withCurrentToken(credentials: Credentials): Promise<Credentials> {
  const token = credentials.tokenFile && (await readFile(credentials.tokenFile, 'utf8').catch(() => '')).trim();
  if (token) credentials.headers.Authorization = `Bearer ${token}`;
  return credentials;
}

async function connectWith(
  load: () => Promise<Credentials>,
  rate?: RateLimit,
  maxAgeMs = Infinity,
): Promise<Connection> {
  const first = await load();
  let current = Promise.resolve(first);
  let loadedAtMs = Date.now();
  const api = createHttpApi((refresh) => {
    if (Date.now() - loadedAtMs > (refresh ? MIN_REFRESH_GAP_MS : maxAgeMs)) {
      const last = current;
      loadedAtMs = Date.now();
      current = load().catch(() => last);
    }
    return current.then(withCurrentToken);
  }, rate);
  return { api, namespace: first.namespace };
}

export function isInCluster(env: Environment): boolean {
  return Boolean(env.KUBERNETES_SERVICE_HOST) && existsSync(`${SERVICE_ACCOUNT}/token`);
}

/** Not through client-node, which would add tens of MiB to each pod. */
export function connectInCluster(env: Environment, rate?: RateLimit): Promise<Connection> {
  const { KUBERNETES_SERVICE_HOST: host = '', KUBERNETES_SERVICE_PORT: port = '443' } = env;
  const read = async (name: string): Promise<string> => (await readFile(`${SERVICE_ACCOUNT}/${name}`, 'utf8')).trim();
  const load = async (): Promise<Credentials> => ({
    server: `https://${host.includes(':') ? `[${host}]` : host}:${port}`,
    namespace: await read('namespace'),
    headers: { Authorization: `Bearer ${await read('token')}` },
    tls: { ca: await read('ca.crt') },
  });
  return connectWith(load, rate, TOKEN_MAX_AGE_MS);
}

/** `--kubeconfig`, then KUBECONFIG or else `~/.kube/config`, then the pod's own account. */
export async function connectLikeKubectl(
  { file, context }: { file?: string; context?: string },
  env: Environment,
  rate?: RateLimit,
): Promise<Connection> {
  const candidates = env.KUBECONFIG ? env.KUBECONFIG.split(delimiter) : [join(homedir(), '.kube', 'config')];
  const files = file === undefined ? candidates.filter((path) => existsSync(path)) : [file];
  if (files.length === 0 && context === undefined && !env.KUBECONFIG && isInCluster(env))
    return connectInCluster(env, rate);
  const { credentialsFromKubeconfig } = await import('./kubeconfig.js');
  return connectWith(() => credentialsFromKubeconfig({ files, context }, env), rate);
}
