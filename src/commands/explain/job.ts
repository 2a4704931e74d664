/** Explains one Job, from a file or from the cluster. */
import { tolerating } from '../../cluster/client/api.js';
import { findJob } from '../../cluster/client/jobs.js';
import { createClusterLedger } from '../../cluster/ledger/ledger.js';
import { deployerOf } from '../../rules/deployers/deployers.js';
import type { Job, StoredJob } from '../../rules/job/job.js';
import { HASH_LABEL, REASON_ANNOTATION } from '../../rules/job/names.js';
import { endingOf, isPaused, outcomeOf } from '../../rules/job/state.js';
import { show } from '../../rules/job/text.js';
import { originFrom, roleOf, storedOrigin } from '../../rules/plan/kinds.js';
import { planStored, type Plan } from '../../rules/plan/plan.js';
import { asSent, isHeld, recordNameOf } from '../../rules/plan/stamp.js';
import { admitByManifest } from '../../rules/questions/admit.js';
import { runsAgainWithDeploy } from '../../rules/questions/finished-job.js';
import { lastStoppedAt, lastUsedMs, type JobRun } from '../../rules/runs/job-run.js';
import { describeRun, say } from '../../rules/verdict/say.js';
import { UserError } from '../../runtime/errors.js';
import { createChains } from '../shared/chain.js';
import type { Cluster } from '../shared/connect.js';
import { describeMode, findMode, findOwnNamespace, isUninstalled } from '../shared/installation.js';
import { createReader } from '../shared/observer.js';
import { HIDDEN_POLICIES, readVisiblePolicies } from '../shared/policies.js';
import { summaryOf } from '../shared/run-summary.js';
import { findStuck } from '../shared/stuck.js';
import { settingsOf, type Explanation, type Forecast } from './explanation.js';
import { foresee, type Manifests, type Foresight } from './foresee.js';

export type Explain = (namespace: string, plan: Plan, manifests: Manifests) => Promise<Explanation>;

/** Its verdict is absent unless the manifest alone settles it. */
export function explainPlan(namespace: string | undefined, plan: Plan): Explanation {
  const { sent, origin, series, warnings } = plan;
  const settled = admitByManifest(plan);
  const alone = settled?.outcome === 'ignore';
  const verdict: Forecast | undefined = settled && {
    kind: alone ? 'run' : 'refuse',
    message: say(settled, plan, 'would'),
  };
  return {
    name: sent.metadata.name || (sent.metadata.generateName ?? ''),
    namespace,
    verdict,
    kind: origin.kind,
    ...storedOrigin(origin),
    series,
    hash: alone ? null : plan.hash,
    settings: alone ? undefined : settingsOf(plan),
    signs: alone ? [] : plan.signs,
    ground: null,
    notes: [...warnings],
  };
}

/** A verdict is for a Job that is being created, which this one cannot be while its name is taken. */
async function besideNamesake(
  { api }: Cluster,
  namespace: string,
  { plan, verdict, lastRun }: Foresight,
): Promise<{ verdict: Forecast; notes: string[] }> {
  const { name } = plan.sent.metadata;
  const job = name && roleOf(plan.origin) !== 'hook' && (await tolerating([403], findJob(api, namespace, name)));
  if (!job || deployerOf(plan.origin).recreates?.(plan.sent)) return { verdict, notes: [] };
  if (job.metadata.labels?.[HASH_LABEL] !== plan.hash)
    return { verdict, notes: [`Job ${name} exists, so the verdict holds once it is replaced or deleted`] };

  if (runsAgainWithDeploy(job, plan))
    return {
      verdict,
      notes: [`Job ${name} has failed. To run it again, deploy, or: jobgate rerun ${name} -n ${namespace}`],
    };

  const stays = `Job ${name} exists, so applying it again does nothing`;
  if (verdict.kind !== 'run') {
    const forgets = lastRun?.spec.forgetWith?.uid === job.metadata.uid;
    return { verdict, notes: [`${stays}${forgets ? '. Deleting it forgets its run, and it then runs again' : ''}`] };
  }
  const remedy = `To run it again, delete it and then deploy: kubectl delete job ${name} -n ${namespace}`;
  if (!outcomeOf(job)) return { verdict, notes: [stays] };
  if (asSent(job).spec.ttlSecondsAfterFinished !== undefined)
    return { verdict, notes: [`Job ${name} exists, so the verdict holds once its TTL has passed. ${remedy}`] };
  if (roleOf(plan.origin) !== 'resource') return { verdict, notes: [`${stays}. ${remedy}`] };
  const message = `would not run: ${stays}, and it has no TTL. A new Job ${verdict.message}. ${remedy}`;
  return { verdict: { kind: 'skip', message }, notes: [] };
}

