/** Tells what the controller did to a Job: the Event, the log line and the metric. */
import { hasStatus } from '../cluster/client/api.js';
import type { EventReason } from '../cluster/client/events.js';
import { JOBS } from '../cluster/client/resources.js';
import type { StoredJob } from '../rules/job/job.js';
import type { Mode } from '../rules/job/names.js';
import type { Plan } from '../rules/plan/plan.js';
import { say } from '../rules/verdict/say.js';
import type { Judgement, LetGo } from '../rules/verdict/verdict.js';
import { messageOf } from '../runtime/errors.js';
import type { ControllerDeps } from './deps.js';

const EVENTS: Record<Judgement['outcome'], Record<Mode, EventReason>> = {
  run: { enforce: 'Released', audit: 'WouldRun' },
  skip: { enforce: 'Skipped', audit: 'WouldSkip' },
  reject: { enforce: 'Rejected', audit: 'WouldReject' },
  wait: { enforce: 'Waiting', audit: 'WouldWait' },
  pass: { enforce: 'Passed', audit: 'WouldPass' },
  fail: { enforce: 'WaitTimeout', audit: 'WouldFail' },
};

export function eventFor({ outcome, cause }: Judgement | LetGo, mode: Mode): EventReason {
  if (cause === 'Cycle') return 'WaitCycle';
  return mode === 'enforce' && (cause === 'NoWitness' || cause === 'NoRecord' || cause === 'Unchecked')
    ? cause
    : EVENTS[outcome][mode];
}

export function emit(deps: ControllerDeps, job: StoredJob, event: EventReason, message: string): void {
  if (event === 'Unchecked') deps.metrics.uncheckedJobs.inc();
  deps.events.emit(JOBS, job, event, message);
}

/** Called by the one replica whose write won, so each verdict on a held Job is told once. */
export function announce(
  deps: ControllerDeps,
  { job, plan }: { job: StoredJob; plan: Plan },
  verdict: Judgement | LetGo,
  words = say(verdict, plan),
): void {
  deps.report({ stage: 'controller', mode: 'enforce', namespace: job.metadata.namespace, plan, verdict, words });
  emit(deps, job, eventFor(verdict, 'enforce'), words);
}

/** Losing a compare-and-swap to another replica is no fault: it is how they share the work. */
export function reportFailure(deps: ControllerDeps, subject: object, error: unknown): void {
  const lost = hasStatus(error, 409);
  if (!lost) deps.metrics.reconcileErrors.inc();
  deps.log[lost ? 'debug' : 'warn']({ ...subject, cause: messageOf(error) }, 'will retry');
}
