/** Real containers. The tests share one node, and the last of them uninstall jobgate and stop that node. */
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { blocksOf, read } from '../docs/pages.js';
import { tableOf } from '../playground/postgres-story.js';
import { NEXT_TAG, SHELL_IMAGES } from './node/images.js';
import { isReady, restartsOf } from './node/pods.js';
import { testSeeing } from './node/seeing.js';
import { playShop } from './node/shop.js';
import { useNode } from './node/use-node.js';
import { eventually, JOBGATE_NAMESPACE, succeeded } from './testbed/index.js';

const [SHELL] = SHELL_IMAGES;
const MAX_REQUESTS = 2000;

// With Ignore, a request that no replica answered would pass unnoticed.
const bed = useNode({ values: { failurePolicy: 'Fail' } });

describe.concurrent('on a real node', { timeout: 600_000 }, () => {
  test('the chart runs two pods, which let a Job run once', async () => {
    const pods = await bed.jobgate.pods();
    expect(pods.map(isReady)).toEqual([true, true]);
    const identity = ['node', '--print', '`${process.getuid()} ${process.version}`'];
    const inPod = ['exec', '-n', JOBGATE_NAMESPACE, pods[0].metadata.name, '--'];
    expect(succeeded(await bed.kubectl([...inPod, ...identity]))).toMatch(/^65532 v24\./);

    const ns = await bed.namespace();
    const greeting = { image: SHELL, container: { command: ['sh', '-c', 'echo hello'] } };
    await ns.runJob(greeting);
    expect(succeeded(await ns.kubectl(['logs', 'job/migrate']))).toBe('hello\n');
    await eventually(async () => expect(await ns.jobRuns()).toMatchObject([{ spec: { outcome: 'Complete' } }]));
    await ns.deleteJob('migrate');
    await expect(ns.createJob(greeting)).rejects.toMatchObject({ status: 403 });
    expect(await ns.podCount()).toBe(1);
    expect(await bed.jobgate.output()).toContain(ns.name);
  });

  test('examples/ordered migrates each database once, and its app never starts without its schema', async () => {
    const scenes = [];
    for await (const scene of playShop(await bed.namespace())) scenes.push(scene);

    const first = { migrations: ['1.0'], rows: ['tea'], serving: ['1.0', '1.0'], started: ['1.0'], restarts: 0 };
    const second = { rows: ['tea|', 'coffee|4'], serving: ['2.0', '2.0'], started: ['1.0', '2.0'], restarts: 0 };
    const error = expect.stringContaining('column "sku" of relation "products" contains null values');
    expect(scenes).toEqual([
      { step: 'install 1.0', ...first },
      { step: 'upgrade, no change', ...first },
      { step: 'upgrade to 2.0', ...second, migrations: ['1.0', '2.0'] },
      { step: '3.0 fails', ...second, migrations: ['1.0', '2.0', '3.0'], error },
      { step: 'roll back to 2.0', ...second, migrations: ['1.0', '2.0', '3.0'] },
      { step: 'lose the volume, upgrade', ...second, migrations: ['1.0', '2.0', '3.0', '2.0'], rows: ['coffee|4'] },
    ]);

    let table = '';
    for await (const line of tableOf(scenes)) table += `${line}\n`;
    expect(blocksOf(read('docs/order.md')).map(({ body }) => body)).toContain(table);
  });

  testSeeing(bed);
});

test('a rolling upgrade refuses no request', async () => {
  const ns = await bed.namespace();
  const old = (await bed.jobgate.pods()).map(({ metadata }) => metadata.uid);
  const answers = [];
  let isRolling = true;

  async function keepAsking() {
    while (isRolling && answers.length < MAX_REQUESTS) {
      const answer = await ns.createJob({ image: SHELL }, { dryRun: true }).then(
        ({ metadata }) => ('jobgate.dev/version-hash' in metadata.labels ? 'reviewed' : 'not reviewed'),
        (error) => error.message,
      );
      answers.push(answer);
      await sleep(100);
    }
  }
  async function roll() {
    await bed.jobgate.upgrade({ image: { tag: NEXT_TAG } });
    await eventually(async () => (await bed.jobgate.pods()).every(({ metadata }) => !old.includes(metadata.uid)));
  }
  await Promise.all([keepAsking(), roll().finally(() => (isRolling = false))]);

  expect(new Set(answers)).toEqual(new Set(['reviewed']));
  // The traffic lasted as long as the upgrade.
  expect(answers.length).toBeGreaterThan(20);
  expect(answers.length).toBeLessThan(MAX_REQUESTS);
  const pods = await bed.jobgate.pods();
  expect(pods.filter(isReady).map(({ spec }) => spec.containers[0].image)).toEqual(
    Array(2).fill(`jobgate:${NEXT_TAG}`),
  );
  const everyPod = await bed.podsEver(JOBGATE_NAMESPACE);
  expect(restartsOf(everyPod)).toBe(0);
  expect(everyPod.filter(({ metadata }) => old.includes(metadata.uid))).toMatchObject(
    Array(2).fill({ status: { containerStatuses: [{ state: { terminated: { exitCode: 0 } } }] } }),
  );
});

test('the uninstall hook frees a held Job and a gated pod', async () => {
  const ns = await bed.namespace();
  const annotations = { 'jobgate.dev/wait-for': 'secret/absent' };
  const held = await ns.createJob({ image: SHELL, annotations });
  const gated = await ns.create({
    kind: 'Pod',
    metadata: { name: 'app', labels: { 'jobgate.dev/wait': 'true' }, annotations },
    spec: { restartPolicy: 'Never', containers: [{ name: 'app', image: SHELL }] },
  });
  expect(held.spec.parallelism).toBe(0);
  expect(gated.spec.schedulingGates).toEqual([{ name: 'jobgate.dev/wait' }]);

  await bed.jobgate.uninstall();
  await ns.complete('migrate');
  await eventually(async () => expect((await ns.get('Pod', 'app')).status.phase).toBe('Succeeded'));
  expect(await ns.podCount('migrate')).toBe(1);
  expect(await bed.podsEver(JOBGATE_NAMESPACE, 'jobgate-uninstall')).toMatchObject([
    { status: { phase: 'Succeeded' } },
  ]);
  expect(await bed.api.list('MutatingWebhookConfiguration')).toEqual([]);
  await eventually(async () => expect(await bed.jobgate.pods()).toEqual([]));
});

/** The names of the processes that are in a user namespace, or none for a process that has just ended. */
const processesIn = (userNamespace: string) =>
  readdirSync('/proc').flatMap((pid) => {
    try {
      const isInside = readlinkSync(`/proc/${pid}/ns/user`) === userNamespace;
      return isInside ? readFileSync(`/proc/${pid}/comm`, 'utf8').trim() : [];
    } catch {
      return [];
    }
  });

test('the node has no route out, and its containers end with it', async () => {
  const routes = await bed.workspace.run('nsenter', [`--target=${bed.node.pid}`, '--net', 'ip', 'route']);
  expect(succeeded(routes).match(/^\S+/gm)).toEqual(['192.0.2.0/24', '198.51.100.0/24']);

  const userNamespace = readlinkSync(`/proc/${bed.node.pid}/ns/user`);
  expect(processesIn(userNamespace)).toEqual(expect.arrayContaining(['kubelet', 'containerd', 'postgres']));
  await bed.node.end('SIGKILL');
  await eventually(() => expect(processesIn(userNamespace)).toEqual([]));
});
