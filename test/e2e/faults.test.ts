import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { planStored } from '../../src/rules/plan/plan.js';
import { startFaultProxy } from './testbed/fault-proxy.js';
import { conditionOf, eventually, job, succeeded, toYaml } from './testbed/index.js';
import { deploy, expectUpgradeCounted, imagesRun, migration, nothingStuck } from './testbed/migrations.js';
import { MIRROR, startOtherWebhook } from './testbed/other-webhook.js';
import { createReplica } from './testbed/replica.js';
import { useProxiedTestbed } from './testbed/use-fault-proxy.js';

// Eight replacements at once are slow on a busy machine.
const { bed, proxy } = useProxiedTestbed({ values: { webhook: { timeoutSeconds: 30 } } });

const RAN_BLIND = 'ran unchecked: jobgate could not read or write its JobRuns';

const reasonOf = async (ns) => (await ns.get('Job', 'migrate')).metadata.annotations['jobgate.dev/reason'];
const onLedgerOf = (ns, fault) =>
  proxy.inject((call) => (call.namespace === ns.name && call.resource === 'jobruns' ? fault(call) : undefined));

async function deployed() {
  const ns = await bed.namespace();
  await deploy(ns, 'app:1');
  await nothingStuck(ns);
  return ns;
}

/** A namespace in which `{ image: 'app:1' }` is a duplicate to reject. */
async function withPlainRun() {
  const ns = await bed.namespace();
  await ns.runJob({ image: 'app:1' });
  await ns.deleteJob('migrate');
  await expectRejected(ns);
  return ns;
}

const expectRejected = (ns) =>
  eventually(() => expect(ns.createJob({ image: 'app:1' }, { dryRun: true })).rejects.toThrow('rejected: duplicate'));

/** For a run of app:2 around a gap in the watches. The gap puts that run in doubt, but it is on record and app:1 runs again. */
async function expectUpgradeRecorded(ns) {
  await nothingStuck(ns);
  const recorded = (await ns.jobRuns()).map(({ spec }) => `${spec.version} ${spec.outcome}`);
  expect(recorded.toSorted()).toEqual(['1 Complete', '2 Complete']);
  await ns.deleteJob('migrate');
  await deploy(ns, 'app:1');
  expect(await imagesRun(ns)).toEqual(['app:1', 'app:2', 'app:1']);
}

// Readiness takes 45 s to lapse. So a third replica, which gets no reviews, loses its ledger here and is looked at last.
let spare;
beforeAll(async () => {
  const own = await startFaultProxy(bed.cluster);
  const replica = await createReplica(bed, 'jobgate-spare');
  await replica.start({ apiServerUrl: own.url });
  // Nor may it write, or it could take the Lease and have a part in the other tests.
  const restore = own.inject(({ resource, isWrite }) => (resource === 'jobruns' || isWrite ? 503 : undefined));
  own.failWatches(500, 'jobruns');
  spare = { replica, restore };
  return () => own.close();
});

describe('another webhook that rewrites images and adds a sidecar', () => {
  let other;
  beforeAll(async () => void (other = await startOtherWebhook(bed.cluster)));
  afterAll(() => other.close());

  const cases = ['before', 'after'].flatMap((order) =>
    ['CREATE', 'CREATE,UPDATE'].flatMap((operations) => ['client', 'server'].map((side) => [order, operations, side])),
  );
  test.concurrent.for(cases)('%s jobgate, on %s, with %s-side apply', async ([order, operations, side]) => {
    const ns = await bed.namespace();
    await other.register(ns.name, order, operations.split(','));
    await eventually(async () => (await ns.createJob({}, { dryRun: true })).spec.template.spec.containers.length === 2);
    async function apply(image) {
      const flags = [`--server-side=${side === 'server'}`, '--validate=false', '-f-'];
      succeeded(await ns.kubectl(['apply', ...flags], { stdin: toYaml(job(migration(image))) }));
      await nothingStuck(ns);
      return ns.complete('migrate');
    }

    const first = await apply('app:1');
    const { hash } = planStored(first, []);
    expect(first.metadata.labels['jobgate.dev/version-hash']).toBe(hash);
    expect((await ns.jobRuns())[0].spec.versionHash).toBe(hash);
    expect((await apply('app:1')).metadata.uid).toBe(first.metadata.uid);
    expect((await apply('app:2')).metadata.uid).not.toBe(first.metadata.uid);
    await ns.deleteJob('migrate');
    expect(conditionOf(await apply('app:2'), 'Complete').reason).toBe('AlreadyCompleted');

    const pods = (await ns.podsEver()).map(({ spec }) => spec.containers.map(({ image }) => image));
    expect(pods).toEqual(['app:1', 'app:2'].map((image) => [MIRROR + image, `${MIRROR}sidecar:1`]));
  });
});

