import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { conditionOf, eventually, job, succeeded, toYaml } from './testbed/index.js';
import {
  deploy,
  expectUpgradeCounted,
  imagesRun,
  migration,
  nothingStuck,
  unfinishedWork,
} from './testbed/migrations.js';
import { useProxiedTestbed } from './testbed/use-fault-proxy.js';

// The tests follow one another on the same installation.
const { bed, proxy, start } = useProxiedTestbed({
  args: ['--shutdown-delay=5'],
  values: { webhook: { timeoutSeconds: 30 } },
});

const WAITS = { 'jobgate.dev/wait-for': 'job/database' };

async function createWaiting(ns) {
  await ns.createJob(migration('app:1', WAITS));
  await expect
    .poll(async () => (await ns.get('Job', 'migrate')).metadata.annotations['jobgate.dev/reason'])
    .toMatch(/^waiting for /);
}

function replacement(apply) {
  return {
    async prepare(ns) {
      await apply(ns, 'app:1');
      await nothingStuck(ns);
    },
    // A crash may fail this request. The sender's next attempt must then succeed.
    act: (ns) => apply(ns, 'app:2').catch(() => undefined),
    async check(ns) {
      await apply(ns, 'app:2');
      await expectUpgradeCounted(ns);
    },
  };
}

const SCENARIOS = {
  release: {
    prepare: (ns) => deploy(ns, 'app:1'),
    act: (ns) => ns.createJob(migration('app:2')),
    check: expectUpgradeCounted,
  },
  skip: {
    prepare: (ns) => deploy(ns, 'app:1'),
    act: (ns) => ns.createJob(migration('app:1')),
    async check(ns) {
      await nothingStuck(ns);
      expect(conditionOf(await ns.get('Job', 'migrate'), 'Complete').reason).toBe('AlreadyCompleted');
      expect(await imagesRun(ns)).toEqual(['app:1']);
    },
  },
  fail: {
    act: (ns) => ns.createJob(migration('app:1', { ...WAITS, 'jobgate.dev/wait-timeout': '1s' })),
    async check(ns) {
      await nothingStuck(ns);
      await ns.failed('migrate');
      await ns.deleteJob('migrate');
      expect(await imagesRun(ns)).toEqual([]);
      await deploy(ns, 'app:1');
      expect(await imagesRun(ns)).toEqual(['app:1']);
    },
  },
  record: {
    // Its pod ends whether or not the start is on record.
    prepare: (ns) => ns.setPods(() => 'succeed'),
    act: (ns) => ns.createJob({ image: 'app:1' }),
    async check(ns) {
      await expect.poll(async () => (await ns.jobRuns()).map(({ spec }) => spec.outcome)).toEqual(['Complete']);
      await eventually(() =>
        expect(ns.createJob({ name: 'again', image: 'app:1' }, { dryRun: true })).rejects.toThrow(
          'rejected: duplicate',
        ),
      );
      expect(await imagesRun(ns)).toEqual(['app:1']);
    },
  },
  'replace by server-side apply': replacement((ns, image) => ns.apply(job(migration(image)))),
  'replace by patch': replacement(async (ns, image) =>
    succeeded(await ns.kubectl(['apply', '--validate=false', '-f-'], { stdin: toYaml(job(migration(image))) })),
  ),
};

/** Lets this many of jobgate's writes in a namespace succeed. To the cluster, refusing the rest is a crash. */
function limitWrites(ns, limit) {
  let turn = Promise.resolve();
  const state = { written: 0, refused: false };
  const lift = proxy.inject(async (call) => {
    if (call.namespace !== ns.name || !call.isWrite) return undefined;
    const before = turn;
    turn = before.then(async () => {
      const status = await call.answered;
      if (status >= 200 && status < 300) state.written++;
    });
    await before;
    state.refused ||= state.written >= limit;
    return state.refused ? 503 : undefined;
  });
  return { state, lift };
}

async function prepared(scenario) {
  const ns = await bed.namespace();
  await scenario.prepare?.(ns);
  return ns;
}

