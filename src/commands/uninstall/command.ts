import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { hasStatus, tolerating, visit, type KubeApi, type Resource } from '../../cluster/client/api.js';
import { endHold, refetchJob } from '../../cluster/client/jobs.js';
import { JOBS, POLICY_BINDINGS } from '../../cluster/client/resources.js';
import { CONFIGURATION_RESOURCES, findConfiguration, ownNamespaceIn } from '../../cluster/self/webhooks.js';
import { createClusterLedger } from '../../cluster/ledger/ledger.js';
import { restoreTtl } from '../../controller/expiry/restore.js';
import { hasHoldMarks, ownsRestoredField, releaseChange } from '../../rules/edits/hold.js';
import { isTtlWithheld } from '../../rules/edits/ttl.js';
import type { StoredJob, StoredMetadata } from '../../rules/job/job.js';
import { ORDER_POLICIES, WEBHOOK_CONFIGURATION } from '../../rules/job/names.js';
import { endingOf, isDecided } from '../../rules/job/state.js';
import { isHeld } from '../../rules/plan/stamp.js';
import { messageOf, UserError } from '../../runtime/errors.js';
import { retry } from '../../runtime/retry.js';
import { clusterCommand, ownNamespaceOption, withCluster, type ClusterOptions } from '../shared/connect.js';
import { printLines, type Io } from '../shared/output.js';
import { gatedPodNames, releasePods } from './pods.js';
import { mayRerun } from './reruns.js';

interface UninstallOptions extends ClusterOptions {
  yes?: boolean;
  dryRun?: boolean;
}

/** API servers learn of the deletion through a watch, and a Job that was admitted before may not be stored yet. */
const LAST_ADMISSION_MS = 3000;
const ON_CONFLICT = { attempts: 5, pauseMs: (error: unknown) => (hasStatus(error, 409) ? 0 : undefined) };
const REASON = 'released: jobgate was uninstalled';
/** The hook has a deadline, and each namespace may keep a hundred Jobs. */
const JOBS_AT_ONCE = 16;

type Say = (line: string) => Promise<void>;
type JobRef = Pick<StoredMetadata, 'namespace' | 'name' | 'uid'>;

const nameOf = ({ namespace, name }: JobRef): string => `Job ${namespace}/${name}`;
const isWaiting = (job: StoredJob): boolean => isHeld(job) && !isDecided(job);

async function presentConfigurations(api: KubeApi, namespace: string | undefined): Promise<Resource[]> {
  const present: Resource[] = [];
  for (const resource of CONFIGURATION_RESOURCES) {
    const configuration = await findConfiguration(api, resource);
    const own = ownNamespaceIn(configuration);
    if (namespace && own && own !== namespace) {
      throw new UserError(`jobgate is installed in ${own}, not in ${namespace}. To uninstall it, pass -n ${own}`);
    }
    if (configuration) present.push(resource);
  }
  return present;
}

/** Also one that a server, stopped half-way, has left untidy. */
const isMarked = (job: StoredJob): boolean => hasHoldMarks(job) || ownsRestoredField(job);

/** Without the Jobs themselves, of which a cluster may keep more than the hook's pod has memory for. */
async function jobsThat(api: KubeApi, matches: (job: StoredJob) => boolean): Promise<JobRef[]> {
  const refs: JobRef[] = [];
  await visit<StoredJob>(api, { resource: JOBS }, (job) => {
    const { namespace, name, uid, deletionTimestamp } = job.metadata;
    if (!deletionTimestamp && matches(job)) refs.push({ namespace, name, uid });
  });
  return refs;
}

/** A server that is still running may change the Job first, and the TTL controller may delete it. */
function onCurrent(api: KubeApi, ref: JobRef, write: (job: StoredJob) => Promise<void>): Promise<void> {
  return retry(ON_CONFLICT, async () => {
    const job = await refetchJob(api, ref);
    if (job && !job.metadata.deletionTimestamp) await write(job);
  });
}

/** One Job that cannot be released does not keep the others held. Resolves to those that are still held. */
async function releaseJobs(api: KubeApi, say: Say): Promise<string[]> {
  const failures: string[] = [];
  for (const ref of await jobsThat(api, isMarked)) {
    let held: StoredJob | undefined;
    let released = false;
    try {
      await onCurrent(api, ref, (job) => {
        held ??= job;
        const change = hasHoldMarks(job) ? releaseChange(job, endingOf(job)?.message ?? REASON) : undefined;
        return endHold(api, job, change, { held, onEnded: () => (released ||= isWaiting(job)) });
      });
      if (released) await say(`released ${nameOf(ref)}`);
    } catch (error) {
      if (!held || isWaiting(held)) failures.push(`${nameOf(ref)}: ${messageOf(error)}`);
    }
  }
  return failures;
}

