/** What jobgate must not cost its users: a way out, their diffs, their Jobs under Argo CD, and their development tools. */
import { beforeAll, describe, expect, test } from 'vitest';
import { helmRelease, HELMS, IMAGE, WITNESS } from '../fixtures/helm-release.js';
import { conditionOf, eventually, job, JOBGATE_NAMESPACE, succeeded, toYaml, useTestbed } from './testbed/index.js';
import { imagesRun, nothingStuck } from './testbed/migrations.js';

const bed = useTestbed({ values: { webhook: { timeoutSeconds: 30 } } });

const STAMP = 'jobgate.dev/stamp';
const GUARD = 'jobgate.dev/ttl-guard';
const INSTANCE = 'app.kubernetes.io/instance';
const HOUR = 3600;
const APPLY = { 'client-side': [], 'server-side': ['--server-side'] };

const image = (tag) => `example.test/app:${tag}`;
const withTtl = (seconds, options = {}) => job({ ...options, spec: { ttlSecondsAfterFinished: seconds } });
const kubectl = (ns, verb, manifest, flags = []) => ns.kubectl([verb, '-f-', ...flags], { stdin: toYaml(manifest) });
const podsGone = (ns) => eventually(async () => expect(await ns.list('Pod')).toEqual([]));
const recorded = (ns, name) =>
  eventually(async () => 'jobgate.dev/record' in (await ns.get('Job', name)).metadata.annotations);

/** A namespace with every sort of Job whose TTL jobgate has removed or guards. */
async function namespaceWithTtls() {
  const ns = await bed.namespace();
  const named = (name, seconds, options = {}) => withTtl(seconds, { name, image: `${name}:1.0.0`, ...options });
  await ns.create(named('kept', 1));
  await ns.create(named('guarded', 1), { fieldManager: 'argocd-controller' });
  await Promise.all(['kept', 'guarded'].map(ns.complete));
  await podsGone(ns);
  await ns.apply(named('finished', HOUR));
  await ns.complete('finished');
  await nothingStuck(ns);
  ns.setPods('run');
  await ns.apply(named('running', HOUR));
  await recorded(ns, 'running');
  await ns.apply(named('held', HOUR, { annotations: { 'jobgate.dev/wait-for': 'job/none' } }));

  const jobs = await ns.list('Job');
  expect(jobs.map(({ metadata, spec }) => [metadata.name, spec.ttlSecondsAfterFinished, spec.parallelism])).toEqual([
    ['finished', undefined, 1],
    ['guarded', 1, 1],
    ['held', undefined, 0],
    ['kept', undefined, 1],
    ['running', undefined, 1],
  ]);
  return ns;
}

async function expectTtlsBack(ns) {
  await Promise.all(['kept', 'guarded'].map(ns.gone));
  await eventually(async () => {
    const jobs = (await ns.list('Job')).map(({ metadata, spec }) => ({
      name: metadata.name,
      ttl: spec.ttlSecondsAfterFinished,
      owners: metadata.managedFields.filter(({ fieldsV1 }) => fieldsV1['f:spec']?.['f:ttlSecondsAfterFinished']),
    }));
    expect(jobs).toMatchObject(
      ['finished', 'held', 'running'].map((name) => ({ name, ttl: HOUR, owners: [{ manager: 'testbed' }] })),
    );
  });
  await eventually(async () => expect(await ns.podCount('held')).toBe(1));

  ns.setPods('succeed');
  succeeded(await kubectl(ns, 'apply', withTtl(HOUR, { name: 'kept', image: 'kept:2.0.0' })));
  await ns.complete('kept');
  expect(await ns.podCount('kept')).toBe(2);
}

describe.concurrent('a namespace that leaves enforce', () => {
  test.for([{ mode: 'audit' }, { mode: null }])('for the mode $mode gives every Job its TTL back', async ({ mode }) => {
    const ns = await namespaceWithTtls();
    await ns.setMode(mode);
    await expectTtlsBack(ns);
  });

  test('does not bring back a TTL that the manifest drops afterwards', async () => {
    const ns = await bed.namespace();
    await ns.apply(withTtl(HOUR));
    await ns.complete('migrate');
    await ns.setMode(null);
    await eventually(async () => {
      const { metadata, spec } = await ns.apply(job());
      expect(spec).not.toHaveProperty('ttlSecondsAfterFinished');
      expect(JSON.parse(metadata.annotations[STAMP])).not.toHaveProperty('ttlSeconds');
    });
  });

  test.for(HELMS)('and returns still skips the Job of %s that its TTL deleted meanwhile', async (helm) => {
    const ns = await bed.namespace();
    const { deploy } = helmRelease({ bed, ns, helm }, [WITNESS, withTtl(2, { image: IMAGE })], { tag: '1.4.2' });
    await deploy();
    await podsGone(ns);
    await nothingStuck(ns);
    await ns.setMode(null);
    await ns.gone('migrate');
    await ns.setMode('enforce');
    // Its record shows that the controller has taken the namespace in again.
    await ns.runJob({ name: 'other', image: 'other:1.0.0' });
    await recorded(ns, 'other');

    await deploy();
    expect(conditionOf(await ns.complete('migrate'), 'Complete').reason).toBe('AlreadyCompleted');
    await deploy({ tag: '1.5.0' });
    expect(await imagesRun(ns)).toEqual([image('1.4.2'), 'other:1.0.0', image('1.5.0')]);
  });
});

