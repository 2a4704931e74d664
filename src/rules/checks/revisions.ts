/** The checks on Helm's revisions. */
import { deployerOf } from '../deployers/deployers.js';
import { lastRevisionOf, type Deploy } from '../facts/deploy.js';
import { runsTwice } from '../job/hooks.js';
import { isVouchedFor } from '../plan/plan.js';
import type { JobRun } from '../runs/job-run.js';
import { check, followsLatest, hasContext, objection } from './check.js';

type Revision = NonNullable<Deploy['revision']>;

/** The digest of the chart and values with which the Job last ran or was skipped. */
export function lastDigestOf(run: JobRun, { earlier, revision, digest }: Revision): string | undefined {
  const last = lastRevisionOf(run, earlier);
  // The stored digest serves only once Helm has pruned the revision: a reader without jobgate's key makes others.
  if (last === revision) return digest;
  return earlier.find(({ number }) => number === last)?.content?.digest ?? run.spec.context?.release?.digest;
}

/** A revision in which jobgate did not see this Job may have undone its work. */
export const noOtherRevision = check(
  ['deploy'],
  ({ run, deploy }) => {
    const now = deploy?.revision;
    const last = now && lastRevisionOf(run, now.earlier);
    if (!now || last === undefined) return [];
    const other = (
      number: number,
      certainty: 'doubt' | 'changed',
      what: string,
    ): ReturnType<typeof objection<'OtherRevision'>> =>
      objection(
        'OtherRevision',
        certainty,
        `revision ${number} of the release ${what}, and may have undone the last run`,
      );
    const unknown = 'is no longer on record, or cannot be read';
    // Revisions were deleted, and Helm counts on from the newest that is left.
    if (last > now.revision) return other(last, 'doubt', unknown);
    for (let number = last + 1; number < now.revision; number++) {
      const content = now.earlier.find((one) => one.number === number)?.content;
      if (!content) return other(number, 'doubt', unknown);
      if (content.isRollback) return other(number, 'changed', 'was a rollback');
      if (![lastDigestOf(run, now), now.digest].includes(content.digest))
        return other(number, 'changed', 'had another chart or other values');
    }
    return [];
  },
  (match) => hasContext(match) && followsLatest(match) && deployerOf(match.plan.origin).releases !== undefined,
);

/** A hook for both before and after one operation goes the second time as it went the first. */
export const notRunInThisRevision = check(
  ['deploy'],
  ({ run, deploy }) => {
    const then = run.spec.context?.release;
    const isFirstOrSkipped = deploy?.revision && (then?.revision !== deploy.revision.revision || then.skipped);
    return isFirstOrSkipped
      ? []
      : objection('Deploy', 'changed', 'it is a hook for both before and after one operation');
  },
  ({ plan }) => runsTwice(plan.sent) && (!isVouchedFor(plan) || plan.settings.run === 'on-deploy'),
);
