import { describe, expect, test } from 'vitest';
import { ARGO_TRACKED, FINISHED_AT, HELM_RELEASED, helmHook } from '../../fixtures/jobs.js';
import {
  AFTER,
  argoWith,
  BEFORE,
  earlier,
  helmAt,
  identities,
  runOf,
  script,
  verdictOn,
} from '../../fixtures/observation.js';

const hook = (settings = {}, more = {}) => ({
  annotations: helmHook('post-upgrade', settings),
  manager: 'helm',
  ...more,
});
const HOOK = hook();
const ON_CHANGE = { 'jobgate.dev/run': 'on-change' };
const ARGO_HOOK = hook(ARGO_TRACKED, { manager: 'argocd-controller' });

/** The ground of a skip, or else the cause of the verdict, for a Job that has run once before. */
function outcomeOf(options, values = {}, changes = {}, saw = {}) {
  const { ground, outcome, cause } = verdictOn(options, [runOf(options, changes, { saw })], values);
  return outcome === 'skip' ? ground.name : cause;
}

test('a duplicate is skipped, with its ground and how to run it again', () => {
  const run = runOf(HOOK);
  const { name } = run.metadata;
  expect(verdictOn(HOOK, [run]).message).toBe(
    `skipped: same as the run of Job migrate that completed at ${FINISHED_AT} (JobRun ${name}); ground: migration, ` +
      `since its name says "migrate". To run it again: kubectl delete jobrun ${name} -n shop`,
  );
});

test.for([
  ['failed', { outcome: 'Failed' }, {}, 'the last run of this version failed'],
  ['is unfinished and its Job gone', { outcome: 'Running' }, {}, 'the last run of this version did not finish'],
  ['is superseded', { superseded: true }, {}, 'another version started after this one last ran'],
  ['was undone', { undoneBy: 'drop' }, {}, 'the delete or rollback hook drop has run since'],
  [
    'did part of its work',
    { partial: true },
    {},
    'the last run ended early by its successPolicy, or was scaled on the way',
  ],
  [
    'has no context',
    { context: undefined },
    {},
    'jobgate did not see the last run start, so what it started with is not known',
  ],
  ['saw another script', {}, { inputs: script('two') }, 'key run.sh of ConfigMap script changed'],
  ['saw a script that is gone', {}, { inputs: script(undefined, 'Absent') }, 'ConfigMap script was deleted'],
  [
    'cannot be compared',
    {},
    { inputs: script(undefined, 'Unreadable') },
    'jobgate may not read ConfigMap script, so it cannot see a change',
  ],
  [
    'used another key',
    {},
    { inputs: { ...script('one'), keyId: 'new' } },
    "jobgate's digest key is new, so inputs cannot be compared",
  ],
  [
    'had another ServiceAccount',
    {},
    { identities: identities({ serviceAccount: { kind: 'ServiceAccount', name: 'default', uid: 'sa-2' } }) },
    'ServiceAccount default is another object (UID sa-1, now sa-2)',
  ],
  [
    'had no owner',
    {},
    { identities: identities({ owner: { kind: 'App', name: 'shop', uid: 'o' } }) },
    'App shop is another object (UID none, now o)',
  ],
  [
    'is bound to nothing',
    {},
    { identities: identities({ boundTo: [{ kind: 'PersistentVolumeClaim', name: 'data' }] }) },
    'PersistentVolumeClaim data does not exist',
  ],
  [
    'saw another installation',
    {},
    { deploy: helmAt(2, { installedAt: 'second' }) },
    'helm/shop is not the installation that the last run saw',
  ],
  [
    'saw another release',
    {},
    { deploy: helmAt(2, { release: 'helm/blog' }) },
    'helm/blog is not the installation that the last run saw',
  ],
  ['has lost its record', {}, { deploy: undefined }, "Helm's release Secret is gone or cannot be read"],
])('a Job runs again if its run %s', ([, changes, values, detail]) => {
  expect(verdictOn(HOOK, [runOf(HOOK, changes)], values)).toMatchObject({
    outcome: 'run',
    message: `ran again: ${detail}`,
  });
});

