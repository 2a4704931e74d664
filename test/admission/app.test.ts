import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import supertest from 'supertest';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { buildApp } from '../../src/admission/app.js';
import { createMemoryLedger } from '../../src/cluster/ledger/memory-ledger.js';
import { createLocalGate } from '../../src/controller/local-gate.js';
import { createDecisionReporter } from '../../src/runtime/decisions.js';
import { createMetrics } from '../../src/runtime/metrics.js';
import { localCertificates } from '../../src/tls/local.js';
import {
  aJob,
  ARGO_TRACKED,
  aReview,
  finished,
  FINISHED_AT,
  HELM_RELEASED,
  helmHook,
  ownedBy,
  patched,
} from '../fixtures/jobs.js';

let directory, tls, ca;
beforeAll(async () => {
  directory = mkdtempSync(join(tmpdir(), 'jobgate-app-'));
  const source = await localCertificates({ directory, log: pino({ level: 'silent' }) });
  [tls, ca] = [source.current(), readFileSync(join(directory, 'ca.crt'))];
  source.stop();
});
afterAll(() => rmSync(directory, { recursive: true }));

async function start({ ledger = createMemoryLedger() } = {}) {
  const lines = [];
  const log = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
  const metrics = createMetrics();
  const gate = createLocalGate({ ledger, log, nowMs: Date.now });
  const app = buildApp({ gate, log, metrics, tls, report: createDecisionReporter(log, metrics) });
  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => app.close());
  const post = (path) => supertest(url).post(path).ca(ca);
  const ask = async (path, review) => (await post(path).send(review).expect(200)).body.response;
  const mutate = async (review) => {
    const { patch, ...response } = await ask('/mutate', review);
    const operations = patch ? JSON.parse(Buffer.from(patch, 'base64').toString()) : [];
    return { ...response, operations, job: patched(review.request.object, operations) };
  };
  const admit = async (job, fieldManager) => {
    const { job: object } = await mutate(aReview('CREATE', { object: job, fieldManager }));
    return { ...(await ask('/validate', aReview('CREATE', { object, fieldManager }))), job: object };
  };
  const finish = (job, type, options) =>
    ask('/validate', aReview('DELETE', { oldObject: finished(job, type, options) }));
  return { post, ask, mutate, admit, finish, lines, metrics };
}

const POST_SYNC = {
  'argocd.argoproj.io/hook': 'PostSync',
  'argocd.argoproj.io/hook-delete-policy': 'BeforeHookCreation',
};

