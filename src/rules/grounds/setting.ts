import { deployerOf } from '../deployers/deployers.js';
import { comesWithEachDeploy } from '../plan/defaults.js';
import { renderedRunOf } from '../plan/rendered.js';
import type { GroundRule } from './ground.js';

/** A person has said when the Job is to run. */
export const setting: GroundRule = {
  offeredBy({ sent, origin, settings, sources }, detectRepairs) {
    if (settings.run === 'on-deploy') return undefined;
    // `jobgate mutate` writes `run` for an ordinary Job that it turns into an Argo CD hook.
    if (sources.run || (origin.kind === 'event-hook' && renderedRunOf(sent))) return `run is ${settings.run}`;
    if (sources.version) return 'version is set';
    if (settings.run === 'once') return sources['on-duplicate'] && `on-duplicate is ${settings['on-duplicate']}`;
    const isAllowed = !detectRepairs && deployerOf(origin).releases && comesWithEachDeploy(sent, origin);
    return isAllowed ? 'the chart value defaults.detectRepairs is false' : undefined;
  },
  holds: () => true,
};
