import { describe, expect, test } from 'vitest';
import { JOB_RUNS, JOBS } from '../../src/cluster/client/resources.js';
import { plainJob } from '../fixtures/cluster/manifests.js';
import { MINUTE, scenario, SECOND, type Stage } from '../fixtures/cluster/scenario.js';

const TWO = { replicas: 2 };
const SETTINGS = { run: 'on-change', 'on-duplicate': 'skip', series: 'migrate' };
const migration = (version: number) => plainJob('migrate', { image: `app:${version}`, settings: SETTINGS });

/** Sends a version and deletes it when it has ended. Resolves to whether it ran. */
async function deploy({ send, stateOf, finish, deleteJob }: Stage, version: number) {
  await send(migration(version));
  expect(stateOf('migrate')).not.toBe('Held');
  const runs = stateOf('migrate') === 'Running';
  if (runs) await finish('migrate');
  await deleteJob('migrate');
  return runs;
}

async function msUntilReleased({ send, stateOf, after }: Stage) {
  const sinceMs = Date.now();
  await send(migration(1));
  expect(stateOf('migrate')).toBe('Held');
  while (stateOf('migrate') === 'Held' && Date.now() - sinceMs < MINUTE) await after(50);
  return Date.now() - sinceMs;
}

describe('of two replicas', () => {
  test('one is the leader, and stays so', () =>
    scenario(async ({ onDuty, after }) => {
      const before = onDuty();
      expect(before).toHaveLength(1);
      await after(10 * MINUTE);
      expect(onDuty()).toEqual(before);
    }, TWO));

  test.each([0, 1000, 2000, 2900])('the other takes over within 15 s of a kill at %i ms', (ms) =>
    scenario(async (stage) => {
      await stage.after(ms);
      stage.kill(stage.onDuty()[0]);
      expect(await msUntilReleased(stage)).toBeLessThan(15 * SECOND);
      expect(stage.pods()).toEqual(['migrate']);
    }, TWO),
  );

  test('the other takes over in about a second after a clean stop', () =>
    scenario(async (stage) => {
      await stage.shutDown(stage.onDuty()[0]);
      expect(await msUntilReleased(stage)).toBeLessThan(1200);
    }, TWO));

  test.each([0, 1, 2, 3, 4, 5, 6, 8, 10, 12])('one that freezes %i ms into a hold does no harm when it wakes', (ms) =>
    scenario(async (stage) => {
      const { onDuty, freeze, send, finish, deleteJob, after, runs, pods } = stage;
      await deploy(stage, 1);
      const [frozen] = onDuty();
      await Promise.all([send(migration(2)), after(ms).then(() => freeze(frozen, 30 * SECOND))]);
      await after(15 * SECOND);
      await finish('migrate');
      await deleteJob('migrate');
      expect([await deploy(stage, 3), await deploy(stage, 1)]).toEqual([true, true]);
      const before = runs();

      await after(MINUTE);
      expect(onDuty()).toEqual([1 - frozen]);
      expect(runs()).toEqual(before);
      expect([await deploy(stage, 1), await deploy(stage, 2), await deploy(stage, 3)]).toEqual([false, true, true]);
      expect(pods()).toHaveLength(6);
    }, TWO),
  );

  test('the holder keeps the Lease through an outage of the API server, which costs no rerun', () =>
    scenario(async (stage) => {
      const { onDuty, refuse, compact, freeze, after } = stage;
      await deploy(stage, 1);
      const before = onDuty();
      const restore = refuse(/leases/);
      await after(MINUTE);
      compact();
      // So that the other is the first to find the Lease out of date.
      freeze(before[0], 6 * SECOND);
      restore();
      await after(MINUTE);
      expect(onDuty()).toEqual(before);
      expect(await deploy(stage, 1)).toBe(false);
    }, TWO));

  test('a Job that no webhook saw is recorded by the one that takes over', () =>
    scenario(async (stage) => {
      await deploy(stage, 1);
      stage.kill(stage.onDuty()[0]);
      stage.cutOff(2 * SECOND);
      await deploy(stage, 2);
      await stage.after(15 * SECOND);
      expect(await deploy(stage, 1)).toBe(true);
    }, TWO));
});

describe('without the Lease', () => {
  test.each([/leases/, /PUT leases/])('work goes on while %s fails', (call) =>
    scenario(async (stage) => {
      stage.refuse(call);
      stage.kill(stage.onDuty()[0]);
      expect(await msUntilReleased(stage)).toBeLessThan(25 * SECOND);
      await stage.finish('migrate');
      await stage.deleteJob('migrate');
      expect([await deploy(stage, 1), await deploy(stage, 2), await deploy(stage, 1)]).toEqual([false, true, true]);
    }, TWO),
  );

  test.each([/leases/, /PUT leases/])('an outage before a start at which %s fails hides no version', (call) =>
    scenario(async (stage) => {
      await deploy(stage, 1);
      stage.stop();
      await deploy(stage, 2);
      stage.refuse(call);
      await stage.start();
      await stage.after(20 * SECOND);
      expect(await deploy(stage, 1)).toBe(true);
    }),
  );
});

