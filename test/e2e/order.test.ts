import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { helmRelease, HELMS, hook, IMAGE } from '../fixtures/helm-release.js';
import {
  CHART,
  eventually,
  job,
  JOBGATE_NAMESPACE,
  REPOSITORY,
  succeeded,
  useTestbed,
  warningsOf,
} from './testbed/index.js';
import { startOtherWebhook } from './testbed/other-webhook.js';

const EXAMPLE = join(REPOSITORY, 'examples/ordered');
const DEPLOYERS = ['helm3', 'helm4', 'argo-cd'];
const GATE = { name: 'jobgate.dev/wait' };
const PATIENCE = { timeoutMs: 120_000, intervalMs: 250 };

const bed = useTestbed({ argo: true, workloads: true, values: { webhook: { timeoutSeconds: 30 } } });

const isPodEntry = ({ name }) => name === 'pods.jobgate.dev';

const until = (check) => eventually(check, PATIENCE);
/** Such as `migrate:1.0`. */
const roleOf = ({ spec: { containers } }) => `${containers[0].name}:${containers[0].image.split(':')[1]}`;
const isGated = ({ spec }) => spec.schedulingGates?.some(({ name }) => name === GATE.name) ?? false;
const isReady = ({ status }) => status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
const told = (ns, name, message) =>
  until(async () =>
    expect((await ns.events(name)).map((event) => event.message)).toContainEqual(expect.stringContaining(message)),
  );

/** The image's tag tells the version of a pod, and no failed Job goes while a test looks at it. */
const valuesAt = (tag) => ({ version: tag, image: `example.test/shop:${tag}`, ttlSeconds: 3600 });
const valuesFile = (tag) => bed.workspace.file('values.json', JSON.stringify(valuesAt(tag)));

function underHelm(ns, helm) {
  const run = (...args) => ns[helm]([...args, '--wait'], { timeoutMs: 400_000 });
  const upgrade = (tag, timeout) =>
    run('upgrade', '--install', 'shop', EXAMPLE, `--values=${valuesFile(tag)}`, `--timeout=${timeout}`);
  return {
    deploy: async (tag) => void succeeded(await upgrade(tag, '6m')),
    deployInVain: async (tag) => expect((await upgrade(tag, '15s')).code).toBe(1),
    rollBack: async (revision) => void succeeded(await run('rollback', 'shop', revision, '--timeout=6m')),
  };
}

function underArgoCd(ns) {
  const read = (path) => readFileSync(join(EXAMPLE, path), 'utf8');
  const paths = ['Chart.yaml', ...readdirSync(join(EXAMPLE, 'templates')).map((name) => `templates/${name}`)];
  const filesAt = (tag) => ({
    ...Object.fromEntries(paths.map((path) => [path, read(path)])),
    'values.yaml': { ...parse(read('values.yaml')), ...valuesAt(tag) },
  });
  let app;
  async function sync(tag) {
    if (app) await app.commit(filesAt(tag));
    else app = await bed.argo.app(ns, { files: filesAt(tag) });
    const { phase, message } = await app.sync();
    expect(phase, message).toBe('Succeeded');
  }
  async function deploy(tag) {
    await sync(tag);
    await until(async () => (await ns.list('Pod')).some((pod) => roleOf(pod) === `app:${tag}` && isReady(pod)));
    await app.waitFor({ sync: 'Synced', health: 'Healthy' });
  }
  return {
    deploy,
    deployInVain: (tag) => sync(tag).then(() => app.waitFor({ health: 'Degraded' })),
    rollBack: (_revision, tag) => deploy(tag),
  };
}

