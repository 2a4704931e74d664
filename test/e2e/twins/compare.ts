/** Finds every way in which one Job differs between the two namespaces, allowed or not. */
import { isDeepStrictEqual } from 'node:util';
import type { Json } from '../testbed/index.js';
import { endOf, type View } from './side.js';
import type { Answer, Step } from './steps.js';

export interface Half extends View {
  answer: Answer;
  /** The Job as it was before the step. */
  before?: Json;
  podsStarted: number;
}

/** One Job's name after one step. `gated` is the enforced namespace, and `plain` its twin. */
export interface Scene {
  name: string;
  /** Undefined if the step was about another Job. */
  step?: Step;
  gated: Half;
  plain: Half;
  /** The Jobs that have done all their work in both namespaces. */
  wholeRuns: Json[];
  /** The UIDs of the gated Jobs whose twins Kubernetes has deleted for their TTL. */
  expired: Set<string>;
}

export interface Mismatch {
  path: string[];
  gated: unknown;
  plain: unknown;
}

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const MARKS = ['version-hash', 'held', 'ttl-guard', 'stamp', 'held-parallelism', 'reason', 'record'];

const unmarked = (map: object = {}) =>
  Object.fromEntries(Object.entries(map).filter(([key]) => !MARKS.some((mark) => key === `jobgate.dev/${mark}`)));

/** The stored Job, less jobgate's marks and whatever no two objects share. */
export function comparable(job: Json): Json {
  const { uid, namespace, labels, annotations, finalizers, ownerReferences } = job.metadata;
  const owners = ownerReferences?.map(({ uid, ...owner }: Json) => owner);
  const metadata = { labels: unmarked(labels), annotations: unmarked(annotations), finalizers, owners };
  // jobgate marks a failed Job with a space after its last manifest.
  if (metadata.annotations[LAST_APPLIED])
    metadata.annotations[LAST_APPLIED] = metadata.annotations[LAST_APPLIED].replace(/ $/, '');
  const text = JSON.stringify({ metadata, spec: job.spec, end: endOf(job) });
  return JSON.parse(text.replaceAll(uid, 'UID').replaceAll(namespace, 'NAMESPACE'));
}

function differing(gated: Json, plain: Json, path: string[] = []): Mismatch[] {
  if (isDeepStrictEqual(gated, plain)) return [];
  if (!(gated instanceof Object && plain instanceof Object)) return [{ path, gated, plain }];
  return Object.keys({ ...gated, ...plain }).flatMap((key) => differing(gated[key], plain[key], [...path, key]));
}

export function mismatchesOf({ gated, plain }: Scene) {
  const facts = ({ answer, job, podsStarted }: Half) => ({
    code: answer.code,
    podsStarted,
    exists: Boolean(job),
    ...(gated.job && plain.job && comparable(job)),
  });
  return differing(facts(gated), facts(plain));
}
