/** Adds JobRuns up as they arrive, and keeps none of them. Scripts read these names. */
import type { JobRun } from '../../rules/runs/job-run.js';
import { durationSecondsOf, totalsOf, type Totals } from '../../rules/runs/totals.js';
import type { ModeSeen } from '../shared/installation.js';

/** What else `enforce` would have done with the last Job of a series, by the cause that audit mode recorded. */
const OTHER_CHANGES = {
  BadSetting: 'refuse',
  Prerequisites: 'wait',
  Cycle: 'wait',
  Queued: 'wait',
  Claimed: 'wait',
  WaitTimeout: 'fail',
  Never: 'pass',
} as const;

export type OtherChange = (typeof OTHER_CHANGES)[keyof typeof OTHER_CHANGES];

export interface SeriesReport extends Omit<Totals, 'ran' | 'failed'> {
  name: string;
  /** Of the last duplicate. Null for a rejection that had none, and in a JobRun that is too old to say. */
  ground: string | null;
  would?: OtherChange;
}

export interface NamespaceReport extends Totals {
  namespace: string;
  mode: ModeSeen;
  /** How long the duplicates took that ran in audit mode, going by the last run of each version. */
  secondsWouldSave: number;
  /** The series that have come only once, so that nothing is known of their duplicates. */
  seriesSeenOnce: number;
  /** For a namespace in audit. */
  enforceCommand?: string;
  /** Those that jobgate has stopped or that `enforce` would treat differently, most duplicates first. */
  series: SeriesReport[];
}

const noDuplicates = (): Omit<Totals, 'ran' | 'failed'> => ({
  skipped: 0,
  rejected: 0,
  wouldSkip: 0,
  wouldReject: 0,
  couldSkip: 0,
  secondsSaved: 0,
});

export const noTotals = (): Totals => ({ ran: 0, failed: 0, ...noDuplicates() });

export function addTotals(sum: Partial<Totals>, more: Totals): void {
  for (const key of TOTAL_KEYS) if (sum[key] !== undefined) sum[key] += more[key];
}

const TOTAL_KEYS = Object.keys(noTotals()) as (keyof Totals)[];

const duplicatesIn = (of: Omit<Totals, 'ran' | 'failed'>): number =>
  of.skipped + of.rejected + of.wouldSkip + of.wouldReject + of.couldSkip;

export interface Tally {
  add(run: JobRun): void;
  /** One for each namespace that has a mode here, or a run. */
  reports(modes: ReadonlyMap<string, ModeSeen>, otherwise: ModeSeen): NamespaceReport[];
}

interface Sums {
  totals: Totals & Pick<NamespaceReport, 'secondsWouldSave' | 'seriesSeenOnce'>;
  series: Map<string, { report: SeriesReport; groundAtMs: number }>;
}

const noSums = (): Sums => ({ totals: { ...noTotals(), secondsWouldSave: 0, seriesSeenOnce: 0 }, series: new Map() });

function addRun({ totals: sum, series }: Sums, run: JobRun): void {
  const { series: name, superseded, sequence, cause = '', duplicates } = run.spec;
  const totals = totalsOf(run);
  addTotals(sum, totals);
  sum.secondsWouldSave += duplicates.audited * durationSecondsOf(run);
  // A duplicate under a new name starts a series of its own, and is counted on the run that it matched.
  if (sequence === 1 && !superseded && cause !== 'Duplicate' && duplicatesIn(totals) === 0) sum.seriesSeenOnce++;

  const isChanged = !superseded && Object.hasOwn(OTHER_CHANGES, cause);
  if (!isChanged && duplicatesIn(totals) === 0) return;
  const entry = series.get(name) ?? { report: { name, ground: null, ...noDuplicates() }, groundAtMs: 0 };
  series.set(name, entry);
  addTotals(entry.report, totals);
  if (isChanged) entry.report.would = OTHER_CHANGES[cause as keyof typeof OTHER_CHANGES];
  const atMs = Date.parse(duplicates.lastAt ?? '');
  if (atMs >= entry.groundAtMs) [entry.report.ground, entry.groundAtMs] = [duplicates.ground ?? null, atMs];
}

export function createTally(enforceCommandFor: (namespace: string) => string): Tally {
  const byNamespace = new Map<string, Sums>();
  return {
    add(run) {
      const sums = byNamespace.get(run.metadata.namespace) ?? noSums();
      byNamespace.set(run.metadata.namespace, sums);
      addRun(sums, run);
    },
    reports: (modes, otherwise) =>
      [...new Set([...modes.keys(), ...byNamespace.keys()])].sort().map((namespace) => {
        const [mode, { totals, series }] = [modes.get(namespace) ?? otherwise, byNamespace.get(namespace) ?? noSums()];
        return {
          namespace,
          mode,
          ...totals,
          enforceCommand: mode === 'audit' ? enforceCommandFor(namespace) : undefined,
          series: [...series.values()]
            .map(({ report }) => report)
            .sort((a, b) => duplicatesIn(b) - duplicatesIn(a) || (a.name < b.name ? -1 : 1)),
        };
      }),
  };
}
