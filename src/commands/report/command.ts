import { Option, type Command } from 'commander';
import { list, tolerating, visit } from '../../cluster/client/api.js';
import { canOptIn, modeOf, namespaceExists } from '../../cluster/client/namespaces.js';
import { JOB_RUNS, NAMESPACES } from '../../cluster/client/resources.js';
import { timestamp } from '../../rules/job/job.js';
import { MODE_LABEL } from '../../rules/job/names.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { UserError } from '../../runtime/errors.js';
import { clusterCommand, namespaceOption, withCluster, type Cluster, type ClusterOptions } from '../shared/connect.js';
import { findMode, findOwnNamespace, optInCommand, type ModeSeen } from '../shared/installation.js';
import { outputOption, printLines, type Io, type OutputFormat } from '../shared/output.js';
import { layoutOf } from './layout.js';
import { printForTerminal, printJson, printMarkdown, printYaml } from './print.js';
import { createTally, type NamespaceReport } from './tally.js';

interface ReportOptions extends Omit<ClusterOptions, 'output'> {
  allNamespaces?: boolean;
  output?: OutputFormat | 'markdown';
}

const PROGRESS_STEP = 500;
const CLEAR_LINE = '\r\u001b[K';

/** Undefined for a user who may not list namespaces. */
async function readModes({ api, namespace }: Cluster, isOfAll: boolean): Promise<Map<string, ModeSeen> | undefined> {
  const ownNamespace = await findOwnNamespace(api);
  if (!isOfAll) {
    if (!canOptIn(namespace, ownNamespace))
      throw new UserError(`jobgate always leaves namespace ${namespace} alone. Name another with -n, or pass -A`);
    if ((await tolerating([403], namespaceExists(api, namespace))) === false)
      throw new UserError(`there is no namespace ${namespace}. Check -n, or pass -A`);
    return new Map([[namespace, await findMode(api, namespace, ownNamespace)]]);
  }
  const labelled = await tolerating(
    [403],
    list(api, { resource: NAMESPACES, labelSelector: MODE_LABEL, metadataOnly: true }),
  );
  return labelled && new Map(labelled.map((one) => [one.metadata.name ?? '', modeOf(one, ownNamespace) ?? 'off']));
}

export async function readReport(
  cluster: Cluster,
  isOfAll: boolean,
  { stderr }: Pick<Io, 'stderr'>,
): Promise<NamespaceReport[]> {
  const modes = await readModes(cluster, isOfAll);
  const tally = createTally((namespace) => optInCommand(namespace, 'enforce'));
  let count = 0;
  function add(run: JobRun): void {
    tally.add(run);
    if (++count % PROGRESS_STEP === 0 && stderr.isTTY)
      stderr.write(`${CLEAR_LINE}Read ${count} JobRuns, up to namespace ${run.metadata.namespace}`);
  }
  try {
    await visit(cluster.api, { resource: JOB_RUNS, namespace: isOfAll ? undefined : cluster.namespace }, add);
  } finally {
    if (count >= PROGRESS_STEP && stderr.isTTY) stderr.write(CLEAR_LINE);
  }
  return tally.reports(modes ?? new Map(), modes ? 'off' : 'unknown');
}

function notesOn(items: NamespaceReport[]): string[] {
  if (items.every(({ mode }) => mode === 'off')) {
    const [only] = items.length === 1 ? items : [];
    const problem = only ? `namespace ${only.namespace} has not opted in` : 'no namespace has opted in';
    return [`note: ${problem}. To begin: ${optInCommand(only?.namespace ?? 'NAMESPACE', 'audit')}`];
  }
  return items.some(({ mode }) => mode === 'unknown') ? ['note: you may not read namespaces, so no mode is known'] : [];
}

async function report(cluster: Cluster, { allNamespaces = false, output }: ReportOptions, io: Io): Promise<void> {
  const items = await readReport(cluster, allNamespaces, io);
  if (output === 'json') await printJson(io, items);
  else if (output === 'yaml') await printYaml(io, items);
  else if (output) await printMarkdown(io, layoutOf(items, allNamespaces), timestamp(cluster.api.nowMs()).slice(0, 10));
  else await printForTerminal(io, layoutOf(items, allNamespaces));
  await printLines(io.stderr, notesOn(items));
}

const EXAMPLES = `
Examples:
  jobgate report -A
  jobgate report -n shop -o markdown

It adds up the JobRuns that are on record, and changes nothing. Each duplicate that was stopped saves
the time that its matching run took.`;

export function register(program: Command, io: Io): void {
  clusterCommand(program, 'report')
    .description('say what jobgate has saved, and what enforce would change')
    .addOption(namespaceOption("the namespace (default: the context's)"))
    .addOption(new Option('-A, --all-namespaces', 'every namespace that has opted in, or has runs on record'))
    .addOption(outputOption().choices(['json', 'yaml', 'markdown']))
    .addHelpText('after', EXAMPLES)
    .action((options: ReportOptions) =>
      withCluster({ ...options, output: undefined }, io, (cluster) => report(cluster, options, io)),
    );
}
