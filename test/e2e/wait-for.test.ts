import { expect, test } from 'vitest';
import { blocksOf, read } from '../docs/pages.js';
import { conditionOf, eventually, job, looseCrd, succeeded, toYaml, useTestbed } from './testbed/index.js';

const bed = useTestbed();

const codeBlock = (page, word) => blocksOf(read(page)).find(({ body }) => body.includes(word)).body;

/** Below the 15 s after which jobgate looks again unprompted, so only a watch can meet it. */
const FROM_A_WATCH = { timeoutMs: 12_000 };

const waitFor = (references, timeout = '5m') => ({
  'jobgate.dev/wait-for': references,
  'jobgate.dev/wait-timeout': timeout,
});
const groupOf = (ns) => `${ns.name}.example.com`;
const reasonOf = async (ns, name) => (await ns.get('Job', name)).metadata.annotations['jobgate.dev/reason'];
const pastSecond = (time, seconds) => eventually(() => Date.now() > Date.parse(time) + seconds * 1000);
const finishes = (ns, name) =>
  eventually(async () => Boolean(conditionOf(await ns.get('Job', name), 'Complete')), FROM_A_WATCH);

async function waits(ns, name, missing) {
  await eventually(async () => expect(await reasonOf(ns, name)).toBe(`waiting for ${missing}`));
  expect((await ns.get('Job', name)).spec.parallelism).toBe(0);
  expect(await ns.podCount(name)).toBe(0);
}

function gatedChart(ns, timeout) {
  const gate = codeBlock('docs/order.md', 'run: never').replaceAll('example.com', groupOf(ns)).replace('4m', timeout);
  const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' } };
  return bed.chart({ templates: { 'gate.yaml': gate, 'settings.yaml': settings } });
}

test.concurrent.for(['helm3', 'helm4'])('the gate holds an install by %s until two CRDs appear', async (helm) => {
  const ns = await bed.namespace();
  const group = groupOf(ns);
  const install = ns[helm](['install', 'shop', gatedChart(ns, '4m')]);
  await waits(ns, 'gate', `crd/widgets.${group} (not found), crd/gadgets.${group} (not found)`);
  await bed.api.create(looseCrd(group, 'Widget'));
  await waits(ns, 'gate', `crd/gadgets.${group} (not found)`);
  expect(await ns.find('ConfigMap', 'settings')).toBeUndefined();

  await bed.api.create(looseCrd(group, 'Gadget'));
  expect(succeeded(await install)).toContain('STATUS: deployed');
  await ns.get('ConfigMap', 'settings');
  expect(conditionOf(await ns.get('Job', 'gate'), 'Complete')).toMatchObject({
    reason: 'PrerequisitesMet',
    message: 'completed without a pod: run is never',
  });
  expect([await ns.podCount(), await ns.jobRuns()]).toEqual([0, []]);
});

test.concurrent.for(['helm3', 'helm4'])('the gate fails an install by %s on timeout', async (helm) => {
  const ns = await bed.namespace();
  const group = groupOf(ns);
  const { code, stderr } = await ns[helm](['install', 'shop', gatedChart(ns, '2s')]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/failed pre-install.*gate/s);
  const gate = await ns.failed('gate');
  const failure = conditionOf(gate, 'Failed');
  expect(failure).toMatchObject({
    reason: 'WaitTimeout',
    message: `failed: after 2s, still waiting for crd/widgets.${group} (not found), crd/gadgets.${group} (not found)`,
  });
  expect(Date.parse(failure.lastTransitionTime) - Date.parse(gate.status.startTime)).toBeGreaterThanOrEqual(2000);
  expect(await ns.find('ConfigMap', 'settings')).toBeUndefined();
  expect(await ns.podCount()).toBe(0);
});

