/** FROZEN: recipe 1, described in docs/settings.md and pinned by golden tests. */
import { hash } from 'node:crypto';
import { argoPhasesOf, helmEventsOf } from '../job/hooks.js';
import { completionsOf, podLabelsOf, without, type Job, type PodSpec, type StringMap } from '../job/job.js';
import { GENERATED_LABELS } from '../job/names.js';
import { canonicalMap, canonicalPod } from './canonical-pod.js';
import {
  ignoresField,
  podWithoutIgnored,
  withPatternsForNames,
  type IgnoredField,
  type IgnoredInput,
} from './ignored.js';

export const RECIPE = 1;
/** 160 bits, in a label's 63 characters with room to spare. */
const HASH_LENGTH = 40;

const RELEASE_LABELS = ['app.kubernetes.io/version', 'helm.sh/chart'];
/** These decide when and how fast the work is done, not what it is. */
const NOT_THE_WORK = new Map([
  ['pod', ['tolerations', 'priority', 'priorityClassName', 'preemptionPolicy', 'resources']],
  ['containers', ['resources']],
  ['initContainers', ['resources']],
]);

/** Everything that decides what a Job does. The order of these fields is part of the recipe. */
export interface Work {
  labels: unknown[];
  annotations: unknown[];
  pod: PodSpec;
  completions: number | null;
  completionMode: string;
  helmHook: string[];
  argoHook: string[];
  release: (string | null)[];
}

/** The settings that bear on the hash. */
export interface VersionSettings {
  version: string | undefined;
  series: string;
  'ignore-fields': IgnoredField[];
  'ignore-inputs': IgnoredInput[];
}

/** Takes the Job as its sender wrote it. */
export function workOf(job: Job, settings: VersionSettings): Work {
  const ignored = settings['ignore-fields'];
  const podLabels = podLabelsOf(job);
  const pairsOf = (kind: IgnoredField['kind'], map: StringMap): unknown[] =>
    canonicalMap(map).filter((pair) => !ignoresField(ignored, kind, (pair as string[])[0]!));
  return {
    labels: pairsOf('label', without(podLabels, GENERATED_LABELS)),
    annotations: pairsOf('annotation', job.spec.template.metadata?.annotations ?? {}),
    pod: canonicalPod(withPatternsForNames(podWithoutIgnored(job, ignored), settings['ignore-inputs']), NOT_THE_WORK),
    completions: completionsOf(job),
    completionMode: job.spec.completionMode ?? 'NonIndexed',
    helmHook: helmEventsOf(job),
    argoHook: argoPhasesOf(job),
    // A Job can get these labels from its pod template, by jobgate or by the API server, and must hash alike either way.
    release: RELEASE_LABELS.map((key) =>
      ignoresField(ignored, 'label', key) ? null : job.metadata.labels?.[key] || podLabels[key] || null,
    ),
  };
}

export function versionHash(job: Job, settings: VersionSettings): string {
  const { series, version } = settings;
  const subject = version === undefined ? workOf(job, settings) : { series, version };
  return hash('sha256', JSON.stringify([RECIPE, subject])).slice(0, HASH_LENGTH);
}
