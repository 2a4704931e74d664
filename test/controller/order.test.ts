import { describe, expect, test } from 'vitest';
import { JOB_POLICIES, JOB_RUNS, JOBS } from '../../src/cluster/client/resources.js';
import { NAMESPACE } from '../fixtures/cluster/jobs.js';
import { helmJob, hook, plainJob } from '../fixtures/cluster/manifests.js';
import { MINUTE, scenario, SECOND } from '../fixtures/cluster/scenario.js';

const waiter = (name, references, options = {}) =>
  plainJob(name, { ...options, settings: { 'wait-for': references, ...options.settings } });
const reasonOf = ({ job }, name) => job(name).metadata.annotations['jobgate.dev/reason'];

describe('job/NAME@VERSION', () => {
  const migrate = (tag, settings = {}) => hook('migrate', { image: `app:${tag}`, settings });
  const labelled = (version) => {
    const sent = migrate('1.0');
    sent.manifest.metadata.labels['app.kubernetes.io/version'] = version;
    return sent;
  };

  test.for([
    ['image tag', migrate('2.0')],
    ['version setting', migrate('1.0', { version: '2.0' })],
    ['version label', labelled('2.0')],
  ])('waits for the Job with that %s, and not for an older one', ([, next]) =>
    scenario(async (stage) => {
      const { send, finish, deleteJob, stateOf } = stage;
      await finish(await send(migrate('0.9')));
      await send(waiter('app', 'job/migrate@2.0'));
      expect(reasonOf(stage, 'app')).toBe('waiting for job/migrate@2.0 (not found)');
      await send(next);
      expect(reasonOf(stage, 'app')).toBe('waiting for job/migrate@2.0 (not complete)');
      await finish('migrate');
      await deleteJob('migrate');
      await send(waiter('later', 'job/migrate@2.0'));
      expect([stateOf('app'), stateOf('later')]).toEqual(['Running', 'Running']);
    }),
  );

  test('counts a version that was skipped as a duplicate, also once its Job is gone', () =>
    scenario(async ({ send, finish, deleteJob, pods }) => {
      await finish(await send(migrate('1.0', { version: 'pinned' })));
      await send(waiter('app', 'job/migrate@2.0'));
      await deleteJob(await send(migrate('2.0', { version: 'pinned' })));
      await send(waiter('later', 'job/migrate@2.0'));
      expect(pods()).toEqual(['migrate', 'app', 'later']);
    }));

  test('counts a version that later ones have superseded, or failed to', () =>
    scenario(async ({ send, finish, stateOf }) => {
      for (const tag of ['1.0', '2.0']) await finish(await send(migrate(tag)));
      await finish(await send(migrate('3.0')), 'Failed');
      await send(waiter('app', 'job/migrate@1.0'));
      expect(stateOf('app')).toBe('Running');
    }));

  test('goes on waiting after a failure, for the retry', () =>
    scenario(async (stage) => {
      const { send, finish, deleteJob, pods } = stage;
      await send(waiter('app', 'job/migrate@1.0'));
      await deleteJob(await send(migrate('1.0')).then((name) => finish(name, 'Failed').then(() => name)));
      expect(reasonOf(stage, 'app')).toBe('waiting for job/migrate@1.0 (failed)');
      await finish(await send(migrate('1.0')));
      expect(pods()).toEqual(['migrate', 'migrate', 'app']);
    }));

  test('goes by the one version of a JobRun that lists none', () =>
    scenario(async ({ send, finish, deleteJob, patch, objects, stateOf }) => {
      await finish(await send(migrate('1.0')));
      await deleteJob('migrate');
      await patch(JOB_RUNS, objects(JOB_RUNS)[0].metadata.name, { spec: { versions: null } });
      await send(waiter('app', 'job/migrate@1.0'));
      await send(waiter('other', 'job/migrate@2.0'));
      expect([stateOf('app'), stateOf('other')]).toEqual(['Running', 'Held']);
    }));
});

