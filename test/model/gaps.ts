/** The times for which jobgate cannot account, told from the faults themselves and not from what jobgate makes of them. */
import type { Clock } from '../fixtures/cluster/clock.js';
import type { Replicas } from '../fixtures/cluster/replicas.js';

/** Time for a replica that has no fault to list again and to write down what it has missed. */
const RECOVERY_MS = 4000;
const TICK_MS = 500;

export type Gaps = ReturnType<typeof createGaps>;

export function createGaps(clock: Clock, replicasOf: () => Replicas, leaderless: boolean) {
  /** The end of the last gap. Infinity while it lasts. */
  let untilMs = -Infinity;
  let troubledAtMs = -Infinity;

  /** Until when some running replica is hampered, or none is at work. */
  function troubledUntilMs() {
    const replicas = replicasOf();
    const atWork = replicas.onDuty().length >= (leaderless ? Math.max(replicas.running().length, 1) : 1);
    const ends = replicas.running().flatMap((index) => {
      const { flakyUntilMs, frozenUntilMs, slowUntilMs, stale } = replicas.faultsOf(index)!;
      return [flakyUntilMs, frozenUntilMs, slowUntilMs, ...Object.values(stale).map((one) => one?.untilMs ?? 0)];
    });
    return (troubledAtMs = Math.max(troubledAtMs, atWork ? 0 : Date.now(), ...ends));
  }

  const isCalm = () => Date.now() - troubledUntilMs() > RECOVERY_MS;

  function tick() {
    if (isCalm() && untilMs === Infinity) untilMs = Date.now();
    clock.after(TICK_MS, tick);
  }
  clock.after(0, tick);

  return {
    /** Every replica has had time to catch up since its last fault. */
    isCalm,
    /** A replica was started, or lost a watch. */
    onTrouble: () => void (troubledAtMs = Math.max(troubledAtMs, Date.now())),
    /** Jobs may have come and gone in a time of which the API server can tell jobgate nothing. */
    open: () => void ([untilMs, troubledAtMs] = [Infinity, Math.max(troubledAtMs, Date.now())]),
    /** Whether a gap has begun, and had not ended by this time. */
    reachesPast: (ms: number) => untilMs >= ms,
  };
}
