import { once } from 'node:events';
import { Option, type Command } from 'commander';
import { mayI } from '../cluster/client/access.js';
import { list, tolerating, visit, type KubeApi } from '../cluster/client/api.js';
import { JOB_RUNS, JOBS } from '../cluster/client/resources.js';
import { startWatch } from '../cluster/client/watch.js';
import type { StoredJob } from '../rules/job/job.js';
import { HASH_LABEL, SERIES_LABEL } from '../rules/job/names.js';
import { clip, show } from '../rules/job/text.js';
import { recordNameOf } from '../rules/plan/stamp.js';
import { seriesId, type JobRun } from '../rules/runs/job-run.js';
import { jobName } from './kubectl-spellings.js';
import { describeFailure } from './shared/attempts.js';
import {
  clusterCommand,
  ClusterError,
  namespaceOption,
  withCluster,
  type Cluster,
  type ClusterOptions,
} from './shared/connect.js';
import { formatDuration } from './shared/duration.js';
import { describeMode, findMode, findOwnNamespace } from './shared/installation.js';
import { outputOption, printData, printLines, printTable, type Io } from './shared/output.js';
import { runsSparedBy, summaryOf, type RunSummary } from './shared/run-summary.js';

interface RunsOptions extends ClusterOptions {
  allNamespaces?: boolean;
  watch?: boolean;
}

/** `spared` is an estimate, where `saved` is a count. */
type Row = RunSummary & { spared: number };

const EXAMPLES = `
Examples:
  jobgate runs -n shop
  jobgate runs migrate -n shop -o yaml
  jobgate runs -A --watch

SAVED counts the duplicates that were skipped or rejected. After a ~, it includes an estimate of the
runs that a Job spared by being kept past its TTL. WOULD-SAVE counts duplicates that ran in audit mode.`;

const SHORT_HASH_LENGTH = 8;
const SHORT_FAILURE_LENGTH = 120;

function failureOf({ attempts }: RunSummary): string | undefined {
  const failure = attempts.at(-1)?.failure;
  const lastLine = failure?.message?.trim().split('\n').at(-1);
  return failure && clip(describeFailure({ ...failure, message: lastLine }), SHORT_FAILURE_LENGTH);
}

function inOrder(a: JobRun, b: JobRun): number {
  return (
    a.metadata.namespace.localeCompare(b.metadata.namespace, 'en') ||
    a.spec.series.localeCompare(b.spec.series, 'en') ||
    a.spec.sequence - b.spec.sequence
  );
}

/** A user who may not list Jobs gets no estimate. */
async function rowsOf(api: KubeApi, namespace: string | undefined, runs: JobRun[]): Promise<Row[]> {
  const byName = new Map(runs.map((run) => [`${run.metadata.namespace}/${run.metadata.name}`, run]));
  const spared = new Map<JobRun, number>();
  function count(job: StoredJob): void {
    const run = byName.get(`${job.metadata.namespace}/${recordNameOf(job)}`);
    if (run) spared.set(run, (spared.get(run) ?? 0) + runsSparedBy(job, run, api.nowMs()));
  }
  if (runs.length > 0)
    await tolerating([403], visit(api, { resource: JOBS, namespace, labelSelector: HASH_LABEL }, count));
  return runs.map((run) => ({ ...summaryOf(run), spared: spared.get(run) ?? 0 }));
}

function tableOf(runs: Row[], shown: { namespace: boolean; audit: boolean }, nowMs: number): string[][] {
  const since = (run: RunSummary, untilMs: number): string => formatDuration(untilMs - Date.parse(run.startedAt));
  const columns: [heading: string, cell: (run: Row) => string, isShown?: boolean][] = [
    ['NAMESPACE', (run) => run.namespace, shown.namespace],
    ['SERIES', (run) => run.series],
    ['VERSION', (run) => run.version],
    ['HASH', (run) => run.hash.slice(0, SHORT_HASH_LENGTH)],
    ['OUTCOME', (run) => run.outcome],
    ['AGE', (run) => since(run, nowMs)],
    ['DURATION', (run) => (run.finishedAt ? since(run, Date.parse(run.finishedAt)) : '-')],
    ['SAVED', (run) => `${run.spared > 0 ? '~' : ''}${run.saved + run.spared}`],
    ['WOULD-SAVE', (run) => String(run.wouldSave), shown.audit],
    [
      'ATTEMPTS',
      (run) => String(run.attempts.length),
      runs.some(({ attempts }) => attempts.some(({ failure }) => failure)),
    ],
    ['FAILURE', (run) => failureOf(run) ?? '-', runs.some(failureOf)],
  ];
  const chosen = columns.filter(([, , isShown = true]) => isShown);
  return [chosen.map(([heading]) => heading), ...runs.map((run) => chosen.map(([, cell]) => cell(run)))];
}

