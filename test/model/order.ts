/** The oracle's part on order: queues, prerequisites and gated pods. */
import { conditionOf } from '../fixtures/cluster/jobs.js';
import type { Stored } from '../fixtures/cluster/store.js';
import type { Deploy, Life } from './history.js';
import { AWAITS, SENT_AT, WAIT_TIMEOUT_MS } from './manifests.js';
import type { Court } from './oracle.js';

/** Time for a replica that has no fault to notice that a prerequisite is ready. */
const NOTICE_MS = 6000;

const isGated = (pod: Stored) => pod.spec.schedulingGates?.length > 0;
const awaitedBy = ({ metadata }: Stored): string | undefined => metadata.annotations[AWAITS];
const ownerOf = ({ metadata }: Stored): string => metadata.ownerReferences[0].uid;

export function createOrder({ store, history, gaps, quiet, tally, violations }: Court) {
  const { now, msOf } = history;
  /** The ReplicaSets of which a pod is past the gate. */
  const letThrough = new Set<string>();
  /** By ReplicaSet, the revision whose pods name no version. */
  const rollouts = new Map<string, Deploy>();

  const hasCompleted = (work: string) => history.lives().some((run) => run.work === work && run.completed <= now());

  /** Whether a Job that has been complete for some time, or the record of a hook, shows the work to be done. */
  function isPlainlyDone(work: string) {
    const latest = history.lives().findLast((life) => life.work === work);
    if (!latest || msOf(Math.min(latest.completed, latest.skipped)) > Date.now() - NOTICE_MS) return false;
    if (latest.deploy && latest.deploy.installation !== history.installation()) return false;
    const isOnRecord = quiet && !latest.kind.ordinary && !history.requests.some((request) => request.work === work);
    return latest.deleted === Infinity || isOnRecord;
  }

  function judgeTurn(life: Life) {
    const queue = history.lives().filter((other) => other !== life && other.kind === life.kind);
    const sentAt = Number(life.job.metadata.annotations[SENT_AT]);
    // A Job that no replica reviewed starts at once, and holds back only those that come after it.
    const isRunning = (other: Life) => other.began < Infinity && (other.held || other.created < life.created);
    const ahead = queue.find((other) => other.ended === Infinity && (isRunning(other) || other.created <= sentAt));
    if (ahead) violations.push(`out of turn: ${life.name} began while ${ahead.name} had not ended`);
    if (queue.some(({ ended }) => ended > life.created && ended < Infinity)) tally.turns++;
  }

  function judgeTimeout(life: Life) {
    const isEarly = Date.now() - msOf(life.created) < WAIT_TIMEOUT_MS;
    if (isEarly || (quiet && isPlainlyDone(awaitedBy(life.job)!))) violations.push(`wrong timeout of ${life.name}`);
  }

  function judgeRelease(pod: Stored) {
    const [work, rollout] = [awaitedBy(pod)!, rollouts.get(ownerOf(pod))];
    // A bare reference means the last run again if the deploy ends without creating the Job.
    const sent = history.lives().findLast((life) => life.work === work && life.deploy === rollout);
    const hasLapsed =
      rollout &&
      (!quiet || (rollout.ended <= now() && !sent) || history.deploys().at(-1) !== rollout || sent?.deleted <= now());
    if (!letThrough.has(ownerOf(pod)) && !hasCompleted(work) && !hasLapsed)
      violations.push(`out of order: pod ${pod.metadata.name} was let go, though ${work} never completed`);
    letThrough.add(ownerOf(pod));
  }

  store.listeners.add(({ type, plural, object, actor }) => {
    if (actor !== 'jobgate' || type !== 'MODIFIED') return;
    if (plural === 'pods' && !isGated(object)) {
      tally.gates++;
      judgeRelease(object);
    }
    const life = plural === 'jobs' ? history.lifeOf(object.metadata.uid) : undefined;
    if (life?.ended === now() && conditionOf(object, 'FailureTarget')?.reason === 'WaitTimeout') judgeTimeout(life);
  });

  return {
    onRollout: (replicaSet: string, deploy: Deploy) => void rollouts.set(replicaSet, deploy),
    /** The webhook for pods fails open. */
    onAppPod(pod: Stored, isReviewed: boolean) {
      if (isGated(pod)) return;
      if (isReviewed) judgeRelease(pod);
      letThrough.add(ownerOf(pod));
    },
    /** Called before the Job's life shows the pod. */
    onPodCreated(life: Life) {
      if (!life.reviewed) return;
      if (life.kind.queued) judgeTurn(life);
      const work = awaitedBy(life.job);
      if (work && !hasCompleted(work))
        violations.push(`out of order: ${life.name} began, though ${work} never completed`);
      if (work) tally.waits++;
    },
    hasGatedPods: () => store.all('pods').some(isGated),
    /** The pods that must not be gated any more, once the faults are over. */
    unsettled: () =>
      store
        .all('pods')
        .filter((pod) => isGated(pod) && gaps.isCalm() && !rollouts.has(ownerOf(pod)) && isPlainlyDone(awaitedBy(pod)!))
        .map(({ metadata }) => `stuck: pod ${metadata.name}`),
  };
}
