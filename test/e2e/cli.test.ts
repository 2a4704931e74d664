import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { runProgram } from '../fixtures/run-program.js';
import { eventually, job, JOBGATE_NAMESPACE, succeeded, toYaml, useTestbed } from './testbed/index.js';

const bed = useTestbed();

const MUTATING = 'MutatingWebhookConfiguration';
const VALIDATING = 'ValidatingWebhookConfiguration';
const SKIP = { 'jobgate.dev/on-duplicate': 'skip' };
const WAIT = { 'jobgate.dev/wait-for': 'job/absent', 'jobgate.dev/wait-timeout': '1h' };
const READ = ['get', 'list'];

const cli = (args, options = {}) => runProgram(args, { kubeconfig: bed.cluster.kubeconfig, ...options });
const items = async (args, options = {}) => JSON.parse((await cli([...args, '-o', 'json'], options)).stdout).items;
const explainFile = async (ns, manifest, options = {}) =>
  (await items(['explain', '-', '-n', ns.name], { stdin: toYaml(job(manifest)), ...options }))[0];

/** Waits until the ledger holds these outcomes, and each Job is marked as recorded. */
const recorded = (ns, ...outcomes) =>
  eventually(async () => {
    expect((await ns.jobRuns()).map(({ spec }) => spec.outcome).sort()).toEqual(outcomes);
    for (const { metadata } of await ns.list('Job')) expect(metadata.annotations['jobgate.dev/record']).toBeDefined();
  });

async function runAndDelete(ns, options = {}) {
  await ns.deleteJob((await ns.runJob(options)).metadata.name);
}

/** An input that is written in the second in which a run starts does not count as settled. */
async function createInput(ns, data) {
  const { metadata } = await ns.create({ kind: 'ConfigMap', metadata: { name: 'schema' }, data });
  await eventually(() => Date.now() > Date.parse(metadata.creationTimestamp) + 1000);
  return { envFrom: [{ configMapRef: { name: 'schema' } }] };
}

