/** A Job is skipped only on a ground: it is a repeat, it is a migration, or a setting says so. */
import { describe, expect, test } from 'vitest';
import { helmRelease, HELMS, hook, IMAGE } from '../fixtures/helm-release.js';
import { runProgram } from '../fixtures/run-program.js';
import { embeddedRelease } from '../fixtures/senders.js';
import {
  CACHE,
  DATABASE_ON_EMPTY_DIR,
  databaseOnClaim,
  deployment,
  expectOnlyGroundedSkips,
  expectSkipped,
  GROUNDS,
  podCounts,
  POST,
  PRE,
  releaseOfHooks,
  replaceClaim,
  replacePod,
} from '../fixtures/shop-release.js';
import { eventually, job, looseCrd, succeeded, toYaml, useTestbed } from './testbed/index.js';
import { expectRejected, nothingStuck } from './testbed/migrations.js';

const bed = useTestbed({ workloads: true, values: { webhook: { timeoutSeconds: 30 } } });

const TTL = { ttlSecondsAfterFinished: 0 };
const jobgate = async (args, stdin) => succeeded(await runProgram(args, { kubeconfig: bed.cluster.kubeconfig, stdin }));
const podsGone = (ns, labelSelector?) =>
  eventually(async () => expect(await ns.list('Pod', { labelSelector })).toEqual([]));

describe.concurrent.each(HELMS)('an upgrade by %s of a value that no Job uses', (helm) => {
  async function start(objects, { ns = undefined, name = 'shop', wait = false } = {}) {
    ns ??= await bed.namespace();
    const release = helmRelease({ bed, ns, helm, name }, objects);
    let count = 0;
    async function deploy() {
      await release.deploy({ colour: `shade-${count++}` }, { wait });
      await nothingStuck(ns);
    }
    await deploy();
    return { ns, upgrade: deploy };
  }

  test('skips only the hooks that have a ground, which explain and advise name', async () => {
    const { ns, upgrade } = await start(releaseOfHooks());
    await upgrade();
    await expectOnlyGroundedSkips(ns);

    const rendered = succeeded(await ns[helm](['get', 'hooks', 'shop']));
    for (const command of ['explain', 'advise']) {
      const { items } = JSON.parse(
        await jobgate([command, '-', '--sender=helm', '-n', ns.name, '-o', 'json'], rendered),
      );
      expect(Object.fromEntries(items.map(({ name, ground }) => [name, ground])), command).toEqual(GROUNDS);
    }
  });

  test("takes no word of a release's own name for a migration", async () => {
    const hooks = ['topics', 'migrate'].map((name) => hook(POST, { name: `{{ .Release.Name }}-${name}` }));
    const { ns, upgrade } = await start([deployment(), ...hooks], { name: 'schema' });
    await upgrade();
    expect(await podCounts(ns, 'schema-topics', 'schema-migrate')).toEqual({ 'schema-topics': 2, 'schema-migrate': 1 });
  });

  test('runs an ordinary Job again where Helm alone would have, unless it is a migration', async () => {
    const podLabels = { component: 'db' };
    const { ns, upgrade } = await start([
      deployment(),
      job({ name: 'migrate', image: IMAGE, spec: TTL, podLabels }),
      job({ name: 'warm', image: IMAGE, spec: TTL }),
      job({ name: 'recent', image: IMAGE, spec: { ttlSecondsAfterFinished: 3600 }, podLabels }),
      job({ name: 'lasting', image: IMAGE }),
      job({ name: 'schema-{{ .Release.Revision }}', image: IMAGE }),
      job({ name: 'notify-{{ .Release.Revision }}', image: IMAGE }),
    ]);
    for (const pods of [2, 3]) {
      await Promise.all([podsGone(ns, 'job-name=migrate'), ns.gone('warm')]);
      await upgrade();
      expect(await podCounts(ns, 'migrate', 'warm', 'recent', 'lasting')).toEqual({
        migrate: 1,
        warm: pods,
        recent: 1,
        lasting: 1,
      });
      expect([await ns.podCount(/^schema-/), await ns.podCount(/^notify-/)]).toEqual([1, pods]);
    }
    // Helm adds a label of its own, so Kubernetes does not copy those of the pod template.
    const jobs = await ns.list('Job', { labelSelector: 'component=db,app.kubernetes.io/managed-by=Helm' });
    expect(jobs.map(({ metadata, spec }) => [metadata.name, spec.ttlSecondsAfterFinished])).toEqual([
      ['migrate', undefined],
      ['recent', undefined],
    ]);
    // One JobRun for each version, however many revisions there are.
    expect((await ns.jobRuns()).filter(({ spec }) => /^(schema|notify)/.test(spec.series))).toHaveLength(2);
  });

  test.for(['emptyDir', 'claim'])('runs a migration again once the database has lost its %s', async (storage) => {
    const ns = await bed.namespace();
    const onClaim = storage === 'claim';
    const { upgrade } = await start(
      [
        onClaim ? await databaseOnClaim(bed, ns) : DATABASE_ON_EMPTY_DIR,
        CACHE,
        hook(POST),
        hook(POST, { name: 'load', annotations: { 'jobgate.dev/run': 'on-change' } }),
        hook(POST, { name: 'seed', annotations: { 'jobgate.dev/run': 'once-ever' } }),
        hook(POST, { name: 'cache-migrate', annotations: { 'jobgate.dev/bound-to': 'deployment/cache' } }),
      ],
      { ns, wait: true },
    );
    const counts = () => podCounts(ns, 'migrate', 'load', 'seed', 'cache-migrate');
    await Promise.all([replacePod(ns, 'cache'), onClaim && replacePod(ns, 'db')]);
    await upgrade();
    expect(await counts()).toEqual({ migrate: 1, load: 1, seed: 1, 'cache-migrate': 1 });

    await (onClaim ? replaceClaim(ns) : replacePod(ns, 'db'));
    for (let count = 0; count < 2; count++) {
      await upgrade();
      expect(await counts()).toEqual({ migrate: 2, load: 2, seed: onClaim ? 2 : 1, 'cache-migrate': 1 });
    }
  });

  test('skips or runs a migration for before and after as a pair', async () => {
    const { ns, upgrade } = await start([deployment(), hook(`${PRE}, ${POST}`)]);
    await upgrade();
    expect(await ns.podCount()).toBe(2);
  });
});

