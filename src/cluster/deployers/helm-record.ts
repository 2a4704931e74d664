/** Unpacks one revision of a Helm release into a small summary. The revision holds the release's values: never log any of it. */
import { hash } from 'node:crypto';
import { gunzipSync } from 'node:zlib';
import { z } from 'zod';
import type { Digester } from '../../rules/job/inputs.js';
import { isObject, type Job, type KubeObject } from '../../rules/job/job.js';
import { shapeProblem } from '../../rules/job/shape.js';

/** Unpacked. Helm's own limit is the 1 MiB of a Secret, packed. */
const MAX_RECORD_BYTES = 16 * 2 ** 20;
/** Each takes tens of bytes of memory, however few it takes in the record. The largest charts have some 20,000. */
const MAX_VALUES = 200_000;
/** Parsing YAML takes some hundred times its size in memory. */
const MAX_YAML_LENGTH = 512 * 1024;

const FILES = z.array(z.object({ name: z.string(), data: z.string().nullish() })).nullish();
const LAST_RUN = z.object({
  phase: z.string().default(''),
  started_at: z.string().optional(),
  completed_at: z.string().optional(),
});
const HOOK = z.object({
  name: z.string().default(''),
  kind: z.string().default(''),
  events: z.array(z.string()).nullish(),
  weight: z.number().default(0),
  manifest: z.string().default(''),
  last_run: LAST_RUN.optional(),
});
/** `chart` and `config` go into a digest that JobRuns store, so their shape is frozen. */
const RECORD = z.object({
  name: z.string().max(253),
  namespace: z.string().max(253),
  version: z.int(),
  info: z.object({ first_deployed: z.string().max(64), description: z.string().default('') }),
  chart: z.object({
    metadata: z.looseObject({ dependencies: z.array(z.unknown()).nullish() }),
    lock: z
      .looseObject({ digest: z.string().optional() })
      .transform(({ digest }) => digest)
      .nullish(),
    templates: FILES,
    files: FILES,
    values: z.unknown(),
  }),
  config: z.unknown().optional(),
  manifest: z.string().default(''),
  hooks: z.array(HOOK).default([]),
});
type HelmRecord = z.infer<typeof RECORD>;

export interface HelmHook {
  kind: string;
  name: string;
  events: string[];
  weight: number;
  /** The one part of a revision that changes. */
  lastRun?: z.infer<typeof LAST_RUN>;
  object?: KubeObject;
}

export interface HelmRevision {
  release: string;
  namespace: string;
  number: number;
  installedAt: string;
  isRollback: boolean;
  /** Of the chart and the values. Without jobgate's key, it can be compared only with others made without. */
  digest: string;
  hooks: HelmHook[];
  /** Those that are no hooks. */
  jobs: Job[];
  /** See `namesByRevision`. The lists hold digests of values that end in this revision's number, and in the next. */
  numbering: { isPossible: boolean; thisNumber: string[]; nextNumber: string[] };
  /** About how much memory it takes, in characters of YAML. */
  size: number;
}

/** Counts commas and opening brackets outside strings. */
function countValues(json: Buffer): number {
  let count = 0;
  for (let index = 0; index < json.length; index++) {
    const byte = json[index];
    if (byte === 0x2c || byte === 0x5b || byte === 0x7b) count++;
    else if (byte === 0x22) while (++index < json.length && json[index] !== 0x22) if (json[index] === 0x5c) index++;
  }
  return count;
}

/** Each value that is not a map or a list, as `path=value`. */
function leavesOf(value: unknown, path = ''): string[] {
  if (typeof value !== 'object' || value === null) return [`${path}=${String(value)}`];
  return Object.entries(value).flatMap(([key, inner]) => leavesOf(inner, `${path}/${key.slice(0, 64)}`.slice(-256)));
}

