import type { Observation } from '../facts/observation.js';
import type { Plan } from '../plan/plan.js';
import type { Judgement } from '../verdict/verdict.js';
import { isDuplicate } from './duplicate.js';
import { jobWaits } from './waits.js';

/** The verdict on a new Job: the questions in the order in which the Job meets them. A rejection comes before any wait. */
export function decide(plan: Plan, observation: Observation): Judgement {
  const verdict: Judgement =
    plan.settings.run === 'never' ? { outcome: 'pass', cause: 'Never' } : isDuplicate(plan, observation);
  return verdict.outcome === 'reject' ? verdict : (jobWaits(plan, observation) ?? verdict);
}
