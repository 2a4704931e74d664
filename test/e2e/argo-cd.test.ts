import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  chartFiles,
  conditionOf,
  eventually,
  job,
  looseCrd,
  REPOSITORY,
  succeeded,
  useTestbed,
} from './testbed/index.js';

const REASON = 'jobgate.dev/reason';
const INSTANCE = 'app.kubernetes.io/instance';
const IN_ORDER = { sync: 'Synced', health: 'Healthy' };
const APPLY = { 'client-side': [], 'server-side': ['ServerSideApply=true'] };
const DAY_MS = 86_400_000;

const bed = useTestbed({ argo: true, values: { finishedJobs: { maxAgeDays: 7 }, webhook: { timeoutSeconds: 30 } } });

const example = (path) => readFileSync(join(REPOSITORY, 'examples', path), 'utf8');
const settings = (level = 'info') => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'settings' },
  data: { level },
});
const withTtl = (seconds, options) => job({ ...options, spec: { ttlSecondsAfterFinished: seconds, ...options?.spec } });
const helmHook = (name, events, image) =>
  job({ name, image, annotations: { 'helm.sh/hook': events, 'helm.sh/hook-delete-policy': 'before-hook-creation' } });
const plain = (...objects) => ({ 'all.yaml': objects });
const chart = (...objects) => chartFiles({ templates: plain(...objects) });

const podCounts = (ns, ...names) => Promise.all(names.map((name) => ns.podCount(name)));
const podsGone = (ns) => eventually(async () => expect(await ns.list('Pod')).toEqual([]));

/** The Job, once it has started its nth pod and completed. */
async function ran(ns, count, name = 'migrate') {
  await eventually(async () => expect(await ns.podCount(name)).toBeGreaterThanOrEqual(count));
  const found = await ns.complete(name);
  expect(await ns.podCount(name)).toBe(count);
  return found;
}

async function sync(app) {
  const { phase, message } = await app.sync();
  expect(phase, message).toBe('Succeeded');
}

/** The controller manager's log shows that the TTL controller has tried to delete the Job, and was refused. */
const ttlRefused = (ns) =>
  eventually(() =>
    readFileSync(join(bed.workspace.logs, 'kube-controller-manager.log'), 'utf8')
      .split('\n')
      .some((line) => line.includes(ns.name) && line.includes('jobgate keeps this completed Job past its TTL')),
  );

