/** What people and deployers do in a sequence: kubectl, Argo CD, and Helm or an operator. */
import { tolerating } from '../../src/cluster/client/api.js';
import { CONTEXT_RESOURCES } from '../../src/cluster/client/resources.js';
import type { Cluster } from '../fixtures/cluster/cluster.js';
import type { Network } from '../fixtures/cluster/connection.js';
import { createHelm, type Revision } from '../fixtures/cluster/helm.js';
import { isFinished, NAMESPACE } from '../fixtures/cluster/jobs.js';
import type { Stored } from '../fixtures/cluster/store.js';
import type { Deploy, History } from './history.js';
import * as manifests from './manifests.js';
import { jobManifest, kindNamed, kindOf, podManifest, waitingFor, type KindName } from './manifests.js';
import type { Send, Sequence } from './steps.js';

export interface Onlooker {
  /** Called as a Job is about to be created or updated. */
  onSending(job: Stored, deploy?: Deploy): void;
  onRollout(replicaSet: string, deploy: Deploy): void;
  onAppPod(pod: Stored, isReviewed: boolean): void;
}

/** A duplicate, a Job that went or came meanwhile, and a Job that cannot be replaced. */
const REFUSALS = [403, 404, 409, 422];
const POLL_MS = 20;
/** How long a sender waits for Helm before it does without its deploy. */
const PATIENCE_MS = 6000;

export function createSenders(
  network: Omit<Network, 'serve'>,
  cluster: Cluster,
  history: History,
  onlooker: Onlooker,
  { operator, chart: kinds = [] }: Sequence,
) {
  const { store, clock } = network;
  const sender = operator ? 'helm-operator' : 'helm';
  const chart = new Map(kinds.map((kind) => [kind, jobManifest(kind, { version: 1 })]));
  let values = {};
  /** Helm's operation, and what an operator does after it has failed. */
  let working = 0;
  const failures: unknown[] = [];

  const helm = createHelm(network, cluster, {
    onRevision: history.onRevision,
    aroundJob(job, revision, request) {
      history.onSentBy(kindOf(job), revision);
      onlooker.onSending(job, history.deployOf(revision));
      return request();
    },
  });

  async function waitFor(condition: () => boolean) {
    for (const untilMs = Date.now() + PATIENCE_MS; !condition() && Date.now() < untilMs;) await clock.sleep(POLL_MS);
    return condition();
  }
  const isResting = () => helm.isWaiting() || (working === 0 && !helm.isBusy()) || (!operator && !helm.isBusy());

  /** Ends the pods of hooks until Helm is done. */
  async function seeThrough() {
    while ((await waitFor(isResting)) && helm.isBusy()) {
      const hook = () => cluster.pods.running().find((job) => kindOf(job).sender === 'helm' && !kindOf(job).ordinary);
      if (!(await waitFor(() => hook() !== undefined || !helm.isBusy()))) break;
      if (hook()) await cluster.pods.finish(hook()!, 'Complete');
      await clock.sleep(POLL_MS);
    }
  }

  /** A person interrupts a Helm that waits for a hook. An operator does one thing at a time. */
  async function operate(operation: () => Promise<unknown>) {
    if (operator) await seeThrough();
    if (!(await waitFor(isResting)) || (operator && working > 0)) return;
    working++;
    operation()
      .catch((error) => failures.push(error))
      .finally(() => working--);
    await waitFor(isResting);
  }

  async function carryOut(revision: Revision, noHooks?: boolean) {
    const before = helm.history().findLast(({ status }) => status === 'deployed');
    const succeeded = await tolerating(REFUSALS, helm.carryOut(revision, { noHooks }));
    if (operator && !succeeded)
      await tolerating(REFUSALS, before ? helm.rollback(before.number, sender) : helm.uninstall());
  }

  async function createPod(annotations: object, replicaSet: string) {
    const { pod, isReviewed } = await cluster.createPod(podManifest(annotations, replicaSet));
    onlooker.onAppPod(pod, isReviewed);
  }

  function upgrade(step: Send) {
    return operate(async () => {
      chart.set(step.kind, jobManifest(step.kind, step));
      if (step.values !== undefined) values = { colour: step.values };
      const revision = helm.begin({ objects: [...chart.values()], values, sender });
      if (step.rollout) {
        // Helm creates Deployments before Jobs.
        const replicaSet = `r${history.now()}`;
        onlooker.onRollout(replicaSet, history.deployOf(revision));
        await createPod(waitingFor(step.kind, step.version, true), replicaSet);
        await clock.sleep(100);
      }
      await carryOut(revision, step.noHooks && !operator);
    });
  }

  async function create(body: Stored) {
    const { sender: manager, ordinary, applied } = kindOf(body);
    const old = store.get('jobs', NAMESPACE, body.metadata.name);
    onlooker.onSending(body);
    if (ordinary || applied) return tolerating(REFUSALS, cluster.applyJob(body, manager));
    if (old && isFinished(old)) await cluster.deleteJob(old);
    return tolerating(REFUSALS, cluster.createJob(body, manager));
  }

  return {
    seeThrough,
    isBusy() {
      if (failures.length > 0) throw failures[0];
      return helm.isBusy();
    },
    send(step: Send) {
      const kind = kindNamed(step.kind);
      if (kind.sender === 'helm') return upgrade(step);
      return create(jobManifest(step.kind, step, kind.queued ? { [manifests.SENT_AT]: String(history.now()) } : {}));
    },
    sendWaiter(kind: KindName, version: number) {
      const timeout = { 'jobgate.dev/wait-timeout': `${manifests.WAIT_TIMEOUT_MS / 1000}s` };
      return create(jobManifest('waiter', { version }, { ...waitingFor(kind, version), ...timeout }));
    },
    scaleUp: (kind: KindName, version: number) => createPod(waitingFor(kind, version), `${kind}-${version}`),
    /** `back` counts revisions from the last. An operator rolls back only after a failure. */
    rollback: (back: number) =>
      operate(async () => {
        const target = operator ? undefined : (helm.history().at(-1 - back) ?? helm.history()[0]);
        if (target) await tolerating(REFUSALS, helm.rollback(target.number));
      }),
    /** The next deploy installs anew. */
    async uninstall(keepHistory: boolean) {
      await operate(() => helm.uninstall({ keepHistory: keepHistory && !operator }));
      for (const job of store.all('jobs')) if (kindOf(job).sender === 'argocd-controller') await cluster.deleteJob(job);
      cluster.recreate(CONTEXT_RESOURCES.Service, manifests.WITNESS.metadata.name);
    },
  };
}
