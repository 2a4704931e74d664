import { beforeAll, describe, expect, test } from 'vitest';
import { grantedByBinding, grantedByChart } from '../../src/commands/doctor/rbac.js';
import { DEFAULT_CONFIG } from '../../src/runtime/config.js';
import { helmRelease, HELMS, hook, IMAGE, WITNESS } from '../fixtures/helm-release.js';
import { account, deployment, podCounts, POST, reasonOf } from '../fixtures/shop-release.js';
import { chartFiles, eventually, job, succeeded, useTestbed } from './testbed/index.js';
import { deploy as send, imagesRun, nothingStuck } from './testbed/migrations.js';

const bed = useTestbed({ values: { webhook: { timeoutSeconds: 30 } } });

const REINSTALLED = 'ran again: helm/shop is not the installation that the last run saw';
const recordOf = (revision, release = 'shop') => `sh.helm.release.v1.${release}.v${revision}`;
const undoneBy = (revision, what) =>
  `ran again: revision ${revision} of the release ${what}, and may have undone the last run`;
const using = (serviceAccountName, options = {}) => ({
  name: serviceAccountName,
  pod: { serviceAccountName },
  ...options,
});

async function start(objects, { helm = 'helm3', values = {}, env = undefined } = {}) {
  const ns = await bed.namespace();
  const tools = { ...ns, [helm]: (args) => ns[helm](args, { env }) };
  const release = helmRelease({ bed, ns: tools, helm }, [deployment(), ...objects], values);
  // Helm's --wait would wait for the Deployment too, and no controller here makes that ready.
  async function deploy(set = {}, { args = [] } = {}) {
    await release.deploy(set, { wait: false, args });
    await nothingStuck(ns);
  }
  return { ns, run: release.run, deploy };
}

describe.concurrent('runs for nothing', { timeout: 240_000 }, () => {
  test("a hook's own ServiceAccount, an Argo CD annotation and a revision in a name are no change", async () => {
    const { ns, deploy } = await start([
      ...account('migrate', 'get', POST),
      hook(POST, using('migrate')),
      hook(POST, { name: 'db-sync', annotations: { 'argocd.argoproj.io/hook': 'Sync' } }),
      job({ name: 'schema-{{ .Release.Revision }}', image: IMAGE }),
    ]);
    for (const tag of [1, 1, 1, 2]) await deploy({ tag });
    expect(await Promise.all(['migrate', 'db-sync', /^schema-/].map((name) => ns.podCount(name)))).toEqual([2, 2, 2]);
    // One record for each version, however many revisions there are.
    const series = (await ns.jobRuns()).map(({ spec }) => spec.series);
    expect(series.filter((name) => name.startsWith('schema'))).toEqual(['schema', 'schema']);
  });

  test('a number that a person counts up is not taken for the revision', async () => {
    const stamp = { ...WITNESS, data: { revision: '{{ .Release.Revision }}th' } };
    const { ns, deploy } = await start([stamp, job({ name: 'migrate-{{ .Values.round }}', image: IMAGE })]);
    for (const round of [1, 2]) await deploy({ round });
    expect(await ns.podCount(/^migrate-/)).toBe(2);
  });
});

