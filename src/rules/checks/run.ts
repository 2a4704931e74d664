/** The checks that need nothing but the Job and the ledger. */
import { show } from '../job/text.js';
import type { JobRun } from '../runs/job-run.js';
import { changedMutableParts, digestParts } from '../runs/parts.js';
import { describeToken, unusedToken } from '../runs/tokens.js';
import { check, objection } from './check.js';

export const notRequested = check([], ({ run: { spec }, plan }) => {
  const token = unusedToken(plan, spec.rerunTokens);
  if (token) return objection('Rerun', 'settled', describeToken(plan, token));
  return spec.rerunRequested ? objection('Rerun', 'changed', 'an update changed the Job to this version') : [];
});

/** The Job is no longer the one that ran. Only an edit in place is settled: a policy may move the hash back and forth. */
export const sameVersion = check([], ({ run: { spec, metadata }, plan }) => {
  if (plan.hash === spec.versionHash) return [];
  const parts = digestParts(plan, metadata.namespace, undefined);
  const edits = spec.series === plan.series ? changedMutableParts(spec.parts ?? {}, parts) : [];
  if (edits.length === 0) return objection('NewVersion', 'changed', 'the version-hash changed');
  return edits.flatMap((detail) => objection('NewVersion', 'settled', detail));
});

export const whole = check([], ({ run }) =>
  run.spec.partial
    ? objection('Partial', 'changed', 'the last run ended early by its successPolicy, or was scaled on the way')
    : [],
);

export function isSuperseded({ metadata, spec }: JobRun, runs: readonly JobRun[]): boolean {
  const isLater = (other: JobRun): boolean =>
    other.metadata.name !== metadata.name && other.spec.series === spec.series && other.spec.sequence >= spec.sequence;
  return spec.superseded || runs.some(isLater);
}

/** A, then B, then A again: B may have undone what A did. Under `once` any completed run will do. */
export const notSuperseded = check([], ({ run, runs, plan }) =>
  plan.settings.run !== 'once' && isSuperseded(run, runs)
    ? objection('Superseded', 'changed', 'another version started after this one last ran')
    : [],
);

export const notUndone = check([], ({ run }) => {
  const { undoneBy, undoneOn = 'delete or rollback' } = run.spec;
  return undoneBy ? objection('Undone', 'changed', `the ${undoneOn} hook ${show(undoneBy)} has run since`) : [];
});
