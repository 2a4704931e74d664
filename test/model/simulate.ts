/** Plays a sequence against two replicas. The seed decides every delay, and so the order of every request. */
import type { ApiRequest } from '../../src/cluster/client/api.js';
import { CONFIG_MAPS, CONTEXT_RESOURCES, JOB_POLICIES, JOB_RUNS } from '../../src/cluster/client/resources.js';
import { installClock, type Clock } from '../fixtures/cluster/clock.js';
import { createCluster } from '../fixtures/cluster/cluster.js';
import { createRandom, type Random } from '../fixtures/cluster/random.js';
import { createStore, type Change, type Stored } from '../fixtures/cluster/store.js';
import { createDebts, LONG_ENOUGH_MS } from './debts.js';
import { createGaps } from './gaps.js';
import { createHistory, type Deploy } from './history.js';
import { DATABASE, INPUT, kindNamed, POLICY, VOLUME, WITNESS, workOf } from './manifests.js';
import { createOracle, type Tally } from './oracle.js';
import { createOrder } from './order.js';
import { createSenders } from './senders.js';
import type { Send, Sequence, Step } from './steps.js';

/** Longer than every timer on which recovery may rest. */
const SETTLE_SECONDS = 90;

function describeChange({ type, plural, object: { metadata, spec, status }, actor }: Change) {
  const details = {
    jobs: () => [
      workOf({ spec }),
      `parallelism ${spec.parallelism}`,
      status?.conditions?.at(-1).type,
      metadata.annotations['jobgate.dev/reason']?.slice(0, 110),
    ],
    secrets: () => [metadata.labels.status],
    pods: () => [spec.schedulingGates?.length ? 'gated' : 'not gated'],
    jobruns: () => [spec.version, spec.job.uid, spec.outcome, `#${spec.sequence}`, spec.superseded && 'superseded'],
  }[plural]?.();
  return [`${actor}: ${type} ${plural}/${metadata.name} (${metadata.uid})`, ...(details ?? [])]
    .filter(Boolean)
    .join(', ');
}

/** The oracle in all its parts, and a cluster that tells it what happens. */
function setUp(sequence: Sequence, random: Random, clock: Clock, tally: Tally) {
  const { quiet, leaderless = false } = sequence;
  const store = createStore(random);
  const log: [number, string | Step | Change][] = [];
  const note = (entry: string | Step | Change) => void log.push([Date.now(), entry]);
  store.listeners.add(note);
  const gaps = createGaps(clock, () => cluster.replicas, leaderless);
  const network = {
    ...{ store, clock, random, inFlight: new Set<ApiRequest>() },
    latencyMs: () => (!quiet && random.chance(0.02) ? random.below(400) : random.below(4)),
    intercept: ({ resource }: ApiRequest) =>
      leaderless && resource.plural === 'leases' ? new Error('no Lease') : undefined,
    onGone: (plural: string) => (plural === 'jobs' ? gaps.open() : gaps.onTrouble()),
  };
  const history = createHistory(network);
  const court = { store, history, gaps, quiet, tally, violations: [] as string[] };
  const [oracle, order, debts] = [createOracle(court), createOrder(court), createDebts(court)];
  const cluster = createCluster(network, {
    note,
    onRejection: oracle.onRejection,
    onUnreviewedDeletion: (uid) => void (history.lifeOf(uid).slippedAway = true),
    onPodStarted: (uid) => void (history.lifeOf(uid).read = history.now()),
    onPodCreated(uid) {
      for (const part of [oracle, order]) part.onPodCreated(history.lifeOf(uid));
      history.lifeOf(uid).began = history.now();
    },
  });
  return { ...court, network, cluster, oracle, order, debts, log, note };
}

