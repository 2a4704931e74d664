/** The only importer of the Kubernetes client, which takes over a second and tens of MiB to load. */
import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';
import { readFileSync } from 'node:fs';
import type { Agent, RequestOptions } from 'node:https';
import { dirname, resolve } from 'node:path';
import { bufferFromFileOrString, KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { Cluster } from '@kubernetes/client-node/dist/config_types.js';
import { ExecAuth } from '@kubernetes/client-node/dist/exec_auth.js';
import { parse } from 'yaml';
import { messageOf, UserError } from '../../runtime/errors.js';
import { POOL, type Credentials } from './http-api.js';
import { proxyFor, type Environment } from './proxy.js';

type Headers = Credentials['headers'];

interface Plugin {
  apiVersion: string;
  command: string;
  env?: object[];
  installHint?: string;
  interactiveMode?: string;
  provideClusterInfo?: boolean;
}

/** The fields that client-node drops, or does not treat as kubectl does. */
interface RawUser {
  tokenFile?: string;
  exec?: Plugin;
  'as-uid'?: string;
  'as-groups'?: string[];
  'as-user-extra'?: Record<string, string[]>;
}

interface RawCluster {
  extensions?: { name: string; extension: unknown }[];
}

interface ConfigFile {
  config: KubeConfig;
  directory: string;
  raw: { users?: { name: string; user?: RawUser }[]; clusters?: { name: string; cluster: RawCluster }[] };
}

function read(file: string): ConfigFile {
  try {
    const raw = (parse(readFileSync(file, 'utf8'), { merge: true, uniqueKeys: false, logLevel: 'error' }) ??
      {}) as object;
    const config = new KubeConfig();
    config.loadFromString(JSON.stringify(raw), { onInvalidEntry: 'filter' });
    config.makePathsAbsolute(dirname(file));
    return { config, raw, directory: dirname(file) };
  } catch (error) {
    // The parser's message goes on to quote the lines around the fault, which may hold a token.
    const cause = messageOf(error).split('\n')[0]!.replace(/:$/, '');
    throw new UserError(`cannot read the kubeconfig ${file}: ${cause}. Check the file with kubectl config view`);
  }
}

function serverOf({ server }: Cluster): string {
  const address = server.includes('://') ? server : `http://${server}`;
  if (!URL.canParse(address) || !/^https?:/i.test(address))
    throw new Error('its server is not an http or https address');
  const { origin, pathname } = new URL(address);
  return origin + pathname;
}

function impersonationBy(user: RawUser): Headers {
  const extra = Object.entries(user['as-user-extra'] ?? {});
  const headers = [
    ['Impersonate-Uid', user['as-uid']],
    ['Impersonate-Group', user['as-groups']],
    ...extra.map(([key, values]) => [`Impersonate-Extra-${encodeURIComponent(key)}`, values]),
  ];
  return Object.fromEntries(headers.filter(([, value]) => value?.length)) as Headers;
}

function clusterInfoOf(cluster: Cluster, files: ConfigFile[]): object {
  const raw = files.flatMap(({ raw }) => raw.clusters ?? []).find(({ name }) => name === cluster.name)?.cluster;
  return {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.skipTLSVerify || undefined,
    'proxy-url': cluster.proxyUrl,
    'certificate-authority-data': bufferFromFileOrString(cluster.caFile, cluster.caData)?.toString('base64'),
    config: raw?.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension ?? null,
  };
}

/** client-node runs the plugin, but would tell it nothing, and would hide a prompt to sign in. */
async function applyPlugin(plugin: Plugin, directory: string, cluster: object, options: RequestOptions): Promise<void> {
  const interactive = plugin.interactiveMode !== 'Never' && process.stdin.isTTY === true;
  if (plugin.interactiveMode === 'Always' && !interactive) throw new Error('its exec plugin needs a terminal');
  const spec = { cluster: plugin.provideClusterInfo ? cluster : undefined, interactive };
  const info = JSON.stringify({ kind: 'ExecCredential', apiVersion: plugin.apiVersion, spec });
  const exec = { ...plugin, env: [...(plugin.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value: info }] };
  function execFn(command: string, args: string[] | null, settings: SpawnOptions): ChildProcess {
    // A bare name is looked for on PATH.
    const path = /[/\\]/.test(command) ? resolve(directory, command) : command;
    const child = spawn(path, args ?? [], { ...settings, stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'pipe'] });
    if (process.stderr.isTTY) child.stderr.pipe(process.stderr);
    return child;
  }
  const runner = new ExecAuth();
  Object.assign(runner, { execFn });
  await runner.applyAuthentication({ name: '', exec }, options).catch((error: NodeJS.ErrnoException) => {
    // The parser's message quotes the output, which may be a token.
    if (error instanceof SyntaxError || error instanceof TypeError)
      throw new Error('its exec plugin printed no ExecCredential');
    throw error.code === 'ENOENT' ? new Error(`found no ${plugin.command}. ${plugin.installHint ?? ''}`) : error;
  });
}