async function playUntilWrite(ns, scenario, limit) {
  const { state, lift } = limitWrites(ns, limit);
  await scenario.act(ns);
  const isOver = async () => state.written > 0 && (await unfinishedWork(ns)).length === 0;
  await eventually(async () => state.refused || (await isOver()), { intervalMs: 250 });
  return { ...state, lift };
}

test(
  'kill -9 before each write of a release, skip, failure, record and replacement',
  { timeout: 300_000 },
  async () => {
    const crashes = await Promise.all(
      Object.entries(SCENARIOS).map(async ([name, scenario]) => {
        const { written, lift } = await playUntilWrite(await prepared(scenario), scenario, Infinity);
        lift();
        expect(written, name).toBeGreaterThan(1);
        return Promise.all(
          Array.from({ length: written }, async (_, limit) => ({
            name,
            scenario,
            limit,
            ns: await prepared(scenario),
          })),
        );
      }),
    ).then((lists) => lists.flat());

    // Each namespace stops at another write, so that one restart serves them all.
    const stops = await Promise.all(crashes.map(({ ns, scenario, limit }) => playUntilWrite(ns, scenario, limit)));
    await bed.jobgate.kill();
    for (const { lift } of stops) lift();
    await start();

    const failures = await Promise.all(
      crashes.map(({ name, scenario, limit, ns }) =>
        scenario.check(ns).then(
          () => [],
          (error) => `${name}, killed after ${limit} writes: ${error.message} ${JSON.stringify(error.actual)}`,
        ),
      ),
    );
    expect(failures.flat()).toEqual([]);
    const interrupted = crashes.filter((_, index) => stops[index].refused).map(({ name }) => name);
    expect([...new Set(interrupted)]).toEqual(Object.keys(SCENARIOS));
  },
);

test('with both replicas down new Jobs run, and what happened meanwhile counts afterwards', async () => {
  const [upgraded, waiting, unseen] = await Promise.all([bed.namespace(), bed.namespace(), bed.namespace()]);
  await Promise.all([deploy(upgraded, 'app:1'), createWaiting(waiting)]);
  await bed.jobgate.kill();

  await Promise.all([upgraded.runJob(migration('app:2')), waiting.runJob({ name: 'database', image: 'database:1' })]);
  await deploy(unseen, 'app:1');
  expect(await waiting.podCount('migrate')).toBe(0);
  await start();

  await upgraded.deleteJob('migrate');
  await deploy(upgraded, 'app:1');
  expect(await imagesRun(upgraded)).toEqual(['app:1', 'app:2', 'app:1']);
  await nothingStuck(waiting);
  expect(await imagesRun(waiting)).toEqual(['database:1', 'app:1']);
  // The limit: a Job that came and went meanwhile has left no trace.
  await deploy(unseen, 'app:1');
  expect(await imagesRun(unseen)).toEqual(['app:1', 'app:1']);
});

test('a namespace with held, running and recorded Jobs can be deleted, and its successor starts afresh', async () => {
  const ns = await bed.namespace();
  await deploy(ns, 'app:1');
  ns.setPods('run');
  await ns.createJob({ name: 'running' });
  await createWaiting(ns);
  await bed.api.delete('Namespace', ns.name);
  await eventually(async () => !(await bed.api.find('Namespace', ns.name)), { timeoutMs: 90_000 });

  const successor = await bed.namespace({ name: ns.name, pods: 'succeed' });
  await deploy(successor, 'app:1', 'app:1');
  expect(await successor.podCount('migrate')).toBe(2);
});

/** Runs `change` while Jobs are being admitted and deployed, and expects that none of them notices. */
async function underLoad(change) {
  const ns = await bed.namespace();
  const failures = [];
  const images = [];
  let changing = true;
  async function keep(call) {
    for (; changing; await sleep(50)) await call().catch((error) => failures.push(error.message));
  }
  async function admit() {
    const { metadata } = await ns.createJob({ name: 'probe' }, { dryRun: true });
    expect(metadata.labels).toHaveProperty(['jobgate.dev/version-hash']);
  }
  function deployTwice() {
    images.push(`app:${images.length % 2}`);
    return deploy(ns, images.at(-1), images.at(-1));
  }
  const load = Promise.all([keep(admit), keep(admit), keep(deployTwice)]);
  try {
    await change();
  } finally {
    changing = false;
    await load;
  }
  expect(failures).toEqual([]);
  expect(await imagesRun(ns)).toEqual(images);
  await nothingStuck(ns);
}

