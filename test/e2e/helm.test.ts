import { describe, expect, test } from 'vitest';
import { helmRelease, HELMS, hook, IMAGE, WITNESS } from '../fixtures/helm-release.js';
import { eventually, job, looseCrd, useTestbed, warningsOf } from './testbed/index.js';
import { nothingStuck } from './testbed/migrations.js';

const bed = useTestbed({ values: { history: { perSeries: 3 } } });

const POST = 'post-install, post-upgrade';
const PRE = 'pre-install, pre-upgrade';
const REINSTALLED = 'ran again: helm/shop is not the installation that the last run saw';
const LOOPING =
  'this Job was created again 10 times or more within an hour: its deployer is looping, probably because ' +
  'the chart renders differently each time. Render it twice and compare';

const object = (kind, name, rest = {}) => ({ apiVersion: 'v1', kind, metadata: { name }, ...rest });
const PASSWORD = object('Secret', 'db', { stringData: { password: '{{ .Values.password }}' } });
const READS_PASSWORD = { env: [{ name: 'PASSWORD', valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } }] };

const messages = async (ns, reason) =>
  (await ns.events()).filter((event) => event.reason === reason).map(({ message }) => message);
const latestRun = async (ns, series = 'migrate') =>
  (await ns.jobRuns())
    .filter(({ spec }) => spec.series === series)
    .sort((a, b) => b.spec.sequence - a.spec.sequence)[0];
const skipOf = ({ metadata, spec }, ground) =>
  expect.stringMatching(
    new RegExp(`^skipped: same as the run of Job ${spec.job.name} (?=.*${metadata.name})(?=.*ground: ${ground})`),
  );
const ON_CHANGE = { 'jobgate.dev/run': 'on-change' };

/** The latest run has this reason, and an Event said so too. */
async function expectRun(ns, pods, reason, event = 'Released') {
  expect(await ns.podCount('migrate')).toBe(pods);
  expect((await latestRun(ns)).spec.reason).toBe(reason);
  await eventually(async () => expect(await messages(ns, event)).toContain(reason));
}