test.concurrent('a Job waits until its CRD is Established and its Job is complete, and says so', async () => {
  const ns = await bed.namespace({ pods: 'run' });
  const group = groupOf(ns);
  const crd = `crd/widgets.${group}`;
  await ns.createJob({ annotations: waitFor(`${crd}, job/db-init`) });
  await waits(ns, 'migrate', `${crd} (not found), job/db-init (not found)`);
  await eventually(async () => (await ns.events('migrate')).some(({ reason }) => reason === 'Waiting'));
  const description = succeeded(await ns.kubectl(['describe', 'job', 'migrate']));
  expect(description).toMatch(
    /Normal +Waiting .* jobgate +waiting for crd\/widgets\S+ \(not found\), job\/db-init \(not found\)/,
  );
  expect(description).toMatch(/jobgate.dev\/reason:\s+waiting for crd/);

  // A CRD whose kind is taken exists, but is not Established.
  const rival = looseCrd(group, 'Rival');
  rival.spec.names.kind = 'Widget';
  await bed.api.create(rival);
  await eventually(async () => Boolean(conditionOf(await bed.api.get(rival.kind, rival.metadata.name), 'Established')));
  await ns.createJob({ name: 'db-init', image: 'db:1' });
  await bed.api.create(looseCrd(group, 'Widget'));
  await waits(ns, 'migrate', `${crd} (not established), job/db-init (not complete)`);

  await eventually(async () => (await ns.podCount('db-init')) === 1);
  await ns.finishPods('db-init');
  await waits(ns, 'migrate', `${crd} (not established)`);
  ns.setPods('succeed');
  await bed.api.patch(rival.kind, `widgets.${group}`, {
    spec: { names: { kind: 'Free', listKind: 'FreeList', singular: 'free' } },
  });
  await finishes(ns, 'migrate');
  expect(await ns.podCount('migrate')).toBe(1);
});

test.concurrent('a failed prerequisite can be retried, and counts by its JobRun once it is deleted', async () => {
  const ns = await bed.namespace({ pods: 'fail' });
  const init = { name: 'db-init', image: 'db:1' };
  await ns.createJob({ annotations: waitFor('job/db-init') });
  await ns.createJob(init);
  await waits(ns, 'migrate', 'job/db-init (failed)');
  await ns.deleteJob('db-init');
  ns.setPods('succeed');
  await ns.runJob(init);
  await finishes(ns, 'migrate');

  await ns.deleteJob('db-init');
  await ns.runJob({ name: 'later', image: 'app:2', annotations: waitFor('job/db-init') });
  expect([await ns.podCount('migrate'), await ns.podCount('later')]).toEqual([1, 1]);
});

test.concurrent('the run of a release that was uninstalled is no prerequisite', async () => {
  const ns = await bed.namespace();
  const labels = { 'app.kubernetes.io/instance': 'db' };
  const annotations = { 'helm.sh/hook': 'post-install,post-upgrade', 'helm.sh/hook-delete-policy': 'hook-succeeded' };
  const chart = bed.chart({
    templates: {
      'init.yaml': job({ name: 'db-init', image: 'db:1', labels, annotations }),
      'config.yaml': { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'db' } },
    },
  });
  succeeded(await ns.helm3(['install', 'db', chart]));
  succeeded(await ns.helm3(['uninstall', 'db']));
  await ns.createJob({ annotations: waitFor('job/db-init') });
  await waits(ns, 'migrate', 'job/db-init (ran for an installation that is gone)');
  succeeded(await ns.helm3(['install', 'db', chart]));
  await finishes(ns, 'migrate');
  expect([await ns.podCount('db-init'), await ns.podCount('migrate')]).toEqual([2, 1]);
});

