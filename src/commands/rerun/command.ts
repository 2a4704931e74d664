import { Option, type Command } from 'commander';
import { tolerating } from '../../cluster/client/api.js';
import { deleteJob } from '../../cluster/client/jobs.js';
import { helmDeletePoliciesOf } from '../../rules/job/hooks.js';
import { EXIT_CODES } from '../../runtime/errors.js';
import { jobName } from '../kubectl-spellings.js';
import { describeFailure } from '../shared/attempts.js';
import { parseTimeout } from '../shared/duration.js';
import { clusterCommand, namespaceOption, withCluster, type Cluster, type ClusterOptions } from '../shared/connect.js';
import { outputOption, printData, printLines, type Io } from '../shared/output.js';
import { summaryOf } from '../shared/run-summary.js';
import { noticeDeploys } from './deploys.js';
import { follow, type RerunResult } from './follow.js';
import { preflight } from './preflight.js';
import { findSource } from './source.js';
import { start } from './start.js';

interface RerunOptions extends ClusterOptions {
  wait: boolean;
  dryRun?: boolean;
  /** In milliseconds. */
  timeout?: number;
}

const ENDINGS: Record<RerunResult['outcome'], { words: string; exitCode: number }> = {
  Complete: { words: 'completed', exitCode: 0 },
  Failed: { words: 'failed', exitCode: EXIT_CODES.failed },
  NotRun: { words: 'ended without a pod', exitCode: EXIT_CODES.failed },
  Abandoned: { words: 'was deleted before it was seen to finish', exitCode: EXIT_CODES.failed },
  Running: { words: 'has not finished within the timeout, and goes on', exitCode: EXIT_CODES.timedOut },
};

async function rerun(cluster: Cluster, name: string, options: RerunOptions, io: Io): Promise<void> {
  const { api, namespace } = cluster;
  const findDeploy = await noticeDeploys(cluster);
  const source = await findSource(cluster, name);
  await preflight(cluster, source);
  const { from, plan } = source;
  const facts = { namespace, job: source.job.metadata.name ?? name, series: plan.series, from };
  const report = (line: string, more: object): Promise<void> =>
    options.output ? printData(io, options.output, { items: [{ ...facts, ...more }] }) : printLines(io.stdout, [line]);
  if (options.dryRun) return report(`would run Job ${facts.job} again, from ${from}`, { dryRun: true });

  const job = await start(cluster, source, findDeploy);
  facts.job = job.metadata.name;
  const started = `started Job ${facts.job}, from ${from}`;
  if (!options.wait) return report(started, { outcome: 'Running' });

  const tell = (line: string): Promise<void> => printLines(io.stderr, [line]);
  await tell(started);
  const { outcome, failure, run } = await follow(api, job, Date.now() + (options.timeout ?? Infinity), tell);
  // As Helm would. A hook that failed stays, for its logs.
  if (outcome === 'Complete' && helmDeletePoliciesOf(job).includes('hook-succeeded') && plan.origin.sender === 'helm')
    await tolerating([403], deleteJob(api, job));
  const why = failure && describeFailure(failure);
  const { words, exitCode } = ENDINGS[outcome];
  await report(`Job ${facts.job} ${words}${why ? `: ${why}` : ''}`, { outcome, failure, run: run && summaryOf(run) });
  if (outcome === 'Failed') await tell(`note: for its output: kubectl logs job/${facts.job} -n ${namespace}`);
  io.exitCode = exitCode;
}

const EXAMPLES = `
Examples:
  jobgate rerun migrate -n shop
  jobgate rerun migrate -n shop --dry-run
  jobgate rerun migrate -n shop --timeout 10m -o json

It acts with your own rights. It exits with 0 if the Job completed, 4 if it did not, and 5 at the timeout.`;

export function register(program: Command, io: Io): void {
  clusterCommand(program, 'rerun')
    .summary('run a Job again now, and follow it')
    .description('Replace a finished Job, or create a deleted Helm hook again from its release Secret.')
    .argument('<name>', 'the Job, or its series')
    .addOption(namespaceOption("the namespace (default: the context's)"))
    .option('--no-wait', 'return once the Job is created')
    .addOption(
      new Option('--timeout <duration>', 'stop following after this long, such as 10m').argParser(parseTimeout),
    )
    .option('--dry-run', 'only check that it could run')
    .addOption(outputOption())
    .addHelpText('after', EXAMPLES)
    .action((name: string, options: RerunOptions) =>
      withCluster(options, io, (cluster) => rerun(cluster, jobName(name), options, io)),
    );
}
