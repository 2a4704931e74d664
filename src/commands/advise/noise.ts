/** Finds what may differ each time that a Job is rendered. These are guesses from one rendering, and hold no value. */
import { podLabelsOf, without, type Job, type KubeObject, type StringMap } from '../../rules/job/job.js';
import { GENERATED_LABELS } from '../../rules/job/names.js';
import { listOf, show } from '../../rules/job/text.js';
import { inputsThatCount, type Plan } from '../../rules/plan/plan.js';
import { ignoresField, type IgnoredField } from '../../rules/version/ignored.js';
import { dataOf } from '../shared/input.js';

export interface Noise {
  /** As in `annotation/rollme`, `secret/db` or `name`. */
  field: string;
  evidence: string;
  /** Its key says that it only marks a rendering, so that the work cannot depend on it. */
  ignorable?: IgnoredField;
}

const TIME = /^(\d{4}-\d\d-\d\d[T _-]?\d\d[:.-]?\d\d.*|20\d{6}[T_-]?\d{4,6}Z?|[12]\d{9}(\d{3})?)$/;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
const MARKER_KEY =
  /(^|[-_./])(roll-?me|nonce|rand(om)?|timestamp|(render|deploy|restart|build|release)(ed)?[-_]?(at|time|date))$/i;
const REVISION_KEY = /(helm|release)[-_./a-z]*revision$/i;

const classOf = (char: string): number => [/[a-z]/, /[A-Z]/, /\d/].findIndex((pattern) => pattern.test(char));

/** Words keep to one class of characters for a while, and random text does not. A digest follows its content. */
function looksRandom(value: string): boolean {
  if (!/^[A-Za-z0-9+/]{10,512}={0,2}$/.test(value) || !/[a-z]/.test(value) || !/[A-Z]/.test(value)) return false;
  const classes = [...value].map(classOf);
  return classes.filter((kind, index) => index > 0 && kind !== classes[index - 1]).length >= value.length * 0.4;
}

function lookOf(key: string, value: string): string | undefined {
  if (REVISION_KEY.test(key) && /^\d+$/.test(value)) return "looks like the release's revision number";
  if (TIME.test(value)) return 'looks like a time';
  if (UUID.test(value) || looksRandom(value)) return 'looks random';
  return MARKER_KEY.test(key) && /^(?!true$|false$)[A-Za-z0-9]{4,}$/.test(value) ? 'looks random' : undefined;
}

export function fieldsOf(job: Job): [IgnoredField['kind'], StringMap][] {
  const { metadata, spec } = job.spec.template;
  const env = [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])].flatMap(({ env }) => env ?? []);
  return [
    ['label', without(podLabelsOf(job), GENERATED_LABELS)],
    ['annotation', metadata?.annotations ?? {}],
    ['env', Object.fromEntries(env.map(({ name, value }) => [name, value ?? '']))],
  ];
}

function inTemplate({ sent, settings }: Plan): Noise[] {
  return fieldsOf(sent).flatMap(([kind, values]) =>
    Object.entries(values).flatMap(([name, value]): Noise[] => {
      const look = lookOf(name, String(value));
      if (!look || ignoresField(settings['ignore-fields'], kind, name)) return [];
      const ignorable = MARKER_KEY.test(name) || REVISION_KEY.test(name) ? { kind, name } : undefined;
      return [
        {
          field: `${kind}/${name}`,
          evidence: `${kind === 'env' ? '' : 'pod '}${kind} ${show(name)} ${look}`,
          ignorable,
        },
      ];
    }),
  );
}

function inInputs(plan: Plan, objects: KubeObject[]): Noise[] {
  return inputsThatCount(plan).flatMap(({ kind, name, keys }): Noise[] => {
    const object = objects.findLast((candidate) => candidate.kind === kind && candidate.metadata.name === name);
    const noisy = Object.entries(object ? dataOf(object) : {})
      .filter(([key, stored]) => {
        const value = kind === 'Secret' ? Buffer.from(stored, 'base64').toString() : stored;
        const isKeyPair = kind === 'Secret' && /^-----BEGIN [A-Z ]*PRIVATE KEY/.test(value);
        return (keys === 'all' || keys.includes(key)) && (isKeyPair || lookOf(key, value));
      })
      .map(([key]) => show(key));
    const what =
      noisy.length > 1
        ? `keys ${listOf(noisy)} of ${kind} ${show(name)} look`
        : `key ${noisy[0]} of ${kind} ${show(name)} looks`;
    return noisy.length > 0 ? [{ field: `${kind.toLowerCase()}/${name}`, evidence: `${what} generated` }] : [];
  });
}

/** What counts towards the Job's version or its inputs. Nothing does where it sets its own `version`. */
export function noiseIn(plan: Plan, objects: KubeObject[]): Noise[] {
  return plan.settings.version === undefined ? [...inTemplate(plan), ...inInputs(plan, objects)] : [];
}

export interface Suffix {
  stem: string;
  look: 'a revision number' | 'a time' | 'random';
  /** JobPolicy patterns for every name that the Job may get. */
  patterns: string[];
}

export function suffixOf({ metadata: { name = '', generateName } }: Job): Suffix | undefined {
  const [, stem, suffix] = /^(.+?)-(\d{4}-\d\d-\d\d[-t\d]*|[a-z0-9]+)$/.exec(generateName ? '' : name) ?? [];
  if (!stem || !suffix) return undefined;
  if (/^[1-9]\d{0,3}$/.test(suffix))
    return { stem, look: 'a revision number', patterns: [...'123456789'].map((digit) => `${stem}-${digit}*`) };
  const patterns = [`${stem}-${'?'.repeat(suffix.length)}`];
  if (TIME.test(suffix.toUpperCase())) return { stem, look: 'a time', patterns };
  // A word has a digit at its end, as oauth2 does, or one inside it, as k8s does.
  const mixed = suffix.length >= 5 && (suffix.match(/\d[a-z]|[a-z]\d/g)?.length ?? 0) >= 2;
  return mixed ? { stem, look: 'random', patterns } : undefined;
}
