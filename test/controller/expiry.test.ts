import { describe, expect, test } from 'vitest';
import { CONFIG_MAPS, PODS } from '../../src/cluster/client/resources.js';
import { DAY_MS } from '../../src/rules/runs/history.js';
import { argoJob, helmJob, hook, plainJob } from '../fixtures/cluster/manifests.js';
import { MINUTE, scenario, SECOND } from '../fixtures/cluster/scenario.js';

const TTL = { ttlSeconds: 60 };

test.each([
  ['a hook', hook('migrate', TTL), 'Complete'],
  ['a Job with a generated name', plainJob('migrate-', TTL), 'Complete'],
  ['a failed Job of Helm', helmJob('migrate', TTL), 'Failed'],
  ['a failed Job of Argo CD', argoJob('migrate', TTL), 'Failed'],
  ['a failed Job of kubectl', plainJob('migrate', TTL), 'Failed'],
] as const)('%s goes at its TTL, and its record stays', (_, sent, outcome) =>
  scenario(async ({ send, finish, after, stateOf, runs }) => {
    const name = await send(sent);
    await finish(name, outcome);
    await after(58 * SECOND);
    expect(stateOf(name)).toBe(outcome);
    await after(2 * SECOND);
    expect(stateOf(name)).toBeUndefined();
    expect(runs()).toMatchObject([{ outcome }]);
  }),
);

test.each([
  ['Helm', helmJob],
  ['Argo CD', argoJob],
  ['kubectl', plainJob],
])('a completed Job of %s loses its pods at its TTL, once, and stays', (_, jobOf) =>
  scenario(async ({ send, finish, after, stateOf, objects, calls }) => {
    await finish(await send(jobOf('migrate', TTL)));
    await after(58 * SECOND);
    expect(objects(PODS)).toHaveLength(1);
    await after(2 * SECOND);
    expect(objects(PODS)).toEqual([]);
    await after(10 * MINUTE);
    expect(stateOf('migrate')).toBe('Complete');
    expect(calls(/^DELETE/)).toHaveLength(1);
  }),
);

test("kubectl's Job goes when it is old, and is still a duplicate; a deployer's stays", () =>
  scenario(
    async ({ send, finish, after, stateOf, events }) => {
      for (const sent of [plainJob('task', TTL), helmJob('migrate', TTL)]) await finish(await send(sent));
      await after(DAY_MS / 24 - MINUTE);
      expect(stateOf('task')).toBe('Complete');
      await after(2 * MINUTE);
      expect(['task', 'migrate'].map(stateOf)).toEqual([undefined, 'Complete']);
      expect(events('task').at(-1)).toBe('Expired');
      await expect(send(plainJob('task', TTL))).rejects.toMatchObject({ status: 403 });
    },
    { config: { finishedJobMaxAgeDays: 1 / 24 } },
  ));

test('a skipped hook with a TTL of 0 stays long enough for its deployer to see it', () =>
  scenario(async ({ send, finish, after, stateOf, pods }) => {
    await finish(await send(hook('migrate', { ttlSeconds: 0 })));
    await send(hook('migrate', { ttlSeconds: 0 }));
    await after(8 * SECOND);
    expect(stateOf('migrate')).toBe('Complete');
    await after(8 * SECOND);
    expect(stateOf('migrate')).toBeUndefined();
    expect(pods()).toHaveLength(1);
  }));

describe.each([
  ['Helm', helmJob],
  ['Argo CD', argoJob],
])('a kept Job of %s', (_, jobOf) => {
  const sent = jobOf('migrate', { ...TTL, input: 'settings' });

  test.each(['its input changes', 'its run is forgotten'])('goes when %s, but not before its TTL', (change) =>
    scenario(async ({ create, patch, forget, send, finish, after, stateOf, pods, events }) => {
      await create(CONFIG_MAPS, 'settings', { data: { level: '1' } });
      await after(2 * SECOND);
      await finish(await send(sent));
      await (change === 'its input changes' ? patch(CONFIG_MAPS, 'settings', { data: { level: '2' } }) : forget());
      await after(55 * SECOND);
      expect(stateOf('migrate')).toBe('Complete');
      await after(30 * SECOND);
      expect(stateOf('migrate')).toBeUndefined();
      expect(events('migrate').at(-1)).toBe('Expired');
      await send(sent);
      expect(pods()).toHaveLength(2);
    }),
  );

  test('stays when it wrote its own input, or its deployer would loop', () =>
    scenario(async ({ create, patch, send, finish, after, stateOf }) => {
      await create(CONFIG_MAPS, 'settings', { data: { level: '1' } });
      await after(2 * SECOND);
      await send(sent);
      await patch(CONFIG_MAPS, 'settings', { data: { level: '2' } });
      await finish('migrate');
      await after(10 * MINUTE);
      expect(stateOf('migrate')).toBe('Complete');
    }));
});
