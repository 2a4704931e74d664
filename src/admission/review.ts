import { z } from 'zod';
import { CLUSTER_WIDE } from '../cluster/cache/policy-index.js';
import type { UserInfo } from '../cluster/client/access.js';
import { isObject, type Job } from '../rules/job/job.js';
import { nameProblem, shapeProblem } from '../rules/job/shape.js';
import { quote } from '../rules/job/text.js';
import type { Pod } from '../rules/pods/pod.js';

export const REVIEW_VERSION = 'admission.k8s.io/v1';
/** A Job with its managed fields nests about 20 deep. */
const MAX_DEPTH = 100;
/** A Job has a few hundred. Each takes tens of bytes of memory, however few it takes in the body. */
const MAX_VALUES = 100_000;

interface Request {
  uid: string;
  namespace: string;
  dryRun: boolean;
  user: UserInfo;
  fieldManager: string | undefined;
  /** The size of the review. */
  bytes: number;
}

export type CreateReview = Request & { operation: 'CREATE'; job: Job };
export type UpdateReview = Request & { operation: 'UPDATE'; job: Job; old: Job };
export type PodReview = Request & { operation: 'POD'; pod: Pod };
/** Helm is writing the first Secret of a new revision of this release. */
export type ReleaseReview = Request & { operation: 'RELEASE'; release: string };
export type Review =
  | ReleaseReview
  | CreateReview
  | PodReview
  | UpdateReview
  | (Request & { operation: 'DELETE'; old: Job })
  /** A new Job that Kubernetes is about to refuse, and that would be costly to judge. */
  | (Request & { operation: 'INVALID'; problem: string })
  | (Request & { operation: 'POLICY'; creates: boolean })
  /** Not jobgate's to judge. */
  | (Request & { operation: 'OTHER' });

export class BadRequest extends Error {
  readonly statusCode = 400;
}

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_MAP, CLOSE_MAP] = [
  0x22, 0x5c, 0x2c, 0x5b, 0x5d, 0x7b, 0x7d,
];
const TOO_DEEP = `the body is nested more than ${MAX_DEPTH} levels deep, which no Job is`;
const TOO_MANY = `the body holds more than ${MAX_VALUES} values. Move the Job's data to a ConfigMap or a volume`;

/** Before parsing: megabytes of brackets would take seconds to parse, and overflow whatever walks the result. */
function checkExtent(body: Buffer): void {
  let depth = 0;
  let values = 0;
  for (let index = 0, { length } = body; index < length; index++) {
    const byte = body[index];
    if (byte === QUOTE) {
      while (++index < length && body[index] !== QUOTE) if (body[index] === BACKSLASH) index++;
    } else if (byte === COMMA) values++;
    else if (byte === OPEN_LIST || byte === OPEN_MAP) {
      values++;
      if (++depth > MAX_DEPTH) throw new BadRequest(TOO_DEEP);
    } else if (byte === CLOSE_LIST || byte === CLOSE_MAP) depth--;
  }
  if (values > MAX_VALUES) throw new BadRequest(TOO_MANY);
}

export function parseBody(body: Buffer): unknown {
  checkExtent(body);
  try {
    return JSON.parse(body.toString());
  } catch (error) {
    // The parser's own message quotes the body, which may hold a password.
    const position = /at position \d+/.exec((error as Error).message);
    throw new BadRequest(`the body is not valid JSON${position ? ` (${position[0]})` : ''}. Send an AdmissionReview`);
  }
}

/** A field that is of no use in another shape counts as absent. */
const ifValid = <T extends z.ZodType>(type: T): z.ZodCatch<z.ZodOptional<T>> => type.optional().catch(undefined);

const NOT_A_REVIEW = 'the body must be an object of kind AdmissionReview';
const NO_UID = 'request.uid is missing. Send any unique text, and the response will repeat it';
const TEXT = ifValid(z.string());
const ANY = z.unknown().optional();
const TYPE = ifValid(z.object({ group: TEXT, version: TEXT, kind: TEXT, resource: TEXT }));
const REQUEST = z.object(
  {
    uid: z.string(NO_UID).min(1, NO_UID),
    kind: TYPE,
    resource: TYPE,
    subResource: TEXT,
    operation: TEXT,
    namespace: TEXT,
    dryRun: z.boolean().catch(false),
    userInfo: z.custom<UserInfo>(isObject).catch({}),
    options: ifValid(z.object({ fieldManager: TEXT })),
    object: ANY,
    oldObject: ANY,
  },
  'request is missing. Send an AdmissionReview that holds one',
);
const REVIEW = z.object(
  {
    kind: z.literal('AdmissionReview', NOT_A_REVIEW),
    apiVersion: z.literal(REVIEW_VERSION, {
      error: ({ input }) => `apiVersion ${quote(TEXT.parse(input) ?? '')} is not supported. Send ${REVIEW_VERSION}`,
    }),
    request: REQUEST,
  },
  NOT_A_REVIEW,
);
const COMPILED_REVIEW = z.compile(REVIEW);