describe.concurrent.each(HELMS)('%s', (helm) => {
  async function start(objects, values?) {
    const ns = await bed.namespace();
    return { ns, ...helmRelease({ bed, ns, helm }, objects, values) };
  }

  test('an install and ten upgrades run a hook once, and the loop is reported', async () => {
    const { ns, deploy, run } = await start([WITNESS, hook(POST)]);
    for (let count = 0; count < 11; count++) await deploy();
    expect(await ns.podCount()).toBe(1);
    expect(JSON.parse(await run('status', '-o', 'json'))).toMatchObject({ version: 11, info: { status: 'deployed' } });
    const skip = skipOf(await latestRun(ns), 'migration');
    await eventually(async () => expect(await messages(ns, 'Skipped')).toEqual(Array(10).fill(skip)));
    await eventually(async () => expect(await messages(ns, 'DeployerLooping')).toEqual([LOOPING]));
    expect((await latestRun(ns)).spec.duplicates.stopped).toBe(10);
  });

  test('a hook runs again for a new version, the old one, a new script or password, and a reinstall', async () => {
    const script = object('ConfigMap', 'script', {
      data: { 'run.sh': '{{ .Values.script }}', unused: '{{ .Release.Revision }}th' },
    });
    const migrate = hook(POST, {
      container: { ...READS_PASSWORD, volumeMounts: [{ name: 'script', mountPath: '/run.sh', subPath: 'run.sh' }] },
      pod: { volumes: [{ name: 'script', configMap: { name: 'script' } }] },
    });
    const { ns, deploy, run } = await start([script, PASSWORD, migrate], { script: 'up', password: 'first-word' });
    await deploy();
    await deploy({ tag: 2 });
    expect(await ns.podCount()).toBe(2);
    expect((await latestRun(ns)).spec.reason).toMatch(/^ran: new version: .*image/);
    await deploy();
    await expectRun(ns, 3, 'ran again: another version started after this one last ran');
    await deploy({ script: 'down' });
    await expectRun(ns, 4, 'ran again: key run.sh of ConfigMap script changed');
    const last = { script: 'down', password: 'second-word' };
    await deploy(last);
    await expectRun(ns, 5, 'ran again: key password of Secret db changed');
    await deploy(last);
    expect(await ns.podCount()).toBe(5);
    await run('uninstall');
    await deploy(last);
    await expectRun(ns, 6, REINSTALLED);
    expect(JSON.stringify([await ns.jobRuns(), await ns.events(), bed.jobgate.logs()])).not.toMatch(
      new RegExp(`second-word|${btoa('second-word').slice(0, -1)}`),
    );
  });

  test('the pre-install hooks of two releases in one namespace run once for each installation', async () => {
    const ns = await bed.namespace();
    const objects = [WITNESS, hook(PRE, { name: '{{ .Release.Name }}-migrate' })];
    const [shop, blog] = ['shop', 'blog'].map((name) => helmRelease({ bed, ns, helm, name }, objects));
    const counts = async () => [await ns.podCount('shop-migrate'), await ns.podCount('blog-migrate')];
    for (const release of [shop, blog, shop, blog]) await release.deploy();
    expect(await counts()).toEqual([1, 1]);
    await shop.run('uninstall');
    for (const release of [shop, blog, shop]) await release.deploy();
    expect(await counts()).toEqual([2, 1]);
  });

  test('test, rollback and delete hooks run every time, and the last two void the runs of their release', async () => {
    const always = ['test', 'post-rollback', 'pre-delete'];
    const { ns, deploy, run } = await start([WITNESS, hook(POST), ...always.map((name) => hook(name, { name }))]);
    await deploy();
    await run('test');
    await run('test');
    await deploy();
    expect(await ns.podCount('migrate')).toBe(1);
    await run('rollback', '1');
    await run('rollback', '1');
    await deploy();
    await expectRun(ns, 2, 'ran again: the delete or rollback hook post-rollback has run since');
    await run('uninstall');
    await deploy();
    await expectRun(ns, 3, 'ran again: the delete or rollback hook pre-delete has run since');
    await run('uninstall');
    expect(await Promise.all(always.map((name) => ns.podCount(name)))).toEqual([2, 2, 2]);
  });

  test('an ordinary Job keeps its pod labels, loses its pods at its TTL, and runs again only if deleted', async () => {
    const migrate = job({ image: IMAGE, podLabels: { component: 'db' }, spec: { ttlSecondsAfterFinished: 1 } });
    const { ns, deploy } = await start([WITNESS, migrate]);
    await deploy();
    const [{ metadata }] = await ns.list('Job', { labelSelector: 'component=db,app.kubernetes.io/managed-by=Helm' });
    await eventually(async () => expect(await ns.list('Pod')).toEqual([]));
    await deploy();
    const after = await ns.get('Job', 'migrate');
    expect([after.metadata.uid, after.spec.ttlSecondsAfterFinished]).toEqual([metadata.uid, undefined]);
    expect(await ns.podCount()).toBe(1);
    await ns.deleteJob('migrate');
    await deploy();
    expect(await ns.podCount()).toBe(2);
  });

  test('a skipped Indexed Job satisfies --wait-for-jobs, and its parallelism can change later', async () => {
    const manifest = job({
      annotations: ON_CHANGE,
      spec: { completionMode: 'Indexed', completions: 3, parallelism: 'PARALLELISM' },
    });
    const text = JSON.stringify(manifest).replace('"PARALLELISM"', '{{ .Values.parallelism }}');
    const { ns, deploy } = await start({ 'job.yaml': text, 'settings.yaml': WITNESS }, { parallelism: 2 });
    await deploy();
    await ns.complete('migrate');
    await ns.deleteJob('migrate');
    await deploy();
    const skip = skipOf(await latestRun(ns), 'setting');
    await eventually(async () =>
      expect(await ns.get('Job', 'migrate')).toMatchObject({
        metadata: { annotations: { 'jobgate.dev/reason': skip } },
        spec: { parallelism: 2 },
        status: { succeeded: 3, completedIndexes: '0-2' },
      }),
    );
    await nothingStuck(ns);
    await deploy({ parallelism: 3 });
    expect((await ns.get('Job', 'migrate')).spec.parallelism).toBe(3);
    expect(await ns.podCount()).toBe(3);
  });
});

