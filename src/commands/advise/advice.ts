/** What jobgate will do with a Job, and the settings that it would be wise to give it. Scripts read these names. */
import { deployerOf, type Sender } from '../../rules/deployers/deployers.js';
import { groundsOfferedBy, type Ground } from '../../rules/grounds/grounds.js';
import { migrationEvidence } from '../../rules/job/migration.js';
import { PREFIX } from '../../rules/job/names.js';
import { runsEveryTime, type Sign } from '../../rules/plan/defaults.js';
import { roleOf, type Kind } from '../../rules/plan/kinds.js';
import { policiesBehind, whyLeftAlone, type Plan } from '../../rules/plan/plan.js';
import { describePolicies } from '../../rules/plan/policy.js';
import { formatSetting, SYNTAX, type Settings } from '../../rules/plan/setting-values.js';
import { withSuggestedRun } from '../../rules/plan/suggestion.js';
import { describeGround, describeSigns, TO_SKIP } from '../../rules/verdict/say.js';
import { noiseIn, suffixOf, type Noise } from './noise.js';
import type { AdvisedJob } from './subject.js';

export interface Recommendation {
  setting: 'run' | 'series' | 'ignore-fields';
  /** As the annotation would hold it. */
  value: string;
  reason: string;
}

export interface Advice {
  name: string;
  namespace?: string;
  source: string;
  kind: Kind;
  sender: Sender;
  run: Settings['run'];
  /** `run` rests on a guess at who will send the Job. */
  uncertain: boolean;
  /** What jobgate will do, in words. */
  action: string;
  /** The ground on which it is skipped when unchanged. Null if it has none. */
  ground: Ground['name'] | null;
  /** Why, in words. */
  groundEvidence?: string;
  /** The policies that gave it a setting: `NAME`, or `ClusterJobPolicy/NAME`. */
  policies: string[];
  signs: Sign[];
  noise: Omit<Noise, 'ignorable'>[];
  recommendations: Recommendation[];
  /** Bad settings, for which the Job would be refused. */
  errors: string[];
  /** What is written so that it has no effect, or not the one that was meant. They are among the notes too. */
  mistakes: string[];
  notes: string[];
}

const isPinned = ({ settings }: Plan): boolean =>
  settings.version !== undefined && ['once', 'on-change'].includes(settings.run);

function actionOf(plan: Plan): string {
  if (whyLeftAlone(plan)) return 'leave it alone';
  if (plan.errors.length > 0) return 'refuse it';
  const repeats = `${plan.settings['on-duplicate']} repeats`;
  return {
    once: `run each version once, ${repeats}`,
    'on-change': `run it ${isPinned(plan) ? 'for a new version' : 'on a change'}, ${repeats}`,
    'on-deploy': 'run it on every deploy',
    'once-ever': `run it once for good, ${repeats}`,
    always: 'run it every time',
    never: 'complete it without a pod',
  }[plan.settings.run];
}

function fieldsToIgnore({ sources }: Plan, noise: Noise[]): Recommendation[] {
  const value = formatSetting(noise.flatMap(({ ignorable }) => ignorable ?? []));
  if (sources['ignore-fields'] || !SYNTAX['ignore-fields'].parse(value)?.length) return [];
  return [{ setting: 'ignore-fields', value, reason: 'otherwise each rendering is a new version, and runs' }];
}

/** `once` compares across names. Under Helm, jobgate finds a revision number in the release's record. */
function aboutName({ sent, settings, sources, origin }: Plan): Pick<Advice, 'noise' | 'recommendations'> {
  const suffix = settings.run === 'once' || sources.series || sources.version ? undefined : suffixOf(sent);
  if (!suffix) return { noise: [], recommendations: [] };
  const evidence = `the end of its name looks ${suffix.look === 'random' ? '' : 'like '}${suffix.look}`;
  if (suffix.look !== 'a revision number') {
    const reason = 'otherwise each new name runs, although the work is the same';
    return {
      noise: [{ field: 'name', evidence }],
      recommendations: [{ setting: 'series', value: suffix.stem, reason }],
    };
  }
  const known = `${evidence}. If Helm's release Secret confirms that, jobgate ignores it`;
  return {
    noise: deployerOf(origin).releases?.recordsIn ? [{ field: 'name', evidence: known }] : [],
    recommendations: [],
  };
}

