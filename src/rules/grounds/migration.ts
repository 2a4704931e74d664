import { deployerOf } from '../deployers/deployers.js';
import { movingImageOf } from '../job/image.js';
import { migrationEvidence } from '../job/migration.js';
import type { GroundRule } from './ground.js';

/** A schema migration that has run has nothing left to do, as long as its images cannot change. */
export const migration: GroundRule = {
  offeredBy: ({ sent, settings }) =>
    settings.run === 'on-change' && !movingImageOf(sent)
      ? migrationEvidence(sent, undefined, settings.series)
      : undefined,
  holds({ plan: { sent, origin, series } }, deploy) {
    if (deployerOf(origin).releases?.recordsIn && !deploy?.revision) return false;
    // Only now is the release's name known for sure, and the word may be part of it.
    return migrationEvidence(sent, deploy?.release.split(/[/_]/).at(-1), series) !== undefined;
  },
};
