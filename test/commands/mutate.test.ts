import { readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { register } from '../../src/commands/mutate.js';
import { runCommand } from '../fixtures/manifests/run-command.js';

const FILE = 'test/fixtures/manifests/migrate.yaml';
const TEXT = readFileSync(FILE, 'utf8');
const MUTATED = TEXT.replace(
  'spec:\n  ttlSecondsAfterFinished: 300\n',
  `    app: shop
    canary: "no"
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
    jobgate.dev/run: on-change
    jobgate.dev/rendered-run: on-change
    jobgate.dev/replace: "true"
spec:
`,
);
const OTHERS = '--- # first\napiVersion:   v1\r\nkind: ConfigMap\ndata: {a: [\n"yes"], b:   0555}  \n...\n---\n\n---\n';

const mutate = (stdin, ...args) => runCommand(register, ['mutate', ...args], stdin);
const annotated = (annotations) =>
  TEXT.replace('  labels:', `  annotations: ${JSON.stringify(annotations)}\n  labels:`);
const metadataOf = async (...args) => parse((await mutate(...args)).stdout).metadata;

describe('jobgate mutate', () => {
  it.each([
    ['UTF-8', (text) => Buffer.from(text)],
    ['UTF-8 with a mark', (text) => Buffer.from(`\ufeff${text}`)],
    ['UTF-16 with CRLF', (text) => Buffer.from(`\ufeff${text.replace(/\r?\n/g, '\r\n')}`, 'utf16le')],
    ['big-endian UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
  ])('changes only the Job, and only once, in %s', async (_, encode) => {
    const first = await mutate(encode(OTHERS + TEXT + OTHERS));
    expect(first).toMatchObject({ stderr: '', error: undefined });
    expect(first.bytes.toString('latin1')).toBe(encode(OTHERS + MUTATED + OTHERS).toString('latin1'));
    expect((await mutate(first.bytes)).bytes).toEqual(first.bytes);
  });

  it('passes input that has no Job', async () => {
    expect(await mutate('')).toMatchObject({ stdout: '', error: undefined });
    expect((await mutate(OTHERS)).stdout).toBe(OTHERS);
  });

  it('joins files', async () => {
    expect((await mutate('kind: Secret', FILE, '-')).stdout).toBe(`---\n${MUTATED}---\nkind: Secret\n`);
  });

  it.each(['test', 'pre-delete', 'post-rollback', 'post-upgrade,pre-delete'])(
    'makes no sync hook of a %s hook',
    async (events) => {
      const { metadata, spec } = parse((await mutate(annotated({ 'helm.sh/hook': events }))).stdout);
      expect(metadata.annotations).toEqual({ 'helm.sh/hook': events });
      expect([metadata.labels.app, spec.ttlSecondsAfterFinished]).toEqual(['shop', 300]);
    },
  );

  it("writes out the default of the sender's row", async () => {
    expect((await metadataOf(TEXT, '--sender', 'other')).annotations['jobgate.dev/run']).toBe('once');
    expect((await mutate(TEXT, '--sender', 'ansible')).error.code).toBe('commander.invalidArgument');
  });

  it('leaves the instance label off for label tracking', async () => {
    const text = TEXT.replace('app: shop', 'app.kubernetes.io/instance: shop');
    expect((await metadataOf(text)).labels).toHaveProperty(['app.kubernetes.io/instance'], 'shop');
    expect((await metadataOf(text, '--argo-cd-label-tracking')).labels).toEqual({ team: 'payments', canary: 'no' });
  });

  it('follows a JobPolicy in the input', async () => {
    const policy = `apiVersion: jobgate.dev/v1
kind: JobPolicy
metadata: {name: early}
spec: {selector: {names: [mig*]}, settings: {argoHook: PreSync}}
`;
    expect((await mutate(`${policy}---\n${TEXT}`)).stdout).toBe(
      `${policy}---\n${MUTATED.replace('PostSync', 'PreSync')}`,
    );
  });

  it('warns on standard error', async () => {
    const { stdout, stderr } = await mutate(annotated({ 'jobgate.dev/rnu': 'once' }));
    expect(stderr).toBe(
      'warning: standard input: Job migrate: unknown annotation jobgate.dev/rnu. Did you mean jobgate.dev/run?\n',
    );
    expect(parse(stdout).kind).toBe('Job');
  });

  it.each([
    ['a template', 'name: {{ .Values.name }}\n', /^standard input:1: this is a template that has not been rendered/],
    [
      'a bad setting',
      annotated({ 'jobgate.dev/run': 'twice' }),
      /^standard input:2: Job migrate: .*"twice" is not valid/,
    ],
  ])('prints nothing if a later file has %s', async (_, stdin, message) => {
    const { stdout, error } = await mutate(stdin, FILE, '-');
    expect([stdout, error.message]).toEqual(['', expect.stringMatching(message)]);
  });

  it('does not wait on a terminal', async () => {
    const { error } = await mutate(Object.assign(Readable.from([]), { isTTY: true }));
    expect([error.exitCode, error.message]).toEqual([
      2,
      'there is nothing to read. Name a file, or pipe manifests into "jobgate mutate".',
    ]);
  });
});
