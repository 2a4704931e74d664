/** Places a Job from a file in the release, and the revision, that will send it. */
import { deployerOf } from '../../rules/deployers/deployers.js';
import { type Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { releaseOf } from '../../rules/runs/context.js';
import { latestOf, type JobRun } from '../../rules/runs/job-run.js';
import type { Reader } from '../shared/observer.js';

/**
 * A deployer names the release on a Job only as it sends it. Without that, a file would look like another
 * installation, so it is taken to be of the last run's release.
 */
function inReleaseOf(last: JobRun | undefined, plan: Plan): Plan {
  const { sent, origin } = plan;
  const release = releaseOf(last?.spec.context);
  const { releases } = deployerOf(origin);
  if (!release?.startsWith(`${origin.sender}/`) || !releases || releases.of(sent, 'Job')) return plan;
  const marks = releases.marks(sent, release);
  const labels = { ...marks.labels, ...sent.metadata.labels };
  const annotations = { ...marks.annotations, ...sent.metadata.annotations };
  return { ...plan, sent: { ...sent, metadata: { ...sent.metadata, labels, annotations } } };
}

export interface Placed {
  plan: Plan;
  /** Why it is not known whether its name ends in a revision number. */
  doubt?: string;
}

export async function inNextRevision(
  { observer, deps }: Reader,
  namespace: string,
  written: Plan,
  policies: readonly JobPolicy[],
): Promise<Placed> {
  const own = latestOf(await deps.ledger.ofSeries(namespace, written.series));
  const [, stem, suffix] = /^(.+)-([1-9]\d*)$/.exec(written.sent.metadata.name ?? '') ?? [];
  const earlier = stem ? latestOf(await deps.ledger.ofSeries(namespace, stem)) : undefined;
  const placed = inReleaseOf(own ?? earlier, written);
  const plan = observer.plan(placed.sent, policies, placed.origin);
  if (!stem) return { plan };

  const fact = await observer.helm.revisionOf(namespace, plan, { upcoming: true });
  if (fact.is === 'unreadable' && earlier && !own)
    return { plan, doubt: `${fact.why}, which says whether its name ends in a revision` };
  if (fact.is !== 'known' || !fact.value) return { plan };
  const { head, revision } = fact.value;
  const names = [...revision.jobs.map(({ metadata }) => metadata.name), ...revision.hooks.map(({ name }) => name)];
  // `helm template` renders every revision as the first. A Job that was sent has an earlier one's number.
  const isOutdated =
    (suffix === '1' || plan.origin.stem !== undefined) && (earlier ?? names.includes(`${stem}-${head.number}`));
  const isNumbered = isOutdated || Number(suffix) === head.number + 1;
  if (!isNumbered || !(await observer.helm.isRevisionNumber(fact.value, head.number))) return { plan };
  const next = { ...plan.sent, metadata: { ...plan.sent.metadata, name: `${stem}-${head.number + 1}` } };
  return {
    plan: observer.plan(next, policies, { ...plan.origin, stem: deps.config().detectRepairs ? stem : undefined }),
  };
}
