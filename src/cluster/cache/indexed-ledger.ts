import { runName, type JobRun } from '../../rules/runs/job-run.js';
import { EVERY_RUN, type Ledger } from '../ledger/ledger.js';
import type { CachedRun } from './run-index.js';
import type { View } from './view.js';

/**
 * A ledger that takes names from the index, and reads each run by its name. A list by label can cost the API server a
 * read of every JobRun in the namespace. While the index cannot be trusted to have them all, it lists.
 */
export function createIndexedLedger(ledger: Ledger, view: View, isTrusted: () => boolean): Ledger {
  const trusted = (): boolean => isTrusted() && (view.watches.jobruns?.isCurrent() ?? false);

  async function get(namespace: string, name: string): Promise<JobRun | undefined> {
    const known = view.runs.get(namespace, name);
    const run = await ledger.get(namespace, name);
    if (run) view.learnOfRun(run);
    else if (known && known === view.runs.get(namespace, name)) view.learnOfRunGone(known);
    return run;
  }

  async function read(namespace: string, summaries: readonly CachedRun[], ...more: string[]): Promise<JobRun[]> {
    const names = new Set([...summaries.map(({ name }) => name), ...more]);
    return (await Promise.all([...names].map((name) => get(namespace, name)))).filter((run) => run !== undefined);
  }

  /** A run that is superseded, and not the last in order, bears on no other. */
  function stillTelling(runs: readonly CachedRun[]): CachedRun[] {
    const last = runs.reduce((most, { sequence }) => Math.max(most, sequence), 0);
    return runs.filter(({ superseded, sequence }) => !superseded || sequence === last);
  }

  return {
    ...ledger,
    get,
    async save(run) {
      const saved = await ledger.save(run);
      view.learnOfRun(saved);
      return saved;
    },
    async ofSeries(namespace, series, hash) {
      if (!trusted()) return ledger.ofSeries(namespace, series);
      if (hash === EVERY_RUN) return read(namespace, view.runs.ofSeries(namespace, series));
      const telling = (): CachedRun[] => stillTelling(view.runs.ofSeries(namespace, series));
      const runs = await read(namespace, telling(), ...(hash ? [runName(series, hash)] : []));
      // If the last run has turned out to be deleted, another is now the last.
      const unread = telling().filter(({ name }) => !runs.some(({ metadata }) => metadata.name === name));
      return [...runs, ...(await read(namespace, unread))];
    },
    withHash(namespace, hash, exceptSeries) {
      if (!trusted()) return ledger.withHash(namespace, hash, exceptSeries);
      return read(
        namespace,
        view.runs.withHash(namespace, hash).filter(({ series }) => series !== exceptSeries),
      );
    },
    ofJob(namespace, name) {
      if (!trusted()) return ledger.ofJob(namespace, name);
      return read(
        namespace,
        [...view.runs.inNamespace(namespace)].filter(({ job }) => job.name === name),
      );
    },
  };
}
