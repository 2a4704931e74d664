import { deployerOf } from '../../rules/deployers/deployers.js';
import type { Job } from '../../rules/job/job.js';
import { finishedAtOf } from '../../rules/job/state.js';
import { expiryOf } from '../../rules/plan/expiry.js';
import { readStamp } from '../../rules/plan/stamp.js';
import type { Attempt } from '../../rules/runs/attempts.js';
import { attemptsOf, type JobRun, type RunSpec } from '../../rules/runs/job-run.js';

/** A run as `-o json` prints it. Scripts read these names. */
export interface RunSummary extends Pick<RunSpec, 'series' | 'version' | 'outcome' | 'startedAt' | 'finishedAt'> {
  namespace: string;
  /** Of the JobRun. */
  name: string;
  hash: string;
  job: string;
  reason: string;
  saved: number;
  wouldSave: number;
  /** Oldest first. The last is the run itself. */
  attempts: Attempt[];
  recordedBy?: string;
}

/** How long a reconciler is taken to need to send a missing Job again. Argo CD's self-heal backs off to this. */
const RESEND_MS = 300_000;

/**
 * About how often a reconciler would have run this Job again, had jobgate not kept it past its TTL. Nothing is sent
 * while it is kept, so there is nothing to count.
 */
export function runsSparedBy(job: Job, { spec }: JobRun, nowMs: number): number {
  const [expiry, stamp] = [expiryOf(job), readStamp(job)];
  if (!stamp || expiry?.job !== 'keep' || nowMs < expiry.goneMs || !deployerOf(stamp).reconciles(job)) return 0;
  const ttlMs = expiry.goneMs - Date.parse(finishedAtOf(job) ?? '');
  const workMs = Date.parse(spec.finishedAt ?? spec.startedAt) - Date.parse(spec.startedAt);
  return 1 + Math.floor((nowMs - expiry.goneMs) / (RESEND_MS + Math.max(workMs, 0) + ttlMs));
}

export function summaryOf(run: JobRun): RunSummary {
  const [{ namespace, name }, { spec }] = [run.metadata, run];
  const { series, version, versionHash: hash, job, outcome, startedAt, finishedAt, reason, duplicates } = spec;
  const counts = { saved: duplicates.stopped, wouldSave: duplicates.audited };
  return {
    namespace,
    name,
    series,
    version,
    hash,
    job: job.name,
    outcome,
    startedAt,
    finishedAt,
    reason,
    ...counts,
    attempts: attemptsOf(run),
    recordedBy: spec.recordedBy,
  };
}
