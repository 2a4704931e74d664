/** Properties of the question of a duplicate, over generated Jobs, runs and facts. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NOT_ASKED, unreadable } from '../../../src/rules/facts/fact.js';
import { HELM_RELEASED, helmHook } from '../../fixtures/jobs.js';
import {
  AFTER,
  argoWith,
  BEFORE,
  earlier,
  factsOf,
  helmAt,
  identities,
  planOf,
  runOf,
  script,
  verdictOn,
} from '../../fixtures/observation.js';

const RUNS = { seed: 1, numRuns: 1000 };
/** Mostly the first value, so that many cases come near a skip. */
const mostly = (usual, ...others) => fc.oneof({ arbitrary: fc.constant(usual), weight: 5 }, fc.constantFrom(...others));

const TRACKED = { 'argocd.argoproj.io/tracking-id': 'shop:batch/Job:/' };
const SENDINGS = {
  hook: { manager: 'helm', annotations: helmHook('post-upgrade') },
  ordinary: { manager: 'helm', annotations: HELM_RELEASED },
  operatorHook: { manager: 'helm-operator', annotations: helmHook('post-upgrade') },
  operatorOrdinary: { manager: 'helm-operator', annotations: HELM_RELEASED },
  argoHook: { manager: 'argocd-controller', annotations: helmHook('post-upgrade', TRACKED) },
  argoOrdinary: { manager: 'argocd-controller', annotations: TRACKED },
  direct: { manager: 'kubectl-create', annotations: {} },
};

const CASES = fc.record({
  sending: fc.constantFrom(...Object.keys(SENDINGS)),
  name: fc.constantFrom('migrate', 'flush'),
  image: mostly('shop:1.0.0', 'shop:latest'),
  setting: fc.constantFrom(
    undefined,
    undefined,
    undefined,
    ['run', 'on-change'],
    ['run', 'once'],
    ['run', 'once-ever'],
    ['run', 'on-deploy'],
    ['version', '1'],
    ['series', 'one'],
  ),
  run: mostly(
    { forgetWith: undefined },
    {},
    { superseded: true },
    { context: undefined },
    { partial: true },
    { undoneBy: 'drop' },
  ),
  helm: mostly(
    helmAt(2),
    undefined,
    helmAt(2, { digest: 'b' }),
    helmAt(2, { jobThatRan: 'close' }),
    helmAt(2, { installedAt: 'second' }),
    helmAt(2, { earlier: [earlier(1, { status: 'failed' })] }),
    helmAt(3, { operation: 'rollback' }),
  ),
  argo: mostly(argoWith('web-1', 'revision:a'), undefined, argoWith('web-1', 'revision:b'), argoWith('web-2')),
  values: fc.record({
    jobs: mostly({}, { old: 'idle' }),
    inputs: mostly(script('one'), script('two'), script(undefined, 'Unreadable')),
    identities: mostly(identities(), identities({ owner: { kind: 'App', name: 'a', uid: 'o' } })),
    databases: mostly(
      [],
      ...[BEFORE, AFTER].map((createdAt) => [
        { workload: 'pod/db', onClaims: true, storage: { kind: 'Pod', name: 'db', createdAt } },
      ]),
    ),
    lastGap: mostly(undefined, AFTER),
  }),
});

function setUp({ sending, name, image, setting, run, helm, argo, values }) {
  const { manager, annotations } = SENDINGS[sending];
  const options = {
    name,
    image,
    manager,
    annotations: { ...annotations, ...(setting && { [`jobgate.dev/${setting[0]}`]: setting[1] }) },
  };
  const deploy = sending === 'direct' ? undefined : sending.startsWith('argo') ? argo : helm;
  const facts = factsOf(planOf(options), { ...values, deploy });
  const verdict = (changes = {}) => verdictOn(options, [runOf(options, run)], {}, { facts: { ...facts, ...changes } });
  return { facts, verdict };
}

/** The three grounds as the manual states them, from the case alone. */
function groundsOf({ sending, name, image, setting = [], helm, argo }) {
  const [key, value] = setting;
  const isOnDeploy = value === 'on-deploy';
  const isIdle =
    helm?.operation === 'upgrade' &&
    helm.revision.digest === 'a' &&
    !helm.revision.jobThatRan &&
    helm.revision.earlier[0].status !== 'failed';
  const followsCommits = isOnDeploy || (image === 'shop:latest' && key !== 'run' && key !== 'version');
  return {
    setting: key === 'version' || (key === 'run' && !isOnDeploy),
    migration:
      name === 'migrate' && image === 'shop:1.0.0' && !isOnDeploy && (sending.startsWith('argo') || helm !== undefined),
    repeat: sending.startsWith('operator')
      ? isIdle
      : sending === 'argoOrdinary' && (!followsCommits || argo?.source === 'revision:a'),
  };
}

test('no Job is skipped without a ground that holds', () => {
  const seen = new Set();
  fc.assert(
    fc.property(CASES, (given) => {
      const { outcome, ground } = setUp(given).verdict();
      if (outcome !== 'skip') return;
      expect(groundsOf(given)[ground.name]).toBe(true);
      seen.add(ground.name);
    }),
    RUNS,
  );
  expect([...seen].sort()).toEqual(['migration', 'repeat', 'setting']);
});

test('a fact that is unreadable, or was not asked for, never turns a run into a skip or a rejection', () => {
  const names = ['jobs', 'inputs', 'identities', 'deploy', 'databases', 'lastGap'];
  fc.assert(
    fc.property(
      CASES,
      fc.subarray(names, { minLength: 1 }),
      fc.constantFrom(unreadable('no'), NOT_ASKED),
      (given, lost, fact) => {
        const { facts, verdict } = setUp(given);
        expect(Object.keys(facts)).toEqual(names);
        if (verdict().outcome === 'run')
          expect(verdict(Object.fromEntries(lost.map((name) => [name, fact]))).outcome).toBe('run');
      },
    ),
    RUNS,
  );
});
