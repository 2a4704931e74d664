import { deployerOf } from '../deployers/deployers.js';
import { helmEventsOf, isProtectedHook } from '../job/hooks.js';
import type { Job } from '../job/job.js';
import { MAX_ANNOTATION_BYTES, PREFIX } from '../job/names.js';
import { quote } from '../job/text.js';
import { withDefaults, type ClusterDefaults, type Sign } from './defaults.js';
import { KINDS, type Origin } from './kinds.js';
import { latePolicyWarnings } from './late-policy.js';
import { mayOptIn } from './managed.js';
import { misspellingsIn } from './misspellings.js';
import { describePolicies, patternsOf, policiesFor, policyId, type JobPolicy, type PolicyId } from './policy.js';
import { renderedRunOf } from './rendered.js';
import {
  invalidPartOf,
  isSettingKey,
  partsOfName,
  SETTING_KEYS,
  SYNTAX,
  type Prerequisite,
  type SettingKey,
  type Settings,
} from './setting-values.js';

export type Source = { from: 'annotation' | 'revision' } | { from: 'policy'; policy: PolicyId };

export interface Resolution {
  settings: Settings;
  /** Where each setting that is not a default came from. */
  sources: Partial<Record<SettingKey, Source>>;
  /** Bad values. `settings` holds the default in their place. */
  errors: string[];
  /** The evidence for a `run` that is not the default of the Job's kind, and that nobody set. */
  signs: Sign[];
  /** The warnings that are about how something is written. */
  mistakes: string[];
  warnings: string[];
}

interface Written {
  key: SettingKey;
  text: string;
  source: Source;
}

/** What these do to a Job, its program would take for drift. */
const DRIFTING = ['ttl', 'argo-hook', 'replace'] as const;

const MOVING_TAG_REMEDY = 'Pin a tag or digest, or set jobgate.dev/version or jobgate.dev/run';

/** These are compared as they are written, and a template easily leaves a space or a line break at an end. */
const EXACT: readonly SettingKey[] = ['version', 'series', 'rerun'];

function fromAnnotations({ metadata: { annotations = {} } }: Job): Written[] {
  return Object.keys(annotations).flatMap((name) => {
    const key = name.startsWith(PREFIX) ? name.slice(PREFIX.length) : '';
    return isSettingKey(key) ? { key, text: annotations[name] ?? '', source: { from: 'annotation' } } : [];
  });
}

function fromPolicy(job: Job, policy: JobPolicy): Written[] {
  const source: Source = { from: 'policy', policy: policyId(policy) };
  return SETTING_KEYS.flatMap((key) => {
    const value = policy.spec?.settings?.[SYNTAX[key].field];
    if (value === undefined || value === null || (key === 'run' && isProtectedHook(job))) return [];
    return [{ key, text: Array.isArray(value) ? value.join(', ') : String(value), source }];
  });
}

const isTooLong = ({ text, source }: Written): boolean =>
  source.from === 'annotation' && text.length > MAX_ANNOTATION_BYTES;

const placeOf = ({ key, source }: Written): string =>
  source.from === 'policy' ? `${SYNTAX[key].field} of ${describePolicies([source.policy])}` : PREFIX + key;

function invalid(written: Written): string {
  const { key, text } = written;
  if (isTooLong(written)) return `${PREFIX}${key} is longer than ${MAX_ANNOTATION_BYTES} characters. Shorten it`;
  return `${placeOf(written)}: ${quote(invalidPartOf(key, text))} is not valid. Use ${SYNTAX[key].expected}`;
}

const padded = (written: Written): string =>
  `${placeOf(written)}: ${quote(written.text)} counts as another value than ${quote(written.text.trim())}. ` +
  'Remove the white space around it';

/** What a script or a pipeline leaves for a missing value. Unlike a template's placeholder, it could be meant. */
const LIKE_UNSET = /^(?:null|undefined|None)$|\$\(\w[\w.]*\)|^\$[A-Z_]\w*$/;

const unset = (written: Written): string =>
  `${placeOf(written)}: ${quote(written.text)} looks like a value that was not filled in, and would never change. ` +
  'Check what renders it';

type Chosen = Omit<Resolution, 'settings' | 'signs'> & { set: Partial<Settings> };

