import { mkdtempSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { UserError } from '../../src/runtime/errors.js';
import { DAY_MS, issueAuthority, issueLeaf } from '../../src/tls/issue.js';
import { mountedCertificates } from '../../src/tls/mounted.js';
import { recordingLog, scratchDirectory, stoppedAfterTest } from './support.js';

const NOW = Date.parse('2030-01-01T00:00:00Z');
let first, second;

beforeAll(async () => {
  const ca = await issueAuthority({ nowMs: NOW, lifetimeMs: 9 * DAY_MS });
  [first, second] = await Promise.all(
    [1, 2].map((days) => issueLeaf(ca, ['localhost'], { nowMs: NOW, lifetimeMs: days * DAY_MS })),
  );
}, 60_000);

/** A Secret volume as the kubelet lays it out. */
function volume(pair) {
  const root = scratchDirectory();
  function project({ cert, key }) {
    const version = mkdtempSync(join(root, '..version'));
    if (cert !== undefined) writeFileSync(join(version, 'tls.crt'), cert);
    writeFileSync(join(version, 'tls.key'), key);
    symlinkSync(version, join(root, '..next'));
    renameSync(join(root, '..next'), join(root, '..data'));
  }
  project(pair);
  for (const name of ['tls.crt', 'tls.key']) symlinkSync(join('..data', name), join(root, name));
  const files = { certFile: join(root, 'tls.crt'), keyFile: join(root, 'tls.key') };
  return { root, project, options: { ...files, log: recordingLog(), nowMs: () => NOW, pollMs: 5 } };
}

test('keeps the last good pair through a bad update, then follows a good one', async () => {
  const { project, options } = volume(first);
  const source = await stoppedAfterTest(mountedCertificates(options));
  const changes = [];
  source.onChange((pair) => changes.push(pair));

  project({ cert: second.cert, key: first.key });
  await expect.poll(() => options.log.lines[0]?.message, { timeout: 20_000 }).toBe('keeping the last good certificate');
  expect(source.current()).toEqual(first);

  project(second);
  await expect.poll(() => changes, { timeout: 20_000 }).toEqual([second]);
  expect(source.expiryMs()).toEqual({ serving: NOW + 2 * DAY_MS });
  expect(options.log.lines.map(({ level }) => level)).toEqual(['warn', 'info']);
});

const CHECK = 'check --tls-cert-file and --tls-key-file';
test.each([
  [() => ({ key: first.key }), 'cannot read tls.crt (ENOENT): give --tls-cert-file a readable PEM file'],
  [() => ({ ...first, cert: first.key }), `tls.crt is not a PEM certificate: ${CHECK}`],
  [() => ({ ...first, key: '' }), `tls.key is not an unencrypted PEM private key: ${CHECK}`],
  [() => ({ ...first, key: second.key }), `tls.key is not the key of tls.crt: ${CHECK}`],
  [() => first, 'tls.crt has expired: renew it'],
])('refuses to start (%#)', async (pair, message) => {
  const { root, options } = volume(pair());
  const error = await mountedCertificates({ ...options, nowMs: () => NOW + DAY_MS }).catch((error) => error);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message.replaceAll(`${root}/`, '')).toBe(message);
});
