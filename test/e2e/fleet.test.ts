/** Many namespaces: the report, ClusterJobPolicies, and what people with rights in only one of them can learn. */
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { helmRelease, HELMS, hook, WITNESS } from '../fixtures/helm-release.js';
import {
  eventually,
  inRelease,
  job,
  JOBGATE_NAMESPACE,
  succeeded,
  toYaml,
  useTestbed,
  warningsOf,
} from './testbed/index.js';
import { CHART } from './testbed/jobgate.js';

const bed = useTestbed();

const clusterPolicy = (name, team, settings, selector = undefined) => ({
  apiVersion: 'jobgate.dev/v1',
  kind: 'ClusterJobPolicy',
  metadata: { name },
  spec: { namespaceSelector: { matchLabels: { team } }, selector, settings },
});
const items = async (args, options = {}) =>
  JSON.parse(succeeded(await bed.cli([...args, '-o', 'json'], options))).items;
const reasonOf = (ns, name) =>
  eventually(async () => (await ns.get('Job', name)).metadata.annotations?.['jobgate.dev/reason'] ?? false);
const allEnded = (ns) => eventually(async () => (await ns.jobRuns()).every(({ spec }) => spec.outcome === 'Complete'));

/** As long as a quick real Job takes. Times are stored to the second, so a shorter one may measure as none. */
const WORK_MS = 1100;
const atWork = (ns) => async (pod) => {
  const uid = pod.metadata.labels['batch.kubernetes.io/controller-uid'];
  await eventually(async () => (await ns.jobRuns()).some(({ spec }) => spec.job.uid === uid));
  await sleep(WORK_MS);
  return 'succeed';
};

/** Has a built-in role in this namespace, and no other right. */
async function tenant(ns, role) {
  const user = await ns.user(role, []);
  await ns.create({
    kind: 'RoleBinding',
    metadata: { name: `built-in-${role}` },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
    subjects: [{ kind: 'ServiceAccount', name: role, namespace: ns.name }],
  });
  await eventually(() => ns.list('JobRun', { as: user.as }));
  return user;
}

