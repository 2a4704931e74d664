/** May this Job or pod start? */
import type { Observation, Waiting } from '../facts/observation.js';
import type { Plan } from '../plan/plan.js';
import type { Prerequisite } from '../plan/setting-values.js';
import type { GateRemoval, Judgement, PodVerdict } from '../verdict/verdict.js';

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

export interface PodFacts {
  isEnforced: boolean;
  prerequisites: readonly Prerequisite[];
  /** Another pod of its controller and revision has started. */
  hasSiblingPastGate: boolean;
}

/** A reason for a pod to start whatever its prerequisites are doing, so that they need not be read. */
export function podStartsRegardless({
  isEnforced,
  prerequisites,
  hasSiblingPastGate,
}: PodFacts): GateRemoval | undefined {
  if (!isEnforced) return 'mode';
  if (prerequisites.length === 0) return 'unasked';
  return hasSiblingPastGate ? 'sibling' : undefined;
}

export function podWaits({ missing, cycle }: Waiting): PodVerdict {
  return missing.length === 0 ? { outcome: 'start', cause: 'ready' } : { outcome: 'wait', missing, cycle };
}
