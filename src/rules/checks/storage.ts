import type { Storage } from '../facts/databases.js';
import { show } from '../job/text.js';
import type { Plan } from '../plan/plan.js';
import { kindAndName } from '../runs/context.js';
import type { RunSpec } from '../runs/job-run.js';
import { check, objection } from './check.js';

/** `bound-to` says where the Job's work is kept, so jobgate does not look for it. */
export const heedsDatabases = ({ settings }: Plan): boolean => settings['bound-to'].length === 0;

/** Times are cut to the second. Within one, an object that was last written before the Job finished is older. */
function isYounger(
  { createdAt, resourceVersion }: Storage,
  { startedAt, finishedAt = startedAt, finishedVersion }: RunSpec,
): boolean {
  if (createdAt !== finishedAt) return createdAt > finishedAt;
  return finishedVersion !== undefined && Number(resourceVersion) > Number(finishedVersion);
}

/** A database whose storage is younger than the run cannot hold what the run did. */
export const dataStillThere = check(
  ['databases'],
  ({ run, plan, databases }) =>
    databases.flatMap(({ workload, onClaims, storage }) => {
      // A pod's storage goes with each restart of a node, which is too often for work that is to be done once.
      if (!onClaims && plan.settings.run === 'once-ever') return [];
      if (!storage) return objection('NewStorage', 'changed', `the database ${show(workload)} has no storage`);
      const detail = `the database ${show(workload)} has storage that is younger than the last run (${kindAndName(storage)})`;
      return isYounger(storage, run.spec) ? objection('NewStorage', 'settled', detail) : [];
    }),
  ({ plan }) => heedsDatabases(plan),
);
