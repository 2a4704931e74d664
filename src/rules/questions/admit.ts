/** Patch, hold or refuse this new Job? Admission answers from memory, and a hold leaves the rest to the controller. */
import { isIgnored } from '../job/job.js';
import { runsEveryTime } from '../plan/defaults.js';
import { whyLeftAlone, type Plan } from '../plan/plan.js';
import { badSettings, type Hold, type Verdict } from '../verdict/verdict.js';

/** What memory shows around the Job. */
export interface Surroundings {
  /** There is a run of the Job's series or, with `once`, of its version-hash. */
  hasRelatedRun: boolean;
  /** A Job that is past its TTL has the new one's name. */
  displacesKeptJob?: boolean;
  /** For a Job that jobgate creates: the caller whose update must confirm it. */
  awaits?: string;
}

export const asksForOrder = ({ settings }: Plan): boolean =>
  settings['wait-for'].length > 0 || settings.concurrency === 'queue';

function purposeOfHold(
  plan: Plan,
  { hasRelatedRun, displacesKeptJob, awaits }: Surroundings,
): Hold['purpose'] | undefined {
  const { settings, sources, sent } = plan;
  if (awaits !== undefined) return 'confirm';
  if (asksForOrder(plan)) return settings['wait-for'].length > 0 ? 'prerequisites' : 'queue';
  if (settings.run === 'never') return 'pass';
  if (!runsEveryTime(plan) && hasRelatedRun) return 'compare';
  // A name admits one Job at a time. A series that spans names has no such lock.
  if (!runsEveryTime(plan) && (sent.metadata.generateName || sources.series)) return 'claim';
  // Only a held Job reaches the trusted path, on which the old one can be deleted.
  return displacesKeptJob ? 'make-way' : undefined;
}

/** The answer, if the manifest alone gives it. */
export function admitByManifest(plan: Plan): (Verdict & { outcome: 'refuse' | 'ignore' }) | undefined {
  if (plan.errors.length > 0 && !isIgnored(plan.sent)) return badSettings(plan.errors);
  const what = whyLeftAlone(plan);
  return what === undefined ? undefined : { outcome: 'ignore', cause: 'Untouched', what };
}

export const admitted = ({ settings }: Plan): Verdict & { outcome: 'admit' } => ({
  outcome: 'admit',
  cause: settings.run === 'always' ? 'Always' : 'Admitted',
});

/** For a Job that `admitByManifest` leaves open. */
export function admit(plan: Plan, surroundings: Surroundings): Hold | (Verdict & { outcome: 'admit' }) {
  const purpose = purposeOfHold(plan, surroundings);
  return purpose ? { outcome: 'hold', cause: 'Held', purpose } : admitted(plan);
}
