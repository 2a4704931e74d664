/** What jobgate will do with a Job, and the settings that it would be wise to give it. Scripts read these names. */
import { deployerOf, type Sender } from '../../rules/deployers/deployers.js';
import { runsEveryTime } from '../../rules/plan/defaults.js';
import { roleOf, type Kind } from '../../rules/plan/kinds.js';
import { mayBeRepair, policiesBehind, whyLeftAlone, type Plan } from '../../rules/plan/plan.js';
import { formatSetting, SYNTAX, type Settings } from '../../rules/plan/setting-values.js';
import type { Sign } from '../../rules/plan/signs/sign.js';
import { withSigns } from '../shared/signs.js';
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
  /** With the signs taken into account. */
  run: Settings['run'];
  /** `run` rests on a sign that could not be evaluated here, and that the cluster may rule out. */
  uncertain: boolean;
  /** What jobgate will do, in words. */
  action: string;
  /** The JobPolicies that gave it a setting. */
  policies: string[];
  signs: Sign[];
  noise: Omit<Noise, 'ignorable'>[];
  recommendations: Recommendation[];
  /** Bad settings, for which the Job would be refused. */
  errors: string[];
  notes: string[];
}

function actionOf(plan: Plan, uncertain: boolean): string {
  if (whyLeftAlone(plan)) return 'leave it alone';
  if (plan.errors.length > 0) return 'refuse it';
  const repeats = `${plan.settings['on-duplicate']} repeats`;
  return {
    once: `run each version once, ${repeats}`,
    'on-change': `run it on a change, ${repeats}`,
    'on-deploy': `${uncertain ? 'perhaps ' : ''}run it on every deploy`,
    'once-ever': `run it once for good, ${repeats}`,
    always: 'run it every time',
    never: 'complete it without a pod',
  }[plan.settings.run];
}

/** Whether, without jobgate, sending the Job again would start a pod. */
function runsAgainToday({ sent, origin }: Plan): boolean {
  const isRenamed = Boolean(sent.metadata.generateName) || suffixOf(sent) !== undefined;
  return roleOf(origin) !== 'resource' || sent.spec.ttlSecondsAfterFinished !== undefined || isRenamed;
}

/** The signs of a repair that jobgate does not act on by itself, in a Job whose repeats it will stop. */
function unheededSigns(plan: Plan, repairSigns: Sign[]): Sign[] {
  const { settings, sources, origin } = plan;
  const isStopped = settings.run === 'once' || settings.run === 'on-change';
  if (!isStopped || sources.run || sources.version || !runsAgainToday(plan)) return [];
  // An image of its own is usual for any Job but a hook.
  return repairSigns.filter(({ name }) => name !== 'foreign-image' || roleOf(origin) === 'hook');
}

function runToSet(plan: Plan, repairSigns: Sign[]): Recommendation[] {
  const sign = unheededSigns(plan, repairSigns).find(({ unknown }) => !unknown);
  if (!sign) return [];
  const reason = `${sign.evidence}, so it may have work to do although it has not changed`;
  return [{ setting: 'run', value: roleOf(plan.origin) === 'task' ? 'always' : 'on-deploy', reason }];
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
  const known = `${evidence}. If Helm's record confirms that, jobgate ignores it`;
  return {
    noise: deployerOf(origin).releases?.recordsIn ? [{ field: 'name', evidence: known }] : [],
    recommendations: [],
  };
}

function tuning(plan: Plan, { repairSigns, objects }: AdvisedJob): Pick<Advice, 'noise' | 'recommendations'> {
  if (whyLeftAlone(plan) || runsEveryTime(plan) || plan.settings.run === 'never')
    return { noise: [], recommendations: [] };
  const run = runToSet(plan, repairSigns);
  // Whatever makes a repair run more often does no harm.
  if (run.length > 0) return { noise: [], recommendations: run };
  const [noise, name] = [noiseIn(plan, objects), aboutName(plan)];
  return {
    noise: [...name.noise, ...noise.map(({ field, evidence }) => ({ field, evidence }))],
    recommendations: [...name.recommendations, ...fieldsToIgnore(plan, noise)],
  };
}

function notesOn(plan: Plan, repairSigns: Sign[]): string[] {
  const { sent, settings, sources } = plan;
  const alone = whyLeftAlone(plan);
  if (alone) return [`it is ${alone}`, ...plan.warnings];
  const ttlSeconds = sent.spec.ttlSecondsAfterFinished;
  const isKept = ttlSeconds !== undefined && settings.ttl !== 'keep' && roleOf(plan.origin) === 'resource';
  const unheeded = unheededSigns(plan, repairSigns);
  const doubts = unheeded.every(({ unknown }) => unknown) ? unheeded : [];
  const by = sources.run?.from === 'policy' ? `JobPolicy ${sources.run.policy}` : 'its annotation';
  return [
    ...(sources.run ? [`run is ${settings.run}, by ${by}`] : []),
    ...(settings['wait-for'].length > 0 ? [`it first waits for ${formatSetting(settings['wait-for'])}`] : []),
    ...(isKept ? [`it is kept past its TTL of ${ttlSeconds} s, so that it is not sent again`] : []),
    ...doubts.map(({ evidence }) => `${evidence}. If this Job repairs or checks something, set run to on-deploy`),
    ...plan.warnings,
  ];
}

export function adviceOn(subject: AdvisedJob, detectRepairs: boolean): Advice {
  const { namespace, source, repairSigns } = subject;
  const plan = withSigns(subject.plan, detectRepairs && mayBeRepair(subject.plan) ? repairSigns : []);
  const { sent, origin, settings, signs, errors } = plan;
  const uncertain = signs.length > 0 && signs.every(({ unknown }) => unknown);
  const alone = whyLeftAlone(plan) !== undefined;
  return {
    name: sent.metadata.name || (sent.metadata.generateName ?? ''),
    namespace,
    source,
    kind: origin.kind,
    sender: origin.sender,
    run: alone ? 'always' : settings.run,
    uncertain: uncertain && !alone,
    action: actionOf(plan, uncertain),
    policies: alone ? [] : policiesBehind(plan),
    signs: alone ? [] : signs,
    ...tuning(uncertain ? subject.plan : plan, subject),
    errors: alone ? [] : errors,
    notes: notesOn(plan, repairSigns),
  };
}