// The first is built on Helm 3, and the second on Helm 4.
describe.concurrent.each(['helm-operator', 'helm-controller'])('an upgrade by %s', (program) => {
  const weight = (value) => ({ 'helm.sh/hook-weight': String(value) });
  const RANDOM = { container: { env: [{ name: 'NONCE', value: '{{ randAlphaNum 12 }}' }] } };

  /** The operator owns what it creates, and keeps only the deployed revision. */
  async function start(objects) {
    const ns = await bed.namespace();
    const isOperator = program === 'helm-operator';
    const kind = { apiVersion: 'charts.example.test/v1', kind: 'Shop' };
    await bed.api.apply(looseCrd('charts.example.test', 'Shop'));
    const { name, uid } = (await eventually(() => ns.create({ ...kind, metadata: { name: 'shop' } }))).metadata;
    const owners = isOperator ? [{ ...kind, name, uid, controller: true }] : undefined;
    const { attempt, run } = embeddedRelease({ bed, ns, program }, [deployment(), ...objects], owners);
    const args = [isOperator ? '--history-max=1' : '--force-conflicts'];
    const tryToReconcile = (values?) => attempt(values, { wait: false, args });
    async function reconcile(values?) {
      succeeded(await tryToReconcile(values));
      await nothingStuck(ns);
    }
    return { ns, run, reconcile, tryToReconcile };
  }

  test('starts no pod in an idle loop, and runs a hook of any name once for each deploy', async () => {
    const gate = { 'jobgate.dev/run': 'never', 'jobgate.dev/wait-for': 'crd/shops.charts.example.test', ...weight(-1) };
    const { ns, run, reconcile } = await start([
      hook(PRE, { name: 'gate', annotations: gate }),
      hook(POST),
      hook(POST, { name: 'announce', image: 'example.test/tools:1.0.0', labels: {} }),
      hook(`${PRE}, ${POST}`, { name: 'toggle' }),
      job({ name: 'notify-{{ .Release.Revision }}', image: IMAGE }),
    ]);
    const counts = () =>
      Promise.all(['gate', 'migrate', 'announce', 'toggle', /^notify-/].map((name) => ns.podCount(name)));
    for (const [values, reconciles, pods] of [
      [{}, 3, [0, 1, 1, 2, 1]],
      [{ colour: 'red' }, 1, [0, 1, 2, 4, 2]],
      [{ tag: 2 }, 2, [0, 2, 3, 6, 3]],
    ]) {
      for (let count = 0; count < reconciles; count++) {
        await reconcile(values);
        expect(await counts(), `${JSON.stringify(values)}, reconcile ${count + 1}`).toEqual(pods);
      }
    }
    await expectSkipped(ns, 'announce', 'repeat');

    // As after a failed install: the owner stays the same.
    await run('uninstall');
    await reconcile({ tag: 2 });
    expect(await counts()).toEqual([0, 3, 4, 8, 4]);
  });

  test('opens the site again whenever it has closed it', async () => {
    const close = hook(PRE, { name: 'site-close' });
    close.spec.template.metadata = { annotations: { rollme: '{{ randAlphaNum 12 }}' } };
    const { ns, reconcile } = await start([close, hook(POST), hook(POST, { name: 'site-open' })]);
    for (let count = 0; count < 3; count++) await reconcile();
    expect(await podCounts(ns, 'site-close', 'migrate', 'site-open')).toEqual({
      'site-close': 3,
      migrate: 1,
      'site-open': 3,
    });
  });

  test('skips a hook after the upgrade if it skipped it before, although another ran between', async () => {
    const { ns, reconcile } = await start([
      hook(`${PRE}, ${POST}`, { name: 'toggle' }),
      hook(PRE, { name: 'noisy', annotations: weight(1), ...RANDOM }),
    ]);
    await reconcile();
    await reconcile();
    expect(await podCounts(ns, 'toggle', 'noisy')).toEqual({ toggle: 2, noisy: 2 });
  });

  test('runs a hook that deletes an ordinary Job whenever that Job has run', async () => {
    const { ns, reconcile } = await start([job({ name: 'acl-init', image: IMAGE }), hook(POST, { name: 'cleanup' })]);
    for (const [index, values] of [{}, {}, {}, { colour: 'red' }].entries()) {
      await reconcile(values);
      expect(await podCounts(ns, 'acl-init', 'cleanup')).toEqual({ 'acl-init': index + 1, cleanup: index + 1 });
      // That is the work of the hook's pod.
      await ns.deleteJob('acl-init');
    }
  });

  test('is no repeat of a revision that failed', async () => {
    const { ns, reconcile, tryToReconcile } = await start([
      hook(PRE, { name: 'drain' }),
      hook('post-upgrade', { name: 'smoke' }),
    ]);
    await reconcile();
    ns.setPods(({ metadata }) => (metadata.name.startsWith('smoke') ? 'fail' : 'succeed'));
    expect((await tryToReconcile({ colour: 'red' })).code).toBe(1);
    ns.setPods('succeed');
    await reconcile({ colour: 'red' });
    expect(await podCounts(ns, 'drain', 'smoke')).toEqual({ drain: 3, smoke: 2 });
  });
});

