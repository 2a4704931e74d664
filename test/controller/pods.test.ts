import { expect, test } from 'vitest';
import { gateNewPod } from '../../src/admission/pod.js';
import { CONFIG_MAPS, NAMESPACES, PODS, SECRETS } from '../../src/cluster/client/resources.js';
import { NAMESPACE } from '../fixtures/cluster/jobs.js';
import { helmJob, hook, plainJob } from '../fixtures/cluster/manifests.js';
import { MINUTE, scenario, SECOND, type Stage } from '../fixtures/cluster/scenario.js';

const GATE = { name: 'jobgate.dev/wait' };
const REPLICA_SET = { kind: 'ReplicaSet', name: 'app-abc', uid: 'set', controller: true };

/** As the webhook leaves it. */
function pod(waitFor: string, { gates = [GATE], owned = false, revision = '' } = {}) {
  const labels = { 'jobgate.dev/wait': 'true', 'pod-template-hash': 'abc', 'controller-revision-hash': revision };
  const metadata = {
    labels,
    annotations: { 'jobgate.dev/wait-for': waitFor },
    ownerReferences: owned ? [REPLICA_SET] : [],
  };
  return { metadata, spec: { schedulingGates: gates } };
}

const gated = ({ objects }: Stage) =>
  objects(PODS)
    .filter(({ spec }) => spec?.schedulingGates.some(({ name }) => name === GATE.name))
    .map(({ metadata }) => metadata.name);

test('a pod waits for its version of a Job, tells each change once, and loses only its own gate', () =>
  scenario(
    async (stage) => {
      const { create, send, finish, events, after, objects } = stage;
      await finish(await send(plainJob('migrate', { image: 'app:1' })));
      await create(PODS, 'app', pod('job/migrate@2', { gates: [{ name: 'before' }, GATE, { name: 'after' }] }));
      await after(60 * MINUTE);
      expect(events('app')).toEqual(['Waiting']);

      await send(plainJob('migrate', { image: 'app:2' }));
      expect(gated(stage)).toEqual(['app']);
      await finish('migrate');
      const { spec } = objects(PODS).find(({ metadata }) => metadata.name === 'app')!;
      expect(spec.schedulingGates).toEqual([{ name: 'before' }, { name: 'after' }]);
      expect(events('app')).toEqual(['Waiting', 'Waiting', 'Released']);
    },
    { replicas: 3 },
  ));

test.for([
  ['configmap', CONFIG_MAPS, 1.5 * SECOND],
  ['secret', SECRETS, 9 * SECOND],
] as const)('500 pods that wait for a %s cost nothing each, and all go when it comes', ([kind, resource, withinMs]) =>
  scenario(async (stage) => {
    const { create, after, calls } = stage;
    await Promise.all(Array.from({ length: 500 }, (_, index) => create(PODS, `pod-${index}`, pod(`${kind}/settings`))));
    await after(5 * SECOND);
    const made = () => calls(/settings|pods|events/).length;
    const before = made();
    await after(5 * MINUTE);
    // A Secret is polled, once for all of them.
    expect(made() - before).toBeLessThanOrEqual(kind === 'secret' ? 60 : 0);
    expect(gated(stage)).toHaveLength(500);

    await create(resource, 'settings');
    await after(withinMs);
    expect(gated(stage)).toEqual([]);
  }),
);

test('a pod past the gate lets its own revision through, also for a jobgate that starts when the pod is long gone', () =>
  scenario(async (stage) => {
    const { create, remove, after, stop, start } = stage;
    const of = (revision: string, gates = [GATE]) => pod(`job/absent@${revision}`, { owned: true, revision, gates });
    await create(PODS, 'old', of('1'));
    await create(PODS, 'new', of('2'));
    await create(PODS, 'past', of('1', []));
    expect(gated(stage)).toEqual(['new']);

    for (const name of ['old', 'past']) await remove(PODS, name);
    stop();
    await after(60 * MINUTE);
    await start();
    await create(PODS, 'healed', of('1'));
    expect(gated(stage)).toEqual(['new']);
  }));

test.for([
  ['audit mode', NAMESPACES, NAMESPACE, { labels: { 'jobgate.dev/mode': 'audit' } }],
  ['the label to ignore it', PODS, 'app', { labels: { 'jobgate.dev/ignore': 'true' } }],
  ['the end of its wait-for', PODS, 'app', { annotations: { 'jobgate.dev/wait-for': null } }],
] as const)('%s releases a pod', ([, resource, name, metadata]) =>
  scenario(async (stage) => {
    await stage.create(PODS, 'app', pod('job/absent'));
    await stage.patch(resource, name, { metadata });
    expect([gated(stage), stage.events('app')]).toEqual([[], ['Waiting', 'Released']]);
  }),
);

