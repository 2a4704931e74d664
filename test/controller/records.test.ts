import { describe, expect, test } from 'vitest';
import { JOB_POLICIES, JOB_RUNS, JOBS } from '../../src/cluster/client/resources.js';
import { DAY_MS } from '../../src/rules/runs/history.js';
import { helmJob, hook, plainJob } from '../fixtures/cluster/manifests.js';
import { MINUTE, scenario, SECOND } from '../fixtures/cluster/scenario.js';

test.each(['Complete', 'Failed'] as const)('a run is recorded as it starts, and as it ends %s', (outcome) =>
  scenario(async ({ send, finish, runs }) => {
    await send(plainJob('task'));
    expect(runs()).toMatchObject([{ job: { name: 'task' }, outcome: 'Running' }]);
    await finish('task', outcome);
    expect(runs()).toMatchObject([{ job: { name: 'task' }, outcome }]);
  }),
);

test('a failed Job may run again', () =>
  scenario(async ({ send, finish, pods }) => {
    await finish(await send(hook('migrate')), 'Failed');
    await send(hook('migrate'));
    expect(pods()).toEqual(['migrate', 'migrate']);
  }));

test('a Job that is deleted while it runs is abandoned, and may run again', () =>
  scenario(async ({ send, deleteJob, runs, pods }) => {
    await deleteJob(await send(plainJob('task')));
    expect(runs()).toMatchObject([{ outcome: 'Abandoned' }]);
    await send(plainJob('task'));
    expect(pods()).toHaveLength(2);
  }));

test('a recorded Job costs no further call', () =>
  scenario(async ({ send, finish, after, calls }) => {
    await finish(await send(plainJob('task')));
    const before = calls(/ job/);
    await after(10 * MINUTE);
    expect(calls(/ job/)).toEqual(before);
  }));

describe('a Job that ends before it is read', () => {
  test('is recorded as it is deleted, and its duplicate is rejected', () =>
    scenario(async ({ delayWatch, send, finish, deleteJob, runs, pods }) => {
      delayWatch(JOBS, MINUTE);
      await finish(await send(plainJob('task')));
      expect(runs()).toEqual([]);
      await deleteJob('task');
      expect(runs()).toMatchObject([{ outcome: 'Complete' }]);
      await expect(send(plainJob('task'))).rejects.toMatchObject({ status: 403 });
      expect(pods()).toHaveLength(1);
    }));

  test('is recorded from the watch, if its deletion was not reviewed', () =>
    scenario(async ({ delayWatch, send, finish, remove, after, runs }) => {
      delayWatch(JOBS, 5 * SECOND);
      await finish(await send(plainJob('task')));
      await remove(JOBS, 'task');
      expect(runs()).toEqual([]);
      await after(5 * SECOND);
      expect(runs()).toMatchObject([{ outcome: 'Complete' }]);
    }));

  test('justifies no skip, since its context is not known', () =>
    scenario(async ({ stop, start, send, finish, after, runs, pods }) => {
      stop();
      await finish(await send(hook('migrate')));
      await after(MINUTE);
      await start();
      expect(runs()).toMatchObject([{ outcome: 'Complete' }]);
      await send(hook('migrate'));
      expect(pods()).toHaveLength(2);
    }));
});

test('a forgotten run is not recorded again, even by a new replica', () =>
  scenario(async ({ send, finish, forget, stop, start, after, runs }) => {
    await finish(await send(plainJob('task')));
    await forget();
    stop();
    await start();
    await after(MINUTE);
    expect(runs()).toEqual([]);
  }));

test("deleting a deployer's finished Job forgets its run", () =>
  scenario(async ({ send, finish, deleteJob, runs, events }) => {
    await finish(await send(helmJob('migrate')));
    await deleteJob('migrate');
    expect(runs()).toEqual([]);
    expect(events().at(-1)).toBe('Forgotten');
  }));

describe('history', () => {
  test('keeps the newest runs of each series', () =>
    scenario(
      async ({ send, finish, deleteJob, runs }) => {
        await finish(await send(hook('seed')));
        await deleteJob('seed');
        for (const image of ['app:1', 'app:2', 'app:3', 'app:4']) await finish(await send(hook('migrate', { image })));
        expect(runs().map(({ series, sequence }) => `${series} ${sequence}`)).toEqual([
          'seed 1',
          'migrate 3',
          'migrate 4',
        ]);
      },
      { config: { historyPerSeries: 2 } },
    ));

  test('drops an old run, unless its Job is still there', () =>
    scenario(
      async ({ send, finish, deleteJob, after, runs }) => {
        for (const name of ['gone', 'stays']) await finish(await send(plainJob(name)));
        await deleteJob('gone');
        await after(DAY_MS / 24 - MINUTE);
        expect(runs()).toHaveLength(2);
        await after(2 * MINUTE);
        expect(runs()).toMatchObject([{ series: 'stays' }]);
      },
      { config: { historyMaxAgeDays: 1 / 24 } },
    ));
});

test('after a crash has prevented the replacement of a Job, deleting it still forgets its run', () =>
  scenario(async ({ send, finish, crashAt, start, deleteJob, stateOf, pods }) => {
    await finish(await send(helmJob('migrate')));
    crashAt(/^DELETE jobs/);
    await expect(send(helmJob('migrate', { image: 'migrate:2' }))).rejects.toMatchObject({ status: 422 });
    await start();
    expect([stateOf('migrate'), pods()]).toEqual(['Complete', ['migrate']]);
    await deleteJob('migrate');
    await send(helmJob('migrate'));
    expect(pods()).toEqual(['migrate', 'migrate']);
  }));

test('a run under a policy of once-ever outlasts its Job, even if the policy goes first', () =>
  scenario(async ({ create, remove, send, finish, deleteJob, runs }) => {
    await create(JOB_POLICIES, 'seeds', { spec: { settings: { run: 'once-ever' } } });
    await finish(await send(helmJob('seed')));
    await remove(JOB_POLICIES, 'seeds');
    await deleteJob('seed');
    expect(runs()).toMatchObject([{ outcome: 'Complete' }]);
  }));

test('a run that a renamed Job has taken over outlasts the old Job', () =>
  scenario(async ({ send, finish, deleteJob, runs, pods }) => {
    await finish(await send(helmJob('migrate')));
    await send(helmJob('renamed', { image: 'migrate:1', settings: { series: 'migrate', run: 'once-ever' } }));
    await deleteJob('migrate');
    expect([runs(), pods()]).toMatchObject([[{ outcome: 'Complete' }], ['migrate']]);
  }));

test('a run that takes the place of a JobRun deleted just before comes after every other of its series', () =>
  scenario(async ({ send, finish, delayWatch, remove, objects, pods }) => {
    const migrate = (tag: number) => hook('migrate', { image: `app:${tag}` });
    for (const tag of [1, 2]) await finish(await send(migrate(tag)));
    delayWatch(JOB_RUNS, 5 * SECOND);
    await remove(JOB_RUNS, objects(JOB_RUNS)[1].metadata.name);
    await finish(await send(migrate(2)));
    await send(migrate(2));
    expect(pods()).toHaveLength(3);
  }));
