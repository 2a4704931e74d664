import { expect, test } from 'vitest';
import { CONFIG_MAPS, JOB_POLICIES, JOB_RUNS, PODS, SECRETS } from '../../src/cluster/client/resources.js';
import { failureOf } from '../../src/rules/runs/attempts.js';
import { attemptsOf } from '../../src/rules/runs/job-run.js';
import { argoJob, helmJob, hook, plainJob } from '../fixtures/cluster/manifests.js';
import { scenario, SECOND } from '../fixtures/cluster/scenario.js';
import { RUN_V1 } from '../fixtures/stored-v1.js';

/** A ConfigMap, and a hook that consumes it. `deploy` resolves to whether the hook ran. */
const inRelease = (play) =>
  scenario(async (stage) => {
    await stage.create(CONFIG_MAPS, 'settings', { data: { level: '1', colour: 'red' } });
    await stage.after(2 * SECOND);
    async function deploy(options = {}, outcome?) {
      await stage.send(hook('migrate', { input: 'settings', ...options }));
      const runs = stage.stateOf('migrate') === 'Running';
      if (runs) await stage.finish('migrate', outcome);
      return runs;
    }
    async function change(data) {
      await stage.patch(CONFIG_MAPS, 'settings', { data });
      await stage.after(2 * SECOND);
    }
    await play({ ...stage, deploy, change });
  });

test('each token runs a Job once, and taking it away runs nothing', () =>
  inRelease(async ({ deploy }) => {
    const ran = [];
    for (const rerun of [undefined, 'a', 'a', 'b', 'a', undefined])
      ran.push(await deploy({ settings: rerun && { rerun } }));
    expect(ran).toEqual([true, true, false, true, false, false]);
  }));

test("the manifest's token stays used however often jobgate rerun asks", () =>
  inRelease(async ({ deploy }) => {
    for (let round = 0; round < 22; round++)
      expect(await deploy({ settings: { rerun: 'a', 'rerun-request': `request-${round}` } })).toBe(true);
    expect(await deploy({ settings: { rerun: 'a' } })).toBe(false);
  }));

test.each([
  ['Argo CD', argoJob, undefined],
  ['Helm', helmJob, 'Complete'],
])("a policy's new token has a finished Job of %s sent again, once", (_, jobOf, atFirst) =>
  scenario(async ({ send, finish, create, after, stateOf, pods }) => {
    await finish(await send(jobOf('work')));
    await create(JOB_POLICIES, 'again', { spec: { settings: { rerun: 'a' } } });
    expect(stateOf('work')).toBe(atFirst);
    await after(11 * SECOND);
    expect(stateOf('work')).toBeUndefined();
    await finish(await send(jobOf('work')));
    await after(60 * SECOND);
    expect([stateOf('work'), pods().length]).toEqual(['Complete', 2]);
  }),
);

test('once-ever outlasts a new image and a new input, but not a failure, a token or a reinstall', () =>
  inRelease(async ({ deploy, change, helm }) => {
    const seed = (image, more = {}, outcome?) => deploy({ image, settings: { run: 'once-ever', ...more } }, outcome);
    expect([await seed('seed:1', {}, 'Failed'), await seed('seed:2')]).toEqual([true, true]);
    await change({ level: '2' });
    expect([await seed('seed:3'), await seed('seed:3', { rerun: 'a' }), await seed('seed:4', { rerun: 'a' })]).toEqual([
      false,
      true,
      false,
    ]);
    await helm.uninstall();
    expect(await seed('seed:4')).toBe(true);
  }));

test('ignore-inputs leaves out the key that it names, and no other', () =>
  inRelease(async ({ deploy, change }) => {
    const options = { settings: { 'ignore-inputs': 'configmap/settings/colour' } };
    await deploy(options);
    await change({ colour: 'blue' });
    expect(await deploy(options)).toBe(false);
    await change({ level: '2' });
    expect(await deploy(options)).toBe(true);
  }));

test('a run keeps its last five attempts', () =>
  inRelease(async ({ deploy, runs }) => {
    for (let round = 0; round < 6; round++) await deploy({}, 'Failed');
    await deploy();
    const failed = { cause: 'Retry', outcome: 'Failed', failure: { reason: 'PodEnded' } };
    expect(attemptsOf({ spec: runs()[0] })).toMatchObject([failed, failed, failed, failed, { outcome: 'Complete' }]);
  }));

test.each([
  ['kept, and masked', {}, 'login ***'],
  ['left out on request', { terminationMessages: false }, undefined],
  ['left out if its Secret may not be read', { readSecrets: false }, undefined],
  ['left out if its Secret is gone', { isGone: true }, undefined],
])('the output of a failed container is %s', (_what, { isGone, ...config }, message) =>
  scenario(
    async ({ create, send, finish, runs, job }) => {
      if (!isGone) await create(SECRETS, 'db', { data: { password: btoa('hunter2') } });
      const sent = await send(plainJob('migrate'));
      const { uid } = job('migrate').metadata;
      const terminated = { exitCode: 3, reason: 'Error', message: 'login hunter2' };
      await create(PODS, 'migrate-1', {
        metadata: {
          labels: { 'batch.kubernetes.io/controller-uid': uid },
          ownerReferences: [{ kind: 'Job', name: 'migrate', uid, controller: true }],
        },
        spec: { containers: [{ name: 'main', envFrom: [{ secretRef: { name: 'db' } }] }] },
        status: { containerStatuses: [{ name: 'main', state: { terminated } }] },
      });
      await finish(sent, 'Failed');
      expect(runs()[0].failure).toEqual({ container: 'main', exitCode: 3, reason: 'Error', message });
    },
    { config },
  ),
);

test.each([
  [3, { container: 'main', exitCode: 3 }],
  [0, { container: 'proxy', exitCode: 143 }],
])('with a sidecar that was stopped after the container exited with %i, the failure is %o', (exitCode, failure) => {
  const ended = (name, exitCode, finishedAt) => [{ name, state: { terminated: { exitCode, finishedAt } } }];
  const pod = {
    metadata: {},
    spec: { initContainers: [{ name: 'proxy', restartPolicy: 'Always' }] },
    status: {
      containerStatuses: ended('main', exitCode, '2026-01-01T00:00:00Z'),
      initContainerStatuses: ended('proxy', 143, '2026-01-01T00:00:02Z'),
    },
  };
  expect(failureOf({}, [pod])).toEqual(failure);
});

test('a JobRun from before attempts were kept has one', () => {
  expect(attemptsOf(RUN_V1)).toMatchObject([{ job: 'migrate', outcome: 'Complete', failure: undefined }]);
});

test.each([
  ['marked', false, false],
  ['marked', true, false],
  ['adopted', false, false],
  ['adopted', true, true],
])('a run that was %s, with its input written since: %s, runs again: %s', (provisional, written, runs) =>
  inRelease(async ({ deploy, change, patch, objects }) => {
    await deploy();
    const context = { provisional, keyId: null, inputs: null, installation: null, serviceAccount: null };
    await patch(JOB_RUNS, objects(JOB_RUNS)[0].metadata.name, { spec: { context } });
    if (written) await change({ level: '2' });
    expect(await deploy()).toBe(runs);
    await change({ level: '3' });
    expect(await deploy()).toBe(true);
  }),
);