test('a chart upgrade under load keeps the keys, the holds and the trusted entry', async () => {
  const ns = await bed.namespace();
  await createWaiting(ns);
  const entries = async () => (await bed.api.get('MutatingWebhookConfiguration', 'jobgate')).webhooks;
  const before = await entries();

  await underLoad(() => bed.jobgate.upgrade({ failurePolicy: 'Fail', webhook: { timeoutSeconds: 20 } }));
  const matchConditions = [expect.objectContaining({ name: 'not-from-a-cronjob' })];
  await expect.poll(entries).toEqual([
    { ...before[0], name: 'trusted-mutate.jobgate.dev', timeoutSeconds: 20, failurePolicy: 'Ignore', matchConditions },
    {
      ...before[1],
      timeoutSeconds: 20,
      failurePolicy: 'Fail',
      matchConditions,
      objectSelector: before[0].objectSelector,
    },
    { ...before[2], timeoutSeconds: 20, failurePolicy: 'Fail' },
    { ...before[3], name: 'pods.jobgate.dev', timeoutSeconds: 3, failurePolicy: 'Ignore' },
    { ...before[4], name: 'job-pods.jobgate.dev', timeoutSeconds: 2, failurePolicy: 'Ignore' },
    { ...before[5], name: 'trusted-pods.jobgate.dev', timeoutSeconds: 3, failurePolicy: 'Ignore' },
    { ...before[6], timeoutSeconds: 20, failurePolicy: 'Ignore' },
    { ...before[7], timeoutSeconds: 20, failurePolicy: 'Ignore', matchConditions },
    { ...before[8], name: 'trusted-job-pods.jobgate.dev', timeoutSeconds: 2, failurePolicy: 'Ignore' },
  ]);
  await ns.runJob({ name: 'database', image: 'database:1' });
  await nothingStuck(ns);
  expect(await imagesRun(ns)).toEqual(['database:1', 'app:1']);
});

test('a rolling restart under load fails no admission, with failurePolicy Fail', async () => {
  await underLoad(async () => {
    for (const replica of bed.jobgate.replicas) {
      expect(await replica.stop()).toBe(0);
      await start();
    }
  });
});

test('SIGTERM ends readiness at once, and the process only when the review in hand is answered', async () => {
  const ns = await bed.namespace();
  await ns.runJob();
  await ns.deleteJob('migrate');
  await eventually(() => expect(ns.createJob({}, { dryRun: true })).rejects.toThrow('rejected: duplicate'));

  let resume;
  let reached = false;
  const paused = new Promise((resolve) => (resume = resolve));
  const lift = proxy.inject(({ namespace, resource }) => {
    if (namespace !== ns.name || resource !== 'jobpolicies') return undefined;
    reached = true;
    return paused;
  });
  const answer = ns.createJob({}, { dryRun: true }).catch((error) => error);
  await eventually(() => reached);
  const stopped = bed.jobgate.stop();
  for (const { isReady } of bed.jobgate.replicas) await expect.poll(isReady).toBe(false);
  await eventually(() => bed.jobgate.replicas.some((replica) => !replica.isRunning()));
  expect(bed.jobgate.replicas.filter((replica) => replica.isRunning())).toHaveLength(1);
  lift();
  resume();

  expect(await answer).toMatchObject({ status: 403, message: expect.stringContaining('rejected: duplicate') });
  expect(await stopped).toEqual([0, 0]);
  for (const replica of bed.jobgate.replicas) expect(replica.logs().at(-1).msg).toBe('stopped');
});

test('helm uninstall releases the held Jobs, even with both replicas dead and failurePolicy Fail', async () => {
  await start();
  const ns = await bed.namespace();
  await createWaiting(ns);
  await bed.jobgate.kill();
  await bed.jobgate.uninstall();

  expect((await ns.complete('migrate')).metadata.labels).not.toHaveProperty(['jobgate.dev/held']);
  await ns.runJob({ name: 'later', image: 'later:1' });
  expect(await imagesRun(ns)).toEqual(['app:1', 'later:1']);
});