/** The example in a namespace of its own. The database is not ready, and no migration ends, until the test says so. */
async function site(deployer) {
  const outcomes = new Map();
  function outcomeOf(role) {
    if (!outcomes.has(role)) {
      const outcome = {};
      outcomes.set(
        role,
        Object.assign(outcome, { promise: new Promise((resolve) => Object.assign(outcome, { resolve })) }),
      );
    }
    return outcomes.get(role);
  }
  const ns = await bed.namespace({
    pods: (pod) => (roleOf(pod).startsWith('app:') ? 'run' : outcomeOf(roleOf(pod)).promise),
  });
  const volume = { capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], hostPath: { path: '/unused' } };
  await bed.api.create({
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name: ns.name },
    spec: { ...volume, claimRef: { namespace: ns.name, name: 'data-db-0' } },
  });
  const started = () => bed.kubelet.podsStarted(ns.name).map(roleOf);
  const live = async (role) =>
    (await ns.list('Pod')).filter((pod) => roleOf(pod) === role && !pod.metadata.deletionTimestamp);
  return {
    ns,
    ...(deployer === 'argo-cd' ? underArgoCd(ns) : underHelm(ns, deployer)),
    started,
    live,
    let: (role, outcome = 'succeed') => outcomeOf(role).resolve(outcome),
    running: (role) => until(() => started().includes(role)),
    serving: (role, count) => until(async () => expect((await live(role)).filter(isReady)).toHaveLength(count)),
    /** Resolves to the name of a pod that jobgate has judged, and kept gated. */
    async waiting(tag, state) {
      const [pod] = await until(async () => (await live(`app:${tag}`)).length > 0 && live(`app:${tag}`));
      expect(isGated(pod)).toBe(true);
      await told(ns, pod.metadata.name, `waiting for job/migrate@${tag} (${state})`);
      return pod.metadata.name;
    },
  };
}

/** A failure of the command shows where it is awaited. */
const inBackground = (promise) => (promise.catch(() => undefined), promise);

function pod(name, waitFor, spec = {}) {
  const metadata = { name, labels: { 'jobgate.dev/wait': 'true' }, annotations: { 'jobgate.dev/wait-for': waitFor } };
  return { kind: 'Pod', metadata, spec: { containers: [{ name: 'app', image: 'example.test/app:1' }], ...spec } };
}
const runs = (ns, name) => until(async () => (await ns.get('Pod', name)).status.phase === 'Running');
const doctor = async (ns) =>
  JSON.parse((await bed.cli(['doctor', '-n', ns.name, '-o', 'json'])).stdout).items.filter(
    ({ check }) => check === 'pods',
  );

describe.concurrent('the example', { timeout: 600_000 }, () => {
  test.for(DEPLOYERS)(
    'under %s it installs, upgrades, outlives a failed migration and rolls back',
    async (deployer) => {
      const shop = await site(deployer);
      const { ns, started } = shop;

      const install = inBackground(shop.deploy('1.0'));
      await shop.running('postgres:17.2');
      await told(ns, 'migrate', 'waiting for statefulset/db');
      const name = await shop.waiting('1.0', 'not complete');
      expect(succeeded(await bed.cli(['explain', `pod/${name}`, '-n', ns.name]))).toMatch(
        /^Waits for: +job\/migrate@1\.0 \(not complete\)\n +└─ statefulset\/db \(0 of 1 replicas are ready\)$/m,
      );
      expect(started()).toEqual(['postgres:17.2']);
      shop.let('postgres:17.2');
      await shop.running('migrate:1.0');
      expect((await shop.live('app:1.0')).every(isGated)).toBe(true);
      shop.let('migrate:1.0');
      await install;
      await shop.serving('app:1.0', 2);
      expect(started()).toEqual(['postgres:17.2', 'migrate:1.0', 'app:1.0', 'app:1.0']);

      const upgrade = inBackground(shop.deploy('2.0'));
      await shop.running('migrate:2.0');
      await shop.waiting('2.0', 'not complete');
      expect(started().slice(4)).toEqual(['migrate:2.0']);
      shop.let('migrate:2.0');
      await upgrade;
      await shop.serving('app:2.0', 2);
      await shop.deploy('2.0');
      expect(started().slice(4)).toEqual(['migrate:2.0', 'app:2.0', 'app:2.0']);

      shop.let('migrate:3.0', 'fail');
      await shop.deployInVain('3.0');
      await shop.waiting('3.0', 'failed');
      await shop.serving('app:2.0', 2);
      expect(started().slice(7)).toEqual(['migrate:3.0']);
      if (deployer === 'helm4')
        expect(await doctor(ns)).toMatchObject([
          { status: 'warning', message: expect.stringContaining('job/migrate@3.0 (failed)') },
        ]);
      // Kubernetes shares the new replicas between both ReplicaSets.
      await ns.patch('Deployment', 'app', { spec: { replicas: 4 } }, { subresource: 'scale' });
      await until(async () => (await shop.live('app:2.0')).filter(isReady).length > 2);
      await ns.patch('Deployment', 'app', { spec: { replicas: 2 } }, { subresource: 'scale', fieldManager: 'helm' });

      await shop.rollBack('3', '2.0');
      await until(async () => expect(await shop.live('app:3.0')).toEqual([]));
      await ns.complete('migrate');
      await shop.rollBack('1', '1.0');
      await shop.serving('app:1.0', 2);
      expect(started()).not.toContain('app:3.0');
      // To Argo CD, going back is one more commit.
      const migrations = started().filter((role) => role.startsWith('migrate:'));
      expect(migrations.slice(3)).toEqual(deployer === 'argo-cd' ? ['migrate:2.0', 'migrate:1.0'] : []);
    },
  );

  test('restarts after a cleanup has deleted its Job, which the next deploy runs again', async () => {
    const shop = await site('helm4');
    const { ns, started } = shop;
    for (const role of ['postgres:17.2', 'migrate:1.0']) shop.let(role);
    await shop.deploy('1.0');
    await shop.serving('app:1.0', 2);
    await ns.deleteJob('migrate');
    await until(async () => expect(await ns.jobRuns()).toEqual([]));

    succeeded(await ns.kubectl(['rollout', 'restart', 'deployment/app']));
    succeeded(await ns.kubectl(['rollout', 'status', 'deployment/app'], { timeoutMs: 200_000 }));
    expect(started().slice(4)).toEqual(['app:1.0', 'app:1.0']);

    await shop.deploy('1.0');
    await until(async () => expect(await ns.podCount('migrate')).toBe(2));
  });
});

