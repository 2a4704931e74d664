import { describe, expect, test } from 'vitest';
import { createDigester } from '../../../src/rules/job/inputs.js';
import { planJob } from '../../../src/rules/plan/plan.js';
import { startedRun, withSpec } from '../../../src/rules/runs/job-run.js';
import { digestParts } from '../../../src/rules/runs/parts.js';
import { decide } from '../../../src/rules/questions/decide.js';
import { say } from '../../../src/rules/verdict/say.js';
import { aJob, FINISHED_AT, HELM_RELEASED, helmHook } from '../../fixtures/jobs.js';

const digester = createDigester(Buffer.from('key'));
const planOf = (options, uid = 'new') =>
  planJob(aJob({ ...options, metadata: { uid, creationTimestamp: FINISHED_AT } }), { policies: [] });
const HOOK = { annotations: helmHook('post-upgrade') };
const hookWith = (settings) => ({ annotations: { ...HOOK.annotations, ...settings } });

const installation = (uid, id = 'helm/shop') => ({
  identified: true,
  releases: [{ id, witnesses: uid ? [{ kind: 'Service', name: 'web', uid, createdAt: FINISHED_AT }] : [] }],
});
const script = (digest, state = 'Present') => [
  { kind: 'ConfigMap', name: 'script', state, digests: digest && { 'run.sh': digest } },
];
const CONTEXT = {
  keyId: digester.keyId,
  serviceAccount: { kind: 'ServiceAccount', name: 'default', uid: 'sa-1' },
  inputs: script('one'),
  installation: installation('web-1'),
};

function runOf(options, changes = {}, uid = 'old') {
  const plan = planOf(options, uid);
  const start = { startedAt: FINISHED_AT, reason: '', context: CONTEXT, parts: digestParts(plan, 'shop', digester) };
  return withSpec(startedRun(plan, 'shop', start, []), { outcome: 'Complete', finishedAt: FINISHED_AT, ...changes });
}

function verdictOn(options, runs, { context = {}, jobs = {}, ...rest } = {}) {
  const plan = planOf(options);
  const evidence = {
    runs,
    jobs: new Map(Object.entries(jobs)),
    context: { ...CONTEXT, ...context },
    missing: [],
    nowMs: Date.parse(FINISHED_AT),
    ...rest,
  };
  const verdict = decide(plan, { ...evidence, parts: digestParts(plan, 'shop', digester) });
  return { ...verdict, message: say(verdict, plan) };
}

test('a duplicate in the same context is skipped, and told how to run again', () => {
  const run = runOf(HOOK);
  const { name } = run.metadata;
  expect(verdictOn(HOOK, [run])).toMatchObject({
    outcome: 'skip',
    message: `skipped: same as the run of Job migrate that completed at ${FINISHED_AT} (JobRun ${name}). To run it again: kubectl delete jobrun ${name} -n shop`,
  });
});

test.for([
  ['failed', { outcome: 'Failed' }, {}, 'the last run of this version failed'],
  ['is unfinished and its Job gone', { outcome: 'Running' }, {}, 'the last run of this version did not finish'],
  ['is superseded', { superseded: true }, {}, 'another version started after this one last ran'],
  ['was undone', { undoneBy: 'drop' }, {}, 'the delete or rollback hook drop has run since'],
  ['has no context', { context: undefined }, {}, 'jobgate did not see the last run start, so its context is not known'],
  ['saw another script', {}, { inputs: script('two') }, 'key run.sh of ConfigMap script changed'],
  ['saw a script that is gone', {}, { inputs: script(undefined, 'Absent') }, 'ConfigMap script was deleted'],
  [
    'may have written its script',
    { context: { ...CONTEXT, inputs: script('one', 'Unsettled') } },
    {},
    'ConfigMap script was written while the last run was under way',
  ],
  [
    'cannot be compared',
    {},
    { inputs: script(undefined, 'Unreadable') },
    'jobgate may not read ConfigMap script, so it cannot see a change',
  ],
  ['used another key', {}, { keyId: 'new' }, "jobgate's digest key is new, so inputs cannot be compared"],
  [
    'had another ServiceAccount',
    {},
    { serviceAccount: { ...CONTEXT.serviceAccount, uid: 'sa-2' } },
    'ServiceAccount default is another object (UID sa-1, now sa-2)',
  ],
  [
    'had no owner',
    {},
    { owner: { kind: 'App', name: 'shop', uid: 'o' } },
    'App shop is another object (UID none, now o)',
  ],
  [
    'is bound to nothing',
    {},
    { boundTo: [{ kind: 'PersistentVolumeClaim', name: 'data' }] },
    'PersistentVolumeClaim data does not exist',
  ],
  [
    'saw another installation',
    {},
    { installation: installation('web-2') },
    'helm/shop is not the installation that the last run saw',
  ],
  [
    'saw another release',
    {},
    { installation: installation('web-1', 'helm/blog') },
    'helm/blog is not the installation that the last run saw',
  ],
])('a Job runs again if its run %s', ([, changes, context, detail]) => {
  expect(verdictOn(HOOK, [runOf(HOOK, changes)], { context })).toMatchObject({
    outcome: 'run',
    message: `ran again: ${detail}`,
  });
});

