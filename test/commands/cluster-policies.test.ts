/** What the commands make of policies and settings in files. */
import { expect, test } from 'vitest';
import { job, toYaml } from '../e2e/testbed/manifests.js';
import { runProgram } from '../fixtures/run-program.js';

const run = (args, ...objects) => runProgram(args.split(' '), { stdin: toYaml(...objects) });
const policy = (kind, name, spec) => ({ apiVersion: 'jobgate.dev/v1', kind, metadata: { name }, spec });
const shared = (name, settings, rest = {}) => policy('ClusterJobPolicy', name, { settings, ...rest });
const advised = async (...objects) => JSON.parse((await run('advise - -n shop -o json', ...objects)).stdout);
const OF_WEB = { namespaceSelector: { matchLabels: { team: 'web' } } };
const namespace = (team) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop', labels: { team } } });

test('any JobPolicy outranks a ClusterJobPolicy, and among those the narrower wins', async () => {
  const ranked = [
    policy('JobPolicy', 'z', { settings: { run: 'always' } }),
    shared('x2', { run: 'never' }, { selector: { names: ['migrate'] } }),
    shared('x', { run: 'once-ever' }, OF_WEB),
    shared('w', { run: 'on-change' }),
  ];
  for (const [index, id] of ['z', 'ClusterJobPolicy/x2', 'ClusterJobPolicy/x', 'ClusterJobPolicy/w'].entries())
    expect((await advised(job(), ...ranked.slice(index))).items[0].policies).toEqual([id]);
});

test('a namespaceSelector is judged by what the files show, and a guess is named', async () => {
  const web = shared('web', { run: 'always' }, OF_WEB);
  const named = (name, labels = {}) =>
    shared(
      'named',
      { run: 'always' },
      { namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': name, ...labels } } },
    );
  const guess = expect.stringContaining('ClusterJobPolicy web is taken to select the namespace');
  for (const [objects, expected] of [
    [[web, namespace('web')], 'always'],
    [[web, namespace('data')], 'once'],
    [[named('shop')], 'always'],
    [[named('billing')], 'once'],
    [[named('billing', { team: 'web' })], 'once'],
  ]) {
    const { items, notes } = await advised(job(), ...objects);
    expect(items[0].run).toBe(expected);
    expect(notes).not.toContainEqual(guess);
  }
  expect((await advised(job(), web)).notes).toContainEqual(guess);
});

test('a JobPolicy of another namespace than that of -n gives no setting, and is a finding', async () => {
  const elsewhere = policy('JobPolicy', 'p', { selector: { names: ['migrate'] }, settings: { run: 'always' } });
  elsewhere.metadata.namespace = 'billing';
  expect(await advised(job(), elsewhere)).toMatchObject({
    items: [{ run: 'once' }],
    unmatchedPolicies: [{ name: 'p' }],
  });
});

test('mutate applies a ClusterJobPolicy, and names it', async () => {
  const withTtl = job({ spec: { ttlSecondsAfterFinished: 60 } });
  expect((await run('mutate', withTtl)).stdout).not.toContain('ttlSecondsAfterFinished');
  expect(await run('mutate', withTtl, shared('web', { ttl: 'keep' }, OF_WEB))).toMatchObject({
    stdout: expect.stringContaining('ttlSecondsAfterFinished: 60'),
    stderr: expect.stringMatching(/web is taken to select.*\n.*migrate has settings from ClusterJobPolicy web\n/),
  });
  expect((await run('mutate', withTtl, shared('web', { ttl: 'drop' }))).stderr).toContain(
    'ttl of ClusterJobPolicy web: "drop"',
  );
});

const VALID = policy('JobPolicy', 'p', { settings: { run: 'always' } });
const EXACTLY = 'needs exactly "apiVersion: jobgate.dev/v1" and "kind: JobPolicy"';
const ignoring = (key, text) =>
  job({
    annotations: { [`jobgate.dev/${key}`]: text },
    container: { envFrom: [{ configMapRef: { name: 'app-5g7h' } }] },
  });
const waiting = (prefix) => ({
  labels: { [`${prefix}/wait`]: 'true' },
  annotations: { [`${prefix}/wait-for`]: 'sts/db' },
});
const deployment = (own, ofPods) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'app', ...own },
  spec: { template: { metadata: ofPods } },
});
const PRESYNC = { annotations: { 'argocd.argoproj.io/hook': 'PreSync' } };

test.for([
  ['unknown annotation jobgate.dev/depends-on', [job({ annotations: { 'jobgate.dev/depends-on': 'job/a' } })]],
  [EXACTLY, [job(), { ...VALID, kind: 'Jobpolicy' }]],
  [EXACTLY, [job(), { ...VALID, apiVersion: 'jobgate.dev/v1alpha1' }]],
  [EXACTLY, [job(), { ...VALID, apiVersion: 'jobgate.io/v1' }]],
  ['"kind: ClusterJobPolicy"', [job(), { ...VALID, kind: 'ClusterJobPolicies' }]],
  ['make it a ClusterJobPolicy', [job(), policy('JobPolicy', 'p', { ...OF_WEB, settings: {} })]],
  ['has no spec.settings', [job(), { ...VALID, spec: undefined, settings: { run: 'always' } }]],
  ['"env/BUILD" matches nothing', [ignoring('ignore-fields', 'env/BUILD')]],
  ['"configmap/app" matches nothing', [ignoring('ignore-inputs', 'cm/app')]],
  ['on the workload itself has no effect', [deployment(waiting('jobgate.dev'), {})]],
  ['jobgate.io/wait-for has no effect. Did you mean jobgate.dev/wait-for?', [deployment({}, waiting('jobgate.io'))]],
  ['set jobgate.dev/run: on-change', [job(PRESYNC)]],
])('advise --strict fails: %s', async ([told, objects]) => {
  const { code, stdout, stderr } = await run('advise - --strict --sender argo-cd', ...objects);
  expect((stdout + stderr).replace(/\s+/g, ' ')).toContain(told);
  expect(code).toBe(1);
});

test.for([
  ["another group's JobPolicy", [job(), { ...VALID, apiVersion: 'example.com/v1' }]],
  ["a workload with its pods' labels and annotations", [deployment(waiting('jobgate.dev'), waiting('jobgate.dev'))]],
  ['a pattern that matches', [ignoring('ignore-inputs', 'cm/app-*')]],
  ['a hook that is no migration', [job({ ...PRESYNC, name: 'smoke-test' })]],
  [
    "a policy's item that one of its Jobs has",
    [
      job({ podLabels: { build: 'a' } }),
      job({ name: 'seed' }),
      policy('JobPolicy', 'p', { settings: { ignoreFields: ['label/build'] } }),
    ],
  ],
])('advise --strict passes %s', async ([, objects]) => {
  expect(await run('advise - --strict --sender argo-cd', ...objects)).toMatchObject({ code: 0, stderr: '' });
});
