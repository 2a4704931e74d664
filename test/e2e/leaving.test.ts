/** What jobgate must not cost its users: a way out, their diffs, their Jobs under Argo CD, and their development tools. */
import { beforeAll, describe, expect, test } from 'vitest';
import { helmRelease } from '../fixtures/helm-release.js';
import { eventually, job, JOBGATE_NAMESPACE, succeeded, toYaml, useTestbed } from './testbed/index.js';
import { nothingStuck } from './testbed/migrations.js';

const bed = useTestbed({ values: { webhook: { timeoutSeconds: 30 } } });

const STAMP = 'jobgate.dev/stamp';
const GUARD = 'jobgate.dev/ttl-guard';
const INSTANCE = 'app.kubernetes.io/instance';
const HOUR = 3600;
const withTtl = (seconds, options = {}) => job({ ...options, spec: { ttlSecondsAfterFinished: seconds } });
const kubectl = (ns, verb, manifest, flags = []) => ns.kubectl([verb, '-f-', ...flags], { stdin: toYaml(manifest) });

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
});
