import { timingSafeEqual } from 'node:crypto';
import type { ClusterGate, Gate } from '../admission/gate.js';
import { summarizeJob } from '../cluster/cache/job-index.js';
import { CLUSTER_WIDE } from '../cluster/cache/policy-index.js';
import { isAllowed } from '../cluster/client/access.js';
import { findJob, refetchJob, restoreOwners } from '../cluster/client/jobs.js';
import { readMode, readPolicies } from '../cluster/client/namespaces.js';
import { JOB_RUNS, JOBS } from '../cluster/client/resources.js';
import { readProgress } from '../cluster/facts/progress.js';
import { amend, relatedRuns } from '../cluster/ledger/ledger.js';
import type { Observer } from '../cluster/observer.js';
import { acceptedTokens } from '../cluster/self/keys.js';
import type { OwnState } from '../cluster/self/own-state.js';
import { deployerOf } from '../rules/deployers/deployers.js';
import type { Job } from '../rules/job/job.js';
import type { Mode } from '../rules/job/names.js';
import { endingOf } from '../rules/job/state.js';
import { runsEveryTime } from '../rules/plan/defaults.js';
import { isDueForTtlController, isPastTtl } from '../rules/plan/expiry.js';
import { isUntouched, planStored } from '../rules/plan/plan.js';
import { recordNameOf } from '../rules/plan/stamp.js';
import { hasNeverStarted } from '../rules/pods/progress.js';
import { decide } from '../rules/questions/decide.js';
import { isAmong } from '../rules/questions/let-through.js';
import { isOverfull } from '../rules/runs/ledger-limit.js';
import { givesWayToRerun } from '../rules/runs/tokens.js';
import { counted, rerunRequested } from '../rules/runs/transitions.js';
import { messageOf } from '../runtime/errors.js';
import type { Controller } from './controller.js';
import type { ControllerDeps } from './deps.js';
import { createQuotaWait } from './expiry/evict.js';
import { expire, keepRunOf, removeForReplacement, tieRunTo } from './expiry/remove.js';

/** Longer than a healthy watch takes to deliver a write. */
const POLICY_IN_FLIGHT_MS = 3000;
/** Lets the update be committed first. */
const AFTER_UPDATE_MS = 200;

