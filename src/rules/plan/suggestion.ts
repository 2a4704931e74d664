import { deployerOf } from '../deployers/deployers.js';
import { argoPhasesOf, isProtectedHook } from '../job/hooks.js';
import { movingImageOf } from '../job/image.js';
import { migrationEvidence } from '../job/migration.js';
import type { Plan } from './plan.js';
import { renderedRunOf } from './rendered.js';

/**
 * Argo CD's own hooks run on every sync unless someone says otherwise. For one that is plainly a migration, this gives
 * the plan that it would have with `run: on-change`.
 */
export function withSuggestedRun(plan: Plan): Plan | undefined {
  const { sent, origin, settings, sources } = plan;
  const { hooks = 'argo-cd' } = deployerOf(origin);
  const isArgoHook = origin.kind === 'event-hook' && hooks === 'argo-cd' && argoPhasesOf(sent).length > 0;
  if (!isArgoHook || sources.run || renderedRunOf(sent) || isProtectedHook(sent)) return undefined;
  if (!migrationEvidence(sent) || movingImageOf(sent)) return undefined;
  return { ...plan, settings: { ...settings, run: 'on-change' }, sources: { ...sources, run: { from: 'annotation' } } };
}
