import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';

const root = join(import.meta.dirname, '../..');
const scratch = mkdtempSync(join(tmpdir(), 'jobgate-serve-'));
const env = { ...process.env, KUBERNETES_SERVICE_HOST: '' };
const execute = (file, args) =>
  new Promise((resolve) =>
    execFile(file, args, { cwd: root, env, timeout: 100_000 }, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    ),
  );
const serve = (...args) =>
  execute(process.execPath, ['dist/main.js', 'serve', '--cert-dir', scratch, '--metrics-port', '0', ...args]);

// `npm run demo` builds first, and the other tests use that build.
let demo;
beforeAll(async () => void (demo = await execute('npm', ['run', '--silent', 'demo'])), 120_000);
afterAll(() => rmSync(scratch, { recursive: true }));

test('the demo shows a first run, its completion, its duplicate and a new version', () => {
  expect(demo).toMatchObject({ code: 0, stderr: '' });
  const [, first, completion, duplicate, next] = demo.stdout.trim().split('\n\n');
  expect(first).toMatch(
    /\+ labels app: shop\n[^]*argocd.argoproj.io\/hook: PostSync\n[^]*- ttlSecondsAfterFinished\n {2}admitted$/,
  );
  expect(completion).toMatch(/allowed, with the outcome Complete$/);
  expect(duplicate).toContain(
    '403 rejected: duplicate of the run of Job migrate that completed at 2026-01-15T09:30:00Z',
  );
  expect(next).toMatch(/shop:1.1.0[^]*admitted$/);
});

test('start-up stops with one line on a bad flag or file', async () => {
  const junk = join(scratch, 'junk.pem');
  writeFileSync(junk, 'not a certificate');
  const cases = [
    [['--port', 'https'], 2, /'--port <port>' argument 'https' is invalid. Use a whole number from 0 to 65535/],
    [['--tls-cert-file', junk], 2, /--tls-cert-file and --tls-key-file go together/],
    [['--tls-cert-file', junk, '--tls-key-file', junk], 1, /junk\.pem/],
    [['--kubeconfig', join(scratch, 'absent')], 1, /cannot read the kubeconfig .*absent: ENOENT/],
  ];
  for (const [args, code, message] of cases) {
    const result = await serve(...args);
    expect(result).toMatchObject({ code, stderr: expect.stringMatching(message) });
    expect(result.stderr.trimEnd().split('\n')).toHaveLength(1);
  }
});

test('a port that is taken is named', async () => {
  const taken = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void taken.close());
  await once(taken, 'listening');
  const { port } = taken.address();
  expect(await serve('--port', String(port))).toMatchObject({
    code: 1,
    stderr: `jobgate: cannot listen: listen EADDRINUSE: address already in use 127.0.0.1:${port}. Choose another --port or --host\n`,
  });
});
