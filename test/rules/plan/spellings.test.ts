import { describe, expect, test } from 'vitest';
import { isIgnored } from '../../../src/rules/job/job.js';
import { inputsThatCount, planJob } from '../../../src/rules/plan/plan.js';
import { formatSetting } from '../../../src/rules/plan/setting-values.js';
import { customResource } from '../../../src/rules/prerequisites/condition.js';
import { job } from '../../e2e/testbed/manifests.js';

const plan = (options) => planJob(job(options), { policies: [] });
const annotated = (key, text, options = {}) => plan({ annotations: { [`jobgate.dev/${key}`]: text }, ...options });

test.for([
  ['wait-for', 'Job/a, jobs/a, job.batch/a, JOBS.v1.batch/a, job.bat/a', 'job/a'],
  [
    'wait-for',
    'sts/a, StatefulSet.apps/a, deploy/b, deployments.v1.apps/b, ds/c',
    'statefulset/a, deployment/b, daemonset/c',
  ],
  [
    'wait-for',
    'svc/a, services.v1./a, cm/b/Key, Secrets/c, persistentvolumeclaims/d',
    'service/a, configmap/b/Key, secret/c, pvc/d',
  ],
  ['wait-for', 'crds/a.b.c, CustomResourceDefinition.apiextensions.k8s.io/a.b.c', 'crd/a.b.c'],
  [
    'wait-for',
    'jobs.batch.volcano.sh/a, Certificate.cert-manager.io/b=Ready',
    'jobs.batch.volcano.sh/a, certificate.cert-manager.io/b=Ready',
  ],
  ['bound-to', 'PersistentVolumeClaim/a, pvc/a, sts/b, cm/c', 'persistentvolumeclaim/a, statefulset/b, configmap/c'],
  ['ignore-inputs', 'cm/a, Secrets/b/KEY, sa', 'configmap/a, secret/b/KEY, serviceaccount'],
  ['ignore-fields', 'Labels/a, annotations/b, ENV/C', 'label/a, annotation/b, env/C'],
  ['replace', 'False', 'false'],
])('%s: %s', ([key, text, read]) => {
  const { settings, errors, warnings } = annotated(key, text);
  expect([formatSetting(settings[key]), errors, warnings]).toEqual([read, [], []]);
});

test.for(['job.apps/a', 'pvcs/a', 'pod/a', 'job/A', 'certificate/a'])('in a long list, only %s is quoted', (item) => {
  const good = Array.from({ length: 20 }, (_, index) => `job/good-${index}`).join();
  const [error] = annotated('wait-for', `${good},${item},${good}`).errors;
  expect(error.split(' is not valid')[0]).toBe(`jobgate.dev/wait-for: "${item}"`);
});

test.for([
  ['certificates.cert-manager.io', undefined],
  ['certificate.cert-manager.io', undefined],
  ['cert.v1.cert-manager.io', undefined],
  ['issuer.cert-manager.io', 'KindForbidden'],
  ['certificate.example.com', 'KindForbidden'],
])('the custom resource %s is found by the names in its CRD', async ([kind, state]) => {
  const status = (type) => ({ conditions: [{ type, status: 'True' }] });
  const names = { kind: 'Certificate', plural: 'certificates', shortNames: ['cert'] };
  const spec = { group: 'cert-manager.io', names, scope: 'Namespaced', versions: [{ name: 'v1', served: true }] };
  const objects = {
    'customresourcedefinitions/certificates.cert-manager.io': { metadata: {}, spec, status: status('Established') },
    'certificates/tls': { metadata: {}, status: status('Ready') },
  };
  const reads = {
    config: { waitForResources: ['certificates.cert-manager.io'] },
    get: async ({ resource, name }) => objects[`${resource.plural}/${name}`],
  };
  expect((await customResource.check({ namespace: 'shop', kind, name: 'tls' }, reads))?.state).toBe(state);
});