async function credentialsOf(
  cluster: Cluster,
  name: string,
  files: ConfigFile[],
  env: Environment,
): Promise<Credentials> {
  const server = serverOf(cluster);
  const { config, raw, directory = '' } = files.find((file) => file.config.getUser(name)) ?? {};
  const user = config?.getUser(name) ?? { name };
  const rawUser = raw?.users?.find((entry) => entry.name === name)?.user ?? {};
  // kubectl sends no secret in the clear. client-node takes such a server only with skipTLSVerify.
  const isPlain = server.startsWith('http:');
  const tokenFile = rawUser.tokenFile && !isPlain ? resolve(directory, rawUser.tokenFile) : undefined;
  const token = user.token || (tokenFile && readFileSync(tokenFile, 'utf8').trim());
  const proxyUrl = proxyFor(server, cluster.proxyUrl, env);

  const chosen = new KubeConfig();
  chosen.loadFromClusterAndUser(
    { ...cluster, server, proxyUrl, skipTLSVerify: cluster.skipTLSVerify || isPlain },
    isPlain ? { name, impersonateUser: user.impersonateUser } : { ...user, token, exec: undefined },
  );
  const options: RequestOptions = { timeout: POOL.timeout, headers: impersonationBy(rawUser) };
  await chosen.applyToHTTPSOptions(options);
  if (rawUser.exec && ![isPlain, token, user.username, options.cert].some(Boolean))
    await applyPlugin(rawUser.exec, directory, clusterInfoOf(cluster, files), options);
  const { agent, headers, ...tls } = options;
  const proxy = proxyUrl ? { url: new URL(proxyUrl), agent: Object.assign(agent as Agent, POOL) } : undefined;
  return { server, proxy, headers: headers as Headers, tokenFile, tls };
}

/** The first file to define a name wins, as for kubectl. client-node's own merge refuses a name that two files have. */
export async function credentialsFromKubeconfig(
  choice: { files: string[]; context?: string },
  env: Environment,
): Promise<Credentials> {
  if (choice.files.length === 0) throw new UserError('found no kubeconfig. Pass --kubeconfig or set KUBECONFIG');
  const files = choice.files.map(read);
  const name = choice.context || files.map(({ config }) => config.currentContext).find(Boolean) || '';
  const contexts = files.flatMap(({ config }) => config.contexts);
  const context = contexts.find((entry) => entry.name === name);
  const cluster = files.flatMap(({ config }) => config.clusters).find((entry) => entry.name === context?.cluster);
  if (!context || !cluster) {
    const known = contexts.map((entry) => entry.name).join(', ') || 'none';
    throw new UserError(`the kubeconfig has no context ${JSON.stringify(name)} with a cluster. Its contexts: ${known}`);
  }
  try {
    return { ...(await credentialsOf(cluster, context.user, files, env)), namespace: context.namespace };
  } catch (error) {
    if (error instanceof UserError) throw error;
    const cause = messageOf(error).trim().replace(/\.$/, '');
    throw new UserError(`cannot get the credentials of context ${name}: ${cause}. Check it with kubectl version`);
  }
}
