import { ApiError, hasStatus } from '../cluster/client/api.js';
import { deployerOf } from '../rules/deployers/deployers.js';
import { freshJob, sameJobAgain } from '../rules/edits/fresh-job.js';
import { patchBetween } from '../rules/edits/json-patch.js';
import { planUpdate } from '../rules/edits/on-update.js';
import { senderManagerOf, writesTemplate } from '../rules/edits/owned-fields.js';
import {
  immutableChanges,
  isManifestPut,
  isRetriedPut,
  isServerSideApply,
  isStale,
  isWholeManifest,
  ownsTemplate,
  withDifference,
  withImageChanges,
  withImmutablesOf,
} from '../rules/edits/replacement.js';
import { callerOf, heldFor } from '../rules/edits/unconfirmed.js';
import { isIgnored, type Job, type StoredJob } from '../rules/job/job.js';
import { outcomeOf } from '../rules/job/state.js';
import { show } from '../rules/job/text.js';
import { isPastTtl } from '../rules/plan/expiry.js';
import { planJob, type Plan } from '../rules/plan/plan.js';
import {
  FAILED_BEFORE,
  givesWayToDeploy,
  isReplaceable,
  isSkippedOnUpdate,
  runsAgainWithDeploy,
  updateAsksToRun,
  whyReplacedAfterTtl,
} from '../rules/questions/finished-job.js';
import { describeToken } from '../rules/runs/tokens.js';
import { say } from '../rules/verdict/say.js';
import type { Judgement } from '../rules/verdict/verdict.js';
import { reporter, type AdmissionDeps, type ClusterGate } from './gate.js';
import { ALLOW, type Answer } from './response.js';
import type { UpdateReview } from './review.js';

/** Once the old Job is deleted there is no way back, so that needs time: this much, or half of a shorter timeout. */
const COMMIT_BUDGET_MS = 1500;
/** With the five characters that the API server adds, and a pod index, within a 63-character host name. */
const TRIAL_PREFIX_LENGTH = 45;

interface Attempt {
  review: UpdateReview;
  cluster: ClusterGate;
  before: Plan;
  plan: Plan;
  /** The fields that Kubernetes would refuse to change. */
  fields: string[];
  /** The new rerun token that the update brings, in words. */
  token?: string;
  /** The update is no manifest, so the Job is made again as its sender wrote it. */
  forSender?: boolean;
  /** After this, by this process's clock, it is too late to begin. */
  commitByMs: number;
}

interface Trial {
  live: StoredJob;
  replacement: Job;
  trial: StoredJob | ApiError;
}

/** A request that names no field manager goes by its user agent, which shows only in what it has come to own. */
const managerOf = ({ review: { fieldManager, job, old }, forSender }: Attempt): string | undefined =>
  forSender ? senderManagerOf(old) : (fieldManager ?? job.metadata.managedFields?.findLast(writesTemplate)?.manager);

const pathsOf = (fields: string[]): string => fields.map((field) => `spec.${field}`).join(', ');

/** The Job as admission would store it, or why it would not. Under its own name it would just exist already. */
async function tryOut(attempt: Attempt, { metadata, ...job }: Job): Promise<StoredJob | ApiError> {
  const prefix = (metadata.name ?? '').slice(0, TRIAL_PREFIX_LENGTH).replace(/[.-]+$/, '');
  const trial = { ...job, metadata: { ...metadata, name: undefined, generateName: `${prefix}-` } };
  try {
    return await attempt.cluster.createJob(trial, { dryRun: true, fieldManager: managerOf(attempt) });
  } catch (error) {
    if (error instanceof ApiError && error.status < 500 && error.status !== 429) return error;
    throw error;
  }
}

/** OpenShift lets only those who may update an owner's finalizers block its deletion. Its sender can set that again. */
async function tryVariants(attempt: Attempt, job: Job): Promise<Pick<Trial, 'replacement' | 'trial'>> {
  const trial = await tryOut(attempt, job);
  const owners = job.metadata.ownerReferences ?? [];
  if (!hasStatus(trial, 403) || !owners.some((owner) => owner.blockOwnerDeletion)) return { replacement: job, trial };
  const ownerReferences = owners.map(({ blockOwnerDeletion, ...owner }) => owner);
  return tryVariants(attempt, { ...job, metadata: { ...job.metadata, ownerReferences } });
}

async function obstacleTo({ review, cluster, fields }: Attempt, { live, trial }: Trial): Promise<string | undefined> {
  const { namespace, finalizers = [] } = live.metadata;
  if (!(await cluster.mayReplace(review.user, live))) {
    return `${show(review.user.username ?? '')} may not both create and delete Jobs in ${namespace}. Grant both, or have the Job deleted`;
  }
  const isOutOfTheWay = outcomeOf(live) !== undefined || givesWayToDeploy(live, Date.now());
  // An update that Kubernetes accepts as it is can wait for the Job to finish.
  if (!isOutOfTheWay && !(fields.length > 0 && (await cluster.hasNeverStarted(live))))
    return 'it has not finished. Try again when it has, or delete it';
  if (finalizers.length > 0) return `it has the finalizer ${show(finalizers[0]!)}. Delete it, then try again`;
  return trial instanceof ApiError ? `the new Job would be refused: ${trial.message}` : undefined;
}

