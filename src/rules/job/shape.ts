import { z } from 'zod';
import type { Job } from './job.js';

export interface ShapeProblem {
  path: (string | number)[];
  /** Names the path too. */
  message: string;
}

/** An object in which each field may be absent or null. */
const fields = (shape: Record<string, z.ZodType>): z.ZodObject =>
  z.object(Object.fromEntries(Object.entries(shape).map(([name, type]) => [name, type.nullish()])));

// Only what the rules read is listed. The API server checks the rest.
const TEXT = z.string();
const STRING_MAP = z.object({}).catchall(TEXT.nullish());
const METADATA = fields({
  name: TEXT,
  generateName: TEXT,
  namespace: TEXT,
  uid: TEXT,
  creationTimestamp: TEXT,
  labels: STRING_MAP,
  annotations: STRING_MAP,
  ownerReferences: fields({ kind: TEXT, name: TEXT, uid: TEXT }).array(),
  managedFields: fields({ manager: TEXT }).array(),
});
const KEY = fields({ name: TEXT, key: TEXT });
const CONTAINERS = fields({
  name: TEXT,
  image: TEXT,
  env: fields({ name: TEXT, value: TEXT, valueFrom: fields({ configMapKeyRef: KEY, secretKeyRef: KEY }) }).array(),
  envFrom: fields({ configMapRef: KEY, secretRef: KEY }).array(),
  volumeMounts: fields({ name: TEXT, subPath: TEXT }).array(),
}).array();
const FILES = fields({ name: TEXT, secretName: TEXT, items: KEY.array() });
const SOURCE = { configMap: FILES, secret: FILES };
const POD = fields({
  serviceAccountName: TEXT,
  containers: CONTAINERS,
  initContainers: CONTAINERS,
  volumes: fields({
    ...SOURCE,
    image: fields({ reference: TEXT }),
    projected: fields({ sources: fields(SOURCE).array() }),
  }).array(),
});
const JOB = z.object({
  metadata: METADATA,
  spec: fields({
    parallelism: z.number(),
    completions: z.number(),
    ttlSecondsAfterFinished: z.number(),
    suspend: z.boolean(),
  }).extend({ template: fields({ metadata: METADATA, spec: POD }) }),
  status: fields({
    completionTime: TEXT,
    conditions: fields({ type: TEXT, status: TEXT, message: TEXT }).array(),
  }).nullish(),
});

/** Says yes or no without building a copy of the Job, which is all that nearly every review needs. */
const COMPILED_JOB = z.compile(JOB, { strict: true });

const EXPECTED: Record<string, string> = { string: 'a string (quote it)', array: 'a list', object: 'an object' };
/** A review has room for millions of faults, and a list of them all would not fit in memory. */
const FIRST_FAULT: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: true };

/** Why the rules cannot read this value as a Job, if they cannot. Never quotes a value. */
export function shapeProblem(job: unknown): ShapeProblem | undefined {
  const issue = COMPILED_JOB.validate(job) ? undefined : JOB.safeParse(job, FIRST_FAULT).error?.issues[0];
  if (!issue) return undefined;
  const { path, expected } = issue as z.core.$ZodIssueInvalidType & ShapeProblem;
  const steps = path.map((step) =>
    /^[a-z]\w*$/i.test(String(step)) ? `.${String(step)}` : `[${JSON.stringify(step)}]`,
  );
  const subject = steps.join('').replace(/^\./, '') || 'the Job';
  return { path, message: `${subject} must be ${EXPECTED[expected] ?? `a ${expected}`}` };
}

/** Kubernetes allows no object a longer one. */
const MAX_NAME_LENGTH = 253;

export function nameProblem({ metadata }: Job): ShapeProblem | undefined {
  const field = (['name', 'generateName'] as const).find((key) => (metadata[key] ?? '').length > MAX_NAME_LENGTH);
  return (
    field && {
      path: ['metadata', field],
      message: `metadata.${field} is longer than ${MAX_NAME_LENGTH} characters. Shorten it`,
    }
  );
}