describe.concurrent('Argo CD', { timeout: 360_000 }, () => {
  describe.for(Object.keys(APPLY))('by %s apply', (apply) => {
    const deploy = (ns, files, options) =>
      bed.argo.app(ns, { files, automated: true, syncOptions: APPLY[apply], ...options });

    test('a Job with a TTL runs once, and again when it or its JobRun is deleted or its input changes', async () => {
      const ns = await bed.namespace();
      const migrate = withTtl(2, { container: { envFrom: [{ configMapRef: { name: 'settings' } }] } });
      const app = await deploy(ns, plain(settings(), migrate));
      const { metadata } = await ran(ns, 1);
      await Promise.all([podsGone(ns), ttlRefused(ns)]);
      await app.refresh();
      await app.waitFor(IN_ORDER);
      expect(await ran(ns, 1)).toMatchObject({ metadata: { uid: metadata.uid }, spec: { ttlSecondsAfterFinished: 2 } });

      await ns.delete('Job', 'migrate');
      await ran(ns, 2);

      await podsGone(ns);
      await ns.delete('JobRun', (await ns.jobRuns())[0].metadata.name);
      await ran(ns, 3);

      await podsGone(ns);
      await app.commit(plain(settings('debug'), migrate));
      expect((await ran(ns, 4)).metadata.annotations[REASON]).toBe(
        'ran again: key level of ConfigMap settings changed',
      );
      await podsGone(ns);
      await app.waitFor(IN_ORDER);

      await app.commit(plain(settings('debug')));
      await ns.gone('migrate');
      await app.waitFor(IN_ORDER);
      expect(await ns.podCount()).toBe(4);
    });

    test('a Helm hook that migrates runs once for each version and installation, and other hooks on every sync', async () => {
      const ns = await bed.namespace();
      const preSync = (name, more) => job({ name, annotations: { 'argocd.argoproj.io/hook': 'PreSync', ...more } });
      const files = (image) =>
        chart(
          settings(),
          helmHook('schema-before', 'pre-install,pre-upgrade', image),
          helmHook('schema-after', 'post-install,post-upgrade', image),
          helmHook('warm-cache', 'post-install,post-upgrade', image),
          withTtl(0, {
            generateName: 'db-init-',
            image,
            annotations: {
              'helm.sh/hook': 'post-install,post-upgrade',
              'helm.sh/hook-delete-policy': 'hook-succeeded',
            },
          }),
          preSync('each'),
          preSync('opted-in', { 'jobgate.dev/run': 'on-change' }),
          job({ name: 'ordinary', annotations: { 'jobgate.dev/run': 'on-change' } }),
        );
      const counts = () =>
        podCounts(ns, 'schema-before', 'schema-after', /^db-init-/, 'each', 'opted-in', 'ordinary', 'warm-cache');
      const app = await deploy(ns, files('app:1'));
      expect((await app.syncResult()).phase).toBe('Succeeded');
      await sync(app);
      await sync(app);
      expect(await counts()).toEqual([1, 1, 1, 3, 1, 1, 3]);
      for (const name of ['schema-before', 'schema-after', 'opted-in']) {
        expect(conditionOf(await ns.get('Job', name), 'Complete').reason).toBe('AlreadyCompleted');
      }

      await app.commit(files('app:2'));
      await sync(app);
      expect(await counts()).toEqual([2, 2, 2, 4, 1, 1, 4]);
      await app.waitFor(IN_ORDER);

      await app.delete();
      const again = await deploy(ns, files('app:2'));
      expect((await again.syncResult()).phase).toBe('Succeeded');
      expect(await counts()).toEqual([3, 3, 3, 5, 2, 2, 5]);
    });

    test.for(['{}', 'null'])('a Job with labels: %s is in sync', async (empty) => {
      const ns = await bed.namespace();
      const files = (image) => plain(job({ image, labels: JSON.parse(empty), podLabels: { app: 'shop' } }));
      const app = await deploy(ns, files('app:1'), { automated: false });
      for (const count of [1, 2]) {
        await app.commit(files(`app:${count}`));
        await sync(app);
        await ran(ns, count);
        await sync(app);
        await app.refresh();
        await app.waitFor(IN_ORDER);
      }
    });

    test('a failed Job degrades the application, until a new image replaces it', async () => {
      const ns = await bed.namespace({ pods: 'fail' });
      const app = await deploy(ns, plain(settings(), withTtl(3600, { image: 'app:1' })));
      await app.waitFor({ sync: 'Synced', health: 'Degraded' });
      ns.setPods('succeed');
      await app.commit(plain(settings(), withTtl(3600, { image: 'app:2' })));
      await app.waitFor(IN_ORDER);
      expect(await ns.podCount()).toBe(2);
    });

    test('a Job that Helm installed is taken over with no drift and no run', async () => {
      const ns = await bed.namespace();
      const files = (image) => chart(settings(), withTtl(1, { image }));
      succeeded(await ns.helm3(['install', 'shop', bed.directory(files('app:1'))]));
      await ran(ns, 1);
      const app = await deploy(ns, files('app:1'));
      await ttlRefused(ns);
      await app.refresh();
      const { status } = await app.waitFor(IN_ORDER);
      expect(status.resources.find(({ kind }) => kind === 'Job').status).toBe('Synced');
      await ran(ns, 1);

      await app.commit(files('app:2'));
      expect((await ran(ns, 2)).metadata.annotations).not.toHaveProperty(['argocd.argoproj.io/hook']);
      await app.waitFor(IN_ORDER);
    });

    test.for(['client-side', 'server-side'])('three images succeed at the first try, with %s diff', async (diff) => {
      const ns = await bed.namespace();
      const files = (image) => plain(settings(), withTtl(2, { image, podLabels: { app: 'shop' } }));
      const app = await deploy(ns, files('app:1'), { automated: false, serverSideDiff: diff === 'server-side' });
      await sync(app);
      for (const count of [2, 3]) {
        const { metadata } = await ns.complete('migrate');
        await app.waitFor(IN_ORDER);
        await app.commit(files(`app:${count}`));
        expect((await app.waitFor({ sync: 'OutOfSync' })).status.conditions).toBeUndefined();
        expect((await ns.get('Job', 'migrate')).metadata.uid).toBe(metadata.uid);
        await sync(app);
        await ran(ns, count);
      }
      await app.refresh();
      await app.waitFor(IN_ORDER);
      expect((await ns.podsEver()).map(({ spec }) => spec.containers[0].image)).toEqual(['app:1', 'app:2', 'app:3']);
    });
  });

  test.for(['the Job', 'the Application'])('with Force and Replace on %s, every sync runs it', async (where) => {
    const ns = await bed.namespace();
    const onJob = where === 'the Job';
    const annotations = onJob ? { 'argocd.argoproj.io/sync-options': 'Force=true,Replace=true' } : undefined;
    const app = await bed.argo.app(ns, {
      files: plain(settings(), job({ annotations })),
      syncOptions: onJob ? [] : ['Replace=true'],
    });
    await sync(app);
    await ran(ns, 1);
    await eventually(async () => expect(await ns.jobRuns()).toMatchObject([{ spec: { outcome: 'Complete' } }]));
    expect((await app.sync(onJob ? {} : { syncStrategy: { hook: { force: true } } })).phase).toBe('Succeeded');
    await ran(ns, 2);
    // An Application's options do not show on the Job, whose run went when it was deleted.
    const reason = onJob ? 'Argo CD deleted it to replace it' : 'no earlier run is on record';
    await eventually(async () =>
      expect((await ns.jobRuns()).map(({ spec }) => spec.reason)).toContainEqual(expect.stringContaining(reason)),
    );
  });

  test('server-side diff shows a new image on the Job, and self-heal then runs it', async () => {
    const ns = await bed.namespace();
    const app = await bed.argo.app(ns, { files: plain(job({ image: 'app:1' })), serverSideDiff: true });
    await sync(app);
    await ran(ns, 1);
    await app.commit(plain(job({ image: 'app:2' })));
    const { status } = await app.waitFor({ sync: 'OutOfSync' });
    expect(status.resources).toMatchObject([{ kind: 'Job', status: 'OutOfSync' }]);
    await app.patch({ spec: { syncPolicy: { automated: { selfHeal: true } } } });
    await ran(ns, 2);
    await app.waitFor(IN_ORDER);
  });

  test('a floating tag does not loop', async () => {
    const ns = await bed.namespace();
    const app = await bed.argo.app(ns, { files: plain(withTtl(0, { image: 'app:latest' })), automated: true });
    const { metadata } = await ran(ns, 1);
    await Promise.all([podsGone(ns), ttlRefused(ns)]);
    await sync(app);
    await app.waitFor(IN_ORDER);
    expect((await ran(ns, 1)).metadata.uid).toBe(metadata.uid);
  });

  test('a takeover with a new image makes a Job that Argo CD sees', async () => {
    const ns = await bed.namespace();
    await ns.create(withTtl(1, { image: 'app:1' }));
    await ran(ns, 1);
    const app = await bed.argo.app(ns, { files: plain(withTtl(1, { image: 'app:2' })) });
    await sync(app);
    const { metadata, spec } = await ran(ns, 2);
    expect(metadata.annotations).not.toHaveProperty(['argocd.argoproj.io/hook']);
    expect(spec.ttlSecondsAfterFinished).toBe(1);
    await app.waitFor(IN_ORDER);
  });

  test('a failed Job goes at its TTL, so self-heal retries it', async () => {
    const outcomes = ['fail', 'succeed'];
    const ns = await bed.namespace({ pods: () => outcomes.shift() });
    const app = await bed.argo.app(ns, { files: plain(withTtl(1)), automated: true });
    await ran(ns, 2);
    await app.waitFor(IN_ORDER);
  });

  test('a new image fails the sync while the Job runs, and succeeds afterwards', async () => {
    const ns = await bed.namespace({ pods: 'run' });
    const app = await bed.argo.app(ns, { files: plain(job({ image: 'app:1' })) });
    await sync(app);
    await ns.running('migrate');
    await app.commit(plain(job({ image: 'app:2' })));
    expect(await app.sync()).toMatchObject({
      phase: 'Failed',
      message: expect.stringContaining('field is immutable'),
    });
    ns.setPods('succeed');
    await ns.finishPods();
    await ran(ns, 1);
    await sync(app);
    await ran(ns, 2);
  });

  test('the guard gives way to ttl: keep, and to the deletion of the namespace', async () => {
    const ns = await bed.namespace();
    const files = (annotations) => plain(withTtl(2, { annotations }), withTtl(2, { name: 'guarded' }));
    const app = await bed.argo.app(ns, { files: files() });
    await sync(app);
    await ttlRefused(ns);
    await app.commit(files({ 'jobgate.dev/ttl': 'keep' }));
    await sync(app);
    await ns.gone('migrate');
    await ns.get('Job', 'guarded');
    await ns.delete('Namespace', ns.name);
    await ns.gone('guarded');
  });

  test('the example gate fails a sync on timeout, and holds the next until both CRDs exist', async () => {
    const labels = {
      'pod-security.kubernetes.io/enforce': 'restricted',
      'pod-security.kubernetes.io/warn': 'restricted',
    };
    const ns = await bed.namespace({ labels });
    const gate = example('argo-cd-gate.yaml');
    expect(await ns.kubectl(['create', '--dry-run=server', '-f', '-'], { stdin: gate })).toMatchObject({
      code: 0,
      stderr: '',
    });
    const app = await bed.argo.app(ns, { files: { 'gate.yaml': gate, ...plain(settings()) } });
    const waitsFor = (reason) =>
      eventually(async () => expect((await ns.get('Job', 'wait-for-crds')).metadata.annotations[REASON]).toBe(reason));
    const both = 'waiting for crd/widgets.example.com (not found), crd/gadgets.example.com (not found)';

    await app.startSync();
    await waitsFor(both);
    // In place of waiting for five minutes.
    await ns.patch('Job', 'wait-for-crds', { metadata: { annotations: { 'jobgate.dev/wait-timeout': '1s' } } });
    const { phase, syncResult } = await app.syncResult();
    expect(phase).toBe('Failed');
    expect(syncResult.resources.find(({ kind }) => kind === 'Job').message).toBe(`failed: after 1s, still ${both}`);

    await app.startSync();
    await waitsFor(both);
    await bed.api.create(looseCrd('example.com', 'Widget'));
    await waitsFor('waiting for crd/gadgets.example.com (not found)');
    expect((await app.get()).status.operationState.phase).toBe('Running');
    expect(await ns.find('ConfigMap', 'settings')).toBeUndefined();

    await bed.api.create(looseCrd('example.com', 'Gadget'));
    expect((await app.syncResult()).phase).toBe('Succeeded');
    await ns.get('ConfigMap', 'settings');
    expect(await ns.podCount()).toBe(0);
  });

  test('job/NAME means the Job of the sync that is under way', async () => {
    const ns = await bed.namespace();
    const afterMigrate = { 'jobgate.dev/wait-for': 'job/migrate' };
    const jobs = (image) => [job({ name: 'fill', image, annotations: afterMigrate }), job({ image })];
    const pause = {
      'argocd.argoproj.io/hook': 'PreSync',
      'jobgate.dev/run': 'never',
      'jobgate.dev/wait-for': 'configmap/go',
    };
    const waits = (name, missing) =>
      eventually(async () =>
        expect((await ns.get('Job', name)).metadata.annotations[REASON]).toBe(`waiting for ${missing}`),
      );
    const app = await bed.argo.app(ns, { files: plain(...jobs('app:1')) });
    await sync(app);
    await ran(ns, 1, 'fill');

    ns.setPods('run');
    await app.commit(plain(...jobs('app:2'), job({ name: 'pause', annotations: pause })));
    await app.startSync();
    await waits('pause', 'configmap/go (not ready)');
    await ns.createJob({ name: 'report', annotations: afterMigrate });
    await waits('report', 'job/migrate (not created yet in this deploy)');
    await ns.create({ kind: 'ConfigMap', metadata: { name: 'go' } });
    for (const name of ['report', 'fill']) await waits(name, 'job/migrate (not complete)');
    await eventually(async () => expect(await podCounts(ns, 'migrate', 'fill', 'report')).toEqual([2, 1, 0]));

    ns.setPods('succeed');
    await ns.finishPods('migrate');
    await Promise.all([ran(ns, 2, 'fill'), ran(ns, 1, 'report')]);
    expect((await app.syncResult()).phase).toBe('Succeeded');
  });

  test('the example policy runs install-only hooks once for each installation', async () => {
    const ns = await bed.namespace();
    const files = (image) =>
      chartFiles({
        templates: {
          'policy.yaml': example('policies/install-only.yaml'),
          ...plain(
            settings(),
            helmHook('db-create-admin', 'pre-install', image),
            helmHook('shop-create-admin', 'post-install', image),
            helmHook('unselected', 'post-install', image),
          ),
        },
      });
    const counts = () => podCounts(ns, 'db-create-admin', 'shop-create-admin', 'unselected');
    const app = await bed.argo.app(ns, { files: files('app:1') });
    await sync(app);
    await app.commit(files('app:2'));
    await sync(app);
    expect(await counts()).toEqual([1, 1, 2]);

    await app.delete();
    await sync(await bed.argo.app(ns, { files: files('app:2') }));
    expect(await counts()).toEqual([2, 2, 3]);
  });

  describe('expiry', () => {
    const expiry = (ns, name) =>
      eventually(async () => (await ns.events(name)).find(({ reason }) => reason === 'Expired').message);

    test('failed, hook and generated-name Jobs go at their TTL, and their runs stay', async () => {
      const ns = await bed.namespace({
        pods: ({ spec }) => (spec.containers[0].image === 'bad:1' ? 'fail' : 'succeed'),
      });
      const created = await Promise.all([
        ns.create(withTtl(1, { name: 'failed', image: 'bad:1' })),
        ns.create(withTtl(1, { name: 'hook', annotations: { 'helm.sh/hook': 'post-upgrade' } }), {
          fieldManager: 'helm',
        }),
        ns.create(withTtl(1, { generateName: 'generated-' })),
      ]);
      for (const { metadata, spec } of created) {
        expect(spec.ttlSecondsAfterFinished).toBeUndefined();
        await ns.gone(metadata.name);
        expect(await expiry(ns, metadata.name)).toBe('deleted: its TTL has passed');
      }
      await podsGone(ns);
      expect((await ns.jobRuns()).map(({ spec }) => spec.outcome).sort()).toEqual(['Complete', 'Complete', 'Failed']);
    });

    test('a plain Job goes after finishedJobs.maxAgeDays, and one whose TTL jobgate left alone never', async () => {
      const ns = await bed.namespace();
      // A suspended Job has no start time yet, so its status can be dated back.
      async function finishedDaysAgo(days, manifest, fieldManager) {
        const { name } = manifest.metadata;
        await ns.create({ ...manifest, spec: { ...manifest.spec, suspend: true } }, { fieldManager });
        await eventually(async () => expect(conditionOf(await ns.get('Job', name), 'Suspended')).toBeDefined());
        const time = new Date(Date.now() - days * DAY_MS).toISOString();
        function complete(...types) {
          const conditions = types.map((type) => ({ type, status: 'True', lastTransitionTime: time }));
          const status = { startTime: time, completionTime: time, succeeded: 1, conditions };
          return ns.patch('Job', name, { status }, { subresource: 'status' });
        }
        // Kubernetes 1.30 refuses the first form.
        await complete('SuccessCriteriaMet', 'Complete').catch(() => complete('Complete'));
      }
      const named = (name, annotations) => ({ name, image: `${name}:1`, annotations });
      await finishedDaysAgo(8, job(named('no-ttl')));
      await finishedDaysAgo(8, withTtl(9 * 86_400, named('kept', { 'jobgate.dev/ttl': 'keep' })));
      await finishedDaysAgo(8, withTtl(1, named('of-helm-schema')), 'helm');
      await finishedDaysAgo(6, withTtl(1, named('young')));
      await finishedDaysAgo(8, withTtl(1, named('old')));

      expect(await expiry(ns, 'old')).toBe('deleted: it finished more than 7 days ago');
      await ns.create(withTtl(1, named('fresh')));
      await ns.complete('fresh');
      await podsGone(ns);
      const names = (await ns.list('Job')).map(({ metadata }) => metadata.name);
      expect(names).toEqual(['fresh', 'kept', 'no-ttl', 'of-helm-schema', 'young']);
    });
  });
});

