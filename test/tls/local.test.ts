import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generate } from 'selfsigned';
import { expect, test } from 'vitest';
import { DAY_MS } from '../../src/tls/issue.js';
import { localCertificates } from '../../src/tls/local.js';
import { handshake, recordingLog, scratchDirectory, stoppedAfterTest } from './support.js';

const start = (directory, more = {}) =>
  stoppedAfterTest(localCertificates({ directory, log: recordingLog(), ...more }));
const caIn = (directory) => readFileSync(join(directory, 'ca.crt'), 'utf8');

test('issues a pair that ca.crt verifies, and reuses it', async () => {
  const directory = join(scratchDirectory(), 'certs');
  const pair = (await start(directory)).current();
  expect(await handshake(pair, caIn(directory), 'localhost')).toBe('ok');
  expect(await handshake(pair, caIn(directory), '127.0.0.1')).toBe('ok');
  expect(await handshake(pair, caIn(directory), 'other.test')).toBe('ERR_TLS_CERT_ALTNAME_INVALID');
  expect(statSync(join(directory, 'tls.key')).mode & 0o777).toBe(0o600);
  expect((await start(directory)).current()).toEqual(pair);
});

test('renews while it runs', async () => {
  const directory = scratchDirectory();
  let now = Date.now() - 200 * DAY_MS;
  const source = await start(directory, { nowMs: () => now, pollMs: 10 });
  now = Date.now();
  expect(source.isUsable()).toBe(false);
  const pair = await new Promise((resolve) => source.onChange(resolve));
  expect(await handshake(pair, caIn(directory), 'localhost')).toBe('ok');
  expect(source.isUsable()).toBe(true);
});

test('replaces a damaged pair', async () => {
  const directory = scratchDirectory();
  await start(directory);
  writeFileSync(join(directory, 'tls.key'), 'cut short');
  expect(await handshake((await start(directory)).current(), caIn(directory), 'localhost')).toBe('ok');
});

test("does not overwrite someone else's certificate", async () => {
  const directory = scratchDirectory();
  const file = join(directory, 'tls.crt');
  writeFileSync(file, (await generate(undefined, { keyType: 'ec' })).cert);
  await expect(start(directory)).rejects.toThrow(
    `${file} was not issued by jobgate, which will not overwrite it: move it away, or serve it with --tls-cert-file and --tls-key-file`,
  );
});

test('names a directory that it cannot write', async () => {
  const file = join(scratchDirectory(), 'file');
  writeFileSync(file, '');
  await expect(start(join(file, 'certs'))).rejects.toThrow(
    `cannot write certificates to ${file}/certs (ENOTDIR): make it writable, or pass --tls-cert-file and --tls-key-file`,
  );
});
