import { expect, test } from 'vitest';
import { SECRETS } from '../../../src/cluster/client/resources.js';
import { acceptedTokens, ensureKeys } from '../../../src/cluster/self/keys.js';
import { createStore } from '../../fixtures/cluster/store.js';

const HOUR_MS = 3_600_000;

function start() {
  const store = createStore({ below: () => 0 });
  const clock = { nowMs: Date.parse('2030-01-01T00:00:00Z') };
  const api = { send: async (request) => store.handle(request, 'jobgate'), nowMs: () => clock.nowMs };
  return { api, clock, ensure: () => ensureKeys(api, 'own') };
}

test('replicas rotate once an hour, to a token that all accept already, and the old one lasts a minute more', async () => {
  const { clock, ensure } = start();
  const first = await ensure();
  clock.nowMs += HOUR_MS - 1;
  expect((await ensure()).data).toEqual(first.data);

  clock.nowMs += 1;
  const [second, other] = await Promise.all([ensure(), ensure()]);
  expect(other.data).toEqual(second.data);
  expect(second.webhookToken).not.toBe(first.webhookToken);
  expect(second.data['digest-key']).toBe(first.data['digest-key']);
  expect(acceptedTokens(first, clock.nowMs)).toContain(second.webhookToken);
  expect(acceptedTokens(second, clock.nowMs + 59_000)).toContain(first.webhookToken);
  expect(acceptedTokens(second, clock.nowMs + 60_000)).not.toContain(first.webhookToken);
});

test('a Secret that has only a key and a token keeps both for its first hour', async () => {
  const { api, clock, ensure } = start();
  const data = { 'digest-key': btoa('key'), 'webhook-token': btoa('token') };
  const body = { metadata: { name: 'jobgate-keys' }, data };
  await api.send({ method: 'POST', resource: SECRETS, namespace: 'own', body });
  expect((await ensure()).data).toMatchObject(data);
  clock.nowMs += HOUR_MS;
  expect((await ensure()).data['webhook-token']).not.toBe(data['webhook-token']);
});