async function play(sequence: Sequence, random: Random, clock: Clock, tally: Tally) {
  const { quiet, leaderless, steps } = sequence;
  const { store, history, gaps, violations, network, cluster, oracle, order, debts, log, note } = setUp(
    sequence,
    random,
    clock,
    tally,
  );
  const { pods, replicas, write, deleteJob, recreate } = cluster;
  /** While nothing is failing, a run that is owed must begin at once. */
  let collects = quiet;
  const owed: (() => void)[] = [];
  function onSending(job: Stored, deploy?: Deploy) {
    const collect = collects && debts.owedTo(job, deploy);
    if (collect) owed.push(collect);
  }
  const senders = createSenders(network, cluster, history, { ...order, onSending }, sequence);
  /** The last sending of each Job that is kept past its TTL. */
  const kept = new Map<string, Send>();
  const background: Promise<unknown>[] = [];

  const nth = (objects: Stored[], which = 0) => objects.at(-1 - (which % objects.length));

  async function collect() {
    if (owed.length > 0) await clock.sleep(1000);
    for (const check of owed.splice(0)) check();
  }

  const unsettled = () => [...oracle.unsettled(), ...order.unsettled(), ...(senders.isBusy() ? ['stuck: Helm'] : [])];

  async function settle() {
    for (let second = 0; second < SETTLE_SECONDS && unsettled().length > 0; second++) {
      for (const job of pods.running()) await pods.finish(job, 'Complete');
      await clock.sleep(1000);
    }
  }

  function recover() {
    if (replicas.running().length === 2) return;
    // A replica that takes over without the Lease cannot tell that there was no outage.
    if (leaderless) gaps.open();
    gaps.onTrouble();
    for (const index of [0, 1]) replicas.start(index);
  }

  async function take(step: Step) {
    const faults = 'replica' in step ? replicas.faultsOf(step.replica) : undefined;
    switch (step.do) {
      case 'send':
        if (kindNamed(step.kind).kept) kept.set(step.kind, { ...step, rollout: false });
        return step.background ? background.push(senders.send(step)) : senders.send(step);
      case 'send-waiter':
        return senders.sendWaiter(step.kind, step.version);
      case 'scale-up':
        return senders.scaleUp(step.kind, step.version);
      case 'rollback':
        return senders.rollback(step.back ?? 1);
      case 'uninstall':
        return senders.uninstall(step.keepHistory ?? false);
      case 'complete-hooks':
        return senders.seeThrough();
      case 'complete':
      case 'fail': {
        const job = nth(pods.running(), step.which);
        if (job) await pods.finish(job, step.do === 'complete' ? 'Complete' : 'Failed');
        return step.thenDelete && deleteJob(job);
      }
      case 'delete':
        return deleteJob(nth(store.all('jobs'), step.which));
      case 'forget': {
        const run = nth(store.all('jobruns'), step.which);
        return run && write('DELETE', JOB_RUNS, run.metadata.name);
      }
      case 'change-input':
        return write('PATCH', CONFIG_MAPS, INPUT, { data: { value: String(store.changes.length) } });
      case 'new-volume':
        return recreate(CONTEXT_RESOURCES.PersistentVolumeClaim, VOLUME);
      case 'new-account':
        return recreate(CONTEXT_RESOURCES.ServiceAccount, 'default');
      case 'outage':
        return [0, 1].forEach(replicas.kill);
      case 'compact':
        return store.compact();
      case 'delete-jobgate':
        replicas.deleteOwnNamespace();
        history.times.key.push(history.now() + 1);
        return gaps.open();
      case 'unreachable':
        return replicas.cutOff(step.ms);
      case 'recover':
        return recover();
      case 'crash':
        return faults && (faults.writesLeft = step.afterWrites);
      case 'flaky':
        return faults && (faults.flakyUntilMs = Date.now() + step.ms);
      case 'freeze':
        return faults && (faults.frozenUntilMs = Math.max(faults.frozenUntilMs, Date.now() + step.ms));
      case 'slow':
        return faults && (faults.slow = { requestsLeft: step.afterRequests, ms: step.ms });
      case 'stale':
        return faults && (faults.stale[step.resource] = { untilMs: Date.now() + step.ms, gone: step.gone ?? false });
      case 'wait':
        return clock.sleep(step.ms);
    }
  }

  const claim = { name: VOLUME, labels: DATABASE.spec.selector.matchLabels };
  write('POST', CONTEXT_RESOURCES.StatefulSet, undefined, DATABASE);
  write('POST', CONTEXT_RESOURCES.PersistentVolumeClaim, undefined, { metadata: claim });
  write('POST', CONFIG_MAPS, undefined, { metadata: { name: INPUT }, data: { value: 'first' } });
  write('POST', CONTEXT_RESOURCES.Service, undefined, WITNESS);
  if (steps.some((step) => 'kind' in step && step.kind === 'queued-by-policy'))
    write('POST', JOB_POLICIES, undefined, POLICY);
  recover();
  await clock.sleep((leaderless ? 20_000 : 2000) + random.below(1000));
  for (const step of steps) {
    note(step);
    await take(step);
    await collect();
  }

  note('the faults end');
  recover();
  for (const index of [0, 1]) replicas.faultsOf(index)!.writesLeft = Infinity;
  await Promise.all(background);
  await settle();
  if (kept.size > 0 || order.hasGatedPods()) await clock.sleep(LONG_ENOUGH_MS);
  for (const index of [0, 1]) replicas.faultsOf(index)!.slow = undefined;
  collects = true;
  for (const step of kept.values()) {
    note(`${step.kind} was left alone, and is now sent again`);
    await senders.send(step);
    await collect();
    await settle();
  }
  await collect();

  const describe = (entry) =>
    typeof entry === 'string' ? entry : entry.do ? JSON.stringify(entry) : describeChange(entry);
  return {
    violations: [...violations, ...unsettled()],
    history: () => [
      JSON.stringify({ ...sequence, steps: undefined }),
      ...log.map(([atMs, entry]) => `${String(atMs - log[0][0]).padStart(6)} ms  ${describe(entry)}`),
    ],
  };
}

export async function simulate(sequence: Sequence, seed: number, tally: Tally) {
  const random = createRandom(~seed);
  const clock = installClock(random);
  try {
    return await clock.drive(play(sequence, random, clock, tally));
  } finally {
    clock.restore();
  }
}
