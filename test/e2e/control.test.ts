import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { PAGES, read } from '../docs/pages.js';
import { helmRelease, HELMS, hook, IMAGE, WITNESS } from '../fixtures/helm-release.js';
import { runProgram } from '../fixtures/run-program.js';
import { builtMain, eventually, job, succeeded, toYaml, useTestbed } from './testbed/index.js';
import { expectRejected } from './testbed/migrations.js';

const bed = useTestbed({ argo: true, values: { webhook: { timeoutSeconds: 30 } } });

const UPGRADE = 'pre-install,pre-upgrade';
const TOKEN = { 'jobgate.dev/rerun': '{{ .Values.token }}' };

const cli = (args, options?) => runProgram(args, { kubeconfig: bed.cluster.kubeconfig, ...options });
const jobgate = (ns, args, options?) => cli([...args, '-n', ns.name], options);

/** Waits for the Job's nth pod, and for its outcome to be on record. */
async function ran(ns, count, name = 'migrate') {
  await eventually(async () => expect(await ns.podCount(name)).toBeGreaterThanOrEqual(count));
  const { metadata } = await ns.complete(name);
  await eventually(async () =>
    expect((await ns.jobRuns()).find(({ spec }) => spec.job.uid === metadata.uid).spec.outcome).toBe('Complete'),
  );
  expect(await ns.podCount(name)).toBe(count);
}