describe.concurrent('a fleet', () => {
  test('a new user audits three namespaces, reads the report, sets one policy, enforces, and sees the savings', async () => {
    const names = ['billing', 'search', 'shop'];
    const fleet = await Promise.all(
      names.map(async (name) => {
        const ns = await bed.namespace({ name, mode: null, labels: { team: 'web' } });
        ns.setPods(atWork(ns));
        succeeded(await bed.kubectl(['label', 'namespace', name, 'jobgate.dev/mode=audit']));
        const hooks = ['migrate', 'load-fixtures'].map((name) => hook('post-install,post-upgrade', { name }));
        return { ns, release: helmRelease({ bed, ns, helm: 'helm4', name: 'app' }, [WITNESS, ...hooks]) };
      }),
    );
    const deploy = () => Promise.all(fleet.map(({ ns, release }) => release.deploy().then(() => allEnded(ns))));
    const report = async () => (await items(['report', '-A'])).filter(({ namespace }) => names.includes(namespace));
    const pods = () => Promise.all(fleet.map(({ ns }) => ns.podCount()));
    await deploy();
    await deploy();

    const audited = await report();
    expect(audited).toMatchObject(
      names.map((namespace) => ({
        ...{ namespace, mode: 'audit', ran: 4, failed: 0, skipped: 0, rejected: 0, wouldSkip: 1, wouldReject: 0 },
        secondsSaved: 0,
        series: [{ name: 'migrate', ground: 'migration', wouldSkip: 1 }],
      })),
    );
    expect(await pods()).toEqual([4, 4, 4]);
    const text = succeeded(await bed.cli(['report', '-n', 'shop']));
    expect(text).toMatch(/^migrate +skip 1 duplicate +migration$/m);
    expect(text).toContain(`\n  ${audited[2].enforceCommand}\n`);

    const policy = clusterPolicy('fixtures', 'web', { run: 'on-change' }, { names: ['load-*'] });
    succeeded(await bed.kubectl(['apply', '-f', '-'], { stdin: toYaml(policy) }));
    for (const { enforceCommand } of audited) succeeded(await bed.kubectl(enforceCommand.split(' ').slice(1)));
    await Promise.all(
      fleet.map(({ ns }) =>
        eventually(
          async () => 'jobgate.dev/version-hash' in (await ns.createJob({}, { dryRun: true })).metadata.labels,
        ),
      ),
    );
    await deploy();
    expect(await pods()).toEqual([4, 4, 4]);

    for (const [index, item] of (await report()).entries()) {
      const runs = await fleet[index].ns.jobRuns();
      const tookMs = runs.reduce((sum, { spec }) => sum + Date.parse(spec.finishedAt) - Date.parse(spec.startedAt), 0);
      expect(item).toMatchObject({ mode: 'enforce', ran: 4, skipped: 2, rejected: 0, secondsSaved: tookMs / 1000 });
      expect(item.secondsSaved).toBeGreaterThanOrEqual(2);
      expect(item.series.map(({ name, ground }) => [name, ground])).toEqual([
        ['migrate', 'migration'],
        ['load-fixtures', 'setting'],
      ]);
    }
    const metrics = await bed.jobgate.replicas[0].metrics();
    for (const sample of ['mode="audit",ground="migration"} 3', 'mode="enforce",ground="migration"} 3'])
      expect(metrics).toContain(`jobgate_skips_total{${sample}\n`);
    expect(Number(/^jobgate_saved_seconds_total\{mode="enforce"\} (\d+)$/m.exec(metrics)![1])).toBeGreaterThanOrEqual(
      6,
    );
  });

  test('a ClusterJobPolicy follows the labels of the namespace, ranks below a JobPolicy, and is named', async () => {
    const [ns, other, outside] = await Promise.all([
      bed.namespace({ labels: { team: 'data' } }),
      bed.namespace(),
      bed.namespace({ mode: null, labels: { team: 'data' } }),
    ]);
    await bed.api.create(clusterPolicy('paused', 'data', { run: 'never', ttl: 'keep' }, { names: ['export*'] }));
    for (const one of [ns, other, outside]) await one.runJob({ name: 'export' });
    expect(await Promise.all([ns, other, outside].map((one) => one.podCount()))).toEqual([0, 1, 1]);
    await eventually(async () =>
      expect(await reasonOf(ns, 'export')).toBe('completed without a pod: run is never (ClusterJobPolicy paused)'),
    );

    const [[explained], [advised], findings] = await Promise.all([
      items(['explain', 'Jobs.v1.batch/export', '-n', ns.name]),
      items(['advise', '-n', ns.name]),
      items(['doctor', '-n', ns.name]),
    ]);
    expect(explained.settings).toContainEqual({ name: 'run', value: 'never', source: 'ClusterJobPolicy paused' });
    expect(advised).toMatchObject({
      policies: ['ClusterJobPolicy/paused'],
      notes: ['run is never, by ClusterJobPolicy paused'],
    });
    expect(findings.find(({ check }) => check === 'jobpolicies').message).toContain(
      'in force: ClusterJobPolicy paused',
    );

    await ns.create({ kind: 'JobPolicy', metadata: { name: 'paused' }, spec: { settings: { run: 'always' } } });
    await ns.runJob({ name: 'export-2' });
    await eventually(async () =>
      expect(await reasonOf(ns, 'export-2')).toContain('(JobPolicy paused; ClusterJobPolicy paused)'),
    );
    expect(await ns.podCount()).toBe(1);

    await bed.api.patch('Namespace', other.name, { metadata: { labels: { team: 'data' } } });
    const next = { name: 'export-2', image: 'export:2' };
    await eventually(async () => (await other.createJob(next, { dryRun: true })).spec.parallelism === 0);
    await other.runJob(next);
    expect(await other.podCount()).toBe(1);
  });

  test('explain takes the policies in a file in place of the stored ones, wherever they then apply', async () => {
    const ns = await bed.namespace({ labels: { team: 'moved' } });
    const stored = clusterPolicy('moved', 'moved', { run: 'never' });
    await bed.api.create(stored);
    const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': 'another' } };
    const moved = { ...stored, spec: { ...stored.spec, namespaceSelector } };
    const foreign = {
      ...stored,
      kind: 'JobPolicy',
      metadata: { name: 'p', namespace: 'another' },
      spec: { settings: { run: 'always' } },
    };
    const runOf = async (...policies) =>
      (await items(['explain', '-', '-n', ns.name], { stdin: toYaml(job(), ...policies) }))[0].settings[0].value;
    expect(await Promise.all([runOf(), runOf(moved), runOf(foreign)])).toEqual(['never', 'once', 'never']);
  });

  test("kubectl's category jobgate stays within the namespace", async () => {
    const ns = await bed.namespace();
    await bed.api.create(clusterPolicy('outside', 'nobody', { ttl: 'keep' }));
    await ns.create({ kind: 'JobPolicy', metadata: { name: 'inside' }, spec: { settings: { ttl: 'keep' } } });
    // kubectl looks a category up in its cache of discovery, which may be older than the CRDs.
    const listed = await ns.kubectl(['get', 'jobgate', '-o', 'name', '--cache-dir', bed.directory({})]);
    expect(succeeded(listed).trim()).toBe('jobpolicy.jobgate.dev/inside');
  });

  test('doctor finds a ClusterJobPolicy that selects no namespace, or no Job', async () => {
    const ns = await bed.namespace({ labels: { team: 'ops' } });
    await ns.runJob();
    await bed.api.create(clusterPolicy('no-namespace', 'opps', { ttl: 'keep' }));
    await bed.api.create(clusterPolicy('no-job', 'ops', { ttl: 'keep' }, { names: ['migrat'] }));
    await bed.api.create(clusterPolicy('no-fault', 'ops', { ttl: 'keep' }, { names: ['migrate'] }));
    const findings = JSON.parse((await bed.cli(['doctor', '-o', 'json'])).stdout).items;
    expect(findings.map(({ message }) => message).filter((text) => text.startsWith('ClusterJobPolicy no-'))).toEqual([
      'ClusterJobPolicy no-namespace selects no namespace that has opted in',
      'ClusterJobPolicy no-job matches no Job, Helm hook or run on record',
    ]);
  });

  test('no built-in role but cluster-admin may write a ClusterJobPolicy, and jobgate may not', async () => {
    const apiGroup = 'rbac.authorization.k8s.io';
    await bed.api.create({
      kind: 'ClusterRoleBinding',
      metadata: { name: 'admin-everywhere' },
      roleRef: { apiGroup, kind: 'ClusterRole', name: 'admin' },
      subjects: [{ apiGroup, kind: 'User', name: 'ada' }],
    });
    await bed.api.create(clusterPolicy('guarded', 'nobody', { ttl: 'keep' }));
    for (const as of ['ada', `system:serviceaccount:${JOBGATE_NAMESPACE}:jobgate`]) {
      await eventually(() => bed.api.list('ClusterJobPolicy', { as }));
      const refused = { status: 403 };
      await expect(bed.api.create(clusterPolicy('own', 'nobody', {}), { as })).rejects.toMatchObject(refused);
      await expect(bed.api.patch('ClusterJobPolicy', 'guarded', { spec: {} }, { as })).rejects.toMatchObject(refused);
      await expect(bed.api.delete('ClusterJobPolicy', 'guarded', { as })).rejects.toMatchObject(refused);
    }
  });

  test('someone who may view one namespace is told all that can be told from there, and what cannot', async () => {
    const ns = await bed.namespace({ labels: { team: 'mobile' } });
    const viewer = await tenant(ns, 'view');
    await ns.create({ kind: 'ConfigMap', metadata: { name: 'schema' }, data: { a: '1' } });
    await bed.api.create(clusterPolicy('mobile', 'mobile', { onDuplicate: 'skip' }, { names: ['seed'] }));
    const container = { envFrom: [{ configMapRef: { name: 'schema' } }] };
    const seed = { name: 'seed', image: 'seed:1' };
    await Promise.all([ns.runJob({ container }), ns.runJob(seed)]);
    await allEnded(ns);
    await Promise.all([ns.deleteJob('migrate'), ns.deleteJob('seed')]);
    await expect(ns.createJob({ container })).rejects.toThrow('rejected: duplicate');
    const explain = () =>
      items(['explain', '-', '-n', ns.name], {
        ...viewer,
        stdin: toYaml(job({ container }), job(seed), job({ ...seed, name: 'renamed' })),
      });

    const [[told, ...untold], doctor, [report]] = await Promise.all([
      explain(),
      bed.cli(['doctor', '-n', ns.name], viewer),
      items(['report', '-n', ns.name], viewer),
    ]);
    expect(told.verdict.kind).toBe('reject');
    expect(told.notes).toContainEqual(expect.stringContaining('you may not read the ClusterJobPolicies'));
    expect(untold.map(({ verdict }) => verdict.message)).toEqual(
      Array(2).fill(expect.stringMatching(/^uncertain: you may not read ClusterJobPolicy mobile, which gave/)),
    );
    expect(doctor).toMatchObject({ code: 0, stdout: expect.stringMatching(/^ok +holds/m) });
    expect(doctor.stdout).toMatch(/^unchecked +jobpolicies +you may not read the ClusterJobPolicies/m);
    expect(report).toMatchObject({ mode: 'enforce', ran: 2, skipped: 0, rejected: 1 });

    await ns.patch('ConfigMap', 'schema', { data: { b: '2' } });
    expect((await explain())[0].verdict.message).toMatch(/^uncertain: ConfigMap schema cannot be compared/);
  });
});

