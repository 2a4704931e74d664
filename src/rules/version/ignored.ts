/** What `ignore-fields` and `ignore-inputs` take out of a Job's version. */
import { isObject, type Container, type Job, type PodSpec } from '../job/job.js';
import { matchesPattern } from '../job/pattern.js';

export interface IgnoredField {
  kind: 'label' | 'annotation' | 'env';
  /** It may hold `*`. */
  name: string;
}

export interface IgnoredInput {
  kind: 'Secret' | 'ConfigMap' | 'ServiceAccount';
  /** `NAME` or `NAME/KEY`, which may hold `*`. Empty for the ServiceAccount. */
  name: string;
}

export const ignoresField = (ignored: readonly IgnoredField[], kind: IgnoredField['kind'], name: string): boolean =>
  ignored.some((field) => field.kind === kind && matchesPattern(field.name, name));

/** Without `key`, whether the item stands for the whole object. */
export function coversInput(item: IgnoredInput, input: { kind: string; name: string }, key?: string): boolean {
  const [name = '', keys] = item.name.split('/');
  if (item.kind !== input.kind || !matchesPattern(name || '*', input.name)) return false;
  return keys === undefined || (key !== undefined && matchesPattern(keys, key));
}

export function podWithoutIgnored(job: Job, ignored: IgnoredField[]): PodSpec {
  const pod = job.spec.template.spec ?? {};
  if (!ignored.some(({ kind }) => kind === 'env')) return pod;
  const strip = (containers?: Container[]): Container[] | undefined =>
    containers?.map((container) => ({
      ...container,
      env: container.env?.filter(({ name }) => !ignoresField(ignored, 'env', name ?? '')),
    }));
  return { ...pod, containers: strip(pod.containers), initContainers: strip(pod.initContainers) };
}

const REFERENCE = /^(configMap|secret)(Ref|KeyRef)?$/;

/**
 * A generator such as Kustomize's gives an object a new name for each content. So where a pattern ignores a whole
 * object, the pattern stands in the place of its name.
 */
export function withPatternsForNames(pod: PodSpec, ignored: readonly IgnoredInput[]): PodSpec {
  const patterns = ignored.filter(({ name }) => name.includes('*'));
  if (patterns.length === 0) return pod;
  return JSON.parse(JSON.stringify(pod), (key, value: unknown) => {
    if (!REFERENCE.test(key) || !isObject(value)) return value;
    const field = 'secretName' in value ? 'secretName' : 'name';
    const input = { kind: key.startsWith('secret') ? 'Secret' : 'ConfigMap', name: String(value[field]) };
    const pattern = patterns.find((item) => coversInput(item, input));
    return pattern ? { ...value, [field]: pattern.name } : value;
  }) as PodSpec;
}
