import { describe, expect, test } from 'vitest';
import { planJob } from '../../../src/rules/plan/plan.js';
import { renewedContext } from '../../../src/rules/runs/context.js';
import { startedRun, withSpec } from '../../../src/rules/runs/job-run.js';
import { objectionsTo } from '../../../src/rules/checks/checks.js';
import { aJob, ARGO_TRACKED, FINISHED_AT, helmHook, ownedBy } from '../../fixtures/jobs.js';

const [BEFORE, AFTER] = ['2026-01-15T09:29:59Z', '2026-01-15T09:30:01Z'];
const REPAIR = [{ name: 'writes-to-api', evidence: 'its ServiceAccount may create Secrets' }];

const planOf = (annotations, fieldManager, metadata = {}) =>
  planJob(aJob({ annotations, metadata: { uid: 'new', ...metadata } }), { policies: [], fieldManager });
const byHelm = (settings = {}) => planOf(helmHook('post-upgrade', settings), 'helm');
const byOperator = (events = 'post-upgrade') => planOf(helmHook(events), 'helm-operator', ownedBy('Shop'));
const byArgo = planOf({ ...ARGO_TRACKED, 'jobgate.dev/run': 'on-deploy' }, 'argocd-controller');

const installation = (...witnesses) => ({ identified: true, releases: [{ id: 'helm/shop', witnesses }] });
const web = (uid, createdAt = BEFORE) => ({ kind: 'Service', name: 'web', uid, createdAt });
const witnessed = (more = {}) => ({ installation: installation(web('web-1')), ...more });
const recorded = (revision, more = {}) => ({
  installation: installation(),
  release: { installedAt: 'first', revision, digest: 'a', ...more },
});

/** Each objection to a run of the same Job that had the context `then`, as `cause certainty`. */
function objections(plan, then, now, facts = {}, changes = {}) {
  const started = startedRun(plan, 'shop', { startedAt: FINISHED_AT, reason: '', context: then }, []);
  const run = withSpec(started, { outcome: 'Complete', job: { name: 'migrate', uid: 'old' }, ...changes });
  return objectionsTo(run, { plan, runs: [run], context: now, ...facts }).map(
    ({ cause, certainty }) => `${cause} ${certainty}`,
  );
}

describe('a deploy', () => {
  const same = { history: { digest: 'a' } };

  test("is anything that Helm's command line sends, but only a sign makes that matter", () => {
    expect(objections(byHelm(), recorded(1), recorded(2), same)).toEqual([]);
    expect(objections(byHelm(), recorded(1), recorded(2), { ...same, signs: REPAIR })).toEqual(['Deploy changed']);
  });

  test.for([
    ['the same chart and values', recorded(2), same, []],
    ['other values', recorded(2, { digest: 'b' }), same, ['Deploy changed']],
    ['no history to compare with', recorded(2), {}, ['Deploy doubt']],
  ])("an operator's upgrade with %s", ([, now, facts, expected]) => {
    expect(objections(byOperator(), recorded(1), now, { ...facts, signs: REPAIR })).toEqual(expected);
  });

  test('a hook that comes twice in a revision goes the second time as it did the first', () => {
    const plan = byOperator('pre-upgrade,post-upgrade');
    expect(objections(plan, recorded(2), recorded(2), same)).toEqual(['Deploy changed']);
    expect(objections(plan, renewedContext(recorded(1), recorded(2)), recorded(2), same)).toEqual([]);
    const unrecorded = witnessed({ deploy: 'images:a' });
    expect(objections(plan, unrecorded, unrecorded)).toEqual(['Deploy doubt']);
  });

  test.for([
    ['revision:a', 'revision:a', []],
    ['revision:a', 'revision:b', ['Deploy settled']],
    ['images:a', 'images:b', ['Deploy settled']],
    ['revision:a', 'images:a', ['Deploy doubt']],
    ['revision:a', undefined, ['Deploy doubt']],
    [undefined, 'revision:a', ['Deploy doubt']],
  ])('without a record, from %s to %s', ([then, now, expected]) => {
    expect(objections(byArgo, witnessed({ deploy: then }), witnessed({ deploy: now }))).toEqual(expected);
  });

  test("a run that told no deploys apart still stops an operator's idle loop", () => {
    expect(objections(byOperator(), witnessed(), witnessed({ deploy: 'images:a' }), { signs: REPAIR })).toEqual([]);
  });
});

describe('a revision in between', () => {
  const between = (was) => ({ history: { digest: 'a', other: { revision: 2, was } } });

  test.for([
    ['rollback', 'changed'],
    ['upgrade', 'changed'],
    ['unknown', 'doubt'],
  ])('that is %s voids the run', ([was, certainty]) => {
    expect(objections(byHelm(), recorded(1), recorded(3), between(was))).toEqual([`OtherRevision ${certainty}`]);
  });

  test('means nothing under run: once, or while the Job that ran is still there', () => {
    expect(objections(byHelm({ 'jobgate.dev/run': 'once' }), recorded(1), recorded(3), between('rollback'))).toEqual(
      [],
    );
    const itself = { job: { name: 'migrate', uid: 'new' } };
    expect(objections(byHelm(), recorded(1), recorded(3), between('rollback'), itself)).toEqual([]);
  });
});

describe('a spell that jobgate did not see', () => {
  test.for([
    [BEFORE, []],
    [FINISHED_AT, ['Unseen doubt']],
    [AFTER, ['Unseen doubt']],
  ])('until %s', ([unseenUntil, expected]) => {
    expect(objections(byHelm(), witnessed(), witnessed(), { unseenUntil })).toEqual(expected);
  });

  test("is covered by the release's history, and means nothing under run: once", () => {
    const spell = { unseenUntil: AFTER };
    expect(objections(byHelm(), recorded(1), recorded(2), { ...spell, history: { digest: 'a' } })).toEqual([]);
    expect(objections(byHelm({ 'jobgate.dev/run': 'once' }), witnessed(), witnessed(), spell)).toEqual([]);
  });
});

test('a run that did part of its work stands in for no Job, but its Job did complete', () => {
  expect(objections(byHelm(), witnessed(), witnessed(), {}, { partial: true })).toEqual(['Partial changed']);
  expect(objections(byHelm(), witnessed(), witnessed(), { plan: undefined }, { partial: true })).toEqual([]);
});

test.for([
  ['both records have the same first deploy', recorded(1), recorded(2), []],
  ['the first deploy is another', recorded(1), recorded(1, { installedAt: 'second' }), ['Reinstalled changed']],
  ['the record is lost, and an object is older than the run', recorded(1), witnessed(), []],
  [
    'the record is lost, and every object is younger',
    recorded(1),
    { installation: installation(web('web-2', AFTER)) },
    ['NoWitness doubt'],
  ],
  ['the run had no record, and its witness lives', witnessed(), { ...recorded(2), ...witnessed() }, []],
  [
    'the run had no record, and its witness is gone',
    witnessed(),
    { ...recorded(1), installation: installation(web('web-2')) },
    ['Reinstalled changed'],
  ],
])('the installation, where %s', ([, then, now, expected]) => {
  expect(objections(byHelm(), then, now)).toEqual(expected);
});
