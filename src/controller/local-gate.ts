import type { Gate } from '../admission/gate.js';
import { relatedRuns, type Ledger } from '../cluster/ledger/ledger.js';
import { known } from '../rules/facts/fact.js';
import type { Facts } from '../rules/facts/observation.js';
import { timestamp, type Job } from '../rules/job/job.js';
import { doesWork, outcomeOf } from '../rules/job/state.js';
import { planStored, whyLeftAlone } from '../rules/plan/plan.js';
import { decide } from '../rules/questions/decide.js';
import { beyondHistory } from '../rules/runs/history.js';
import { lastUsedMs } from '../rules/runs/job-run.js';
import { finished } from '../rules/runs/transitions.js';
import { DEFAULT_CONFIG } from '../runtime/config.js';
import { createLocks } from '../runtime/locks.js';
import type { Logger } from '../runtime/logger.js';
import { startRun, supersede } from './records/start-run.js';

/** Without a cluster there is nothing around a Job that could change. */
const NOTHING_AROUND: Omit<Facts, 'jobs'> = {
  inputs: known({ inputs: [], writtenMs: 0 }),
  identities: known({ boundTo: [], boundMs: 0, accountMs: 0 }),
  deploy: known(undefined),
  databases: known([]),
  lastGap: known(undefined),
};

/** The gate without a cluster: a finished Job in any review is a run, and runs are in the order of their reviews. */
export function createLocalGate({ ledger, log, nowMs }: { ledger: Ledger; log: Logger; nowMs: () => number }): Gate {
  const withLock = createLocks();

  async function record(namespace: string, job: Job): Promise<void> {
    const outcome = outcomeOf(job);
    const plan = planStored(job, []);
    if (!outcome || !doesWork(job) || whyLeftAlone(plan)) return;
    const runs = await ledger.ofSeries(namespace, plan.series);
    const { uid } = job.metadata;
    if (
      uid &&
      runs.some(
        ({ spec }) =>
          spec.job.uid === uid && spec.versionHash === plan.hash && spec.outcome === outcome && !spec.superseded,
      )
    )
      return;

    const startedAt = timestamp(nowMs());
    // The times in a review are its author's invention, so they order nothing.
    await supersede(ledger, { ...plan, sent: { ...plan.sent, status: undefined } }, runs);
    const current = await ledger.ofSeries(namespace, plan.series);
    const run = await startRun(ledger, namespace, plan, {
      runs: current,
      startedAt,
      reason: 'seen in a review',
      amended: (fresh) => finished(fresh, job),
    });
    log.info({ namespace, job: job.metadata.name, run: run?.metadata.name, outcome }, 'recorded');

    const entries = (await ledger.ofSeries(namespace, plan.series)).map((of) => ({
      of,
      sequence: of.spec.sequence,
      lastUsedMs: lastUsedMs(of),
    }));
    for (const { of } of beyondHistory(entries, DEFAULT_CONFIG, nowMs())) await ledger.remove(of);
  }

  return {
    config: () => DEFAULT_CONFIG,
    nowMs,
    policies: () => Promise.resolve([]),
    recall: async (namespace, plan) => ({
      related: (await relatedRuns(ledger, namespace, plan)).length > 0,
      looping: false,
    }),
    async confirm(namespace, asked) {
      const plan = { ...asked, settings: { ...asked.settings, 'on-duplicate': 'reject' as const } };
      const runs = await relatedRuns(ledger, namespace, plan);
      const jobs = new Map(runs.map(({ spec }) => [spec.job.uid, 'idle' as const]));
      const facts = { ...NOTHING_AROUND, jobs: known(jobs) };
      const verdict = decide(plan, { nowMs: nowMs(), detectRepairs: true, missing: [], facts, runs });
      return {
        plan,
        verdict: 'remedy' in verdict ? { ...verdict, remedy: { ...verdict.remedy, inMemory: true } } : verdict,
      };
    },
    notice: (namespace, job) => withLock(namespace, () => record(namespace, job)),
  };
}
