/** What jobgate asks of the API server, without its watches and its Lease, and how its replicas share the work. */
import { once } from 'node:events';
import { connect } from 'node:tls';
import { describe, expect, test } from 'vitest';
import { helmRelease, hook, WITNESS } from '../fixtures/helm-release.js';
import type { Call } from './testbed/fault-proxy.js';
import { eventually, job } from './testbed/index.js';
import { deploy, imagesRun, migration, nothingStuck } from './testbed/migrations.js';
import { useProxiedTestbed } from './testbed/use-fault-proxy.js';

// The tests follow one another on the same installation.
const { bed, proxy, start } = useProxiedTestbed({
  replicas: 3,
  args: ['--shutdown-delay=0'],
  // The balancer takes 3 s to pass over a frozen replica.
  values: { webhook: { timeoutSeconds: 30 } },
});

/** On a busy machine a write may lose to the Job controller and be made again. So the median round counts. */
const ROUNDS = 5;

const describeCall = ({ method, path }: Call) => `${method} ${path.replace(/^.*\/namespaces\/[^/]+\//, '')}`;
const medianOf = (rounds: Call[][]) => rounds.toSorted((a, b) => a.length - b.length)[rounds.length >> 1];
const isLedgerList = ({ method, resource, isCollection }: Call) =>
  method === 'GET' && resource === 'jobruns' && isCollection;

/** The calls about a namespace, from `act` until jobgate has made none between two looks. */
async function callsOf(ns, act: () => Promise<unknown>) {
  const from = proxy.calls.length;
  const made = () => proxy.calls.slice(from).filter(({ namespace, isWatch }) => namespace === ns.name && !isWatch);
  await act();
  let count = -1;
  await eventually(() => count === (count = made().length), { intervalMs: 300 });
  return made();
}

/** Plays every round, and fails if the median one is over the limit. */
async function medianWithin(limit: number, round: (index: number) => Promise<Call[]>) {
  const rounds: Call[][] = [];
  while (rounds.length < ROUNDS) rounds.push(await round(rounds.length));
  const calls = medianOf(rounds);
  expect(calls.length, calls.map(describeCall).join('\n')).toBeLessThanOrEqual(limit);
  expect(calls.filter(isLedgerList)).toEqual([]);
  return calls.length;
}

async function installed() {
  const ns = await bed.namespace();
  // Opting in has its own calls.
  await callsOf(ns, () => eventually(() => ns.get('RoleBinding', 'jobgate-namespace')));
  const { deploy: upgrade } = helmRelease({ bed, ns, helm: 'helm4' }, [WITNESS, hook('post-install, post-upgrade')]);
  const deployed = () => callsOf(ns, () => upgrade().then(() => nothingStuck(ns)));
  const first = await deployed();
  async function skip() {
    const calls = await deployed();
    expect(await ns.podCount()).toBe(1);
    return calls;
  }
  return { first, skip };
}

/** A replica lists the ledger for a moment after it has taken over. */
async function settledOnDuty() {
  const ns = await bed.namespace();
  await eventually(async () => !(await callsOf(ns, () => deploy(ns, 'app:1'))).some(isLedgerList));
}

test("a Helm hook's first run takes at most 14 calls and a skip 13, and three replicas 1.3 times that", async () => {
  await Promise.all(bed.jobgate.replicas.slice(1).map((replica) => replica.stop()));
  await settledOnDuty();
  let release;
  const first = await medianWithin(14, async () => (release = await installed()).first);
  // Three of a skip's calls look for a database with new storage.
  const skip = await medianWithin(13, release.skip);

  await start();
  await medianWithin(1.3 * (first + skip), async () => {
    bed.jobgate.balancer!.dropConnections();
    release = await installed();
    return [...release.first, ...(await release.skip())];
  });
}, 240_000);

test('a plain Job beside 30 waiters takes at most 1.5 times the calls of one alone', async () => {
  const ns = await bed.namespace();
  const run = (name: string) =>
    callsOf(ns, async () => {
      await ns.runJob({ name, image: `${name}:1` });
      await expect.poll(async () => (await ns.jobRuns()).every(({ spec }) => spec.outcome === 'Complete')).toBe(true);
    });
  const alone = await medianWithin(Infinity, (index) => run(`alone-${index}`));
  const annotations = { 'jobgate.dev/wait-for': 'job/database', 'jobgate.dev/wait-timeout': '1h' };
  await callsOf(ns, async () => {
    for (let index = 0; index < 30; index++) await ns.createJob({ name: `waiter-${index}`, annotations });
    await expect.poll(async () => (await ns.events()).filter(({ reason }) => reason === 'Waiting').length).toBe(30);
  });
  await medianWithin(1.5 * alone, (index) => run(`beside-${index}`));
  expect(await ns.podCount(/^waiter/)).toBe(0);
});