test('a series that is stuck with a burst of Jobs keeps no other Job waiting', async () => {
  const [crowded, quiet] = await Promise.all([bed.namespace(), bed.namespace()]);
  let resume;
  const paused = new Promise((resolve) => (resume = resolve));
  const lift = onLedgerOf(crowded, () => paused);
  // More than a series' share of a replica, of Jobs that start at once and of held ones.
  for (const run of ['always', 'once']) {
    const manifest = job({ generateName: `${run}-`, image: `${run}:1`, annotations: { 'jobgate.dev/run': run } });
    await Promise.all(Array.from({ length: 20 }, () => crowded.create(manifest)));
  }
  try {
    await Promise.all([quiet.runJob({ name: 'unheld' }), quiet.runJob(migration('app:1'))]);
    const recorded = { spec: { outcome: 'Complete', context: expect.anything() } };
    await eventually(async () => expect(await quiet.jobRuns()).toMatchObject([recorded, recorded]));
  } finally {
    lift();
    resume();
  }
  await nothingStuck(crowded);
});

test('a watch that stalls in silence is replaced', async () => {
  const ns = await deployed();
  for (const resource of ['jobs', 'jobruns']) proxy.stallWatches(resource);
  await ns.runJob(migration('app:2'));
  await ns.deleteJob('migrate');
  // Memory still says that app:1 ran last.
  await deploy(ns, 'app:1', 'app:1');
  await nothingStuck(ns);
  expect(await imagesRun(ns)).toEqual(['app:1', 'app:2', 'app:1']);
});

test('after 410 Gone, what the watches missed is found by listing', async () => {
  const [ns, plain] = await Promise.all([deployed(), bed.namespace()]);
  const lift = proxy.inject(({ isWatch }) => (isWatch ? 410 : undefined));
  const listsWait = proxy.inject(({ namespace, resource }) => (!namespace && resource === 'jobs' ? 503 : undefined));
  proxy.failWatches(410);
  await ns.createJob(migration('app:2'));
  await plain.runJob({ image: 'app:1' });
  await plain.deleteJob('migrate');
  expect(await imagesRun(ns)).toEqual(['app:1']);
  lift();
  listsWait();

  await Promise.all([expectUpgradeRecorded(ns), expectRejected(plain)]);
});

