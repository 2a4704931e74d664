/** The settings, and how each is written. */
import { typeWord } from '../job/kubectl-types.js';
import { isName, isNameAndKey } from '../prerequisites/kind.js';
import { prerequisiteKind, PREREQUISITES } from '../prerequisites/kinds.js';
import type { VersionSettings } from '../version/version-hash.js';

export const BINDABLE_KINDS = {
  pvc: 'PersistentVolumeClaim',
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

export interface Settings extends VersionSettings {
  run: 'once' | 'on-change' | 'on-deploy' | 'once-ever' | 'always' | 'never';
  'on-duplicate': 'reject' | 'skip';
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
  isList?: boolean;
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

/** What a template leaves where a value is missing, or was never filled in. It would be the same for every version. */
const PLACEHOLDER = /<no value>|<nil>|\{\{|\$\{/;
const filled = (text: string | undefined): string | undefined => (PLACEHOLDER.test(text ?? '') ? undefined : text);

const itemsOf = (text: string): string[] =>
  [...new Set(text.split(/[,\n]/).map((item) => item.trim()))].filter((item) => item !== '');

/** A comma-separated list of `<type>/<name>`. Without `kinds`, `isValid` judges the type too. */
function references<Kind extends string>(
  kinds: Record<string, Kind> | undefined,
  isValid: (reference: Reference<Kind>) => boolean,
): Pick<Syntax<Reference<Kind>[]>, 'parse' | 'isList'> {
  function parseItem(item: string): Reference<Kind>[] {
    const [, type = '', name = ''] = /^([A-Za-z0-9.-]+)(?:\/(.+))?$/.exec(item) ?? [];
    const word = typeWord(type);
    if (kinds && !Object.hasOwn(kinds, word)) return [];
    return [{ kind: kinds?.[word] ?? (word as Kind), name }].filter(isValid);
  }
  function parse(text: string): Reference<Kind>[] | undefined {
    const items = itemsOf(text);
    const parsed = items.length <= MAX_LIST_LENGTH ? items.flatMap(parseItem) : [];
    if (parsed.length < items.length) return undefined;
    return [...new Map(parsed.map((one) => [`${one.kind}/${one.name}`, one])).values()];
  }
  return { parse, isList: true };
}

/** A pattern is valid where a name would be. */
const unstarred = (text: string): string => text.replaceAll('*', 'x');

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
    expected: 'a text that is not empty and that the template has filled in, such as "1.4.2"',
    parse: (text) => (isBlank(text) ? undefined : filled(text)),
  },
  series: {
    field: 'series',
    expected: `a text of 1 to ${MAX_TEXT_LENGTH} characters that the template has filled in, such as "db-migrate"`,
    parse: (text) => filled(shortText(text)),
  },
  'ignore-fields': {
    field: 'ignoreFields',
    expected: `up to ${MAX_LIST_LENGTH} of label/KEY, annotation/KEY and env/NAME, such as "annotation/rollme, env/BUILD_ID"`,
    ...references(
      { label: 'label', labels: 'label', annotation: 'annotation', annotations: 'annotation', env: 'env' },
      ({ name }) => /^[\w./*-]{1,317}$/.test(name),
    ),
  },
  'ignore-inputs': {
    field: 'ignoreInputs',
    expected: `up to ${MAX_LIST_LENGTH} of secret/NAME, configmap/NAME, either with /KEY, and serviceaccount, such as "secret/app/session-key"`,
    ...references({ secret: 'Secret', configmap: 'ConfigMap', serviceaccount: 'ServiceAccount' }, ({ kind, name }) =>
      kind === 'ServiceAccount' ? name === '' : isNameAndKey(unstarred(name)),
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
    ...references(BINDABLE_KINDS, ({ name }) => isName(name)),
  },
  'wait-for': {
    field: 'waitFor',
    expected: `up to ${MAX_LIST_LENGTH} of KIND/NAME, where KIND is ${Object.keys(PREREQUISITES).join(', ')} or PLURAL.GROUP, such as "statefulset/db, job/migrate@1.4.2, secret/db/password"`,
    ...references(undefined, isPrerequisite),
  },
  'wait-timeout': { field: 'waitTimeout', ...DURATION },
  'start-timeout': { field: 'startTimeout', ...DURATION },
  concurrency: oneOf('concurrency', 'allow', 'queue'),
  ttl: oneOf('ttl', 'remove', 'guard', 'keep'),
  'argo-hook': oneOf('argoHook', 'PreSync', 'Sync', 'PostSync', 'none'),
  replace: {
    field: 'replace',
    expected: 'one of true, false',
    parse: (text) => (/^(true|false)$/i.test(text.trim()) ? text.trim().toLowerCase() === 'true' : undefined),
  },
};

export const SETTING_KEYS = Object.keys(SYNTAX) as SettingKey[];

export const isSettingKey = (key: string): key is SettingKey => Object.hasOwn(SYNTAX, key);

/** Of a value that does not parse: the first bad item of a list, or else all of it. */
export function invalidPartOf(key: SettingKey, text: string): string {
  const items = SYNTAX[key].isList ? itemsOf(text).slice(0, MAX_LIST_LENGTH + 1) : [];
  return items.find((item) => SYNTAX[key].parse(item) === undefined) ?? text;
}

/** A setting's value, as an annotation would hold it. */
export function formatSetting(value: Settings[SettingKey]): string {
  if (Array.isArray(value))
    return value.map(({ kind, name }) => [kind.toLowerCase(), name].filter(Boolean).join('/')).join(', ');
  return typeof value === 'object' ? value.text : String(value ?? '');
}

/** As KIND/NAME, without a key, version or condition. */
export const objectOf = (awaited: Prerequisite): string => `${awaited.kind}/${partsOfName(awaited)[0]}`;
