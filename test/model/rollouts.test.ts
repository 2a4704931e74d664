/** Generated sequences of deploys, failures, rollbacks, restarts and outages, for an app that waits for its migration. */
import { expect, test } from 'vitest';
import { tolerating } from '../../src/cluster/client/api.js';
import { CONTEXT_RESOURCES, JOB_RUNS, PODS } from '../../src/cluster/client/resources.js';
import { installClock, type Clock } from '../fixtures/cluster/clock.js';
import { createCluster } from '../fixtures/cluster/cluster.js';
import { createHelm } from '../fixtures/cluster/helm.js';
import { conditionOf, NAMESPACE } from '../fixtures/cluster/jobs.js';
import { plainJob } from '../fixtures/cluster/manifests.js';
import { createRandom, type Random } from '../fixtures/cluster/random.js';
import { createStore, type Stored } from '../fixtures/cluster/store.js';
import { createWorkloadController, isGated, RESTARTED_AT } from './workloads.js';

const SEEDS = Number(process.env.JOBGATE_ROLLOUT_SEEDS ?? 40);
const STEPS = 18;
/** The tag of the image, and the migration's argument. */
const RELEASES = ['1a', '1b', '2a', '3a'];
const PAUSES_MS = [0, 50, 600, 600, 3000, 12_000];
/** A Job that cannot be replaced, and one that went or came meanwhile. */
const REFUSALS = [403, 404, 409, 422];

const releaseOf = (pod: Stored): string => pod.metadata.annotations.release;
const releaseOfJob = ({ spec: { template } }: Stored) =>
  template.spec.containers[0].image.at(-1) + template.spec.containers[0].args[0];

function migration(release: string, sender: string): Stored {
  const { manifest } = plainJob('migrate', { image: `shop:${release[0]}` });
  manifest.spec.template.spec.containers[0].args = [release[1]];
  if (sender === 'kubectl')
    manifest.metadata.annotations = { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(manifest) };
  return manifest;
}