test('four kept Jobs that consume a 500 kB ConfigMap and a Secret cost at most 50 kB a round', async () => {
  const ns = await bed.namespace();
  await ns.create({ kind: 'ConfigMap', metadata: { name: 'seed' }, data: { rows: 'x'.repeat(500_000) } });
  await ns.create({ kind: 'Secret', metadata: { name: 'db' }, stringData: { password: 'word' } });
  const container = { envFrom: [{ configMapRef: { name: 'seed' } }, { secretRef: { name: 'db' } }] };
  const names = [...'abcd'].map((letter) => `${letter}-migrate`);
  const jobs = names.map((name) => job({ name, image: `${name}:1`, container, spec: { ttlSecondsAfterFinished: 0 } }));
  await callsOf(ns, async () => {
    await helmRelease({ bed, ns, helm: 'helm4' }, jobs).deploy();
    await nothingStuck(ns);
    await expect.poll(() => ns.list('Pod')).toEqual([]);
  });

  async function bytesOfRound() {
    const from = proxy.calls.length;
    const isPoll = ({ namespace, resource }: Call) => namespace === ns.name && resource === 'secrets';
    const polled = () => proxy.calls.slice(from).filter(isPoll).length >= names.length;
    return (await callsOf(ns, () => eventually(polled))).reduce((sum, { bytes }) => sum + bytes, 0);
  }
  // Secrets are polled after 10 s, and then less often. The first round may overlap with the end of the install.
  await bytesOfRound();
  expect(await bytesOfRound()).toBeLessThanOrEqual(50_000);
  expect((await ns.list('Job')).map(({ metadata }) => metadata.name)).toEqual(names);
  expect(await ns.podCount()).toBe(names.length);
});

describe('the leader', () => {
  async function prepared() {
    await start();
    const ns = await bed.namespace();
    await deploy(ns, 'app:1');
    await ns.createJob(migration('app:2', { 'jobgate.dev/wait-for': 'job/database' }));
    const holder = await bed.jobgate.onDuty();
    return { ns, holder, others: bed.jobgate.replicas.filter((replica) => replica !== holder) };
  }

  async function expectHoldToMove(ns) {
    await ns.runJob({ name: 'database', image: 'database:1' });
    await ns.complete('migrate');
    await ns.deleteJob('migrate');
    await deploy(ns, 'app:2', 'app:1');
    expect(await imagesRun(ns)).toEqual(['app:1', 'database:1', 'app:2', 'app:1']);
  }

  test('is followed by another when it is killed', async () => {
    const { ns, holder } = await prepared();
    await holder.kill();
    await expectHoldToMove(ns);
    expect(await bed.jobgate.onDuty()).not.toBe(holder);
  });

  test('gives up the Lease when it is stopped, even with a connection that was never used', async () => {
    const { ns, holder } = await prepared();
    const spare = connect({ host: '127.0.0.1', port: holder.port, rejectUnauthorized: false });
    await once(spare, 'secureConnect');
    spare.on('error', () => undefined);
    expect(await holder.stop()).toBe(0);
    const { spec } = await bed.api.get('Lease', 'jobgate', { namespace: 'jobgate-system' });
    expect(spec.holderIdentity ?? '').not.toMatch(`:${holder.metricsPort}`);
    await expectHoldToMove(ns);
  });

  test('stands down when it wakes from a freeze, and changes nothing', async () => {
    const { ns, holder, others } = await prepared();
    process.kill(holder.pid()!, 'SIGSTOP');
    try {
      const successor = await bed.jobgate.onDuty(others);
      // As when the pod has turned unready.
      bed.jobgate.balancer!.dropConnections();
      await bed.jobgate.ready();
      await expectHoldToMove(ns);
      process.kill(holder.pid()!, 'SIGCONT');
      expect(await bed.jobgate.onDuty()).toBe(successor);
    } finally {
      process.kill(holder.pid()!, 'SIGCONT');
    }
    await deploy(ns, 'app:1', 'app:2');
    expect(await imagesRun(ns)).toEqual(['app:1', 'database:1', 'app:2', 'app:1', 'app:2']);
  });
});
