/** kubectl and jobgate read the same kubeconfig, and a server and a proxy of the test's own tell what each sent. */
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connectLikeKubectl } from '../../src/cluster/client/credentials.js';
import { NAMESPACES } from '../../src/cluster/client/resources.js';
import { DAY_MS, issueAuthority, issueLeaf } from '../../src/tls/issue.js';
import { writeFiles } from './testbed/manifests.js';
import { builtMain } from './testbed/tools.js';
import { createWorkspace, succeeded } from './testbed/workspace.js';

// No proxy of the environment is used for 127.0.0.1, so the testbed's own loopback device gets another address.
const HOST = '192.0.2.1';
const PLUGIN = `#!/bin/sh
token=$(printf '%s' "$KUBERNETES_EXEC_INFO" | base64 -w0)
printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}' "$1$MORE.$token"`;
const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: './plugin', interactiveMode: 'IfAvailable' };

const workspace = createWorkspace();
const servers = [];
const ports = {};
/** What the proxy was told, by the port that it calls the server from. */
const tunnels = new Map();
let files;

function echo({ headersDistinct: headers, socket, url }, response) {
  const [token, info] = headers.authorization?.[0].split('.') ?? [];
  const seen = {
    path: url.split('?')[0],
    token,
    info: info && JSON.parse(atob(info)),
    as: Object.fromEntries(Object.entries(headers).filter(([name]) => name.startsWith('impersonate-'))),
    certificate: socket.getPeerCertificate?.().subject?.CN,
    proxy: tunnels.get(socket.remotePort),
  };
  response.setHeader('content-type', 'application/json').end(JSON.stringify(seen));
}

async function tunnel(client, told, greeting, isPlain = false) {
  const upstream = (isPlain ? net.connect(ports.plain, '127.0.0.1') : net.connect(ports.api, HOST)).on('error', () =>
    client.destroy(),
  );
  await once(upstream, 'connect');
  const { localPort } = upstream;
  tunnels.set(localPort, told);
  upstream.on('close', () => tunnels.delete(localPort));
  client.on('error', () => upstream.destroy()).write(greeting);
  client.pipe(upstream).pipe(client);
}

async function socks(client) {
  await once(client, 'data');
  client.write(Buffer.from([5, 0]));
  const [request] = await once(client, 'data');
  const name = request.subarray(5, -2).toString();
  await tunnel(client, name.endsWith('.test') ? `socks ${name}` : 'socks', Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
}

beforeAll(async () => {
  // This fails outside the testbed's own network.
  builtMain();
  succeeded(await workspace.run('ip', ['address', 'replace', `${HOST}/32`, 'dev', 'lo']));
  const validity = { nowMs: Date.now(), lifetimeMs: DAY_MS };
  const ca = await issueAuthority(validity);
  const pair = await issueLeaf(ca, [HOST, 'api.test', '::1'], validity);
  files = { 'ca.crt': ca.cert, 'my.crt': pair.cert, 'my.key': pair.key, token: 'from-file\n', plugin: PLUGIN };
  const secure = () => https.createServer({ ...pair, requestCert: true, rejectUnauthorized: false }, echo);
  const proxy = http.createServer().on('connect', ({ headers, url }, client) => {
    const told = headers['proxy-authorization'] ?? (url.includes('::') ? `http ${url}` : 'http');
    void tunnel(client, told, 'HTTP/1.1 200 OK\r\n\r\n', url.endsWith(':80'));
  });
  for (const [name, server, host = '127.0.0.1'] of [
    ['api', secure(), HOST],
    ['ipv6', secure(), '::1'],
    ['plain', http.createServer(echo)],
    ['proxy', proxy],
    ['socks', net.createServer(socks)],
  ]) {
    await once(server.listen(0, host), 'listening');
    ports[name] = server.address().port;
    servers.push(server);
  }
});

afterAll(async () => {
  for (const server of servers) server.close();
  await workspace.close();
});

const withPorts = (value) => JSON.stringify(value).replace(/<(\w+)>/g, (_, name) => ports[name]);

/** It defines every name again, to no effect. */
const LATER = {
  clusters: [{ name: 'c', cluster: { server: 'https://127.0.0.1:1' } }],
  users: [{ name: 'u', user: { token: 'later', as: 'later', 'as-groups': ['later'] } }],
  contexts: ['x', 'y'].map((name) => ({ name, context: { cluster: 'none' } })),
  'current-context': 'y',
};

function configure({ cluster, user = { token: 'plain' }, env }) {
  const config = {
    clusters: [
      { name: 'c', cluster: { server: `https://${HOST}:<api>`, 'certificate-authority': 'ca.crt', ...cluster } },
    ],
    users: user && [{ name: 'u', user }],
    contexts: [{ name: 'x', context: { cluster: 'c', user: user ? 'u' : undefined } }],
    'current-context': 'x',
  };
  const directory = writeFiles(workspace.directory('kube'), {
    ...files,
    empty: '',
    config: withPorts(config),
    later: JSON.stringify(LATER),
  });
  chmodSync(join(directory, 'plugin'), 0o755);
  const KUBECONFIG = ['absent', 'empty', 'config', 'later'].map((name) => join(directory, name)).join(':');
  return { directory, env: { KUBECONFIG, ...JSON.parse(withPorts(env ?? {})) } };
}

const ask = (api) => api.send({ method: 'GET', resource: NAMESPACES });
const PROXY = 'http://127.0.0.1:<proxy>';
const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } }];

