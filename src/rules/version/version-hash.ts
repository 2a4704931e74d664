/** FROZEN: recipe 1, described in docs/version-hash.md and pinned by golden tests. */
import { hash } from 'node:crypto';
import { argoPhasesOf, helmEventsOf } from '../job/hooks.js';
import { completionsOf, podLabelsOf, type Container, type Job, type PodSpec, type StringMap } from '../job/job.js';
import { GENERATED_LABELS } from '../job/names.js';
import { canonicalMap, canonicalPod } from './canonical-pod.js';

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

export interface IgnoredField {
  kind: 'label' | 'annotation' | 'env';
  name: string;
}

/** The settings that bear on the hash. */
export interface VersionSettings {
  version: string | undefined;
  series: string;
  'ignore-fields': IgnoredField[];
}

const namesOf = (ignored: IgnoredField[], kind: IgnoredField['kind']): string[] =>
  ignored.filter((field) => field.kind === kind).map(({ name }) => name);

function pairsWithout(map: StringMap, keys: readonly string[]): unknown[] {
  const omitted = new Set(keys);
  return canonicalMap(map).filter((pair) => !omitted.has((pair as string[])[0]!));
}

export function podWithoutIgnored(job: Job, ignored: IgnoredField[]): PodSpec {
  const pod = job.spec.template.spec ?? {};
  const names = new Set(namesOf(ignored, 'env'));
  if (names.size === 0) return pod;
  const strip = (containers?: Container[]): Container[] | undefined =>
    containers?.map((container) => ({
      ...container,
      env: container.env?.filter(({ name }) => !names.has(name)),
    }));
  return { ...pod, containers: strip(pod.containers), initContainers: strip(pod.initContainers) };
}

/** Takes the Job as its sender wrote it. */
export function workOf(job: Job, ignored: IgnoredField[]): Work {
  const podLabels = podLabelsOf(job);
  const ignoredLabels = namesOf(ignored, 'label');
  return {
    labels: pairsWithout(podLabels, [...GENERATED_LABELS, ...ignoredLabels]),
    annotations: pairsWithout(job.spec.template.metadata?.annotations ?? {}, namesOf(ignored, 'annotation')),
    pod: canonicalPod(podWithoutIgnored(job, ignored), NOT_THE_WORK),
    completions: completionsOf(job),
    completionMode: job.spec.completionMode ?? 'NonIndexed',
    helmHook: helmEventsOf(job),
    argoHook: argoPhasesOf(job),
    // A Job can get these labels from its pod template, by jobgate or by the API server, and must hash alike either way.
    release: RELEASE_LABELS.map((key) =>
      ignoredLabels.includes(key) ? null : job.metadata.labels?.[key] || podLabels[key] || null,
    ),
  };
}

export function versionHash(job: Job, settings: VersionSettings): string {
  const { series, version } = settings;
  const subject = version === undefined ? workOf(job, settings['ignore-fields']) : { series, version };
  return hash('sha256', JSON.stringify([RECIPE, subject])).slice(0, HASH_LENGTH);
}
