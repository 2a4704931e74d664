/** May this Job or pod start? */
import type { Observation, Waiting } from '../facts/observation.js';
import type { Plan } from '../plan/plan.js';
import type { WaitingPod } from '../pods/pod.js';
import type { GateRemoval, Judgement, PodVerdict } from '../verdict/verdict.js';
import { arrivalEndsMs } from './completed.js';
import type { Currency } from './let-through.js';

/** Creation times are cut to the second, so a timeout counted from one would fire up to a second early. */
const TRUNCATION_MS = 1000;

/** Undefined if nothing stands before the Job. */
export function jobWaits(
  { sent, settings }: Plan,
  { missing, cycle, ahead, nowMs }: Observation,
): Judgement | undefined {
  if (missing.length === 0)
    return ahead && settings.run !== 'never' ? { outcome: 'wait', cause: 'Queued', rival: ahead } : undefined;
  // The Job controller sets the start time anew a moment after a suspended Job is resumed.
  const resuming = sent.status?.conditions?.some(({ type, status }) => type === 'Suspended' && status === 'True');
  const since = resuming ? undefined : (sent.status?.startTime ?? sent.metadata.creationTimestamp);
  const { text, ms } = settings['wait-timeout'];
  const untilMs = (since ? Date.parse(since) : nowMs) + ms + TRUNCATION_MS;
  if (nowMs < untilMs) return { outcome: 'wait', cause: cycle ? 'Cycle' : 'Prerequisites', missing, untilMs, cycle };
  return { outcome: 'fail', cause: 'WaitTimeout', missing, timeout: text };
}

/** A reason for a pod to start whatever its prerequisites are doing, so that they need not be read. */
export function podStartsRegardless({ prerequisites }: WaitingPod, isEnforced: boolean): GateRemoval | undefined {
  if (!isEnforced) return 'mode';
  return prerequisites.length === 0 ? 'unasked' : undefined;
}

export interface PodFacts extends Waiting {
  currency: Currency;
  /** Its controller would not remove it for being outdated. */
  isKept: boolean;
  nowMs: number;
}

/** An outdated pod never starts: the run that has completed may be that of the revision after it. */
export function podWaits(pod: WaitingPod, { missing, cycle, currency, isKept, nowMs }: PodFacts): PodVerdict {
  if (currency === 'outdated' && isKept) return { outcome: 'delete' };
  if (missing.length === 0)
    return currency === 'current' ? { outcome: 'start', cause: 'ready' } : { outcome: 'wait', missing };
  const changesWithTime = missing.some(
    ({ kind, state }) =>
      state === 'MayBeSent' || (kind === 'job' && state === 'NotFound' && nowMs < arrivalEndsMs(pod)),
  );
  return { outcome: 'wait', missing, cycle, untilMs: changesWithTime ? arrivalEndsMs(pod) : undefined };
}
