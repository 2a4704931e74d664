import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { patchBetween } from '../../../src/rules/edits/json-patch.js';
import { admittedJob } from '../../../src/rules/edits/on-create.js';
import { keptJob, planUpdate, withTtlHandled } from '../../../src/rules/edits/on-update.js';
import { planJob } from '../../../src/rules/plan/plan.js';
import { admit } from '../../../src/rules/questions/admit.js';
import { say } from '../../../src/rules/verdict/say.js';
import { anyJob, SEEDED } from '../../fixtures/arbitrary-jobs.js';
import { aJob, ARGO_TRACKED, patched } from '../../fixtures/jobs.js';

const plan = (job) => planJob(job, { policies: [] });
const createPatch = (job, options = {}) =>
  patchBetween(job, admittedJob(job, plan(job), { argoCdLabelTracking: false, holdReason: undefined, ...options }));
const create = (job, options) => patched(job, createPatch(job, options));
function update(old, sent) {
  const { ttl } = planUpdate(old, sent, []).plan.settings;
  return patched(sent, patchBetween(sent, withTtlHandled(keptJob(old, sent), ttl)));
}
const holdReason = fc.constantFrom(undefined, 'to test');

describe('for any Job', () => {
  test('the patch applies, only adds, and leaves the template and unknown fields alone', () => {
    fc.assert(
      fc.property(anyJob, holdReason, (job, holdReason) => {
        const admitted = create(job, { holdReason });
        expect(admitted.metadata.annotations).toMatchObject(job.metadata.annotations ?? {});
        for (const [key, value] of Object.entries(job.metadata.labels ?? {}))
          expect(admitted.metadata.labels[key]).toBe(value);
        expect([admitted.spec.template, admitted.spec.futureField]).toEqual([job.spec.template, { kept: true }]);
      }),
      SEEDED,
    );
  });

  test('mutating twice adds nothing, and changes neither the row nor the hash', () => {
    fc.assert(
      fc.property(anyJob, holdReason, (job, holdReason) => {
        const admitted = create(job, { holdReason });
        expect(createPatch(admitted, { holdReason })).toEqual([]);
        expect([plan(admitted).origin, plan(admitted).hash]).toEqual([plan(job).origin, plan(job).hash]);
      }),
      SEEDED,
    );
  });

  test('sending the manifest again as an update, or the stored Job itself, gives the stored Job', () => {
    fc.assert(
      fc.property(anyJob, holdReason, (job, holdReason) => {
        const stored = create(job, { holdReason });
        expect(JSON.stringify(update(stored, stored))).toBe(JSON.stringify(stored));
        expect(update(stored, job)).toEqual(stored);
      }),
      SEEDED,
    );
  });
});

describe('labels', () => {
  const podLabels = {
    app: 'shop',
    team: 'pod',
    'job-name': 'x',
    'batch.kubernetes.io/controller-uid': 'x',
    'app.kubernetes.io/managed-by': 'x',
    'app.kubernetes.io/instance': 'shop',
    'argocd.argoproj.io/instance': 'shop',
    'kueue.x-k8s.io/queue-name': 'x',
    'jobgate.dev/ignore': 'true',
  };
  const labelsOf = (job) => ({ ...job.metadata.labels, 'jobgate.dev/version-hash': undefined });

  test('only harmless ones are inherited', () => {
    expect(labelsOf(create(aJob({ podLabels })))).toEqual({ team: 'data', app: 'shop' });
  });

  const by = (manager) => ({ managedFields: [{ manager, operation: 'Update' }] });
  const owner = { apiVersion: 'example.test/v1', kind: 'Shop', name: 'other', uid: '1', controller: true };
  test.for([
    ["its own Helm release's", { annotations: { 'meta.helm.sh/release-name': 'shop' } }, 'shop'],
    ["another Helm release's", { annotations: { 'meta.helm.sh/release-name': 'other' } }, undefined],
    ['on a Job that Argo CD sent without it', { metadata: by('argocd-controller') }, 'shop'],
    ["on an operator's Job", { metadata: { ...by('helm-operator'), ownerReferences: [owner] } }, 'shop'],
    ["on Flux's Job", { metadata: by('kustomize-controller') }, undefined],
  ])('an instance label that is %s', ([, options, expected]) => {
    const instanceOf = (more) => labelsOf(create(aJob({ podLabels, ...options }), more))['app.kubernetes.io/instance'];
    expect([instanceOf({}), instanceOf({ argoCdLabelTracking: true })]).toEqual([expected, undefined]);
  });

  test('a Job that came without any gets job-name', () => {
    expect(labelsOf(create(aJob({ labels: { app: 'shop' } })))).toEqual({
      app: 'shop',
      'job-name': 'migrate',
      'batch.kubernetes.io/job-name': 'migrate',
    });
  });
});

describe('marks', () => {
  const forged = {
    labels: {
      team: 'data',
      'jobgate.dev/version-hash': 'forged',
      'jobgate.dev/ttl-guard': 'true',
      'jobgate.dev/held': 'true',
    },
    annotations: {
      'jobgate.dev/stamp': '{"v":1,"row":3,"sender":"helm","labels":[],"annotations":[]}',
      'jobgate.dev/record': 'uid/run',
      'jobgate.dev/reason': 'x',
    },
  };

  test('cannot be forged on create or on update', () => {
    const honest = create(aJob());
    expect(create(aJob(forged))).toEqual(honest);
    expect(update(honest, aJob(forged))).toEqual(honest);
  });

  test('a hold survives an update, which sets the parallelism to restore', () => {
    const { spec, metadata } = update(create(aJob(), { holdReason: 'to test' }), aJob({ spec: { parallelism: 3 } }));
    expect([spec.parallelism, metadata.annotations['jobgate.dev/held-parallelism']]).toEqual([0, '3']);
  });

  test('the hook annotation comes off when Argo CD takes the Job over', () => {
    const stored = create(aJob());
    const taken = update(stored, {
      ...stored,
      metadata: { ...stored.metadata, annotations: { ...stored.metadata.annotations, ...ARGO_TRACKED } },
    });
    expect(Object.keys(taken.metadata.annotations).sort()).toEqual([
      'argocd.argoproj.io/tracking-id',
      'jobgate.dev/stamp',
    ]);
  });
});

test.for([
  ['a fixed name and no record', {}, false, undefined],
  ['a record', {}, true, 'to compare it with earlier runs'],
  ['a generated name', { metadata: { generateName: 'migrate-' } }, false, 'to claim its version'],
  ['a series', { annotations: { 'jobgate.dev/series': 'db' } }, false, 'to claim its version'],
  ['run: always', { annotations: { 'jobgate.dev/run': 'always' } }, true, undefined],
  ['run: never', { annotations: { 'jobgate.dev/run': 'never' } }, false, 'to complete it without a pod'],
  [
    'a prerequisite',
    { annotations: { 'jobgate.dev/run': 'always', 'jobgate.dev/wait-for': 'job/db' } },
    false,
    'to check its prerequisites',
  ],
])('holding a Job with %s', ([, options, related, reason]) => {
  const answer = admit(plan(aJob(options)), { hasRelatedRun: related });
  expect(answer.outcome === 'hold' ? say(answer, plan(aJob(options))) : undefined).toBe(reason && `held: ${reason}`);
});
