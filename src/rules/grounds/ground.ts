import type { Match } from '../checks/check.js';
import type { Deploy } from '../facts/deploy.js';
import type { Plan } from '../plan/plan.js';

/** A reason why an unchanged Job has nothing left to do. */
export interface GroundRule {
  /** The evidence that the Job alone gives, in words. Undefined if the ground can never hold for it. */
  offeredBy(plan: Plan, detectRepairs: boolean): string | undefined;
  /** Whether the ground holds for this creation of the Job. It is asked only if it is offered, and the deploy is known. */
  holds(match: Match, deploy: Deploy | undefined): boolean;
}