async function play(random: Random, clock: Clock, { sender, kind }, tally) {
  const store = createStore(random);
  const [story, violations]: string[][] = [[], []];
  const note = (text: string) => void story.push(`${Date.now() % 1e6} ${text}`);
  const network = {
    store,
    clock,
    random,
    intercept: () => undefined,
    latencyMs: () => random.below(4),
    inFlight: new Set(),
  };
  const ignore = () => undefined;
  const cluster = createCluster(network, {
    note,
    onPodCreated: ignore,
    onPodStarted: ignore,
    onRejection: ignore,
    onUnreviewedDeletion: ignore,
  });
  const helm = createHelm(network, cluster);
  const resource = CONTEXT_RESOURCES[kind];
  const isBare = random.chance(0.5);
  const workload = () => store.get(resource.plural, NAMESPACE, 'app');
  const job = () => store.get('jobs', NAMESPACE, 'migrate');
  const pods = () => store.all('pods');

  const [migrated, started] = [new Set<string>(), new Set<string>()];
  /** Those whose `kubectl apply` failed at the Job, which jobgate cannot know of. Only their tag's run is promised. */
  const misapplied = new Set<string>();
  store.listeners.add(({ type, plural, object }) => {
    if (plural === 'jobs' && conditionOf(object, 'Complete')) migrated.add(releaseOfJob(object));
    if (plural !== 'pods' || type === 'DELETED' || isGated(object)) return;
    const release = releaseOf(object);
    note(`pod ${object.metadata.name} of ${release} starts`);
    const isPromised = (other: string) => other === release || (misapplied.has(release) && other[0] === release[0]);
    if (!started.has(release) && ![...migrated].some(isPromised))
      violations.push(`${release} started before its migration`);
    tally[started.has(release) ? 'again' : 'first']++;
    started.add(release);
  });
  const sync = createWorkloadController(store, cluster, kind, () => tally.refused++);
  let isOver = false;
  const controlling = (async () => {
    for (; !isOver; await clock.sleep(20 + random.below(300))) await sync();
  })();

  // The API server counts the changes of a spec.
  let generation = 0;
  store.listeners.add(
    ({ plural, object, actor }) =>
      void (plural === resource.plural && actor === 'user' && (object.metadata.generation = ++generation)),
  );

  async function deploy(release: string) {
    const annotations = { release, 'jobgate.dev/wait-for': isBare ? 'job/migrate' : `job/migrate@${release[0]}` };
    const template = {
      metadata: { labels: { 'jobgate.dev/wait': 'true' }, annotations },
      spec: { containers: [{ name: 'app', image: `shop:${release[0]}` }] },
    };
    const app = { apiVersion: 'apps/v1', kind, metadata: { name: 'app' }, spec: { replicas: 1, template } };
    const revision = sender === 'helm' && helm.begin({ objects: [app, migration(release, sender)] });
    note(`deploy ${release}`);
    if (revision) await cluster.replicas.reviewRelease('helm/shop');
    if (revision) await helm.send(revision, app);
    else cluster.write(workload() ? 'PATCH' : 'POST', resource, workload() && 'app', app);
    // Other objects come between the workload and the Job.
    await clock.sleep(random.below(1500));
    const applying = revision ? helm.carryOut(revision) : cluster.applyJob(migration(release, sender), sender);
    if (!(await tolerating(REFUSALS, applying)) && !revision) misapplied.add(release);
  }

  const finish = async (outcome) => {
    for (const running of cluster.pods.running()) await cluster.pods.finish(running, outcome);
  };
  const recover = () => [0, 1].forEach(cluster.replicas.start);
  const steps = {
    deploy: () => deploy(random.pick(RELEASES)),
    complete: () => finish('Complete'),
    fail: () => finish('Failed'),
    rollback: () => helm.history().length > 1 && tolerating(REFUSALS, helm.rollback()),
    restart: () =>
      workload() &&
      cluster.write('PATCH', resource, 'app', {
        spec: { template: { metadata: { annotations: { [RESTARTED_AT]: `${Date.now()}` } } } },
      }),
    evict: () => pods().length > 0 && cluster.write('DELETE', PODS, random.pick(pods()).metadata.name),
    cleanUp: () => cluster.deleteJob(job()).then(() => cluster.write('DELETE', JOB_RUNS)),
    outage: () => [0, 1].forEach(cluster.replicas.kill),
    crash: () => Object.assign(cluster.replicas.faultsOf(random.below(2)) ?? {}, { writesLeft: random.below(4) }),
    recover,
  };
  const choices = [
    ...Object.keys(steps),
    'deploy',
    'deploy',
    'deploy',
    'complete',
    'complete',
    'complete',
    'recover',
    'recover',
  ];

  recover();
  await clock.sleep(4000);
  for (let count = 0; count < STEPS; count++) {
    const step = random.pick(choices);
    note(step);
    await steps[step]();
    await clock.sleep(random.pick(PAUSES_MS));
  }

  note('the faults end');
  for (const index of [0, 1]) Object.assign(cluster.replicas.faultsOf(index) ?? {}, { writesLeft: Infinity });
  recover();
  await clock.sleep(40_000);
  await finish(random.pick(['Complete', 'Failed']));
  await clock.sleep(1000);
  const last = random.chance(0.5) && job() ? releaseOfJob(job()!) : random.pick(RELEASES);
  await deploy(last);
  const serving = () => pods().map((pod) => (isGated(pod) ? 'gated' : releaseOf(pod)));
  for (let second = 0; second < 30; second++) await finish('Complete').then(() => clock.sleep(1000));
  if (serving().join() !== last) violations.push(`after a good deploy of ${last}, the pods are [${serving()}]`);

  // What is running now must heal while jobgate is down.
  steps.outage();
  steps.evict();
  await clock.sleep(1000);
  if (serving().join() !== last) violations.push(`${last} did not heal during an outage`);
  isOver = true;
  await controlling;
  return violations.length > 0 ? [...violations, ...story].join('\n') : undefined;
}

test.for(['helm', 'kubectl'].flatMap((sender) => ['Deployment', 'StatefulSet'].map((kind) => ({ sender, kind }))))(
  'no pod of a $kind from $sender starts before its migration, and a good deploy leaves none gated',
  { timeout: 300_000 },
  async (options) => {
    const tally = { first: 0, again: 0, refused: 0 };
    for (let seed = 0; seed < SEEDS; seed++) {
      const random = createRandom(seed);
      const clock = installClock(random);
      const failure = await clock.drive(play(random, clock, options, tally)).finally(() => clock.restore());
      expect(failure, `seed ${seed}`).toBeUndefined();
    }
    for (const count of Object.values(tally)) expect(count).toBeGreaterThan(SEEDS);
  },
);