describe('job/NAME while Helm is deploying', () => {
  const migrate = (tag) => helmJob('migrate', { image: `app:${tag}` });

  /** Revision 2 is pending, and Helm has created nothing for it yet. */
  const upgrading = (to, steps, ...more) =>
    scenario(async (stage) => {
      await stage.finish(await stage.send(migrate('1.0')));
      await steps(stage, stage.helm.begin({ objects: [...more, migrate(to).manifest] }));
    });

  test('means the Job of this revision', () =>
    upgrading('2.0', async (stage, revision) => {
      await stage.send(waiter('seed', 'job/migrate'));
      expect(reasonOf(stage, 'seed')).toBe('waiting for job/migrate (not created yet in this deploy)');
      await stage.helm.carryOut(revision);
      await stage.after(SECOND);
      await stage.finish('migrate');
      expect(stage.pods()).toEqual(['migrate', 'migrate', 'seed']);
    }));

  test('means the last run if the revision leaves it unchanged', () =>
    upgrading('1.0', async ({ send, stateOf }) =>
      expect(stateOf(await send(waiter('seed', 'job/migrate')))).toBe('Running'),
    ));

  test('means the last run if a hook asks, which Helm will not go past', () => {
    const seed = hook('seed', {
      settings: { 'wait-for': 'job/migrate' },
      annotations: { 'helm.sh/hook': 'pre-upgrade' },
    });
    return upgrading(
      '2.0',
      async ({ helm, after, stateOf }, revision) => {
        await helm.send(revision, seed.manifest);
        await after(SECOND / 2);
        expect(stateOf('seed')).toBe('Running');
      },
      seed.manifest,
    );
  });

  test('means the last run again when the deploy ends without sending it', () =>
    upgrading('2.0', async (stage, revision) => {
      await stage.send(waiter('seed', 'job/migrate'));
      stage.helm.end(revision, 'failed');
      await stage.after(5 * SECOND);
      expect(stage.stateOf('seed')).toBe('Running');
    }));

  test('is not met by the old Job when the deploy replaces it, and ends, between two reads', () =>
    upgrading('2.0', async (stage, revision) => {
      const { api, job, calls, after } = stage;
      const before = calls(/^GET jobs\/migrate$/).length;
      const sending = stage.send(waiter('seed', 'job/migrate'));
      while (calls(/^GET jobs\/migrate$/).length === before) await after(1);
      stage.freeze(0, SECOND);
      await after(10);
      const request = { resource: JOBS, namespace: NAMESPACE };
      await api.send({ ...request, method: 'DELETE', name: job('migrate').metadata.name });
      await api.send({ ...request, method: 'POST', body: migrate('2.0').manifest });
      stage.helm.end(revision);
      await Promise.all([sending, after(3 * SECOND)]);
      expect(reasonOf(stage, 'seed')).toBe('waiting for job/migrate (not complete)');
    }));
});

describe('a cycle', () => {
  const cycleOf = (stage, name) => reasonOf(stage, name).split('cannot end by itself: ')[1];

  test('of two Jobs is named on each at once', () =>
    scenario(async (stage) => {
      await stage.send(waiter('a', 'job/b@1.0', { image: 'a:1.0' }));
      await stage.send(waiter('b', 'job/a@1.0', { image: 'b:1.0' }));
      await stage.send(waiter('outside', 'job/a'));
      expect(['a', 'b', 'outside'].map((name) => cycleOf(stage, name))).toEqual([
        'job/a waits for job/b waits for job/a',
        'job/b waits for job/a waits for job/b',
        undefined,
      ]);
    }));

  test('is named by the Job that closes it, until any of its Jobs goes', () =>
    scenario(async (stage) => {
      for (const [name, next] of ['ab', 'bc', 'ca']) await stage.send(waiter(name, `job/${next}`));
      expect(cycleOf(stage, 'c')).toBe('job/c waits for job/a waits for job/b waits for job/c');
      await stage.deleteJob('b');
      expect(reasonOf(stage, 'c')).toBe('waiting for job/a (not complete)');
    }));

  test('may lead through a queue', () =>
    scenario(async (stage) => {
      const settings = { series: 'db', concurrency: 'queue' };
      await stage.send(waiter('a', 'job/b', { settings }));
      await stage.send(plainJob('b', { settings }));
      expect(cycleOf(stage, 'a')).toBe('job/a waits for job/b waits for job/a');
    }));

  test('is not made by a wait for a version that has run', () =>
    scenario(async (stage) => {
      await stage.finish(await stage.send(hook('b', { image: 'b:1.0' })));
      await stage.send(waiter('a', 'job/b@1.0, configmap/go'));
      await stage.send(hook('b', { image: 'b:2.0', settings: { 'wait-for': 'job/a' } }));
      expect(reasonOf(stage, 'b')).toBe('waiting for job/a (not complete)');
    }));
});

