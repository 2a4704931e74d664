import { expect, test } from 'vitest';
import { callerOf, confirmByMs, confirmedBy, heldFor } from '../../../src/rules/edits/unconfirmed.js';
import { aJob } from '../../fixtures/jobs.js';

const USER = { username: 'ci', uid: '1', groups: ['dev'], extra: { scopes: ['a'], site: ['b'] } };
const stamp = JSON.stringify({ v: 1, row: 6, sender: 'other', labels: [], annotations: [] });

test.for([
  ['the same user', { extra: { site: ['b'], scopes: ['a'] } }, true],
  ['a user without a group that the review claimed', { groups: ['dev', 'system:masters'] }, false],
  ['a user with another UID', { uid: '2' }, false],
  ['a user with other scopes', { extra: { scopes: ['all'], site: ['b'] } }, false],
] as const)('whether an update by %s confirms a replacement', ([, claimed, confirms]) => {
  const job = aJob({ annotations: { 'jobgate.dev/stamp': stamp } });
  job.metadata.creationTimestamp = new Date(0).toISOString();
  const held = heldFor(callerOf({ user: { ...USER, ...claimed } as never }), job, job);
  const updated = confirmedBy(callerOf({ user: USER }), held, held, 1000);
  expect(confirmByMs(updated)).toBe(confirms ? undefined : 30_000);
});