describe.concurrent("Helm's record of a release", { timeout: 240_000 }, () => {
  test.for([
    ['helm3', 'secret'],
    ['helm4', 'configmap'],
  ])('shows a rollback, under %s with the %s driver, and none of its values leaks', async ([helm, driver]) => {
    const options = { helm, env: { HELM_DRIVER: driver }, values: { token: 'chart-word' } };
    const { ns, deploy, run } = await start([hook(POST)], options);
    const b = { tag: 2, password: 'given-word' };
    await deploy();
    await deploy(b);
    await run('rollback', '1');
    await deploy(b);
    await deploy(b);
    expect([await ns.podCount(), await reasonOf(ns)]).toEqual([3, undoneBy(3, 'was a rollback')]);
    await eventually(async () => expect((await ns.events()).map(({ reason }) => reason)).toContain('Skipped'));
    expect(JSON.stringify([await ns.jobRuns(), await ns.events(), bed.jobgate.logs()])).not.toMatch(
      /(chart|given)-word/,
    );
  });

  test('shows the reinstall of a hook with no label, beside another release', async () => {
    const ns = await bed.namespace();
    await helmRelease({ bed, ns, helm: 'helm4', name: 'blog' }, [WITNESS]).deploy();
    const { deploy, run } = helmRelease({ bed, ns, helm: 'helm4' }, [hook(POST, { labels: {} })]);
    await deploy();
    await deploy();
    expect(await ns.podCount()).toBe(1);
    await run('uninstall');
    await deploy();
    expect([await ns.podCount(), await reasonOf(ns)]).toEqual([2, REINSTALLED]);
    await run('uninstall', '--keep-history');
    await deploy();
    expect([await ns.podCount(), await reasonOf(ns)]).toEqual([3, REINSTALLED]);
  });

  test.for(HELMS)('shows an uninstall that %s has rolled back', async (helm) => {
    const { ns, deploy, run } = await start([hook(POST)], { helm });
    await deploy();
    await run('uninstall', '--keep-history');
    await run('rollback', '1');
    await deploy({ colour: 'red' });
    expect(await ns.podCount()).toBe(2);
    await deploy({ colour: 'blue' });
    expect(await ns.podCount()).toBe(2);
  });

  test('may be pruned, unless a revision that jobgate did not see goes with it', async () => {
    const { ns, deploy } = await start([hook(POST)]);
    const pruning = (...args) => ({ args: ['--history-max=1', ...args] });
    for (let count = 0; count < 3; count++) await deploy({}, pruning());
    expect(await ns.podCount()).toBe(1);
    await deploy({ tag: 2 }, pruning('--no-hooks'));
    await deploy({}, pruning('--no-hooks'));
    await deploy({}, pruning());
    expect([await ns.podCount(), await reasonOf(ns)]).toEqual([
      2,
      undoneBy(4, 'is no longer on record, or cannot be read'),
    ]);
  });

  test('is not guessed while a crash has left another release pending at a hook of the same name', async () => {
    const ns = await bed.namespace();
    const [blog, shop] = ['blog', 'shop'].map((name) =>
      helmRelease({ bed, ns, helm: 'helm3', name }, [WITNESS, hook(POST, { labels: {} })]),
    );
    let pending;
    ns.setPods(async () => {
      pending ??= await ns.get('Secret', recordOf(1, 'blog'));
      await eventually(async () => (await ns.jobRuns()).some(({ spec }) => spec.outcome === 'Running'));
      return 'succeed';
    });
    await blog.deploy();
    expect(pending.metadata.labels.status).toBe('pending-install');
    await ns.patch('Secret', pending.metadata.name, {
      metadata: { labels: pending.metadata.labels },
      data: pending.data,
    });
    await shop.deploy();
    await shop.deploy();
    expect([await ns.podCount(), await reasonOf(ns)]).toEqual([
      3,
      expect.stringContaining('app.kubernetes.io/instance'),
    ]);
  });

  test('starts a new installation once it was deleted, and where there is none the hook runs each time', async () => {
    const { ns, deploy } = await start([hook(POST)]);
    await deploy();
    await ns.delete('Secret', recordOf(1));
    await deploy();
    expect([await ns.podCount(), await reasonOf(ns)]).toEqual([2, REINSTALLED]);

    await ns.delete('Secret', recordOf(1));
    // As Helm sends it under the sql driver.
    async function sendUnrecorded() {
      await ns.gone('migrate');
      const manifest = hook(POST, { image: 'example.test/app:1', labels: { 'app.kubernetes.io/instance': 'shop' } });
      await ns.create(manifest, { fieldManager: 'helm' });
      await nothingStuck(ns);
      await ns.deleteJob('migrate');
    }
    await sendUnrecorded();
    await sendUnrecorded();
    expect(await ns.podCount()).toBe(4);
  });

  test('proves nothing when it is too large to read', async () => {
    const ns = await bed.namespace();
    const files = chartFiles({ values: { tag: 1 }, templates: { 'all.yaml': [deployment(), hook(POST)] } });
    for (const name of ['a', 'b', 'c', 'd']) files[`${name}.txt`] = 'x'.repeat(3.3 * 2 ** 20);
    const chart = bed.directory(files);
    const helm = async (...args) => succeeded(await ns.helm3(args));
    await helm('install', 'shop', chart);
    await helm('upgrade', 'shop', chart);
    expect(await ns.podCount()).toBe(2);
  });

  test("explain gives the command that runs Helm's ordinary Job again once its ConfigMap has changed", async () => {
    const settings = { ...WITNESS, data: { level: '{{ .Values.level }}' } };
    const migrate = job({ image: IMAGE, container: { envFrom: [{ configMapRef: { name: 'shop-settings' } }] } });
    const { ns, deploy } = await start([settings, migrate], { values: { level: 'info' } });
    await deploy();
    await deploy({ level: 'debug' });
    expect(await ns.podCount()).toBe(1);
    expect(succeeded(await ns.cli(['explain', 'job/migrate', '-n', ns.name]))).toMatch(
      /kubectl delete job migrate|jobgate rerun/,
    );
    await ns.deleteJob('migrate');
    await deploy({ level: 'debug' });
    expect(await ns.podCount()).toBe(2);
  });
});

