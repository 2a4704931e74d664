import { describe, expect, test } from 'vitest';
import { CRDS, JOB_POLICIES, NAMESPACES } from '../../src/cluster/client/resources.js';
import { NAMESPACE } from '../fixtures/cluster/jobs.js';
import { hook, plainJob } from '../fixtures/cluster/manifests.js';
import { MINUTE, scenario, SECOND } from '../fixtures/cluster/scenario.js';

const LEDGER = / jobruns/;
const ESTABLISHED = { status: { conditions: [{ type: 'Established', status: 'True' }] } };
const waiting = (target: string) => plainJob('app', { settings: { 'wait-for': target, 'wait-timeout': '1m' } });

describe.each([1, 2])('with %i replicas', (replicas) => {
  test('a new version is released, and a duplicate is skipped, each told once', () =>
    scenario(
      async ({ send, finish, after, pods, stateOf, runs, events }) => {
        for (const image of ['app:1', 'app:2']) await finish(await send(hook('migrate', { image })));
        await send(hook('migrate', { image: 'app:2' }));
        await after(5 * SECOND);
        expect(pods()).toHaveLength(2);
        expect(stateOf('migrate')).toBe('Complete');
        expect(events()).toEqual(['Admitted', 'Released', 'Skipped']);
        expect(runs().map(({ duplicates }) => duplicates.stopped)).toEqual([0, 1]);
      },
      { replicas },
    ));

  test('of twins that arrive together, one runs, and the other is rejected once that completes', () =>
    scenario(
      async ({ send, finish, pods, stateOf, events }) => {
        const names = await Promise.all([send(plainJob('task-')), send(plainJob('task-'))]);
        expect(names.map(stateOf).sort()).toEqual(['Held', 'Running']);
        const twin = names.find((name) => stateOf(name) === 'Held')!;
        await finish(pods()[0]);
        expect(pods()).toHaveLength(1);
        expect(stateOf(twin)).toBe('Failed');
        expect(events(twin)).toEqual(['Waiting', 'Rejected']);
      },
      { replicas },
    ));

  test.each(['fails', 'is deleted'])('a twin takes the claim over when the claimant %s', (fate) =>
    scenario(
      async ({ send, finish, deleteJob, pods, runs }) => {
        const [first, second] = [await send(plainJob('task-')), await send(plainJob('task-'))];
        expect(pods()).toEqual([first]);
        await (fate === 'fails' ? finish(first, 'Failed') : deleteJob(first));
        expect(pods()).toEqual([first, second]);
        expect(runs()).toMatchObject([{ job: { name: second }, outcome: 'Running' }]);
      },
      { replicas },
    ),
  );
});

describe('wait-for', () => {
  test('wakes on the Job that it names, and on no other', () =>
    scenario(async ({ send, finish, pods, calls, events }) => {
      await send(plainJob('db'));
      await send(waiting('job/db'));
      const looks = calls(/^GET jobs\/app$/).length;
      await finish(await send(plainJob('other')));
      expect(looks).toBeGreaterThan(0);
      expect(calls(/^GET jobs\/app$/)).toHaveLength(looks);
      await finish('db');
      expect(pods()).toEqual(['db', 'other', 'app']);
      expect(events('app').at(-1)).toBe('Released');
    }));

  test('wakes on the CRD that it names, and on no other', () =>
    scenario(async ({ send, create, pods, calls }) => {
      await send(waiting('crd/widgets.example.com'));
      const before = calls();
      await create(CRDS, 'gadgets.example.com', ESTABLISHED);
      expect(calls()).toEqual(before);
      expect(pods()).toEqual([]);
      await create(CRDS, 'widgets.example.com', ESTABLISHED);
      expect(pods()).toEqual(['app']);
    }));

  test('fails the Job at its wait-timeout, and not before', () =>
    scenario(async ({ send, after, stateOf, pods, runs, events }) => {
      await send(waiting('job/db'));
      await after(59 * SECOND);
      expect(stateOf('app')).toBe('Held');
      await after(2 * SECOND);
      expect(stateOf('app')).toBe('Failed');
      expect({ pods: pods(), runs: runs() }).toEqual({ pods: [], runs: [] });
      expect(events()).toEqual(['Waiting', 'WaitTimeout']);
    }));

  test.each(['Ignore', 'Fail'] as const)('times out with an unreadable ledger, under %s', (failurePolicy) =>
    scenario(
      async ({ send, refuse, after, stateOf, pods, events }) => {
        await send(waiting('job/db'));
        refuse(LEDGER);
        await after(59 * SECOND);
        expect(stateOf('app')).toBe('Held');
        await after(4 * SECOND);
        expect(stateOf('app')).toBe('Failed');
        expect(pods()).toEqual([]);
        expect(events().at(-1)).toBe('WaitTimeout');
      },
      { config: { failurePolicy } },
    ),
  );

  test('ends when the namespace leaves enforce', () =>
    scenario(async ({ send, patch, pods }) => {
      await send(waiting('job/db'));
      expect(pods()).toEqual([]);
      await patch(NAMESPACES, NAMESPACE, { metadata: { labels: { 'jobgate.dev/mode': 'audit' } } });
      expect(pods()).toEqual(['app']);
    }));
});