const RUN_ON_CHANGE: Recommendation = {
  setting: 'run',
  value: 'on-change',
  reason: 'it is plainly a migration, and Argo CD otherwise runs it on every sync',
};

function tuning(plan: Plan, subject: AdvisedJob): Pick<Advice, 'noise' | 'recommendations'> {
  const suggested = withSuggestedRun(plan);
  if (suggested && !whyLeftAlone(plan)) {
    const { noise, recommendations } = tuning(suggested, subject);
    return { noise, recommendations: [RUN_ON_CHANGE, ...recommendations] };
  }
  if (whyLeftAlone(plan) || runsEveryTime(plan) || plan.settings.run === 'never')
    return { noise: [], recommendations: [] };
  const [noise, name] = [noiseIn(plan, subject.objects), aboutName(plan)];
  return {
    noise: [...name.noise, ...noise.map(({ field, evidence }) => ({ field, evidence }))],
    recommendations: [...name.recommendations, ...fieldsToIgnore(plan, noise)],
  };
}

/** A direct Job is rejected, which takes no ground. */
function groundOf(plan: Plan, detectRepairs: boolean): Pick<Advice, 'ground' | 'groundEvidence'> {
  const [ground] = plan.settings['on-duplicate'] === 'skip' ? groundsOfferedBy(plan, detectRepairs) : [];
  const why = plan.signs.length > 0 ? `${describeSigns(plan)}. ${TO_SKIP}` : undefined;
  if (!ground) return { ground: null, groundEvidence: why && `none, so ${why}` };
  return { ground: ground.name, groundEvidence: describeGround(ground) + (why ? `. Otherwise ${why}` : '') };
}

function notesOn(plan: Plan): string[] {
  const { sent, settings, sources } = plan;
  const ttlSeconds = sent.spec.ttlSecondsAfterFinished;
  const staysPastTtl =
    roleOf(plan.origin) === 'resource' && (!runsEveryTime(plan) || deployerOf(plan.origin).sendsMissingJobs);
  const isKept = ttlSeconds !== undefined && settings.ttl !== 'keep' && staysPastTtl;
  const by = sources.run?.from === 'policy' ? describePolicies([sources.run.policy]) : 'its annotation';
  return [
    ...(sources.run ? [`run is ${settings.run}, by ${by}`] : []),
    ...(settings.run === 'once' && !sources.run && !migrationEvidence(sent)
      ? [`if it has work to do each time that it is created, set ${PREFIX}run to always`]
      : []),
    ...(isPinned(plan)
      ? [`its version is set, so a new image will not run it. Give ${PREFIX}version a new value for that`]
      : []),
    ...(settings['wait-for'].length > 0 ? [`it first waits for ${formatSetting(settings['wait-for'])}`] : []),
    ...(isKept ? [`it is kept past its TTL of ${ttlSeconds} s, so that it is not created again`] : []),
    ...plan.warnings,
  ];
}

export function adviceOn(subject: AdvisedJob, detectRepairs: boolean): Advice {
  const { plan, namespace, source, isSenderGuessed = false } = subject;
  const { sent, origin, settings, signs, errors } = plan;
  const alone = whyLeftAlone(plan);
  return {
    name: sent.metadata.name || (sent.metadata.generateName ?? ''),
    namespace,
    source,
    kind: origin.kind,
    sender: origin.sender,
    run: alone ? 'always' : settings.run,
    uncertain: isSenderGuessed && !alone,
    action: actionOf(plan),
    ...(alone ? { ground: null } : groundOf(plan, detectRepairs)),
    policies: alone ? [] : policiesBehind(plan),
    signs: alone ? [] : signs,
    ...tuning(plan, subject),
    errors: alone ? [] : errors,
    mistakes: plan.mistakes,
    notes: alone ? [`it is ${alone}`, ...plan.warnings] : notesOn(plan),
  };
}
