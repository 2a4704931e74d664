/** What becomes of a held Job while the cluster cannot be read. */
import { aheadInQueue } from '../../cluster/cache/order.js';
import type { Missing } from '../../rules/facts/observation.js';
import type { StoredJob } from '../../rules/job/job.js';
import type { Plan } from '../../rules/plan/plan.js';
import type { Prerequisite } from '../../rules/plan/setting-values.js';
import { decide } from '../../rules/questions/decide.js';
import { DONE, type Next } from '../../runtime/next.js';
import type { ControllerDeps } from '../deps.js';
import { letGo, withoutRunning } from './carry-out.js';

export interface Failing {
  count: number;
  sinceMs: number;
}

/** A shorter run of errors is no reason to fail a Job whose prerequisites may be met. */
const PATIENCE_MS = 2000;
/** After this many failures over this long, a Job runs unchecked, unless the failure policy is Fail. */
const GIVE_UP = { count: 3, afterMs: 10_000 };

/** When in doubt, run. Prerequisites still count: they are not a matter of doubt. Undefined means: keep trying. */
export async function judgeBlind(
  deps: ControllerDeps,
  job: StoredJob,
  plan: Plan,
  failing: Failing,
): Promise<Next | undefined> {
  const failingMs = deps.nowMs() - failing.sinceMs;
  if (failing.count < 2 || failingMs < PATIENCE_MS) return undefined;
  const { namespace } = job.metadata;
  const policies = deps.view.policiesIn(namespace);
  const check = (prerequisite: Prerequisite): Promise<Missing[]> =>
    deps.observer
      .missing({ namespace, prerequisites: [prerequisite], policies, waiter: plan.sent })
      .catch(() => [{ ...prerequisite, state: 'Unreadable', triggers: [] }]);
  const missing = (await Promise.all(plan.settings['wait-for'].map(check))).flat();
  const givesUp =
    failing.count >= GIVE_UP.count && failingMs >= GIVE_UP.afterMs && deps.config().failurePolicy === 'Ignore';
  if (missing.length === 0 && !givesUp) return undefined;

  const ahead = plan.settings.concurrency === 'queue' ? aheadInQueue(deps.view, namespace, plan, policies) : undefined;
  const held = { job, plan, observation: { ...deps.observer.nothing(), missing, ahead } };
  const verdict = decide(plan, held.observation);
  if (verdict.outcome === 'run')
    return letGo(deps, job, plan, { outcome: 'run', cause: 'Unchecked', because: 'no-ledger' }).then(() => DONE);
  const next = await withoutRunning(deps, held, verdict);
  // No watch tells when the errors end.
  return next.next === 'done' ? next : { ...next, inMs: Math.min(next.inMs, PATIENCE_MS) };
}
