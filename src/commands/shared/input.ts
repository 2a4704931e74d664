import { createReadStream } from 'node:fs';
import type { Readable } from 'node:stream';
import { ManifestError } from '../../manifests/error.js';
import type { JobEntry } from '../../manifests/jobs.js';
import type { Manifest } from '../../manifests/read.js';
import type { Sender } from '../../rules/deployers/deployers.js';
import type { DataObject, KubeObject, StringMap } from '../../rules/job/job.js';
import { classify } from '../../rules/plan/classify.js';
import { planJob, planStored, type Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { asSent } from '../../rules/plan/stamp.js';
import { messageOf, UserError } from '../../runtime/errors.js';
import type { Io } from './output.js';

/** For all the files of one run. Parsing takes many times a document's size in memory. */
export const MAX_INPUT_MIB = 16;

export interface InputJob extends JobEntry {
  /** The JobPolicies, in any of the files, that may be in the Job's namespace. */
  policies: JobPolicy[];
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

/** Reads every file, where "-" is standard input, or throws a UserError for the first fault. */
export async function readInputs(files: readonly string[], io: Pick<Io, 'stdin'>): Promise<InputFile[]> {
  if (files.indexOf('-') !== files.lastIndexOf('-')) {
    throw new UserError('standard input can be read only once. Pass "-" once.', 2);
  }
  // Loaded here so that the server starts without a YAML parser.
  const { createAliasBudget, readManifest } = await import('../../manifests/read.js');
  const { jobsIn } = await import('../../manifests/jobs.js');
  const { policiesIn } = await import('../../manifests/policies.js');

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
  const policiesFor = (namespace?: string): JobPolicy[] =>
    policies.filter(({ metadata }) => !namespace || !metadata.namespace || metadata.namespace === namespace);
  return read.map(({ name, manifest }, index) => ({
    name,
    manifest,
    policies: policiesByFile[index]!,
    jobs: inFile(name, () => jobsIn(manifest)).map((entry) => ({
      ...entry,
      policies: policiesFor(entry.job.metadata.namespace),
    })),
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

/** A policy in the file takes the place of the cluster's of that name, as it will once the file is applied. */
export function policiesOfInput({ policies: own }: InputJob, stored: JobPolicy[]): JobPolicy[] {
  const isReplaced = ({ metadata }: JobPolicy): boolean => own.some((policy) => policy.metadata.name === metadata.name);
  return [...own, ...stored.filter((policy) => !isReplaced(policy))];
}

export function planOfInput(entry: InputJob, stored: JobPolicy[], sender: Sender | undefined): Plan {
  const [{ job }, policies] = [entry, policiesOfInput(entry, stored)];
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