describe.concurrent('kubectl diff of a finished Job', () => {
  test.for(Object.keys(APPLY))('%s: shows a new image, and no value of the environment', async (mode) => {
    const ns = await bed.namespace();
    const manifest = (tag, value = 'first-password') =>
      withTtl(HOUR, { image: image(tag), container: { env: [{ name: 'PASSWORD', value }] } });
    async function diff(...args) {
      const { code, stdout, stderr } = await kubectl(ns, 'diff', manifest(...args), APPLY[mode]);
      return {
        code,
        stderr,
        changed: stdout
          .split('\n')
          .filter((line) => /^[+-] /.test(line))
          .join('\n'),
      };
    }
    succeeded(await kubectl(ns, 'apply', manifest(1), APPLY[mode]));
    await ns.complete('migrate');
    await recorded(ns, 'migrate');

    const newImage = await diff(2);
    expect(newImage.changed.replace(/\n\+ +/g, ' ')).toContain(`${image(1)} to ${image(2)}`);
    expect(newImage.code).toBe(1);
    const newValue = await diff(1, 'second-password');
    expect(newValue).toMatchObject({ code: 1, changed: expect.stringContaining('would-replace: spec.template') });
    expect(newValue.changed + newValue.stderr).not.toContain('-password');
    expect(await diff(1)).toMatchObject({ code: 0, changed: '' });
    expect(await imagesRun(ns)).toEqual([image(1)]);
  });
});

describe.concurrent('Tilt and Skaffold', () => {
  const SKAFFOLD = { 'skaffold.dev/run-id': '6f1c1f0e-52b1-4c0e-9a53-0d5b7c1f2a44' };
  const MARKS = { Tilt: { 'app.kubernetes.io/managed-by': 'tilt' }, Skaffold: SKAFFOLD };

  test.for(Object.keys(MARKS))('%s: the same Job runs each time, untouched', async (tool) => {
    const ns = await bed.namespace();
    for (const count of [1, 2]) {
      succeeded(await kubectl(ns, 'apply', withTtl(HOUR, { labels: MARKS[tool], podLabels: { app: 'shop' } })));
      const { metadata, spec } = await ns.complete('migrate');
      expect([metadata.labels, spec.ttlSecondsAfterFinished]).toEqual([MARKS[tool], HOUR]);
      expect(await ns.podCount()).toBe(count);
      await ns.deleteJob('migrate');
    }
    expect(await ns.jobRuns()).toEqual([]);
  });

  test('a Job that Skaffold deploys through Helm is left alone', async () => {
    const ns = await bed.namespace();
    await helmRelease({ bed, ns, helm: 'helm4' }, [withTtl(HOUR, { labels: SKAFFOLD })]).deploy();
    const { metadata, spec } = await ns.complete('migrate');
    expect([metadata.annotations[STAMP], spec.ttlSecondsAfterFinished]).toEqual([undefined, HOUR]);
  });

  test("a Job of Argo CD's stays guarded, although Skaffold's label was committed with it", async () => {
    const ns = await bed.namespace();
    const { metadata } = await ns.create(withTtl(HOUR, { labels: SKAFFOLD }), { fieldManager: 'argocd-controller' });
    expect(metadata.labels[GUARD]).toBe('true');
  });
});

describe('under an Argo CD that tracks by label', { timeout: 360_000 }, () => {
  beforeAll(async () => {
    await bed.argo.start({ 'application.resourceTrackingMethod': 'label' });
    return () => bed.argo.stop();
  }, 120_000);

  test("a Job whose pods have an application's instance label is neither pruned nor deleted with it", async () => {
    const ns = await bed.namespace();
    const neighbour = (name, annotations = {}) =>
      job({
        name,
        image: `${name}:1.0.0`,
        labels: { team: 'data' },
        podLabels: { [INSTANCE]: ns.name, app: 'shop' },
        annotations,
      });
    const noHook = { 'jobgate.dev/argo-hook': 'none' };
    await ns.create(neighbour('direct'));
    await ns.create(neighbour('direct-plain', noHook));
    const own = job({ name: 'own', podLabels: { [INSTANCE]: '{{ .Release.Name }}', app: 'shop' } });
    await helmRelease({ bed, ns, helm: 'helm4' }, [neighbour('helm'), neighbour('helm-plain', noHook), own]).deploy();
    // Argo CD takes this one for its own, which shows that it prunes by the label.
    await ns.createJob({
      name: 'claimed',
      image: 'claimed:1.0.0',
      labels: { [INSTANCE]: ns.name },
      annotations: noHook,
    });
    const labelled = async () =>
      (await ns.list('Job')).map(({ metadata: { name, labels } }) => [name, labels.app, labels[INSTANCE]]);

    const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' } };
    const app = await bed.argo.app(ns, { files: { 'all.yaml': [settings] } });
    expect((await app.sync()).phase).toBe('Succeeded');
    await ns.gone('claimed');
    await app.delete();
    expect(await labelled()).toEqual([
      ['direct', 'shop', undefined],
      ['direct-plain', 'shop', undefined],
      ['helm', 'shop', undefined],
      ['helm-plain', 'shop', undefined],
      ['own', 'shop', 'shop'],
    ]);
  });
});

