import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { runName, seriesId } from '../../../src/rules/runs/job-run.js';
import { planJob } from '../../../src/rules/plan/plan.js';
import { canonicalQuantity } from '../../../src/rules/version/quantity.js';
import { anyJob, SEEDED } from '../../fixtures/arbitrary-jobs.js';
import { aJob, helmHook } from '../../fixtures/jobs.js';

const hashOf = (job) => planJob(job, { policies: [] }).hash;
const sha = (text) => createHash('sha256').update(text).digest('hex').slice(0, 40);

const RICH = aJob({
  labels: { 'app.kubernetes.io/version': '1.0', 'helm.sh/chart': 'shop-0.3.0' },
  annotations: helmHook('post-upgrade, post-install'),
  podLabels: { app: 'shop', 10: 'ten', 2: 'two', empty: '' },
  spec: { completions: 3, completionMode: 'Indexed' },
  container: {
    command: ['sh', '-c', 'echo "é"'],
    env: [
      { name: 'EMPTY', value: '' },
      { name: 'PASSWORD', valueFrom: { secretKeyRef: { name: 'db', key: 'password', optional: false } } },
    ],
    readinessProbe: { httpGet: { port: 80, path: '/' }, periodSeconds: 5, timeoutSeconds: 1 },
    securityContext: { runAsUser: 0, allowPrivilegeEscalation: false },
  },
  pod: {
    serviceAccount: 'shop',
    nodeSelector: { disk: 'ssd' },
    volumes: [
      { name: 'tmp', emptyDir: { sizeLimit: '1Gi' } },
      { name: 'script', configMap: { name: 'script', defaultMode: 365 } },
    ],
  },
});

// If one of these fails, the change would rerun every Job in every cluster. Fix the code, not the value.
describe('recipe 1', () => {
  test('hashes exactly the documented text', () => {
    expect(hashOf(aJob())).toBe(
      sha(
        '[1,{"labels":[["app","shop"]],"annotations":[],"pod":{"containers":[{"image":"shop:1.0.0","name":"main"}],"restartPolicy":"Never"},"completions":1,"completionMode":"NonIndexed","helmHook":[],"argoHook":[],"release":[null,null]}]',
      ),
    );
    expect(hashOf(aJob({ annotations: { 'jobgate.dev/version': 'v7' } }))).toBe(
      sha('[1,{"series":"migrate","version":"v7"}]'),
    );
  });

  test('golden values', () => {
    expect(hashOf(aJob())).toBe('cefeb8a92c7b543943077b27b6b92fdc9f9e7edb');
    expect(hashOf(RICH)).toBe('44b79f8b88ae57b8d861df403488093f69b39903');
    expect(runName('DB migrate/α', hashOf(aJob()))).toBe('db-migrate-243db3bbfd5ba654');
    expect(seriesId('migrate')).toBe('3bc801a33ea83df414e1');
  });
});

test.for([
  ['the image', { image: 'shop:1.0.1' }],
  ['an argument', { container: { args: [''] } }],
  ['an environment value', { container: { env: [{ name: 'A', value: 'b' }] } }],
  ['a pull policy that is not the default', { container: { imagePullPolicy: 'Always' } }],
  ['a false that is not the default', { pod: { automountServiceAccountToken: false } }],
  ['a zero that is not the default', { container: { securityContext: { runAsUser: 0 } } }],
  ['an empty pod label', { podLabels: { app: 'shop', tier: '' } }],
  ['the choice of node', { pod: { nodeName: 'node-1' } }],
  ['completions', { spec: { completions: 2 } }],
  ['being a work queue', { spec: { completions: undefined } }],
  ['hook events', { annotations: helmHook('post-upgrade') }],
  ['the app version', { labels: { 'app.kubernetes.io/version': '2' } }],
  ['the chart version', { labels: { 'helm.sh/chart': 'shop-2' } }],
])('%s changes the hash', ([, options]) => {
  expect(hashOf(aJob(options))).not.toBe(hashOf(aJob()));
});

