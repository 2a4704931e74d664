import { expect, test } from 'vitest';
import { jobsToEvict } from '../../../src/rules/plan/eviction.js';

const NOW_MS = 1000;
const due = (name, dueMs, more = {}) => ({
  name,
  expiry: { dueMs, goneMs: dueMs, resent: false, job: 'age', ...more },
});
const resent = (name, dueMs) => due(name, dueMs, { resent: true, job: 'keep' });
const running = (length) => Array.from({ length }, () => ({ name: 'running' }));
const going = (jobs, room) => jobsToEvict(jobs, { maxKept: 100, ...room }, NOW_MS).map(({ name }) => name);

test('over the bound, the oldest go', () => {
  const jobs = [due('b', 2), due('c', 3), due('a', 1)];
  expect([3, 2, 0].map((maxKept) => going(jobs, { maxKept }))).toEqual([[], ['a'], ['a', 'b', 'c']]);
});

test('only a Job that is kept past its TTL counts, or goes', () => {
  const jobs = [...running(3), due('early', NOW_MS + 1), due('hook', 1, { job: 'delete' }), due('kept', NOW_MS)];
  expect(going(jobs, { maxKept: 1 })).toEqual([]);
  expect(going(jobs, { maxKept: 0, quota: 1 })).toEqual(['kept']);
});

test('a Job that its deployer would send again goes only for a nearly full quota, and last', () => {
  const jobs = [resent('argo', 1), due('direct', 2)];
  expect(going(jobs, { maxKept: 0 })).toEqual(['direct']);
  expect(going(jobs, { quota: 4 })).toEqual(['direct']);
  expect(going(jobs, { quota: 3 })).toEqual(['direct', 'argo']);
});

test.for([
  [14, 4],
  [30, 15],
  [101, 50],
])('under a quota of %i, a Job is kept while the namespace has at most %i', ([quota, most]) => {
  expect(going([due('kept', 1), ...running(most - 1)], { quota })).toEqual([]);
  expect(going([due('kept', 1), ...running(most)], { quota })).toEqual(['kept']);
});
