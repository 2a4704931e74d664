import type { Command } from 'commander';
import { tolerating } from '../cluster/client/api.js';
import { findJob } from '../cluster/client/jobs.js';
import { createClusterLedger, onFreshRun } from '../cluster/ledger/ledger.js';
import { deployerOf } from '../rules/deployers/deployers.js';
import type { StoredJob } from '../rules/job/job.js';
import { outcomeOf } from '../rules/job/state.js';
import { listOf, show } from '../rules/job/text.js';
import { expiryOf } from '../rules/plan/expiry.js';
import { originFrom, roleOf } from '../rules/plan/kinds.js';
import { planStored } from '../rules/plan/plan.js';
import { isClusterPolicyId } from '../rules/plan/policy.js';
import { releaseOf } from '../rules/runs/context.js';
import { latestOf, type JobRun } from '../rules/runs/job-run.js';
import { UserError } from '../runtime/errors.js';
import { jobName } from './kubectl-spellings.js';
import { clusterCommand, namespaceOption, withCluster, type Cluster, type ClusterOptions } from './shared/connect.js';
import { outputOption, printData, printLines, type Io } from './shared/output.js';
import { readVisiblePolicies } from './shared/policies.js';
import { summaryOf } from './shared/run-summary.js';

interface ForgetOptions extends ClusterOptions {
  dryRun?: boolean;
  release?: string;
  all?: boolean;
}

function unknownSeries(series: string, namespace: string, all: JobRun[]): UserError {
  const known = [...new Set(all.map(({ spec }) => show(spec.series)))].sort();
  const hint =
    known.length > 0
      ? `Its series: ${listOf(known, 10)}. jobgate explain FILE names the run that stops a Job`
      : 'It has no runs at all. Check -n';
  return new UserError(`namespace ${namespace} has no run of series ${show(series)}. ${hint}`);
}

/** A record does not keep `run`. Without the Job, only `forgetWith` shows that it was not `once`. */
async function mayRunOnce({ api, namespace }: Cluster, last: JobRun, job: StoredJob | undefined): Promise<boolean> {
  const visible = job && (await tolerating([403], readVisiblePolicies(api, namespace)));
  const lacksPolicy = visible?.isPartial && last.spec.policies?.some(isClusterPolicyId);
  if (job && visible && !lacksPolicy) return planStored(job, visible.policies).settings.run === 'once';
  return last.spec.forgetWith === undefined;
}

function twinsOf(own: JobRun[], all: JobRun[]): JobRun[] {
  const hashes = new Set(own.map(({ spec }) => spec.versionHash));
  const counts = ({ spec }: JobRun): boolean => spec.outcome === 'Complete' || spec.outcome === 'Running';
  return all.filter((run) => !own.includes(run) && hashes.has(run.spec.versionHash) && counts(run));
}

function notesOnRunning(runs: JobRun[]): string[] {
  return runs
    .filter(({ spec }) => spec.outcome === 'Running')
    .map(
      ({ spec }) => `Job ${spec.job.name} is still running. Its run will not count, and the next will not wait for it`,
    );
}

/** Forgetting starts nothing. */
function whatStartsIt({ metadata: { namespace }, spec }: JobRun, job: StoredJob | undefined): string {
  const { name } = spec.job;
  const origin = originFrom(spec);
  const isHook = roleOf(origin) === 'hook';
  const canRerun = origin.kind !== 'managed' && (job !== undefined || (isHook && deployerOf(origin).hooks === 'helm'));
  const now = canRerun ? `To run it now: jobgate rerun ${name} -n ${namespace}` : undefined;
  const sentences = (...parts: (string | undefined)[]): string => parts.filter(Boolean).join('. ');
  // A deployer deletes a hook by itself.
  if (!job || !outcomeOf(job) || job.metadata.generateName || isHook)
    return sentences(`Job ${name} starts when it is next created`, now);
  if (expiryOf(job)?.job === 'keep')
    return sentences(`Job ${name} goes once its TTL has passed, and starts when its deployer next creates it`, now);
  const first = `First: kubectl delete job ${name} -n ${namespace}`;
  return sentences(`Job ${name} still exists, so applying it again does nothing`, first, now);
}

/** By the name that its deployer knows it by. */
const releaseNameOf = ({ spec }: JobRun): string | undefined => releaseOf(spec.context)?.split('/').at(-1);