// One after the other, since each stops the server or removes the chart.
describe('with the server stopped', () => {
  test('the policy lets jobgate give a TTL back outside enforce, and no more', async () => {
    const ns = await bed.namespace();
    await ns.create(withTtl(HOUR, { labels: { team: 'data' } }));
    await ns.create(withTtl(HOUR, { name: 'guarded', image: 'guarded:1.0.0' }), { fieldManager: 'argocd-controller' });
    await ns.createJob({ name: 'no-ttl', image: 'no-ttl:1.0.0' });
    await nothingStuck(ns);
    await ns.createJob({ name: 'held', image: 'held:1.0.0', annotations: { 'jobgate.dev/wait-for': 'job/none' } });
    await bed.jobgate.stop();
    await ns.setMode(null);

    const { ttlSeconds, ...stamp } = JSON.parse((await ns.get('Job', 'migrate')).metadata.annotations[STAMP]);
    const cleared = { [STAMP]: JSON.stringify(stamp) };
    const change = (name, spec, metadata = {}) =>
      ns.patch(
        'Job',
        name,
        { metadata, spec },
        { as: `system:serviceaccount:${JOBGATE_NAMESPACE}:jobgate`, dryRun: true },
      );
    const giveBack = ({ spec, annotations, ...metadata } = {}) =>
      change(
        'migrate',
        { ttlSecondsAfterFinished: ttlSeconds, ...spec },
        { annotations: { ...cleared, ...annotations }, ...metadata },
      );
    const refused = (attempt) => expect(attempt()).rejects.toThrow('only in namespaces labelled');

    await eventually(() => refused(() => change('migrate', { suspend: true })));
    expect((await giveBack()).spec.ttlSecondsAfterFinished).toBe(HOUR);
    expect((await change('guarded', {}, { labels: { [GUARD]: null } })).metadata.labels).not.toHaveProperty([GUARD]);
    for (const more of [
      { spec: { ttlSecondsAfterFinished: 0 } },
      { spec: { ttlSecondsAfterFinished: 360 } },
      { spec: { parallelism: 2 } },
      { labels: { team: null } },
      { labels: { [GUARD]: 'true' } },
      { annotations: { 'jobgate.dev/reason': 'other' } },
      { annotations: { [STAMP]: JSON.stringify({ ...stamp, ttlSeconds: 0 }) } },
      { annotations: { [STAMP]: null } },
      { finalizers: ['example.test/stay'] },
    ]) {
      await refused(() => giveBack(more));
    }
    // A TTL that is written into the stamp could be "given back" next.
    const annotations = { [STAMP]: JSON.stringify({ ...stamp, ttlSeconds: 0 }) };
    await refused(() => change('held', { parallelism: 1 }, { annotations }));
    await refused(() => change('no-ttl', { ttlSecondsAfterFinished: 0 }));
    await refused(() => change('guarded', { ttlSecondsAfterFinished: 0 }, { labels: { [GUARD]: null } }));
    await refused(() => change('guarded', { ttlSecondsAfterFinished: null }, { labels: { [GUARD]: null } }));
  });

  test('a namespace that left enforce meanwhile gets its TTLs back at the next start', async () => {
    await bed.jobgate.start();
    const [left, audited, stayed] = await Promise.all([1, 2, 3].map(namespaceWithTtls));
    await bed.jobgate.stop();
    await Promise.all([left.setMode(null), audited.setMode('audit')]);
    await bed.jobgate.start();
    await Promise.all([left, audited].map(expectTtlsBack));
    expect((await stayed.get('Job', 'kept')).spec).not.toHaveProperty('ttlSecondsAfterFinished');
    expect((await stayed.get('Job', 'guarded')).metadata.labels[GUARD]).toBe('true');
  });

  test('an uninstall gives every Job its TTL back, and the runs stay on record', async () => {
    await bed.jobgate.start();
    const [enforced, left] = await Promise.all([1, 2].map(namespaceWithTtls));
    await bed.jobgate.stop();
    await left.setMode(null);
    const plan = succeeded(await bed.cli(['uninstall', '--dry-run']));
    expect(plan).toContain(`would give Job ${enforced.name}/kept its TTL back\n`);
    expect(plan).toContain(`  ${enforced.name}/guarded: the next time that it is created\n`);
    expect((await enforced.get('Job', 'kept')).spec).not.toHaveProperty('ttlSecondsAfterFinished');

    await bed.jobgate.uninstall();
    await Promise.all([enforced, left].map(expectTtlsBack));
    const { spec } = (await enforced.jobRuns()).find((run) => run.spec.series === 'guarded');
    expect([spec.outcome, spec.forgetWith]).toEqual(['Complete', undefined]);
  });
});
