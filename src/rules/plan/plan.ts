import { inputSourcesOf, type InputSource } from '../job/inputs.js';
import { isIgnored, type Job } from '../job/job.js';
import { IGNORE_LABEL } from '../job/names.js';
import { coversInput, podWithoutIgnored } from '../version/ignored.js';
import { versionHash } from '../version/version-hash.js';
import { classify } from './classify.js';
import type { ClusterDefaults } from './defaults.js';
import { KINDS, type Origin } from './kinds.js';
import type { JobPolicy, PolicyId } from './policy.js';
import { resolveSettings, type Resolution } from './settings.js';
import { asSent, hasRoomForMarks, stampedOrigin } from './stamp.js';

/** What a Job is and how it is to be treated, before the ledger is consulted. */
export interface Plan<T extends Job = Job> extends Resolution {
  /** The Job as its sender wrote it. */
  sent: T;
  origin: Origin;
  series: string;
  hash: string;
}

export interface PlanOptions {
  policies: readonly JobPolicy[];
  /** Of the request that creates the Job. */
  fieldManager?: string;
  /** The result of an earlier classification. */
  origin?: Origin;
  /** Only `run` depends on it. */
  cluster?: ClusterDefaults;
}

export function planJob<T extends Job>(job: T, options: PlanOptions): Plan<T> {
  const sent = asSent(job);
  const origin = options.origin ?? classify(sent, options);
  const resolution = resolveSettings(sent, origin, options.policies, options.cluster);
  const { settings } = resolution;
  return { sent, origin, series: settings.series, hash: versionHash(sent, settings), ...resolution };
}

/** For a Job that exists: it keeps the kind that it got when it was created. */
export function planStored<T extends Job>(job: T, policies: readonly JobPolicy[], cluster?: ClusterDefaults): Plan<T> {
  return planJob(job, { policies, cluster, origin: stampedOrigin(job) });
}

/** Another program's Job that has not opted in. It does not even count as a run of its series. */
export const isUntouched = ({ origin, sources, settings }: Plan): boolean =>
  origin.kind === 'managed' && settings.run === 'always' && Object.keys(sources).length === 0;

/** What the Job is, if jobgate does nothing with it. */
export function whyLeftAlone(plan: Plan): string | undefined {
  if (isIgnored(plan.sent)) return `labelled ${IGNORE_LABEL}`;
  if (isUntouched(plan)) return KINDS.managed.description;
  return hasRoomForMarks(plan.sent) ? undefined : "too close to the limit on annotations to take jobgate's marks";
}

/** The policies that gave a setting. */
export function policiesBehind({ sources }: Plan): PolicyId[] {
  return [...new Set(Object.values(sources).flatMap((source) => (source.from === 'policy' ? source.policy : [])))];
}

/** Whether a change of this input, or of this one key of it, leaves the Job as it was. */
export function ignoresInput({ settings }: Plan, input: { kind: string; name: string }, key?: string): boolean {
  // Under these two, the Job's version is all that counts.
  if (settings.version !== undefined || settings.run === 'once-ever') return true;
  return settings['ignore-inputs'].some((item) => coversInput(item, input, key));
}

/** The ConfigMaps and Secrets whose content bears on whether a run still counts. */
export function inputsThatCount(plan: Plan): InputSource[] {
  return inputSourcesOf(podWithoutIgnored(plan.sent, plan.settings['ignore-fields'])).filter(
    (source) =>
      !ignoresInput(plan, source) &&
      (source.keys === 'all' || source.keys.some((key) => !ignoresInput(plan, source, key))),
  );
}

/** Whether a person has said when the Job is to run. */
export const isVouchedFor = ({ sources }: Plan): boolean => sources.run !== undefined || sources.version !== undefined;
