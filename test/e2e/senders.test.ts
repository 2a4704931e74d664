import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { hook, WITNESS } from '../fixtures/helm-release.js';
import {
  correctDriftAsFlux,
  correctDriftAsOperator,
  embeddedRelease,
  kustomization,
  tofuProject,
} from '../fixtures/senders.js';
import { conditionOf, eventually, job, looseCrd, succeeded, useTestbed, warningsOf } from './testbed/index.js';
import { imagesRun, nothingStuck } from './testbed/migrations.js';

const bed = useTestbed({ values: { webhook: { timeoutSeconds: 30 } } });

const SLOW = { timeout: 360_000 };
const OPT_IN = { 'jobgate.dev/run': 'on-change' };
const image = (tag) => `example.test/app:${tag}`;
const podsGone = (ns) => eventually(async () => expect(await ns.list('Pod')).toEqual([]));
const managersOf = ({ metadata }) => metadata.managedFields.map(({ manager }) => manager);
const howItEnded = async (ns) => conditionOf(await ns.complete('migrate'), 'Complete').reason;
const recorded = (ns) =>
  eventually(async () => expect((await ns.jobRuns()).map(({ spec }) => spec.outcome)).toEqual(['Complete']));

describe.concurrent('OpenTofu', SLOW, () => {
  const RESOURCES = {
    kubernetes_job_v1: (metadata) => ({
      metadata,
      spec: {
        ttl_seconds_after_finished: 3600,
        template: {
          metadata: { labels: { app: 'shop' } },
          spec: { restart_policy: 'Never', container: { name: 'main', image: image(1) } },
        },
      },
      timeouts: { create: '100s' },
    }),
    kubernetes_manifest: (metadata) => ({
      manifest: {
        ...job({
          image: image(1),
          podLabels: { app: 'shop' },
          spec: { ttlSecondsAfterFinished: 3600, parallelism: 1 },
        }),
        metadata,
      },
      // Kubernetes itself adds labels to the pod template.
      computed_fields: ['metadata.labels', 'metadata.annotations', 'spec.template.metadata.labels'],
      wait: { condition: { type: 'Complete', status: 'True' } },
    }),
  };

  describe.for(Object.keys(RESOURCES))('%s', (type) => {
    function project(ns, annotations?) {
      const metadata = { name: 'migrate', namespace: ns.name, labels: { team: 'data' }, annotations };
      return tofuProject(bed, { [type]: { migrate: RESOURCES[type](metadata) } });
    }

    test('has no drift, and runs again after -replace and after destroy', async () => {
      const ns = await bed.namespace();
      const tofu = project(ns);
      await tofu.apply();
      await tofu.expectNoDrift();
      await tofu.apply(`-replace=${type}.migrate`);
      expect(await ns.podCount()).toBe(2);
      await tofu.destroy();
      await tofu.apply();
      expect(await ns.podCount()).toBe(3);
      expect(await ns.jobRuns()).toEqual([]);
    });

    test.for(['an annotation', 'a policy'])('opted in by %s, is skipped with no drift', async (how) => {
      const ns = await bed.namespace();
      if (how === 'a policy') {
        const spec = { selector: { names: ['migrate'] }, settings: { run: 'never' } };
        await ns.create({ kind: 'JobPolicy', metadata: { name: 'migrate' }, spec });
        // A held dry run shows that jobgate has seen the policy, and a free one that it has seen the change.
        const isHeld = async () => (await ns.createJob({}, { dryRun: true })).spec.parallelism === 0;
        await eventually(isHeld);
        await ns.patch('JobPolicy', 'migrate', { spec: { settings: { run: 'on-change' } } });
        await eventually(async () => !(await isHeld()));
      }
      const tofu = project(ns, how === 'an annotation' ? OPT_IN : undefined);
      await tofu.apply();
      await recorded(ns);
      await tofu.expectNoDrift();
      await tofu.apply(`-replace=${type}.migrate`);
      expect([await howItEnded(ns), await ns.podCount()]).toEqual(['AlreadyCompleted', 1]);
      await nothingStuck(ns);
      await tofu.expectNoDrift();
    });
  });
});