// Last and alone, since it changes the settings of both programs.
test('with tracking by label, a hook runs once and no Job inherits the label', { timeout: 360_000 }, async () => {
  const ns = await bed.namespace();
  const data = { 'application.resourceTrackingMethod': 'label' };
  await bed.api.patch('ConfigMap', 'argocd-cm', { data }, { namespace: 'argocd' });
  await bed.jobgate.upgrade({ argoCd: { labelTracking: true } });
  const bystander = {
    name: 'bystander',
    labels: { team: 'data' },
    podLabels: { [INSTANCE]: ns.name },
    annotations: { 'jobgate.dev/argo-hook': 'none' },
  };
  await eventually(async () =>
    expect((await ns.createJob(bystander, { dryRun: true })).metadata.labels).not.toHaveProperty([INSTANCE]),
  );
  await ns.runJob(bystander);

  const files = chart(settings(), withTtl(1), helmHook('schema', 'post-install,post-upgrade'));
  const app = await bed.argo.app(ns, { files, automated: true });
  expect((await app.syncResult()).phase).toBe('Succeeded');
  await ttlRefused(ns);
  await sync(app);
  await app.waitFor(IN_ORDER);
  const { metadata } = await ns.get('Job', 'migrate');
  expect(metadata.labels[INSTANCE]).toBe(app.name);
  expect(metadata.annotations).not.toHaveProperty(['argocd.argoproj.io/tracking-id']);
  expect(await podCounts(ns, 'migrate', 'schema')).toEqual([1, 1]);
  await ns.get('Job', 'bystander');
});
