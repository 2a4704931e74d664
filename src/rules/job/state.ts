import { completionsOf, timestamp, type Condition, type Job, type JobStatus } from './job.js';

/** The reasons of the conditions that jobgate writes. A Job that ends with one of them never ran. */
export const ENDING_REASONS = {
  skip: 'AlreadyCompleted',
  pass: 'PrerequisitesMet',
  reject: 'Duplicate',
  fail: 'WaitTimeout',
} as const;
export type Ending = keyof typeof ENDING_REASONS;

/** The reason with which jobgate fails a Job that stays stuck. Such a Job counts as an attempt. */
export const START_TIMEOUT = 'StartTimeout';

const conditionOf = (job: Job, ...types: string[]): Condition | undefined =>
  job.status?.conditions?.find(({ type, status }) => status === 'True' && types.includes(type));

export function outcomeOf(job: Job): 'Complete' | 'Failed' | undefined {
  return conditionOf(job, 'Complete', 'Failed')?.type as 'Complete' | 'Failed' | undefined;
}

export function finishedAtOf(job: Job): string | undefined {
  const condition = conditionOf(job, 'Complete', 'Failed');
  return condition && (job.status?.completionTime ?? condition.lastTransitionTime);
}

/** Finished, or bound to be: no pod will start. */
export function isDecided(job: Job): boolean {
  return conditionOf(job, 'Complete', 'Failed', 'FailureTarget', 'SuccessCriteriaMet') !== undefined;
}

/** The condition with which jobgate ended the Job, if it did. */
export function endingOf(job: Job): Condition | undefined {
  const condition = conditionOf(job, 'Complete', 'Failed', 'FailureTarget');
  return Object.values<unknown>(ENDING_REASONS).includes(condition?.reason) ? condition : undefined;
}

/** False for a Job that ended without doing any work. */
export function doesWork(job: Job): boolean {
  const status = job.status ?? {};
  const endedIdle = job.spec.parallelism === 0 && isDecided(job) && !status.succeeded && !status.failed;
  return endingOf(job) === undefined && job.spec.completions !== 0 && !endedIdle;
}

/** Takes the Job as its sender wrote it. */
export function isPaused(job: Job): boolean {
  return !isDecided(job) && (job.spec.suspend === true || job.spec.parallelism === 0);
}

/** The status that ends a held Job without a pod. */
export function endedStatus(job: Job, ending: Ending, message: string, nowMs: number): JobStatus {
  // The API server refuses a new start time, and a completion before the start, whatever this clock says.
  const startTime = job.status?.startTime ?? timestamp(nowMs);
  const now = timestamp(Math.max(nowMs, Date.parse(startTime)));
  const conditions = (...types: string[]): Condition[] => [
    ...(job.status?.conditions ?? []),
    ...types.map((type) => ({
      type,
      status: 'True',
      reason: ENDING_REASONS[ending],
      message,
      lastProbeTime: now,
      lastTransitionTime: now,
    })),
  ];
  if (ending === 'reject' || ending === 'fail') return { startTime, conditions: conditions('FailureTarget') };

  const succeeded = completionsOf(job) ?? 1;
  const indexes = succeeded > 1 ? `0-${succeeded - 1}` : '0';
  return {
    startTime,
    completionTime: now,
    succeeded,
    completedIndexes: job.spec.completionMode === 'Indexed' && succeeded > 0 ? indexes : undefined,
    conditions: conditions('SuccessCriteriaMet', 'Complete'),
  };
}

/** The Job controller then deletes the Job's pods, and adds `Failed`. */
export function timedOutStatus(job: Job, message: string, nowMs: number): JobStatus {
  const { startTime, conditions = [] } = endedStatus(job, 'fail', message, nowMs);
  return { startTime, conditions: conditions.with(-1, { ...conditions.at(-1)!, reason: START_TIMEOUT }) };
}
