/** What the Jobs of one upgrade have done so far. */
import { helmEventsOf } from '../../rules/job/hooks.js';
import type { Job } from '../../rules/job/job.js';
import { planJob } from '../../rules/plan/plan.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { requestOf } from '../../rules/runs/tokens.js';
import { asIfEnforced } from '../../rules/runs/transitions.js';
import { findJob } from '../client/jobs.js';
import type { DeployQuery, ReaderDeps } from './finder.js';
import { jobOf, type HelmHook, type HelmRevision } from './helm-record.js';

/** In Helm's order, without those that start no pod. A hook for both events is listed twice. */
function upgradeHooksOf({ hooks }: HelmRevision): HelmHook[] {
  const inOrder = hooks
    .filter(({ kind }) => kind === 'Job' || kind === 'Pod')
    .toSorted((a, b) => a.weight - b.weight || Number(a.name > b.name) - Number(a.name < b.name));
  return ['pre-upgrade', 'post-upgrade'].flatMap((event) => inOrder.filter(({ events }) => events.includes(event)));
}

/** The name of the first hook or ordinary Job before this hook that has started a pod in this revision, or may have. */
export async function firstJobThatRan(
  { api, ledger }: ReaderDeps,
  { namespace, plan: { sent, origin }, policies, inAudit }: DeployQuery,
  revision: HelmRevision,
  sinceMs: number,
): Promise<string | undefined> {
  /** Undefined for a Job that never starts a pod. */
  async function runsOf(job: Job): Promise<JobRun[] | undefined> {
    const { series, settings } = planJob(job, { policies, origin: { kind: origin.kind, sender: origin.sender } });
    if (settings.run === 'never') return undefined;
    const stem = series.replace(new RegExp(`-${revision.number}$`), '');
    const runs = await Promise.all([...new Set([series, stem])].map((name) => ledger.ofSeries(namespace, name)));
    return inAudit ? runs.flat().map(asIfEnforced) : runs.flat();
  }

  async function hookRan(hook: HelmHook): Promise<boolean> {
    const job = jobOf(hook);
    const isSkipped = ({ spec: { context: { release } = {} } }: JobRun): boolean =>
      release?.skipped === true && release.revision === revision.number && release.installedAt === revision.installedAt;
    return !job || (await runsOf(job))?.some(isSkipped) === false;
  }

  /** Some charts have a hook delete such a Job, so that the next upgrade creates it again. */
  async function ordinaryJobRan(job: Job): Promise<boolean> {
    const standsIn = ({ spec: { outcome, context: { release } = {} } }: JobRun): boolean =>
      outcome === 'Complete' &&
      release !== undefined &&
      (release.skipped === true || release.revision < revision.number);
    if ((await runsOf(job))?.some(standsIn) !== false) return false;
    const live = await findJob(api, namespace, job.metadata.name ?? '');
    return Date.parse(live?.metadata.creationTimestamp ?? '') >= sinceMs;
  }

  const hooks = upgradeHooksOf(revision);
  const isOwn = (hook: HelmHook): boolean =>
    hook.kind === 'Job' &&
    (sent.metadata.generateName
      ? hook.object?.metadata.generateName === sent.metadata.generateName
      : hook.name === sent.metadata.name);
  if (requestOf(sent) || !hooks.some(isOwn)) return undefined;
  const jobs = helmEventsOf(sent).includes('pre-upgrade') ? [] : revision.jobs;
  const names = await Promise.all([
    ...hooks
      .slice(0, hooks.findIndex(isOwn))
      .map(async (hook) =>
        (await hookRan(hook)) ? hook.name || (hook.object?.metadata.generateName ?? '') : undefined,
      ),
    ...jobs.map(async (job) => (job.metadata.name && (await ordinaryJobRan(job)) ? job.metadata.name : undefined)),
  ]);
  return names.find((name) => name !== undefined);
}
