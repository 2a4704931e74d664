/** A deployer does not send a Job that exists. So one with a new rerun token that no update replaced has to go. */
import type { CachedJob } from '../../cluster/cache/job-index.js';
import { refetchJob } from '../../cluster/client/jobs.js';
import { readPolicies } from '../../cluster/client/namespaces.js';
import { deployerOf } from '../../rules/deployers/deployers.js';
import { senderOwnsAnnotation } from '../../rules/edits/owned-fields.js';
import type { StoredJob } from '../../rules/job/job.js';
import { RERUN_ANNOTATION } from '../../rules/job/names.js';
import { roleOf } from '../../rules/plan/kinds.js';
import { planStored, whyLeftAlone, type Plan } from '../../rules/plan/plan.js';
import { describeToken } from '../../rules/runs/tokens.js';
import type { ControllerDeps } from '../deps.js';
import { UPGRADE_GRACE_MS } from './staleness.js';

export interface Tokens {
  /** Whether memory shows that the Job may have one. */
  concern(job: CachedJob): boolean;
  /** Why the Job is to go, and in how long. */
  look(job: CachedJob): Promise<{ job: StoredJob; why: string; waitMs: number } | undefined>;
  forget(uid: string): void;
}

/** Only a token that the Job will have when it is sent again. */
function tokenToCome({ sent, settings, sources }: Plan): string | undefined {
  return sources.rerun?.from === 'policy' || senderOwnsAnnotation(sent, RERUN_ANNOTATION) ? settings.rerun : undefined;
}

export function createTokens(deps: ControllerDeps): Tokens {
  const { api, view, ledger } = deps;
  const noticedMs = new Map<string, number>();

  const concern = ({ namespace, finished, recordName, takesTokens }: CachedJob): boolean =>
    finished &&
    Boolean(recordName) &&
    (takesTokens === 'own' ||
      (takesTokens === 'policy' && view.policiesIn(namespace).some(({ spec }) => spec?.settings?.rerun)));

  return {
    concern,
    forget: (uid) => void noticedMs.delete(uid),
    async look(summary) {
      const { namespace, uid, recordName = '' } = summary;
      const job = concern(summary) ? await refetchJob(api, summary) : undefined;
      const plan = job && !job.metadata.deletionTimestamp && planStored(job, await readPolicies(api, namespace));
      const token = plan && roleOf(plan.origin) === 'resource' && !whyLeftAlone(plan) && tokenToCome(plan);
      const run = token ? await ledger.get(namespace, recordName) : undefined;
      if (!job || !plan || !token || !run || run.spec.rerunTokens?.includes(token)) return void noticedMs.delete(uid);
      if (!noticedMs.has(uid)) noticedMs.set(uid, deps.nowMs());
      const graceMs = deployerOf(plan.origin).sendsMissingJobs ? 0 : UPGRADE_GRACE_MS;
      return { job, why: describeToken(plan, token), waitMs: noticedMs.get(uid)! + graceMs - deps.nowMs() };
    },
  };
}
