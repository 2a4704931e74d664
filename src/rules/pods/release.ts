/** Why a pod's gate comes off, in the words of its Event. */
export const RELEASES = {
  ready: 'released: its prerequisites are ready',
  sibling: 'released: another pod of its controller is past the gate',
  unasked: 'released: it no longer asks to wait',
  mode: 'released: the namespace is not in enforce mode',
} as const;
export type GateRemoval = keyof typeof RELEASES;

/** A reason to release a gated pod whatever its prerequisites are doing. */
export function releaseRegardless(facts: {
  isEnforced: boolean;
  asksToWait: boolean;
  hasSiblingPastGate: boolean;
}): GateRemoval | undefined {
  if (!facts.isEnforced) return 'mode';
  if (!facts.asksToWait) return 'unasked';
  return facts.hasSiblingPastGate ? 'sibling' : undefined;
}
