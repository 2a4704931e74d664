import { hash } from 'node:crypto';
import { deployerOf } from '../deployers/deployers.js';
import { parseImage, repositoryOf } from '../job/image.js';
import { podLabelsOf, type Job, type KubeObject, type Metadata, type StringMap } from '../job/job.js';
import { clip } from '../job/text.js';
import { roleOf, type StoredOrigin } from '../plan/kinds.js';
import type { Plan } from '../plan/plan.js';
import type { Attempt, Failure } from './attempts.js';
import type { RunContext } from './context.js';

/** `Forgotten`: it completed, and its Job was then deleted. It counts for nothing, and only earlier releases wrote it. */
export type Outcome = Attempt['outcome'] | 'Forgotten';

export interface JobIdentity {
  name: string;
  uid: string;
}

export interface Duplicates {
  /** Skipped or rejected. */
  stopped: number;
  /** Ran in audit mode, and would have been stopped. */
  audited: number;
  /** Of `stopped`, and of `audited`, the rejections. */
  rejected?: number;
  wouldReject?: number;
  /** Ran in audit mode as an Argo CD hook, and would have been skipped with `run: on-change`. */
  couldSkip?: number;
  /** For each one that was stopped, how long the run had taken that it matched. */
  secondsSaved?: number;
  /** Of the last one. */
  ground?: string;
  lastAt?: string;
  lastStoppedAt?: string;
  /** How many came in the hour that began at `burstSince`. */
  burst?: number;
  burstSince?: string;
  /** The UID of the Job that was counted last, so that a retry does not count it again. */
  lastJob?: string;
}

export interface RunCounts {
  ran: number;
  failed: number;
}

/** Documented field by field in the CRD. It is all in `spec`, because backup tools leave `status` out. */
export interface RunSpec extends StoredOrigin {
  recipe: number;
  series: string;
  versionHash: string;
  version: string;
  job: JobIdentity;
  outcome: Outcome;
  startedAt: string;
  finishedAt?: string;
  finishedVersion?: string;
  sequence: number;
  superseded: boolean;
  undoneBy?: string;
  undoneOn?: 'SyncFail';
  completions?: number;
  partial?: boolean;
  recordedLate?: boolean;
  rerunRequested?: boolean;
  evicted?: string[];
  forgetWith?: JobIdentity;
  keptFor?: string;
  replacedAt?: string;
  cause?: string;
  reason: string;
  failure?: Failure;
  earlierAttempts?: Attempt[];
  /** Counts every earlier attempt, where `earlierAttempts` keeps only the last few. */
  earlier?: RunCounts;
  rerunTokens?: string[];
  release?: string;
  recordedBy?: string;
  versions?: string[];
  images?: string[];
  policies?: string[];
  context?: RunContext;
  parts?: StringMap;
  duplicates: Duplicates;
}

export interface JobRun extends KubeObject {
  metadata: Metadata & { name: string; namespace: string };
  spec: RunSpec;
}

const VERSION_LABEL = 'app.kubernetes.io/version';

export const seriesId = (series: string): string => hash('sha256', series).slice(0, 20);

/** FROZEN. Being deterministic is what lets the API server arbitrate between two claims. */
export function runName(series: string, versionHash: string): string {
  const slug = series
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 40)
    .replace(/^-|-$/g, '');
  return `${slug || 'job'}-${hash('sha256', JSON.stringify([series, versionHash])).slice(0, 16)}`;
}

/** For people to read. Nothing is decided from it. */
export function versionLabel({ sent, settings }: Plan): string {
  const image = sent.spec.template.spec?.containers?.[0]?.image ?? '';
  const label = (key: string): string | undefined => sent.metadata.labels?.[key] ?? podLabelsOf(sent)[key];
  const fromImage = parseImage(image).tag ?? image.split('@')[1]?.slice(0, 19) ?? 'latest';
  return clip(settings.version ?? label(VERSION_LABEL) ?? fromImage, 128);
}

/** As far as the Job itself shows it. A hook only hints at its release. */
export function likelyReleaseOf({ sent, origin }: Plan): string | undefined {
  const { releases } = deployerOf(origin);
  return releases?.of(sent, 'Job') ?? releases?.hint?.(sent);
}

