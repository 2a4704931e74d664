import { contextOf, type Observation } from '../facts/observation.js';
import type { Plan } from '../plan/plan.js';
import type { JobRun } from '../runs/job-run.js';
import { asIfEnforced, withGapsFilled } from '../runs/transitions.js';
import type { Match } from './check.js';
import { notForgotten } from './forgotten.js';
import { sameIdentities } from './identities.js';
import { sameInputs } from './inputs.js';
import { sameInstallation } from './installation.js';
import { noOtherRevision, notRunInThisRevision } from './revisions.js';
import { notRequested, notSuperseded, notUndone, sameVersion, whole } from './run.js';
import { dataStillThere } from './storage.js';
import { seenThroughout, seenToStart } from './unseen.js';

/** A completed run counts while it passes all of these. The first that objects gives the verdict its cause. */
const CHECKS = [
  notRequested,
  sameVersion,
  whole,
  notSuperseded,
  notUndone,
  notForgotten,
  seenToStart,
  sameInstallation,
  sameIdentities,
  sameInputs,
  dataStillThere,
  notRunInThisRevision,
  noOtherRevision,
  seenThroughout,
] as const;

/** Under `once-ever`, no change of the Job and no other deploy is a reason to run. */
const FOR_EVER = [notRequested, whole, seenToStart, sameInstallation, sameIdentities, dataStillThere];

export type AnyObjection = ReturnType<(typeof CHECKS)[number]>[number];

export function matchOf(stored: JobRun, plan: Plan, { runs, facts, detectRepairs, inAudit }: Observation): Match {
  const run = inAudit ? asIfEnforced(stored) : stored;
  const now = run.spec.context?.provisional && contextOf(plan, facts);
  return { run: now ? withGapsFilled(run, now) : run, plan, runs, detectRepairs };
}

/** Every reason why a completed run no longer counts. */
export function objectionsTo(match: Match, { facts }: Observation): AnyObjection[] {
  const checks = match.plan.settings.run === 'once-ever' ? FOR_EVER : CHECKS;
  return checks.flatMap<AnyObjection>((check) => check(match, facts));
}
