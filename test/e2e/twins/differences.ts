/**
 * Every way in which an enforced namespace may differ from one without the label. The manual lists the same names.
 * Nothing here comes from src, so that a fault there cannot excuse itself.
 */
import { isDeepStrictEqual } from 'node:util';
import type { Json } from '../testbed/index.js';
import { comparable, type Half, type Mismatch, type Scene } from './compare.js';
import { endOf, isHeld, SHORT_TTL_SECONDS } from './side.js';
import { OK } from './steps.js';

const isAt = ({ path }: Mismatch, ...start: string[]) => start.every((key, index) => path[index] === key);
const isSameJob = ({ job, before }: Half) => Boolean(job) && job.metadata.uid === before?.metadata.uid;
const wasKept = ({ gated, expired }: Scene) => expired.has(gated.before?.metadata.uid);

/** What a Job does, as opposed to its name, its retries and the room that it takes. */
function workOf(job: Json) {
  const { template, completions, completionMode } = comparable(job).spec;
  const { tolerations, containers, ...pod } = template.spec;
  const { labels = {}, annotations } = template.metadata;
  return {
    labels: Object.entries(labels).filter(([key]) => !/(^|\/)(job-name|controller-uid)$/.test(key)),
    containers: containers.map(({ resources, ...container }: Json) => container),
    annotations,
    pod,
    completions,
    completionMode,
  };
}

export const DIFFERENCES = {
  /** Work that has been done in full starts no pod: the Job is refused, skipped, or left as it was. */
  duplicate(_: Mismatch, scene: Scene) {
    const { step, gated, plain, wholeRuns } = scene;
    if (!step || !plain.job || plain.answer.code !== OK || gated.podsStarted > 0) return false;
    if (!wholeRuns.some((run) => isDeepStrictEqual(workOf(run), workOf(plain.job)))) return false;
    const { code, message } = gated.answer;
    // A skipped Job has a TTL like any other.
    if (code === OK && !gated.job) return plain.job.spec.ttlSecondsAfterFinished <= SHORT_TTL_SECONDS;
    if (code === OK) return Boolean(endOf(gated.job)) && (isSameJob(gated) ? !isSameJob(plain) : !gated.pods.length);
    if (code === 403) return /duplicate/.test(message) && (!gated.job || isSameJob(gated));
    return (code === 422 || /already exists/.test(message)) && wasKept(scene) && isSameJob(gated);
  },

  /** A completed Job outlives its TTL, without its pods. A request that needs it to exist finds it. */
  kept(mismatch: Mismatch, scene: Scene) {
    const { gated, plain, expired } = scene;
    if (plain.job) return false;
    if (isAt(mismatch, 'code')) return plain.answer.code === 404 && wasKept(scene);
    const isKept = expired.has(gated.job?.metadata.uid) && endOf(gated.job) === 'Complete';
    return isAt(mismatch, 'exists') && isKept && gated.pods.length === 0;
  },

  /**
   * A manifest that a finished Job cannot take is accepted, and one that is applied to a failed Job runs it again. The
   * harness then holds the result to a fresh create.
   */
  replaced(_: Mismatch, scene: Scene) {
    const { step, gated, plain } = scene;
    if (!step?.afresh || gated.answer.code !== OK) return false;
    // A webhook cannot tell the same PUT, sent again, from the API server's own retry of the one that replaced the Job.
    const wasMadeByPut = gated.before?.metadata.annotations?.['jobgate.dev/stamp']?.includes('"replaces":""');
    if (wasMadeByPut && isSameJob(gated) && isDeepStrictEqual(gated.job.spec, gated.before.spec))
      return plain.answer.code === 422;
    if (!endOf(gated.before)) return false;
    if (endOf(gated.before) === 'Failed' && isSameJob(plain) && !isSameJob(gated)) return true;
    return plain.answer.code === 422 || (plain.answer.code === 404 && wasKept(scene) && !isSameJob(gated));
  },

  /** A Job that jobgate has yet to decide on shows parallelism 0. At rest, only one that would start no pod does. */
  held: (mismatch: Mismatch, { gated: { job } }: Scene) =>
    isAt(mismatch, 'spec', 'parallelism') &&
    mismatch.gated === 0 &&
    isHeld(job) &&
    job.metadata.annotations['jobgate.dev/held-parallelism'] === String(mismatch.plain),

  /** The Job has a label of its pod template's that its twin lacks. */
  'inherited-labels': (mismatch: Mismatch, { plain }: Scene) =>
    isAt(mismatch, 'metadata', 'labels') &&
    mismatch.plain === undefined &&
    mismatch.gated === comparable(plain.job).spec.template.metadata.labels?.[mismatch.path[2]!],

  /** The Job has Argo CD hook annotations that its twin lacks. */
  'argo-annotations': (mismatch: Mismatch) =>
    isAt(mismatch, 'metadata', 'annotations') &&
    mismatch.plain === undefined &&
    /^argocd\.argoproj\.io\/(hook|hook-delete-policy|sync-wave)$/.test(mismatch.path[2]!),

  /** The Job has no TTL, and so no field manager can conflict over it. */
  'ttl-removed': (mismatch: Mismatch, { gated, plain }: Scene) =>
    (isAt(mismatch, 'spec', 'ttlSecondsAfterFinished') && mismatch.gated === undefined) ||
    (gated.answer.code !== 409 && /with 1 conflict: .*\.spec\.ttlSecondsAfterFinished$/.test(plain.answer.message)),
};

export type Difference = keyof typeof DIFFERENCES;

export const differenceFor = (mismatch: Mismatch, scene: Scene) =>
  (Object.keys(DIFFERENCES) as Difference[]).find((name) => DIFFERENCES[name](mismatch, scene));
