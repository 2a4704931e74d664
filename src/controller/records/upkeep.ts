/** Reconciles JobRuns with the Jobs that they name, and keeps their number bounded. */
import type { CachedRun } from '../../cluster/cache/run-index.js';
import { refetchJob } from '../../cluster/client/jobs.js';
import { listWitnesses } from '../../cluster/deployers/gitops.js';
import { amend } from '../../cluster/ledger/ledger.js';
import { releaseOf } from '../../rules/runs/context.js';
import { beyondHistory } from '../../rules/runs/history.js';
import { lastUsedMs, type JobRun } from '../../rules/runs/job-run.js';
import { limitPerNamespace } from '../../rules/runs/ledger-limit.js';
import { abandoned, witnessed } from '../../rules/runs/transitions.js';
import { againIn, DONE, type Next } from '../../runtime/next.js';
import type { ControllerDeps } from '../deps.js';
import { followJob, lagsBehindJob } from './forgetting.js';
import { finishRun } from './recorder.js';

const MIN_WITNESS_POLL_MS = 250;

export interface Upkeep {
  /** Whether memory shows anything to do. */
  isDue(run: CachedRun): boolean;
  /** The runs of this series that are beyond the history limits. */
  surplusOf(series: readonly CachedRun[]): CachedRun[];
  /** Those that are beyond their namespace's limit, or its share of the whole ledger's. */
  surplus(): CachedRun[];
  reconcile(namespace: string, name: string): Promise<Next>;
}

export function createUpkeep(deps: ControllerDeps): Upkeep {
  const { api, view, ledger } = deps;

  const isOpen = (run: CachedRun): boolean =>
    run.outcome === 'Running' && (view.jobs.get(run.job.uid)?.finished ?? true);
  const awaits = (run: CachedRun): boolean => run.awaitsUntilMs > deps.nowMs();

  function notInUse(runs: CachedRun[]): CachedRun[] {
    const namespace = runs[0]?.namespace ?? '';
    const used = new Set(
      [...view.jobs.inNamespace(namespace)].map((job) => job.recordName ?? deps.seen.peek(namespace, job.uid)),
    );
    return runs.filter(({ name, outcome }) => outcome !== 'Running' && !used.has(name));
  }

  const surplusOf = (series: readonly CachedRun[]): CachedRun[] =>
    notInUse(beyondHistory(series, deps.config(), deps.nowMs()));

  /** A run that is used again gets a new summary, and so leaves this set. */
  const overflow = new WeakSet<CachedRun>();

  function surplusIn(namespace: string, limit: number): CachedRun[] {
    const excess = view.runs.countIn(namespace) - limit;
    if (excess <= 0 || !view.hasAllJobsOf(namespace)) return [];
    const oldest = notInUse([...view.runs.inNamespace(namespace)])
      .sort((a, b) => a.lastUsedMs - b.lastUsedMs)
      .slice(0, excess);
    for (const run of oldest) overflow.add(run);
    return oldest;
  }

  async function close(run: JobRun): Promise<void> {
    const { job: claimant } = run.spec;
    const job = await refetchJob(api, { namespace: run.metadata.namespace, ...claimant });
    if (job) return finishRun(deps, job, run);
    // The watch still has its last state to deliver.
    if (view.jobs.get(claimant.uid)) return;
    const isStillOpen = ({ spec }: JobRun): boolean => spec.outcome === 'Running' && spec.job.uid === claimant.uid;
    if (await amend(ledger, run, (now) => (isStillOpen(now) ? abandoned(now, deps.nowMs()) : undefined))) {
      deps.metrics.runsRecorded.inc({ outcome: 'Abandoned' });
    }
  }

  /** Looks often at first: the sooner the witnesses are known, the less can happen unseen. */
  async function findWitnesses(run: JobRun): Promise<Next> {
    const { context, sender, finishedAt = '' } = run.spec;
    const release = releaseOf(context);
    if (!context?.awaitsWitnesses || release === undefined) return DONE;
    const changed = witnessed(run, await listWitnesses(api, run.metadata.namespace, sender, release));
    if (!changed) return againIn(Math.max(MIN_WITNESS_POLL_MS, (deps.nowMs() - Date.parse(finishedAt)) / 2));
    await ledger.save(changed);
    return DONE;
  }

  const isDue = (run: CachedRun): boolean =>
    view.hasAllJobsOf(run.namespace) && (isOpen(run) || lagsBehindJob(deps, run) || awaits(run));

  return {
    isDue,
    surplus() {
      const limit = limitPerNamespace(view.runCounts(), deps.config());
      return view.runs.namespaces().flatMap((namespace) => surplusIn(namespace, limit));
    },
    surplusOf: (series) => (series[0] && view.hasAllJobsOf(series[0].namespace) ? surplusOf(series) : []),
    async reconcile(namespace, name) {
      const summary = view.runs.get(namespace, name);
      if (!summary || !view.hasAllJobsOf(namespace)) return DONE;
      const surplus =
        overflow.has(summary) || surplusOf(view.runs.ofSeries(namespace, summary.series)).includes(summary);
      const run = surplus || isDue(summary) ? await ledger.get(namespace, name) : undefined;
      if (!run) return DONE;
      if (run.spec.outcome === 'Running') await close(run);
      else if (surplus && lastUsedMs(run) === summary.lastUsedMs) await ledger.remove(run);
      else if (lagsBehindJob(deps, run.spec)) await followJob(deps, run);
      else if (awaits(summary)) return findWitnesses(run);
      return DONE;
    },
  };
}
