import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ApiError } from '../../src/cluster/client/api.js';
import { PODS, SECRETS } from '../../src/cluster/client/resources.js';
import { readStatus } from '../../src/commands/status/read.js';
import { lastDeployOf } from '../../src/commands/status/report.js';
import { frameOf, screenOf } from '../../src/commands/status/screen.js';
import { NAMESPACE } from '../fixtures/cluster/jobs.js';
import { argoJob, hook, plainJob } from '../fixtures/cluster/manifests.js';
import { MINUTE, scenario, SECOND, type Stage } from '../fixtures/cluster/scenario.js';
import { startLocalApi } from '../fixtures/local-api.js';
import { runProgram } from '../fixtures/run-program.js';
import { RUN_V1 } from '../fixtures/stored-v1.js';

const at = (second: number) => `2026-01-01T00:00:${String(second).padStart(2, '0')}Z`;
const step = (name, state, second, more = {}) => ({
  name,
  series: name,
  state,
  createdAt: at(second),
  startedAt: at(second),
  finishedAt: at(second + 1),
  ...more,
});

test('the last deploy leaves out what an earlier one finished, but not what it left running', () => {
  const { state, steps } = lastDeployOf('shop', 'helm/shop', [
    step('job/migrate', 'Skipped', 20, { deploy: '2' }),
    step('job/migrate', 'Failed', 1),
    step('job/dropped', 'Failed', 3, { deploy: '1' }),
    step('job/hangs', 'Running', 5, { deploy: '1' }),
  ]);
  expect([state, ...steps.map(({ name }) => name)]).toEqual(['Progressing', 'job/hangs', 'job/migrate']);
});

test('long names and hostile output fit 100 columns, and the command can still be pasted', () => {
  const [name, namespace] = ['j'.repeat(63), 'n'.repeat(63)];
  const command = `echo kubectl describe pod ${name} -n ${namespace} ${'x'.repeat(150)}`;
  const message = `\u001b[31mred\u001b[0m\u009b2J\u202e\r\b\n${'語'.repeat(120)}`;
  const failed = step(`job/${name}`, 'Abandoned', 0, {
    version: `\n${'9'.repeat(128)}`,
    failure: { container: 'main', message },
    next: { remedy: 'Run', command },
  });
  const lines = screenOf([lastDeployOf(namespace, `helm/${name}`, [failed])], Date.parse(at(30)));
  expect(lines.filter((line) => line.replaceAll('語', '..').length > 100 || /[\p{Cc}\p{Cf}]/u.test(line))).toEqual([]);
  expect(lines).toContain('    | red\\u202e\\u000d\\u0008');
  const pasted = lines.slice(lines.indexOf('    Run:') + 1).join('\n');
  expect(`echo ${execFileSync('sh', ['-c', pasted], { encoding: 'utf8' })}`).toBe(`${command}\n`);
});

test('a frame fits its terminal, and begins with what has failed', () => {
  const releases = ['Complete', 'Complete', 'Complete', 'Failed'].map((state, index) =>
    lastDeployOf('shop', `helm/app-${index}`, [step('job/migrate', state, 0)]),
  );
  const frame = frameOf(releases, Date.parse(at(30)), 10, 100);
  expect(frame).toHaveLength(9);
  expect([frame[0], frame.at(-1)]).toEqual([
    'helm/app-3 in namespace shop: Failed 29s ago',
    '... and 11 more lines. To see all, leave out --watch',
  ]);
  expect(frameOf(releases, Date.parse(at(30)), 20, 100)).toHaveLength(19);
});

/** The first release. Like the role view, a viewer may not read Secrets. */
async function statusOn({ api }: Stage, { isViewer = true } = {}) {
  const send = (request) =>
    isViewer && request.resource.plural === 'secrets'
      ? Promise.reject(new ApiError(403, 'forbidden'))
      : api.send(request);
  const scope = { namespace: NAMESPACE, ownNamespace: 'jobgate-system', helmStorage: SECRETS };
  return (await readStatus({ ...api, send }, scope))[0]!;
}

function setContainer({ api, objects }: Stage, state: object, phase = 'Pending') {
  const { namespace, name } = objects(PODS).at(-1)!.metadata;
  const body = { status: { phase, containerStatuses: [{ name: 'main', state }] } };
  return api.send({ method: 'PATCH', resource: PODS, namespace, name, subresource: 'status', body });
}

test('a Job is Waiting until its container starts, and Stuck if it cannot for 30 seconds', () =>
  scenario(async (stage) => {
    const stepNow = async () => (await statusOn(stage)).steps[0];
    await stage.send(plainJob('migrate'));
    expect(await stepNow()).toMatchObject({ state: 'Waiting', cause: 'its pod is starting' });
    await setContainer(stage, { waiting: { reason: 'ErrImagePull', message: 'not found' } });
    expect(await stepNow()).toMatchObject({ state: 'Waiting', cause: 'its image cannot be pulled: not found' });
    await stage.after(30 * SECOND);
    expect(await statusOn(stage)).toMatchObject({
      state: 'Stuck',
      steps: [{ next: { command: expect.stringMatching(/^kubectl describe pod migrate-/) } }],
    });
    await setContainer(stage, { running: {} }, 'Running');
    expect(await statusOn(stage)).toMatchObject({ state: 'Progressing', steps: [{ state: 'Running' }] });
  }));

