/** Which proxy leads to the API server. client-node knows `proxy-url`, but not the environment's variables. */
import type { Agent, RequestOptions } from 'node:https';
import { BlockList, isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import { UserError } from '../../runtime/errors.js';

export type Environment = Record<string, string | undefined>;

const NEVER_BY_PROXY = ['127.0.0.0/8', '::1'];

const bare = (host: string): string => host.replace(/^\[|\]$/g, '');
const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 6 ? 'ipv6' : 'ipv4');

function isInRange(host: string, range: string): boolean {
  const most = isIP(range.split('/')[0]!) === 6 ? 128 : 32;
  const [address = '', bits = String(most)] = range.split('/');
  if (!isIP(address) || !/^\d+$/.test(bits) || Number(bits) > most) return false;
  const list = new BlockList();
  list.addSubnet(address, Number(bits), familyOf(address));
  return list.check(host, familyOf(host));
}

/** One entry of NO_PROXY, by Go's rules. The npm libraries for this know no address ranges, which clusters depend on. */
function exempts(entry: string, server: URL): boolean {
  if (entry === '*') return true;
  const [, name = entry, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (port && port !== (server.port || (server.protocol === 'https:' ? '443' : '80'))) return false;
  if (isIP(bare(server.hostname))) return isInRange(bare(server.hostname), bare(name));
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? server.hostname.endsWith(domain) : `.${server.hostname}`.endsWith(`.${domain}`);
}

function fromEnvironment(server: URL, env: Environment): string | undefined {
  const variable = (name: string): string => env[name.toUpperCase()] || env[name] || '';
  const entries = [...NEVER_BY_PROXY, ...variable('no_proxy').toLowerCase().split(',')].map((entry) => entry.trim());
  if (server.hostname === 'localhost' || entries.some((entry) => entry && exempts(entry, server))) return undefined;
  const proxy = variable(server.protocol === 'https:' ? 'https_proxy' : 'http_proxy');
  return proxy && !proxy.includes('://') ? `http://${proxy}` : proxy;
}

/** As kubectl chooses. `proxyUrl` is the kubeconfig's, to which NO_PROXY does not apply. */
export function proxyFor(server: string, proxyUrl: string | undefined, env: Environment): string | undefined {
  const proxy = proxyUrl || fromEnvironment(new URL(server), env);
  if (!proxy) return undefined;
  // The address is not repeated, since it may hold a password.
  if (!URL.canParse(proxy) || !/^(https?|socks5h?):/i.test(proxy)) {
    const source = proxyUrl ? "the kubeconfig's proxy-url" : 'HTTPS_PROXY or HTTP_PROXY';
    throw new UserError(`${source} is not a proxy's address. Give one that starts with http://, https:// or socks5://`);
  }
  // As for kubectl, it is a SOCKS proxy that looks up the server's name.
  return proxy.replace(/^socks5h?:/i, 'socks5h:');
}

export interface Proxy {
  url: URL;
  agent: Agent;
}

/** What client-node's agents need for a tunnel to an IP address. */
export function tunnelOptions({ url, agent }: Proxy, server: URL, servername: string | undefined): RequestOptions {
  return {
    agent,
    // The HTTP agent would leave an IPv6 address without its brackets.
    hostname: url.protocol === 'socks5h:' ? bare(server.hostname) : server.hostname,
    // The SOCKS agent would check the certificate against the name `localhost`.
    checkServerIdentity: (_, peer) => checkServerIdentity(servername || bare(server.hostname), peer),
  };
}