/** A deployer's run that names no release may be of this one, and an extra run is the lesser harm. */
function runsOfRelease(release: string, namespace: string, all: JobRun[]): JobRun[] {
  const series = new Set(
    all
      .filter((run) => deployerOf(run.spec).releases && (releaseNameOf(run) ?? release) === release)
      .map(({ spec }) => spec.series),
  );
  if (series.size > 0) return all.filter(({ spec }) => series.has(spec.series));
  const known = [...new Set(all.flatMap((run) => releaseNameOf(run) ?? []))].sort().map(show);
  const hint = known.length > 0 ? `Its releases: ${listOf(known, 10)}` : 'Check -n, or pass --all';
  throw new UserError(`namespace ${namespace} has no run of release ${show(release)}. ${hint}`);
}

function chosenRuns(
  series: string | undefined,
  { release }: ForgetOptions,
  namespace: string,
  all: JobRun[],
): JobRun[] {
  if (release !== undefined) return runsOfRelease(release, namespace, all);
  const own = all.filter(({ spec }) => spec.series === (series ?? spec.series));
  if (series !== undefined && own.length === 0) throw unknownSeries(series, namespace, all);
  return own;
}

async function forget(cluster: Cluster, series: string | undefined, options: ForgetOptions, io: Io): Promise<void> {
  const { api, namespace } = cluster;
  const ledger = createClusterLedger(api);
  const all = await ledger.all(namespace);
  const chosen = chosenRuns(series, options, namespace, all);
  const twins = new Set<JobRun>();
  const notes = all.length === 0 ? [`namespace ${namespace} has no runs. Check -n`] : [];
  for (const name of new Set(chosen.map(({ spec }) => spec.series))) {
    const own = chosen.filter(({ spec }) => spec.series === name);
    const last = latestOf(own)!;
    const job = await tolerating([403], findJob(api, namespace, last.spec.job.name));
    for (const twin of (await mayRunOnce(cluster, last, job)) ? twinsOf(own, all) : [])
      if (!chosen.includes(twin)) twins.add(twin);
    if (options.release !== undefined && !own.some(releaseNameOf))
      notes.push(`the runs of ${show(name)} name no release, so they may be of this one`);
    notes.push(whatStartsIt(last, job));
  }

  // Twins first: if this is cut short, the series is still there to be forgotten again.
  const runs = [...twins, ...chosen];
  for (const run of runs) {
    // The server may be counting a duplicate, or writing an outcome, just now.
    if (!options.dryRun) await onFreshRun(ledger, run, (current) => ledger.remove(current));
    const { version, outcome, series: its } = run.spec;
    const twin = twins.has(run) ? `, the same work in series ${show(its)}` : '';
    const line = `${options.dryRun ? 'would forget' : 'forgot'} JobRun ${run.metadata.name} (${version}, ${outcome}${twin})`;
    if (!options.output) await printLines(io.stdout, [line]);
  }
  if (options.output) await printData(io, options.output, { items: runs.map(summaryOf) });
  await printLines(
    io.stderr,
    [...notesOnRunning(runs), ...notes].map((note) => `note: ${note}`),
  );
}

function checkChoice(series: string | undefined, { release, all }: ForgetOptions): void {
  const count = [series, release, all].filter((choice) => choice !== undefined).length;
  if (count === 0) throw new UserError("missing required argument 'series'. Name one, or pass --release or --all", 2);
  if (count > 1) throw new UserError('pass only one of a series, --release and --all', 2);
}

const EXAMPLES = `
Examples:
  jobgate forget migrate -n shop
  jobgate forget --release shop -n shop --dry-run
  jobgate forget --all -n shop

A Job's series is its generateName, or else its name, unless a setting says otherwise. jobgate runs lists them.`;

export function register(program: Command, io: Io): void {
  clusterCommand(program, 'forget')
    .summary('let a Job run the next time that it is created')
    .description("Delete a series' runs, and the runs of other series that would make its Job a duplicate.")
    .argument('[series]', 'the series to forget')
    .option('--release <name>', 'every series of this Helm release, Argo CD application or Flux Kustomization')
    .option('--all', 'every series in the namespace')
    .addOption(namespaceOption("the namespace (default: the context's)"))
    .option('--dry-run', 'only print what would be forgotten')
    .addOption(outputOption())
    .addHelpText('after', EXAMPLES)
    .action((series: string | undefined, options: ForgetOptions) => {
      checkChoice(series, options);
      return withCluster(options, io, (cluster) => forget(cluster, series && jobName(series), options, io));
    });
}
