import type { Command } from 'commander';
import { list } from '../../cluster/client/api.js';
import { JOBS } from '../../cluster/client/resources.js';
import { readReleaseHooks, type ReleaseHooks } from '../../cluster/deployers/helm-releases.js';
import { deployerOf } from '../../rules/deployers/deployers.js';
import { valueOf } from '../../rules/facts/fact.js';
import { timestamp, type Job, type StoredJob } from '../../rules/job/job.js';
import { doesWork, finishedAtOf, outcomeOf } from '../../rules/job/state.js';
import { show } from '../../rules/job/text.js';
import { roleOf } from '../../rules/plan/kinds.js';
import { planJob, planStored, type Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { UserError } from '../../runtime/errors.js';
import { clusterCommand, namespaceOption, ownNamespaceOption, withCluster, type Cluster } from '../shared/connect.js';
import { findOwnNamespace } from '../shared/installation.js';
import { createReader, type Reader } from '../shared/observer.js';
import { outputOption, printLines, type Io } from '../shared/output.js';
import { HIDDEN_POLICIES, readVisiblePolicies } from '../shared/policies.js';
import {
  readFacts,
  nameOf,
  recordAll,
  whyNoRecord,
  type RunToRecord,
  type Omission,
  type RecordOptions,
} from './record.js';

interface AdoptOptions extends RecordOptions {
  release?: string;
}

interface Candidate {
  plan: Plan;
  /** When it ran, or why it is not known to have done its work. */
  ran: { startedAt: string; finishedAt: string } | string;
}

function ranAsJob(job: StoredJob): Candidate['ran'] {
  if (outcomeOf(job) !== 'Complete' || !doesWork(job)) return 'it has not run to completion';
  if (job.spec.successPolicy && job.status?.succeeded !== job.spec.completions)
    return 'it ended early, by its successPolicy';
  return { startedAt: job.status?.startTime ?? job.metadata.creationTimestamp, finishedAt: finishedAtOf(job)! };
}

function ranAsHook({ metadata, spec }: Job, { record, revision, isBusy }: ReleaseHooks): Candidate['ran'] {
  if (!record || isBusy) return 'Helm is at work on its release';
  // Such a record copies its hooks, outcomes included, from the revision that it went back to.
  if (record.isRollback) return `revision ${revision} is a rollback, so another version has run since`;
  if (spec.successPolicy) return 'its successPolicy may have ended it early';
  const hooks = record.hooks.filter(({ kind, name }) => kind === 'Job' && name === (metadata.name ?? ''));
  const { phase, started_at: started = '', completed_at: completed = '' } = hooks[0]?.lastRun ?? {};
  if (!phase) return `it did not run in revision ${revision}`;
  const [startedMs, finishedMs] = [Date.parse(started), Date.parse(completed)];
  if (
    hooks.some(({ lastRun }) => lastRun?.phase !== phase) ||
    phase !== 'Succeeded' ||
    !(startedMs > 0 && finishedMs > 0)
  )
    return `it did not succeed in revision ${revision}`;
  return { startedAt: timestamp(startedMs), finishedAt: timestamp(finishedMs) };
}

/** A hook that is still there speaks for itself: another webhook may have changed it, and will do so again. */
function hooksOf(release: ReleaseHooks, jobs: StoredJob[], policies: JobPolicy[]): Candidate[] {
  return release.jobs.map((hook) => {
    const ran = ranAsHook(hook, release);
    const live = jobs.find(({ metadata }) => metadata.name === hook.metadata.name);
    if (live && typeof ran !== 'string') return { plan: planStored(live, policies), ran: ranAsJob(live) };
    return { plan: planJob(hook, { policies, fieldManager: 'helm' }), ran };
  });
}

/** Helm keeps no outcome for an ordinary Job. */
function goneFrom({ record }: ReleaseHooks, jobs: StoredJob[]): Omission[] {
  const reason =
    'it is gone, and Helm keeps no outcome for it. If it completed and need not run again, use jobgate mark-done';
  return (record?.jobs ?? [])
    .filter(({ metadata }) => !jobs.some((job) => job.metadata.name === metadata.name))
    .map(({ metadata }) => ({ job: metadata.name ?? '', reason }));
}

/** jobgate knows better of any run that it saw. One that it only found finished has no context, and gets one here. */
function alreadyKnown({ hash }: Plan, startedAt: string, runs: JobRun[]): string | undefined {
  const tells = ({ spec }: JobRun): boolean =>
    spec.versionHash === hash
      ? spec.context !== undefined || spec.outcome !== 'Complete' || spec.superseded || spec.undoneBy !== undefined
      : spec.startedAt >= startedAt;
  const known = runs.find(tells);
  return known && `its series is on record already, in JobRun ${known.metadata.name}`;
}

async function entryOf(
  reader: Reader,
  namespace: string,
  { plan: written, ran }: Candidate,
  policies: JobPolicy[],
): Promise<RunToRecord | string> {
  const { observer } = reader;
  const configured = observer.plan(written.sent, policies, written.origin);
  const plan = await observer.withRevisionStem(namespace, configured, policies, { upcoming: true });
  const reason = whyNoRecord(plan);
  if (reason !== undefined || typeof ran === 'string') return reason ?? (ran as string);
  const facts = await readFacts(reader, namespace, plan, policies);
  if (roleOf(plan.origin) === 'hook' && !valueOf(facts.deploy)?.revision)
    return 'it is not known which release it is of';
  if ((valueOf(facts.identities)?.boundMs ?? 0) > Date.parse(ran.startedAt))
    return 'what it is bound to may be newer than its run';
  return { namespace, plan, facts, ...ran, obstacle: (runs) => alreadyKnown(plan, ran.startedAt, runs) };
}

export async function adopt({ api, namespace, helmStorage }: Cluster, options: AdoptOptions, io: Io): Promise<void> {
  const [{ releases: all, unread }, jobs, { policies, isPartial }] = await Promise.all([
    readReleaseHooks(api, namespace, [helmStorage]),
    list<StoredJob>(api, { resource: JOBS, namespace }),
    readVisiblePolicies(api, namespace),
  ]);
  const isWanted = (release: string | undefined): boolean => (options.release ?? release) === release;
  const releases = all.filter(({ release }) => isWanted(release));
  const ordinary = jobs
    .map((job) => ({ plan: planStored(job, policies), ran: ranAsJob(job) }))
    .filter(({ plan }) => roleOf(plan.origin) === 'resource')
    .filter(({ plan }) => isWanted(deployerOf(plan.origin).releases?.of(plan.sent, 'Job')?.split('/').at(-1)));
  await printLines(
    io.stderr,
    [...unread, ...(isPartial ? [HIDDEN_POLICIES] : [])].map((cause) => `note: ${cause}`),
  );
  if (options.release !== undefined && releases.length + ordinary.length === 0)
    throw new UserError(`found no release ${show(options.release)} in ${namespace}. Check -n, or leave out --release`);

  const reader = await createReader(api, await findOwnNamespace(api, options.jobgateNamespace));
  const entries: RunToRecord[] = [];
  const omitted = releases.flatMap((release) => goneFrom(release, jobs));
  for (const candidate of [...releases.flatMap((release) => hooksOf(release, jobs, policies)), ...ordinary]) {
    const entry = await entryOf(reader, namespace, candidate, policies);
    if (typeof entry === 'string') omitted.push({ job: nameOf(candidate.plan), reason: entry });
    else entries.push(entry);
  }
  // The newest version of a series is to be written last.
  entries.sort((a, b) => a.startedAt.localeCompare(b.startedAt));
  if (entries.length + omitted.length === 0)
    await printLines(io.stderr, [`No release in namespace ${namespace} has a Job to adopt.`]);
  await recordAll(api, 'adopted', { entries, omitted }, options, io);
}

const EXAMPLES = `
Examples:
  jobgate adopt -n shop --dry-run
  jobgate adopt -n shop --release shop

It needs the role jobgate-record, and to read Helm's Secrets. Running it twice changes nothing.`;

export function register(program: Command, io: Io): void {
  clusterCommand(program, 'adopt')
    .summary('record the Jobs that completed before jobgate was there')
    .description(
      "Record the succeeded hooks of each Helm release, and deployers' completed Jobs, so that they do not run again.",
    )
    .option('--release <name>', 'only this Helm release, Argo CD application or Flux Kustomization')
    .addOption(namespaceOption("the namespace (default: the context's)"))
    .option('--dry-run', 'only print what would be recorded')
    .addOption(ownNamespaceOption())
    .addOption(outputOption())
    .addHelpText('after', EXAMPLES)
    .action((options: AdoptOptions) => withCluster(options, io, (cluster) => adopt(cluster, options, io)));
}