describe.concurrent('with a healthy installation', () => {
  test('only a command that needs a cluster loads the Kubernetes client', async () => {
    const hooks = `import { appendFileSync } from 'node:fs';
      export const load = (url, context, next) => (appendFileSync(process.env.LOADED, url + '\\n'), next(url, context));`;
    const register = `require('node:module').register('${pathToFileURL(bed.workspace.file('hooks.mjs', hooks))}');`;
    const NODE_OPTIONS = `--require=${bed.workspace.file('register.cjs', register)}`;
    const loadsClient = async (...args) => {
      const LOADED = bed.workspace.file('loaded.txt', '');
      succeeded(await bed.cli(args, { stdin: toYaml(job()), env: { NODE_OPTIONS, LOADED } }));
      return readFileSync(LOADED, 'utf8').includes('@kubernetes/client-node');
    };
    const commands = [['hash', '-'], ['mutate'], ['runs']];
    expect(await Promise.all(commands.map((args) => loadsClient(...args)))).toEqual([false, false, true]);
  });

  test('runs and explain tell of a skipped Job, also once it is gone', async () => {
    const ns = await bed.namespace();
    await runAndDelete(ns, { annotations: SKIP });
    await ns.runJob({ annotations: SKIP });
    await recorded(ns, 'Complete');
    const [{ metadata, spec }] = await ns.jobRuns();
    const run = `the run of Job migrate that completed at ${spec.finishedAt} (JobRun ${metadata.name})`;

    expect(succeeded(await cli(['runs', '-n', ns.name]))).toMatch(
      /^SERIES +VERSION +HASH +OUTCOME +AGE +DURATION +SAVED\nmigrate +1\.0 +\w{8} +Complete +\w+ +\w+ +1\n$/,
    );
    expect(succeeded(await cli(['runs', '-A']))).toMatch(new RegExp(`^${ns.name} +migrate `, 'm'));
    const listed = parse(succeeded(await cli(['runs', 'migrate', '-n', ns.name, '-o', 'yaml'])));
    expect(listed.items).toMatchObject([{ name: metadata.name, hash: spec.versionHash, saved: 1 }]);

    const lines = succeeded(await cli(['explain', 'job/migrate', '-n', ns.name])).split('\n');
    expect(lines[1]).toMatch(/^Happened: +skipped: same as /);
    expect(lines[1]).toContain(run);
    expect(lines[2]).toContain(`JobRun ${metadata.name}: version 1.0, Complete`);

    await ns.deleteJob('migrate');
    const [gone] = await items(['explain', 'job/migrate', '-n', ns.name]);
    expect(gone.happened).toBe(`stopped at ${spec.duplicates.lastAt} as a duplicate of ${run}`);
    expect(await cli(['explain', 'job/other', '-n', ns.name])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('has no Job other, and no run of it on record'),
    });
    expect(await ns.podCount()).toBe(1);
  });

  test('explain foresees the verdict on a file, as far as the user may see', async () => {
    const ns = await bed.namespace();
    const container = { ...(await createInput(ns, { a: '1' })), env: [{ name: 'MODE', value: 'fast' }] };
    const changed = {
      image: 'example.test/app:2.0',
      container: { ...container, env: [{ name: 'MODE', value: 'slow' }] },
    };
    const ledger = [
      { apiGroups: ['jobgate.dev'], resources: ['jobruns', 'jobpolicies'], verbs: READ },
      { apiGroups: ['batch'], resources: ['jobs'], verbs: READ },
    ];
    const core = {
      apiGroups: [''],
      resources: ['configmaps', 'serviceaccounts', 'namespaces', 'pods', 'persistentvolumeclaims'],
      verbs: READ,
    };
    const workloads = { apiGroups: ['apps'], resources: ['statefulsets', 'deployments'], verbs: READ };
    const [viewer, stranger] = await Promise.all([
      ns.user('viewer', [...ledger, core, workloads]),
      ns.user('stranger', ledger),
    ]);
    await runAndDelete(ns, { container });
    await recorded(ns, 'Complete');
    const before = await ns.jobRuns();

    const { verdict } = await explainFile(ns, { container });
    const refusal = await ns.createJob({ container }, { dryRun: true }).catch((error) => error.message);
    expect(verdict.kind).toBe('reject');
    expect(refusal).toContain(verdict.message.replace('would be ', ''));
    expect((await explainFile(ns, changed)).differences.sort()).toEqual([
      'env MODE of container main changed',
      'image of container main changed',
    ]);

    const keyless = `you may not read Secret ${JOBGATE_NAMESPACE}/jobgate-keys`;
    expect((await explainFile(ns, { container }, viewer)).verdict).toEqual(verdict);
    expect(await explainFile(ns, changed, viewer)).toMatchObject({
      verdict: { kind: 'run' },
      differences: ['image of container main changed'],
      notes: [
        `more may differ, such as commands, env and inputs: ${keyless}`,
        expect.stringContaining('ClusterJobPolicies'),
      ],
    });
    expect(await explainFile(ns, { container }, stranger)).toMatchObject({
      mode: 'unknown',
      verdict: { kind: 'uncertain', message: expect.stringContaining('you may not read its ServiceAccount') },
    });
    const annotations = { 'jobgate.dev/wait-for': 'crd/widgets.example.test' };
    expect((await explainFile(ns, { annotations }, viewer)).verdict.message).toMatch(/^uncertain: crd\/widgets/);
    expect((await explainFile(ns, { annotations })).verdict.kind).toBe('wait');
    expect(await cli(['forget', 'migrate', '-n', ns.name], viewer)).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('cannot delete resource "jobruns"'),
    });

    await ns.patch('ConfigMap', 'schema', { data: { a: '2' } });
    expect(await explainFile(ns, { container })).toMatchObject({
      verdict: { kind: 'run', message: 'would run again: key a of ConfigMap schema changed' },
      differences: ['key a of ConfigMap schema changed'],
    });
    expect(await ns.jobRuns()).toEqual(before);
    expect(await ns.podCount()).toBe(1);
  });

  test('explain is as careful about a run that has no context', async () => {
    const ns = await bed.namespace({ mode: null });
    const container = await createInput(ns, { a: '1' });
    const viewer = await ns.user('viewer', [{ apiGroups: ['*'], resources: ['*'], verbs: READ }]);
    await ns.runJob({ container });
    await ns.setMode('enforce');
    await recorded(ns, 'Complete');
    const kindFor = async (user?) => (await explainFile(ns, { name: 'again', container }, user)).verdict.kind;
    expect([await kindFor(), await kindFor(viewer)]).toEqual(['reject', 'reject']);
    await sleep(1000);
    await ns.patch('ConfigMap', 'schema', { data: { a: '2' } });
    expect([await kindFor(), await kindFor(viewer)]).toEqual(['run', 'run']);
  });

  test("explain foresees what happens to a chart's Jobs on an upgrade, and after an uninstall", async () => {
    const ns = await bed.namespace();
    const annotations = {
      'helm.sh/hook': 'post-install,post-upgrade',
      'helm.sh/hook-delete-policy': 'hook-succeeded',
    };
    const witness = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'app' } };
    const chart = bed.chart({ templates: { 'all.yaml': [witness, job({ annotations }), job({ name: 'seed' })] } });
    const stdin = succeeded(await ns.helm4(['template', 'shop', chart]));
    const verdicts = async () => {
      const explained = await items(['explain', '-', '-n', ns.name, '--sender', 'helm'], { stdin });
      return Object.fromEntries(explained.map(({ name, verdict }) => [name, verdict.kind]));
    };
    succeeded(await ns.helm4(['install', 'shop', chart]));
    await recorded(ns, 'Complete', 'Complete');
    expect(await verdicts()).toEqual({ migrate: 'skip', seed: 'skip' });
    expect(await items(['explain', 'job/migrate', '-n', ns.name])).toMatchObject([
      { happened: expect.stringMatching(/^ran/), row: 3 },
    ]);
    succeeded(await ns.helm4(['uninstall', 'shop']));
    expect(await verdicts()).toEqual({ migrate: 'run', seed: 'run' });
  });

  test.for(['helm3', 'helm4'])('advise and explain tell a repair from a migration as %s then finds', async (helm) => {
    const ns = await bed.namespace();
    const hookOf = (weight) => ({
      'helm.sh/hook': 'post-install,post-upgrade',
      'helm.sh/hook-weight': weight,
      'helm.sh/hook-delete-policy': 'before-hook-creation,hook-succeeded',
    });
    const early = (kind, name, rest = {}) => ({
      apiVersion: kind === 'ServiceAccount' ? 'v1' : 'rbac.authorization.k8s.io/v1',
      kind,
      metadata: { name, annotations: hookOf('-1') },
      ...rest,
    });
    const hook = (name, serviceAccountName) => job({ name, annotations: hookOf('0'), pod: { serviceAccountName } });
    const objects = [
      early('ServiceAccount', 'maker'),
      early('ServiceAccount', 'migrate'),
      early('Role', 'maker', { rules: [{ apiGroups: [''], resources: ['secrets'], verbs: ['create'] }] }),
      early('RoleBinding', 'maker', {
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'maker' },
        subjects: [{ kind: 'ServiceAccount', name: 'maker', namespace: ns.name }],
      }),
      hook('maker', 'maker'),
      hook('migrate-{{ .Release.Revision }}', 'migrate'),
    ];
    const chart = bed.chart({ templates: { 'all.yaml': objects } });
    const stdin = succeeded(await ns[helm](['template', 'shop', chart]));
    const deploy = async () => succeeded(await ns[helm](['upgrade', '--install', 'shop', chart]));
    const signs = [{ name: 'no-migration', evidence: 'it is not plainly a migration' }];
    const advice = [
      { name: 'maker', kind: 'upgrade-hook', run: 'on-deploy', ground: null, signs },
      { name: 'migrate-1', kind: 'upgrade-hook', run: 'on-change', ground: 'migration', signs: [] },
    ];
    // Slowly, so that jobgate sees each run start.
    ns.setPods('run');
    const installed = deploy();
    for (const { name } of advice) {
      await eventually(async () => {
        expect((await ns.jobRuns()).map(({ spec }) => spec.job.name)).toContain(name);
        expect((await ns.get('Job', name)).status.active).toBe(1);
      });
      await ns.finishPods(name);
    }
    await installed;
    ns.setPods('succeed');
    await recorded(ns, 'Complete', 'Complete');

    expect(await items(['advise', '-', '--sender', 'helm'], { stdin })).toMatchObject(advice);
    expect(await items(['advise', '-n', ns.name])).toMatchObject(advice);
    expect(await items(['explain', '-', '-n', ns.name, '--sender', 'helm'], { stdin })).toMatchObject([
      { verdict: { kind: 'run' }, signs },
      { verdict: { kind: 'skip' }, series: 'migrate' },
    ]);
    await deploy();
    expect([await ns.podCount('maker'), await ns.podCount()]).toEqual([2, 3]);

    const viewer = await ns.user('viewer', [{ apiGroups: ['batch', 'jobgate.dev'], resources: ['*'], verbs: READ }]);
    expect(succeeded(await cli(['advise', '-n', ns.name], viewer))).toContain(
      'Hooks may be missing: you may not list Secrets',
    );
  });

  test('the policies that advise writes are accepted and take effect, and one that matches nothing is flagged', async () => {
    const ns = await bed.namespace();
    const stamped = (value) => ({
      name: 'seed',
      image: 'example.test/seed:1',
      container: { env: [{ name: 'DEPLOY_TIME', value }] },
    });
    const stdin = toYaml(job(stamped('2026-01-05T10:00:00Z')));
    const policies = succeeded(await cli(['advise', '-', '--policies'], { stdin }));
    succeeded(await ns.kubectl(['apply', '-f', bed.workspace.file('advised.yaml', policies)]));
    const unmatched = async () =>
      (await items(['doctor', '-n', ns.name])).filter(({ check }) => check === 'jobpolicies');
    expect(await unmatched()).toMatchObject([
      {
        status: 'warning',
        message: expect.stringContaining(`JobPolicy ${ns.name}/advised-seed matches no Job`),
      },
    ]);
    expect(await cli(['advise', '-n', ns.name, '--strict'])).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('advised-seed matches no Job'),
    });

    await runAndDelete(ns, stamped('2026-01-05T10:00:00Z'));
    await expect(ns.createJob(stamped('2026-01-06T10:00:00Z'))).rejects.toThrow('rejected: duplicate of');
    expect(await ns.podCount()).toBe(1);
    expect(await unmatched()).toMatchObject([{ status: 'ok' }]);
    succeeded(await cli(['advise', '-n', ns.name, '--strict']));
  });

  test('runs shows what a Job spared by being kept past its TTL', async () => {
    const ns = await bed.namespace();
    const annotations = { 'argocd.argoproj.io/tracking-id': `shop:batch/Job:${ns.name}/migrate` };
    await ns.runJob({ annotations, spec: { ttlSecondsAfterFinished: 0 } });
    await recorded(ns, 'Complete');
    await eventually(async () => expect(await items(['runs', '-n', ns.name])).toMatchObject([{ saved: 0, spared: 1 }]));
    expect(succeeded(await cli(['runs', '-n', ns.name]))).toMatch(/ ~1\n$/);
  });

  test.for(['argo-cd', 'flux'])('explain allows for the marks that %s adds to what it sends', async (sender) => {
    const ns = await bed.namespace();
    const marks = (path) =>
      sender === 'flux'
        ? { labels: { 'kustomize.toolkit.fluxcd.io/name': 'shop', 'kustomize.toolkit.fluxcd.io/namespace': 'flux' } }
        : { annotations: { 'argocd.argoproj.io/tracking-id': `shop:${path}` } };
    await ns.create({ kind: 'ConfigMap', metadata: { name: 'app', ...marks(`/ConfigMap:${ns.name}/app`) } });
    await ns.runJob(marks(`batch/Job:${ns.name}/migrate`));
    await recorded(ns, 'Complete');
    const explained = () => items(['explain', '-', '-n', ns.name, '--sender', sender], { stdin: toYaml(job()) });
    expect(await explained()).toMatchObject([{ verdict: { kind: 'skip' }, differences: [] }]);
    await ns.delete('ConfigMap', 'app');
    expect((await explained())[0].verdict.message).toContain('shop is not the installation that the last run saw');
  });

  test('runs and explain say when a namespace is audited, or has not opted in', async () => {
    const ns = await bed.namespace({ mode: 'audit' });
    await runAndDelete(ns);
    await recorded(ns, 'Complete');
    await runAndDelete(ns);
    await eventually(async () => {
      const { stdout } = await cli(['runs', '-n', ns.name]);
      expect(stdout).toMatch(/ SAVED +WOULD-SAVE\nmigrate .* Complete .* 0 +1\n$/);
    });
    expect(await items(['explain', 'job/migrate', '-n', ns.name])).toMatchObject([
      { happened: expect.stringMatching(/^audit: would be rejected: duplicate of /) },
    ]);
    expect(await explainFile(ns, {})).toMatchObject({
      verdict: { message: `would run: namespace ${ns.name} is audited, so jobgate stops nothing there` },
      verdictIfEnforced: { kind: 'reject' },
    });

    const off = 'namespace default has not opted in with the label jobgate.dev/mode';
    expect((await explainFile({ name: 'default' }, {})).verdict.message).toBe(`would run: ${off}`);
    const stderr = `No runs are on record in namespace default.\nnote: ${off}\n`;
    expect(await cli(['runs'])).toEqual({ code: 0, stdout: '', stderr });
  });

  test('after forget a Job runs, although another series did the same work', async () => {
    const ns = await bed.namespace();
    await runAndDelete(ns);
    await runAndDelete(ns, { name: 'twin', annotations: { 'jobgate.dev/run': 'always' } });
    await runAndDelete(ns, { name: 'seed', image: 'example.test/seed:1' });
    await recorded(ns, 'Complete', 'Complete', 'Complete');
    const forget = (...args) => cli(['forget', ...args, '-n', ns.name]);

    expect(succeeded(await forget('migrate', '--dry-run')).replace(/-\w{16}/g, '')).toBe(
      'would forget JobRun twin (1.0, Complete, the same work in series twin)\n' +
        'would forget JobRun migrate (1.0, Complete)\n',
    );
    await expect(ns.createJob()).rejects.toThrow('rejected: duplicate of');
    succeeded(await forget('migrate'));
    expect(await forget('migrate')).toMatchObject({ code: 1, stderr: expect.stringContaining('Its series: seed.') });
    await ns.runJob();
    expect(await ns.podCount('migrate')).toBe(2);
    await recorded(ns, 'Complete', 'Complete');
    expect((await forget('migrate')).stderr).toContain(`First: kubectl delete job migrate -n ${ns.name}`);
  });

  test('a run that is forgotten while it runs does not count', async () => {
    const ns = await bed.namespace({ pods: 'run' });
    await ns.createJob();
    await recorded(ns, 'Running');
    expect((await cli(['forget', 'migrate', '-n', ns.name])).stderr).toContain('Job migrate is still running');
    await eventually(async () => (await ns.podCount()) === 1);
    ns.setPods('succeed');
    await ns.finishPods('migrate');
    await ns.complete('migrate');
    await ns.deleteJob('migrate');
    await ns.runJob();
    expect(await ns.podCount()).toBe(2);
  });
});

