/** The server's decision, made with a user's rights. What the user may not see is a doubt, never a difference. */
import { hasStatus } from '../../cluster/client/api.js';
import { createObserver, type JobObservation } from '../../cluster/observer.js';
import { valueOf } from '../../rules/facts/fact.js';
import type { Observation } from '../../rules/facts/observation.js';
import { groundsOfferedBy, type Ground } from '../../rules/grounds/grounds.js';
import type { KubeObject } from '../../rules/job/job.js';
import type { Plan } from '../../rules/plan/plan.js';
import { describePolicies, isClusterPolicyId, type JobPolicy } from '../../rules/plan/policy.js';
import { formatSetting } from '../../rules/plan/setting-values.js';
import { decide } from '../../rules/questions/decide.js';
import { differencesFrom, duplicateOf, standingOf, standingsOf } from '../../rules/questions/duplicate.js';
import { latestOf, type JobRun } from '../../rules/runs/job-run.js';
import { say } from '../../rules/verdict/say.js';
import { messageOf } from '../../runtime/errors.js';
import type { Reader } from '../shared/observer.js';
import type { Forecast } from './explanation.js';
import { inNextRevision } from './release.js';
import { afterApplying, arrivingBefore } from './world.js';

const BY_TIME = 'its inputs were compared by their keys and the time of their last write, and not by content';

export interface Foresight {
  /** With the name that it will have. */
  plan: Plan;
  verdict: Forecast;
  ground?: Ground;
  lastRun?: JobRun;
  differences: string[];
  notes: string[];
}

/** What is sent along with a Job. */
export interface Manifests {
  /** Those in force once it is sent. */
  policies: readonly JobPolicy[];
  /** The user may not read the cluster's policies. */
  isPartial?: boolean;
  objects: KubeObject[];
}

/** A reason to run stands whatever is hidden. If what the user cannot read is the only one, the server may find none. */
function forecast(plan: Plan, observation: Observation, doubts: string[]): Pick<Foresight, 'verdict' | 'ground'> {
  let verdict = decide(plan, observation);
  const [offered] = groundsOfferedBy(plan, observation.detectRepairs);
  const isDeployHidden = observation.facts.deploy.is !== 'known';
  const hidden = standingsOf(plan, observation)
    .map((standing) => ({ ...standing, ground: isDeployHidden ? offered : standing.ground }))
    .find(({ objections, ground }) => {
      const mayMatch = ground !== undefined || plan.settings['on-duplicate'] === 'reject';
      return mayMatch && objections.length > 0 && objections.every(({ certainty }) => certainty === 'unread');
    });
  const unread = verdict.outcome === 'run' && 'objections' in verdict && hidden ? hidden.objections : [];
  if (hidden && unread.length > 0) verdict = duplicateOf([hidden], plan);
  const all = [...new Set([...doubts, ...unread.map(({ detail }) => detail)])];
  const [message, ground] = [say(verdict, plan, 'would'), verdict.cause === 'Duplicate' ? verdict.ground : undefined];
  if (all.length === 0) return { verdict: { kind: verdict.outcome, message }, ground };
  const uncertain = `uncertain: ${all.join('; ')}. If that makes no difference, it ${message}`;
  return { verdict: { kind: 'uncertain', message: uncertain }, ground };
}

function differencesOf(last: JobRun, plan: Plan, observation: Observation): string[] {
  const changes = standingOf(last, plan, observation).objections.filter(
    ({ cause, certainty }) => (certainty === 'changed' || certainty === 'settled') && cause !== 'Deploy',
  );
  const parts = last.spec.versionHash === plan.hash ? [] : differencesFrom(last, observation);
  // The parts say more than that the version changed.
  const others = changes.filter(({ cause }) => cause !== 'NewVersion' || parts.length === 0);
  return [...parts, ...others.map(({ detail }) => detail)];
}

async function observeUpcoming(
  { observer, deps }: Reader,
  namespace: string,
  plan: Plan,
  { policies, objects }: Manifests,
): Promise<JobObservation> {
  // Without a file, the hooks of the last revision are the best guess at those of the next.
  const hooks = valueOf(await observer.helm.revisionOf(namespace, plan, { upcoming: true }))?.revision.hooks ?? [];
  const coming = [...hooks.flatMap(({ object }) => object ?? []), ...arrivingBefore(plan, objects)];
  const api = afterApplying(deps.api, namespace, plan, coming);
  return createObserver({ ...deps, api }).job(namespace, plan, { policies, waits: 'not', upcoming: true });
}

export async function foresee(
  reader: Reader,
  namespace: string,
  written: Plan,
  manifests: Manifests,
): Promise<Foresight> {
  const { policies } = manifests;
  const { plan, doubt } = await inNextRevision(reader, namespace, written, policies);
  const doubts = doubt ? [doubt] : [];
  const prerequisites = plan.settings['wait-for'];
  const [observed, missing] = await Promise.all([
    observeUpcoming(reader, namespace, plan, manifests),
    reader.observer.missing({ namespace, prerequisites, policies, waiter: plan.sent }).catch((error) => {
      if (!hasStatus(error, 403)) throw error;
      doubts.push(`${formatSetting(prerequisites)} cannot be checked: ${messageOf(error)}`);
      return [];
    }),
  ]);
  const observation = { ...observed, missing };
  const lastRun = latestOf(observation.runs.filter(({ spec }) => spec.series === plan.series));
  const keyless = lastRun && lastRun.spec.versionHash !== plan.hash && reader.deps.person?.keyless;
  // A duplicate may be matched with the run of another series.
  const related = observation.runs.filter((run) => run === lastRun || run.spec.versionHash === plan.hash);
  const hidden = [...new Set(related.flatMap(({ spec }) => spec.policies ?? []))].filter(isClusterPolicyId);
  if (manifests.isPartial && hidden.length > 0)
    doubts.push(`you may not read ${describePolicies(hidden)}, which gave the last run a setting`);
  const byTime =
    reader.deps.person?.keyless && valueOf(observation.facts.inputs)?.inputs.some(({ writtenAt }) => writtenAt);
  return {
    plan,
    ...forecast(plan, observation, doubts),
    lastRun,
    differences: lastRun ? differencesOf(lastRun, plan, observation) : [],
    notes: [
      ...(keyless ? [`more may differ, such as commands, env and inputs: ${keyless}`] : []),
      ...(byTime && lastRun?.spec.versionHash === plan.hash ? [BY_TIME] : []),
    ],
  };
}
