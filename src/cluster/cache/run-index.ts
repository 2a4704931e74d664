import { LATE_WITNESS_WINDOW_MS } from '../../rules/runs/installation.js';
import { lastUsedMs, loopingUntilMs, type JobIdentity, type JobRun, type Outcome } from '../../rules/runs/job-run.js';

/** What is kept in memory of a JobRun: enough to know when to read it, never enough to skip or reject. */
export interface CachedRun {
  namespace: string;
  name: string;
  resourceVersion: string;
  series: string;
  hash: string;
  job: JobIdentity;
  outcome: Outcome;
  sequence: number;
  superseded: boolean;
  lastUsedMs: number;
  loopingUntilMs: number;
  forgetWith: JobIdentity | undefined;
  keptFor: string | undefined;
  /** 0 unless it awaits witnesses. */
  awaitsUntilMs: number;
}

interface NamespaceRuns {
  namespace: string;
  byName: Map<string, CachedRun>;
  bySeries: Map<string, CachedRun[]>;
  byHash: Map<string, CachedRun[]>;
}

export interface RunIndex {
  put(run: JobRun): { before: CachedRun | undefined; after: CachedRun };
  drop(namespace: string, name: string): CachedRun | undefined;
  get(namespace: string, name: string): CachedRun | undefined;
  ofSeries(namespace: string, series: string): readonly CachedRun[];
  withHash(namespace: string, hash: string): readonly CachedRun[];
  inNamespace(namespace: string): Iterable<CachedRun>;
  countIn(namespace: string): number;
  namespaces(): string[];
  allSeries(): Iterable<readonly CachedRun[]>;
}

/** The Job that holds the claim, while the run is under way. */
export const claimantOf = ({ outcome, job }: CachedRun): JobIdentity | undefined =>
  outcome === 'Running' ? job : undefined;

function summarize(run: JobRun, namespace: string): CachedRun {
  const { series, versionHash, outcome, sequence, superseded, job, forgetWith, context, finishedAt } = run.spec;
  const awaits = context?.awaitsWitnesses && outcome === 'Complete' && finishedAt;
  return {
    namespace,
    name: run.metadata.name,
    resourceVersion: run.metadata.resourceVersion ?? '',
    series,
    hash: versionHash,
    job,
    outcome,
    sequence,
    superseded,
    lastUsedMs: lastUsedMs(run),
    loopingUntilMs: loopingUntilMs(run),
    forgetWith,
    keptFor: run.spec.keptFor,
    awaitsUntilMs: awaits ? Date.parse(finishedAt) + LATE_WITNESS_WINDOW_MS : 0,
  };
}

function unfile(groups: Map<string, CachedRun[]>, key: string, run: CachedRun): void {
  const others = groups.get(key)?.filter((other) => other !== run) ?? [];
  if (others.length > 0) groups.set(key, others);
  else groups.delete(key);
}

export function createRunIndex(): RunIndex {
  const byNamespace = new Map<string, NamespaceRuns>();

  function drop(namespace: string, name: string): CachedRun | undefined {
    const runs = byNamespace.get(namespace);
    const run = runs?.byName.get(name);
    if (!runs || !run) return undefined;
    runs.byName.delete(name);
    unfile(runs.bySeries, run.series, run);
    unfile(runs.byHash, run.hash, run);
    if (runs.byName.size === 0) byNamespace.delete(namespace);
    return run;
  }

  return {
    drop,
    put(run) {
      const { namespace, name } = run.metadata;
      const before = drop(namespace, name);
      const runs: NamespaceRuns = byNamespace.get(namespace) ?? {
        namespace,
        byName: new Map(),
        bySeries: new Map(),
        byHash: new Map(),
      };
      const after = summarize(run, runs.namespace);
      byNamespace.set(namespace, runs);
      runs.byName.set(name, after);
      runs.bySeries.set(after.series, (runs.bySeries.get(after.series) ?? []).concat(after));
      runs.byHash.set(after.hash, (runs.byHash.get(after.hash) ?? []).concat(after));
      return { before, after };
    },
    get: (namespace, name) => byNamespace.get(namespace)?.byName.get(name),
    ofSeries: (namespace, series) => byNamespace.get(namespace)?.bySeries.get(series) ?? [],
    withHash: (namespace, hash) => byNamespace.get(namespace)?.byHash.get(hash) ?? [],
    inNamespace: (namespace) => byNamespace.get(namespace)?.byName.values() ?? [],
    countIn: (namespace) => byNamespace.get(namespace)?.byName.size ?? 0,
    namespaces: () => [...byNamespace.keys()],
    *allSeries() {
      for (const runs of byNamespace.values()) yield* runs.bySeries.values();
    },
  };
}