const STRINGS = z.record(z.string(), z.string()).optional();
const OWNER = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string(),
  controller: z.boolean().optional(),
});
const NAMED = z.array(z.looseObject({ name: z.string() })).optional();
/** One of another shape is not judged. */
const POD = z.object({
  metadata: z.looseObject({ labels: STRINGS, annotations: STRINGS, ownerReferences: z.array(OWNER).optional() }),
  spec: z.looseObject({
    nodeName: z.string().optional(),
    schedulingGates: NAMED,
    initContainers: NAMED,
    containers: NAMED,
    volumes: NAMED,
  }),
});
/** All that is read of a release Secret. */
const RELEASE = z.object({ metadata: z.object({ labels: z.object({ owner: z.literal('helm'), name: z.string() }) }) });

type Sent = z.infer<typeof REQUEST>;

function jobAt(request: Sent, field: 'object' | 'oldObject'): Job {
  const problem = isObject(request[field]) ? shapeProblem(request[field])?.message : 'it is missing';
  if (problem) throw new BadRequest(`request.${field} is not a Job: ${problem}`);
  return request[field] as Job;
}

function subjectOf({ kind, resource, subResource, object, oldObject }: Sent): 'job' | 'policy' | 'other' {
  if (subResource && subResource !== 'status') return 'other';
  const named = kind ?? resource;
  const isJob = (value: unknown): boolean => isObject(value) && value.kind === 'Job' && value.apiVersion === 'batch/v1';
  if (!named) return isJob(object) || isJob(oldObject) ? 'job' : 'other';
  const what = named.kind ?? named.resource;
  if (named.group === 'jobgate.dev' && /^(cluster)?jobpolic(y|ies)$/i.test(what ?? '')) return 'policy';
  return named.group === 'batch' && named.version === 'v1' && (what === 'Job' || what === 'jobs') ? 'job' : 'other';
}

function newPodIn({ kind, operation, subResource, object }: Sent): Pod | undefined {
  const isNewPod = kind?.kind === 'Pod' && !kind.group && operation === 'CREATE' && !subResource;
  return isNewPod ? POD.safeParse(object).data : undefined;
}

function newReleaseIn({ kind, operation, object }: Sent): string | undefined {
  const isStorage = (kind?.kind === 'Secret' || kind?.kind === 'ConfigMap') && operation === 'CREATE';
  const name = isStorage ? RELEASE.safeParse(object).data?.metadata.labels.name : undefined;
  return name && `helm/${name}`;
}

function unjudgedOperation(subject: string, pod: Pod | undefined, release: string | undefined): Review['operation'] {
  if (subject === 'policy') return 'POLICY';
  return pod ? 'POD' : release ? 'RELEASE' : 'OTHER';
}

function asReview(body: unknown, bytes: number): Review {
  const { data, error } = COMPILED_REVIEW.safeParse(body);
  if (error) throw new BadRequest(error.issues[0]?.message);
  const { request } = data;
  const { uid, operation, dryRun } = request;
  const subject = subjectOf(request);
  const judged = subject === 'job' && operation !== 'CONNECT';
  if (judged && operation !== 'CREATE' && operation !== 'UPDATE' && operation !== 'DELETE') {
    throw new BadRequest('request.operation must be CREATE, UPDATE or DELETE');
  }
  const job = judged && operation !== 'DELETE' ? jobAt(request, 'object') : undefined;
  const old = judged && operation !== 'CREATE' ? jobAt(request, 'oldObject') : undefined;
  const [pod, release] = [newPodIn(request), newReleaseIn(request)];
  return {
    uid,
    operation: judged ? operation : unjudgedOperation(subject, pod, release),
    namespace:
      request.namespace || (job ?? old)?.metadata.namespace || (subject === 'policy' ? CLUSTER_WIDE : 'default'),
    dryRun,
    bytes,
    user: request.userInfo,
    fieldManager: request.options?.fieldManager,
    job,
    old,
    pod,
    release,
    creates: operation === 'CREATE',
  } as Review;
}

export function readReview(body: unknown, bytes = 0): Review {
  const review = asReview(body, bytes);
  const problem = review.operation === 'CREATE' && nameProblem(review.job);
  return problem ? { ...review, operation: 'INVALID', problem: problem.message } : review;
}