// Both Helms send these hooks alike, so one of them is enough.
async function start(objects, values?) {
  const ns = await bed.namespace();
  const release = (name, own = objects) => helmRelease({ bed, ns, helm: 'helm3', name }, own, values);
  return { ns, ...release('shop'), neighbour: release('blog', [WITNESS]) };
}

describe.concurrent('the context of a run', () => {
  test('a Job that fills its own Secret runs again when the Secret is emptied', async () => {
    const migrate = hook(POST, { container: { envFrom: [{ secretRef: { name: 'keys' } }] } });
    const { ns, deploy } = await start([WITNESS, object('Secret', 'keys'), migrate]);
    const setKey = (key) => ns.patch('Secret', 'keys', { data: { key } });
    ns.setPods(async () => {
      await eventually(async () => (await latestRun(ns))?.spec.outcome === 'Running');
      await setKey(btoa('generated'));
      return 'succeed';
    });
    await deploy();
    await setKey(null);
    await deploy();
    await expectRun(ns, 2, 'ran again: Secret keys was written while the last run was under way');
    await deploy();
    await expectRun(ns, 3, 'ran again: key key of Secret keys changed');
    await deploy();
    expect(await ns.podCount()).toBe(3);
  });

  test('a hook runs again when the volume that it is bound to is replaced', async () => {
    const { ns, deploy } = await start([WITNESS, hook(POST, { annotations: { 'jobgate.dev/bound-to': 'pvc/data' } })]);
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } };
    const claim = async () => (await ns.create(object('PersistentVolumeClaim', 'data', { spec }))).metadata.uid;
    const first = await claim();
    await deploy();
    await deploy();
    await ns.delete('PersistentVolumeClaim', 'data');
    const second = await eventually(claim);
    await deploy();
    await expectRun(ns, 2, `ran again: PersistentVolumeClaim data is another object (UID ${first}, now ${second})`);
  });
});

