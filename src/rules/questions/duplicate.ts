/** Is there a ground to skip this Job, and does a run of it still count? */
import type { Match } from '../checks/check.js';
import { matchOf, objectionsTo, type AnyObjection } from '../checks/checks.js';
import { FORGOTTEN } from '../checks/forgotten.js';
import { lastRevisionOf, type Deploy } from '../facts/deploy.js';
import { valueOf } from '../facts/fact.js';
import type { Observation } from '../facts/observation.js';
import { groundFor, type Ground } from '../grounds/grounds.js';
import { migration } from '../grounds/migration.js';
import { isAppliedAgain } from '../grounds/repeat.js';
import { runsEveryTime } from '../plan/defaults.js';
import { roleOf } from '../plan/kinds.js';
import type { Plan } from '../plan/plan.js';
import { latestOf, type JobRun } from '../runs/job-run.js';
import { changedParts } from '../runs/parts.js';
import type { Duplicate, Judgement } from '../verdict/verdict.js';

/** The runs that could stand for the Job. */
export function twinsOf({ settings: { run }, hash, series }: Plan, runs: readonly JobRun[]): JobRun[] {
  const twins = runs.filter(
    ({ spec }) => (run === 'once-ever' || spec.versionHash === hash) && (run === 'once' || spec.series === series),
  );
  return run === 'once-ever' ? twins.sort((a, b) => b.spec.sequence - a.spec.sequence) : twins;
}

/** What differs between the Job and a run of another version. */
export function differencesFrom({ spec }: JobRun, { parts, facts }: Observation): string[] {
  const keyId = valueOf(facts.inputs)?.keyId;
  return spec.parts && parts
    ? changedParts(spec.parts, parts, keyId !== undefined && keyId === spec.context?.keyId)
    : [];
}

/** `helm rollback` does not undo a schema, so it is no reason to run an ordinary migration whose version has completed. */
function rollsBackTo(match: Match, deploy: Deploy | undefined): boolean {
  const { plan, run, detectRepairs } = match;
  if (deploy?.operation !== 'rollback' || !deploy.revision || roleOf(plan.origin) !== 'resource') return false;
  const { earlier, revision } = deploy.revision;
  // A revision that was pruned may have been an uninstall.
  const last = lastRevisionOf(run, earlier) ?? Infinity;
  const isAllOnRecord = earlier.filter(({ number }) => number >= last).length === revision - last;
  return isAllOnRecord && migration.offeredBy(plan, detectRepairs) !== undefined && migration.holds(match, deploy);
}

export interface Standing {
  run: JobRun;
  /** Why the run no longer counts. */
  objections: AnyObjection[];
  ground?: Ground;
  /** A rollback returns the series to this run. */
  isRollback: boolean;
}

export function standingOf(run: JobRun, plan: Plan, observation: Observation): Standing {
  const match = matchOf(run, plan, observation);
  const isRollback = rollsBackTo(match, valueOf(observation.facts.deploy));
  const objections = objectionsTo(match, observation).filter(
    ({ cause }) => !isRollback || (cause !== 'Superseded' && cause !== 'OtherRevision'),
  );
  return { run, objections, ground: groundFor(match, observation.facts), isRollback };
}

/** Nobody can miss a rejection, so only a Job that runs on every deploy needs a ground for one. */
const needsGround = ({ settings }: Plan): boolean =>
  settings['on-duplicate'] === 'skip' || settings.run === 'on-deploy';

/** The verdict if these runs count. */
export function duplicateOf(matches: Standing[], plan: Plan): Duplicate {
  const applied = matches.find(({ run, ground }) => ground && isAppliedAgain(run, plan));
  const { run, ground, isRollback } = applied ?? matches[0]!;
  const remedy = { namespace: run.metadata.namespace, runs: matches.map((match) => match.run.metadata.name) };
  const outcome = applied ? 'skip' : plan.settings['on-duplicate'];
  return { outcome, cause: 'Duplicate', run, ground, isRollback, remedy };
}

/**
 * Within a series the JobRun's name settles who claimed a version. Across series each Job writes its claim and then
 * reads the others': of two that see each other, the one with the greater UID withdraws.
 */
function awaitClaimant(twins: JobRun[], { sent }: Plan, { facts }: Observation): Judgement | undefined {
  const [uid, jobs] = [sent.metadata.uid ?? '', valueOf(facts.jobs)];
  const claims = twins.filter(({ spec }) => spec.outcome === 'Running');
  const rivals = claims.filter(({ spec }) => spec.job.uid !== uid && (jobs?.get(spec.job.uid) ?? 'idle') !== 'idle');
  if (!rivals[0]) return undefined;
  const yields = rivals.some(({ spec }) => jobs?.get(spec.job.uid) === 'running' || spec.job.uid < uid);
  const withdraw = yields ? claims.find(({ spec }) => spec.job.uid === uid) : undefined;
  return { outcome: 'wait', cause: 'Claimed', rival: rivals[0].spec.job, withdraw };
}

function whyItRuns(twins: JobRun[], standing: Standing | undefined, plan: Plan, observation: Observation): Judgement {
  const { objections } = standing ?? { objections: twins[0]?.spec.outcome === 'Forgotten' ? FORGOTTEN : [] };
  if (objections[0]) return { outcome: 'run', cause: objections[0].cause, objections };
  if (standing)
    return { outcome: 'run', cause: 'Deploy', after: valueOf(observation.facts.deploy)?.revision?.jobThatRan };
  if (twins[0]) return { outcome: 'run', cause: 'Retry', last: twins[0].spec.outcome };
  const previous = latestOf(observation.runs.filter(({ spec }) => spec.series === plan.series));
  if (!previous) return { outcome: 'run', cause: 'FirstRun' };
  return { outcome: 'run', cause: 'NewVersion', differences: differencesFrom(previous, observation) };
}

export function standingsOf(plan: Plan, observation: Observation): Standing[] {
  const completed = twinsOf(plan, observation.runs).filter(({ spec }) => spec.outcome === 'Complete');
  return completed.map((run) => standingOf(run, plan, observation));
}

export function isDuplicate(plan: Plan, observation: Observation): Judgement {
  if (runsEveryTime(plan))
    return plan.settings.run === 'always' ? { outcome: 'run', cause: 'Always' } : { outcome: 'run', cause: 'Deploy' };
  const standings = standingsOf(plan, observation);
  const matches = standings.filter(
    ({ objections, ground }) => objections.length === 0 && (ground ?? !needsGround(plan)),
  );
  if (matches.length > 0) return duplicateOf(matches, plan);
  const twins = twinsOf(plan, observation.runs);
  return awaitClaimant(twins, plan, observation) ?? whyItRuns(twins, standings[0], plan, observation);
}