test.for([{ waitFor: ['secret/db'] }, { concurrency: 'queue' }])(
  "a Job that started during an outage, in spite of a policy's %j, is reported as unchecked",
  (settings) =>
    scenario(async ({ create, stop, send, start, pods, events }) => {
      await create(JOB_POLICIES, 'order', { spec: { settings } });
      stop();
      await send(plainJob('task'));
      await start();
      expect(pods()).toEqual(['task']);
      expect(events()).toEqual(['Unchecked']);
    }),
);

describe('with an unreadable ledger, a held Job', () => {
  test('runs unchecked after ten seconds under Ignore, and is recorded later', () =>
    scenario(async ({ send, refuse, after, pods, runs, events }) => {
      const mend = refuse(LEDGER);
      const name = await send(plainJob('task-'));
      await after(9 * SECOND);
      expect(pods()).toEqual([]);
      await after(11 * SECOND);
      expect(pods()).toEqual([name]);
      mend();
      await after(MINUTE);
      expect(runs()).toMatchObject([{ job: { name }, outcome: 'Running' }]);
      expect(events()).toEqual(['Unchecked']);
    }));

  test('stays held under Fail, until the ledger is back', () =>
    scenario(
      async ({ send, refuse, after, pods, events }) => {
        const mend = refuse(LEDGER);
        const name = await send(plainJob('task-'));
        await after(10 * MINUTE);
        expect(pods()).toEqual([]);
        mend();
        await after(MINUTE);
        expect(pods()).toEqual([name]);
        expect(events()).toEqual(['Released']);
      },
      { config: { failurePolicy: 'Fail' } },
    ));
});

test('a crash between a claim and the release costs neither the run nor a second record', () =>
  scenario(async ({ send, crashAt, start, pods, runs }) => {
    crashAt(/^PATCH jobs\//);
    const name = await send(plainJob('task-'));
    expect({ pods: pods(), runs: runs() }).toMatchObject({ pods: [], runs: [{ outcome: 'Running' }] });
    await start();
    expect({ pods: pods(), runs: runs() }).toMatchObject({ pods: [name], runs: [{ job: { name } }] });
  }));

test('a crash between a skip and its mark starts no pod, and the next replica tidies the Job', () =>
  scenario(async ({ send, finish, crashAt, start, after, job, stateOf, pods, runs }) => {
    await finish(await send(hook('migrate')));
    const { uid } = job('migrate')!.metadata;
    crashAt(/^PATCH jobs\/migrate$/);
    await send(hook('migrate'));
    await after(5 * SECOND);
    expect(stateOf('migrate')).toBe('Complete');
    expect(job('migrate')!.spec.parallelism).toBe(0);
    await start();
    expect(job('migrate')!.spec.parallelism).toBe(1);
    expect(job('migrate')!.metadata.labels).not.toHaveProperty(['jobgate.dev/held']);
    expect(pods()).toHaveLength(1);
    expect(runs()).toMatchObject([{ job: { uid }, outcome: 'Complete' }]);
  }));
