import { expect, test } from 'vitest';
import { isTtlWithheld, restoreTtlChange } from '../../../src/rules/edits/ttl.js';
import { aJob } from '../../fixtures/jobs.js';

const STAMP = 'jobgate.dev/stamp';
const stamp = { v: 1, row: 5, sender: 'helm', labels: [], annotations: [] };
const stamped = (ttlSeconds, ttlSecondsAfterFinished) =>
  aJob({
    annotations: { [STAMP]: JSON.stringify({ ...stamp, ttlSeconds, later: true }) },
    spec: { ttlSecondsAfterFinished },
  });

test.for([
  ['a TTL of 0 comes back', 0, undefined, 0],
  ['a TTL that the sender has set since stays', 300, 60, 60],
])('%s, and the stamp forgets nothing else', ([, removed, current, expected]) => {
  const job = stamped(removed, current);
  const { metadata, spec } = restoreTtlChange(job);
  expect([isTtlWithheld(job), spec.ttlSecondsAfterFinished]).toEqual([true, expected]);
  expect(JSON.parse(metadata.annotations[STAMP])).toEqual({ ...stamp, later: true });
});

test('a Job that had no TTL, or kept it, is owed none', () => {
  expect([stamped(undefined, undefined), stamped(undefined, 60)].map(isTtlWithheld)).toEqual([false, false]);
});
