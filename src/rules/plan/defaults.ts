import { deployerOf } from '../deployers/deployers.js';
import { argoPhasesOfHelmHook } from '../job/hooks.js';
import { movingImageOf } from '../job/image.js';
import type { Job } from '../job/job.js';
import { migrationEvidence } from '../job/migration.js';
import { quote } from '../job/text.js';
import { KINDS, roleOf, type Origin } from './kinds.js';
import type { Settings } from './setting-values.js';

/** Why a Job runs more often than its kind does by default. Scripts read these names. */
export interface Sign {
  name: 'recreated' | 'moving-tag' | 'no-migration';
  evidence: string;
}

/** The chart values that change a default. */
export interface ClusterDefaults {
  detectRepairs: boolean;
}

export const NO_MIGRATION: Sign = { name: 'no-migration', evidence: 'it is not plainly a migration' };

/** Whether, without jobgate, each deploy would run the Job. An ordinary Job that stays in place runs only once. */
export function comesWithEachDeploy({ spec }: Job, origin: Origin): boolean {
  if (roleOf(origin) !== 'resource') return true;
  const isRemade = spec.ttlSecondsAfterFinished !== undefined || origin.stem !== undefined;
  return isRemade && !deployerOf(origin).sendsMissingJobs;
}

function signsIn(job: Job, origin: Origin, { series }: Partial<Settings>, { detectRepairs }: ClusterDefaults): Sign[] {
  const recreated = deployerOf(origin).recreates?.(job);
  if (recreated) return [{ name: 'recreated', evidence: recreated }];
  const image = movingImageOf(job);
  const lacksGround = detectRepairs && comesWithEachDeploy(job, origin) && !migrationEvidence(job, undefined, series);
  return [
    ...(lacksGround ? [NO_MIGRATION] : []),
    ...(image ? [{ name: 'moving-tag', evidence: `image ${quote(image)} has no fixed tag` } as const] : []),
  ];
}

function runOf(
  job: Job,
  origin: Origin,
  set: Partial<Settings>,
  cluster: ClusterDefaults,
): { run: Settings['run']; signs: Sign[] } {
  const run = set.run ?? KINDS[origin.kind].run;
  const signs = run === 'on-change' && !set.run && set.version === undefined ? signsIn(job, origin, set, cluster) : [];
  if (!signs[0]) return { run, signs };
  return { run: signs[0].name === 'recreated' ? 'always' : 'on-deploy', signs };
}

/** Whether the Job runs each time that it is created, so that there is nothing to compare. */
export function runsEveryTime({
  sent,
  origin,
  settings,
}: {
  sent: Job;
  origin: Origin;
  settings: Pick<Settings, 'run'>;
}): boolean {
  return settings.run === 'always' || (settings.run === 'on-deploy' && !deployerOf(origin).reconciles(sent));
}

function defaultTtl(sent: Job, origin: Origin, run: Settings['run'], signs: Sign[]): Settings['ttl'] {
  // Where a missing Job is created again at once, its TTL is a loop even if it may always run.
  const loops = roleOf(origin) === 'resource' && deployerOf(origin).sendsMissingJobs;
  // Most Jobs are no migration, and they get the same patches as the rest of their kind.
  const isOfItsKind = loops || signs.at(-1) === NO_MIGRATION;
  return runsEveryTime({ sent, origin, settings: { run } }) && !isOfItsKind ? 'keep' : KINDS[origin.kind].ttl;
}

/** Fills in, from the table of kinds, whatever was not set. */
export function withDefaults(
  job: Job,
  origin: Origin,
  set: Partial<Settings>,
  cluster: ClusterDefaults,
): { settings: Settings; signs: Sign[] } {
  const { 'argo-hook': phase, replace } = KINDS[origin.kind];
  const { run, signs } = runOf(job, origin, set, cluster);
  const settings: Settings = {
    run,
    'on-duplicate': set['on-duplicate'] ?? (origin.kind === 'managed' ? 'skip' : deployerOf(origin).onDuplicate),
    version: set.version,
    series: set.series ?? (job.metadata.generateName || (job.metadata.name ?? '')),
    'ignore-fields': set['ignore-fields'] ?? [],
    'ignore-inputs': set['ignore-inputs'] ?? [],
    rerun: set.rerun,
    'bound-to': set['bound-to'] ?? [],
    'wait-for': set['wait-for'] ?? [],
    'wait-timeout': set['wait-timeout'] ?? { text: '5m', ms: 300_000 },
    'start-timeout': set['start-timeout'],
    concurrency: set.concurrency ?? 'allow',
    ttl: set.ttl ?? defaultTtl(job, origin, run, signs),
    'argo-hook': set['argo-hook'] ?? (phase === 'its own phases' ? argoPhasesOfHelmHook(job) : phase),
    replace: set.replace ?? replace,
  };
  return { settings, signs };
}
