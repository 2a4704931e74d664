import type { KubeObject } from '../../rules/job/job.js';
import type { Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';

/** A Job to advise on. */
export interface AdvisedJob {
  plan: Plan;
  namespace?: string;
  /** A file, `cluster`, or a Helm release. */
  source: string;
  /** Nothing shows who will send it. */
  isSenderGuessed?: boolean;
  /** The objects that come with it, where those are known. */
  objects: KubeObject[];
}

export interface Survey {
  subjects: AdvisedJob[];
  /** The policies that select none of the Jobs. */
  unmatched: JobPolicy[];
  /** The chart value `defaults.detectRepairs`. */
  detectRepairs: boolean;
  /** In what pods ask to wait for. Only files are searched for these. */
  mistakes?: string[];
  notes: string[];
}
