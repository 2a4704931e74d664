/** The settings, and how each is written. */
import { isName, isNameAndKey } from '../prerequisites/kind.js';
import { prerequisiteKind, PREREQUISITES } from '../prerequisites/kinds.js';
import type { VersionSettings } from '../version/version-hash.js';

export const BINDABLE_KINDS = {
  pvc: 'PersistentVolumeClaim',
  persistentvolumeclaim: 'PersistentVolumeClaim',
  configmap: 'ConfigMap',
  secret: 'Secret',
  service: 'Service',
  statefulset: 'StatefulSet',
  deployment: 'Deployment',
} as const;

export interface Reference<Kind extends string> {
  kind: Kind;
  name: string;
}
export type Binding = Reference<(typeof BINDABLE_KINDS)[keyof typeof BINDABLE_KINDS]>;
/** `kind` is a word of `wait-for`, or `PLURAL.GROUP`. `name` is the rest as it is written, with any key, version or condition. */
export type Prerequisite = Reference<string>;

/** `name` is `NAME` or `NAME/KEY`, and empty for the ServiceAccount. */
export type IgnoredInput = Reference<'Secret' | 'ConfigMap' | 'ServiceAccount'>;

export interface Settings extends VersionSettings {
  run: 'once' | 'on-change' | 'on-deploy' | 'once-ever' | 'always' | 'never';
  'on-duplicate': 'reject' | 'skip';
  'ignore-inputs': IgnoredInput[];
  'bound-to': Binding[];
  rerun: string | undefined;
  'wait-for': Prerequisite[];
  'wait-timeout': { text: string; ms: number };
  'start-timeout': Settings['wait-timeout'] | undefined;
  concurrency: 'allow' | 'queue';
  ttl: 'remove' | 'guard' | 'keep';
  /** A phase, `none`, or the phases of a Helm hook. */
  'argo-hook': string;
  replace: boolean;
}
export type SettingKey = keyof Settings;

interface Syntax<T> {
  /** The field of a JobPolicy's `spec.settings`. */
  field: string;
  expected: string;
  parse(text: string): T | undefined;
}

const MAX_TEXT_LENGTH = 253;
const MAX_REFERENCE_LENGTH = 600;
const MAX_LIST_LENGTH = 32;

/** Blank as the API server sees it, which is not quite as `trim` does. What it lets into a JobPolicy must parse. */
const isBlank = (text: string): boolean => /^\p{White_Space}*$/u.test(text);

const shortText = (text: string): string | undefined =>
  isBlank(text) || [...text].length > MAX_TEXT_LENGTH ? undefined : text;

function oneOf<T extends string>(field: string, ...values: T[]): Syntax<T> {
  return { field, expected: `one of ${values.join(', ')}`, parse: (text) => values.find((v) => v === text.trim()) };
}

/** A comma-separated list of `<kind>/<name>`. Without `kinds`, `isValid` judges the kind too. */
function references<Kind extends string>(
  kinds: Record<string, Kind> | undefined,
  isValid: (reference: Reference<Kind>) => boolean,
): (text: string) => Reference<Kind>[] | undefined {
  return (text) => {
    const items = [...new Set(text.split(/[,\n]/).map((item) => item.trim()))].filter((item) => item !== '');
    const parsed = items.flatMap((item) => {
      const [, prefix = '', name = ''] = /^([a-z0-9.-]+)(?:\/(.+))?$/.exec(item) ?? [];
      const reference =
        !kinds || Object.hasOwn(kinds, prefix) ? { kind: kinds?.[prefix] ?? (prefix as Kind), name } : undefined;
      return reference && isValid(reference) ? [reference] : [];
    });
    return parsed.length === items.length && items.length <= MAX_LIST_LENGTH ? parsed : undefined;
  };
}

const isPrerequisite = ({ kind, name }: Prerequisite): boolean =>
  `${kind}/${name}`.length <= MAX_REFERENCE_LENGTH && Boolean(prerequisiteKind(kind)?.accepts(name));

/** The object's name, and the key, version or condition after it. */
export function partsOfName({ name }: Prerequisite): [name: string, detail?: string] {
  const at = name.search(/[/@=]/);
  return at < 0 ? [name] : [name.slice(0, at), name.slice(at + 1)];
}