describe.concurrent('a Job from kubectl or CI', () => {
  const kubectl = (ns, verb, objects, options = {}) =>
    ns.kubectl([verb, '-f', '-'], { stdin: toYaml(...objects), ...options });

  test('is patched, and then rejected under any name and with any tag, although it was deleted', async () => {
    const ns = await bed.namespace();
    const options = {
      image: 'example.test/tools:latest',
      labels: { team: 'shop' },
      podLabels: { component: 'db' },
      spec: TTL,
    };
    succeeded(await kubectl(ns, 'create', [job({ ...options, name: 'import' })]));
    const { metadata, spec } = await ns.complete('import');
    expect([
      metadata.labels.component,
      metadata.annotations['argocd.argoproj.io/hook'],
      spec.ttlSecondsAfterFinished,
    ]).toEqual(['db', 'PostSync', undefined]);
    await expectRejected(ns, { ...options, name: 'another' });
    await ns.deleteJob('import');
    await expectRejected(ns, { ...options, name: 'import' });
    expect(await ns.podCount()).toBe(1);
  });

  test('is rejected with advice that its sender can follow with no further right', async () => {
    const ns = await bed.namespace();
    const verbs = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
    const { kubeconfig } = await ns.user('ci', [{ apiGroups: ['batch'], resources: ['jobs'], verbs }]);
    async function pipeline(annotations?) {
      succeeded(await ns.kubectl(['delete', 'job', 'migrate', '--ignore-not-found'], { kubeconfig }));
      const applied = await kubectl(ns, 'apply', [job({ annotations })], { kubeconfig });
      await nothingStuck(ns);
      return applied;
    }
    succeeded(await pipeline());
    await ns.deleteJob('migrate');
    await expectRejected(ns, {});
    const { code, stderr } = await pipeline();
    const [first] = stderr.split(/kubectl delete jobrun|jobgate (?:rerun|forget)/);
    expect([code, first]).toEqual([
      1,
      expect.stringMatching(/^(?=.*jobgate\.dev\/rerun)(?=.*jobgate\.dev\/on-duplicate)/s),
    ]);

    succeeded(await pipeline({ 'jobgate.dev/on-duplicate': 'skip' }));
    expect(await ns.podCount()).toBe(1);
    succeeded(await pipeline({ 'jobgate.dev/rerun': 'build-2' }));
    expect(await ns.podCount()).toBe(2);
  });

  test('runs again when it is deleted and applied together with its database', async () => {
    const ns = await bed.namespace();
    const objects = [DATABASE_ON_EMPTY_DIR, job({ name: 'db-init' })];
    for (const pods of [1, 2]) {
      succeeded(await kubectl(ns, 'apply', objects));
      await nothingStuck(ns);
      expect(await ns.podCount('db-init')).toBe(pods);
      succeeded(await kubectl(ns, 'delete', objects));
      await podsGone(ns);
    }
  });

  test('that is pinned by version is advised that a new image will not run it', async () => {
    const pinned = toYaml(job({ annotations: { 'jobgate.dev/version': '1' } }));
    for (const sender of ['helm', 'argo-cd', 'other']) {
      const advice = await jobgate(['advise', '-', `--sender=${sender}`], pinned);
      expect(advice, sender).toMatch(/new image/);
      expect(advice, sender).not.toContain('run it on a change');
    }
  });
});