describe('the table of defaults', () => {
  test.for([
    ['of a CronJob', aJob({ metadata: ownedBy('CronJob') })],
    ['made from a CronJob', aJob({ annotations: { 'cronjob.kubernetes.io/instantiate': 'manual' } })],
    ['of another manager', aJob({ spec: { managedBy: 'example.com/queue' } })],
    ['of Kueue', aJob({ labels: { 'kueue.x-k8s.io/queue-name': 'batch' } })],
    [
      "of a controller that copies its parent's annotations",
      aJob({ metadata: ownedBy('Database'), annotations: { ...HELM_RELEASED, ...ARGO_TRACKED } }),
    ],
  ])('a Job %s is untouched and never a duplicate', async ([, job]) => {
    const { mutate, admit, finish } = await start();
    expect((await mutate(aReview('CREATE', { object: job }))).operations).toEqual([]);
    await finish(job);
    expect((await admit(job)).allowed).toBe(true);
  });

  const hookPolicy = {
    'helm.sh/hook-weight': '-5',
    'helm.sh/hook-delete-policy': 'hook-succeeded, before-hook-creation',
  };
  const preSync = {
    'argocd.argoproj.io/hook': 'PreSync',
    'argocd.argoproj.io/hook-delete-policy': 'BeforeHookCreation,HookSucceeded',
    'argocd.argoproj.io/sync-wave': '-5',
  };
  test.for([
    ['a test hook', { annotations: helmHook('test') }, 'helm', { row: 2, ttl: 60, added: {}, repeats: true }],
    [
      'a hook with a rollback event',
      { annotations: helmHook('pre-upgrade,pre-rollback') },
      'helm',
      { row: 2, ttl: 60, added: {}, repeats: true },
    ],
    [
      'a delete hook under Argo CD',
      { annotations: { ...helmHook('pre-delete'), ...ARGO_TRACKED } },
      undefined,
      { row: 2, ttl: 60, added: {}, repeats: true },
    ],
    [
      'an install-only hook from Helm',
      { annotations: helmHook('post-install') },
      'helm',
      { row: 2, ttl: 60, added: {}, repeats: true },
    ],
    [
      'an Argo CD hook',
      { annotations: { 'argocd.argoproj.io/hook': 'PreSync' } },
      'argocd-controller',
      { row: 2, ttl: 60, added: {}, repeats: true },
    ],
    ['a Helm hook', { annotations: helmHook('post-install, post-upgrade') }, 'helm', { row: 3, added: POST_SYNC }],
    [
      'a Helm hook with a weight and policies',
      { annotations: helmHook('pre-upgrade', hookPolicy) },
      'helm',
      { row: 3, added: preSync },
    ],
    [
      'an install-only hook under Argo CD',
      { annotations: { ...helmHook('post-install'), ...ARGO_TRACKED } },
      undefined,
      { row: 3, added: POST_SYNC },
    ],
    [
      "an operator's hook",
      { annotations: helmHook('post-upgrade'), metadata: ownedBy('App') },
      undefined,
      { row: 3, added: POST_SYNC },
    ],
    [
      'a hook with a floating tag',
      { annotations: helmHook('post-upgrade'), image: 'shop:latest' },
      'helm',
      { row: 3, ttl: 60, added: POST_SYNC, repeats: true },
    ],
    ["Argo CD's Job", { annotations: ARGO_TRACKED }, undefined, { row: 4, ttl: 60, guarded: true, added: {} }],
    ["Argo CD's Job, tracked by label", {}, 'argocd-controller', { row: 4, ttl: 60, guarded: true, added: {} }],
    [
      "Argo CD's Job with no tag",
      { annotations: ARGO_TRACKED, image: 'localhost:5000/shop' },
      undefined,
      { row: 4, ttl: 60, guarded: true, added: {}, repeats: true },
    ],
    ["Helm's Job", { annotations: HELM_RELEASED }, 'helm', { row: 5, added: POST_SYNC }],
    ["an operator's Job", { metadata: ownedBy('App') }, 'helm-operator', { row: 5, added: POST_SYNC }],
    [
      "Flux's Job with a floating tag",
      { image: 'shop:latest-alpine' },
      'kustomize-controller',
      { row: 5, added: POST_SYNC, repeats: true },
    ],
    ["kubectl's Job", {}, 'kubectl-create', { row: 6, added: POST_SYNC }],
    ["kubectl's Job with a floating tag", { image: 'shop' }, 'kubectl-create', { row: 6, added: POST_SYNC }],
    [
      'a rendered chart sent by kubectl',
      { labels: { 'app.kubernetes.io/managed-by': 'Helm' } },
      'kubectl',
      { row: 6, added: POST_SYNC },
    ],
  ])('%s', async ([, options, fieldManager, expected]) => {
    const { admit, finish } = await start();
    const sent = aJob(options);
    const { allowed, job } = await admit(sent, fieldManager);
    const { 'jobgate.dev/stamp': stamp, ...annotations } = job.metadata.annotations;
    expect(allowed).toBe(true);
    expect(JSON.parse(stamp).row).toBe(expected.row);
    expect(annotations).toEqual({ ...sent.metadata.annotations, ...expected.added });
    expect(job.metadata.labels).toEqual({
      ...sent.metadata.labels,
      app: 'shop',
      'jobgate.dev/version-hash': expect.stringMatching(/^[0-9a-f]{40}$/),
      ...(expected.guarded && { 'jobgate.dev/ttl-guard': 'true' }),
    });
    expect(job.spec).toEqual({ ...sent.spec, ttlSecondsAfterFinished: expected.ttl });
    await finish(job);
    expect((await admit(sent, fieldManager)).allowed).toBe(expected.repeats ?? false);
  });
});

describe('a sequence', () => {
  test('mutate, complete, duplicate, 403', async () => {
    const { admit, mutate, lines } = await start();
    const { job } = await admit(aJob());
    await mutate(aReview('UPDATE', { object: finished(job), oldObject: job }));
    const { allowed, status, uid } = await admit(aJob({ name: 'other' }));
    expect({ allowed, status, uid }).toEqual({
      uid: 'review-1',
      allowed: false,
      status: {
        code: 403,
        reason: 'Forbidden',
        message: expect.stringMatching(
          `^rejected: duplicate of the run of Job migrate that completed at ${FINISHED_AT} \\(JobRun (migrate-[0-9a-f]{16})\\)\\. ` +
            'A new value of the annotation jobgate.dev/rerun asks for one more run, and jobgate.dev/on-duplicate: skip completes a duplicate without an error. ' +
            'To run it again: restart jobgate, which keeps its runs in memory. In a cluster: kubectl delete jobrun \\1 -n shop$',
        ),
      },
    });
    expect((await admit(aJob({ image: 'shop:1.1.0' }))).allowed).toBe(true);
    expect(lines.filter(({ stage }) => stage === 'validate').map(({ job, verdict }) => `${job} ${verdict}`)).toEqual([
      'migrate run',
      'other reject',
      'migrate run',
    ]);
  });

  test('failed runs, skips, dry runs and other namespaces do not count', async () => {
    const { admit, finish, ask } = await start();
    await finish(aJob(), 'Failed');
    await finish(aJob(), 'Complete', { uid: 'uid-2', reason: 'AlreadyCompleted' });
    await ask('/validate', aReview('DELETE', { oldObject: finished(aJob()), dryRun: true }));
    await ask('/validate', aReview('DELETE', { oldObject: finished(aJob()), namespace: 'elsewhere' }));
    expect((await admit(aJob())).allowed).toBe(true);
  });

  test.for([
    ['on-change', true],
    ['once', false],
  ])('with run: %s, going back to A after B failed is admitted: %s', async ([run, admitted]) => {
    const { admit, finish } = await start();
    const version = (image) => aJob({ image, annotations: { 'jobgate.dev/run': run } });
    await finish(version('shop:a'));
    expect((await admit(version('shop:a'))).allowed).toBe(false);
    await finish(version('shop:b'), 'Failed', { uid: 'uid-2' });
    expect((await admit(version('shop:a'))).allowed).toBe(admitted);
  });

  test('a bad setting is refused, but not when it was already stored', async () => {
    const { ask } = await start();
    const bad = aJob({ annotations: { 'jobgate.dev/ttl': 'never' } });
    const status = {
      code: 400,
      reason: 'BadRequest',
      message: 'jobgate.dev/ttl: "never" is not valid. Use one of remove, guard, keep',
    };
    expect((await ask('/mutate', aReview('CREATE', { object: bad }))).status).toEqual(status);
    expect((await ask('/mutate', aReview('UPDATE', { object: bad, oldObject: aJob() }))).status).toEqual(status);
    expect((await ask('/mutate', aReview('UPDATE', { object: bad, oldObject: bad }))).allowed).toBe(true);
  });
});

