import { z } from 'zod';
import { isObject, type JsonObject, type StringMap } from '../rules/job/job.js';
import { nearest, show } from '../rules/job/text.js';
import { CLUSTER_POLICY, type JobPolicy } from '../rules/plan/policy.js';
import { SYNTAX } from '../rules/plan/setting-values.js';
import { withoutNulls } from './dialect.js';
import { errorIn, type Entry, type Manifest } from './read.js';

const OPERATORS = ['In', 'NotIn', 'Exists', 'DoesNotExist'];

const TEXTS = z.array(z.string());
const REQUIREMENT = z.object({ key: z.string(), operator: z.enum(OPERATORS), values: TEXTS.optional() });

/** A value that is judged whole, so that the message names the field and not a part of it. */
const whole = (schema: z.ZodType, what: string): z.ZodType =>
  z.custom((value) => schema.safeParse(value).success, `must be ${what}.`);

/** No API server has checked a policy in a file, and a misspelt selector would select every Job. */
function fields(shape: Record<string, z.ZodType>): z.ZodType {
  function unknown(key = ''): string {
    if (key === 'namespaceSelector') return `is unknown. To select namespaces, make it a ${CLUSTER_POLICY}.`;
    const near = nearest(key, Object.keys(shape));
    return `is unknown. ${near ? `Did you mean ${near}?` : `Use ${Object.keys(shape).join(', ')}.`}`;
  }
  const error: z.core.$ZodErrorMap = (issue) =>
    issue.code === 'unrecognized_keys' ? unknown(issue.keys[0]) : 'must be an object.';
  return z.strictObject(shape, { error }).partial().optional();
}

const SETTING = whole(z.union([z.string(), TEXTS, z.boolean()]), 'a string (quote it)');
const BY_LABELS = {
  matchLabels: whole(z.record(z.string(), z.string()), 'a map of strings'),
  matchExpressions: whole(z.array(REQUIREMENT), `a list of key, operator (${OPERATORS.join(', ')}) and values`),
};
const COMMON = {
  selector: fields({ names: whole(TEXTS, 'a list of strings'), ...BY_LABELS }),
  settings: fields(Object.fromEntries(Object.values(SYNTAX).map(({ field }) => [field, SETTING]))),
};
const SPECS = {
  JobPolicy: fields(COMMON),
  [CLUSTER_POLICY]: fields({ ...COMMON, namespaceSelector: fields(BY_LABELS) }),
};
const NAMESPACE = z.object({
  kind: z.literal('Namespace'),
  metadata: z.object({ name: z.string(), labels: z.record(z.string(), z.string()).nullish() }),
});
const API_VERSION = 'jobgate.dev/v1';

/** Other API groups may have kinds of these names, so only a near miss of jobgate's is a fault. */
function kindOf({ object, document, path }: Entry): keyof typeof SPECS | undefined {
  const [apiVersion = '', kind = ''] = [object.apiVersion, object.kind].map((text) =>
    typeof text === 'string' ? text : '',
  );
  const near = nearest(kind, Object.keys(SPECS)) as keyof typeof SPECS | undefined;
  if (near === kind && apiVersion === API_VERSION) return near;
  const isOurs = /^job-?gate/i.test(apiVersion.trim());
  if (isOurs ? kind === 'JobRun' : !/job.?polic/i.test(kind) || /\..*\//.test(apiVersion)) return undefined;
  const meant = near ?? 'JobPolicy';
  const message = `a ${meant} needs exactly "apiVersion: ${API_VERSION}" and "kind: ${meant}". Correct those two lines.`;
  throw errorIn(document, path, message);
}

/** Throws a ManifestError for a policy of the wrong shape. */
export function policiesIn(manifest: Manifest): JobPolicy[] {
  return manifest.entries.flatMap((entry) => {
    const kind = kindOf(entry);
    if (!kind) return [];
    const { metadata, spec } = withoutNulls(entry.object) as JsonObject;
    const { name, namespace = '' } = isObject(metadata) ? metadata : {};
    if (typeof name !== 'string' || typeof namespace !== 'string') {
      throw errorIn(entry.document, entry.path, `a ${kind} needs a metadata.name. Give it one, as a string.`);
    }
    const issue = SPECS[kind].safeParse(spec).error?.issues[0];
    if (issue) {
      const unknown = issue.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [];
      const at = ['spec', ...issue.path.map(String), ...unknown];
      throw errorIn(entry.document, [...entry.path, ...at], `${show(at.join('.'))} of a ${kind} ${issue.message}`);
    }
    if (!isObject(spec) || !spec.settings)
      throw errorIn(entry.document, entry.path, `${kind} ${show(name)} has no spec.settings. Put its settings there.`);
    // As the API server does, ignores the namespace that a renderer has put on every object.
    const placed = { name, namespace: kind === CLUSTER_POLICY ? '' : namespace };
    return { kind, metadata: placed, spec };
  });
}

/** By name, the labels of the Namespaces in the file. */
export function namespacesIn(manifest: Manifest): [string, StringMap][] {
  return manifest.entries.flatMap(({ object }) => {
    const metadata = NAMESPACE.safeParse(object).data?.metadata;
    return metadata ? [[metadata.name, metadata.labels ?? {}]] : [];
  });
}