/** One line, or one document, for each change to a run, until the reader leaves. */
async function watchRuns(
  api: KubeApi,
  scope: { namespace?: string; labelSelector?: string },
  known: JobRun[],
  { output }: RunsOptions,
  io: Io,
): Promise<void> {
  if (!(await mayI(api, { group: 'jobgate.dev', resource: 'jobruns', verb: 'watch', namespace: scope.namespace })))
    throw new ClusterError('you may not watch JobRuns. Ask for the role view, or leave out --watch');
  const stateOf = (run: JobRun): string => JSON.stringify(summaryOf(run));
  const shown = new Map(known.map((run) => [run.metadata.uid, stateOf(run)]));
  let printing = Promise.resolve();
  function print(run: JobRun, deleted: boolean): void {
    const item = summaryOf(run);
    const what = deleted ? 'forgotten' : `${item.outcome}, saved ${item.saved}: ${failureOf(item) ?? item.reason}`;
    printing = printing.then(async () => {
      if (output === 'yaml') await printLines(io.stdout, ['---']);
      if (output) await printData(io, output, { items: [{ ...item, deleted }] });
      else await printLines(io.stdout, [`${item.namespace}/${item.series} ${item.version} ${what}`]);
    });
  }
  const quiet = (): void => undefined;
  const warn = (): void => void printLines(io.stderr, ['note: the watch was interrupted, and is tried again']);
  const watch = startWatch<JobRun>(
    { api, log: { debug: quiet, info: quiet, warn, error: warn } },
    { resource: JOB_RUNS, ...scope },
    {
      onObject(run) {
        if (shown.get(run.metadata.uid) !== stateOf(run)) print(run, false);
        shown.set(run.metadata.uid, stateOf(run));
      },
      onDeleted: (run) => void (shown.delete(run.metadata.uid) && print(run, true)),
    },
  );
  await once(io.stdout, 'close').catch(quiet);
  watch.stop();
}

async function listRuns(cluster: Cluster, series: string | undefined, options: RunsOptions, io: Io): Promise<void> {
  const { api } = cluster;
  const namespace = options.allNamespaces ? undefined : cluster.namespace;
  const labelSelector = series === undefined ? undefined : `${SERIES_LABEL}=${seriesId(series)}`;
  const runs = await list<JobRun>(api, { resource: JOB_RUNS, namespace, labelSelector });
  const items = await rowsOf(api, namespace, runs.sort(inOrder));
  await printRuns(cluster, series, items, options, io);
  if (options.watch) await watchRuns(api, { namespace, labelSelector }, runs, options, io);
}

async function printRuns(
  cluster: Cluster,
  series: string | undefined,
  items: Row[],
  options: RunsOptions,
  io: Io,
): Promise<void> {
  const { api } = cluster;
  const namespace = options.allNamespaces ? undefined : cluster.namespace;
  if (options.output) return printData(io, options.output, { items });

  const mode = namespace && (await findMode(api, namespace, await findOwnNamespace(api)));
  const shown = { namespace: !namespace, audit: mode === 'audit' || items.some(({ wouldSave }) => wouldSave > 0) };
  if (items.length > 0) await printTable(io, tableOf(items, shown, Date.now()));
  else {
    const what = series === undefined ? 'No runs' : `No runs of series ${show(series)}`;
    const where = namespace ? `namespace ${namespace}` : 'any namespace';
    await printLines(io.stderr, [`${what} are on record in ${where}.`]);
  }
  if (mode === 'audit' || mode === 'off')
    await printLines(io.stderr, [`note: ${describeMode(mode, cluster.namespace)}`]);
}

export function register(program: Command, io: Io): void {
  clusterCommand(program, 'runs')
    .description('list the runs on record, and the duplicates that they saved')
    .argument('[series]', 'only this series')
    .addOption(namespaceOption("the namespace (default: the context's)"))
    .addOption(new Option('-A, --all-namespaces', 'every namespace'))
    .option('-w, --watch', 'then print each change')
    .addOption(outputOption())
    .addHelpText('after', EXAMPLES)
    .action((series: string | undefined, options: RunsOptions) =>
      withCluster(options, io, (cluster) => listRuns(cluster, series && jobName(series), options, io)),
    );
}