/** An update asks for a run, so the runs that would stop the new Job are set aside, unless a setting pins the Job. */
async function runsInTheWay(
  { gate }: AdmissionDeps,
  { review, before, plan }: Attempt,
  { replacement }: Trial,
): Promise<string[] | string> {
  const { verdict, plan: fresh } = await gate.confirm(review.namespace, { ...plan, sent: replacement }, false);
  if (verdict.cause !== 'Duplicate' || isSkippedOnUpdate(before, fresh, verdict)) return [];
  if (updateAsksToRun(before, fresh)) return verdict.remedy.runs;
  return verdict.outcome === 'reject' ? `the new Job ${say(verdict, fresh, 'would')}` : [];
}

/**
 * The API server retries an update whose object has gone from under it. A server-side apply then comes back as the
 * caller's own CREATE. Any other patch would find nothing, so the Job is created for it, held until that retry.
 */
async function commit(
  attempt: Attempt,
  { live, replacement, trial }: Trial,
  message: string,
  runs: string[],
): Promise<void> {
  const { review, cluster, commitByMs, forSender } = attempt;
  if (Date.now() > commitByMs) throw new Error('too little of the timeout is left to replace the Job');
  await cluster.requestRerun(review.namespace, runs);
  await cluster.removeForReplacement(live, message);
  if (!forSender && isServerSideApply(review.old, review.job, review.fieldManager)) return;
  // A trial that was refused is an obstacle, so this one is a Job.
  const held = heldFor(callerOf(review), replacement, trial as StoredJob);
  const created = await cluster.createJob(held, { dryRun: false, fieldManager: managerOf(attempt) });
  if (forSender) await cluster.restoreOwners(created, live);
}

/** Kubernetes lets parts of a suspended Job's template change, and knows best which. */
const isStillEditable = (job: Job): boolean => job.spec.suspend === true && !outcomeOf(job);

/** Whether the update is the Job's manifest again. Anyone else would come to own every field of a replacement. */
function isFromSender({ job, fieldManager }: UpdateReview, { origin }: Plan): boolean {
  return ownsTemplate(job, fieldManager) || (deployerOf(origin).reapplies?.(fieldManager) ?? false);
}

/** A passer-by who only scales a finished Job has not asked for it to run again. */
function asksForNewJob(review: UpdateReview, plan: Plan, fields: string[]): boolean {
  const { old, job, fieldManager } = review;
  const isManifest = isManifestPut(job) || isWholeManifest(old, job, fieldManager) || isFromSender(review, plan);
  return fields.includes('template') || (fields.length > 0 && isManifest);
}

/** The token that this update brings, in words, unless the Job has run for it. */
async function newToken(
  cluster: ClusterGate,
  review: UpdateReview,
  before: Plan,
  after: Plan,
): Promise<string | undefined> {
  const { rerun } = after.settings;
  if (rerun === undefined || rerun === before.settings.rerun || after.sources.rerun?.from !== 'annotation')
    return undefined;
  const used = await cluster.usedTokens(review.namespace, review.old);
  return used?.includes(rerun) ? undefined : describeToken(after, rerun);
}

function tokenWaits(token: string | undefined, obstacle: string): Answer {
  return token ? { allowed: true, warnings: [`${token}, but the Job is not replaced: ${obstacle}`] } : ALLOW;
}

/** Makes the replacement, or reports it to a dry run, or explains the refusal that Kubernetes is about to give. */
async function conclude(deps: AdmissionDeps, attempt: Attempt, trial: Trial, what: string): Promise<Answer> {
  const { plan, fields, review } = attempt;
  const { job, old, dryRun, fieldManager } = review;
  const tell = reporter(deps, 'replace', review);
  const obstacle = (await obstacleTo(attempt, trial)) ?? (await runsInTheWay(deps, attempt, trial));
  if (typeof obstacle === 'string') {
    // Kubernetes accepts this update as it is, and the controller deletes the outdated Job afterwards.
    if (fields.length === 0) return tokenWaits(attempt.token, obstacle);
    const refusal = { outcome: 'refuse', cause: 'NotReplaceable', what: pathsOf(fields) } as const;
    // Logged without the obstacle, in which the API server may quote an environment value.
    tell(plan, refusal);
    // Clients act on its 422: `kubectl apply --force` and Flux's `force` delete the Job and create it.
    return { allowed: true, warnings: [say({ ...refusal, obstacle }, plan)] };
  }
  const verdict = { outcome: 'replace', cause: 'Changed', what } as const;
  const message = say(verdict, plan, dryRun ? 'would' : 'did');
  if (!dryRun) await commit(attempt, trial, message, obstacle);
  tell(plan, verdict, message);
  if (!dryRun) return ALLOW;
  const difference = withImageChanges(pathsOf(fields) || what, old, job);
  const shown = withDifference(withImmutablesOf(old, job, fields), fieldManager, difference);
  return { allowed: true, warnings: [message], patch: patchBetween(job, shown) };
}