test('doctor checks just the rights that the chart grants', async () => {
  const namespace = 'jobgate-system';
  const granted = async (kind, role, home?) =>
    (await bed.api.get(kind, role, { namespace: home })).rules.flatMap(
      ({ apiGroups: [group], resources, verbs, resourceNames = [undefined] }) =>
        resources.flatMap((path) =>
          verbs.flatMap((verb) => resourceNames.map((name) => [group, path, verb, name, home].join())),
        ),
    );
  const checked = [...grantedByChart(DEFAULT_CONFIG, namespace), ...grantedByBinding(DEFAULT_CONFIG, 'shop')].map(
    ({ group, resource, subresource, verb, name, namespace: home }) =>
      [group, subresource ? `${resource}/${subresource}` : resource, verb, name, home].join(),
  );
  const roles = [
    granted('ClusterRole', 'jobgate'),
    granted('Role', 'jobgate', namespace),
    granted('ClusterRole', 'jobgate-namespace', 'shop'),
  ];
  expect(checked.sort()).toEqual((await Promise.all(roles)).flat().sort());
});

/** Once a dry run shows whether the webhook is called for the namespace. */
async function setMode(ns, mode) {
  await ns.setMode(mode);
  await eventually(async () => {
    const { labels = {} } = (await ns.createJob({ name: 'probe' }, { dryRun: true })).metadata;
    return 'jobgate.dev/version-hash' in labels === (mode !== null);
  });
}

describe.concurrent('a spell without the label', { timeout: 240_000 }, () => {
  test("reruns A after B, and not after a spell in which Helm's history shows nothing new", async () => {
    const { ns, deploy } = await start([hook(POST)]);
    await deploy();
    await setMode(ns, null);
    await setMode(ns, 'enforce');
    await deploy();
    expect(await ns.podCount()).toBe(1);
    await setMode(ns, null);
    await deploy({ tag: 2 });
    await setMode(ns, 'enforce');
    await deploy();
    expect([await ns.podCount(), await reasonOf(ns)]).toEqual([3, undoneBy(3, 'had another chart or other values')]);
  });

  test('reruns A after B for a Job that has no record', async () => {
    const ns = await bed.namespace();
    await send(ns, 'app:1');
    await nothingStuck(ns);
    await setMode(ns, null);
    await send(ns, 'app:2');
    await setMode(ns, 'enforce');
    await send(ns, 'app:1');
    expect(await imagesRun(ns)).toEqual(['app:1', 'app:2', 'app:1']);
    expect(await reasonOf(ns)).toMatch(/^ran again: jobgate could not see this namespace for a time around /);

    // Each later spell is stored too, so that a restart forgets none.
    const stored = async () => (await bed.api.get('ConfigMap', 'jobgate-sight', { namespace: 'jobgate-system' })).data;
    await eventually(async () => expect(await stored()).toHaveProperty(ns.name));
    const other = await bed.namespace();
    await send(other, 'app:1');
    await setMode(other, null);
    await eventually(async () => expect(await stored()).toHaveProperty(other.name));
  });
});

