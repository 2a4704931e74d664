/** What one JobRun stands for, over all the times that its version was sent. */
import { deployerOf } from '../deployers/deployers.js';
import type { JobRun, RunCounts } from './job-run.js';

export interface Totals extends RunCounts {
  skipped: number;
  rejected: number;
  wouldSkip: number;
  wouldReject: number;
  couldSkip: number;
  secondsSaved: number;
}

/** 0 unless it completed. */
export function durationSecondsOf({ spec: { outcome, startedAt, finishedAt = startedAt } }: JobRun): number {
  const completed = outcome === 'Complete' || outcome === 'Forgotten';
  return completed ? Math.max(0, Math.round((Date.parse(finishedAt) - Date.parse(startedAt)) / 1000)) : 0;
}

/** A JobRun from before these counters has only its last few attempts to go by. */
function earlierCountsOf({ spec: { earlier, earlierAttempts = [] } }: JobRun): RunCounts {
  const failed = earlierAttempts.filter(({ outcome }) => outcome === 'Failed').length;
  return earlier ?? { ran: earlierAttempts.length, failed };
}

export function runCountsOf(run: JobRun): RunCounts {
  const { ran, failed } = earlierCountsOf(run);
  // Work that `mark-done` recorded had no Job.
  return { ran: ran + Number(run.spec.cause !== 'MarkedDone'), failed: failed + Number(run.spec.outcome === 'Failed') };
}

/** Where a JobRun does not tell a skip from a rejection, its sender's default is taken to have held. */
export function totalsOf(run: JobRun): Totals {
  const { stopped, audited, couldSkip = 0, ...stored } = run.spec.duplicates;
  const rejects = deployerOf(run.spec).onDuplicate === 'reject';
  const { rejected = rejects ? stopped : 0, wouldReject = rejects ? audited : 0 } = stored;
  const { secondsSaved = stopped * durationSecondsOf(run) } = stored;
  const [skipped, wouldSkip] = [stopped - rejected, audited - wouldReject];
  return { ...runCountsOf(run), skipped, rejected, wouldSkip, wouldReject, couldSkip, secondsSaved };
}