/** Resolves to the Jobs that are still without their TTL. */
async function restoreTtls(api: KubeApi, say: Say): Promise<string[]> {
  const ledger = createClusterLedger(api);
  const failures: string[] = [];
  async function restore(ref: JobRef): Promise<void> {
    try {
      await onCurrent(api, ref, (job) => restoreTtl({ api, ledger }, job));
      await say(`gave ${nameOf(ref)} its TTL back`);
    } catch (error) {
      failures.push(`${nameOf(ref)} its TTL back: ${messageOf(error)}`);
    }
  }
  const refs = await jobsThat(api, isTtlWithheld);
  while (refs.length > 0) await Promise.all(refs.splice(0, JOBS_AT_ONCE).map(restore));
  return failures;
}

async function carryOut(api: KubeApi, configurations: Resource[], say: Say): Promise<void> {
  // Without the webhooks, these would refuse every Job and every new revision that asks to wait.
  for (const name of ORDER_POLICIES)
    if (await tolerating([404], api.send({ method: 'DELETE', resource: POLICY_BINDINGS, name })))
      await say(`deleted ${POLICY_BINDINGS.kind} ${name}`);
  for (const resource of configurations) {
    await tolerating([404], api.send({ method: 'DELETE', resource, name: WEBHOOK_CONFIGURATION }));
    await say(`deleted ${resource.kind} ${WEBHOOK_CONFIGURATION}`);
  }
  await releaseJobs(api, say);
  if (configurations.length > 0) await sleep(LAST_ADMISSION_MS);
  const held = await releaseJobs(api, say);
  const gated = await releasePods(api, say);
  const kept = await restoreTtls(api, say);
  for (const failure of [...held, ...gated]) await say(`could not release ${failure}`);
  for (const failure of kept) await say(`could not give ${failure}`);
  if (held.length > 0) throw new UserError('some Jobs are still held. Fix the causes above, and run this again');
  if (gated.length > 0) throw new UserError('some pods are still gated. Fix the causes above, and run this again');
  if (kept.length > 0) throw new UserError('some Jobs still lack their TTL. Fix the causes above, and run this again');
  await say('No Job is held. The history stays.');
}

async function foretell(api: KubeApi, configurations: Resource[], say: Say): Promise<void> {
  for (const { kind } of configurations) await say(`would delete ${kind} ${WEBHOOK_CONFIGURATION}`);
  for (const job of await jobsThat(api, isWaiting)) await say(`would release ${nameOf(job)}`);
  for (const pod of await gatedPodNames(api)) await say(`would release ${pod}`);
  for (const job of await jobsThat(api, isTtlWithheld)) await say(`would give ${nameOf(job)} its TTL back`);
}

async function uninstall(api: KubeApi, options: UninstallOptions, io: Io): Promise<void> {
  const say: Say = (line) => printLines(io.stdout, [line]);
  const configurations = await presentConfigurations(api, options.namespace);
  await (options.yes && !options.dryRun ? carryOut : foretell)(api, configurations, say);

  try {
    const lines = (await mayRerun(api)).map((line) => `  ${line}`);
    await printLines(io.stdout, lines.length > 0 ? ['Without jobgate, these may run again:', ...lines] : []);
  } catch (error) {
    // Only advice, which must not fail a helm uninstall.
    await printLines(io.stderr, [`warning: cannot tell which Jobs may run again: ${messageOf(error)}`]);
  }
  if (options.dryRun) await say('Nothing was changed.');
  else if (!options.yes) throw new UserError('nothing was changed. To uninstall, pass --yes', 2);
}

const EXAMPLES = `
Examples:
  jobgate uninstall --dry-run
  jobgate uninstall --yes && helm uninstall jobgate -n jobgate-system --no-hooks

The chart's pre-delete hook runs this command, so helm uninstall alone is usually enough.`;

export function register(program: Command, io: Io): void {
  clusterCommand(program, 'uninstall')
    .summary('stop acting on Jobs, and start the held ones')
    .description(
      'Delete the webhook configurations, start every held Job and gated pod, give Jobs their TTL back, ' +
        'and list the Jobs that may now run again.',
    )
    .addOption(ownNamespaceOption('-n, --namespace <name>'))
    .option('--yes', 'do it. Without this, nothing changes')
    .option('--dry-run', 'only print what would be done')
    .addHelpText('after', EXAMPLES)
    .action((options: UninstallOptions) => withCluster(options, io, ({ api }) => uninstall(api, options, io)));
}
