import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { latePolicyGraceMs, latePolicyWarnings } from '../../../src/rules/plan/late-policy.js';
import { matchesPattern } from '../../../src/rules/job/pattern.js';
import { policiesFor } from '../../../src/rules/plan/policy.js';

const job = (metadata = {}, podLabels = {}) => ({
  metadata: { name: 'migrate', ...metadata },
  spec: { template: { metadata: { labels: podLabels } } },
});
const policy = (name, selector, annotations = {}) => ({ metadata: { name, annotations }, spec: { selector } });
const selects = (selector, selected) => policiesFor(selected, [policy('p', selector)]).length === 1;

describe('matchesPattern', () => {
  test.for([
    ['migrate', 'migrate', true],
    ['migrate', 'migrate-1', false],
    ['migrate', 'db-migrate', false],
    ['migrate-*', 'migrate-', true],
    ['migrate-?', 'migrate-', false],
    ['migrate-?', 'migrate-12', false],
    ['*-check', 'a-check-check', true],
    ['a.b', 'a-b', false],
    ['**', '', true],
    [`${'*a'.repeat(100)}b`, 'a'.repeat(253), false],
    [`${'*a'.repeat(100)}b`, `${'a'.repeat(252)}b`, true],
    ['?'.repeat(64), 'a'.repeat(64), true],
    ['?'.repeat(64), 'a'.repeat(32), false],
    [`*${'ab'.repeat(40)}*c`, `a${'ab'.repeat(41)}c`, true],
    [`*${'ab'.repeat(40)}*c`, `${'ab'.repeat(39)}c`, false],
  ])('%s against %s is %s', ([pattern, name, expected]) => {
    expect(matchesPattern(pattern, name)).toBe(expected);
  });

  test('agrees with the equivalent regular expression', () => {
    const text = (letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 7 });
    const agrees = fc.property(text('ab.**?'), text('aab.'), (pattern, name) => {
      const source = pattern.replaceAll('.', '\\.').replaceAll('?', '.').replaceAll('*', '.*');
      expect(matchesPattern(pattern, name)).toBe(new RegExp(`^${source}$`).test(name));
    });
    fc.assert(agrees, { seed: 4, numRuns: 3000 });
  });
});

describe('selectors', () => {
  const labelled = job({ labels: { team: 'data' } }, { team: 'web', app: 'shop', 'job-name': 'migrate' });
  const expression = (key, operator, ...values) => ({ matchExpressions: [{ key, operator, values }] });

  test.for([
    [undefined, true],
    [{}, true],
    [{ names: ['seed', 'mig*'] }, true],
    [{ names: ['seed'], matchLabels: { team: 'data' } }, false],
    [{ names: ['migrate'], matchLabels: { team: 'other' } }, false],
    [{ matchLabels: { team: 'data', app: 'shop' } }, true],
    [{ matchLabels: { team: 'web' } }, false],
    [{ matchLabels: { 'job-name': 'migrate' } }, false],
    [expression('team', 'In', 'data', 'web'), true],
    [expression('absent', 'In', ''), false],
    [expression('team', 'NotIn', 'data'), false],
    [expression('absent', 'NotIn', 'data'), true],
    [expression('app', 'Exists'), true],
    [expression('constructor', 'Exists'), false],
    [expression('app', 'DoesNotExist'), false],
    [expression('absent', 'DoesNotExist'), true],
  ])('%j is %s', ([selector, expected]) => {
    expect(selects(selector, labelled)).toBe(expected);
  });

  test('a generated name is matched by its prefix, before and after the API server completes it', () => {
    for (const name of [undefined, 'seed-x7kq2']) {
      const generated = job({ name, generateName: 'seed-' });
      expect(['seed-*', 'seed-', 'seed-?????'].map((pattern) => selects({ names: [pattern] }, generated))).toEqual([
        true,
        true,
        false,
      ]);
    }
  });

  test('policies rank by how they select, then by name, in whatever order they are listed', () => {
    const [names, matchLabels] = [['*'], { team: 'data' }];
    const ranked = [
      policy('z-both', { names, matchLabels }),
      policy('x-names', { names }),
      policy('y-names', { names: ['migrate'] }),
      policy('c-labels', expression('team', 'Exists')),
      policy('d-labels', { matchLabels }),
      policy('a-default', {}),
      policy('b-default', undefined),
    ];
    const isStable = fc.property(fc.shuffledSubarray(ranked, { minLength: ranked.length }), (shuffled) => {
      expect(policiesFor(labelled, shuffled)).toEqual(ranked);
    });
    fc.assert(isStable, { seed: 4 });
  });
});

describe('a policy that is deployed after its Job', () => {
  const helm = { 'meta.helm.sh/release-name': 'shop' };
  const helmHook = (event) => ({ 'helm.sh/hook': event });
  const argoJob = { 'argocd.argoproj.io/tracking-id': 'shop:batch/Job:ns/migrate' };
  const argoPolicy = { 'argocd.argoproj.io/tracking-id': 'shop:jobgate.dev/JobPolicy:ns/p' };
  const argoHook = (phase) => ({ 'argocd.argoproj.io/hook': phase });
  const wave = (number) => ({ 'argocd.argoproj.io/sync-wave': number });
  const creationTimestamp = '2026-01-01T00:00:00Z';
  const sent = (annotations) => job({ annotations, creationTimestamp }, { 'app.kubernetes.io/instance': 'shop' });
  const warning =
    'JobPolicy p is deployed with this Job but after it, so a change to it can come too late. ' +
    'Make it an earlier hook or sync wave';

  test.for([
    ['one Helm release', helm, helm, true, 3000],
    ['another release', helm, { 'meta.helm.sh/release-name': 'base' }, false, 0],
    ['a policy applied by hand', helm, {}, false, 0],
    ['a policy that is a hook', helm, { ...helm, ...helmHook('pre-upgrade') }, false, 0],
    ['a pre-upgrade hook', helmHook('pre-upgrade'), helm, true, 0],
    ['a post-upgrade hook', helmHook('post-upgrade'), helm, false, 0],
    ['one wave', argoJob, argoPolicy, true, 3000],
    ['an earlier wave', argoJob, { ...argoPolicy, ...wave('-1') }, false, 0],
    ['a Job in a later wave', { ...argoJob, ...wave('1') }, argoPolicy, false, 0],
    ['a PreSync hook', { ...argoJob, ...argoHook('PreSync') }, { ...argoPolicy, ...wave('-1') }, true, 0],
    ['a PostSync hook', { ...argoJob, ...argoHook('PostSync') }, argoPolicy, false, 0],
  ])('%s', ([, ofJob, ofPolicy, warns, graceMs]) => {
    const policies = [policy('p', {}, ofPolicy)];
    expect(latePolicyWarnings(sent(ofJob), policies)).toEqual(warns ? [warning] : []);
    expect(latePolicyGraceMs(sent(ofJob), policies, Date.parse(creationTimestamp) + 1000)).toBe(graceMs);
  });

  test('the grace ends', () => {
    expect(latePolicyGraceMs(sent(helm), [policy('p', {}, helm)], Date.parse(creationTimestamp) + 5000)).toBe(0);
  });
});