/** The first valid value of each setting. */
function choose(written: Written[], mistakes: string[], warnings: string[]): Chosen {
  const chosen: Chosen = { set: {}, sources: {}, errors: [], mistakes, warnings };
  for (const each of written) {
    if (chosen.sources[each.key]) continue;
    const value = isTooLong(each) ? undefined : SYNTAX[each.key].parse(each.text);
    if (value === undefined) chosen.errors.push(invalid(each));
    else [(chosen.set as Record<string, unknown>)[each.key], chosen.sources[each.key]] = [value, each.source];
    if (value === undefined || !EXACT.includes(each.key)) continue;
    if (each.text !== each.text.trim()) mistakes.push(padded(each));
    if (each.key === 'version' && LIKE_UNSET.test(each.text)) mistakes.push(unset(each));
  }
  return chosen;
}

function dropDrifting({ set, warnings }: Chosen): void {
  for (const key of DRIFTING) {
    if (set[key] !== undefined && set[key] !== KINDS.managed[key])
      warnings.push(`${key} has no effect on a Job that another program reads back`);
    delete set[key];
  }
}

/** A Job waits neither for itself nor for the latest run of its own series. A policy may well ask that of every Job. */
function dropSelfWait({ metadata }: Job, { set, sources, errors }: Chosen): void {
  const isSelf = (awaited: Prerequisite): boolean =>
    awaited.kind === 'job' && (partsOfName(awaited)[0] === metadata.name || awaited.name === set.series);
  if (!set['wait-for']?.some(isSelf)) return;
  const namesItself = set['wait-for'].some((one) => isSelf(one) && partsOfName(one)[0] === metadata.name);
  set['wait-for'] = set['wait-for'].filter((prerequisite) => !isSelf(prerequisite));
  if (namesItself && sources['wait-for']?.from === 'annotation')
    errors.push(`${PREFIX}wait-for: "job/${metadata.name}" is this Job. Name another, such as "job/db-init"`);
}

/**
 * Only Argo CD takes the rendered Job for a hook. Under any other sender it is of its old kind, and takes that kind's
 * default unless the manifest's `run` runs it more often.
 */
function renderedDefault(job: Job, origin: Origin): Settings['run'] | undefined {
  const run = renderedRunOf(job);
  const runsMore = run === 'always' || run === 'on-deploy' || origin.kind === 'direct';
  // A Helm hook's default is worked out anew, because the rendered one is no ground to skip it.
  const wasOrdinary = deployerOf(origin).hooks === 'argo-cd' && helmEventsOf(job).length === 0;
  return (wasOrdinary || runsMore) && !isProtectedHook(job) ? run : undefined;
}

/** A Job's annotation beats a policy, which beats the table. Each setting is resolved on its own. */
export function resolveSettings(
  job: Job,
  origin: Origin,
  policies: readonly JobPolicy[],
  cluster: ClusterDefaults = { detectRepairs: true },
): Resolution {
  const annotated = fromAnnotations(job).filter(({ key }) => key !== 'run' || !renderedRunOf(job));
  const gated = origin.kind !== 'managed' || mayOptIn(job);
  const selected = gated ? policiesFor(job, policies) : [];
  // Only a setting that is meant for this very Job opts another program's Job in.
  const optsIn = gated && (annotated.length > 0 || selected.some((policy) => patternsOf(policy).length > 0));
  if (origin.kind === 'managed' && !optsIn) {
    const ignored = annotated.length > 0 ? ['its settings have no effect on a Job that another controller runs'] : [];
    // The setting that was meant would have opted the Job in.
    const mistakes = gated ? misspellingsIn(job) : [];
    return {
      ...withDefaults(job, origin, { run: 'always' }, cluster),
      sources: {},
      errors: [],
      mistakes,
      warnings: [...mistakes, ...ignored],
    };
  }

  const written = [...annotated, ...selected.flatMap((policy) => fromPolicy(job, policy))];
  const chosen = choose(written, misspellingsIn(job), latePolicyWarnings(job, selected));
  const { set, sources, errors, mistakes, warnings } = chosen;
  if (origin.kind === 'managed') dropDrifting(chosen);
  // With `version` the series is part of the hash, which must not depend on what a cluster holds.
  if (origin.stem && !sources.series && !sources.version)
    [set.series, sources.series] = [origin.stem, { from: 'revision' }];
  dropSelfWait(job, chosen);

  const { settings, signs } = withDefaults(
    job,
    origin,
    { ...set, run: set.run ?? renderedDefault(job, origin) },
    cluster,
  );
  const moving = signs[0]?.name === 'moving-tag' && signs[0];
  if (moving) warnings.push(`${moving.evidence}, so this Job runs on every deploy. ${MOVING_TAG_REMEDY}`);
  return { settings, sources, errors, signs, mistakes, warnings: [...mistakes, ...warnings] };
}