test('a release survives a crash and an outage', () =>
  scenario(async (stage) => {
    await stage.create(PODS, 'app', pod('configmap/settings'));
    stage.crashAt(/^PATCH pods/);
    await stage.create(CONFIG_MAPS, 'settings');
    const mend = stage.refuse(/^PATCH pods/);
    await stage.start();
    await stage.after(MINUTE);
    expect(gated(stage)).toEqual(['app']);
    mend();
    await stage.after(10 * SECOND);
    expect(gated(stage)).toEqual([]);
  }));

test.for(['Job', 'pod'])('a cycle through a Deployment is named at once when the %s comes first', (first) =>
  scenario(async ({ send, create, remove, events, job }) => {
    const steps = [
      () => send(plainJob('migrate', { settings: { 'wait-for': 'deployment/app' } })),
      () => create(PODS, 'app', pod('job/migrate', { owned: true })),
    ];
    for (const step of first === 'Job' ? steps : steps.toReversed()) await step();
    const reason = () => job('migrate')!.metadata.annotations['jobgate.dev/reason'];
    expect(reason()).toContain('job/migrate waits for deployment/app waits for job/migrate');
    expect([events('migrate').at(-1), events('app').at(-1)]).toEqual(['WaitCycle', 'WaitCycle']);

    await remove(PODS, 'app');
    expect(reason()).toBe('waiting for deployment/app (not ready)');
  }),
);

test.for(['job/migrate@1', 'job/migrate'])(
  'once a cleanup has deleted %s, its revision still scales from zero, and a new one waits for the next run',
  (waitFor) =>
    scenario(async (stage) => {
      const { create, send, finish, remove, deleteJob, runs } = stage;
      await create(PODS, 'first', pod(waitFor, { owned: true, revision: '1' }));
      await finish(await send(helmJob('migrate')));
      await remove(PODS, 'first');
      await deleteJob('migrate');
      expect(runs()).toEqual([]);
      await create(PODS, 'later', pod(waitFor, { owned: true, revision: '1' }));
      await create(PODS, 'new', pod(`${waitFor},`, { owned: true, revision: '2' }));
      expect(gated(stage)).toEqual(['new']);
      await finish(await send(helmJob('migrate')));
      expect(gated(stage)).toEqual([]);
    }),
);

test('a rollout that no Helm revision accounts for allows ten seconds for its Job to change', () =>
  scenario(async (stage) => {
    await stage.finish(await stage.send(plainJob('migrate')));
    await stage.create(PODS, 'app', pod('job/migrate', { owned: true }));
    await stage.after(8 * SECOND);
    expect(gated(stage)).toEqual(['app']);
    await stage.after(2 * SECOND);
    expect(gated(stage)).toEqual([]);
  }));

test("a run that ends between a deploy's workload and its Job is not that of the deploy", () =>
  scenario(async (stage) => {
    const { create, send, finish, after } = stage;
    await send(plainJob('migrate'));
    await after(MINUTE);
    await create(PODS, 'app', pod('job/migrate', { owned: true }));
    await after(SECOND);
    await finish('migrate');
    await send(plainJob('migrate', { image: 'migrate:2' }));
    expect(gated(stage)).toEqual(['app']);
    await finish('migrate');
    expect(gated(stage)).toEqual([]);
  }));

test.for([false, true])(
  'a bare reference follows the image, from a pod and from a Job (the Job is gone: %s)',
  (isGone) =>
    scenario(async (stage) => {
      const { create, send, finish, stateOf } = stage;
      const withImage = (image: string) => ({
        ...pod('job/migrate'),
        spec: { schedulingGates: [GATE], containers: [{ image }] },
      });
      for (const image of ['shop:1', 'shop:2']) await finish(await send(plainJob('migrate', { image })));
      if (isGone) await stage.deleteJob('migrate');
      const images = {
        older: 'shop:1',
        pinned: `docker.io/library/shop:2@sha256:${'a'.repeat(64)}`,
        newer: 'shop:3',
        other: 'web:3',
      };
      for (const [name, image] of Object.entries(images)) await create(PODS, name, withImage(image));
      await send(plainJob('seed', { image: 'shop:3', input: 'seed', settings: { 'wait-for': 'job/migrate' } }));
      expect([gated(stage), stateOf('seed')]).toEqual([['newer'], 'Held']);
      await finish(await send(plainJob('migrate', { image: 'shop:3' })));
      expect([gated(stage), stateOf('seed')]).toEqual([[], 'Running']);
    }),
);