test.for([
  ['the name and namespace', { name: 'other', metadata: { namespace: 'other' } }],
  ['other labels and annotations of the Job', { labels: { team: 'web' }, annotations: { note: 'x' } }],
  [
    'resources, tolerations and priority',
    {
      container: { resources: { limits: { cpu: 1 } } },
      pod: { tolerations: [{ operator: 'Exists' }], priorityClassName: 'high' },
    },
  ],
  [
    'retry limits, parallelism and TTL',
    { spec: { backoffLimit: 0, parallelism: 4, activeDeadlineSeconds: 9, ttlSecondsAfterFinished: 1 } },
  ],
  [
    'ignored fields',
    {
      annotations: { 'jobgate.dev/ignore-fields': 'label/run, env/NOW' },
      podLabels: { app: 'shop', run: '7' },
      container: { env: [{ name: 'NOW', value: '1' }] },
    },
  ],
])('%s leave the hash alone', ([, options]) => {
  expect(hashOf(aJob(options))).toBe(hashOf(aJob()));
});

function reordered(value, random) {
  if (Array.isArray(value)) return value.map((item) => reordered(item, random));
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, reordered(item, random), random.next().value]);
  return Object.fromEntries(entries.sort((a, b) => a[2] - b[2]));
}

test('key order never changes the hash', () => {
  fc.assert(
    fc.property(fc.oneof(anyJob, fc.constant(RICH)), fc.infiniteStream(fc.integer()), (job, random) => {
      expect(hashOf(reordered(job, random))).toBe(hashOf(job));
    }),
    SEEDED,
  );
});

const API_DEFAULTS = [
  ({ spec }) =>
    Object.assign(spec, { backoffLimit: 6, completionMode: 'NonIndexed', suspend: false, manualSelector: false }),
  ({ spec }) =>
    Object.assign(spec.template.spec, {
      dnsPolicy: 'ClusterFirst',
      schedulerName: 'default-scheduler',
      terminationGracePeriodSeconds: 30,
      securityContext: {},
    }),
  ({ spec }) =>
    Object.assign(spec.template.spec.containers[0], {
      resources: {},
      terminationMessagePath: '/dev/termination-log',
      terminationMessagePolicy: 'File',
    }),
  ({ spec: { template } }) =>
    (template.spec.containers[0].imagePullPolicy = /:\d$/.test(template.spec.containers[0].image)
      ? 'IfNotPresent'
      : 'Always'),
  ({ spec: { template } }) =>
    template.spec.containers[0].env.forEach((variable) => variable.value === '' && delete variable.value),
  ({ spec }) =>
    Object.assign(spec.template.metadata.labels, { 'controller-uid': 'u', 'batch.kubernetes.io/job-name': 'n' }),
  ({ spec }) => (spec.template.metadata.creationTimestamp = null),
  ({ metadata, spec }) =>
    Object.keys(metadata.labels ?? {}).length === 0 && (metadata.labels = { ...spec.template.metadata.labels }),
];

test("the API server's defaults never change the hash", () => {
  fc.assert(
    fc.property(anyJob, fc.subarray(API_DEFAULTS), (job, defaults) => {
      const defaulted = structuredClone(job);
      for (const apply of defaults) apply(defaulted);
      expect(hashOf(defaulted)).toBe(hashOf(job));
    }),
    SEEDED,
  );
});

test.for([
  [[0.5, '500m', '5e-1', '.5'], '500m'],
  [['1Gi', '1024Mi', 1073741824], '1073741824000m'],
  [['1k', '1e3', '1E3', '+1000'], '1000000m'],
  [['1n', '0.0001'], '1m'],
  [['0', '-0', 0], '0m'],
])('quantities %j are all %s', ([spellings, expected]) => {
  expect(spellings.map(canonicalQuantity)).toEqual(spellings.map(() => expected));
});