// As under Helm's sql driver, these releases have no release Secret.
describe.concurrent('what a Helm operator sends', () => {
  const SHOP = { apiVersion: 'charts.example.test/v1', kind: 'Shop' };

  async function operator() {
    await bed.api.apply(looseCrd('charts.example.test', 'Shop'));
    const ns = await bed.namespace();
    const api = ns.with({ fieldManager: 'helm-operator' });
    let ownerReferences;
    const owned = (manifest) => ({ ...manifest, metadata: { ...manifest.metadata, ownerReferences } });
    const ofRelease = (manifest) =>
      owned({
        ...manifest,
        metadata: {
          ...manifest.metadata,
          labels: { 'app.kubernetes.io/managed-by': 'Helm' },
          annotations: { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': ns.name },
        },
      });
    async function createOwner() {
      const { metadata } = await eventually(() => ns.create({ ...SHOP, metadata: { name: 'shop' } }));
      ownerReferences = [{ ...SHOP, name: 'shop', uid: metadata.uid, controller: true, blockOwnerDeletion: true }];
    }
    async function reconcile(tag, annotations = ON_CHANGE) {
      const sent = await api.create(owned(hook(POST, { image: `example.test/app:${tag}`, labels: {}, annotations })));
      await ns.complete('migrate');
      await ns.deleteJob('migrate');
      return warningsOf(sent);
    }
    await createOwner();
    return { ns, api, ofRelease, createOwner, reconcile };
  }

  test('with run set, 30 reconciles start one pod per version, and a new owner of the same name starts another', async () => {
    const { ns, createOwner, reconcile } = await operator();
    const warnings = [];
    for (let count = 0; count < 30; count++) warnings.push(await reconcile(count < 15 ? 1 : 2));
    expect(await ns.podCount()).toBe(2);
    expect([warnings[9], warnings[14], warnings[15]]).toEqual([[], [`jobgate: ${LOOPING}`], []]);

    await ns.delete(SHOP, 'shop');
    await createOwner();
    await reconcile(2);
    await reconcile(2);
    expect(await ns.podCount()).toBe(3);
  });

  test('with no setting, a migration runs each time', async () => {
    const { ns, reconcile } = await operator();
    await reconcile(1, {});
    await reconcile(1, {});
    expect(await ns.podCount()).toBe(2);
  });

  test('a drift patch does not bring a TTL back', async () => {
    const { ns, api, ofRelease } = await operator();
    await api.create(ofRelease(job({ spec: { ttlSecondsAfterFinished: 0 } })));
    const { metadata } = await ns.complete('migrate');
    const patched = await ns.patch('Job', 'migrate', { spec: { ttlSecondsAfterFinished: 0 } });
    expect([patched.metadata.uid, patched.spec.ttlSecondsAfterFinished]).toEqual([metadata.uid, undefined]);
    await eventually(async () => expect(await ns.list('Pod')).toEqual([]));
    expect(await ns.podCount()).toBe(1);
  });

  test('a series keeps only its newest records', async () => {
    const { ns, reconcile } = await operator();
    for (const tag of [1, 2, 3, 4, 5]) await reconcile(tag);
    await eventually(async () =>
      expect((await ns.jobRuns()).map(({ spec }) => spec.version).sort()).toEqual(['3', '4', '5']),
    );
  });
});

describe.concurrent('the release of a hook', () => {
  const migration = (name, events, options = {}) => hook(events, { name: `${name}-migrate`, ...options });
  const countsOf = (ns, hooks) => Promise.all(hooks.map(({ metadata }) => ns.podCount(metadata.name)));

  test('is found with or without a label, whatever becomes of its neighbour', async () => {
    const hooks = [
      migration('labelled', POST),
      migration('anonymous', POST, { labels: {} }),
      migration('anonymous-pre', PRE, { labels: {} }),
    ];
    const { ns, deploy, run, neighbour } = await start(hooks);
    await neighbour.deploy();
    await deploy();
    await neighbour.run('uninstall');
    await deploy();
    expect(await countsOf(ns, hooks)).toEqual([1, 1, 1]);
    await run('uninstall');
    await deploy();
    expect(await countsOf(ns, hooks)).toEqual([2, 2, 2]);
  });

  test('is not the neighbour whose ServiceAccount or label it has', async () => {
    const hooks = [
      migration('borrower', PRE, { labels: {}, pod: { serviceAccountName: 'shared' } }),
      migration('scraped', POST, { labels: {}, podLabels: { release: 'base' } }),
      migration('mislabelled', PRE, { labels: { 'app.kubernetes.io/instance': 'base' } }),
    ];
    const { ns, deploy, run } = await start([WITNESS, ...hooks]);
    await helmRelease({ bed, ns, helm: 'helm3', name: 'base' }, [object('ServiceAccount', 'shared')]).deploy();
    await deploy();
    await run('uninstall');
    await deploy();
    await deploy();
    expect(await countsOf(ns, hooks)).toEqual([2, 2, 2]);
  });
});

test('with rbac.readSecrets=false, only a hook that sets run and consumes no Secret is skipped', async () => {
  await bed.jobgate.upgrade({ rbac: { readSecrets: false } });
  // A new start is sure to have read the value.
  await bed.jobgate.stop();
  await bed.jobgate.start();
  const ns = await bed.namespace();
  const objects = [
    PASSWORD,
    hook(POST, { annotations: ON_CHANGE, container: READS_PASSWORD }),
    hook(POST, { name: 'plain', annotations: ON_CHANGE }),
    hook(POST, { name: 'bound', annotations: { ...ON_CHANGE, 'jobgate.dev/bound-to': 'secret/db' } }),
  ];
  const { deploy } = helmRelease({ bed, ns, helm: 'helm4' }, objects, { password: 'word' });
  await deploy();
  await deploy();
  await expectRun(ns, 2, 'ran again: jobgate may not read Secret db, so it cannot see a change');
  expect([await ns.podCount('plain'), await ns.podCount('bound')]).toEqual([1, 2]);
  expect((await ns.jobRuns()).find(({ spec }) => spec.series === 'bound').spec.reason).toBe(
    'ran again: Secret db does not exist, or jobgate may not read it',
  );
});