test.concurrent('a duplicate waits before it is skipped, but not before it is rejected', async () => {
  const ns = await bed.namespace();
  await ns.runJob({ annotations: { 'jobgate.dev/series': 'db' } });
  const annotations = { ...waitFor('job/db-init'), 'jobgate.dev/series': 'db' };
  await expect(ns.createJob({ name: 'strict', annotations })).rejects.toMatchObject({ status: 403 });

  await ns.createJob({ name: 'again', annotations: { ...annotations, 'jobgate.dev/on-duplicate': 'skip' } });
  await waits(ns, 'again', 'job/db-init (not found)');
  await ns.runJob({ name: 'db-init', image: 'db:1' });
  expect(conditionOf(await ns.complete('again'), 'Complete').reason).toBe('AlreadyCompleted');
  expect(await ns.podCount('again')).toBe(0);
});

test.concurrent('a suspended Job does not time out, and gets its whole timeout when resumed', async () => {
  const ns = await bed.namespace();
  const { metadata } = await ns.createJob({ annotations: waitFor('job/db-init', '3s'), spec: { suspend: true } });
  await eventually(async () => Boolean(conditionOf(await ns.get('Job', 'migrate'), 'Suspended')));
  await pastSecond(metadata.creationTimestamp, 5);
  expect(conditionOf(await ns.get('Job', 'migrate'), 'FailureTarget')).toBeUndefined();

  const resumedMs = Date.now();
  await ns.patch('Job', 'migrate', { spec: { suspend: false } });
  const { reason, lastTransitionTime } = conditionOf(await ns.failed('migrate'), 'FailureTarget');
  expect(reason).toBe('WaitTimeout');
  expect(Date.parse(lastTransitionTime) - resumedMs).toBeGreaterThanOrEqual(3000);
  expect(await ns.podCount()).toBe(0);
});

test.concurrent('a suspended Job stays suspended when its prerequisite comes, and runs when resumed', async () => {
  const ns = await bed.namespace();
  await ns.createJob({ annotations: waitFor('job/db-init'), spec: { suspend: true } });
  await ns.runJob({ name: 'db-init', image: 'db:1' });
  await ns.runJob({ name: 'other', image: 'app:2', annotations: waitFor('job/db-init') });
  expect((await ns.get('Job', 'migrate')).spec.suspend).toBe(true);
  expect(await ns.podCount('migrate')).toBe(0);
  await ns.patch('Job', 'migrate', { spec: { suspend: false } });
  await ns.complete('migrate');
  expect(await ns.podCount('migrate')).toBe(1);
});

test.concurrent('activeDeadlineSeconds runs during a hold', async () => {
  const ns = await bed.namespace();
  await ns.createJob({ annotations: waitFor('job/db-init'), spec: { activeDeadlineSeconds: 2 } });
  expect(conditionOf(await ns.failed('migrate'), 'Failed').reason).toBe('DeadlineExceeded');
  await eventually(async () => 'jobgate.dev/record' in (await ns.get('Job', 'migrate')).metadata.annotations);
  expect(await reasonOf(ns, 'migrate')).toBe('ended while it was held');
  expect([await ns.podCount(), await ns.jobRuns()]).toEqual([0, []]);
});

test.concurrent.for([[[]], [['--server-side']]])('apply %j keeps the hold', async ([flags]) => {
  const ns = await bed.namespace();
  for (const parallelism of [1, 2]) {
    const stdin = toYaml(job({ annotations: waitFor('job/db-init'), spec: { parallelism, completions: 2 } }));
    succeeded(await ns.kubectl(['apply', ...flags, '-f', '-'], { stdin }));
    await waits(ns, 'migrate', 'job/db-init (not found)');
  }
  await ns.runJob({ name: 'db-init', image: 'db:1' });
  expect((await ns.complete('migrate')).spec.parallelism).toBe(2);
  expect(await ns.podCount('migrate')).toBe(2);
});