function numberingOf({ chart, config, version }: HelmRecord): HelmRevision['numbering'] {
  const templates = (chart.templates ?? []).map(({ data }) => Buffer.from(data ?? '', 'base64').toString());
  const names = templates.flatMap((text) => text.match(/^.*name:.*$/gm) ?? []);
  const endsIn = (number: number, text: string): boolean => new RegExp(`[-=]${number}["']?$`).test(text.trimEnd());
  const leaves = leavesOf([chart.values, config]);
  const valuesEndingIn = (number: number): string[] =>
    leaves.filter((leaf) => endsIn(number, leaf)).map((leaf) => hash('sha1', leaf));
  // The templates of subcharts are not in the record, so any of those may use the number.
  const mayUseIt = templates.some((text) => text.includes('Release.Revision')) || chart.metadata.dependencies?.length;
  return {
    isPossible: Boolean(mayUseIt) && (version === 1 || !names.some((line) => endsIn(version, line))),
    thisNumber: version === 1 || names.some((line) => line.includes('Release.Revision')) ? [] : valuesEndingIn(version),
    nextNumber: valuesEndingIn(version + 1),
  };
}

/**
 * Whether a name that ends in this revision's number has it from `.Release.Revision`. People also count up by hand to
 * ask for another run, and may keep step with the revisions. `before` is the previous revision, if it is on record.
 */
export function namesByRevision({ numbering }: HelmRevision, before: HelmRevision | undefined): boolean {
  const old = new Set(before?.numbering.nextNumber);
  return numbering.isPossible && numbering.thisNumber.every((value) => old.has(value));
}

/** Loaded on first use, so that the server starts without a YAML parser. */
let parser: Promise<typeof import('../../manifests/read.js')> | undefined;
let dialect: Promise<typeof import('../../manifests/dialect.js')> | undefined;

const MAY_BE_JOB = /^[\s{]{0,80}["']?kind["']?: *["']?Job\b|"kind": *"Job"/m;

const isJob = (object: KubeObject | undefined): object is Job => object?.kind === 'Job' && !shapeProblem(object);

export const jobOf = ({ object }: HelmHook): Job | undefined => (isJob(object) ? object : undefined);

/**
 * `packed` is gzipped JSON. Of the hooks, only those of `hookKinds` are parsed. Undefined if it is damaged or too large.
 */
export async function summarize(
  packed: Buffer,
  digester: Digester | undefined,
  hookKinds: readonly string[],
): Promise<HelmRevision | undefined> {
  const { readManifest } = await (parser ??= import('../../manifests/read.js'));
  const { withoutNulls } = await (dialect ??= import('../../manifests/dialect.js'));
  let size = 0;
  function objectsIn(yaml: string): KubeObject[] {
    if ((size += yaml.length) > MAX_YAML_LENGTH * hookKinds.length) throw new Error('too large');
    const objects = readManifest(Buffer.from(yaml)).entries.map(({ object }) => withoutNulls(object));
    return objects.filter((object): object is KubeObject => isObject(object) && isObject(object.metadata));
  }
  // Nothing is awaited from here on, so only one revision at a time is unpacked in memory.
  try {
    const json = gunzipSync(packed, { maxOutputLength: MAX_RECORD_BYTES });
    if (countValues(json) > MAX_VALUES) return undefined;
    const record = RECORD.parse(JSON.parse(json.toString()));
    const subject = [record.namespace, record.name, record.chart, record.config ?? {}];
    const hooks = record.hooks.map(({ kind, name, events, weight, last_run: lastRun, manifest }): HelmHook => {
      const hook = { kind, name, events: events ?? [], weight, lastRun };
      size += JSON.stringify(hook).length;
      return { ...hook, object: hookKinds.includes(kind) ? objectsIn(manifest)[0] : undefined };
    });
    const documents = record.manifest.split(/^---.*$/m).filter((text) => MAY_BE_JOB.test(text));
    return {
      release: record.name,
      namespace: record.namespace,
      number: record.version,
      installedAt: record.info.first_deployed,
      isRollback: record.info.description.startsWith('Rollback '),
      digest: digester?.digest(...subject) ?? hash('sha256', JSON.stringify(subject)),
      hooks,
      jobs: documents.flatMap(objectsIn).filter(isJob),
      numbering: numberingOf(record),
      size,
    };
  } catch {
    // The error may quote values.
    return undefined;
  }
}