export const identityOf = ({ metadata }: Job): JobIdentity => ({ name: metadata.name ?? '', uid: metadata.uid ?? '' });

/** Deleting a deployer's finished ordinary Job is how people run one again, unless they chose `run` themselves. */
export function forgetWithOf({ sent, origin, sources }: Plan): JobIdentity | undefined {
  const kept = roleOf(origin) === 'resource' && !sent.metadata.generateName && !deployerOf(origin).recreates?.(sent);
  return kept && !sources.run ? identityOf(sent) : undefined;
}

/** Oldest first. The last is the run itself. */
export function attemptsOf({ spec }: JobRun): Attempt[] {
  const { job, cause, reason, startedAt, finishedAt, failure, earlierAttempts = [] } = spec;
  const outcome = spec.outcome === 'Forgotten' ? 'Complete' : spec.outcome;
  return [...earlierAttempts, { job: job.name, cause, reason, startedAt, finishedAt, outcome, failure }];
}

/** A chart's value for the tag often holds the digest too, as in `1.0@sha256:…`. */
function namesOfImage(image: string): (string | undefined)[] {
  const [{ tag }, digest] = [parseImage(image), image.split('@')[1]];
  return digest ? [tag, tag ? `${tag}@${digest}` : digest] : [tag ?? 'latest'];
}

/** The version of a Job with `jobImages` that has the image of one who waits for it, if they share a repository. */
export function versionWithImage(images: readonly string[], jobImages: readonly string[]): string | undefined {
  const ownLike = (other: string): string[] => images.filter((image) => repositoryOf(image) === repositoryOf(other));
  // Only the Job's first shared repository counts: a sidecar that both have stays the same from version to version.
  const twin = jobImages.find((other) => ownLike(other).length > 0);
  if (twin === undefined) return undefined;
  const own = ownLike(twin).find((image) => jobImages.includes(image)) ?? ownLike(twin)[0]!;
  // A webhook may pin the images of pods to digests, and leave those of Jobs alone.
  return namesOfImage(own).at(twin.includes('@') ? -1 : 0);
}

/** Every name for the Job's version that `wait-for` accepts. */
export function versionsOf({ sent, settings }: Plan): string[] {
  const label = sent.metadata.labels?.[VERSION_LABEL] ?? podLabelsOf(sent)[VERSION_LABEL];
  const tags = (sent.spec.template.spec?.containers ?? []).flatMap(({ image = '' }) => namesOfImage(image));
  return [settings.version, label, ...tags].filter(
    (version): version is string => Boolean(version) && version!.length <= 253,
  );
}

export function latestOf(runs: readonly JobRun[]): JobRun | undefined {
  return runs.toSorted((a, b) => b.spec.sequence - a.spec.sequence)[0];
}

export const HOUR_MS = 3_600_000;
/** More deploys of one version in an hour than people make. */
export const LOOP_THRESHOLD = 10;

/** When a duplicate was last skipped or rejected. A record may have only `lastAt`, which audit mode sets too. */
export function lastStoppedAt({ spec: { duplicates } }: JobRun): string | undefined {
  return duplicates.lastStoppedAt ?? (duplicates.audited === 0 ? duplicates.lastAt : undefined);
}

/** Until when the series counts as looping. 0 if it does not. */
export function loopingUntilMs({ spec: { duplicates } }: JobRun): number {
  return (duplicates.burst ?? 0) >= LOOP_THRESHOLD ? Date.parse(duplicates.burstSince ?? '') + HOUR_MS : 0;
}

export const LOOP_WARNING =
  `this Job was created again ${LOOP_THRESHOLD} times or more within an hour: its deployer is looping, probably because ` +
  'the chart renders differently each time. Render it twice and compare';

/** When the record last ran or matched. */
export function lastUsedMs({ spec }: JobRun): number {
  return Math.max(
    ...[spec.startedAt, spec.finishedAt, spec.duplicates.lastAt].map((time) => (time ? Date.parse(time) : 0)),
  );
}
