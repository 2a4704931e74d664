import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connectLikeKubectl } from '../../../src/cluster/client/credentials.js';
import { proxyFor } from '../../../src/cluster/client/proxy.js';
import { JOBS } from '../../../src/cluster/client/resources.js';

test.each([
  ['api.corp.test', 'corp.test', false],
  ['corp.test', 'CORP.test', false],
  ['mycorp.test', 'corp.test', true],
  ['corp.test', '.corp.test', true],
  ['api.corp.test', '*.corp.test', false],
  ['corp.test', 'corp.test:443', false],
  ['corp.test:6443', 'corp.test:443', true],
  ['corp.test', ' , *', false],
  ['10.1.2.3', '10.0.0.0/8', false],
  ['10.1.2.3', '2.3,10.0.0.0/99,10.0.0.0/,::/x', true],
  ['[fd00::1]', 'fd00::/8', false],
  ['[fd00::1]:6443', '[fd00:0::1]:6443', false],
  ['[fd00::1]', 'fd00::2', true],
  ['localhost', '', false],
  ['127.0.0.2', '', false],
])('%s with NO_PROXY=%j goes by the proxy: %s', (host, NO_PROXY, proxied) => {
  const HTTPS_PROXY = 'http://127.0.0.1:3128';
  expect(proxyFor(`https://${host}`, undefined, { HTTPS_PROXY, NO_PROXY })).toBe(proxied ? HTTPS_PROXY : undefined);
});

test('a call ends though its proxy stays silent, and names the proxy without its password', async () => {
  const stop = new AbortController();
  const silent = createServer((socket) => {
    sockets.push(socket);
    stop.abort();
  });
  const sockets = [];
  onTestFinished(() => {
    silent.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  const host = `127.0.0.1:${silent.address().port}`;
  const directory = mkdtempSync(join(tmpdir(), 'jobgate-proxy-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const file = join(directory, 'config');
  const clusters = [{ name: 'c', cluster: { server: 'https://api.test', 'proxy-url': `http://a:b@${host}` } }];
  writeFileSync(file, JSON.stringify({ clusters, contexts: [{ name: 'x', context: { cluster: 'c' } }] }));
  const { api } = await connectLikeKubectl({ file, context: 'x' }, {});
  await expect(
    api.stream({ method: 'GET', resource: JOBS }, { signal: stop.signal, onOpen() {}, onLine() {} }),
  ).rejects.toThrow(`no answer from https://api.test through the proxy ${host}: timed out`);
});
