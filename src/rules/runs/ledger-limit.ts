/** Every replica keeps a summary of each JobRun in memory, so their number is limited in all. */

export interface LedgerLimits {
  historyPerNamespace: number;
  historyTotal: number;
}

/** The oldest JobRuns are deleted only now and then, and not while their Jobs exist. */
const REFUSAL_MARGIN = 1.2;

/**
 * How many JobRuns a namespace may keep, given how many each has. The namespaces that have the most give way first,
 * so no tenant can push another below an equal share.
 */
export function limitPerNamespace(counts: readonly number[], limits: LedgerLimits): number {
  let left = limits.historyTotal;
  for (const [index, count] of counts.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (counts.length - index));
    if (Math.min(count, limits.historyPerNamespace) > share) return share;
    left -= Math.min(count, limits.historyPerNamespace);
  }
  return limits.historyPerNamespace;
}

/** Whether the ledger has outgrown its limit in spite of deletions, and a namespace of `count` JobRuns is to blame. */
export function isOverfull(count: number, counts: readonly number[], limits: LedgerLimits): boolean {
  const total = counts.reduce((sum, one) => sum + one, 0);
  return total > limits.historyTotal * REFUSAL_MARGIN && count > limitPerNamespace(counts, limits);
}
