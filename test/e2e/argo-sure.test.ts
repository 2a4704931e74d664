import { describe, expect, test } from 'vitest';
import {
  databaseOnClaim,
  expectOnlyGroundedSkips,
  expectSkipped,
  podCounts,
  reasonOf,
  releaseOfHooks,
  replaceClaim,
} from '../fixtures/shop-release.js';
import { chartFiles, eventually, job, useTestbed } from './testbed/index.js';

const bed = useTestbed({ argo: true, workloads: true, values: { webhook: { timeoutSeconds: 30 } } });

const APP = 'example.test/app:1';
const WITNESS = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'witness' } };
const files = (...objects) => ({ 'all.yaml': [WITNESS, ...objects] });
const settings = (level) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data: { level } });
const argoHook = (name, phase, more = {}) =>
  job({ name, image: APP, annotations: { 'argocd.argoproj.io/hook': phase, ...more } });
const PATIENCE = { timeoutMs: 180_000 };

async function sync(app, expected = 'Succeeded') {
  const { phase, message } = await app.sync();
  expect(phase, message).toBe(expected);
}

describe.concurrent('Argo CD', { timeout: 360_000 }, () => {
  test('a hook that was skipped runs again after a SyncFail hook', async () => {
    const ns = await bed.namespace();
    const hooks = [argoHook('migrate', 'Sync', { 'jobgate.dev/run': 'on-change' }), argoHook('undo', 'SyncFail')];
    const app = await bed.argo.app(ns, { files: files(...hooks) });
    await sync(app);
    ns.setPods(({ metadata }) => (metadata.name.startsWith('smoke') ? 'fail' : 'succeed'));
    await app.commit(files(...hooks, argoHook('smoke', 'PostSync')));
    await sync(app, 'Failed');
    expect(await podCounts(ns, 'migrate', 'undo')).toEqual({ migrate: 1, undo: 1 });
    await app.commit(files(...hooks));
    await sync(app);
    expect([await ns.podCount('migrate'), await reasonOf(ns)]).toEqual([
      2,
      'ran again: the SyncFail hook undo has run since',
    ]);
  });

  test('a Helm hook runs on every sync, unless it has a ground to be skipped', async () => {
    const ns = await bed.namespace();
    const chart = chartFiles({ values: { tag: 1 }, templates: { 'all.yaml': releaseOfHooks() } });
    const app = await bed.argo.app(ns, { files: chart });
    await sync(app);
    await sync(app);
    await expectOnlyGroundedSkips(ns);
  });

  test('a Job of any name and tag with a TTL runs once under self-heal', async () => {
    const ns = await bed.namespace();
    const bootstrap = job({
      name: 'bootstrap',
      image: 'example.test/tools:latest',
      spec: { ttlSecondsAfterFinished: 0 },
    });
    const app = await bed.argo.app(ns, { files: files(settings('info'), bootstrap), automated: true });
    const { metadata } = await eventually(() => ns.complete('bootstrap'), PATIENCE);
    await eventually(async () => expect(await ns.list('Pod')).toEqual([]));
    await app.commit(files(settings('debug'), bootstrap));
    await app.waitFor({ sync: 'Synced', health: 'Healthy' });
    expect([(await ns.get('Job', 'bootstrap')).metadata.uid, await ns.podCount()]).toEqual([metadata.uid, 1]);
  });

  test("a kept migration runs again when its database's claim is made anew", async () => {
    const ns = await bed.namespace();
    const migrate = job({
      image: APP,
      annotations: { 'argocd.argoproj.io/sync-wave': '1' },
      spec: { ttlSecondsAfterFinished: 0 },
    });
    const app = await bed.argo.app(ns, { files: files(await databaseOnClaim(bed, ns), migrate), automated: true });
    await eventually(() => ns.complete('migrate'), PATIENCE);
    await eventually(async () => expect(await ns.list('Pod', { labelSelector: 'job-name' })).toEqual([]));
    await app.waitFor({ sync: 'Synced', health: 'Healthy' });
    expect(await ns.podCount('migrate')).toBe(1);

    await replaceClaim(ns);
    await eventually(async () => expect(await ns.podCount('migrate')).toBe(2), { timeoutMs: 120_000 });
    await ns.complete('migrate');
    await app.waitFor({ sync: 'Synced', health: 'Healthy' });
    expect(await ns.podCount('migrate')).toBe(2);
  });

  test('an ordinary Job with on-deploy runs for each revision of its source, and not for self-heal', async () => {
    const ns = await bed.namespace();
    const warm = job({
      name: 'warm',
      image: APP,
      annotations: { 'jobgate.dev/run': 'on-deploy' },
      spec: { ttlSecondsAfterFinished: 1 },
    });
    const app = await bed.argo.app(ns, { files: files(settings('info'), warm), automated: true });
    const { metadata } = await eventually(() => ns.complete('warm'), { timeoutMs: 120_000 });
    await app.waitFor({ sync: 'Synced' });

    await ns.delete('Job', 'warm');
    await eventually(async () => (await ns.complete('warm')).metadata.uid !== metadata.uid, { timeoutMs: 120_000 });
    expect(await ns.podCount()).toBe(1);
    await expectSkipped(ns, 'warm', 'repeat');

    await app.commit(files(settings('debug'), warm));
    await eventually(async () => expect(await ns.podCount()).toBe(2), { timeoutMs: 180_000 });
    await ns.complete('warm');
    await app.waitFor({ sync: 'Synced' });
    expect([await ns.podCount(), await reasonOf(ns, 'warm')]).toEqual([
      2,
      'ran: it runs on every deploy, since run is on-deploy',
    ]);
  });
});
