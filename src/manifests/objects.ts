/** The objects that come with a Job. Only the fields that jobgate reads are checked. */
import { z } from 'zod';
import type { KubeObject } from '../rules/job/job.js';
import { show } from '../rules/job/text.js';
import { withoutNulls } from './dialect.js';
import { errorIn, type Manifest } from './read.js';

const text = z.string().optional();
const map = z.record(z.string(), z.string()).optional();
const containers = z.array(z.object({ image: text })).optional();

const NAMED = z.object({ metadata: z.object({ name: text, namespace: text, labels: map, annotations: map }) });
const POD = z.object({ containers, initContainers: containers });
const WORKLOAD = NAMED.extend({
  spec: z
    .object({ template: z.object({ metadata: z.object({ labels: map, annotations: map }), spec: POD }).partial() })
    .partial()
    .optional(),
});
const DATA = NAMED.extend({ data: map, stringData: map, binaryData: map });

const SHAPES = new Map<unknown, z.ZodType>([
  ['ServiceAccount', NAMED],
  ['Deployment', WORKLOAD],
  ['StatefulSet', WORKLOAD],
  ['DaemonSet', WORKLOAD],
  ['ConfigMap', DATA],
  ['Secret', DATA],
]);

/** Other API groups have kinds of these names too. */
const BUILT_IN = /^(v1|apps\/\w+)$/;
const REMEDIES: Record<string, string> = {
  string: 'text. Put it in quotes',
  array: 'a list',
};

/** Accounts, workloads and inputs. Throws a ManifestError, which quotes no value, for a wrong shape. */
export function objectsAroundJobsIn(manifest: Manifest): KubeObject[] {
  return manifest.entries.flatMap(({ object, document, path }) => {
    const shape = BUILT_IN.test(String(object.apiVersion)) && SHAPES.get(object.kind);
    if (!shape) return [];
    const decoded = withoutNulls(object);
    const issue = shape.safeParse(decoded).error?.issues[0];
    if (!issue) return decoded as KubeObject;
    const at = issue.path.map(String);
    const remedy = REMEDIES['expected' in issue ? issue.expected : ''] ?? 'a map';
    throw errorIn(document, [...path, ...at], `${show(at.join('.'))} of a ${String(object.kind)} must be ${remedy}.`);
  });
}
