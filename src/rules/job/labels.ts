import { podLabelsOf, type Job, type StringMap } from './job.js';
import { GENERATED_LABELS, INSTANCE_LABEL, MANAGED_BY_LABEL, PREFIX } from './names.js';

const NEVER_INHERITED = new Set([...GENERATED_LABELS, MANAGED_BY_LABEL]);
/** On a Job these would hand it to a queue, to Argo CD, to Flux or to `kubectl apply --prune`, or switch jobgate off. */
const NEVER_INHERITED_PREFIXES = [
  'kueue.x-k8s.io/',
  'volcano.sh/queue-name',
  'argocd.argoproj.io/instance',
  'kustomize.toolkit.fluxcd.io/',
  'applyset.kubernetes.io/',
  PREFIX,
];

/** The pod template's labels that the Job lacks and may have. */
export function inheritedLabels(job: Job, withInstance: boolean): StringMap {
  const own = job.metadata.labels ?? {};
  const inherited: StringMap = {};
  for (const [key, value] of Object.entries(podLabelsOf(job))) {
    if (Object.hasOwn(own, key) || NEVER_INHERITED.has(key)) continue;
    if (NEVER_INHERITED_PREFIXES.some((prefix) => key.startsWith(prefix))) continue;
    if (key === INSTANCE_LABEL && !withInstance) continue;
    inherited[key] = value ?? '';
  }
  return inherited;
}

/**
 * The API server gives a Job without labels those of its template, before admission, and later the generated ones too,
 * unless a webhook patches the Job. So all that shows such a Job is that the two sets are equal.
 */
export function cameWithoutLabels(job: Job): boolean {
  const own = Object.entries(job.metadata.labels ?? {});
  const pod = podLabelsOf(job);
  const same = own.length === Object.keys(pod).length && own.every(([key, value]) => pod[key] === value);
  return !job.spec.manualSelector && (own.length === 0 || same);
}

/** The generated labels that a stored Job lacks. Its UID, and a generated name, are not known at admission. */
export function missingGeneratedLabels(job: Job): StringMap {
  const lacks = ([key]: [string, string]): boolean => GENERATED_LABELS.includes(key) && !job.metadata.labels?.[key];
  return Object.fromEntries(Object.entries(podLabelsOf(job)).filter(lacks));
}
