import type { Match } from '../checks/check.js';
import type { Facts } from '../facts/observation.js';
import { runsEveryTime } from '../plan/defaults.js';
import type { Plan } from '../plan/plan.js';
import type { GroundRule } from './ground.js';
import { migration } from './migration.js';
import { repeat } from './repeat.js';
import { setting } from './setting.js';

/** A Job is skipped only on one of these. The first that holds is named. Scripts and metrics read the keys. */
const GROUNDS = { setting, migration, repeat } satisfies Record<string, GroundRule>;

export const GROUND_NAMES = Object.keys(GROUNDS) as Ground['name'][];

export interface Ground {
  name: keyof typeof GROUNDS;
  evidence: string;
}

/** The grounds on which the Job could be skipped, as far as the Job alone shows. */
export function groundsOfferedBy(plan: Plan, detectRepairs: boolean): Ground[] {
  if (runsEveryTime(plan) || plan.settings.run === 'never') return [];
  return GROUND_NAMES.flatMap((name) => {
    const evidence = GROUNDS[name].offeredBy(plan, detectRepairs);
    return evidence ? { name, evidence } : [];
  });
}

export function groundFor(match: Match, { deploy }: Facts): Ground | undefined {
  if (deploy.is !== 'known') return undefined;
  return groundsOfferedBy(match.plan, match.detectRepairs).find(({ name }) => GROUNDS[name].holds(match, deploy.value));
}
