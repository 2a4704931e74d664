import { describe, expect, test } from 'vitest';
import { SYNTAX } from '../../src/rules/plan/setting-values.js';
import { helmRelease, HELMS, hook, IMAGE } from '../fixtures/helm-release.js';
import { eventually, job, looseCrd, useTestbed } from './testbed/index.js';

const bed = useTestbed({ replicas: 3, values: { waitFor: { resources: ['widgets.example.com'] } } });

const waitFor = (references) => ({ 'jobgate.dev/wait-for': references });
const reasonOf = async (ns, name) => (await ns.get('Job', name)).metadata.annotations['jobgate.dev/reason'];
const waits = (ns, name, missing) =>
  eventually(async () => expect(await reasonOf(ns, name)).toBe(`waiting for ${missing}`));
const setStatus = (ns, kind, name, status) => ns.patch(kind, name, { status }, { subresource: 'status' });
const started = async (ns) => (await ns.podsEver()).map(({ metadata }) => metadata.ownerReferences[0].name);

function workload(kind, name, spec) {
  const template = { metadata: { labels: { name } }, spec: { containers: [{ name: 'main', image: 'db:1' }] } };
  return { kind, metadata: { name }, spec: { selector: { matchLabels: { name } }, template, ...spec } };
}

const UNOBSERVED = { observedGeneration: 0 };
const TIMED_OUT = { type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' };
const partition = (at) => ({ updateStrategy: { type: 'RollingUpdate', rollingUpdate: { partition: at } } });
const MID_UPDATE = { updatedReplicas: 1, updateRevision: 'new' };

/** For each kind: a spec, the status of a finished rollout, and departures from them as [status, spec]. */
const ROLLOUTS = {
  Deployment: [
    { replicas: 2 },
    { replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2 },
    [
      [UNOBSERVED],
      [{ updatedReplicas: 1 }],
      [{ replicas: 3 }],
      [{ availableReplicas: 1 }],
      [{ conditions: [TIMED_OUT] }],
    ],
  ],
  StatefulSet: [
    { replicas: 2, serviceName: 'db' },
    { replicas: 2, updatedReplicas: 2, readyReplicas: 2, currentRevision: 'old', updateRevision: 'old' },
    [
      [UNOBSERVED],
      [{ readyReplicas: 1 }],
      [MID_UPDATE],
      [MID_UPDATE, partition(1)],
      [{ updateRevision: 'new' }, { updateStrategy: { type: 'RollingUpdate' } }],
    ],
  ],
  DaemonSet: [
    {},
    { desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2 },
    [[UNOBSERVED], [{ updatedNumberScheduled: 1 }], [{ numberAvailable: 1 }]],
  ],
};

describe.concurrent('wait-for', () => {
  test.for(Object.entries(ROLLOUTS))('agrees with kubectl rollout status on a %s', async ([kind, rollout]) => {
    const [spec, done, departures] = rollout;
    const ns = await bed.namespace();
    const [all, unfinished] = [[], []];
    for (const [index, [status, more]] of [[], ...departures].entries()) {
      const [name, reference] = [`db-${index}`, `${kind.toLowerCase()}/db-${index}`];
      await ns.create(workload(kind, name, { ...spec, ...more }));
      await setStatus(ns, kind, name, { observedGeneration: 1, ...done, ...status });
      const { stdout, stderr } = await ns.kubectl(['rollout', 'status', '--watch=false', reference]);
      expect(stdout + stderr).toMatch(/waiting|deadline|rolled out|complete/i);
      all.push(reference);
      if (/waiting|deadline/i.test(stdout + stderr)) unfinished.push(reference);
    }
    await ns.createJob({ annotations: waitFor(all.join()) });
    await waits(ns, 'migrate', unfinished.map((reference) => `${reference} (not ready)`).join(', '));
    expect(await ns.podCount('migrate')).toBe(0);

    for (const reference of unfinished)
      await setStatus(ns, kind, reference.split('/')[1], { observedGeneration: 1, conditions: null, ...done });
    await ns.complete('migrate');
    expect(await ns.podCount('migrate')).toBe(1);
  });

  test('follows a Service, a Secret, a ConfigMap and two claims', async () => {
    const ns = await bed.namespace();
    const metadata = { name: 'db' };
    const claim = (name, storageClassName) =>
      ns.create({
        kind: 'PersistentVolumeClaim',
        metadata: { name },
        spec: { storageClassName, accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
      });
    const slice = { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice' };
    const endpoints = (ready) => [{ addresses: ['192.0.2.1'], conditions: { ready } }];
    await ns.create({
      ...slice,
      metadata: { name: 'db-abcde', labels: { 'kubernetes.io/service-name': 'db' } },
      addressType: 'IPv4',
      endpoints: endpoints(false),
    });
    await ns.create({ kind: 'Secret', metadata, stringData: { user: 'app' } });
    await Promise.all([claim('bound', ''), claim('lazy', 'local')]);
    const steps = {
      'service/db': () => ns.patch(slice, 'db-abcde', { endpoints: endpoints(true) }),
      'secret/db/password': () => ns.patch('Secret', 'db', { stringData: { password: 'x' } }),
      'configmap/db': () => ns.create({ kind: 'ConfigMap', metadata }),
      'pvc/bound': () => setStatus(ns, 'PersistentVolumeClaim', 'bound', { phase: 'Bound' }),
      'pvc/lazy': () =>
        bed.api.create({
          apiVersion: 'storage.k8s.io/v1',
          kind: 'StorageClass',
          metadata: { name: 'local' },
          provisioner: 'example.com/local',
          volumeBindingMode: 'WaitForFirstConsumer',
        }),
    };
    const references = Object.keys(steps);
    await ns.createJob({ annotations: waitFor(references.join()) });
    while (references.length > 0) {
      await waits(ns, 'migrate', references.map((reference) => `${reference} (not ready)`).join(', '));
      expect(await ns.podCount()).toBe(0);
      await steps[references.shift()]();
    }
    await ns.complete('migrate');
    expect(await ns.podCount()).toBe(1);
  });

  test('reads a custom resource that waitFor.resources lists, and names that value for another', async () => {
    const ns = await bed.namespace();
    const widget = { apiVersion: 'example.com/v1', kind: 'Widget' };
    await ns.createJob({ annotations: waitFor('widgets.example.com/db=Synced') });
    await ns.createJob({ name: 'unlisted', image: 'app:2', annotations: waitFor('gadgets.example.com/db') });
    await bed.api.create(looseCrd('example.com', 'Widget'));
    // With no status subresource, every write makes a new generation.
    const synced = (observedGeneration) => ({ conditions: [{ type: 'Synced', status: 'True', observedGeneration }] });
    await eventually(() => ns.create({ ...widget, metadata: { name: 'db' }, status: synced(0) }));
    const kubectlWait = () => ns.kubectl(['wait', '--for=condition=Synced', '--timeout=0', 'widgets.example.com/db']);
    expect((await kubectlWait()).code).toBe(1);
    await waits(ns, 'migrate', 'widgets.example.com/db=Synced (not ready)');

    await ns.patch(widget, 'db', { status: synced(2) });
    await ns.complete('migrate');
    expect((await kubectlWait()).code).toBe(0);
    await waits(
      ns,
      'unlisted',
      'gadgets.example.com/db (jobgate may not read gadgets.example.com: add it to the chart value waitFor.resources)',
    );
    expect(await started(ns)).toEqual(['migrate']);
  });

  test('is written the same way in a JobPolicy and in an annotation', async () => {
    const ns = await bed.namespace();
    const long = (length) => 'a'.repeat(length);
    const valid = [
      ...['crd/a.b.c', 'job/a.b', 'job/a@v1.2-rc+3', 'job/a@b@c/d=e', 'deployment/a', 'statefulset/a', 'daemonset/a'],
      ...['service/a', 'pvc/a', 'secret/a', 'secret/a/tls.crt', 'configmap/a/A_b', 'a.b.c/d', 'a.b.c/d=x.io/Ready'],
      ...[`job/${long(253)}@${long(300)}`, `secret/${long(253)}/${long(253)}`],
    ];
    const invalid = [
      ...['a', 'job/', 'job/A', 'job/a@', 'job/a@b c', 'job/a@b\u00a0c', 'job/a/b', 'job/a=Ready', 'crd/a.b', 'pod/a'],
      ...['deployment/a@1', 'service/a/b', 'secret/a/', 'secret/a/b/c', 'a.b/c', 'a.b.c/d=', 'a.b.c/d=1', 'a.b.c/d@1'],
      ...[`job/${long(254)}`, `secret/a/${long(254)}`, `${long(250)}.b.cd/e`, `job/a@${long(595)}`, 'constructor/a'],
    ];
    const inPolicy = (reference) =>
      ns
        .create(
          { kind: 'JobPolicy', metadata: { name: 'p' }, spec: { settings: { waitFor: [reference] } } },
          { dryRun: true },
        )
        .then(Boolean, (error) => (error.message.includes('waitFor[0]') ? false : Promise.reject(error)));
    for (const reference of [...valid, ...invalid]) {
      const answers = [await inPolicy(reference), SYNTAX['wait-for'].parse(reference) !== undefined];
      expect(answers, reference).toEqual(Array(2).fill(valid.includes(reference)));
    }
  });

  test.for(HELMS.flatMap((helm) => ['an ordinary Job', 'a post-upgrade hook'].map((what) => [helm, what])))(
    'job/NAME means the Job of the revision that %s is deploying: %s',
    async ([helm, what]) => {
      const ns = await bed.namespace();
      const isHook = what.includes('hook');
      const pause = {
        'helm.sh/hook-weight': '-1',
        'jobgate.dev/run': 'never',
        ...waitFor('configmap/go'),
      };
      // Helm sends the Jobs in this order.
      const release = helmRelease({ bed, ns, helm }, [
        job({ name: 'fill', image: IMAGE, annotations: waitFor('job/migrate') }),
        isHook ? hook('post-install,post-upgrade') : job({ image: IMAGE }),
        hook(isHook ? 'post-upgrade' : 'pre-upgrade', { name: 'pause', annotations: pause }),
      ]);
      await release.deploy({}, { wait: false });
      await ns.complete('fill');

      ns.setPods('run');
      const upgrade = release.deploy({ tag: 2 }, { wait: false });
      await waits(ns, 'pause', 'configmap/go (not ready)');
      // From another repository, so that only the deploy can tell which run is meant.
      await ns.createJob({ name: 'report', image: 'example.test/report:1', annotations: waitFor('job/migrate') });
      await waits(ns, 'report', 'job/migrate (not created yet in this deploy)');
      if (isHook) await waits(ns, 'fill', 'job/migrate (no run with this image)');
      await ns.create({ kind: 'ConfigMap', metadata: { name: 'go' } });
      for (const name of ['report', 'fill']) await waits(ns, name, 'job/migrate (not complete)');
      await eventually(async () => expect(await started(ns)).toEqual(['migrate', 'fill', 'migrate']));

      ns.setPods('succeed');
      await ns.finishPods('migrate');
      await Promise.all([upgrade, ns.complete('fill'), ns.complete('report')]);
      expect((await started(ns)).slice(3).sort()).toEqual(['fill', 'report']);
    },
  );
});

test('doctor checks the rights that waitFor.resources asks for', async () => {
  const { rules } = await bed.api.get('ClusterRole', 'jobgate-namespace');
  const kept = rules.filter(({ resources }) => !/widgets|endpointslices/.test(resources.join()));
  await bed.api.patch('ClusterRole', 'jobgate-namespace', { rules: kept });
  try {
    await eventually(async () =>
      expect((await bed.cli(['doctor'])).stdout).toMatch(/may not list endpointslices.*watch widgets/),
    );
  } finally {
    await bed.api.patch('ClusterRole', 'jobgate-namespace', { rules });
  }
});

test('a queue runs one Job at a time, oldest first, across the death of the leader', async () => {
  const ns = await bed.namespace({ pods: 'run' });
  const names = ['e', 'a', 'd', 'b', 'c'];
  const annotations = { 'jobgate.dev/series': 'db', 'jobgate.dev/concurrency': 'queue' };
  const turnOf = (name) =>
    eventually(async () => expect(await started(ns)).toEqual(names.slice(0, names.indexOf(name) + 1)));
  for (const name of names) await ns.createJob({ name, image: `app:${name}`, annotations });
  await waits(ns, 'c', 'Job b, which is ahead of it in the queue');
  await turnOf('e');

  await (await bed.jobgate.onDuty()).kill();
  await ns.finishPods('e');
  await turnOf('a');
  await ns.finishPods('a', 'fail');
  await turnOf('d');
  await ns.deleteJob('d');
  await turnOf('b');
  expect((await ns.get('Job', 'c')).spec.parallelism).toBe(0);
  await ns.finishPods('b');
  await turnOf('c');
});