test('a run without a context justifies a rejection, unless an input was written after it started', () => {
  const runs = [runOf({}, { context: undefined })];
  const after = (ms) => verdictOn({}, runs, { inputsWrittenMs: Date.parse(FINISHED_AT) + ms });
  expect([-1000, 0, 1000, Infinity].map((ms) => after(ms).outcome)).toEqual(['reject', 'reject', 'run', 'run']);
  expect(after(1000).cause).toBe('UnknownContext');
});

test('of two versions that started at once, neither is the latest', () => {
  expect(verdictOn(HOOK, [runOf(HOOK), runOf({ ...HOOK, image: 'shop:2' })]).cause).toBe('Superseded');
});

test('a new version is told what differs, without values', () => {
  const withPassword = (value, image) => ({ ...HOOK, image, container: { env: [{ name: 'PASSWORD', value }] } });
  expect(verdictOn(withPassword('b', 'shop:2'), [runOf(withPassword('a', 'shop:1'))]).message).toBe(
    'ran: new version: image of container main changed, env PASSWORD of container main changed',
  );
});

test.for([
  [HOOK, 'run'],
  [hookWith({ 'jobgate.dev/run': 'on-change' }), 'skip'],
  [hookWith({ 'jobgate.dev/version': '1' }), 'skip'],
  [hookWith({ 'jobgate.dev/run': 'on-change', 'helm.sh/hook': 'pre-install,pre-upgrade' }), 'run'],
])('with no witness, %j gets %s', ([options, kind]) => {
  const context = { ...CONTEXT, installation: installation(undefined) };
  expect(verdictOn(options, [runOf(options, { context })], { context }).outcome).toBe(kind);
});

test("a deployer's ordinary Job runs again once its finished Job is deleted, unless run was set", () => {
  const ordinary = { annotations: HELM_RELEASED };
  const explicit = { annotations: { ...HELM_RELEASED, 'jobgate.dev/run': 'on-change' } };
  expect(verdictOn(ordinary, [runOf(ordinary)]).cause).toBe('Forgotten');
  expect(verdictOn(ordinary, [runOf(ordinary)], { jobs: { old: 'idle' } }).outcome).toBe('skip');
  expect(verdictOn(explicit, [runOf(explicit)]).outcome).toBe('skip');
});

describe('claims', () => {
  const claimBy = (uid, name) => runOf({ name }, { outcome: 'Running' }, uid);

  test('a duplicate waits for a live claimant, not for a suspended one', () => {
    expect(verdictOn({}, [claimBy('old')], { jobs: { old: 'running' } }).message).toBe(
      'waiting for Job migrate, which is running the same version',
    );
    expect(verdictOn({}, [claimBy('old')], { jobs: { old: 'idle' } }).outcome).toBe('run');
  });

  test.for([
    ['aaa', true],
    ['zzz', false],
  ])('seeing the claim of held Job %s of another series, it withdraws its own: %s', ([uid, withdraws]) => {
    const own = claimBy('new');
    expect(verdictOn({}, [own, claimBy(uid, 'other')], { jobs: { new: 'held', [uid]: 'held' } })).toMatchObject({
      outcome: 'wait',
      withdraw: withdraws ? own : undefined,
    });
  });
});

test('a duplicate waits for its prerequisites, and fails no earlier than the timeout', () => {
  const options = hookWith({ 'jobgate.dev/wait-for': 'job/db', 'jobgate.dev/wait-timeout': '90s' });
  const after = (ms) =>
    verdictOn(options, [runOf(options)], {
      missing: [{ kind: 'job', name: 'db', state: 'not found' }],
      nowMs: Date.parse(FINISHED_AT) + ms,
    }).message;
  expect([after(90_999), after(91_000)]).toEqual([
    'waiting for job/db (not found)',
    'failed: after 90s, still waiting for job/db (not found)',
  ]);
});