describe.concurrent('as people type and run it', () => {
  test('a Job waits for what kubectl would read in its annotation or its policy', async () => {
    const ns = await bed.namespace();
    const waitFor = ['Job/first', 'jobs.v1.batch/first', 'cm/ready'];
    await ns.create({
      kind: 'JobPolicy',
      metadata: { name: 'w' },
      spec: { selector: { names: ['b'] }, settings: { waitFor } },
    });
    await ns.createJob({ name: 'a', image: 'a:1', annotations: { 'jobgate.dev/wait-for': waitFor.join() } });
    await ns.createJob({ name: 'b', image: 'b:1' });
    for (const name of ['a', 'b'])
      await eventually(async () =>
        expect(await reasonOf(ns, name)).toMatch(/^waiting for job\/first \([a-z ]+\), configmap\/ready /),
      );
    await ns.runJob({ name: 'first' });
    expect(await ns.podCount()).toBe(1);
    await ns.create({ kind: 'ConfigMap', metadata: { name: 'ready' } });
    await Promise.all([ns.complete('a'), ns.complete('b')]);
    expect(await ns.podCount()).toBe(3);
  });

  test('a wrong prefix draws a warning, and the label ignore counts as Python writes it', async () => {
    const ns = await bed.namespace();
    expect(warningsOf(await ns.createJob({ annotations: { 'JobGate.dev/run': 'always' } }))).toEqual([
      'jobgate: unknown annotation JobGate.dev/run. Did you mean jobgate.dev/run?',
    ]);
    await ns.complete('migrate');
    const { metadata } = await ns.runJob({ name: 'again', labels: { 'jobgate.dev/ignore': 'True' } });
    expect([metadata.labels, await ns.podCount()]).toEqual([{ 'jobgate.dev/ignore': 'True' }, 2]);
  });

  // Ansible's k8s module reads the Job, patches it with the whole manifest, and reports any difference as a change.
  test('patching a Job with its unchanged manifest, TTL and all, changes nothing', async () => {
    const ns = await bed.namespace();
    const options = { spec: { ttlSecondsAfterFinished: 600 } };
    await ns.createJob(options, { fieldManager: 'OpenAPI-Generator' });
    await ns.complete('migrate');
    await reasonOf(ns, 'migrate');
    await sleep(WORK_MS);
    const before = await ns.get('Job', 'migrate');
    for (const fieldManager of ['OpenAPI-Generator', 'another'])
      expect(await ns.patch('Job', 'migrate', job(options), { fieldManager })).toEqual(before);
  });
});