describe.concurrent('other tools that keep their own state', () => {
  const uid = randomUUID();
  const analysis = { 'analysisrun.argoproj.io/uid': uid };
  const TOOLS = {
    Pulumi: { verb: 'apply', fieldManager: 'pulumi-kubernetes-1a2b3c4d', labels: { team: 'data' } },
    'Pulumi, client-side': {
      verb: 'create',
      fieldManager: 'pulumi-kubernetes',
      labels: { 'app.kubernetes.io/managed-by': 'pulumi' },
    },
    // Outside the namespace of its AnalysisRun, the Job has no owner.
    'Argo Rollouts': {
      verb: 'create',
      fieldManager: 'rollouts-controller',
      name: (count) => `${uid}.smoke.${count}`,
      labels: analysis,
      podLabels: analysis,
      annotations: {
        'analysisrun.argoproj.io/name': 'shop-1',
        'analysisrun.argoproj.io/namespace': 'shop',
        'analysisrun.argoproj.io/metric-name': 'smoke',
      },
    },
  };

  /** Sends the tool's Job, and resolves to the manifest and the finished Job. */
  async function send(ns, tool, count, settings = {}) {
    const { verb, fieldManager, name = () => 'migrate', labels, podLabels, annotations } = TOOLS[tool];
    if (await ns.find('Job', name(count))) await ns.deleteJob(name(count));
    const manifest = job({
      name: name(count),
      labels,
      podLabels: { app: 'shop', ...podLabels },
      annotations: { note: 'mine', ...annotations, ...settings },
      spec: { ttlSecondsAfterFinished: 3600 },
    });
    await ns[verb](manifest, { fieldManager });
    return { manifest, stored: await ns.complete(name(count)) };
  }

  test.for(Object.keys(TOOLS))('%s: the same Job runs each time, untouched', async (tool) => {
    const ns = await bed.namespace();
    for (const count of [1, 2]) {
      const { manifest, stored } = await send(ns, tool, count);
      expect(stored.metadata.labels).toEqual(manifest.metadata.labels);
      expect(stored.metadata.annotations).toEqual(manifest.metadata.annotations);
      expect(stored.spec).toMatchObject(manifest.spec);
    }
    expect([await ns.podCount(), await ns.jobRuns()]).toEqual([2, []]);
  });

  test.for(Object.keys(TOOLS))('%s: an opted-in Job is skipped, and keeps what was sent', async (tool) => {
    const ns = await bed.namespace();
    const settings = { ...OPT_IN, 'jobgate.dev/series': 'migrate' };
    await send(ns, tool, 1, settings);
    await recorded(ns);
    const { manifest, stored } = await send(ns, tool, 2, settings);
    expect(conditionOf(stored, 'Complete').reason).toBe('AlreadyCompleted');
    expect(stored).toMatchObject(manifest);
    expect(stored.metadata.annotations).not.toHaveProperty(['argocd.argoproj.io/hook']);
    expect(await ns.podCount()).toBe(1);
  });
});

describe.concurrent('programs that are built on Helm', SLOW, () => {
  test.for(['helm-controller', 'fleetagent'])("%s: its hooks and Jobs are treated as Helm's", async (program) => {
    const ns = await bed.namespace();
    const annotations = { 'helm.sh/hook-delete-policy': 'before-hook-creation' };
    const { deploy, run } = embeddedRelease({ bed, ns, program }, [
      WITNESS,
      hook('post-install', { name: 'seed', annotations }),
      hook('post-install,post-upgrade', { annotations }),
      job({ name: 'ordinary' }),
    ]);
    const names = ['seed', 'migrate', 'ordinary'];
    const counts = async () => {
      await ns.complete('ordinary');
      return Promise.all(names.map((name) => ns.podCount(name)));
    };
    const rowOf = async (name) =>
      JSON.parse(succeeded(await ns.cli(['explain', `job/${name}`, '-n', ns.name, '-o', 'json']))).items[0].row;

    await deploy();
    expect(managersOf(await ns.get('Job', 'seed'))).toContain(program);
    expect(await Promise.all(names.map(rowOf))).toEqual([2, 3, 5]);
    await deploy();
    expect(await counts()).toEqual([1, 1, 1]);
    await run('uninstall');
    await deploy();
    expect(await counts()).toEqual([2, 2, 2]);
  });

  async function owner(ns) {
    const kind = { apiVersion: 'charts.example.test/v1', kind: 'Shop' };
    await bed.api.apply(looseCrd('charts.example.test', 'Shop'));
    const { metadata } = await eventually(() => ns.create({ ...kind, metadata: { name: 'shop' } }));
    return [{ ...kind, name: 'shop', uid: metadata.uid, controller: true, blockOwnerDeletion: true }];
  }

  test.for([
    ['helm-controller', correctDriftAsFlux],
    ['helm-operator', correctDriftAsOperator],
  ])('%s: a Job with a floating tag and a TTL runs once for each deploy', async ([program, correctDrift]) => {
    const ns = await bed.namespace();
    const { deploy, deployedJobs } = embeddedRelease(
      { bed, ns, program },
      [
        { ...WITNESS, data: { tag: 'v{{ .Values.tag }}' } },
        job({ image: image('latest'), spec: { ttlSecondsAfterFinished: 0 } }),
      ],
      program === 'helm-operator' ? await owner(ns) : undefined,
    );
    async function pastTtl() {
      await nothingStuck(ns);
      await podsGone(ns);
    }

    const counts = [];
    for (const tag of [1, 1, 2]) {
      await deploy({ tag });
      await pastTtl();
      const [manifest] = await deployedJobs();
      for (let round = 0; round < 2; round++) {
        await correctDrift(ns, manifest);
        await pastTtl();
      }
      counts.push(await ns.podCount());
    }
    expect(counts).toEqual([1, 1, 2]);
  });

  test('helm-controller: drift detection finds nothing on a Job that is past its TTL', async () => {
    const ns = await bed.namespace();
    const migrate = job({ podLabels: { app: 'shop' }, spec: { ttlSecondsAfterFinished: 0 } });
    const { deploy, deployedJobs } = embeddedRelease({ bed, ns, program: 'helm-controller' }, [WITNESS, migrate]);
    await deploy();
    await recorded(ns);
    await podsGone(ns);
    const [manifest] = await deployedJobs();
    expect([await correctDriftAsFlux(ns, manifest), await ns.podCount()]).toEqual([false, 1]);
  });
});