describe('doctor and uninstall', () => {
  const problems = async (...args) =>
    (await items(['doctor', ...args]))
      .filter(({ status }) => status !== 'ok')
      .map(({ status, check, message, remedy }) => (expect(remedy).toBeTruthy(), `${status} ${check}: ${message}`));

  async function problemsIn(laterMs, ...args) {
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + laterMs });
    onTestFinished(() => void vi.useRealTimers());
    return problems(...args).finally(() => vi.useRealTimers());
  }

  async function heldJob(ns, options = {}) {
    await ns.apply(job({ annotations: WAIT, spec: { parallelism: 2, completions: 2 }, ...options }));
    await eventually(async () => {
      const { metadata } = await ns.get('Job', options.name ?? 'migrate');
      expect(metadata.annotations['jobgate.dev/reason']).toMatch(/^waiting for job\/absent/);
    });
  }

  test('doctor passes a healthy installation, and does not pass what it may not see', async () => {
    const ns = await bed.namespace({ labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } });
    const { code, stdout } = await cli(['doctor', '-n', ns.name]);
    expect(stdout.match(/^\w+ +\w+/gm).map((line) => line.replace(/ +/, ' '))).toEqual(
      'crds webhooks policies certificates rbac namespaces jobpolicies holds jobs pods admission'
        .split(' ')
        .map((name) => `ok ${name}`),
    );
    expect(code).toBe(0);
    expect(await ns.list('Job')).toEqual([]);
    expect(await ns.jobRuns()).toEqual([]);

    const blind = await cli(['doctor'], await ns.user('nobody', []));
    expect(blind.code).toBe(3);
    expect(blind.stdout).not.toMatch(/^(ok|failed)/m);
  });

  test('doctor does not vouch for a token that the user may not read', async () => {
    const name = 'webhook-reader';
    const user = await (await bed.namespace()).user(name, []);
    const apiGroup = 'rbac.authorization.k8s.io';
    const rules = [{ apiGroups: ['admissionregistration.k8s.io'], resources: ['*'], verbs: READ }];
    const { status } = JSON.parse(succeeded(await bed.kubectl(['auth', 'whoami', '-o', 'json'], user)));
    await bed.api.create({ kind: 'ClusterRole', metadata: { name }, rules });
    await bed.api.create({
      kind: 'ClusterRoleBinding',
      metadata: { name },
      roleRef: { apiGroup, kind: 'ClusterRole', name },
      subjects: [{ apiGroup, kind: 'User', name: status.userInfo.username }],
    });
    const found = async () => (await items(['doctor'], user)).filter(({ check }) => check === 'webhooks');
    await expect
      .poll(found)
      .toMatchObject([{ status: 'unchecked', message: expect.stringMatching(/^could not check .*jobgate-keys/) }]);
  });

  test('doctor finds a misspelt mode, an overdue hold and an expired CA', async () => {
    const [ns, typo] = await Promise.all([bed.namespace(), bed.namespace({ mode: 'enforced' })]);
    const { code, stdout } = await cli(['doctor']);
    expect(code).toBe(1);
    expect(stdout).toContain(`Remedy: kubectl label namespace ${typo.name} jobgate.dev/mode=enforce --overwrite`);
    await typo.setMode(null);

    await heldJob(ns);
    expect(await problemsIn(1_800_000)).toEqual([]);
    expect(await problemsIn(11 * 365 * 86_400_000)).toEqual([
      expect.stringMatching(/^failed certificates: the CA expired at /),
      expect.stringContaining(`failed holds: Job ${ns.name}/migrate has been held for `),
    ]);
    await ns.deleteJob('migrate');
  });

  test('doctor finds a dead server and a damaged chart, and uninstall releases every hold', async () => {
    const [ns, left] = await Promise.all([bed.namespace(), bed.namespace()]);
    await runAndDelete(ns, { name: 'seed', image: 'example.test/seed:1' });
    await Promise.all([heldJob(ns), heldJob(left)]);
    await bed.jobgate.kill();
    await left.setMode(null);
    const unseen = `failed admission: a dry-run Job in ${ns.name} got past jobgate unseen, so duplicates run`;
    expect(await problems('-n', ns.name)).toEqual([unseen]);

    const { webhooks } = await bed.api.get(MUTATING, 'jobgate');
    const indexOf = (entry) => webhooks.findIndex(({ name }) => name === `${entry}.jobgate.dev`);
    const { url } = webhooks[indexOf('trusted')].clientConfig;
    const { rules } = await bed.api.get('ClusterRole', 'jobgate');
    await bed.api.patch(MUTATING, 'jobgate', [
      { op: 'add', path: `/webhooks/${indexOf('trusted')}/clientConfig/url`, value: `${url}0` },
      { op: 'remove', path: `/webhooks/${indexOf('trusted-create')}` },
    ]);
    await bed.api.patch(VALIDATING, 'jobgate', [
      { op: 'remove', path: '/webhooks/0/clientConfig/caBundle' },
      { op: 'remove', path: '/webhooks/1' },
    ]);
    await bed.api.patch('ClusterRole', 'jobgate', {
      rules: rules.filter(({ resources }) => resources[0] !== 'events'),
    });
    await bed.api.delete('ValidatingAdmissionPolicyBinding', 'jobgate-ttl-guard');
    await bed.api.delete('CustomResourceDefinition', 'jobpolicies.jobgate.dev');
    await eventually(async () =>
      expect(await problems('-n', ns.name)).toEqual([
        'failed crds: CRD jobpolicies.jobgate.dev is missing',
        'failed webhooks: the entry trusted.jobgate.dev is out of date, so no Job is replaced',
        'failed webhooks: the entry trusted-create.jobgate.dev is missing, so no rejection is counted',
        `failed webhooks: ${VALIDATING} jobgate lacks audit.jobgate.dev`,
        'failed policies: ValidatingAdmissionPolicyBinding jobgate-ttl-guard is missing',
        'failed certificates: the caBundle of validate.jobgate.dev holds no certificate',
        `failed rbac: ServiceAccount ${JOBGATE_NAMESPACE}/jobgate may not create events`,
        unseen,
      ]),
    );
    await bed.api.patch(MUTATING, 'jobgate', { metadata: { annotations: { 'jobgate.dev/ca-bundle': 'external' } } });
    const { stdout: report } = await cli(['doctor']);
    expect(report).toContain('Remedy: The certificate is mounted.');
    expect(report).not.toContain(url.split('/').at(-1));

    const kubeconfig = await bed.cluster.serviceAccountKubeconfig(JOBGATE_NAMESPACE, 'jobgate');
    const uninstall = (...args) => cli(['uninstall', '--namespace', JOBGATE_NAMESPACE, ...args], { kubeconfig });
    const plan = succeeded(await uninstall('--dry-run', '--yes'));
    expect(plan).toContain(`would release Job ${ns.name}/migrate\n`);
    expect(await uninstall()).toMatchObject({
      code: 2,
      stderr: 'jobgate: nothing was changed. To uninstall, pass --yes\n',
    });
    expect(await uninstall('--yes', '-n', 'default')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`jobgate is installed in ${JOBGATE_NAMESPACE}, not in default`),
    });
    expect(await bed.api.find(MUTATING, 'jobgate')).toBeDefined();
    expect(await ns.podCount('migrate')).toBe(0);

    const done = succeeded(await uninstall('--yes'));
    expect(done).toContain(`  ${ns.name}/seed: the next time that it is created\n`);
    for (const one of [ns, left]) {
      expect(done).toContain(`released Job ${one.name}/migrate\n`);
      const { metadata } = await one.complete('migrate');
      expect(await one.podCount('migrate')).toBe(2);
      expect(metadata.labels['jobgate.dev/held']).toBeUndefined();
      const owners = metadata.managedFields.filter(({ fieldsV1 }) => fieldsV1['f:spec']?.['f:parallelism']);
      expect(owners.map(({ manager }) => manager)).toEqual(['testbed']);
    }
    expect([await bed.api.find(MUTATING, 'jobgate'), await bed.api.find(VALIDATING, 'jobgate')]).toEqual([
      undefined,
      undefined,
    ]);
    expect(await ns.jobRuns()).toHaveLength(1);
    expect(succeeded(await uninstall('--yes'))).toMatch(/^No Job is held\. The history stays\.\n/);
  });

  test("after a repair doctor is content, and the chart's hook releases a hold beside a live server", async () => {
    await bed.api.delete('ClusterRole', 'jobgate');
    await bed.jobgate.upgrade();
    await bed.jobgate.start();
    const ns = await bed.namespace();
    await heldJob(ns);
    await eventually(async () => expect(await problems()).toEqual([]));
    await bed.jobgate.uninstall();
    const { metadata } = await ns.complete('migrate');
    expect(metadata.labels['jobgate.dev/held']).toBeUndefined();
    expect(await ns.podCount()).toBe(2);
    expect(succeeded(await cli(['explain', 'job/migrate', '-n', ns.name]))).toContain(
      "jobgate's webhooks are not installed",
    );
  });
});