describe('concurrency: queue', () => {
  /** In no alphabetical order. */
  const NAMES = ['e', 'a', 'd', 'b', 'c'];
  const queued = (name, { image, ...settings } = {}) =>
    plainJob(name, { image, settings: { series: 'db', concurrency: 'queue', ...settings } });

  /** All within one second. */
  async function sendAll({ send, after }, settings) {
    await after(SECOND - (Date.now() % SECOND));
    await Promise.all(NAMES.map((name, index) => after(index * 50).then(() => send(queued(name, settings)))));
  }

  async function drain(stage, from = 0) {
    for (let index = from; index < NAMES.length; index++) {
      expect(stage.pods()).toEqual(NAMES.slice(0, index + 1));
      await stage.finish(NAMES[index]);
    }
  }

  test.for([
    [1, {}],
    [3, {}],
    [3, { run: 'always', image: 'app:1.0' }],
  ])('runs one at a time, oldest first, with %i replicas and %j', ([replicas, settings]) =>
    scenario(
      async (stage) => {
        await sendAll(stage, settings);
        expect(new Set(stage.objects(JOBS).map(({ metadata }) => metadata.creationTimestamp)).size).toBe(1);
        expect(reasonOf(stage, 'd')).toBe('waiting for Job a, which is ahead of it in the queue');
        await drain(stage);
      },
      { replicas },
    ),
  );

  test('lets the next one go after a failure or a deletion, but not after that of one that only waits', () =>
    scenario(async (stage) => {
      await sendAll(stage);
      await stage.deleteJob('a');
      expect(stage.pods()).toEqual(['e']);
      await stage.finish('e', 'Failed');
      expect(stage.pods()).toEqual(['e', 'd']);
      await stage.deleteJob('d');
      expect(stage.pods()).toEqual(['e', 'd', 'b']);
    }));

  test('keeps its order across a restart, in which the running Job ends', () =>
    scenario(
      async (stage) => {
        await sendAll(stage);
        stage.stop();
        await stage.finish('e');
        await stage.start();
        await stage.after(MINUTE);
        await drain(stage, 1);
      },
      { replicas: 3 },
    ));

  test.for([
    ['at once', 0],
    ['late', 2 * SECOND],
  ])('holds across a restart when a policy sets it, and the policies are listed %s', ([, lateMs]) =>
    scenario(async (stage) => {
      await stage.create(JOB_POLICIES, 'db', { spec: { settings: { series: 'db', concurrency: 'queue' } } });
      for (const name of NAMES) await stage.send(plainJob(name));
      stage.stop();
      stage.stall(/^GET jobpolicies$/, lateMs);
      await stage.start();
      await stage.after(MINUTE);
      await drain(stage);
    }),
  );

  test('has no timeout, holds no other series, and skips a duplicate when its turn comes', () =>
    scenario(async ({ send, finish, after, stateOf, pods }) => {
      const same = { image: 'app:1.0', 'on-duplicate': 'skip' };
      await send(queued('first', same));
      await send(queued('again', same));
      await send(queued('next'));
      await send(queued('other', { series: 'cache' }));
      await after(20 * MINUTE);
      await finish('first');
      expect([stateOf('again'), pods()]).toEqual(['Complete', ['first', 'other', 'next']]);
    }));
});
