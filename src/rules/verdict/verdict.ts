/** A verdict is data: an outcome, its cause, the evidence and a remedy. `say` words it, and nothing reads the words. */
import type { AnyObjection } from '../checks/checks.js';
import type { Missing } from '../facts/observation.js';
import type { Ground } from '../grounds/grounds.js';
import type { JobIdentity, JobRun, Outcome } from '../runs/job-run.js';

/** How to run a duplicate all the same. */
export interface Remedy {
  namespace: string;
  /** The JobRuns to delete. */
  runs: string[];
  /** There is no cluster, and so nothing to delete. */
  inMemory?: boolean;
}

type RunEvidence =
  | { cause: 'FirstRun' | 'Always' }
  /** No ground holds. `after` is the hook whose run made this revision more than a repeat. */
  | { cause: 'Deploy'; after?: string }
  | { cause: 'NewVersion'; differences: string[] }
  | { cause: 'Retry'; last: Outcome }
  | { cause: AnyObjection['cause']; objections: AnyObjection[] };

export interface Duplicate {
  outcome: 'skip' | 'reject';
  cause: 'Duplicate';
  run: JobRun;
  /** A skip always has one. */
  ground?: Ground;
  /** A rollback returns the series to this run. */
  isRollback: boolean;
  remedy: Remedy;
}

/** What `decide` makes of a Job and its evidence. */
export type Judgement =
  | ({ outcome: 'run' } & RunEvidence)
  | Duplicate
  | {
      outcome: 'wait';
      cause: 'Prerequisites' | 'Cycle';
      missing: readonly Missing[];
      untilMs: number;
      cycle?: string[];
    }
  | { outcome: 'wait'; cause: 'Queued'; rival: JobIdentity }
  /** `withdraw` is this Job's own claim, which it must give up for the other to go ahead. */
  | { outcome: 'wait'; cause: 'Claimed'; rival: JobIdentity; withdraw?: JobRun }
  | { outcome: 'pass'; cause: 'Never' }
  | { outcome: 'fail'; cause: 'WaitTimeout'; missing: readonly Missing[]; timeout: string };

export type Hold = {
  outcome: 'hold';
  cause: 'Held';
  purpose: 'prerequisites' | 'pass' | 'compare' | 'claim' | 'queue' | 'make-way' | 'confirm';
};

/** A Job that starts without having been judged. */
export type LetGo =
  | { outcome: 'run'; cause: 'Unchecked'; because: 'no-ledger' | 'not-held' }
  | { outcome: 'run'; cause: 'LeftEnforce'; because: 'left-alone' | 'mode' };

export type Verdict =
  | Judgement
  | Hold
  | LetGo
  | { outcome: 'admit'; cause: 'Admitted' | 'Always' }
  | { outcome: 'patch'; cause: 'Create' | 'Update'; patched: boolean }
  | { outcome: 'ignore'; cause: 'Untouched'; what: string }
  | { outcome: 'refuse'; cause: 'BadSetting'; errors: string[] }
  | { outcome: 'replace'; cause: 'Changed'; what: string }
  | { outcome: 'refuse'; cause: 'NotReplaceable'; what: string; obstacle?: string };

/** Why a pod's gate comes off. */
export type GateRemoval = 'ready' | 'let-through' | 'unasked' | 'mode';

export type PodVerdict =
  | { outcome: 'start'; cause: GateRemoval }
  /** Its workload has moved on to another revision. */
  | { outcome: 'delete' }
  /** At `untilMs` the verdict may change by itself. With nothing missing, its workload has changed. */
  | { outcome: 'wait'; missing: readonly Missing[]; cycle?: string[]; untilMs?: number };

export const badSettings = (errors: string[]): Verdict & { outcome: 'refuse' } => ({
  outcome: 'refuse',
  cause: 'BadSetting',
  errors,
});