describe.concurrent("Flux's kustomize-controller", () => {
  const migrate = (tag, options = {}) => job({ image: image(tag), spec: { ttlSecondsAfterFinished: 0 }, ...options });

  async function flux(pods?) {
    const ns = await bed.namespace({ pods });
    const send = kustomization(ns);
    await send({ kind: 'ConfigMap', metadata: { name: 'settings' } });
    /** Also waits for the Job's run to be on record. */
    async function reconcile(tag, options?, flags?) {
      const trial = await send(migrate(tag, options), flags);
      await eventually(async () => 'jobgate.dev/record' in (await ns.complete('migrate')).metadata.annotations);
      return trial;
    }
    return { ns, send, reconcile };
  }

  test.for([false, true])('with force: %s, a Job with a TTL runs once for each image, with no drift', async (force) => {
    const { ns, reconcile } = await flux();
    for (const tag of [1, 2, 3]) {
      const trial = await reconcile(tag, {}, { force });
      expect(warningsOf(trial)).toEqual(tag === 1 ? [] : ['jobgate: would be replaced: spec.template changed']);
      await podsGone(ns);
      expect(await reconcile(tag, {}, { force })).toBeUndefined();
    }
    expect(await imagesRun(ns)).toEqual([1, 2, 3].map(image));
  });

  test('the dry run of a new image shows an annotation in place of the image', async () => {
    const { reconcile } = await flux();
    await reconcile(1);
    const { metadata, spec } = await reconcile(2);
    expect(metadata.annotations['jobgate.dev/would-replace']).toBe(`spec.template (image ${image(1)} to ${image(2)})`);
    expect(spec.template.spec.containers[0].image).toBe(image(1));
  });

  test("a new image for a running Job gets Kubernetes' own refusal, and force replaces the Job", async () => {
    const { ns, send, reconcile } = await flux('run');
    await send(migrate(1));
    await ns.running('migrate');
    await expect(send(migrate(2))).rejects.toMatchObject({
      status: 422,
      message: expect.stringContaining('field is immutable'),
      warnings: [expect.stringContaining('it has not finished')],
    });
    ns.setPods('succeed');
    await reconcile(2, {}, { force: true });
    expect(await imagesRun(ns)).toEqual([1, 2].map(image));
  });

  test('past its TTL, a caller who may not replace the Job can still relabel it', async () => {
    const { ns, reconcile } = await flux();
    await reconcile(1);
    const { as } = await ns.user('labeller', [{ apiGroups: ['batch'], resources: ['jobs'], verbs: ['patch'] }]);
    const labels = { 'app.kubernetes.io/version': 'v2' };
    expect(
      (await ns.patch('Job', 'migrate', { metadata: { labels } }, { as, fieldManager: 'kustomize-controller' }))
        .metadata.labels,
    ).toMatchObject(labels);
    expect(await ns.podCount()).toBe(1);
  });

  test('deleting the Job runs it again, unless it sets run', async () => {
    const { ns, reconcile } = await flux();
    const explicit = { annotations: OPT_IN };
    for (const [tag, options] of [[1], [1], [2, explicit], [2, explicit]]) {
      await reconcile(tag, options);
      await ns.deleteJob('migrate');
    }
    expect(await imagesRun(ns)).toEqual([1, 1, 2].map(image));
  });

  test('past its TTL, a Job whose ConfigMap changed is deleted, and runs when it is sent again', async () => {
    const { ns, reconcile } = await flux();
    const options = { container: { envFrom: [{ configMapRef: { name: 'input' } }] } };
    await ns.create({ kind: 'ConfigMap', metadata: { name: 'input' }, data: { mode: 'a' } });
    await reconcile(1, options);
    await podsGone(ns);
    await ns.patch('ConfigMap', 'input', { data: { mode: 'b' } });
    await ns.gone('migrate');
    await reconcile(1, options);
    expect(await ns.podCount()).toBe(2);
  });
});