export async function createExplain(cluster: Cluster, ownNamespaceFlag: string | undefined): Promise<Explain> {
  const { api } = cluster;
  const ownNamespace = await findOwnNamespace(api, ownNamespaceFlag);
  const [reader, uninstalled] = await Promise.all([
    createReader(api, ownNamespace, { keys: true }),
    isUninstalled(api),
  ]);

  return async (namespace, plan, manifests) => {
    let item = explainPlan(namespace, plan);
    const mode = await findMode(api, namespace, ownNamespace);
    if (item.hash === null) return { ...item, mode };
    if (!item.verdict) {
      const foresight = await foresee(reader, namespace, plan, manifests);
      const { lastRun, differences } = foresight;
      const { verdict, notes } = await besideNamesake(cluster, namespace, foresight);
      const { name } = item;
      const next = explainPlan(namespace, foresight.plan);
      item = {
        ...next,
        name,
        verdict,
        ground: foresight.ground?.name ?? null,
        lastRun: lastRun && summaryOf(lastRun),
        differences,
      };
      if (next.name !== name) item.notes.push(`the next revision of its release will name it ${next.name}`);
      item.notes.push(...foresight.notes, ...notes);
      if (lastRun && lastRun.spec.sender !== plan.origin.sender) {
        const { sender } = lastRun.spec;
        item.notes.push(
          `another tool created the last run. To explain the file as that tool would create it: --sender ${sender}`,
        );
      }
    }
    if (manifests.isPartial) item.notes.push(HIDDEN_POLICIES);
    if (mode === 'unknown') item.notes.push(describeMode(mode, namespace));
    const lax = mode === 'audit' || mode === 'off' ? describeMode(mode, namespace) : undefined;
    const why = uninstalled ? "jobgate's webhooks are not installed" : lax;
    if (why === undefined) return { ...item, mode };
    return { ...item, mode, verdict: { kind: 'run', message: `would run: ${why}` }, verdictIfEnforced: item.verdict };
  };
}

/** As a new Job of the same manifest would arrive. */
function sentAnew({ metadata: { uid, creationTimestamp, ...metadata }, status, ...job }: StoredJob): Job {
  return { ...job, metadata };
}

function whatHappened(job: StoredJob, run: JobRun | undefined): string {
  // The annotation is not written in audit mode, and is worthless on a copy that jobgate never saw.
  const own = isHeld(job) || recordNameOf(job) !== undefined || !run;
  const annotated = own ? job.metadata.annotations?.[REASON_ANNOTATION] : undefined;
  const reason = endingOf(job)?.message ?? annotated ?? run?.spec.reason;
  if (isPaused(asSent(job))) return `it is suspended${reason ? ` (${reason})` : ''}`;
  return reason ?? 'jobgate did not stop it, and has no record of it';
}

function lastHeardOf(run: JobRun): string {
  const { outcome, startedAt, finishedAt = startedAt, reason } = run.spec;
  // The count survives a rerun.
  const stoppedAt = lastStoppedAt(run) ?? '';
  const stopped = outcome === 'Complete' && stoppedAt >= finishedAt;
  return stopped ? `stopped at ${stoppedAt} as a duplicate of ${describeRun(run)}` : reason;
}

async function explainGone(cluster: Cluster, name: string, runs: JobRun[], flag?: string): Promise<Explanation> {
  const { api, namespace } = cluster;
  const mode = await findMode(api, namespace, await findOwnNamespace(api, flag));
  const notes = mode === 'audit' || mode === 'off' ? [describeMode(mode, namespace)] : [];
  const [run] = runs
    .filter(({ spec }) => spec.job.name === name || spec.series === name)
    .sort((a, b) => lastUsedMs(b) - lastUsedMs(a) || b.spec.sequence - a.spec.sequence);
  if (!run) {
    const remedy = notes[0] ? `The ${notes[0]}` : 'Check -n, or pass its manifest to see whether it would be rejected';
    throw new UserError(`namespace ${namespace} has no Job ${show(name)}, and no run of it on record. ${remedy}`);
  }
  const { row, sender, series, versionHash: hash } = run.spec;
  const { kind } = originFrom(run.spec);
  notes.push('the Job is gone. For its settings and the next verdict, explain its manifest');
  const happened = lastHeardOf(run);
  return {
    name,
    namespace,
    mode,
    happened,
    run: summaryOf(run),
    kind,
    row,
    sender,
    series,
    hash,
    signs: [],
    ground: null,
    notes,
  };
}

/** What happened to a Job that was sent, and what would if it were sent now. */
export async function explainSent(cluster: Cluster, name: string, ownNamespaceFlag?: string): Promise<Explanation> {
  const { api, namespace } = cluster;
  const [job, runs] = await Promise.all([findJob(api, namespace, name), createClusterLedger(api).all(namespace)]);
  if (!job) return explainGone(cluster, name, runs, ownNamespaceFlag);

  const explain = await createExplain(cluster, ownNamespaceFlag);
  const visible = await readVisiblePolicies(api, namespace);
  const made = runs.find(({ spec }) => spec.job.uid === job.metadata.uid);
  const run = made ?? runs.find(({ metadata }) => metadata.name === recordNameOf(job));
  const item = await explain(namespace, planStored(sentAnew(job), visible.policies), { ...visible, objects: [] });
  if (!run && recordNameOf(job)) item.notes.push('its run is no longer on record');
  const chains = outcomeOf(job)
    ? undefined
    : await createChains(api, namespace, await findOwnNamespace(api, ownNamespaceFlag));
  return {
    ...item,
    happened: whatHappened(job, made),
    run: run && summaryOf(run),
    stuck: await tolerating([403], findStuck(api, job)),
    waitsFor: await chains?.ofJob(name),
  };
}
