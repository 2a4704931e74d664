import { expect, test } from 'vitest';
import { CONFIG_MAPS, JOB_RUNS } from '../../src/cluster/client/resources.js';
import { helmJob, hook, plainJob } from '../fixtures/cluster/manifests.js';
import { MINUTE, scenario, SECOND, type Options, type Stage } from '../fixtures/cluster/scenario.js';

/** The controller's list of its own ConfigMaps, twice a minute, whatever else there is. */
const HOUSEKEEPING = 'GET configmaps';

async function callsOf({ calls }: Stage, act: () => Promise<unknown>) {
  const before = calls().length;
  await act();
  return calls().slice(before);
}

const runPlain = async ({ send, finish }: Stage, name: string) => finish(await send(plainJob(name)));

test('500 waiters make no call while nothing changes, add none to another Job, and all start when it is time', () =>
  scenario(async (stage) => {
    const { send, after, pods } = stage;
    const ofJob = async (name: string) =>
      (await callsOf(stage, () => runPlain(stage, name))).filter((call) => call !== HOUSEKEEPING).length;
    const alone = await ofJob('first');
    const settings = { 'wait-for': 'job/database', 'wait-timeout': '1h' };
    await Promise.all(Array.from({ length: 500 }, (_, index) => send(plainJob(`waiter-${index}`, { settings }))));
    await after(5 * SECOND);

    expect(await callsOf(stage, () => after(5 * MINUTE))).toEqual(Array(10).fill(HOUSEKEEPING));
    expect(await ofJob('second')).toBe(alone);
    await runPlain(stage, 'database');
    await after(5 * SECOND);
    expect(pods()).toHaveLength(503);
  }));

test('three replicas make the calls of one', async () => {
  async function play(options: Options) {
    let made: string[] = [];
    await scenario(async (stage) => {
      made = await callsOf(stage, async () => {
        await stage.finish(await stage.send(hook('migrate')));
        await stage.send(hook('migrate'));
      });
      expect(stage.pods()).toEqual(['migrate']);
    }, options);
    return made.sort();
  }
  expect(await play({ replicas: 3 })).toEqual(await play({ replicas: 1 }));
});

test('a decision reads JobRuns by name, and no more of them in a long series', () =>
  scenario(async (stage) => {
    const deploy = (version: number) =>
      callsOf(stage, async () => stage.finish(await stage.send(hook('migrate', { image: `app:${version}` }))));
    const reads: string[][] = [];
    for (let version = 0; version < 8; version++)
      reads.push((await deploy(version)).filter((call) => call.startsWith('GET jobruns')));
    expect(reads.flat()).not.toContain('GET jobruns');
    expect(reads[7]).toHaveLength(reads[2].length);
  }));

test('a kept Job does not read its ConfigMap again until that changes', () =>
  scenario(async (stage) => {
    const { create, patch, send, finish, after, job } = stage;
    await create(CONFIG_MAPS, 'script', { data: { run: 'up' } });
    await after(2 * SECOND);
    await finish(await send(helmJob('migrate', { input: 'script', ttlSeconds: 0 })));
    await after(10 * SECOND);
    expect(new Set(await callsOf(stage, () => after(5 * MINUTE)))).toEqual(new Set([HOUSEKEEPING]));
    expect(job('migrate')).toBeDefined();
    await patch(CONFIG_MAPS, 'script', { data: { run: 'down' } });
    await after(11 * SECOND);
    expect(job('migrate')).toBeUndefined();
  }));

test('past history.perNamespace the runs that were used longest ago go, but none that a Job still stands for', () =>
  scenario(
    async (stage) => {
      for (const name of ['stays', 'old', 'newer', 'newest']) {
        await runPlain(stage, name);
        if (name !== 'stays') await stage.deleteJob(name);
      }
      expect(stage.objects(JOB_RUNS)).toHaveLength(4);
      await stage.after(MINUTE);
      expect(stage.runs().map(({ job }) => job.name)).toEqual(['stays', 'newer', 'newest']);
    },
    { config: { historyPerNamespace: 3 } },
  ));
