import { Option, type Command } from 'commander';
import { SENDERS, type Sender } from '../../rules/deployers/deployers.js';
import { timestamp } from '../../rules/job/job.js';
import { show } from '../../rules/job/text.js';
import type { Plan } from '../../rules/plan/plan.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { UserError } from '../../runtime/errors.js';
import { inNextRevision } from '../explain/release.js';
import { jobName } from '../kubectl-spellings.js';
import { clusterCommand, namespaceOption, ownNamespaceOption, withCluster, type Cluster } from '../shared/connect.js';
import { nameOf, planOfInput, readInputs, type InputJob } from '../shared/input.js';
import { findOwnNamespace } from '../shared/installation.js';
import { createReader } from '../shared/observer.js';
import { outputOption, printLines, type Io } from '../shared/output.js';
import { HIDDEN_POLICIES, readVisiblePolicies } from '../shared/policies.js';
import { readFacts, recordAll, whyNoRecord, type RunToRecord, type Omission, type RecordOptions } from './record.js';

interface MarkOptions extends RecordOptions {
  sender?: Sender;
  job?: string[];
}

function whileRunning(runs: JobRun[]): string | undefined {
  const running = runs.find(({ spec }) => spec.outcome === 'Running');
  return running && `Job ${running.spec.job.name} of its series is running. Wait for it, or delete it`;
}

/** A file may be a copy of a stored Job, whose run this is not. */
function withoutIdentity({ sent: { status, ...sent }, ...plan }: Plan): Plan {
  return { ...plan, sent: { ...sent, metadata: { ...sent.metadata, uid: undefined } } };
}

export async function markDone(cluster: Cluster, jobs: InputJob[], options: MarkOptions, io: Io): Promise<void> {
  const { api } = cluster;
  const reader = await createReader(api, await findOwnNamespace(api, options.jobgateNamespace));
  const entries: RunToRecord[] = [];
  const omitted: Omission[] = [];
  const notes = new Set<string>();
  const upcoming = jobs.flatMap(({ policies }) => policies);
  for (const input of jobs) {
    const namespace = input.job.metadata.namespace || cluster.namespace;
    const { policies, isPartial } = await readVisiblePolicies(api, namespace, upcoming);
    if (isPartial) notes.add(`note: ${HIDDEN_POLICIES}`);
    const written = withoutIdentity(planOfInput(input, options.sender, policies));
    const { plan } = await inNextRevision(reader, namespace, written, policies);
    const reason = whyNoRecord(plan);
    if (reason) {
      omitted.push({ job: nameOf(input), reason });
      continue;
    }
    const facts = await readFacts(reader, namespace, plan, policies);
    const now = timestamp(api.nowMs());
    entries.push({ namespace, plan, facts, startedAt: now, finishedAt: now, obstacle: whileRunning });
  }
  await printLines(io.stderr, [...notes]);
  if (entries.length === 0)
    throw new UserError(`nothing to record. ${omitted.map(({ job, reason }) => `Job ${job}: ${reason}`).join('. ')}`);
  await recordAll(api, 'marked', { entries, omitted }, options, io);
}

async function jobsIn(files: string[], { job: names, namespace }: MarkOptions, io: Io): Promise<InputJob[]> {
  const all = (await readInputs(files, io)).flatMap(({ jobs }) => jobs);
  if (all.length === 0)
    throw new UserError('found no Job. Pass a manifest that has "apiVersion: batch/v1" and "kind: Job"');
  const unknown = names?.find((name) => !all.some((entry) => nameOf(entry) === name));
  if (unknown !== undefined)
    throw new UserError(`found no Job ${show(unknown)}. Pass one of these: ${all.map(nameOf).join(', ')}`);
  const jobs = all.filter((entry) => names?.includes(nameOf(entry)) ?? true);
  const elsewhere = jobs.find(({ job }) => namespace && (job.metadata.namespace || namespace) !== namespace);
  if (elsewhere) throw new UserError(`Job ${nameOf(elsewhere)} is not in namespace ${namespace}. Leave out -n`, 2);
  return jobs;
}

const EXAMPLES = `
Examples:
  jobgate mark-done job.yaml -n shop --dry-run
  helm template shop ./chart -n shop | jobgate mark-done - -n shop --sender helm --job migrate

Pass the manifest that will be deployed. It needs the role jobgate-record. jobgate forget undoes it.`;

export function register(program: Command, io: Io): void {
  clusterCommand(program, 'mark-done')
    .summary('record a run without a pod, for work that was done another way')
    .description('Record a completed run for each Job in the files, so that it is a duplicate when it is created.')
    .argument('<files...>', 'manifests, or - for standard input')
    .option('--job <name>', 'only this Job; may be repeated', (name, names: string[] = []) => [...names, jobName(name)])
    .addOption(namespaceOption("the Jobs' namespace (default: the manifest's, or the context's)"))
    .addOption(
      new Option('--sender <sender>', 'who will create the Jobs (default: as the files show)').choices(SENDERS),
    )
    .option('--dry-run', 'only print what would be recorded')
    .addOption(ownNamespaceOption())
    .addOption(outputOption())
    .addHelpText('after', EXAMPLES)
    .action(async (files: string[], options: MarkOptions) => {
      const jobs = await jobsIn(files, options, io);
      await withCluster(options, io, (cluster) => markDone(cluster, jobs, options, io));
    });
}
