import type { Command } from 'commander';
import { list } from '../../cluster/client/api.js';
import { readPolicies } from '../../cluster/client/namespaces.js';
import { JOBS } from '../../cluster/client/resources.js';
import { isRollback, objectsIn } from '../../cluster/evidence/helm-record.js';
import { withRevisionStem, type HelmReleases } from '../../cluster/evidence/helm-releases.js';
import { deployerOf } from '../../rules/deployers/deployers.js';
import { timestamp, type Job, type StoredJob } from '../../rules/job/job.js';
import { doesWork, finishedAtOf, outcomeOf } from '../../rules/job/state.js';
import { show } from '../../rules/job/text.js';
import { roleOf } from '../../rules/plan/kinds.js';
import { planJob, planStored, type Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { UserError } from '../../runtime/errors.js';
import { clusterCommand, namespaceOption, withCluster, type Cluster } from '../shared/connect.js';
import { outputOption, printLines, type Io } from '../shared/output.js';
import { readReleaseHooks, type ReleaseHooks } from '../shared/release-hooks.js';
import {
  createRecording,
  nameOf,
  recordAll,
  whyNoRecord,
  type RunToRecord,
  type Omission,
  type Recording,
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

function ranAsHook({ metadata, spec }: Job, { record, revision }: ReleaseHooks): Candidate['ran'] {
  if (!record || /^(pending|uninstalling)/.test(record.info.status)) return 'Helm is at work on its release';
  // Such a record copies its hooks, outcomes included, from the revision that it went back to.
  if (isRollback(record)) return `revision ${revision} is a rollback, so another version has run since`;
  if (spec.successPolicy) return 'its successPolicy may have ended it early';
  const hooks = record.hooks.filter(({ kind, name }) => kind === 'Job' && name === (metadata.name ?? ''));
  const { phase, started_at: started = '', completed_at: completed = '' } = hooks[0]?.last_run ?? {};
  if (!phase) return `it did not run in revision ${revision}`;
  const [startedMs, finishedMs] = [Date.parse(started), Date.parse(completed)];
  if (
    hooks.some(({ last_run }) => last_run?.phase !== phase) ||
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
async function goneFrom({ record }: ReleaseHooks, jobs: StoredJob[]): Promise<Omission[]> {
  const reason =
    'it is gone, and Helm keeps no outcome for it. If it completed and need not run again, use jobgate mark-done';
  return ((await objectsIn([record?.manifest ?? ''], ['Job'])) ?? [])
    .filter(({ metadata }) => !jobs.some((job) => job.metadata.name === metadata.name))
    .map(({ metadata }) => ({ job: metadata.name ?? '', reason }));
}

/** Answers for the revision that a release is at, and not for one under way. */
function atRest(releases: HelmReleases): HelmReleases {
  async function of(namespace: string, plan: Plan): ReturnType<HelmReleases['of']> {
    const next = await releases.of(namespace, plan, { upcoming: true });
    return next && { ...next, mark: { ...next.mark, revision: next.record.version } };
  }
  return { ...releases, of };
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
  recording: Recording,
  namespace: string,
  { plan: written, ran }: Candidate,
  policies: JobPolicy[],
): Promise<RunToRecord | string> {
  const reason = whyNoRecord(written);
  if (reason !== undefined || typeof ran === 'string') return reason ?? (ran as string);
  const plan = await withRevisionStem(atRest(recording.releases), namespace, written, policies);
  const reading = await recording.read(namespace, plan);
  if (roleOf(plan.origin) === 'hook' && !reading.context.release) return 'it is not known which release it is of';
  if (reading.context.boundTo?.length && reading.youngestMs > Date.parse(ran.startedAt))
    return 'what it is bound to may be newer than its run';
  return { namespace, plan, reading, ...ran, obstacle: (runs) => alreadyKnown(plan, ran.startedAt, runs) };
}

export async function adopt({ api, namespace, helmStorage }: Cluster, options: AdoptOptions, io: Io): Promise<void> {
  const [{ releases: all, unread }, jobs, policies] = await Promise.all([
    readReleaseHooks(api, namespace, [helmStorage]),
    list<StoredJob>(api, { resource: JOBS, namespace }),
    readPolicies(api, namespace),
  ]);
  const isWanted = (release: string | undefined): boolean => (options.release ?? release) === release;
  const releases = all.filter(({ release }) => isWanted(release));
  const ordinary = jobs
    .map((job) => ({ plan: planStored(job, policies), ran: ranAsJob(job) }))
    .filter(({ plan }) => roleOf(plan.origin) === 'resource')
    .filter(({ plan }) => isWanted(deployerOf(plan.origin).releases?.of(plan.sent, 'Job')?.split('/').at(-1)));
  await printLines(
    io.stderr,
    unread.map((cause) => `note: ${cause}`),
  );
  if (options.release !== undefined && releases.length + ordinary.length === 0)
    throw new UserError(`found no release ${show(options.release)} in ${namespace}. Check -n, or leave out --release`);

  const recording = createRecording(api);
  const entries: RunToRecord[] = [];
  const omitted = (await Promise.all(releases.map((release) => goneFrom(release, jobs)))).flat();
  for (const candidate of [...releases.flatMap((release) => hooksOf(release, jobs, policies)), ...ordinary]) {
    const entry = await entryOf(recording, namespace, candidate, policies);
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
    .addOption(outputOption())
    .addHelpText('after', EXAMPLES)
    .action((options: AdoptOptions) => withCluster(options, io, (cluster) => adopt(cluster, options, io)));
}
