/** Installing again may mean a new database, so a run counts only for the installation that it saw. */
import { deployerOf } from '../deployers/deployers.js';
import { lastRevisionOf, type Deploy } from '../facts/deploy.js';
import { show } from '../job/text.js';
import { isVouchedFor } from '../plan/plan.js';
import { releaseOf, witnessesOfRun } from '../runs/context.js';
import type { JobRun } from '../runs/job-run.js';
import { check, hasContext, isStillThere, objection } from './check.js';

const NO_RECORD =
  'jobgate found no release Secret for it. Grant the chart value rbac.helmReleases, or set jobgate.dev/run: on-change';
const NO_WITNESS =
  'no ServiceAccount, ConfigMap, Service or workload of its application shows that this is the same installation. ' +
  'To skip it all the same, set jobgate.dev/run or jobgate.dev/version';

/** Whether the run was made for this installation of the release. Undefined if nothing shows it either way. */
export function isSameInstallation(run: JobRun, { release, revision, witnesses }: Deploy): boolean | undefined {
  const { context } = run.spec;
  if ((releaseOf(context) ?? release) !== release && !releaseOf(context)?.startsWith('owner/')) return false;
  if (!revision) {
    const then = witnessesOfRun(run.spec, witnesses);
    return then.length > 0 ? then.some(({ uid }) => witnesses.some((now) => now.uid === uid)) : undefined;
  }
  const last = lastRevisionOf(run, revision.earlier);
  // A rollback after `uninstall --keep-history` keeps the time of the first install.
  if (last === undefined || revision.earlier.some(({ number, status }) => number >= last && status === 'uninstalled'))
    return false;
  const installedAt =
    context?.release?.installedAt ?? revision.earlier.find(({ number }) => number === last)?.content?.installedAt;
  return installedAt === undefined ? undefined : installedAt === revision.installedAt;
}

export const sameInstallation = check(
  ['deploy'],
  (match): ReturnType<typeof objection<'Reinstalled' | 'NoRecord' | 'NoWitness'>> => {
    const { run, plan, deploy } = match;
    const isSame = deploy && isSameInstallation(run, deploy);
    if (isSame) return [];
    if (deploy && isSame === false)
      return objection(
        'Reinstalled',
        'changed',
        `${show(deploy.release)} is not the installation that the last run saw`,
      );
    if (run.spec.context?.release)
      return objection('NoRecord', 'doubt', "Helm's release Secret is gone or cannot be read");
    if (isVouchedFor(plan)) return [];
    if (deployerOf(plan.origin).releases?.recordsIn) return objection('NoRecord', 'doubt', NO_RECORD);
    return isStillThere(match) ? [] : objection('NoWitness', 'doubt', NO_WITNESS);
  },
  (match) => hasContext(match) && deployerOf(match.plan.origin).releases !== undefined,
);