describe.concurrent.each(HELMS)('under %s, pods that wait for job/migrate', { timeout: 300_000 }, (helm) => {
  const { metadata, spec } = pod(undefined, 'job/migrate', { containers: [{ name: 'app', image: IMAGE }] });
  const app = {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'app' },
    spec: { selector: { matchLabels: metadata.labels }, template: { metadata, spec } },
  };
  const named = (name, events, annotations = {}) => hook(events, { name, annotations, container: { name } });
  const started = (ns) => bed.kubelet.podsStarted(ns.name).map(roleOf);
  const rolledOut = async (ns) => succeeded(await ns.kubectl(['rollout', 'status', 'deployment/app', '--timeout=60s']));

  test('start if they are those of a Job in that series', async () => {
    const ns = await bed.namespace();
    const template = { metadata, spec: { ...spec, restartPolicy: 'Never' } };
    const { deploy } = helmRelease({ bed, ns, helm }, [
      job({ name: 'migrate-{{ .Release.Revision }}', spec: { template } }),
    ]);
    await deploy();
    await deploy({ tag: 2 });
    await ns.complete('migrate-2');
    expect(started(ns)).toEqual(['app:1', 'app:2']);
  });

  test('restart after a rollback hook has run', async () => {
    const ns = await bed.namespace();
    const hooks = [named('migrate', 'pre-install,pre-upgrade'), named('undo', 'post-rollback')];
    const { deploy, run } = helmRelease({ bed, ns, helm }, [app, ...hooks]);
    await deploy();
    await run('rollback', '1');
    succeeded(await ns.kubectl(['rollout', 'restart', 'deployment/app']));
    await rolledOut(ns);
    expect(started(ns)).toEqual(['migrate:1', 'app:1', 'undo:1', 'app:1']);
  });

  test.for(['post-install', 'post-install,post-upgrade'])(
    'do not start on the %s hook that an earlier installation left behind',
    async (events) => {
      const ns = await bed.namespace();
      const { deploy, run } = helmRelease({ bed, ns, helm }, [
        app,
        named('slow', events, { 'helm.sh/hook-weight': '-1' }),
        named('migrate', events, { 'helm.sh/hook-delete-policy': 'before-hook-creation' }),
      ]);
      const apps = () => ns.list('Pod', { labelSelector: 'jobgate.dev/wait' });
      await deploy({}, { wait: false });
      await rolledOut(ns);
      await run('uninstall');
      await until(async () => expect(await apps()).toEqual([]));

      ns.setPods('run');
      const reinstall = inBackground(deploy({}, { wait: false }));
      // Until jobgate has judged the pod, one way or the other.
      await until(async () => (await ns.events((await apps())[0].metadata.name)).length > 0);
      await ns.finishPods('slow');
      await ns.finishPods('migrate');
      await reinstall;
      await rolledOut(ns);
      expect(started(ns).slice(3)).toEqual(['slow:1', 'migrate:1', 'app:1']);
    },
  );
});