test('a sidecar that the pod shares with the Job does not make the old run count', () =>
  scenario(async (stage) => {
    const migration = (image: string) => {
      const sent = plainJob('migrate', { image });
      sent.manifest.spec.template.spec.containers.push({ name: 'proxy', image: 'proxy:2.11' });
      return sent;
    };
    await stage.finish(await stage.send(migration('shop:1')));
    const containers = [{ image: 'proxy:2.11' }, { image: 'shop:2' }];
    await stage.create(PODS, 'app', { ...pod('job/migrate'), spec: { schedulingGates: [GATE], containers } });
    await stage.after(MINUTE);
    expect(gated(stage)).toEqual(['app']);
    await stage.finish(await stage.send(migration('shop:2')));
    expect(gated(stage)).toEqual([]);
  }));

test.for([
  ['kubectl', 'held', plainJob],
  ['kubectl', 'timed out', plainJob],
  ['Helm', 'timed out', helmJob],
] as const)('a replaced run does not stand in for a Job from %s that is deleted when %s', ([, when, jobOf]) =>
  scenario(async (stage) => {
    const { create, send, finish, after } = stage;
    await finish(await send(jobOf('migrate')));
    await after(MINUTE);
    const next = jobOf('migrate', { image: 'migrate:2', settings: { 'wait-for': 'configmap/db' } });
    await send(next);
    await create(PODS, 'app', pod('job/migrate', { owned: true }));
    await after((when === 'held' ? 1 : 6) * MINUTE);
    await stage.deleteJob('migrate');
    await after(MINUTE);
    expect(gated(stage)).toEqual(['app']);

    await create(CONFIG_MAPS, 'db');
    await finish(await send(next));
    expect(gated(stage)).toEqual([]);
  }),
);

test('an earlier run does not count between the deletion of a replaced Job and the creation of the next', () =>
  scenario(async (stage) => {
    const { create, send, finish, after, job } = stage;
    for (const image of ['migrate:1', 'migrate:2']) await finish(await send(plainJob('migrate', { image })));
    await after(MINUTE);
    await create(PODS, 'app', pod('job/migrate@1', { owned: true }));
    await send(plainJob('migrate', { settings: { 'wait-for': 'configmap/db' } }));
    await stage.deleteJob('migrate');
    await after(MINUTE);
    expect([job('migrate'), gated(stage)]).toEqual([undefined, ['app']]);
    await finish(await send(plainJob('migrate')));
    expect(gated(stage)).toEqual([]);
  }));

test('a replaced run counts again once its Job is sent again and rejected', () =>
  scenario(async (stage) => {
    const { create, send, finish } = stage;
    await finish(await send(plainJob('migrate')));
    await send(plainJob('migrate', { image: 'migrate:2', settings: { 'wait-for': 'configmap/db' } }));
    await stage.deleteJob('migrate');
    await create(PODS, 'app', pod('job/migrate'));
    expect(gated(stage)).toEqual(['app']);
    await expect(send(plainJob('migrate'))).rejects.toThrow();
    await stage.after(SECOND);
    expect(gated(stage)).toEqual([]);
  }));

const AFTER_DB = { 'wait-for': 'configmap/db' };

test.for([
  ['an ordinary Job', helmJob],
  ['a hook', hook],
] as const)(
  "a wait for a series is for %s that is named by Helm's revision, before it comes and while it is held",
  ([, jobOf]) =>
    scenario(async (stage) => {
      const { helm, create, finish, after } = stage;
      const chart = (image: string, settings = {}) => ({
        objects: (revision) => [jobOf(`migrate-${revision}`, { image, settings }).manifest],
      });
      void helm.upgrade(chart('migrate:1'));
      await after(SECOND);
      await finish('migrate-1');
      await after(MINUTE);

      const revision = helm.begin(chart('migrate:2', AFTER_DB));
      await create(PODS, 'early', pod('job/migrate', { owned: true, revision: '2' }));
      void helm.carryOut(revision);
      await after(SECOND);
      await create(PODS, 'late', pod('job/migrate', { owned: true, revision: '3' }));
      await after(MINUTE);
      expect(gated(stage)).toEqual(['early', 'late']);
      await create(CONFIG_MAPS, 'db');
      await finish('migrate-2');
      expect(gated(stage)).toEqual([]);
    }),
);