/** Admission's way to the cluster. */
export function createClusterGate(
  deps: ControllerDeps,
  controller: Controller,
  observer: Observer,
  own: Omit<OwnState, 'stop'>,
): Gate {
  const { api, view, ledger, events } = deps;
  const { recorder } = controller;
  const policyWrites = new Map<string, number>();
  const modeOf = async (namespace: string): Promise<Mode | undefined> =>
    view.modeOf(namespace) ?? readMode(api, namespace, deps.ownNamespace);

  const keepsItsRun = (job: Job): boolean => isDueForTtlController(job, deps.nowMs()) || givesWayToRerun(job);

  /** The Job still exists during its DELETE review, so the real one is read and the review is not believed. */
  async function beforeDeletion(namespace: string, reviewed: Job): Promise<void> {
    const { name = '', uid = '' } = reviewed.metadata;
    if (isUntouched(planStored(reviewed, view.policiesIn(namespace)))) return;
    // Its run was kept for an earlier deletion, which a crash or a policy prevented.
    const wasKept = view.runs.get(namespace, recordNameOf(reviewed) ?? '')?.keptFor === uid;
    // A review is believed only where it leads to nothing being done.
    const isSettled = endingOf(reviewed) !== undefined || recorder.hasEnded(namespace, recordNameOf(reviewed), uid);
    if (isSettled && !keepsItsRun(reviewed) && !wasKept) return;
    const [job, mode] = await Promise.all([refetchJob(api, { namespace, name, uid }), modeOf(namespace)]);
    if (!job || !mode) return;
    const runName = await recorder.observe(job, mode);
    if (keepsItsRun(job)) await keepRunOf(deps, job, runName);
    else if (wasKept && runName) await tieRunTo(deps, job, await ledger.get(namespace, runName));
  }

  const cluster: ClusterGate = {
    username: own.username,
    isWebhookToken: (token) =>
      acceptedTokens(own.keys(), deps.nowMs()).some(
        (one) => one.length === Buffer.byteLength(token) && timingSafeEqual(Buffer.from(one), Buffer.from(token)),
      ),
    findJob: (namespace, name) => findJob(api, namespace, name),
    expectHeldJob: () => view.watches.jobs?.expectChange(),
    expectGatedPod: () => view.watches.pods?.expectChange(),
    isLetThrough: (namespace, revision) =>
      isAmong(revision, view.rollouts.letThroughIn(namespace) ?? []) ||
      isAmong(revision, view.pods.runningIn(namespace)),
    failedJobsOf: (namespace, release) =>
      [...view.jobs.inNamespace(namespace)].flatMap((job) =>
        job.failure?.release === release && !job.departed ? job.name : [],
      ),
    policyCountIn: (namespace) => view.policyCountIn(namespace),
    isLedgerOverfull(namespace) {
      // Every new Job asks this, and a namespace within an equal share is never to blame.
      const count = view.runs.countIn(namespace);
      return (
        count * view.optedInCount() > deps.config().historyTotal && isOverfull(count, view.runCounts(), deps.config())
      );
    },
    expectPolicy(namespace) {
      for (const [other, untilMs] of policyWrites) if (untilMs < deps.nowMs()) policyWrites.delete(other);
      policyWrites.set(namespace, deps.nowMs() + POLICY_IN_FLIGHT_MS);
      view.watches[namespace === CLUSTER_WIDE ? 'clusterjobpolicies' : 'jobpolicies']?.expectChange();
    },
    async countRejection(verdict, message) {
      const { namespace, name } = verdict.run.metadata;
      const run = await amend(ledger, await ledger.get(namespace, name), (now) =>
        counted(now, verdict, 'enforce', deps.nowMs()),
      );
      if (run) events.emit(JOB_RUNS, run, 'Rejected', message);
    },
    async hasNeverStarted(job) {
      const { pods, blockage } = await readProgress(api, job);
      return hasNeverStarted(job, pods, blockage);
    },
    async keepsOutputOf({ namespace, name, uid }) {
      if (!deps.config().terminationMessages || view.modeOf(namespace) !== 'enforce') return false;
      // The Job controller's watch may be ahead of this replica's.
      const job = view.jobs.get(uid) ? undefined : await refetchJob(api, { namespace, name, uid });
      const summary = job ? summarizeJob(job, view.policiesIn(namespace)) : view.jobs.get(uid);
      return summary?.untouched === false && !summary.ignored;
    },
    async mayReplace(user, job) {
      const { namespace, name } = job.metadata;
      const jobs = { group: 'batch', resource: 'jobs', namespace };
      const answers = await Promise.all([
        isAllowed(api, user, { ...jobs, verb: 'create' }),
        // Without jobgate there would be nothing to delete.
        isPastTtl(job, deps.nowMs()) || isAllowed(api, user, { ...jobs, verb: 'delete', name }),
      ]);
      return answers.every(Boolean);
    },
    createJob(body, { dryRun, fieldManager }) {
      const query = { fieldManager, dryRun: dryRun ? 'All' : undefined };
      return api.send({ method: 'POST', resource: JOBS, namespace: body.metadata.namespace, query, body });
    },
    restoreOwners: (job, original) => restoreOwners(api, job, original),
    async usedTokens(namespace, job) {
      const name = recordNameOf(job);
      return name ? (await ledger.get(namespace, name))?.spec.rerunTokens : undefined;
    },
    awaitQuota: createQuotaWait(deps),
    // A review can name any namespace, and a Job is not refused for a saving that could not be had.
    withRevisionStem: async (namespace, plan, policies) =>
      view.modeOf(namespace) ? observer.withRevisionStem(namespace, plan, policies).catch(() => plan) : plan,
    manifestSpecOf: (namespace, plan) => observer.helm.specOf(namespace, plan),
    mayBeInTheWay(namespace, name) {
      const job = view.jobs.named(namespace, name);
      return job !== undefined && (job.isRerun || (job.expiry?.goneMs ?? Infinity) <= deps.nowMs());
    },
    makeWay: (job) => expire(deps, recorder, job, 'its TTL has passed, and a new Job takes its name'),
    async requestRerun(namespace, runs) {
      for (const name of runs) await amend(ledger, await ledger.get(namespace, name), rerunRequested);
    },
    async removeForReplacement(job, message) {
      await removeForReplacement(deps, recorder, job);
      events.emit(JOBS, job, 'Replaced', message);
    },
  };

  return {
    cluster,
    config: () => deps.config(),
    nowMs: () => deps.nowMs(),
    policies(namespace) {
      const { jobpolicies, clusterjobpolicies } = view.watches;
      const isQuiet = [namespace, CLUSTER_WIDE].every((one) => (policyWrites.get(one) ?? 0) < deps.nowMs());
      // A namespace that has only just opted in is not yet known by its labels.
      const isPlaced = view.modeOf(namespace) !== undefined || view.policyCountIn(CLUSTER_WIDE) === 0;
      const current = jobpolicies?.isCurrent() && clusterjobpolicies?.isCurrent() && isQuiet && isPlaced;
      return current ? Promise.resolve(view.policiesIn(namespace)) : readPolicies(api, namespace);
    },
    async recall(namespace, plan) {
      if (runsEveryTime(plan)) return { related: false, looping: false };
      const { jobs, jobruns } = view.watches;
      // A hold costs less than a search of a ledger that is too long to have been listed yet, if it can be seen and ended.
      if (jobruns?.position() === undefined && jobs?.isCurrent()) return { related: true, looping: false };
      if (!jobruns?.isCurrent())
        return { related: (await relatedRuns(ledger, namespace, plan)).length > 0, looping: false };
      const series = view.runs.ofSeries(namespace, plan.series);
      return {
        related:
          series.length > 0 || (plan.settings.run === 'once' && view.runs.withHash(namespace, plan.hash).length > 0),
        looping:
          deployerOf(plan.origin).releases !== undefined &&
          series.some((run) => run.hash === plan.hash && run.loopingUntilMs > deps.nowMs()),
      };
    },
    async confirm(namespace, { sent, origin }, inAudit) {
      // A review can name any namespace. One that has not opted in is not read on its word.
      const isOptedIn = await modeOf(namespace);
      const policies = isOptedIn ? await readPolicies(api, namespace) : [];
      const plan = observer.plan(sent, policies, origin);
      const query = { policies, waits: inAudit ? 'too' : 'not', inAudit } as const;
      return {
        plan,
        verdict: decide(plan, isOptedIn ? await observer.job(namespace, plan, query) : observer.nothing()),
      };
    },
    async notice(namespace, job, operation) {
      // An upgrade may have changed the inputs of a Job that is past its TTL.
      if (operation === 'UPDATE') return controller.nudge(job.metadata.uid ?? '', AFTER_UPDATE_MS);
      await beforeDeletion(namespace, job).catch((error) => {
        deps.log.warn(
          { namespace, job: job.metadata.name, cause: messageOf(error) },
          'could not record a Job before its deletion',
        );
      });
    },
  };
}