describe.each(['Ignore', 'Fail'])('with failurePolicy %s', (failurePolicy) => {
  const fails = failurePolicy === 'Fail';
  beforeAll(async () => {
    await bed.jobgate.upgrade({ failurePolicy, webhook: { timeoutSeconds: 15 } });
  });

  test.concurrent.for([429, 500, 503])('every kind of call is first answered with %i', async (status) => {
    const ns = await deployed();
    const failed = new Set();
    const lift = proxy.inject(({ namespace, method, path }) => {
      if (namespace !== ns.name || failed.has(method + path)) return undefined;
      failed.add(method + path);
      return status;
    });
    await eventually(() => ns.createJob(migration('app:2')));
    await expectUpgradeCounted(ns);
    lift();
    expect(failed.size).toBeGreaterThan(5);
  });

  test.concurrent(`a held Job ${fails ? 'waits for' : 'runs without'} a ledger that cannot be read`, async () => {
    const ns = await deployed();
    const failedAtMs = [];
    const lift = onLedgerOf(ns, () => failedAtMs.push(Date.now()) && 500);
    await ns.createJob(migration('app:1'));
    if (fails) {
      // Longer than jobgate waits under Ignore.
      await eventually(() => failedAtMs.at(-1) - failedAtMs[0] > 12_000);
      expect(await reasonOf(ns)).toBe('held: to compare it with earlier runs');
    } else {
      await ns.complete('migrate');
      expect(await reasonOf(ns)).toBe(RAN_BLIND);
    }
    lift();
    await nothingStuck(ns);
    expect(await imagesRun(ns)).toEqual(fails ? ['app:1'] : ['app:1', 'app:1']);
    if (fails) return;

    await eventually(async () => 'jobgate.dev/record' in (await ns.get('Job', 'migrate')).metadata.annotations);
    expect(await reasonOf(ns)).toBe(RAN_BLIND);
    await eventually(async () =>
      expect((await ns.events()).filter(({ reason }) => reason === 'Unchecked')).toMatchObject([
        { message: RAN_BLIND },
      ]),
    );
  });

  test.concurrent('a new version that is sent while the ledger cannot be read still counts', async () => {
    const ns = await deployed();
    let failures = 0;
    const lift = onLedgerOf(ns, () => ++failures && 500);
    await ns.createJob(migration('app:2'));
    if (fails) await eventually(() => failures > 3);
    else await ns.complete('migrate').then(() => ns.deleteJob('migrate'));
    lift();
    await nothingStuck(ns);
    if (fails) await ns.deleteJob('migrate');
    await deploy(ns, 'app:1');
    expect(await imagesRun(ns)).toEqual(['app:1', 'app:2', 'app:1']);
  });

  test.concurrent.for([
    ['fails', 'injected 500', () => 500],
    ['hangs', 'no verdict within 12000 ms', () => new Promise(() => {})],
  ])('a review whose ledger read %s is answered, and follows the policy', async ([, cause, fault]) => {
    const ns = await withPlainRun();
    const lift = onLedgerOf(ns, fault);
    const answer = await ns.createJob({ image: 'app:1' }, { dryRun: true }).catch((error) => error);
    lift();

    if (fails) {
      expect(answer.message).toContain('"trusted-validate.jobgate.dev" denied the request: jobgate could not decide');
      expect(answer.message).not.toMatch(/deadline|timeout/i);
    } else expect(answer.kind).toBe('Job');
    expect(await bed.jobgate.logged({ namespace: ns.name, route: 'validate' })).toMatchObject([{ cause }]);
    await expectRejected(ns);
  });
});

test('holds, runs and the ledger outlive a restart of the API server', async () => {
  const [running, waiting] = await Promise.all([deployed(), deployed()]);
  running.setPods('run');
  await running.createJob(migration('app:2'));
  await waiting.createJob(migration('app:2', { 'jobgate.dev/wait-for': 'job/database' }));
  await expect.poll(() => imagesRun(running)).toEqual(['app:1', 'app:2']);

  await bed.cluster.restartApiServer();
  await bed.jobgate.ready();
  running.setPods('succeed');
  await running.finishPods('migrate');
  await eventually(() => waiting.createJob({ name: 'database', image: 'database:1' }));
  await Promise.all([expectUpgradeRecorded(running), nothingStuck(waiting)]);
  expect(await imagesRun(waiting)).toEqual(['app:1', 'database:1', 'app:2']);
});

test('a replica is ready only while it can follow the ledger', async () => {
  const { replica, restore } = spare;
  const readiness = async () => (await fetch(`http://127.0.0.1:${replica.metricsPort}/readyz`)).text();
  await expect.poll(readiness, { timeout: 60_000 }).toBe('cannot watch jobruns\n');
  expect((await fetch(`http://127.0.0.1:${replica.metricsPort}/healthz`)).status).toBe(200);
  restore();
  await expect.poll(readiness).toBe('ok\n');
});