describe('bad input', () => {
  const review = aReview('CREATE', { object: aJob() });
  const changed = (request) => JSON.stringify({ ...review, request: { ...review.request, ...request } });
  test.for([
    [
      'malformed JSON',
      '{"password": "hunter2" x',
      400,
      'the body is not valid JSON (at position 23). Send an AdmissionReview',
    ],
    ['an empty body', '', 400, 'the body is not valid JSON. Send an AdmissionReview'],
    ['a list', '[]', 400, 'the body must be an object of kind AdmissionReview'],
    [
      'another version',
      JSON.stringify({ ...review, apiVersion: 'admission.k8s.io/v1beta1' }),
      400,
      'apiVersion "admission.k8s.io/v1beta1" is not supported. Send admission.k8s.io/v1',
    ],
    [
      'no uid',
      changed({ uid: undefined }),
      400,
      'request.uid is missing. Send any unique text, and the response will repeat it',
    ],
    ['no operation', changed({ operation: undefined }), 400, 'request.operation must be CREATE, UPDATE or DELETE'],
    ['no object', changed({ object: null }), 400, 'request.object is not a Job: it is missing'],
    [
      'no template',
      changed({ object: { metadata: {}, spec: {} } }),
      400,
      'request.object is not a Job: spec.template must be an object',
    ],
    [
      'a label that is a number',
      changed({ object: aJob({ labels: { 'a/b': 1 } }) }),
      400,
      'request.object is not a Job: metadata.labels["a/b"] must be a string (quote it)',
    ],
    ['deep nesting', '['.repeat(3_000_000), 400, 'the body is nested more than 100 levels deep, which no Job is'],
  ])('%s', async ([, body, status, message]) => {
    const { post } = await start();
    for (const path of ['/mutate', '/validate']) await post(path).type('json').send(body).expect(status, { message });
  });

  test('a wrong content type, and a wrong path', async () => {
    const { post } = await start();
    await post('/mutate')
      .type('text')
      .send(JSON.stringify(review))
      .expect(415, { message: 'the content type must be application/json' });
    await post('/trusted/anything').send(review).expect(404);
  });

  test('a body of 7 MiB is answered, brackets in its texts and all, and a larger one is refused by its length', async () => {
    const { post } = await start();
    const sized = (padding) => changed({ object: aJob({ container: { args: [`\\"${'['.repeat(padding)}`] } }) });
    const body = sized(7 * 2 ** 20 - sized(0).length);
    expect((await post('/mutate').type('json').send(body).expect(200)).body.response.status.message).toContain(
      'the Job is larger than 1 MiB',
    );
    await post('/mutate')
      .type('json')
      .set('content-length', String(body.length + 1))
      .send('{')
      .expect(413, { message: 'the body is larger than 7 MiB, which no review of a Job is' });
  });

  test('a review of another resource is allowed untouched', async () => {
    const { ask } = await start();
    const pod = aReview('CREATE', { kind: { group: '', version: 'v1', kind: 'Pod' }, object: { spec: 1 } });
    for (const path of ['/mutate', '/validate', '/audit'])
      expect(await ask(path, pod)).toEqual({ uid: 'review-1', allowed: true });
  });

  test.for([
    ['fails', () => Promise.reject(new Error('etcd is away')), 'etcd is away'],
    ['hangs', () => new Promise(() => {}), 'no verdict within 800 ms'],
  ])('a ledger that %s is an HTTP 500, never a denial', async ([, ofSeries, cause]) => {
    const { post, lines, metrics } = await start({ ledger: { ...createMemoryLedger(), ofSeries } });
    await post('/validate?timeout=1s').send(review).expect(500);
    expect(lines.at(-1)).toMatchObject({ route: 'validate', cause });
    expect(await metrics.registry.metrics()).toContain('jobgate_admission_errors_total{route="validate"} 1');
  });
});
