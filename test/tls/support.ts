import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import tls from 'node:tls';
import { onTestFinished } from 'vitest';

export function scratchDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'jobgate-tls-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

export function recordingLog() {
  const lines = [];
  const at = (level) => (fields, message) => lines.push({ level, message, ...fields });
  return { lines, debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}

export async function stoppedAfterTest(starting) {
  const source = await starting;
  onTestFinished(() => source.stop());
  return source;
}

/** A real handshake on loopback, by a client that trusts `ca` and expects `host`. Resolves to 'ok' or the error code. */
export async function handshake(pair, ca, host) {
  const server = tls.createServer(pair, (socket) => socket.end()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const checkServerIdentity = (_, cert) => tls.checkServerIdentity(host, cert);
  const client = tls.connect({ host: '127.0.0.1', port: server.address().port, ca, checkServerIdentity });
  try {
    await once(client, 'secureConnect');
    return 'ok';
  } catch (error) {
    return error.code;
  } finally {
    client.end();
    server.close();
  }
}
