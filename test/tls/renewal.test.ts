import { beforeAll, expect, test } from 'vitest';
import { DAY_MS, HOUR_MS, issueAuthority, issueLeaf } from '../../src/tls/issue.js';
import { renewalReason } from '../../src/tls/renewal.js';

const START = Date.parse('2030-01-01T00:00:00Z');
const validity = { nowMs: START, lifetimeMs: DAY_MS };
const hosts = ['jobgate.system.svc', '127.0.0.1', '::1'];
let ca, otherCa, leaf;

beforeAll(async () => {
  [ca, otherCa] = await Promise.all([issueAuthority(validity), issueAuthority(validity)]);
  leaf = await issueLeaf(ca, hosts, validity);
}, 60_000);

test.each([
  ['new', {}, undefined],
  ['on a clock that is a little behind', { nowMs: START - HOUR_MS }, undefined],
  ['on a clock that was set back', { nowMs: START - HOUR_MS - 1 }, 'not-yet-valid'],
  ['just before half-life', { nowMs: START + 11.5 * HOUR_MS - 1 }, undefined],
  ['at half-life', { nowMs: START + 11.5 * HOUR_MS }, 'half-spent'],
  ['at its end', { nowMs: START + DAY_MS }, 'expired'],
  ['asked for another name', { hosts: ['jobgate.other.svc'] }, 'other-names'],
  ['asked for another address', { hosts: ['127.0.0.2'] }, 'other-names'],
  ['asked for its common name, which the API server ignores', { hosts: ['jobgate'] }, 'other-names'],
])('a leaf %s', (_, change, reason) => {
  expect(renewalReason(leaf.cert, { ca: ca.cert, hosts, nowMs: START, ...change })).toBe(reason);
});

test('a leaf of another CA', () => {
  expect(renewalReason(leaf.cert, { ca: otherCa.cert, hosts, nowMs: START })).toBe('other-issuer');
});

test('a failure to issue is reported without the key', async () => {
  const failure = await issueLeaf({ ...ca, key: 'hunter2' }, hosts, validity).catch((error) => error.message);
  expect(failure).toMatch(/^cannot issue a certificate: .+/);
  expect(failure).not.toContain('hunter2');
});
