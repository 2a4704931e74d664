import { deployerOf } from '../deployers/deployers.js';
import { helmEventsOf, isProtectedHook } from '../job/hooks.js';
import { podLabelsOf, type Job } from '../job/job.js';
import {
  IGNORE_LABEL,
  MAX_ANNOTATION_BYTES,
  PREFIX,
  RENDERED_RUN_ANNOTATION,
  REQUEST_ANNOTATION,
  WAIT_FOR_ANNOTATION,
  WAIT_LABEL,
  WOULD_REPLACE_ANNOTATION,
} from '../job/names.js';
import { nearest, quote, show } from '../job/text.js';
import { withDefaults, type ClusterDefaults, type Sign } from './defaults.js';
import { KINDS, type Origin } from './kinds.js';
import { latePolicyWarnings } from './late-policy.js';
import { mayOptIn } from './managed.js';
import { patternsOf, policiesFor, type JobPolicy } from './policy.js';
import { renderedRunOf } from './rendered.js';
import {
  partsOfName,
  SETTING_KEYS,
  SYNTAX,
  type Prerequisite,
  type SettingKey,
  type Settings,
} from './setting-values.js';

export type Source = { from: 'annotation' | 'revision' } | { from: 'policy'; policy: string };

export interface Resolution {
  settings: Settings;
  /** Where each setting that is not a default came from. */
  sources: Partial<Record<SettingKey, Source>>;
  /** Bad values. `settings` holds the default in their place. */
  errors: string[];
  /** The evidence for a `run` that is not the default of the Job's kind, and that nobody set. */
  signs: Sign[];
  warnings: string[];
}

interface Written {
  key: SettingKey;
  text: string;
  source: Source;
}

const NOT_SETTINGS = [WOULD_REPLACE_ANNOTATION, RENDERED_RUN_ANNOTATION, REQUEST_ANNOTATION];

/** What these do to a Job, its program would take for drift. */
const DRIFTING = ['ttl', 'argo-hook', 'replace'] as const;

const MOVING_TAG_REMEDY = 'Pin a tag or digest, or set jobgate.dev/version or jobgate.dev/run';

/** Finding the nearest setting is slow, and nobody reads more. */
const MAX_SUGGESTIONS = 20;

const isSettingKey = (key: string): key is SettingKey => Object.hasOwn(SYNTAX, key);

/** How a Job's pods ask to wait. The API server gives a Job without labels those of its pod template. */
const isForPods = (job: Job, name: string): boolean =>
  podLabelsOf(job)[WAIT_LABEL] === 'true' && (name === WAIT_LABEL || name === WAIT_FOR_ANNOTATION);

function fromAnnotations(job: Job, warnings: string[]): Written[] {
  const written: Written[] = [];
  const { annotations = {}, labels = {} } = job.metadata;
  for (const name of Object.keys(annotations)) {
    if (!name.startsWith(PREFIX) || NOT_SETTINGS.includes(name)) continue;
    const key = name.slice(PREFIX.length);
    if (isSettingKey(key)) written.push({ key, text: annotations[name] ?? '', source: { from: 'annotation' } });
    else if (name === IGNORE_LABEL) warnings.push(`${name} has no effect as an annotation. Make it a label`);
    else if (warnings.length < MAX_SUGGESTIONS)
      warnings.push(`unknown annotation ${show(name)}. Did you mean ${PREFIX}${nearest(key, SETTING_KEYS)}?`);
  }
  for (const name of Object.keys(labels)) {
    if (!name.startsWith(PREFIX) || name === IGNORE_LABEL || isForPods(job, name)) continue;
    const key = name.slice(PREFIX.length);
    if (isSettingKey(key)) warnings.push(`${name} has no effect as a label. Make it an annotation`);
    else warnings.push(`unknown label ${show(name)}. Did you mean ${IGNORE_LABEL}?`);
  }
  for (const name of Object.keys(job.spec.template.metadata?.annotations ?? {})) {
    if (name.startsWith(PREFIX) && !isForPods(job, name))
      warnings.push(`${show(name)} has no effect on the pod template. Put it on the Job`);
  }
  return written;
}

function fromPolicy(job: Job, policy: JobPolicy): Written[] {
  const source: Source = { from: 'policy', policy: policy.metadata.name ?? '' };
  return SETTING_KEYS.flatMap((key) => {
    const value = policy.spec?.settings?.[SYNTAX[key].field];
    if (value === undefined || value === null || (key === 'run' && isProtectedHook(job))) return [];
    return [{ key, text: Array.isArray(value) ? value.join(', ') : String(value), source }];
  });
}

const isTooLong = ({ text, source }: Written): boolean =>
  source.from === 'annotation' && text.length > MAX_ANNOTATION_BYTES;

function invalid(written: Written): string {
  const { key, text, source } = written;
  if (isTooLong(written)) return `${PREFIX}${key} is longer than ${MAX_ANNOTATION_BYTES} characters. Shorten it`;
  const where = source.from === 'policy' ? `${SYNTAX[key].field} of JobPolicy ${show(source.policy)}` : PREFIX + key;
  return `${where}: ${quote(text)} is not valid. Use ${SYNTAX[key].expected}`;
}

type Chosen = Omit<Resolution, 'settings' | 'signs'> & { set: Partial<Settings> };

/** The first valid value of each setting. */
function choose(written: Written[], warnings: string[]): Chosen {
  const chosen: Chosen = { set: {}, sources: {}, errors: [], warnings };
  for (const each of written) {
    if (chosen.sources[each.key]) continue;
    const value = isTooLong(each) ? undefined : SYNTAX[each.key].parse(each.text);
    if (value === undefined) chosen.errors.push(invalid(each));
    else [(chosen.set as Record<string, unknown>)[each.key], chosen.sources[each.key]] = [value, each.source];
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

/** A Job's annotation beats a JobPolicy, which beats the table. Each setting is resolved on its own. */
export function resolveSettings(
  job: Job,
  origin: Origin,
  policies: readonly JobPolicy[],
  cluster: ClusterDefaults = { detectRepairs: true },
): Resolution {
  const warnings: string[] = [];
  const annotated = fromAnnotations(job, warnings).filter(({ key }) => key !== 'run' || !renderedRunOf(job));
  const gated = origin.kind !== 'managed' || mayOptIn(job);
  const selected = gated ? policiesFor(job, policies) : [];
  // Only a setting that is meant for this very Job opts another program's Job in.
  const optsIn = gated && (annotated.length > 0 || selected.some((policy) => patternsOf(policy).length > 0));
  if (origin.kind === 'managed' && !optsIn) {
    const ignored = annotated.length > 0 ? ['its settings have no effect on a Job that another controller runs'] : [];
    return { ...withDefaults(job, origin, { run: 'always' }, cluster), sources: {}, errors: [], warnings: ignored };
  }

  warnings.push(...latePolicyWarnings(job, selected));
  const chosen = choose([...annotated, ...selected.flatMap((policy) => fromPolicy(job, policy))], warnings);
  const { set, sources, errors } = chosen;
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
  return { settings, sources, errors, signs, warnings };
}