test('a failed Job whose output is not kept points to its log, and blocks what waits for it', () =>
  scenario(
    async (stage) => {
      await stage.send(plainJob('migrate'));
      await setContainer(stage, { terminated: { exitCode: 3, message: 'hunter2' } }, 'Failed');
      await stage.finish('migrate', 'Failed');
      await stage.send(plainJob('seed', { settings: { 'wait-for': 'job/migrate' } }));
      const status = await statusOn(stage);
      expect(status).toMatchObject({
        state: 'Failed',
        steps: [
          { state: 'Failed', next: { command: expect.stringMatching(/^kubectl logs migrate-\S+ -c main -n /) } },
          { state: 'Blocked', cause: 'waiting for job/migrate (failed)' },
        ],
      });
      expect(JSON.stringify(status)).not.toContain('hunter2');
    },
    { config: { terminationMessages: false } },
  ));

test('a deploy whose Job was deleted before its end has failed', () =>
  scenario(async (stage) => {
    await stage.deleteJob(await stage.send(hook('migrate')));
    expect(await statusOn(stage, { isViewer: false })).toMatchObject({
      state: 'Failed',
      steps: [{ state: 'Abandoned' }],
    });
  }));

test("a failed hook is past once Helm has deployed a later revision, for those who may list Helm's Secrets", () =>
  scenario(async (stage) => {
    await stage.finish(await stage.send(hook('migrate')), 'Failed');
    await stage.after(5 * SECOND);
    const next = stage.helm.begin();
    expect(await statusOn(stage, { isViewer: false })).toMatchObject({ state: 'Failed', revision: 1 });
    await stage.helm.carryOut(next);
    const status = await statusOn(stage, { isViewer: false });
    expect(screenOf([status], Date.now())).toEqual([
      `helm/shop, revision 2, in namespace ${NAMESPACE}: Settled, with no Job to run`,
    ]);
    expect(await statusOn(stage)).toMatchObject({ state: 'Failed', revision: 1 });
  }));

test('a failure of an earlier sync is past, also if the Job now has another name', () =>
  scenario(async (stage) => {
    const states = async () => (await statusOn(stage)).steps.map(({ name, state }) => `${name} ${state}`);
    await stage.finish(await stage.send(argoJob('add-sku')), 'Failed');
    await stage.deleteJob('add-sku');
    await stage.finish(await stage.send(argoJob('notify')));
    expect(await states()).toEqual(['job/add-sku Failed', 'job/notify Complete']);
    await stage.after(5 * MINUTE);
    await stage.finish(await stage.send(argoJob('add-price')));
    expect(await states()).toEqual(['job/notify Complete', 'job/add-price Complete']);
  }));

/** Runs the command against a cluster that has one JobRun. Each outcome is for one look, and a number is an error. */
async function statusWith(outcomes: (string | number)[], ...args: string[]) {
  const { url } = await startLocalApi(({ path, reply }) => {
    if (!/\/(jobruns|jobs|pods)$/.test(path)) return reply(403, {});
    if (!path.endsWith('jobruns')) return reply(200, { metadata: {}, items: [] });
    const outcome = outcomes.length > 1 ? outcomes.shift() : outcomes[0];
    if (typeof outcome === 'number') return reply(outcome, {});
    const now = new Date().toISOString();
    const spec = { ...RUN_V1.spec, outcome, startedAt: now, finishedAt: now, duplicates: { stopped: 0, audited: 0 } };
    return reply(200, { metadata: {}, items: [{ ...RUN_V1, spec }] });
  });
  const directory = mkdtempSync(join(tmpdir(), 'jobgate-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const kubeconfig = join(directory, 'config');
  const config = {
    clusters: [{ name: 'c', cluster: { server: url, 'insecure-skip-tls-verify': true } }],
    users: [{ name: 'u', user: {} }],
    contexts: [{ name: "Ann's prod", context: { cluster: 'c', user: 'u' } }],
    'current-context': "Ann's prod",
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  return runProgram(['status', ...args], { kubeconfig });
}

test('--wait outlasts an outage, and exits with 4 for a failure', { timeout: 30_000 }, async () => {
  expect(await statusWith(['Running', 503, 'Failed'], '--wait')).toMatchObject({
    code: 4,
    stdout: expect.stringContaining(': Failed'),
    stderr: expect.stringMatching(/^note: .*Trying again\n$/),
  });
});

test('the command to paste names the context that was asked about', async () => {
  const { code, stdout } = await statusWith(['Failed'], '--context', "Ann's prod", '-o', 'json');
  expect(code).toBe(0);
  expect(JSON.parse(stdout).items[0].steps[0].next.command).toMatch(/ --context 'Ann'\\''s prod'$/);
});
