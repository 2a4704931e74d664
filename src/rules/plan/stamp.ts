import { z } from 'zod';
import type { Sender } from '../deployers/deployers.js';
import { podLabelsOf, without, type Job, type KubeObject } from '../job/job.js';
import {
  ARGO_ANNOTATIONS,
  GENERATED_LABELS,
  HELD_PARALLELISM_ANNOTATION,
  MARK_ANNOTATIONS,
  MARK_LABELS,
  MAX_ANNOTATION_BYTES,
  RECORD_ANNOTATION,
  STAMP_ANNOTATION,
} from '../job/names.js';
import { KINDS, originFrom, storedOrigin, type Origin } from './kinds.js';

/** What jobgate decided about the Job, and changed in it. Stored as JSON; fields may be added, never changed. */
const STAMP = z.object({
  v: z.literal(1),
  row: z.literal(Object.values(KINDS).map(({ row }): number => row)),
  // Any text, since a later release may know more senders.
  sender: z.custom<Sender>((value) => typeof value === 'string'),
  stem: z.string().optional(),
  /** The keys that jobgate added. */
  labels: z.array(z.string()),
  annotations: z.array(z.enum(ARGO_ANNOTATIONS)),
  /** The `ttlSecondsAfterFinished` that jobgate took off. */
  ttlSeconds: z.int().nonnegative().optional(),
  /** The Job came without labels, so it is owed the ones that the API server generates. */
  bare: z.boolean().optional(),
  /** The `completions` that a held Indexed Job was scaled to. Kubernetes changes it only along with `parallelism`. */
  completions: z.int().nonnegative().optional(),
  /** The resource version of the Job that this one replaced. Empty if the update named none. */
  replaces: z.string().optional(),
  /** For a Job that jobgate created: a digest of the caller whose update must confirm it before it may start. */
  awaits: z.string().optional(),
  /** When a Job that queues was admitted. Creation times are too coarse to order by. */
  queuedAtMs: z.number().optional(),
  /** The cause of the last verdict that kept the Job held, or let it go unrecorded. */
  hold: z.string().optional(),
});
export type Stamp = z.infer<typeof STAMP>;

export const newStamp = (origin: Origin): Stamp => ({
  v: 1,
  ...storedOrigin(origin),
  stem: origin.stem,
  labels: [],
  annotations: [],
});

export function readStamp({ metadata }: KubeObject): Stamp | undefined {
  const text = metadata.annotations?.[STAMP_ANNOTATION];
  if (text === undefined) return undefined;
  try {
    const value: unknown = JSON.parse(text);
    // The value itself, whose order of keys and unknown fields must survive being written back.
    return STAMP.safeParse(value).success ? (value as Stamp) : undefined;
  } catch {
    return undefined;
  }
}

export function stampedOrigin(job: KubeObject): Origin | undefined {
  const stamp = readStamp(job);
  return stamp && { ...originFrom(stamp), ...(stamp.stem && { stem: stamp.stem }) };
}

/** The parallelism to restore, if the Job is held. A Job that someone released by hand is not, whatever its marks say. */
export function heldParallelismOf(job: Job): number | undefined {
  const text = job.metadata.annotations?.[HELD_PARALLELISM_ANNOTATION];
  if (text === undefined || job.spec.parallelism !== 0) return undefined;
  return /^\d{1,9}$/.test(text) ? Number(text) : 1;
}

export const isHeld = (job: Job): boolean => heldParallelismOf(job) !== undefined;

export const recordMark = (job: KubeObject, runName: string): string => `${job.metadata.uid}/${runName}`;

/** The JobRun that this Job made or matched; `''` if it was settled without one; undefined if not yet settled. */
export function recordNameOf(job: KubeObject): string | undefined {
  const prefix = recordMark(job, '');
  const mark = job.metadata.annotations?.[RECORD_ANNOTATION];
  return mark?.startsWith(prefix) ? mark.slice(prefix.length) : undefined;
}

function hasMarks({ metadata: { labels = {}, annotations = {} } }: Job): boolean {
  return MARK_LABELS.some((key) => key in labels) || MARK_ANNOTATIONS.some((key) => key in annotations);
}

/** A forged stamp must not take off a label that another webhook put on. */
function mayHaveAdded(job: Job, key: string): boolean {
  return GENERATED_LABELS.includes(key) || job.metadata.labels?.[key] === podLabelsOf(job)[key];
}

/**
 * The Job with every change of jobgate's undone. Everything is decided from this, so a second invocation, a copy of
 * an admitted Job and a forged mark all come to the same result as the original manifest.
 */
export function asSent<T extends Job>(job: T): T {
  if (!hasMarks(job)) return job;
  const stamp = readStamp(job);
  const added = stamp?.labels.filter((key) => mayHaveAdded(job, key)) ?? [];
  const labels = without(job.metadata.labels, [...MARK_LABELS, ...added]);
  const annotations = without(job.metadata.annotations, [...MARK_ANNOTATIONS, ...(stamp?.annotations ?? [])]);
  const spec = { ...job.spec };
  if (isHeld(job)) spec.parallelism = heldParallelismOf(job);
  if (isHeld(job) && stamp?.completions !== undefined) spec.completions = stamp.completions;
  if (stamp?.ttlSeconds !== undefined) spec.ttlSecondsAfterFinished ??= stamp.ttlSeconds;
  return { ...job, metadata: { ...job.metadata, labels, annotations }, spec };
}

/** For the stamp, the record and the longest reason. */
const MARK_BYTES = 4096;

export function hasRoomForMarks({ metadata }: Job): boolean {
  const bytes = Object.entries(metadata.annotations ?? {}).reduce(
    (sum, [key, value]) => sum + key.length + Buffer.byteLength(value ?? ''),
    0,
  );
  return bytes + MARK_BYTES <= MAX_ANNOTATION_BYTES;
}
