import type { Deploy } from '../../rules/facts/deploy.js';
import type { Fact } from '../../rules/facts/fact.js';
import type { Digester } from '../../rules/job/inputs.js';
import type { Job } from '../../rules/job/job.js';
import type { Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import type { Config } from '../../runtime/config.js';
import type { KubeApi } from '../client/api.js';
import type { Ledger } from '../ledger/ledger.js';
import type { HelmStorage } from './helm-storage.js';

export interface ReaderDeps {
  api: KubeApi;
  ledger: Ledger;
  helmStorage: HelmStorage;
  config(): Config;
  /** Undefined for a reader who may not see jobgate's key. */
  digester(): Digester | undefined;
  /** Set when a person reads, with their own rights. `keyless` says why they lack jobgate's key, if they do. */
  person?: { keyless?: string };
}

/** The moment that a question is about. Without any field, it is now. */
export interface Moment {
  /** For a Job that started before this reading: when. What was written since is not what it saw. */
  startedAtMs?: number;
  /** For a Job that is yet to be created: it is taken to be part of an unchanged next deploy. */
  upcoming?: boolean;
  /** In audit mode: an earlier hook that ran although it was a duplicate is taken to have been skipped. */
  inAudit?: boolean;
}

export interface DeployQuery extends Moment {
  namespace: string;
  plan: Plan;
  policies: readonly JobPolicy[];
  /** The run of the Job's own series and version. */
  run?: JobRun;
}

export interface ReleaseQuery {
  namespace: string;
  release: string;
  /** The name of the Job that something waits for, that Job if it exists, and its run. */
  name: string;
  job?: Job;
  run?: JobRun;
  /** Given if `name` is that of a series whose Jobs have other names. */
  isOfSeries?: (manifest: Job) => boolean;
}

/** Reads one kind of deployer's records. Nothing else does. */
export interface DeployFinder {
  /** The deploy that a Job is part of. */
  ofJob(query: DeployQuery): Promise<Fact<Deploy | undefined>>;
  /** What a release is doing now, and has in store for one of its Jobs. Undefined if it is not installed. */
  ofRelease(query: ReleaseQuery): Promise<Fact<Deploy | undefined>>;
}
