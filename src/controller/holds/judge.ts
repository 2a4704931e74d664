/** Decides on a held Job, from fresh reads. */
import type { CachedJob } from '../../cluster/cache/job-index.js';
import { hasStatus } from '../../cluster/client/api.js';
import { changeJob, endHold, refetchJob } from '../../cluster/client/jobs.js';
import { readMode, readPolicies } from '../../cluster/client/namespaces.js';
import type { JobObservation } from '../../cluster/observer.js';
import { hasHoldMarks, owedLabelsChange, releaseChange } from '../../rules/edits/hold.js';
import { isTtlWithheld } from '../../rules/edits/ttl.js';
import { confirmByMs } from '../../rules/edits/unconfirmed.js';
import { undoesWork } from '../../rules/job/hooks.js';
import type { StoredJob } from '../../rules/job/job.js';
import { endingOf, isDecided, isPaused } from '../../rules/job/state.js';
import { latePolicyGraceMs } from '../../rules/plan/late-policy.js';
import { whyLeftAlone, type Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { asSent, isHeld } from '../../rules/plan/stamp.js';
import { decide } from '../../rules/questions/decide.js';
import { againIn, DONE, type Next } from '../../runtime/next.js';
import type { ControllerDeps } from '../deps.js';
import { restoreTtl } from '../expiry/restore.js';
import { finishRun, type Recorder } from '../records/recorder.js';
import { reportFailure } from '../report.js';
import { judgeBlind, type Failing } from './blind.js';
import { claim, letGo, release, withoutRunning } from './carry-out.js';
import { awaitConfirmation } from './unconfirmed.js';

const SOON_MS = 100;
/** How long to wait for the watch to bring the last state of a claimant that has vanished. */
const VANISHED_GRACE_MS = 5000;

interface Trouble {
  failing?: Failing;
  vanishedSinceMs?: number;
}

/** Whether memory shows that jobgate has left something on the Job that it must take back. */
export const isUntidy = ({ view }: ControllerDeps, job: CachedJob): boolean =>
  job.untidy || (job.ttlWithheld && view.modeOf(job.namespace) !== 'enforce');

export function createHolds(deps: ControllerDeps, recorder: Recorder): { reconcile(uid: string): Promise<Next> } {
  const { api, view } = deps;
  const troubles = new Map<string, Trouble>();

  /** The watch is ordered, so it has shown every Job that came before this one. Those that bear on it are recorded first. */
  async function catchUpBefore(namespace: string, plan: Plan): Promise<void> {
    const bears = (job: CachedJob): boolean =>
      job.undoesWork ||
      undoesWork(plan.sent) ||
      job.series === plan.series ||
      plan.sources.series?.from === 'policy' ||
      job.departed !== undefined;
    for (const job of [...view.jobs.inNamespace(namespace)].filter(
      (other) => bears(other) && recorder.isBehind(other),
    )) {
      // One that went just now takes its last state with it. The watch will bring that.
      if (!(await recorder.catchUp(job, 'enforce')) && !job.departed && view.jobs.get(job.uid) === job) {
        view.watches.jobs?.expectChange();
        throw new Error(`waiting for the last state of Job ${job.name}`);
      }
    }
  }

  async function observe(namespace: string, plan: Plan, policies: JobPolicy[]): Promise<JobObservation> {
    await catchUpBefore(namespace, plan);
    const observation = await deps.observer.job(namespace, plan, { policies, waits: 'first' });
    if (observation.finished.length === 0) return observation;
    for (const job of observation.finished) {
      // A Job has several records if its settings changed between two claims.
      for (const { metadata } of observation.runs.filter(({ spec }) => spec.job.uid === job.metadata.uid))
        await finishRun(deps, job, await deps.ledger.get(namespace, metadata.name));
    }
    return observe(namespace, plan, policies);
  }

  /** A claimant that is gone may have completed first. */
  function awaitsLastState({ vanished, nowMs }: JobObservation, trouble: Trouble): boolean {
    const pending = (job: CachedJob | undefined): boolean =>
      job !== undefined && (!job.departed || recorder.isBehind(job));
    if (!vanished.some((uid) => pending(view.jobs.get(uid)))) return false;
    view.watches.jobs?.expectChange();
    return nowMs - (trouble.vanishedSinceMs ??= nowMs) < VANISHED_GRACE_MS;
  }

  async function isStillHeld({ metadata }: StoredJob): Promise<boolean> {
    const job = await refetchJob(api, metadata);
    return job !== undefined && isHeld(job) && !isDecided(job);
  }

  async function judge(job: StoredJob, trouble: Trouble): Promise<Next> {
    const { namespace } = job.metadata;
    const askedAtMs = deps.nowMs();
    const policies = await readPolicies(api, namespace);
    const plan = deps.observer.plan(job, policies);
    const held = { job, plan, observation: await observe(namespace, plan, policies) };
    const verdict = decide(plan, held.observation);
    const isQuiet = verdict.outcome === 'skip' || verdict.outcome === 'pass';
    const graceMs = isQuiet ? latePolicyGraceMs(plan.sent, policies, askedAtMs) : 0;
    if (graceMs > 0) return againIn(graceMs);
    if (verdict.outcome !== 'run') return withoutRunning(deps, held, verdict);
    if (awaitsLastState(held.observation, trouble)) return againIn(SOON_MS);
    // Another replica may have released it before the ledger was read. A claim now would pass its run off as new.
    if (!(await isStillHeld(job))) return againIn(1);

    const run = await claim(deps, held, verdict);
    if (plan.settings.run === 'once') {
      // A Job of another series claims, and completes, under another name. Having written, look again.
      const twins = await deps.ledger.withHash(namespace, plan.hash, plan.series);
      const isNews = ({ metadata }: typeof run): boolean =>
        !held.observation.runs.some((seen) => seen.metadata.resourceVersion === metadata.resourceVersion);
      if (twins.some(isNews)) return againIn(1);
    }
    await release(deps, held, verdict, run);
    return DONE;
  }

  async function judgeOrGiveUp(job: StoredJob, cached: Plan): Promise<Next> {
    const { uid, namespace } = job.metadata;
    const trouble = troubles.get(uid) ?? {};
    troubles.set(uid, trouble);
    const beganAtMs = deps.nowMs();
    try {
      const next = await deps.withLock(
        `verdict/${namespace}/${cached.settings.run === 'once' && cached.settings.concurrency === 'allow' ? cached.hash : cached.series}`,
        () => judge(job, trouble),
      );
      trouble.failing = undefined;
      return next;
    } catch (error) {
      if (hasStatus(error, 409)) throw error;
      trouble.failing = { count: (trouble.failing?.count ?? 0) + 1, sinceMs: trouble.failing?.sinceMs ?? beganAtMs };
      const next = await judgeBlind(deps, job, cached, trouble.failing);
      if (!next) throw error;
      reportFailure(deps, { namespace, job: job.metadata.name }, error);
      return next;
    }
  }

  /** What a crash, a release by hand, or leaving `enforce` has left. Each write brings the Job back for the next. */
  async function tidy(job: StoredJob, enforced: boolean): Promise<void> {
    if (!enforced && !hasHoldMarks(job) && isTtlWithheld(job)) return restoreTtl(deps, job);
    const reason = endingOf(job)?.message ?? (isHeld(job) ? 'ended while it was held' : 'released by hand');
    await endHold(api, job, hasHoldMarks(job) ? releaseChange(job, reason) : undefined);
  }

  async function reconcileHeld(summary: CachedJob): Promise<Next> {
    const { namespace } = summary;
    const isBlind = !deps.leader.isCaughtUp() || (view.modeOf(namespace) && !view.hasAllJobsOf(namespace));
    if (isBlind) return againIn(SOON_MS);
    // Only a retry reads these afresh: a write on the strength of a stale Job, or outside enforce, is refused.
    const { object } = summary;
    summary.object = undefined;
    const [job, mode] = await Promise.all([
      object ?? refetchJob(api, summary),
      object && view.modeOf(namespace) === 'enforce' ? 'enforce' : readMode(api, namespace, deps.ownNamespace),
    ]);
    return !job || job.metadata.deletionTimestamp ? DONE : advance(summary, job, mode === 'enforce');
  }

  async function advance(summary: CachedJob, job: StoredJob, enforced: boolean): Promise<Next> {
    const { namespace } = summary;
    const byMs = enforced && isHeld(job) ? confirmByMs(job) : undefined;
    if (byMs !== undefined) return awaitConfirmation(deps, job, byMs);
    const owed = enforced && isPaused(asSent(job)) ? owedLabelsChange(job) : undefined;
    if (owed) return changeJob(api, job, owed).then(() => DONE);
    if (!isHeld(job) || isDecided(job)) return tidy(job, enforced).then(() => DONE);

    const plan = deps.observer.plan(job, view.policiesIn(namespace));
    if (!enforced || whyLeftAlone(plan)) {
      const because = enforced ? 'left-alone' : 'mode';
      return letGo(deps, job, plan, { outcome: 'run', cause: 'LeftEnforce', because }).then(() => DONE);
    }
    if (isPaused(plan.sent)) return DONE;
    const next = view.hasAllJobsOf(namespace) ? await judgeOrGiveUp(job, plan) : againIn(SOON_MS);
    if (next.next === 'again-on-change') view.jobs.keepObject(summary, job);
    return next;
  }

  return {
    async reconcile(uid) {
      const summary = view.jobs.get(uid);
      const due = summary && !summary.departed && (summary.held || isUntidy(deps, summary));
      const next = due ? await reconcileHeld(summary) : DONE;
      if (next === DONE) troubles.delete(uid);
      return next;
    },
  };
}