describe('a Job that came and went while no replica ran', () => {
  const afterOutage = (play: (stage: Stage) => Promise<void>) =>
    scenario(async (stage) => {
      await deploy(stage, 1);
      stage.stop();
      await play(stage);
    });

  test('is recorded from the changes that the API server has kept', () =>
    afterOutage(async (stage) => {
      await deploy(stage, 2);
      await stage.start();
      expect(stage.runs()).toMatchObject([{ superseded: true }, { superseded: false, outcome: 'Complete' }]);
      expect(await deploy(stage, 1)).toBe(true);
    }));

  test('is recorded also if it went after the Lease was taken, and before Jobs were listed', () =>
    afterOutage(async (stage) => {
      const restore = stage.refuse(/^GET jobs$/);
      await stage.start();
      stage.cutOff(2 * SECOND);
      await deploy(stage, 2);
      restore();
      await stage.after(10 * SECOND);
      expect(await deploy(stage, 1)).toBe(true);
    }));

  test('makes the last run doubtful, once, if those changes are gone', () =>
    afterOutage(async (stage) => {
      await deploy(stage, 2);
      stage.compact();
      await stage.start();
      expect([await deploy(stage, 1), await deploy(stage, 1)]).toEqual([true, false]);
      expect(stage.runs()).toMatchObject([{ reason: expect.stringContaining('could not see this namespace') }]);
    }));

  test('still does so if the replica that found that out dies before it could write it down', () =>
    afterOutage(async (stage) => {
      await deploy(stage, 2);
      stage.compact();
      const restore = stage.refuse(/POST configmaps/);
      await stage.start();
      await stage.after(10 * SECOND);
      stage.stop();
      restore();
      await stage.start();
      expect(await deploy(stage, 1)).toBe(true);
    }));

  test('is not assumed because a few calls fail at the start', () =>
    afterOutage(async (stage) => {
      const restore = stage.refuse(/jobgate-sight/);
      await Promise.all([stage.start(), stage.after(SECOND).then(restore)]);
      await stage.after(5 * SECOND);
      expect(await deploy(stage, 1)).toBe(false);
    }));
});

describe('version 1 runs again, once, after version 2 came and went unseen', () => {
  const twice = async (stage: Stage) => [await deploy(stage, 1), await deploy(stage, 1)];

  test.each([1, 2])('while no webhook answered and the watch of Jobs ended in 410 Gone, with %i replicas', (replicas) =>
    scenario(
      async (stage) => {
        await deploy(stage, 1);
        stage.delayWatch(JOBS, 4 * SECOND, { gone: true });
        stage.cutOff(4 * SECOND);
        await deploy(stage, 2);
        await stage.after(10 * SECOND);
        expect(stage.runs()).toHaveLength(1);
        expect(await twice(stage)).toEqual([true, false]);
      },
      { replicas },
    ),
  );

  test.each([1, 2])("while jobgate's own namespace was gone, with %i replicas", (replicas) =>
    scenario(
      async (stage) => {
        await deploy(stage, 1);
        stage.deleteOwnNamespace();
        await deploy(stage, 2);
        await stage.start();
        expect(stage.runs()).toHaveLength(1);
        expect(await twice(stage)).toEqual([true, false]);
      },
      { replicas },
    ),
  );

  test("and its JobRun was deleted, while version 1's JobRun was still on its way", () =>
    scenario(async ({ stall, send, freeze, onDuty, finish, deleteJob, remove, after, objects, runs, pods }) => {
      // With no series of its own, a Job that has no run on record is not held.
      const unheld = (version: number) =>
        plainJob('migrate', { image: `app:${version}`, settings: { run: 'on-change', 'on-duplicate': 'skip' } });
      stall(/^POST jobruns$/, 8 * SECOND);
      await finish(await send(unheld(1)));
      await remove(JOBS, 'migrate');
      expect(runs()).toEqual([]);
      freeze(onDuty()[0], 5 * SECOND);
      await finish(await send(unheld(2)));
      await deleteJob('migrate');
      await remove(JOB_RUNS, objects(JOB_RUNS).find(({ spec }) => spec.version === '2')!.metadata.name);
      await after(MINUTE);
      await send(unheld(1));
      expect(pods()).toHaveLength(3);
    }, TWO));
});