describe.concurrent('a pod', { timeout: 300_000 }, () => {
  test('is never kept long by the webhook, whatever the chart is told', async () => {
    const flags = ['--set=failurePolicy=Fail,webhook.timeoutSeconds=30', '--show-only=templates/mutating-webhook.yaml'];
    const { webhooks } = parse(
      succeeded(await bed.helm4(['template', 'jobgate', CHART, '-n', JOBGATE_NAMESPACE, ...flags])),
    );
    expect(webhooks.find(isPodEntry)).toMatchObject({ failurePolicy: 'Ignore', timeoutSeconds: 3 });
  });

  test('is gated only if it asks in a way that can work, in an enforced namespace', async () => {
    const [ns, audited] = await Promise.all([bed.namespace(), bed.namespace({ mode: 'audit' })]);
    const admit = async (where, manifest) => {
      const admitted = await where.create(manifest, { dryRun: true });
      return [admitted.spec.schedulingGates, ...warningsOf(admitted)];
    };
    const asks = pod('app', 'job/absent');
    const other = { name: 'example.test/other' };
    await until(async () => expect(await admit(ns, asks)).toEqual([[GATE]]));
    expect(await admit(ns, pod('app', 'job/absent', { schedulingGates: [other] }))).toEqual([[other, GATE]]);
    expect(await admit(ns, pod('app', 'job/absent', { schedulingGates: [GATE] }))).toEqual([[GATE]]);
    expect(await admit(audited, asks)).toEqual([undefined, expect.stringContaining('the pods will not wait')]);
    expect(await admit(ns, { ...asks, metadata: { ...asks.metadata, labels: {} } })).toEqual([undefined]);
    await expect(admit(ns, pod('app', 'absent'))).rejects.toThrow('"absent" is not valid');
    expect(await admit(ns, pod('app', undefined))).toEqual([
      undefined,
      expect.stringContaining('without the annotation'),
    ]);
    await expect(admit(ns, pod('app', 'job/absent', { nodeName: 'node' }))).rejects.toThrow('nodeName cannot wait');
  });

  test('that a later webhook puts on a node is refused', async ({ onTestFinished }) => {
    const [ns, other] = await Promise.all([bed.namespace(), startOtherWebhook(bed.cluster)]);
    onTestFinished(() => other.close());
    await other.register(ns.name, 'after', ['CREATE'], 'pods');
    await until(() =>
      expect(ns.create(pod('app', 'job/absent'), { dryRun: true }))
        .rejects.toThrow('nodeName cannot wait')
        .then(() => true),
    );
  });

  test('of a StatefulSet heals without waiting, and waits in a new revision', async () => {
    const ns = await bed.namespace();
    const { metadata, spec } = pod(undefined, 'configmap/settings');
    await ns.create({ kind: 'ConfigMap', metadata: { name: 'settings' } });
    await ns.create({
      kind: 'StatefulSet',
      metadata: { name: 'app' },
      spec: { serviceName: 'app', selector: { matchLabels: metadata.labels }, template: { metadata, spec } },
    });
    await told(ns, 'app-0', 'released: its prerequisites are ready');
    await runs(ns, 'app-0');
    await ns.delete('ConfigMap', 'settings');
    const { labels, annotations, ownerReferences } = (await ns.get('Pod', 'app-0')).metadata;
    const sibling = { kind: 'Pod', metadata: { name: 'app-1', labels, annotations, ownerReferences }, spec };
    await until(async () => !isGated(await ns.create(sibling, { dryRun: true })));
    await ns.delete('Pod', 'app-0');
    await until(() => bed.kubelet.podsStarted(ns.name).length === 2);

    await ns.patch('StatefulSet', 'app', [
      { op: 'add', path: '/spec/template/spec/containers/0/image', value: 'example.test/app:2' },
    ]);
    await told(ns, 'app-0', 'waiting for configmap/settings (not ready)');
    expect(bed.kubelet.podsStarted(ns.name).map(roleOf)).toEqual(['app:1', 'app:1']);
    await ns.create({ kind: 'ConfigMap', metadata: { name: 'settings' } });
    await until(() => bed.kubelet.podsStarted(ns.name).map(roleOf).includes('app:2'));
  });

  test('of a Job may wait too, and the label stays off the Job', async () => {
    const ns = await bed.namespace();
    const { metadata, spec } = pod(undefined, 'configmap/settings', { restartPolicy: 'Never' });
    const created = await ns.createJob({ labels: { app: 'shop' }, spec: { template: { metadata, spec } } });
    expect([created.metadata.labels['jobgate.dev/wait'], ...warningsOf(created)]).toEqual([undefined]);
    await told(ns, undefined, 'waiting for configmap/settings');
    expect(succeeded(await bed.cli(['explain', 'job/migrate', '-n', ns.name]))).toMatch(
      /^Waits for: +configmap\/settings \(not found\)$/m,
    );
    await ns.create({ kind: 'ConfigMap', metadata: { name: 'settings' } });
    await ns.complete('migrate');
  });

  test('does not wait for the series of its own Job', async () => {
    const ns = await bed.namespace();
    const { metadata, spec } = pod(undefined, 'job/migrate', { restartPolicy: 'Never' });
    const annotations = { 'jobgate.dev/series': 'migrate' };
    await ns.runJob({ name: 'migrate-7', annotations, spec: { template: { metadata, spec } } });
    expect(bed.kubelet.podsStarted(ns.name)).toHaveLength(1);
  });

  test('waits for a Service that publishes addresses which are not ready, until one is serving', async () => {
    const ns = await bed.namespace();
    const slice = { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice' };
    // Kubernetes calls every endpoint of such a Service ready.
    const endpoints = (serving) => [{ addresses: ['192.0.2.1'], conditions: { ready: true, serving } }];
    await ns.create({
      kind: 'Service',
      metadata: { name: 'db' },
      spec: { clusterIP: 'None', publishNotReadyAddresses: true },
    });
    await ns.create({
      ...slice,
      metadata: { name: 'db-abcde', labels: { 'kubernetes.io/service-name': 'db' } },
      addressType: 'IPv4',
      endpoints: endpoints(false),
    });
    await ns.create(pod('app', 'service/db'));
    const [{ message }] = await until(async () => (await ns.events('app')).length > 0 && ns.events('app'));
    expect([message, bed.kubelet.podsStarted(ns.name)]).toEqual([
      expect.stringContaining('waiting for service/db'),
      [],
    ]);
    await ns.patch(slice, 'db-abcde', { endpoints: endpoints(true) });
    await runs(ns, 'app');
  });

  test('in a cycle is named by its Event, explain and doctor, and is released when enforce ends', async () => {
    const ns = await bed.namespace();
    const { metadata, spec } = pod(undefined, 'job/migrate, secret/db');
    await ns.createJob({ annotations: { 'jobgate.dev/wait-for': 'deployment/app', 'jobgate.dev/wait-timeout': '1h' } });
    await ns.create({
      kind: 'Deployment',
      metadata: { name: 'app' },
      spec: { selector: { matchLabels: metadata.labels }, template: { metadata, spec } },
    });
    await told(ns, 'migrate', 'job/migrate waits for deployment/app waits for job/migrate');
    const { name } = (await ns.list('Pod'))[0].metadata;
    await told(ns, name, 'deployment/app waits for job/migrate waits for deployment/app');
    expect(await doctor(ns)).toMatchObject([{ status: 'failed', message: expect.stringContaining('in a cycle') }]);
    expect(await bed.jobgate.replicas[0].metrics()).toMatch(/^jobgate_gated_pods [1-9]/m);

    const reader = await ns.user('reader', [
      { apiGroups: ['', 'batch', 'apps'], resources: ['pods', 'jobs', 'deployments'], verbs: ['get', 'list'] },
    ]);
    const { items } = JSON.parse(
      succeeded(await bed.cli(['explain', `pod/${name}`, '-n', ns.name, '-o', 'json'], reader)),
    );
    expect(items[0].waitsFor).toMatchObject([
      { prerequisite: 'job/migrate', waitsFor: [{ prerequisite: 'deployment/app', cycle: true }] },
      { prerequisite: 'secret/db', state: 'unknown: you may not read it' },
    ]);

    await ns.setMode(null);
    await runs(ns, name);
  });

  test('is released when its label comes off', async () => {
    const ns = await bed.namespace();
    await ns.create(pod('app', 'job/absent'));
    await told(ns, 'app', 'waiting for job/absent (not found)');
    await ns.patch('Pod', 'app', { metadata: { labels: { 'jobgate.dev/wait': null } } });
    await runs(ns, 'app');
  });

  test('may be deleted by jobgate only while it is gated, and a StatefulSet or a DaemonSet would replace it', async () => {
    const ns = await bed.namespace();
    const as = `system:serviceaccount:${JOBGATE_NAMESPACE}:jobgate`;
    async function mayDelete(name, kind, schedulingGates) {
      // The garbage collector leaves a pod with a finalizer in place, and its owner does not exist.
      const ownerReferences = [{ apiVersion: 'apps/v1', kind, name, uid: name, controller: true }];
      const metadata = { name, ownerReferences, finalizers: ['example.test/keep'] };
      await ns.create({ kind: 'Pod', metadata, spec: pod(name, undefined, { schedulingGates }).spec });
      return ns.delete('Pod', name, { as, dryRun: true }).then(
        () => true,
        (error) => (expect(error.message).toContain('jobgate may delete only'), false),
      );
    }
    await until(() => ns.get('RoleBinding', 'jobgate-namespace'));
    expect([
      await mayDelete('a', 'ReplicaSet', [GATE]),
      await mayDelete('b', 'StatefulSet', [{ name: 'example.test/other' }]),
      await mayDelete('c', 'DaemonSet', undefined),
      await mayDelete('d', 'StatefulSet', [GATE]),
      await mayDelete('e', 'DaemonSet', [GATE]),
    ]).toEqual([false, false, false, true, true]);
  });

  test.for(['enforce', 'audit'])(
    'in a namespace of mode %s is closed to jobgate, but for its own gate',
    async (mode) => {
      const ns = await bed.namespace({ mode });
      // Without the label, so that the server leaves it alone.
      const { spec } = pod('app', undefined, { schedulingGates: [GATE, { name: 'example.test/other' }] });
      await ns.create({ kind: 'Pod', metadata: { name: 'app' }, spec });
      const as = `system:serviceaccount:${JOBGATE_NAMESPACE}:jobgate`;
      const change = (...patch) => ns.patch('Pod', 'app', patch, { as, dryRun: true });
      const own = { op: 'remove', path: '/spec/schedulingGates/0' };
      const add = (path, value) => ({ op: 'add', path, value });
      for (const other of [
        { op: 'remove', path: '/spec/schedulingGates/1' },
        add('/spec/containers/0/image', 'example.test/other:1'),
        add('/spec/nodeSelector', { zone: 'a' }),
        add('/metadata/labels', { a: 'b' }),
        add('/metadata/annotations', { 'jobgate.dev/reason': 'b' }),
        add('/metadata/finalizers', ['example.test/keep']),
        add('/metadata/ownerReferences', [
          { apiVersion: 'batch/v1', kind: 'Job', name: 'a', uid: 'a', controller: true },
        ]),
      ]) {
        for (const patch of [[other], [other, own]])
          await expect(change(...patch), other.path).rejects.toThrow('jobgate may change nothing on a pod but');
      }
      expect((await change(own)).spec.schedulingGates).toEqual([{ name: 'example.test/other' }]);
      await ns.delete('Pod', 'app');
    },
  );
});

describe('with jobgate killed', { timeout: 600_000 }, () => {
  test('new pods are refused, and the gated ones of each deployer move when it returns', async () => {
    const shops = await Promise.all(DEPLOYERS.map(site));
    const installs = shops.map((shop) => (shop.let('postgres:17.2'), inBackground(shop.deploy('1.0'))));
    for (const shop of shops) await Promise.all([shop.running('migrate:1.0'), shop.waiting('1.0', 'not complete')]);

    await bed.jobgate.kill();
    for (const shop of shops) {
      shop.let('migrate:1.0');
      await shop.ns.complete('migrate');
      await expect(shop.ns.create(pod('new', 'job/absent'))).rejects.toThrow('jobgate-pods-while-down');
      expect(shop.started()).toEqual(['postgres:17.2', 'migrate:1.0']);
    }
    await bed.jobgate.start();
    await Promise.all(installs);
    for (const shop of shops) await shop.serving('app:1.0', 2);
  });

  test("a pod is released by the manual's command, and the rest by uninstalling", async () => {
    const ns = await bed.namespace();
    for (const name of ['by-hand', 'labelled', 'unlabelled'])
      expect(isGated(await ns.create(pod(name, 'job/absent')))).toBe(true);
    await bed.jobgate.kill();
    const [, patch] = /^kubectl patch pod NAME -p '(.*)'$/m.exec(
      readFileSync(join(REPOSITORY, 'docs/troubleshooting.md'), 'utf8'),
    );
    succeeded(await ns.kubectl(['patch', 'pod', 'by-hand', '-p', patch]));
    await runs(ns, 'by-hand');

    await ns.patch('Pod', 'unlabelled', { metadata: { labels: null } });
    expect(succeeded(await bed.cli(['uninstall', '--dry-run']))).toContain(`would release pod ${ns.name}/labelled\n`);
    await bed.jobgate.uninstall();
    for (const name of ['labelled', 'unlabelled']) await runs(ns, name);
  });
});
