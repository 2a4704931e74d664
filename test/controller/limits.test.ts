import { expect, test } from 'vitest';
import { createJobIndex, summarizeJob } from '../../src/cluster/cache/job-index.js';
import { plainJob } from '../fixtures/cluster/manifests.js';
import { MINUTE, scenario } from '../fixtures/cluster/scenario.js';
import { aJob } from '../fixtures/jobs.js';

test('a full ledger refuses new Jobs until its oldest runs can be deleted', () =>
  scenario(
    async ({ send, finish, deleteJob, after, runs, pods }) => {
      const names = ['a', 'b', 'c'];
      const task = (name) => plainJob(name, { image: `${name}:1` });
      for (const name of names) await finish(await send(task(name)));
      // A run is not deleted while its Job exists.
      await after(MINUTE);
      await expect(send(task('d'))).rejects.toThrow(/history is full.*history\.total/);

      for (const name of names) await deleteJob(name);
      await after(MINUTE);
      expect(runs().map(({ series }) => series)).toEqual(['b', 'c']);
      await send(task('d'));
      expect(pods()).toEqual([...names, 'd']);
    },
    { config: { historyTotal: 2 } },
  ));

test('of many large Jobs, only the latest few are kept whole in memory', () => {
  const index = createJobIndex();
  const container = { args: ['x'.repeat(1_000_000)] };
  for (let uid = 0; uid < 20; uid++) index.put(summarizeJob(aJob({ container, metadata: { uid: `${uid}` } }), []));
  const whole = [...index.all()].filter(({ object }) => object).map(({ uid }) => Number(uid));
  expect(whole).toEqual([12, 13, 14, 15, 16, 17, 18, 19]);
});