test('with hostNetwork and other ports, every part of the chart follows', async () => {
  const values = ['hostNetwork=true', 'ports.webhook=10260', 'ports.metrics=10261', 'networkPolicy.enabled=true'];
  const render = async (file) =>
    succeeded(await bed.helm4(['template', CHART, `--set=${values.join()}`, '-s', `templates/${file}.yaml`]));
  const deployment = await bed.api.create(parse(await render('deployment')), { namespace: 'default', dryRun: true });
  expect(deployment.spec.strategy.rollingUpdate.maxUnavailable).toBe(1);
  expect(deployment.spec.template.spec).toMatchObject({
    hostNetwork: true,
    containers: [
      {
        args: expect.arrayContaining(['--port=10260', '--metrics-port=10261']),
        ports: [{ containerPort: 10260 }, { containerPort: 10261 }],
      },
    ],
  });
  expect(parse(await render('network-policy')).spec.ingress).toEqual(
    [10260, 10261].map((port) => ({ ports: [{ port }] })),
  );
});

// Last, and one at a time: each removes jobgate and the CRD.
test.for(
  HELMS.flatMap((helm) => [
    [helm, 'install'],
    [helm, 'upgrade'],
  ]),
)(
  "%s %s brings the chart's policies along with their CRD, and then updates and removes them",
  async ([helm, first]) => {
    const run = async (...args) => succeeded(await bed[helm]([...args, '-n', JOBGATE_NAMESPACE]));
    const deploy = async (command, runs) => {
      const policies = Object.entries(runs).map(
        ([name, value]) => `--set=clusterJobPolicies.${name}.settings.run=${value}`,
      );
      await run(command, 'jobgate', CHART, `--set=webhook.url=${bed.jobgate.url}`, ...policies);
      const stored = await bed.api.list('ClusterJobPolicy');
      expect(Object.fromEntries(stored.map(({ metadata, spec }) => [metadata.name, spec.settings.run]))).toEqual(runs);
    };
    await bed.jobgate.stop();
    await run('uninstall', 'jobgate', '--no-hooks');
    succeeded(await bed.kubectl(['delete', 'crd', 'clusterjobpolicies.jobgate.dev']));
    if (first === 'upgrade')
      await run('install', 'jobgate', inRelease(2, 'charts/jobgate'), `--set=webhook.url=${bed.jobgate.url}`);
    await deploy(first, { a: 'always', b: 'always', d: 'always', e: 'always' });
    const uidOf = async (name) => (await bed.api.get('ClusterJobPolicy', name)).metadata.uid;
    const unchanged = await uidOf('d');
    await deploy('upgrade', { a: 'on-change', c: 'once', d: 'always', e: 'always' });
    expect(await uidOf('d')).toBe(unchanged);
    await deploy('upgrade', { a: 'on-deploy', e: 'once' });
  },
);