function intentOf(
  review: UpdateReview,
  plan: Plan,
  { fields, token }: Pick<Attempt, 'fields' | 'token'>,
  nowMs: number,
): Record<'replaceable' | 'sentAgain' | 'retries' | 'wanted' | 'forSender', boolean> {
  const pastTtl = isPastTtl(review.old, nowMs);
  // Without jobgate, this request would have created the Job.
  const sentAgain = pastTtl && !review.dryRun && isFromSender(review, plan);
  // Flux applies every Job as a dry run at each interval, and would take the difference for drift.
  const retries =
    !review.dryRun &&
    runsAgainWithDeploy(review.old, plan) &&
    isWholeManifest(review.old, review.job, review.fieldManager);
  const sendsJob = sentAgain || retries || asksForNewJob(review, plan, fields);
  return {
    replaceable: isReplaceable(review.old, plan, nowMs),
    sentAgain,
    retries,
    wanted: sendsJob || (token !== undefined && fields.length === 0),
    forSender: !sendsJob && !isManifestPut(review.job) && !isFromSender(review, plan),
  };
}

async function replaceIfNeeded(
  deps: AdmissionDeps,
  cluster: ClusterGate,
  review: UpdateReview,
  commitByMs: number,
): Promise<Answer> {
  const { gate } = deps;
  const { job, old, namespace, dryRun, fieldManager: manager } = review;
  const policies = await gate.policies(namespace);
  const { before, plan } = planUpdate(old, job, policies);
  const { origin } = plan;
  const fields = immutableChanges(old, job);
  if (origin.kind === 'managed') return ALLOW;
  const token = await newToken(cluster, review, before, plan);
  const { replaceable, sentAgain, retries, wanted, forSender } = intentOf(
    review,
    plan,
    { fields, token },
    gate.nowMs(),
  );
  if (!replaceable) return tokenWaits(token, `replace is false. Use jobgate rerun ${old.metadata.name}`);
  if (!wanted) return ALLOW;

  const live = await cluster.findJob(namespace, old.metadata.name ?? '');
  if (!live || live.metadata.uid !== old.metadata.uid) return ALLOW;
  const spec = isServerSideApply(old, job, manager) ? undefined : await cluster.manifestSpecOf(namespace, plan);
  // The review's own stamp holds the TTL that /mutate has just taken off.
  const fresh = forSender ? sameJobAgain(job, origin) : freshJob(old, job, { origin, manager, spec, dryRun });
  // The manifest can differ where the patch does not: a ServiceAccount that it drops lives on under its older name.
  const attempt = {
    review,
    cluster,
    fields,
    token,
    forSender,
    commitByMs,
    before,
    plan: planJob(fresh, { policies, origin }),
  };
  const verdictOnNewJob = async (): Promise<Judgement> => (await gate.confirm(namespace, plan, false)).verdict;
  const news =
    token ??
    (retries ? FAILED_BEFORE : undefined) ??
    (sentAgain ? await whyReplacedAfterTtl(old, { before, after: plan }, verdictOnNewJob) : undefined);
  if (fields.length === 0 && news === undefined && attempt.plan.hash === before.hash) return ALLOW;

  const trial = { live, ...(await tryVariants(attempt, fresh)) };
  const changed = trial.trial instanceof ApiError ? fields : immutableChanges(live, trial.trial);
  if (changed.length > 0) return conclude(deps, attempt, trial, `${pathsOf(changed)} changed`);
  if (news !== undefined) return conclude(deps, attempt, trial, news);
  // The difference is another webhook's doing, such as a rewritten image: the sender sent what it sent before.
  return { allowed: true, patch: patchBetween(job, withImmutablesOf(old, job, fields)) };
}

/** Replaces a Job that has finished, or has never started, within the UPDATE that it cannot take. For reviews known to come from the API server. */
export async function replace(
  deps: AdmissionDeps,
  cluster: ClusterGate,
  review: UpdateReview,
  deadlineMs: number,
): Promise<Answer> {
  const { job, old } = review;
  if (!deps.gate.config().replace || isIgnored(job) || isStillEditable(old)) return ALLOW;
  // The caller's rights are checked where the old Job is, so a forged review must not put the new one elsewhere.
  if ((job.metadata.namespace ?? review.namespace) !== review.namespace) return ALLOW;
  const commitByMs = deadlineMs - Math.min(COMMIT_BUDGET_MS, (deadlineMs - Date.now()) / 2);
  const answer = isStale(old, job) ? ALLOW : await replaceIfNeeded(deps, cluster, review, commitByMs);
  if (answer !== ALLOW || !isRetriedPut(old, job, deps.gate.nowMs())) return answer;
  return {
    allowed: true,
    patch: [{ op: 'add', path: '/metadata/resourceVersion', value: old.metadata.resourceVersion }],
  };
}
