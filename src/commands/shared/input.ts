import { createReadStream } from 'node:fs';
import type { Readable } from 'node:stream';
import { ManifestError } from '../../manifests/error.js';
import type { JobEntry } from '../../manifests/jobs.js';
import type { Manifest } from '../../manifests/read.js';
import type { Sender } from '../../rules/deployers/deployers.js';
import type { DataObject, Job, KubeObject, StringMap } from '../../rules/job/job.js';
import { classify } from '../../rules/plan/classify.js';
import { planJob, planStored, type Plan } from '../../rules/plan/plan.js';
import {
  describePolicies,
  maySelectNamespace,
  namespaceKeysOf,
  policiesFor,
  policyId,
  selectsNamespace,
  type JobPolicy,
} from '../../rules/plan/policy.js';
import { asSent } from '../../rules/plan/stamp.js';
import { messageOf, UserError } from '../../runtime/errors.js';
import type { Io } from './output.js';

/** For all the files of one run. Parsing takes many times a document's size in memory. */
export const MAX_INPUT_MIB = 16;

export interface InputJob extends JobEntry {
  /** The policies, in any of the files, that may apply in the Job's namespace. */
  policies: JobPolicy[];
  /** A warning for each of them that selects the Job, and of which only a cluster can tell whether it applies. */
  assumptions: string[];
}

export interface InputFile {
  /** For messages: the path as it was given, or "standard input". */
  name: string;
  manifest: Manifest;
  jobs: InputJob[];
  policies: JobPolicy[];
}

const READ_FAULTS: Record<string, string> = {
  ENOENT: 'no such file. Check the path, or pass "-" to read standard input.',
  EISDIR: 'this is a directory. Name the files in it, as in DIRECTORY/*.yaml.',
  EACCES: 'permission denied. Make the file readable.',
};

async function readBytes(name: string, stream: Readable, limitBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > limitBytes) break;
    }
  } catch (error) {
    throw new UserError(`${name}: ${READ_FAULTS[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error)}`);
  }
  if (size <= limitBytes) return Buffer.concat(chunks);
  throw new UserError(`${name}: the input is over the limit of ${MAX_INPUT_MIB} MiB. Split it over several runs.`);
}

/** Runs `work`, and names the file in a fault that it finds there. */
export function inFile<T>(name: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof ManifestError ? new UserError(`${name}:${error.line}: ${error.message}`) : error;
  }
}

/** Without the Namespace in the files, its name is the only label that is known. */
function policiesAround(
  job: Job,
  namespace: string | undefined,
  all: JobPolicy[],
  namespaces: Map<string, StringMap>,
): Pick<InputJob, 'policies' | 'assumptions'> {
  const written = namespace ? namespaces.get(namespace) : undefined;
  const labels = { ...written, ...(namespace && { 'kubernetes.io/metadata.name': namespace }) };
  const isOpen = (policy: JobPolicy): boolean => !written && namespaceKeysOf(policy).some((key) => !(key in labels));
  const selects = written ? selectsNamespace : maySelectNamespace;
  const policies = all.filter((policy) => {
    const its = policy.metadata.namespace;
    return (!its || !namespace || its === namespace) && selects(policy, labels);
  });
  const assumptions = policiesFor(job, policies.filter(isOpen)).map(
    (policy) =>
      `${describePolicies([policyId(policy)])} is taken to select the namespace. To check that, add the Namespace to the input`,
  );
  return { policies, assumptions };
}

/** Reads every file, where "-" is standard input, or throws a UserError for the first fault. */
export async function readInputs(
  files: readonly string[],
  io: Pick<Io, 'stdin'>,
  defaultNamespace?: string,
): Promise<InputFile[]> {
  if (files.indexOf('-') !== files.lastIndexOf('-')) {
    throw new UserError('standard input can be read only once. Pass "-" once.', 2);
  }
  // Loaded here so that the server starts without a YAML parser.
  const { createAliasBudget, readManifest } = await import('../../manifests/read.js');
  const { jobsIn } = await import('../../manifests/jobs.js');
  const { namespacesIn, policiesIn } = await import('../../manifests/policies.js');

  const budget = createAliasBudget();
  let leftBytes = MAX_INPUT_MIB * 2 ** 20;
  const read: Pick<InputFile, 'name' | 'manifest'>[] = [];
  for (const file of files) {
    const name = file === '-' ? 'standard input' : file;
    const bytes = await readBytes(name, file === '-' ? io.stdin : createReadStream(file), leftBytes);
    leftBytes -= bytes.length;
    read.push({ name, manifest: inFile(name, () => readManifest(bytes, budget)) });
  }

  const policiesByFile = read.map(({ name, manifest }) => inFile(name, () => policiesIn(manifest)));
  const policies = policiesByFile.flat();
  const namespaces = new Map(read.flatMap(({ manifest }) => namespacesIn(manifest)));
  return read.map(({ name, manifest }, index) => ({
    name,
    manifest,
    policies: policiesByFile[index]!,
    jobs: inFile(name, () => jobsIn(manifest)).map((entry) => {
      const namespace = entry.job.metadata.namespace || defaultNamespace;
      return { ...entry, ...policiesAround(entry.job, namespace, policies, namespaces) };
    }),
  }));
}

/** The accounts, workloads, ConfigMaps and Secrets in the files. */
export async function readObjects(inputs: InputFile[]): Promise<KubeObject[]> {
  const { objectsAroundJobsIn } = await import('../../manifests/objects.js');
  return inputs.flatMap(({ name, manifest }) => inFile(name, () => objectsAroundJobsIn(manifest)));
}

/** The keys of a ConfigMap or Secret in a file, as the API server would store them. */
export function dataOf({ data, binaryData, stringData = {} }: DataObject & { stringData?: StringMap }): StringMap {
  const encoded = Object.entries(stringData).map(([key, text]) => [key, Buffer.from(text).toString('base64')] as const);
  return { ...data, ...binaryData, ...Object.fromEntries(encoded) };
}

/** By default, under the policies of the files alone. */
export function planOfInput({ job, policies: own }: InputJob, sender: Sender | undefined, policies = own): Plan {
  return sender ? planJob(job, { policies, origin: classify(asSent(job), { sender }) }) : planStored(job, policies);
}

/** Names a Job as a person would look for it: by `name`, or else by `generateName`. */
export function nameOf({ job: { metadata } }: JobEntry): string {
  return metadata.name || (metadata.generateName ?? '');
}

/** A message about one Job. Only an error is worth the second parse that finds its line. */
export async function jobError(input: InputFile, entry: JobEntry, messages: readonly string[]): Promise<UserError> {
  const { errorIn } = await import('../../manifests/read.js');
  const { line, message } = errorIn(entry.document, entry.path, `Job ${nameOf(entry)}: ${messages.join('. ')}.`);
  return new UserError(`${input.name}:${line}: ${message}`);
}

export function jobWarning(input: InputFile, entry: JobEntry, warning: string): string {
  return `warning: ${input.name}: Job ${nameOf(entry)}: ${warning}`;
}
