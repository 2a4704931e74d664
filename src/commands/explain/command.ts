import { existsSync } from 'node:fs';
import { Option, type Command } from 'commander';
import { SENDERS, type Sender } from '../../rules/deployers/deployers.js';
import type { KubeObject } from '../../rules/job/job.js';
import { nameIn } from '../../rules/job/kubectl-types.js';
import { show } from '../../rules/job/text.js';
import { UserError } from '../../runtime/errors.js';
import {
  clusterCommand,
  ClusterError,
  namespaceOption,
  ownNamespaceOption,
  withCluster,
  type Cluster,
  type ClusterOptions,
} from '../shared/connect.js';
import { nameOf, planOfInput, readInputs, readObjects, type InputFile, type InputJob } from '../shared/input.js';
import { outputOption, printData, type Io } from '../shared/output.js';
import { readVisiblePolicies } from '../shared/policies.js';
import { printExplanations, type Explanation } from './explanation.js';
import { createExplain, explainPlan, explainSent } from './job.js';
import { explainPod, printPod } from './pod.js';

interface ExplainOptions extends ClusterOptions {
  sender?: Sender;
}

async function explainOnline(
  cluster: Cluster,
  { jobs: entries, policies }: InputFile,
  objects: KubeObject[],
  options: ExplainOptions,
): Promise<Explanation[]> {
  const explainJob = await createExplain(cluster, options.jobgateNamespace);
  const items: Explanation[] = [];
  for (const entry of entries) {
    const namespace = entry.job.metadata.namespace || cluster.namespace;
    const visible = await readVisiblePolicies(cluster.api, namespace, policies);
    const plan = planOfInput(entry, options.sender, visible.policies);
    items.push(await explainJob(namespace, plan, { ...visible, objects }));
  }
  return items;
}

function explainOffline(entry: InputJob, options: ExplainOptions, cause: string): Explanation {
  const item = explainPlan(entry.job.metadata.namespace || options.namespace, planOfInput(entry, options.sender));
  const message = "uncertain: without the cluster, its runs, its JobPolicies and the namespace's mode are not known";
  return {
    ...item,
    verdict: item.verdict ?? { kind: 'uncertain', message },
    notes: [...item.notes, ...entry.assumptions, cause],
  };
}

async function explainFile(file: string, options: ExplainOptions, io: Io): Promise<Explanation[]> {
  const [input] = await readInputs([file], io, options.namespace);
  const { name, jobs: entries } = input!;
  if (entries.length === 0) {
    throw new UserError(`${name}: found no Job. Pass a manifest that has "apiVersion: batch/v1" and "kind: Job".`);
  }
  for (const entry of entries) {
    const { namespace } = entry.job.metadata;
    if (!namespace || !options.namespace || namespace === options.namespace) continue;
    const conflict = `Job ${nameOf(entry)} is in namespace ${show(namespace)}, not ${options.namespace}`;
    throw new UserError(`${name}: ${conflict}. Leave out -n`, 2);
  }
  const objects = await readObjects([input!]);
  try {
    return await withCluster(options, io, (cluster) => explainOnline(cluster, input!, objects, options));
  } catch (error) {
    // A cluster that was asked for by name is not one to do without.
    if (!(error instanceof ClusterError) || (options.context ?? options.kubeconfig) !== undefined) throw error;
    return entries.map((entry) => explainOffline(entry, options, error.message));
  }
}

async function explain(target: string, options: ExplainOptions, io: Io): Promise<void> {
  const pod = existsSync(target) ? undefined : nameIn(target, 'pod');
  if (pod) {
    const item = await withCluster(options, io, (cluster) => explainPod(cluster, pod, options.jobgateNamespace));
    return options.output ? printData(io, options.output, { items: [item] }) : printPod(io, item);
  }
  // jobs/migrate.yaml is as likely to be a file.
  const name = existsSync(target) ? undefined : nameIn(target, 'job');
  if (name && options.sender)
    throw new UserError('--sender is for a file. A Job in the cluster shows who created it', 2);
  if (!name && /^[a-z0-9-]+$/.test(target) && target !== '-' && !existsSync(target)) {
    throw new UserError(`${target}: no such file. For a Job in the cluster, write job/${target}`);
  }
  const items = name
    ? [await withCluster(options, io, (cluster) => explainSent(cluster, name, options.jobgateNamespace))]
    : await explainFile(target, options, io);
  await (options.output ? printData(io, options.output, { items }) : printExplanations(io, items));
}

const EXAMPLES = `
Examples:
  jobgate explain job/migrate -n shop
  jobgate explain pod/app-7d4b9c-x2x5k -n shop
  jobgate explain job.yaml -n shop
  helm template shop ./chart | jobgate explain - -n shop --sender argo-cd

It changes nothing. For a file it needs no cluster, but can then give no verdict.`;

export function register(program: Command, io: Io): void {
  clusterCommand(program, 'explain')
    .summary('say why a Job ran or did not, or whether it would')
    .description("Show a Job's kind, its settings and their sources, the verdict, and what differs from the last run.")
    .argument('<target>', 'job/NAME, pod/NAME, a manifest file, or - for standard input')
    .addOption(namespaceOption("the Job's namespace (default: the manifest's, or the context's)"))
    .addOption(
      new Option('--sender <sender>', 'who will create the Jobs (default: as the file shows)').choices(SENDERS),
    )
    .addOption(ownNamespaceOption())
    .addOption(outputOption())
    .addHelpText('after', EXAMPLES)
    .action((target: string, options: ExplainOptions) => explain(target, options, io));
}
