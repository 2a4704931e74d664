import type { UserInfo } from '../cluster/client/access.js';
import type { Job, JobSpec, StoredJob } from '../rules/job/job.js';
import { planJob, type Plan } from '../rules/plan/plan.js';
import type { JobPolicy } from '../rules/plan/policy.js';
import { stampedOrigin } from '../rules/plan/stamp.js';
import type { Revision } from '../rules/pods/revision.js';
import { say } from '../rules/verdict/say.js';
import { badSettings, type Duplicate, type Judgement, type Verdict } from '../rules/verdict/verdict.js';
import type { Config } from '../runtime/config.js';
import type { ReportDecision } from '../runtime/decisions.js';
import type { Answer } from './response.js';
import type { CreateReview, Review } from './review.js';

export interface Recollection {
  /** There is a run of the Job's series or, with `once`, of its version-hash. */
  related: boolean;
  looping: boolean;
}

/** What admission needs of the world, with or without a cluster. */
export interface Gate {
  config(): Config;
  nowMs(): number;
  /** These two answer from memory, unless memory is known to be stale. */
  policies(namespace: string): Promise<readonly JobPolicy[]>;
  recall(namespace: string, plan: Plan): Promise<Recollection>;
  /** The verdict from fresh reads, policies included. Writes nothing. */
  confirm(namespace: string, plan: Plan, inAudit: boolean): Promise<{ plan: Plan; verdict: Judgement }>;
  /** A review showed this Job. With a cluster, that is only a hint to look at the real one. */
  notice(namespace: string, job: Job, operation: 'UPDATE' | 'DELETE'): Promise<void>;
  cluster?: ClusterGate;
}

export interface ClusterGate {
  username: string;
  isWebhookToken(token: string): boolean;
  findJob(namespace: string, name: string): Promise<StoredJob | undefined>;
  /** A held Job, a gated pod or a JobPolicy is about to be stored. */
  expectHeldJob(): void;
  expectGatedPod(): void;
  expectPolicy(namespace: string): void;
  /** From memory. */
  policyCountIn(namespace: string): number;
  isLedgerOverfull(namespace: string): boolean;
  isLetThrough(namespace: string, revision: Revision): boolean;
  /** The names of the failed Jobs of a release, such as `helm/shop`. */
  failedJobsOf(namespace: string, release: string): string[];
  withRevisionStem(namespace: string, plan: Plan, policies: readonly JobPolicy[]): Promise<Plan>;
  /** The Job's spec in the manifest that its deployer is applying, where the deployer keeps that. */
  manifestSpecOf(namespace: string, plan: Plan): Promise<JobSpec | undefined>;
  countRejection(verdict: Duplicate, message: string): Promise<void>;
  hasNeverStarted(job: StoredJob): Promise<boolean>;
  /** Whether the run of this Job is to keep the output of a failed container. */
  keepsOutputOf(job: { namespace: string; name: string; uid: string }): Promise<boolean>;
  mayReplace(user: UserInfo, job: StoredJob): Promise<boolean>;
  createJob(job: Job, options: { dryRun: boolean; fieldManager: string | undefined }): Promise<StoredJob>;
  restoreOwners(job: StoredJob, original: Job): Promise<void>;
  /** The rerun tokens of the run that this Job made or matched. */
  usedTokens(namespace: string, job: Job): Promise<string[] | undefined>;
  /** Resolves when no kept Job stands between a new one and its quota, or halfway to the deadline. */
  awaitQuota(namespace: string, name: string | undefined, deadlineMs: number): Promise<void>;
  /** Whether memory shows a Job of this name that is past its TTL. */
  mayBeInTheWay(namespace: string, name: string): boolean;
  makeWay(job: StoredJob): Promise<void>;
  removeForReplacement(job: StoredJob, message: string): Promise<void>;
  /** These JobRuns are not to stop the next Job. */
  requestRerun(namespace: string, runs: string[]): Promise<void>;
}

export interface AdmissionDeps {
  gate: Gate;
  report: ReportDecision;
}

export function isFromJobgate({ cluster }: Gate, { user }: { user: UserInfo }): boolean {
  return cluster !== undefined && user.username === cluster.username;
}

/** A stamp on a new Job counts only when jobgate itself sends it, as a replacement that keeps the old Job's kind. */
export async function planCreate(gate: Gate, review: CreateReview): Promise<Plan> {
  const origin = isFromJobgate(gate, review) ? stampedOrigin(review.job) : undefined;
  const policies = await gate.policies(review.namespace);
  const plan = planJob(review.job, { policies, fieldManager: review.fieldManager, origin, cluster: gate.config() });
  return origin || !gate.cluster ? plan : gate.cluster.withRevisionStem(review.namespace, plan, policies);
}

export type Tell = (plan: Plan, verdict: Verdict, words?: string) => void;

/** Reports a verdict on a review in an enforced namespace. */
export function reporter({ report }: AdmissionDeps, stage: string, { namespace, dryRun }: Review): Tell {
  return (plan, verdict, words) => report({ stage, mode: 'enforce', namespace, dryRun, plan, verdict, words });
}

export function refuseSettings(tell: Tell, plan: Plan, errors: string[]): Answer {
  tell(plan, badSettings(errors));
  return { allowed: false, code: 400, message: say(badSettings(errors), plan) };
}