describe('a name that has no effect', () => {
  test.for([
    ...[
      'jobgate.io/run',
      'JobGate.dev/run',
      'jobgate/run',
      'job-gate.dev/run',
      'jobgate.dev.run',
      'jobgate.dev/Run',
      'jobgat.dev/run',
      'jobagte.dev/run',
      'jobsgate.dev/run',
      'www.jobgate.dev/run',
    ].map((name) => [name, 'Did you mean jobgate.dev/run?']),
    ['jobgate.dev/wait_for', 'Did you mean jobgate.dev/wait-for?'],
    ['jobgate.dev/timeout', 'Did you mean jobgate.dev/wait-timeout?'],
    ['jobgate.dev/depends-on', 'Use one of run, on-duplicate,'],
    ['jobgate.io/ignore', 'Did you mean the label jobgate.dev/ignore?'],
    ['jobgate.dev/mode', 'Give its namespace the label jobgate.dev/mode'],
  ])('the annotation %s', ([name, remedy]) => {
    const { mistakes, warnings, sources } = plan({ annotations: { [name]: 'always' } });
    expect([mistakes, warnings, sources]).toEqual([[expect.stringContaining(remedy)], mistakes, {}]);
  });

  test.for([
    ['jobgate.io/ignore', 'true', ['unknown label jobgate.io/ignore. Did you mean jobgate.dev/ignore?']],
    ['jobgate/run', 'once', ['unknown label jobgate/run. Did you mean the annotation jobgate.dev/run?']],
    ['jobgate.dev/ignore', 'yes', ['jobgate.dev/ignore: "yes" has no effect. Use "true"']],
    ['jobgate.dev/ignore', 'False', []],
    ['jobgate.example.com/team', 'web', []],
  ])('the label %s: %s', ([name, value, warnings]) => {
    expect(plan({ labels: { [name]: value } }).warnings).toEqual(warnings);
  });

  test.for([
    ['jobgate.dev/ignore', 'has no effect on the pod template. Put it on the Job'],
    ['jobgate.io/wait', 'For the Job to wait, give it the annotation jobgate.dev/wait-for'],
  ])("the pod template's label %s", ([name, remedy]) => {
    const { mistakes } = plan({ labels: { app: 'shop' }, podLabels: { [name]: 'true' } });
    expect(mistakes).toEqual([expect.stringContaining(remedy)]);
  });

  test('on the Job of a program that a setting would have opted in, but not on that of a CronJob', () => {
    const annotations = { 'jobgate.io/run': 'once' };
    const { origin, warnings } = planJob(job({ annotations }), { policies: [], fieldManager: 'Terraform' });
    expect([origin.kind, warnings]).toEqual(['managed', [expect.stringContaining('Did you mean jobgate.dev/run?')]]);
    expect(plan({ annotations: { ...annotations, 'cronjob.kubernetes.io/instantiate': 'manual' } }).warnings).toEqual(
      [],
    );
  });
});

test.for(['true', 'True', 'TRUE'])('the label ignore: %s counts', (value) => {
  expect(isIgnored(job({ labels: { 'jobgate.dev/ignore': value } }))).toBe(true);
});

test.for(['<no value>', 'v<no value>', '%!s(<nil>)', '{{ .Values.tag }}', '${TAG}'])('%s is refused', (text) => {
  for (const key of ['version', 'series'])
    expect(annotated(key, text).errors).toEqual([expect.stringContaining('filled in')]);
});

test('white space around a version draws a warning, and still counts, so that no stored hash changes', () => {
  const { mistakes, hash } = annotated('version', 'v1 ');
  expect(mistakes).toEqual([
    'jobgate.dev/version: "v1 " counts as another value than "v1". Remove the white space around it',
  ]);
  expect(hash).not.toBe(annotated('version', 'v1').hash);
});

test.for([
  ...['null', 'undefined', 'None', '$TAG', 'v$(Build.BuildId)'].map((text) => [text, 1]),
  ...['nullable-columns', '$2b$10', '1.4.2'].map((text) => [text, 0]),
])('the version %s draws %i warnings that it was not filled in', ([text, count]) => {
  const { mistakes, errors } = annotated('version', text);
  expect([mistakes, errors]).toEqual([Array(count).fill(expect.stringContaining('not filled in')), []]);
});

describe('patterns', () => {
  test('ignore-fields leaves out the names that match, and no others', () => {
    const hashWith = (name) =>
      annotated('ignore-fields', 'env/BUILD_*', { container: { env: [{ name: 'A' }, { name }] } }).hash;
    expect(hashWith('BUILD_1')).toBe(hashWith('BUILD_2'));
    expect(hashWith('BUILD_1')).not.toBe(hashWith('REBUILD_1'));
  });

  test('ignore-inputs overlooks a generated suffix wherever the name is used', () => {
    const using = (name, ignored = 'cm/app-*, secret/app-*') =>
      annotated('ignore-inputs', ignored, {
        container: {
          envFrom: [{ configMapRef: { name } }],
          env: [{ name: 'A', valueFrom: { secretKeyRef: { name, key: 'a' } } }],
        },
        pod: {
          volumes: [
            { name: 'v', secret: { secretName: name } },
            { name: 'w', projected: { sources: [{ configMap: { name } }] } },
          ],
        },
      });
    expect(using('app-5g7h').hash).toBe(using('app-9k2m').hash);
    expect(inputsThatCount(using('app-5g7h'))).toEqual([]);
    expect(using('db-5g7h').hash).not.toBe(using('db-9k2m').hash);
    expect(inputsThatCount(using('db-5g7h'))).toHaveLength(2);
    for (const partly of ['cm/app-*', 'cm/app-*/key, secret/app-*/key'])
      expect(using('app-5g7h', partly).hash).not.toBe(using('app-9k2m', partly).hash);
  });
});
