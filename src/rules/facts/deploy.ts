import type { Job } from '../job/job.js';
import type { Trigger } from '../prerequisites/kind.js';
import type { ReleaseMark } from '../runs/context.js';
import type { Witness } from '../runs/installation.js';
import { lastUsedMs, type JobRun } from '../runs/job-run.js';

/** A revision of a Helm release, before the one that a Job is part of. */
export interface EarlierRevision {
  number: number;
  /** Helm's word, such as `deployed`, `superseded`, `failed` or `uninstalled`. */
  status: string;
  createdMs: number;
  /** Read only for the revisions that a question needs, and absent if that failed. */
  content?: { installedAt: string; digest: string; isRollback: boolean };
}

/** What a deploy that is under way has in store for one Job. */
export type Intent =
  /** `succeeded` is Helm's word for this revision. */
  | { to: 'run-hook'; job: Job; succeeded: boolean }
  /** `previous` is the Job in the revision that last applied it. */
  | { to: 'apply'; job: Job; previous?: Job }
  /** Argo CD shows it as OutOfSync, and does not say what it will become. */
  | { to: 'sync' };

/** The Helm release, Argo CD application or Flux Kustomization that a Job belongs to, and what it is doing. */
export interface Deploy {
  /** As in `helm/shop`. */
  release: string;
  /** `none`: nothing is under way, so a Job that arrives is put back by drift correction, or by a person. */
  operation: 'install' | 'upgrade' | 'rollback' | 'uninstall' | 'sync' | 'none';
  /** Helm tells its installations apart by its revisions. */
  revision?: ReleaseMark & {
    /** Those that are still on record, newest first. */
    earlier: EarlierRevision[];
    /** The first hook or ordinary Job that comes before the Job in this revision, and is not known to have gone without a pod. */
    jobThatRan?: string;
  };
  /** Argo CD and Flux tell them apart by these. */
  witnesses: Witness[];
  /** A digest of the revision of their source. */
  source?: string;
  /**
   * Only when the question is whether a Job has been done. `trigger` changes when the deploy moves on. One that
   * `hasFailed` may have rolled a workload out without reaching the Job.
   */
  underWay?: { sinceMs: number; intent?: Intent; trigger: Trigger; hasFailed: boolean };
}

/** The number of the last revision in which the Job ran or was skipped. A run that has no mark is placed by its time. */
export function lastRevisionOf(run: JobRun, earlier: readonly EarlierRevision[]): number | undefined {
  return run.spec.context?.release?.revision ?? earlier.find(({ createdMs }) => createdMs <= lastUsedMs(run))?.number;
}