test.concurrent.each([
  ['proxy-url, despite NO_PROXY', { cluster: { 'proxy-url': PROXY }, env: { NO_PROXY: '*' } }, { proxy: 'http' }],
  [
    'a proxy with a password',
    { cluster: { 'proxy-url': 'http://a:b%40@127.0.0.1:<proxy>' } },
    { proxy: 'Basic YTpiQA==' },
  ],
  [
    'SOCKS, which looks up the name',
    { cluster: { server: 'https://api.test', 'proxy-url': 'socks5://127.0.0.1:<socks>' } },
    { proxy: 'socks api.test' },
  ],
  ['HTTPS_PROXY', { env: { HTTPS_PROXY: PROXY, NO_PROXY: `192.0.3.0/24,${HOST}:1` } }, { proxy: 'http' }],
  ['https_proxy with no scheme', { env: { https_proxy: '127.0.0.1:<proxy>' } }, { proxy: 'http' }],
  ['a range in NO_PROXY', { env: { HTTPS_PROXY: PROXY, NO_PROXY: 'a.test, 192.0.2.0/24' } }, { proxy: undefined }],
  ['HTTP_PROXY and ALL_PROXY', { env: { HTTP_PROXY: PROXY, ALL_PROXY: PROXY } }, { proxy: undefined }],
  ['::1', { cluster: { server: 'https://[::1]:<ipv6>' }, env: { HTTPS_PROXY: PROXY } }, { proxy: undefined }],
  ['a server with no scheme', { cluster: { server: '127.0.0.1:<plain>' } }, { token: undefined }],
  ['plain HTTP', { cluster: { server: 'http://127.0.0.1:<plain>' } }, { token: undefined }],
  ['no user', { user: null, cluster: { server: 'http://127.0.0.1:<plain>' } }, { token: undefined }],
  [
    'an IPv6 address, through a proxy',
    { cluster: { server: 'https://[::1]:<ipv6>', 'proxy-url': PROXY } },
    { proxy: expect.stringMatching(/^http \[::1\]:\d+$/) },
  ],
  ['an IP address, through SOCKS', { cluster: { 'proxy-url': 'socks5://127.0.0.1:<socks>' } }, { proxy: 'socks' }],
  ['a user name and a password', { user: { username: 'a', password: 'b' } }, { token: 'Basic YTpi' }],
  ['tokenFile', { user: { tokenFile: 'token' } }, { token: 'Bearer from-file' }],
  ['tokenFile and a token', { user: { token: 'plain', tokenFile: 'token' } }, { token: 'Bearer from-file' }],
  [
    'a client certificate and a server name, through a proxy',
    {
      cluster: { server: 'https://other.test', 'tls-server-name': 'api.test', 'proxy-url': PROXY },
      user: { 'client-certificate': 'my.crt', 'client-key': 'my.key' },
    },
    { certificate: 'jobgate', proxy: 'http' },
  ],
  [
    'impersonation',
    { user: { token: 't', as: 'ann', 'as-uid': '7', 'as-groups': ['a', 'b'], 'as-user-extra': { 'x/y': ['z'] } } },
    { as: expect.objectContaining({ 'impersonate-group': ['a', 'b'] }) },
  ],
  [
    'a plugin beside the file',
    { user: { exec: { ...exec, args: ['a'], env: [{ name: 'MORE', value: 'b' }] } } },
    { token: 'Bearer ab', info: { kind: 'ExecCredential', apiVersion: exec.apiVersion, spec: { interactive: false } } },
  ],
  [
    'provideClusterInfo',
    { cluster: { extensions, 'proxy-url': PROXY }, user: { exec: { ...exec, provideClusterInfo: true } } },
    { info: { spec: { cluster: { config: { audience: 'a' } } } } },
  ],
  [
    'a token and a plugin',
    { user: { token: 'plain', exec: { ...exec, command: 'false' } } },
    { token: 'Bearer plain' },
  ],
])('as kubectl: %s', async (_, setup, expected) => {
  const { env } = configure(setup);
  const reference = JSON.parse(succeeded(await workspace.run('kubectl', ['get', '--raw=/api/v1/namespaces'], { env })));
  const { api } = await connectLikeKubectl({}, env);
  const seen = await ask(api).finally(() => api.close());
  expect(seen).toEqual(reference);
  expect({ token: undefined, proxy: undefined, ...seen }).toMatchObject(expected);
});

