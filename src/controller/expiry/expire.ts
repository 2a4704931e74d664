/** Carries out the fate of finished Jobs: those whose TTL jobgate removed or guarded, that have a new rerun token, or that failed. */
import type { CachedJob } from '../../cluster/cache/job-index.js';
import { changeJob, deletePodsOf, refetchJob } from '../../cluster/client/jobs.js';
import { readPolicies } from '../../cluster/client/namespaces.js';
import { ownerlessChange } from '../../rules/edits/hold.js';
import type { StoredJob } from '../../rules/job/job.js';
import { expiryOf } from '../../rules/plan/expiry.js';
import { whyLeftAlone, type Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import {
  fateByToken,
  fateByTtl,
  invitationToApply,
  tokenToCome,
  type Fate,
} from '../../rules/questions/finished-job.js';
import { againIn, DONE, type Next } from '../../runtime/next.js';
import type { ControllerDeps } from '../deps.js';
import type { Recorder } from '../records/recorder.js';
import { pauseForHelmMs } from './awaited.js';
import { createKeptJobs } from './kept.js';
import { expire } from './remove.js';

/** How long an upgrade that is under way gets to replace the Job by itself. */
const UPGRADE_GRACE_MS = 10_000;

export interface Expirer {
  /** Whether memory shows that the Job may have to go. */
  concerns(job: CachedJob): boolean;
  reconcile(job: CachedJob): Promise<Next>;
  forget(uid: string): void;
}

export function createExpirer(deps: ControllerDeps, recorder: Recorder): Expirer {
  const { api, view } = deps;
  const podless = new Set<string>();
  const doomedSinceMs = new Map<string, number>();
  const kept = createKeptJobs(deps);

  const mayHaveToken = ({ namespace, finished, recordName, takesTokens }: CachedJob): boolean =>
    finished &&
    Boolean(recordName) &&
    (takesTokens === 'own' ||
      (takesTokens === 'policy' && view.policiesIn(namespace).some(({ spec }) => spec?.settings?.rerun)));

  const needsInvitation = ({ failure, held }: CachedJob): boolean =>
    Boolean(failure?.needsInvitation) && !held && deps.config().replace;

  const isDue = (dueMs = Infinity): boolean => dueMs <= deps.nowMs();

  async function fateOf(cached: CachedJob, job: StoredJob, plan: Plan, policies: readonly JobPolicy[]): Promise<Fate> {
    const { namespace, recordName } = cached;
    const run = recordName && tokenToCome(plan) ? await deps.ledger.get(namespace, recordName) : undefined;
    const byToken = run && fateByToken(plan, run);
    const dueMs = cached.held ? undefined : expiryOf(job)?.dueMs;
    if (byToken || !isDue(dueMs)) return byToken || { fate: 'keep', untilMs: dueMs };
    const byTtl = fateByTtl(job, plan, deps.config().finishedJobMaxAgeDays, deps.nowMs());
    const pauseMs = byTtl?.fate === 'delete' ? await pauseForHelmMs(deps, job, plan) : undefined;
    if (pauseMs !== undefined) return { fate: 'keep', untilMs: deps.nowMs() + pauseMs };
    return byTtl ?? kept.fateOf(cached, plan, policies);
  }

  async function remove(job: StoredJob, { why, mayBeUpgrading }: Fate & { fate: 'delete' }): Promise<Next> {
    const { uid } = job.metadata;
    if (!doomedSinceMs.has(uid)) doomedSinceMs.set(uid, deps.nowMs());
    const waitMs = mayBeUpgrading ? doomedSinceMs.get(uid)! + UPGRADE_GRACE_MS - deps.nowMs() : 0;
    return waitMs > 0 ? againIn(waitMs) : expire(deps, recorder, job, why).then(() => DONE);
  }

  /** What the TTL still does to a Job that stays. */
  async function removePods(job: StoredJob): Promise<void> {
    // A deployer's Job keeps its owner, who must be able to take fields off it.
    const ownerless = expiryOf(job)?.job === 'age' ? ownerlessChange(job) : undefined;
    if (ownerless) await changeJob(api, job, ownerless);
    if (!podless.has(job.metadata.uid)) await deletePodsOf(api, job);
    podless.add(job.metadata.uid);
  }

  /** What comes next, if memory and a look at metadata show that there is nothing to do now. */
  async function whileIdle(cached: CachedJob): Promise<Next | undefined> {
    const { expiry, held, uid } = cached;
    if (mayHaveToken(cached) || needsInvitation(cached)) return undefined;
    if (!expiry || held) return DONE;
    if (!isDue(expiry.dueMs)) return againIn(expiry.dueMs - deps.nowMs());
    return podless.has(uid) && (await kept.isUnchanged(cached)) ? kept.next(cached) : undefined;
  }

  return {
    concerns: (job) => job.expiry !== undefined || mayHaveToken(job) || needsInvitation(job),
    forget(uid) {
      podless.delete(uid);
      doomedSinceMs.delete(uid);
      kept.forget(uid);
    },
    async reconcile(cached) {
      const idle = await whileIdle(cached);
      const job = idle ? undefined : await refetchJob(api, cached);
      if (!job || job.metadata.deletionTimestamp) return idle ?? DONE;
      // No setting bears on any other Job than a deployer's ordinary one.
      const policies = cached.takesTokens ? await readPolicies(api, cached.namespace) : [];
      const plan = deps.observer.plan(job, policies);
      if (whyLeftAlone(plan)) return DONE;
      const invitation = needsInvitation(cached) && invitationToApply(job, plan);
      // The change brings the Job back here.
      if (invitation) return changeJob(api, job, invitation).then(() => DONE);

      const fate = await fateOf(cached, job, plan, policies);
      const next = fate.fate === 'delete' ? await remove(job, fate) : undefined;
      if (next === DONE) return next;
      if (isDue(expiryOf(job)?.dueMs)) await removePods(job);
      if (next) return next;
      doomedSinceMs.delete(cached.uid);
      return fate.fate === 'keep' && fate.untilMs ? againIn(fate.untilMs - deps.nowMs()) : (kept.next(cached) ?? DONE);
    },
  };
}