test.for([
  ['whose changes the API server still has', (during) => during()],
  ['in which the API server restarts', (during) => during().then(() => bed.cluster.restartApiServer())],
])('A runs again after B ran in an outage %s', { timeout: 240_000 }, async ([, outage]) => {
  const [{ ns, deploy }, quiet, direct] = [await start([hook(POST)]), await start([hook(POST)]), await bed.namespace()];
  await Promise.all([deploy(), quiet.deploy(), send(direct, 'app:1')]);
  await nothingStuck(direct);
  await bed.jobgate.stop();
  for (const each of [ns, direct]) each.setPods(() => 'succeed');
  await outage(() => Promise.all([deploy({ tag: 2 }), send(direct, 'app:2')]));
  await bed.jobgate.start();
  await Promise.all([deploy(), quiet.deploy(), send(direct, 'app:1')]);
  expect([await ns.podCount(), await quiet.ns.podCount()]).toEqual([3, 1]);
  expect(await imagesRun(direct)).toEqual(['app:1', 'app:2', 'app:1']);
});

describe('with defaults.detectRepairs=false', { timeout: 240_000 }, () => {
  beforeAll(async () => {
    await bed.jobgate.upgrade({ defaults: { detectRepairs: false } });
    // A new start is sure to have read the value.
    await bed.jobgate.stop();
    await bed.jobgate.start();
  });

  test.concurrent(
    'any hook is skipped, but not for a moving tag, an account that is a hook or a numbered name',
    async () => {
      const { ns, deploy } = await start([
        hook(POST, { name: 'backup', image: 'example.test/dump:16.1' }),
        job({ name: 'seed-{{ .Release.Revision }}', image: IMAGE }),
        ...account('patcher', 'patch', POST),
        hook(POST, using('patcher')),
        hook(POST, { name: 'edge', image: 'example.test/app:main', container: { imagePullPolicy: 'Always' } }),
      ]);
      await deploy();
      await deploy();
      expect(await podCounts(ns, 'backup', 'patcher', 'edge')).toEqual({ backup: 1, patcher: 2, edge: 2 });
      expect(await ns.podCount(/^seed-/)).toBe(2);
    },
  );

  test.concurrent.for(HELMS)('mark-done and adopt know that the hook will be skipped, under %s', async (helm) => {
    const chart = bed.chart({
      values: { tag: 1 },
      templates: { 'all.yaml': [deployment(), hook(POST, { name: 'backup' })] },
    });
    const [marked, adopted] = [await bed.namespace(), await bed.namespace({ mode: null })];
    const deploy = async (ns) => succeeded(await ns[helm](['upgrade', '--install', 'shop', chart]));
    await deploy(adopted);
    const stdin = succeeded(await marked[helm](['template', 'shop', chart]));
    const results = [
      await bed.cli(['mark-done', '-', '--sender=helm', '-n', marked.name], { stdin }),
      await bed.cli(['adopt', '-n', adopted.name]),
    ];
    await setMode(adopted, 'enforce');
    await Promise.all([marked, adopted].map(deploy));
    expect([await marked.podCount(), await adopted.podCount()]).toEqual([0, 1]);
    for (const { stdout, stderr } of results)
      expect([stdout, stderr]).toEqual([expect.stringContaining('recorded Job backup'), '']);
  });
});