test("through a proxy, the certificate must still be for the server's address", async () => {
  const { api } = await connectLikeKubectl(
    {},
    configure({ cluster: { server: 'https://127.0.0.9', 'proxy-url': PROXY } }).env,
  );
  await expect(ask(api)).rejects.toThrow("IP: 127.0.0.9 is not in the cert's list");
});

test('plain HTTP goes through a tunnel too, without credentials', async () => {
  const { env } = configure({ cluster: { server: 'http://api.test', 'proxy-url': PROXY } });
  const { api } = await connectLikeKubectl({}, env);
  expect(await ask(api)).toEqual({ path: '/api/v1/namespaces', as: {}, proxy: 'http' });
});

test("a proxy's tunnel is used again", async () => {
  const { api } = await connectLikeKubectl(
    {},
    configure({ cluster: { 'proxy-url': 'http://once:a@127.0.0.1:<proxy>' } }).env,
  );
  const { proxy } = await ask(api);
  await ask(api);
  expect([...tunnels.values()].filter((told) => told === proxy)).toHaveLength(1);
});

test('a file that is not YAML is refused, with no secret shown', async () => {
  const file = workspace.file('config', 'users:\n- user: {token: s3cret\n');
  const { message } = await connectLikeKubectl({ file }, {}).catch((error) => error);
  expect(message).toContain('cannot read the kubeconfig');
  expect(message).not.toContain('s3cret');
});

test('a token file is read again, and its last token outlives it', async () => {
  const { directory, env } = configure({ user: { tokenFile: 'token' } });
  const { api } = await connectLikeKubectl({}, env);
  writeFileSync(join(directory, 'token'), 'renewed');
  expect((await ask(api)).token).toBe('Bearer renewed');
  rmSync(join(directory, 'token'));
  expect((await ask(api)).token).toBe('Bearer renewed');
  api.close();
});

test.each([
  [
    { user: { exec: { ...exec, command: 'absent-plugin', installHint: 'Ask Ann' } } },
    'found no absent-plugin. Ask Ann',
  ],
  [{ user: { exec: { ...exec, command: 'echo', args: ['s3cret'] } } }, 'its exec plugin printed no ExecCredential'],
  [{ user: { exec: { ...exec, interactiveMode: 'Always' } } }, 'its exec plugin needs a terminal'],
  [{ user: { tokenFile: 'absent' } }, 'ENOENT'],
  [{ cluster: { 'proxy-url': 'ftp://a:s3cret@127.0.0.1' } }, "proxy-url is not a proxy's address"],
])('%j is refused, with no secret shown', async (setup, cause) => {
  const { message } = await connectLikeKubectl({}, configure(setup).env).catch((error) => error);
  expect(message).toContain(cause);
  expect(message).not.toContain('s3cret');
});