function parseDuration(raw: string): Settings['wait-timeout'] | undefined {
  const text = raw.trim();
  const [, hours = 0, minutes = 0, seconds = 0] = /^(?:(\d{1,6})h)?(?:(\d{1,6})m)?(?:(\d{1,6})s)?$/.exec(text) ?? [];
  const ms = ((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000;
  return ms > 0 ? { text, ms } : undefined;
}

const DURATION = {
  expected: 'a duration above zero in h, m and s, such as "90s", "5m" or "1h30m"',
  parse: parseDuration,
};

export const SYNTAX: { [Key in SettingKey]: Syntax<Settings[Key]> } = {
  run: oneOf('run', 'once', 'on-change', 'on-deploy', 'once-ever', 'always', 'never'),
  'on-duplicate': oneOf('onDuplicate', 'reject', 'skip'),
  // An empty text is nearly always a template value that was not set, and would pin the Job for ever.
  version: {
    field: 'version',
    expected: 'a text that is not empty, such as "1.4.2"',
    parse: (text) => (isBlank(text) ? undefined : text),
  },
  series: {
    field: 'series',
    expected: `a text of 1 to ${MAX_TEXT_LENGTH} characters, such as "db-migrate"`,
    parse: shortText,
  },
  'ignore-fields': {
    field: 'ignoreFields',
    expected: `up to ${MAX_LIST_LENGTH} of label/KEY, annotation/KEY and env/NAME, such as "annotation/rollme, env/BUILD_ID"`,
    parse: references({ label: 'label', annotation: 'annotation', env: 'env' }, ({ name }) =>
      /^[\w./-]{1,317}$/.test(name),
    ),
  },
  'ignore-inputs': {
    field: 'ignoreInputs',
    expected: `up to ${MAX_LIST_LENGTH} of secret/NAME, configmap/NAME, either with /KEY, and serviceaccount, such as "secret/app/session-key"`,
    parse: references(
      { secret: 'Secret', configmap: 'ConfigMap', serviceaccount: 'ServiceAccount' },
      ({ kind, name }) => (kind === 'ServiceAccount' ? name === '' : isNameAndKey(name)),
    ),
  },
  rerun: {
    field: 'rerun',
    expected: `a text of 1 to ${MAX_TEXT_LENGTH} characters, such as "2026-01-15"`,
    parse: shortText,
  },
  'bound-to': {
    field: 'boundTo',
    expected: `up to ${MAX_LIST_LENGTH} of KIND/NAME, where KIND is pvc, configmap, secret, service, statefulset or deployment, such as "pvc/data-db-0"`,
    parse: references(BINDABLE_KINDS, ({ name }) => isName(name)),
  },
  'wait-for': {
    field: 'waitFor',
    expected: `up to ${MAX_LIST_LENGTH} of KIND/NAME, where KIND is ${Object.keys(PREREQUISITES).join(', ')} or PLURAL.GROUP, such as "statefulset/db, job/migrate@1.4.2, secret/db/password"`,
    parse: references(undefined, isPrerequisite),
  },
  'wait-timeout': { field: 'waitTimeout', ...DURATION },
  'start-timeout': { field: 'startTimeout', ...DURATION },
  concurrency: oneOf('concurrency', 'allow', 'queue'),
  ttl: oneOf('ttl', 'remove', 'guard', 'keep'),
  'argo-hook': oneOf('argoHook', 'PreSync', 'Sync', 'PostSync', 'none'),
  replace: {
    field: 'replace',
    expected: 'one of true, false',
    parse: (text) => (['true', 'false'].includes(text.trim()) ? text.trim() === 'true' : undefined),
  },
};

export const SETTING_KEYS = Object.keys(SYNTAX) as SettingKey[];

/** A setting's value, as an annotation would hold it. */
export function formatSetting(value: Settings[SettingKey]): string {
  if (Array.isArray(value))
    return value.map(({ kind, name }) => [kind.toLowerCase(), name].filter(Boolean).join('/')).join(', ');
  return typeof value === 'object' ? value.text : String(value ?? '');
}

/** As KIND/NAME, without a key, version or condition. */
export const objectOf = (awaited: Prerequisite): string => `${awaited.kind}/${partsOfName(awaited)[0]}`;