test.concurrent('the ignore label releases a hold', async () => {
  const ns = await bed.namespace();
  await ns.createJob({ annotations: waitFor('job/db-init') });
  await waits(ns, 'migrate', 'job/db-init (not found)');
  succeeded(await ns.kubectl(['label', 'job', 'migrate', 'jobgate.dev/ignore=true']));
  await finishes(ns, 'migrate');
  expect(await reasonOf(ns, 'migrate')).toBe('released: jobgate is to leave this Job alone');
  expect([await ns.podCount(), await ns.jobRuns()]).toEqual([1, []]);
});

test.concurrent('a malformed reference or duration is refused with the key, the value and an example', async () => {
  const ns = await bed.namespace();
  await expect(ns.createJob({ annotations: waitFor('crd/widgets', '5') })).rejects.toMatchObject({
    status: 400,
    message:
      'admission webhook "trusted-mutate.jobgate.dev" denied the request: ' +
      'jobgate.dev/wait-for: "crd/widgets" is not valid. Use up to 32 of KIND/NAME, where KIND is ' +
      'crd, job, deployment, statefulset, daemonset, service, secret, configmap, pvc or PLURAL.GROUP, ' +
      'such as "statefulset/db, job/migrate@1.4.2, secret/db/password"; ' +
      'jobgate.dev/wait-timeout: "5" is not valid. Use a duration above zero in h, m and s, such as "90s", "5m" or "1h30m"',
  });
});

test('a restart neither ends a wait nor extends its timeout', async () => {
  const ns = await bed.namespace();
  await ns.createJob({ annotations: waitFor('job/db-init') });
  await waits(ns, 'migrate', 'job/db-init (not found)');
  const { metadata } = await ns.createJob({ name: 'late', image: 'app:2', annotations: waitFor('job/absent', '12s') });
  await bed.jobgate.kill();
  await pastSecond(metadata.creationTimestamp, 12);
  await bed.jobgate.start();
  const restartedMs = Date.now();

  const failure = conditionOf(await ns.failed('late'), 'FailureTarget');
  expect(failure.message).toBe('failed: after 12s, still waiting for job/absent (not found)');
  expect(Date.parse(failure.lastTransitionTime)).toBeLessThan(restartedMs + 10_000);
  await waits(ns, 'migrate', 'job/db-init (not found)');
  await ns.runJob({ name: 'db-init', image: 'db:1' });
  await finishes(ns, 'migrate');
  expect([await ns.podCount('migrate'), await ns.podCount('late')]).toEqual([1, 0]);
});

test.for(['Ignore', 'Fail'])(
  'the documented command releases a Job while jobgate is down, under %s',
  async (policy) => {
    if (policy === 'Fail') await bed.jobgate.upgrade({ failurePolicy: policy });
    await eventually(async () => {
      const { webhooks } = await bed.api.get('MutatingWebhookConfiguration', 'jobgate');
      expect(webhooks.find(({ name }) => name === 'mutate.jobgate.dev').failurePolicy).toBe(policy);
      expect(webhooks).toHaveLength(9);
    });
    const ns = await bed.namespace();
    await ns.createJob({ annotations: waitFor('job/db-init'), spec: { parallelism: 2, completions: 2 } });
    await waits(ns, 'migrate', 'job/db-init (not found)');
    await bed.jobgate.kill();
    const admitted = await ns.create(job({ name: 'probe' }), { dryRun: true }).then(Boolean, () => false);
    expect(admitted).toBe(policy === 'Ignore');

    const env = { KUBECONFIG: bed.cluster.kubeconfig, NAMESPACE: ns.name, JOB: 'migrate' };
    succeeded(
      await bed.workspace.run('sh', ['-ec', codeBlock('docs/troubleshooting.md', 'kubectl patch job')], { env }),
    );
    expect((await ns.complete('migrate')).spec.parallelism).toBe(2);

    await bed.jobgate.start();
    await eventually(async () => expect(await reasonOf(ns, 'migrate')).toBe('released by hand'));
    expect(await ns.list('Job', { labelSelector: 'jobgate.dev/held' })).toEqual([]);
    expect(await ns.podCount()).toBe(2);
  },
);