/** Runs the commands of one runbook. Only the namespace differs, since tests share a cluster. */
async function follow(title, ns, helm, chart) {
  const sections = PAGES.flatMap((page) => read(page).split(/^## /m));
  const section = sections.find((text) => text.startsWith(`${title}\n`))!;
  const lines = [...section.matchAll(/```sh\n([^`]+)\n```/g)].flatMap(([, block]) => block.split('\n'));
  const cwd = bed.directory({});
  cpSync(chart, join(cwd, 'chart'), { recursive: true });
  const programs = { jobgate: cli, kubectl: bed.kubectl, helm: bed[helm] };
  let printed = '';
  for (const line of lines) {
    const [program, ...args] = line.replace(/(-n|namespace) shop/, `$1 ${ns.name}`).split(' ');
    printed += succeeded(await programs[program](args, { cwd }));
    if (program === 'kubectl')
      await eventually(
        async () =>
          (await ns.createJob({ name: 'probe' }, { dryRun: true })).metadata.labels['jobgate.dev/version-hash'],
      );
  }
  return printed;
}

async function installed(helm, objects, options = {}) {
  const ns = await bed.namespace(options);
  const chart = bed.chart({ templates: { 'all.yaml': [WITNESS, ...objects] }, values: { tag: 1 } });
  const result = await ns[helm](['install', 'shop', chart]);
  return { ns, chart, result };
}

describe.concurrent.each(HELMS)('%s', (helm) => {
  test('runbook: I restored the database', async () => {
    const { ns, chart } = await installed(helm, [hook(UPGRADE)]);
    const printed = await follow('I restored the database', ns, helm, chart);
    expect(printed).toContain('Job migrate completed');
    expect(await ns.podCount()).toBe(2);
    expect(await ns.jobRuns()).toMatchObject([{ spec: { row: 3, sender: 'helm', outcome: 'Complete' } }]);
  });

  test('runbook: My hook failed and is gone', async () => {
    const failing = hook('pre-upgrade', {
      annotations: { 'helm.sh/hook-delete-policy': 'hook-succeeded,hook-failed' },
    });
    failing.spec.template.metadata = { annotations: { 'example.test/log': 'no database\u001b[2J' } };
    const { ns, chart } = await installed(helm, [failing], { pods: 'fail' });
    expect((await ns[helm](['upgrade', 'shop', chart])).code).toBe(1);
    await ns.gone('migrate');
    await eventually(async () => expect((await ns.jobRuns())[0].spec.outcome).toBe('Failed'));
    ns.setPods('succeed');
    const printed = await follow('My hook failed and is gone', ns, helm, chart);
    expect(printed).toContain('container main exited with 1 (Error): no database\\u001b[2J');
    expect(await ns.podCount()).toBe(2);
    expect(await ns.jobRuns()).toMatchObject([
      { spec: { outcome: 'Complete', earlierAttempts: [{ outcome: 'Failed' }] } },
    ]);
  });

  test('runbook: I am adding jobgate to a live cluster', async () => {
    const { ns, chart } = await installed(helm, [hook(UPGRADE)], { mode: null });
    expect(await follow('I am adding jobgate to a live cluster', ns, helm, chart)).toContain('recorded Job migrate');
    expect(await ns.podCount()).toBe(1);
    succeeded(await ns[helm](['upgrade', 'shop', chart, '--set=tag=2']));
    expect(await ns.podCount()).toBe(2);
  });

  test('a finished Job runs once for each token and each rerun, and the release can still be upgraded', async () => {
    const ns = await bed.namespace();
    const release = helmRelease({ bed, ns, helm }, [WITNESS, job({ image: IMAGE, annotations: TOKEN })], {
      token: 'a',
    });
    await release.deploy();
    await ran(ns, 1);
    await release.deploy({ token: 'b' });
    await ran(ns, 2);
    succeeded(await ns.kubectl(['annotate', '--overwrite', 'job/migrate', 'jobgate.dev/rerun=by-hand']));
    await ran(ns, 3);
    succeeded(await jobgate(ns, ['rerun', 'migrate']));
    await release.deploy({ token: 'a' });
    await ran(ns, 4);
    expect(await ns.jobRuns()).toMatchObject([{ spec: { row: 5, cause: 'Rerun', earlierAttempts: { length: 3 } } }]);
    await release.deploy({ token: 'a', tag: 2 });
    await ran(ns, 5);
  });

  test('a hook that is marked done is skipped, and one whose ServiceAccount is gone is not rerun', async () => {
    const ns = await bed.namespace();
    const account = {
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { name: 'own', annotations: hook(UPGRADE).metadata.annotations },
    };
    const chart = bed.chart({
      templates: { 'all.yaml': [WITNESS, account, hook(UPGRADE, { pod: { serviceAccountName: 'own' } })] },
      values: { tag: 1 },
    });
    const stdin = succeeded(await ns[helm](['template', 'shop', chart]));
    succeeded(await jobgate(ns, ['mark-done', '-', '--sender', 'helm'], { stdin }));
    succeeded(await ns[helm](['install', 'shop', chart]));
    expect(await jobgate(ns, ['rerun', 'migrate'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('gone: ServiceAccount own'),
    });
    expect(await ns.podCount()).toBe(0);
  });
});

test.concurrent('Argo CD: a rerun, and a token in git or in a policy, each start one pod', async () => {
  const ns = await bed.namespace();
  const files = (annotations?) => ({ 'job.yaml': job({ annotations }) });
  const app = await bed.argo.app(ns, { files: files(), syncOptions: ['ServerSideApply=true'] });
  const sync = async () => expect((await app.sync()).phase).toBe('Succeeded');
  await sync();
  await ran(ns, 1);
  succeeded(await jobgate(ns, ['rerun', 'migrate']));
  await app.refresh();
  await app.waitFor({ sync: 'Synced', health: 'Healthy' });
  await ns.create({ kind: 'JobPolicy', metadata: { name: 'again' }, spec: { settings: { rerun: 'a' } } });
  await ns.gone('migrate');
  await app.refresh();
  await sync();
  await ran(ns, 3);
  await app.commit(files({ 'jobgate.dev/rerun': 'b' }));
  await sync();
  await ran(ns, 4);
  await app.waitFor({ sync: 'Synced', health: 'Healthy' });
});

test.concurrent('explain, like the server, rejects a duplicate whose prerequisite is missing', async () => {
  const ns = await bed.namespace();
  const options = { annotations: { 'jobgate.dev/wait-for': 'configmap/go' } };
  await ns.create({ kind: 'ConfigMap', metadata: { name: 'go' } });
  await ns.createJob(options);
  await ran(ns, 1);
  await ns.deleteJob('migrate');
  await ns.delete('ConfigMap', 'go');
  await expectRejected(ns, options);
  const { items } = JSON.parse(
    succeeded(await jobgate(ns, ['explain', '-', '-o', 'json'], { stdin: toYaml(job(options)) })),
  );
  expect(items).toMatchObject([{ verdict: { kind: 'reject' } }]);
});

test.concurrent('a rerun that a policy keeps from deleting the Job changes nothing', async () => {
  const ns = await bed.namespace();
  await helmRelease({ bed, ns, helm: 'helm4' }, [WITNESS, job({ image: IMAGE })]).deploy();
  await ran(ns, 1);
  const { metadata } = await ns.complete('migrate');
  const [policy, binding] = ['ValidatingAdmissionPolicy', 'ValidatingAdmissionPolicyBinding'];
  const matchConstraints = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns.name } },
    resourceRules: [{ apiGroups: ['batch'], apiVersions: ['v1'], resources: ['jobs'], operations: ['DELETE'] }],
  };
  const validations = [{ expression: 'false', message: 'Jobs stay' }];
  const create = (kind, spec) => bed.api.create({ kind, metadata: { name: ns.name }, spec });
  const tryOut = () => jobgate(ns, ['rerun', 'migrate', '--dry-run']);
  succeeded(await tryOut());
  await create(policy, { matchConstraints, validations });
  await create(binding, { policyName: ns.name, validationActions: ['Deny'] });
  await eventually(async () => expect((await tryOut()).code).toBe(1));

  expect((await jobgate(ns, ['rerun', 'migrate'])).stderr).toMatch(/would refuse to delete the Job: .*Jobs stay/);
  expect((await ns.complete('migrate')).metadata).toEqual(metadata);
  await bed.api.delete(binding, ns.name);
  await eventually(async () => succeeded(await tryOut()));
  await ns.deleteJob('migrate');
  await eventually(async () => expect(await ns.jobRuns()).toEqual([]));
});

test.concurrent(
  'a user with rights in one namespace reruns as themselves, and records only with the role',
  async () => {
    const ns = await bed.namespace();
    const runs = { apiGroups: ['jobgate.dev'], resources: ['jobruns', 'jobpolicies'], verbs: ['get', 'list', 'watch'] };
    const jobs = (...verbs) => ({ apiGroups: ['batch'], resources: ['jobs'], verbs });
    const accounts = { apiGroups: [''], resources: ['serviceaccounts'], verbs: ['get'] };
    const reader = await ns.user('reader', [runs, jobs('get')]);
    const { kubeconfig, as } = await ns.user('editor', [runs, accounts, jobs('get', 'create', 'delete', 'patch')]);
    await ns.createJob();
    await ran(ns, 1);
    expect(await jobgate(ns, ['rerun', 'migrate'], { kubeconfig: reader.kubeconfig })).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('you may not create'),
    });
    succeeded(await jobgate(ns, ['rerun', 'migrate', '--dry-run'], { kubeconfig }));
    ns.setPods('fail');
    const failed = await jobgate(ns, ['rerun', 'migrate', '-o', 'json'], { kubeconfig });
    expect(JSON.parse(failed.stdout).items).toMatchObject([
      { outcome: 'Failed', failure: { container: 'main', exitCode: 1 } },
    ]);
    expect([failed.code, await ns.podCount()]).toEqual([4, 2]);

    const seed = { name: 'seed', image: 'example.test/seed:1.0' };
    const mark = () => jobgate(ns, ['mark-done', '-'], { kubeconfig, stdin: toYaml(job(seed)) });
    expect(await mark()).toMatchObject({ code: 3, stderr: expect.stringContaining('--clusterrole jobgate-record') });
    succeeded(await ns.kubectl(['create', 'rolebinding', 'record', '--clusterrole=jobgate-record', `--user=${as}`]));
    await eventually(async () => succeeded(await mark()));
    await eventually(() => expect(ns.createJob(seed, { dryRun: true })).rejects.toThrow('rejected: duplicate'));
    expect((await ns.jobRuns()).map(({ spec }) => spec.recordedBy)).toEqual([undefined, as]);

    const words = ['__complete', '--', 'forget', '-n', ns.name, 's'];
    expect(succeeded(await cli(words, { kubeconfig }))).toBe('seed\n:4\n');
    const watch = bed.workspace.start('watch', process.execPath, [builtMain(), 'runs', '-w', '-n', ns.name], {
      env: { KUBECONFIG: kubeconfig },
    });
    await watch.until(() => watch.output().includes('container main exited with 1'));
    await ns.createJob({ name: 'later', image: 'example.test/later:1.0' });
    await watch.until(() => watch.output().includes(`${ns.name}/later 1.0 Failed`));
    await watch.end('SIGINT');
  },
);