test('a Job runs again if its run may have written its script', () => {
  expect(verdictOn(HOOK, [runOf(HOOK, {}, { saw: { inputs: script('one', 'Unsettled') } })]).message).toBe(
    'ran again: ConfigMap script was written while the last run was under way',
  );
});

test('a run without a context justifies a rejection, unless an input was written after it started', () => {
  const runs = [runOf({}, { context: undefined })];
  const after = (ms) => verdictOn({}, runs, { inputs: { ...script('one'), writtenMs: Date.parse(FINISHED_AT) + ms } });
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

describe('the ground', () => {
  const flush = (settings = {}, more = {}) => hook(settings, { name: 'flush', ...more });
  const byOperator = flush({}, { manager: 'helm-operator' });
  const ordinary = (annotations, manager) => ({ name: 'migrate-and-flush', annotations, manager });
  const ofArgo = (settings = {}) =>
    ordinary(
      { 'argocd.argoproj.io/tracking-id': 'shop:batch/Job:shop/migrate-and-flush', ...settings },
      'argocd-controller',
    );
  const untied = { forgetWith: undefined };

  test.for([
    ['a migration', HOOK, {}, 'migration'],
    ['a migration on a tag that moves', hook({}, { image: 'shop:latest' }), {}, 'Deploy'],
    [
      'a migration by the name of its release alone',
      hook({}, { name: 'schema-store-ping' }),
      { deploy: helmAt(2, { release: 'helm/schema-store' }) },
      'Deploy',
    ],
    ['any other hook', flush(), {}, 'Deploy'],
    ['a hook that sets run', flush(ON_CHANGE), {}, 'setting'],
    ['a hook that sets version', flush({ 'jobgate.dev/version': '1' }), {}, 'setting'],
    ['a hook that sets only its series', flush({ 'jobgate.dev/series': 'flush' }), {}, 'Deploy'],
    ['any hook without detectRepairs', flush({}, { detectRepairs: false }), {}, 'setting'],
    ["an operator's idle upgrade", byOperator, {}, 'repeat'],
    ["an operator's upgrade with other values", byOperator, { deploy: helmAt(2, { digest: 'b' }) }, 'Deploy'],
    [
      "an operator's retry of a failed upgrade",
      byOperator,
      { deploy: helmAt(2, { earlier: [earlier(1, { status: 'failed' })] }) },
      'Deploy',
    ],
    ['a hook after one that ran', byOperator, { deploy: helmAt(2, { jobThatRan: 'close' }) }, 'Deploy'],
    ["Helm's ordinary Job with a TTL", ordinary(HELM_RELEASED, 'helm'), {}, 'Deploy'],
    [
      'drift correction',
      ordinary(HELM_RELEASED, 'helm-controller'),
      { deploy: helmAt(1, { operation: 'none' }) },
      'repeat',
    ],
    ['self-heal', ofArgo(), {}, 'repeat'],
    ['self-heal under on-deploy', ofArgo({ 'jobgate.dev/run': 'on-deploy' }), {}, 'repeat'],
    [
      'a new commit under on-deploy',
      ofArgo({ 'jobgate.dev/run': 'on-deploy' }),
      { deploy: argoWith('web-1', 'revision:b') },
      'Deploy',
    ],
    [
      'an unknown commit under on-deploy',
      ofArgo({ 'jobgate.dev/run': 'on-deploy' }),
      { deploy: argoWith('web-1') },
      'Deploy',
    ],
  ])('of %s', ([, options, values, expected]) => {
    const saw =
      values.deploy?.release === 'helm/schema-store' ? { deploy: helmAt(1, { release: 'helm/schema-store' }) } : {};
    expect(outcomeOf(options, values, untied, saw)).toBe(expected);
  });

  test('that is missing is named, with the annotation that gives one', () => {
    expect(verdictOn(byOperator, [runOf(byOperator)], { deploy: helmAt(2, { jobThatRan: 'close' }) }).message).toBe(
      'ran: it runs on every deploy, since it is not plainly a migration, and Job close has run in this revision. ' +
        'To skip it when it is unchanged, set jobgate.dev/run: on-change',
    );
  });
});

describe('the installation', () => {
  const none = { deploy: undefined };

  test.for([
    [HOOK, 'NoRecord'],
    [hook({}, { detectRepairs: false }), 'NoRecord'],
    [hook(ON_CHANGE), 'setting'],
    [hook({ 'jobgate.dev/version': '1' }), 'setting'],
  ])("without Helm's record, %j gets %s", ([options, expected]) => {
    expect(outcomeOf(options, none, {}, none)).toBe(expected);
  });

  test.for([
    ['web-1', 'web-1', 'migration'],
    ['web-1', 'web-2', 'Reinstalled'],
    [undefined, undefined, 'NoWitness'],
  ])('under Argo CD, with the witness %s and then %s', ([then, now, expected]) => {
    expect(outcomeOf(ARGO_HOOK, { deploy: argoWith(now) }, {}, { deploy: argoWith(then) })).toBe(expected);
  });

  test("a run from before Helm's record was read counts if a revision of this installation is as old", () => {
    expect(outcomeOf(HOOK, {}, {}, none)).toBe('migration');
    const younger = { ...earlier(1), createdMs: Date.parse(AFTER) };
    expect(outcomeOf(HOOK, { deploy: helmAt(2, { earlier: [younger] }) }, {}, none)).toBe('Reinstalled');
    expect(outcomeOf(HOOK, { deploy: helmAt(2, { installedAt: 'second' }) }, {}, none)).toBe('Reinstalled');
  });
});

describe("Helm's revisions", () => {
  const between = (...revisions) => ({ deploy: helmAt(3, { earlier: [...revisions, earlier(1)] }) });

  test.for([
    ['the same', between(earlier(2)), 'migration'],
    ['a rollback', between(earlier(2, { isRollback: true })), 'OtherRevision'],
    ['another upgrade', between(earlier(2, { digest: 'b' })), 'OtherRevision'],
    ['pruned', between(), 'OtherRevision'],
    ['uninstalled', between(earlier(2, { status: 'uninstalled' })), 'Reinstalled'],
  ])('one in between that is %s', ([, values, expected]) => {
    expect(outcomeOf(HOOK, values)).toBe(expected);
  });

  test('mean nothing under run: once, or while the Job that ran is still there', () => {
    const rolledBack = between(earlier(2, { isRollback: true }));
    expect(outcomeOf(hook({ 'jobgate.dev/run': 'once' }), rolledBack)).toBe('setting');
    expect(outcomeOf(HOOK, rolledBack, { job: { name: 'migrate', uid: 'new' } })).toBe('migration');
  });

  test('a hook that comes twice in one goes the second time as it did the first', () => {
    const twice = hook({ 'helm.sh/hook': 'pre-upgrade,post-upgrade' });
    const { context } = runOf(twice).spec;
    const marked = (skipped) => ({ context: { ...context, release: { ...context.release, revision: 2, skipped } } });
    expect([undefined, true].map((skipped) => outcomeOf(twice, {}, marked(skipped)))).toEqual(['Deploy', 'migration']);
  });

  test('a rollback skips an ordinary migration, unless a revision since is unknown or was an uninstall', () => {
    const ordinary = { annotations: HELM_RELEASED, manager: 'helm' };
    const rollingBack = (...revisions) =>
      outcomeOf(
        ordinary,
        { deploy: helmAt(3, { operation: 'rollback', earlier: revisions }) },
        { superseded: true, forgetWith: undefined },
      );
    expect(rollingBack(earlier(2, { digest: 'b' }), earlier(1))).toBe('migration');
    expect(rollingBack(earlier(1))).toBe('Superseded');
    expect(rollingBack(earlier(2, { status: 'uninstalled' }), earlier(1))).toBe('Reinstalled');
  });
});

describe('a time that jobgate did not see', () => {
  test.for([
    [BEFORE, 'migration'],
    [FINISHED_AT, 'Unseen'],
    [AFTER, 'Unseen'],
  ])('until %s', ([lastGap, expected]) => {
    expect(outcomeOf(ARGO_HOOK, { lastGap })).toBe(expected);
  });

  test("is covered by Helm's revisions, and means nothing under run: once", () => {
    expect(outcomeOf(HOOK, { lastGap: AFTER })).toBe('migration');
    expect(outcomeOf({}, { lastGap: AFTER })).toBe('Duplicate');
  });
});

describe("a database's storage", () => {
  const database = (createdAt, { onClaims = true, resourceVersion = '5' } = {}) => ({
    databases: [
      {
        workload: 'statefulset/db',
        onClaims,
        storage: createdAt && { kind: 'Pod', name: 'db-0', createdAt, resourceVersion },
      },
    ],
  });

  test.for([
    ['is older', HOOK, database(BEFORE), 'migration'],
    ['is younger', HOOK, database(AFTER), 'NewStorage'],
    ['is missing', HOOK, database(undefined), 'NewStorage'],
    ['was written in the same second, before the end', HOOK, database(FINISHED_AT), 'migration'],
    [
      'was written in the same second, after the end',
      HOOK,
      database(FINISHED_AT, { resourceVersion: '10' }),
      'NewStorage',
    ],
    ['is younger than a direct Job', {}, database(AFTER), 'NewStorage'],
    ['is younger, under bound-to', hook({ 'jobgate.dev/bound-to': 'pvc/data' }), database(AFTER), 'migration'],
    ['is a younger claim, under once-ever', hook({ 'jobgate.dev/run': 'once-ever' }), database(AFTER), 'NewStorage'],
    [
      'is a younger pod, under once-ever',
      hook({ 'jobgate.dev/run': 'once-ever' }),
      database(AFTER, { onClaims: false }),
      'setting',
    ],
  ])('%s', ([, options, values, expected]) => {
    expect(outcomeOf(options, values, { finishedVersion: '9' })).toBe(expected);
  });
});

test("a deployer's ordinary Job runs again once its finished Job is deleted, unless run was set", () => {
  const ordinary = { annotations: HELM_RELEASED };
  expect(outcomeOf(ordinary)).toBe('Forgotten');
  expect(outcomeOf(ordinary, { jobs: { old: 'idle' } })).toBe('migration');
  expect(outcomeOf({ annotations: { ...HELM_RELEASED, ...ON_CHANGE } })).toBe('setting');
});

describe('claims', () => {
  const claimBy = (uid, name) => runOf({ name }, { outcome: 'Running' }, { uid });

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

describe('prerequisites', () => {
  const waits = { 'jobgate.dev/wait-for': 'job/db', 'jobgate.dev/wait-timeout': '90s' };
  const missing = [{ kind: 'job', name: 'db', state: 'NotFound' }];

  test('a duplicate waits for them, and fails no earlier than the timeout', () => {
    const after = (ms) =>
      verdictOn(hook(waits), [runOf(hook(waits))], {}, { missing, nowMs: Date.parse(FINISHED_AT) + ms }).message;
    expect([after(90_999), after(91_000)]).toEqual([
      'waiting for job/db (not found)',
      'failed: after 90s, still waiting for job/db (not found)',
    ]);
  });

  test('a rejection does not', () => {
    expect(verdictOn({ annotations: waits }, [runOf({ annotations: waits })], {}, { missing }).outcome).toBe('reject');
  });
});
