/** Does the TTL controller's work for the Jobs whose TTL jobgate removed or guarded, and acts on new tokens. */
import type { CachedJob } from '../../cluster/cache/job-index.js';
import { changeJob, deletePodsOf, refetchJob } from '../../cluster/client/jobs.js';
import { ownerlessChange } from '../../rules/edits/hold.js';
import { isIgnored, type StoredJob } from '../../rules/job/job.js';
import { finishedAtOf } from '../../rules/job/state.js';
import { DAY_MS } from '../../rules/runs/history.js';
import { expiryOf, type Expiry } from '../../rules/verdict/expiry.js';
import { againIn, DONE, type Next } from '../../runtime/next.js';
import type { ControllerDeps } from '../deps.js';
import type { Recorder } from '../records/recorder.js';
import { expire } from './remove.js';
import { createStaleness } from './staleness.js';
import { createTokens } from './tokens.js';

export interface Expirer {
  /** Whether memory shows that the Job may have to go. */
  concerns(job: CachedJob): boolean;
  reconcile(job: CachedJob): Promise<Next>;
  forget(uid: string): void;
}

export function createExpirer(deps: ControllerDeps, recorder: Recorder): Expirer {
  const { api } = deps;
  const podless = new Set<string>();
  const staleness = createStaleness(deps);
  const tokens = createTokens(deps);

  /** Why the Job goes now, or what comes next. */
  async function fateOf(summary: CachedJob, job: StoredJob, expiry: Expiry): Promise<string | Next> {
    if (expiry.job === 'delete') return 'its TTL has passed';
    if (expiry.job === 'keep') return staleness.look(summary, job);
    const days = deps.config().finishedJobMaxAgeDays;
    const leftMs = Date.parse(finishedAtOf(job) ?? '') + days * DAY_MS - deps.nowMs();
    return leftMs > 0 ? againIn(leftMs) : `it finished more than ${days} days ago`;
  }

  return {
    concerns: (job) => job.expiry !== undefined || tokens.concern(job),
    forget(uid) {
      tokens.forget(uid);
      podless.delete(uid);
      staleness.forget(uid);
    },
    async reconcile(summary) {
      const asked = await tokens.look(summary);
      if (asked)
        return asked.waitMs > 0 ? againIn(asked.waitMs) : expire(deps, recorder, asked.job, asked.why).then(() => DONE);
      if (!summary.expiry || summary.held) return DONE;
      if (summary.expiry.dueMs > deps.nowMs()) return againIn(summary.expiry.dueMs - deps.nowMs());
      const quiet = podless.has(summary.uid) ? await staleness.unchanged(summary) : undefined;
      if (quiet) return quiet;
      const job = await refetchJob(api, summary);
      const expiry = job && !job.metadata.deletionTimestamp && !isIgnored(job) ? expiryOf(job) : undefined;
      if (!job || !expiry) return DONE;
      if (expiry.dueMs > deps.nowMs()) return againIn(expiry.dueMs - deps.nowMs());

      const fate = await fateOf(summary, job, expiry);
      if (typeof fate === 'string') return expire(deps, recorder, job, fate).then(() => DONE);
      // A deployer's Job keeps its owner, who must be able to take fields off it.
      const ownerless = expiry.job === 'age' ? ownerlessChange(job) : undefined;
      if (ownerless) await changeJob(api, job, ownerless);
      if (!podless.has(summary.uid)) await deletePodsOf(api, job);
      podless.add(summary.uid);
      return fate;
    },
  };
}
