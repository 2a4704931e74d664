/** What `mark-done` and `adopt` share: a person writes a completed run, with as much of its context as they can see. */
import { mayI, whoAmI } from '../../cluster/client/access.js';
import { hasStatus, type KubeApi } from '../../cluster/client/api.js';
import { createClusterLedger, type Ledger } from '../../cluster/ledger/ledger.js';
import { startRun } from '../../controller/records/start-run.js';
import { contextOf, type Facts } from '../../rules/facts/observation.js';
import { show } from '../../rules/job/text.js';
import { runsEveryTime } from '../../rules/plan/defaults.js';
import { whyLeftAlone, type Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { digestParts } from '../../rules/runs/parts.js';
import { provisionalContext } from '../../rules/runs/provisional.js';
import { recordedByPerson, started } from '../../rules/runs/transitions.js';
import { retry } from '../../runtime/retry.js';
import { ClusterError, type ClusterOptions } from '../shared/connect.js';
import type { Reader } from '../shared/observer.js';
import { printData, printLines, type Io } from '../shared/output.js';
import { summaryOf } from '../shared/run-summary.js';

export interface RecordOptions extends ClusterOptions {
  dryRun?: boolean;
}

export interface RunToRecord {
  namespace: string;
  plan: Plan;
  facts: Facts;
  startedAt: string;
  finishedAt: string;
  /** Given the runs of its series, why the entry is not to be written. */
  obstacle(runs: JobRun[]): string | undefined;
}

/** A Job that gets no record. */
export interface Omission {
  job: string;
  reason: string;
}

const HOW = {
  marked: { cause: 'MarkedDone', reason: 'marked done' },
  adopted: { cause: 'Adopted', reason: 'adopted' },
} as const;

type How = keyof typeof HOW;

/** What a run of the Job would depend on in the next deploy. */
export async function readFacts(
  { observer }: Reader,
  namespace: string,
  plan: Plan,
  policies: readonly JobPolicy[],
): Promise<Facts> {
  const { facts } = await observer.job(namespace, plan, { policies, waits: 'not', upcoming: true, runs: [] });
  if (facts.identities.is === 'unreadable')
    throw new ClusterError(`Job ${nameOf(plan)}: ${facts.identities.why}. Ask for the role view`);
  return facts;
}

export const nameOf = ({ sent: { metadata } }: Plan): string => metadata.name || (metadata.generateName ?? '');

/** Why a record would not keep this Job from running. */
export function whyNoRecord(plan: Plan): string | undefined {
  const alone = whyLeftAlone(plan);
  if (alone) return `jobgate leaves alone a Job that is ${alone}`;
  if (plan.errors.length > 0) return plan.errors.join('; ');
  if (plan.settings.run === 'never') return 'it never runs';
  return runsEveryTime(plan) ? 'it runs each time that it is created. Set jobgate.dev/run to change that' : undefined;
}

async function checkRight(api: KubeApi, namespace: string, user: string): Promise<void> {
  const runs = { group: 'jobgate.dev', resource: 'jobruns', namespace };
  if ((await Promise.all(['create', 'update'].map((verb) => mayI(api, { ...runs, verb })))).every(Boolean)) return;
  const command = `kubectl create rolebinding jobgate-record --clusterrole jobgate-record --user ${show(user)} -n ${namespace}`;
  throw new ClusterError(`you may not write JobRuns in ${namespace}. An administrator can allow it: ${command}`);
}

/** Resolves to the run, or to why there is none. */
async function write(
  ledger: Ledger,
  entry: RunToRecord,
  how: How,
  user: string,
  dryRun: boolean,
): Promise<JobRun | string> {
  const { namespace, plan, facts, startedAt, finishedAt } = entry;
  const runs = await ledger.ofSeries(namespace, plan.series);
  const obstacle = entry.obstacle(runs);
  if (obstacle) return obstacle;
  const context = provisionalContext(contextOf(plan, facts) ?? {}, how);
  const { cause, reason } = HOW[how];
  const start = {
    startedAt,
    cause,
    reason: `${reason} by ${show(user)}`,
    context,
    parts: digestParts(plan, namespace, undefined),
  };
  const { uid = '' } = plan.sent.metadata;
  const done = { job: { name: nameOf(plan), uid }, finishedAt, recordedBy: user };
  const amended = (run: JobRun): JobRun =>
    recordedByPerson(
      run,
      done,
      runs.find(({ spec }) => uid && spec.job.uid === uid),
    );
  if (dryRun) return amended(started(plan, namespace, start, runs));
  return (await startRun(ledger, namespace, plan, { ...start, runs, amended }))!;
}

/** Writes the entries, and prints what became of each Job. */
export async function recordAll(
  api: KubeApi,
  how: How,
  { entries, omitted }: { entries: RunToRecord[]; omitted: Omission[] },
  { dryRun = false, output }: RecordOptions,
  io: Io,
): Promise<void> {
  const [ledger, user] = [createClusterLedger(api), await whoAmI(api)];
  for (const namespace of new Set(dryRun ? [] : entries.map((entry) => entry.namespace)))
    await checkRight(api, namespace, user);
  const runs: JobRun[] = [];
  const notRecorded = [...omitted];
  const say = async (line: string): Promise<void> => (output ? undefined : printLines(io.stdout, [line]));
  for (const entry of entries) {
    const job = nameOf(entry.plan);
    const pauseMs = (error: unknown): number | undefined => (hasStatus(error, 409) ? 0 : undefined);
    const run = await retry({ attempts: 5, pauseMs }, () => write(ledger, entry, how, user, dryRun));
    if (typeof run === 'string') {
      notRecorded.push({ job, reason: run });
      continue;
    }
    runs.push(run);
    await say(
      `${dryRun ? 'would record' : 'recorded'} Job ${job} (${run.spec.version}) as JobRun ${run.metadata.name}`,
    );
  }
  for (const { job, reason } of notRecorded) await say(`left out Job ${job}: ${reason}`);
  if (output) await printData(io, output, { items: runs.map(summaryOf), notRecorded });
}