test('a wait for a series ends under helm --wait if the revision leaves its Job as it is, or has it skipped', () =>
  scenario(async (stage) => {
    const { helm, create, finish, send, after } = stage;
    const named = (name: string) =>
      helmJob(name, { image: 'migrate:1', settings: { series: 'migrate', version: '1' } });
    await finish(await send(named('migrate-a')));
    for (const [index, name] of ['migrate-a', 'migrate-b', 'migrate-b'].entries()) {
      await after(MINUTE);
      const { manifest } = named(name);
      const revision = helm.begin({ objects: [manifest] });
      await create(PODS, `app-${index}`, pod('job/migrate', { owned: true, revision: `${index}` }));
      await helm.send(revision, manifest);
      await after(SECOND);
      expect(gated(stage)).toEqual([]);
      helm.end(revision);
    }
    expect(stage.pods()).toEqual(['migrate-a']);
  }));

test('the last run of a series does not stand in for its next Job, which is held or has timed out', () =>
  scenario(async (stage) => {
    const { create, send, finish, after, stateOf } = stage;
    const version = (tag: string, settings = {}) =>
      plainJob(`migrate-${tag}`, { image: `migrate:${tag}`, settings: { series: 'migrate', ...settings } });
    await finish(await send(version('a')));
    await after(MINUTE);
    await create(PODS, 'app', pod('job/migrate', { owned: true }));
    await send(version('b', AFTER_DB));
    await create(PODS, 'older', pod('job/migrate@a'));
    await after(20 * MINUTE);
    expect([stateOf('migrate-b'), gated(stage)]).toEqual(['Failed', ['app']]);

    // A Job does not wait for itself by waiting for its series.
    await finish(await send(version('c', { 'wait-for': 'job/migrate' })));
    expect(gated(stage)).toEqual([]);
  }));

const DIGEST = `sha256:${'a'.repeat(64)}`;

test.for([
  [`app:1@${DIGEST}`, `1@${DIGEST}`],
  [`app:1@${DIGEST}`, '1'],
  [`app@${DIGEST}`, DIGEST],
  ['app', 'latest'],
])(
  'an image with a digest or no tag answers to its version as a chart writes it, also once its Job is gone (%#)',
  ([image, version]) =>
    scenario(async (stage) => {
      await stage.create(PODS, 'app', pod(`job/migrate@${version}`));
      await stage.create(PODS, 'other', pod(`job/migrate@1@sha256:${'b'.repeat(64)}`));
      await stage.finish(await stage.send(plainJob('migrate', { image })));
      await stage.deleteJob('migrate');
      await stage.create(PODS, 'later', pod(`job/migrate@${version}`));
      expect(gated(stage)).toEqual(['other']);
    }),
);

test.for([
  ['job/migrate@1', { ...REPLICA_SET, kind: 'Job', name: 'migrate' }],
  ['deployment/app', REPLICA_SET],
  ['statefulset/db', { ...REPLICA_SET, kind: 'StatefulSet', name: 'db' }],
] as const)('a pod does not wait for %s, which is its own workload', ([own, owner]) => {
  const of = (waitFor: string, gates = [GATE]) => {
    const { metadata, spec } = pod(waitFor, { gates });
    return { metadata: { ...metadata, ownerReferences: [owner] }, spec };
  };
  expect(gateNewPod({} as never, { namespace: NAMESPACE, pod: of(own, []) } as never)).toEqual({
    allowed: true,
    patch: [expect.objectContaining({ path: '/metadata/labels/jobgate.dev~1revision' })],
    warnings: [expect.stringContaining('own workload')],
  });
  return scenario(async (stage) => {
    await stage.create(PODS, 'app', of(`${own}, configmap/settings`));
    expect(gated(stage)).toEqual(['app']);
    await stage.create(CONFIG_MAPS, 'settings');
    expect(gated(stage)).toEqual([]);
  });
});

test.for([/^GET configmaps/, /^PATCH pods/])('a pod is told once that %s keeps failing', (call) =>
  scenario(async (stage) => {
    await stage.create(CONFIG_MAPS, 'settings');
    const mend = stage.refuse(call);
    await stage.create(PODS, 'app', pod('configmap/settings'));
    await stage.after(5 * SECOND);
    expect(stage.events('app')).toEqual([]);
    await stage.after(MINUTE);
    expect([gated(stage), stage.events('app')]).toEqual([['app'], ['Waiting']]);
    mend();
    await stage.after(10 * SECOND);
    expect([gated(stage), stage.events('app')]).toEqual([[], ['Waiting', 'Released']]);
  }),
);
