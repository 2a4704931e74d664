import { deployerOf } from '../../rules/deployers/deployers.js';
import { hasHoldMarks, owedLabelsChange, ownsRestoredField } from '../../rules/edits/hold.js';
import { isTtlWithheld } from '../../rules/edits/ttl.js';
import { undoesWork } from '../../rules/job/hooks.js';
import { isIgnored, without, type Job, type StoredJob } from '../../rules/job/job.js';
import { LAST_APPLIED } from '../../rules/job/names.js';
import { isPaused, outcomeOf } from '../../rules/job/state.js';
import { expiryOf, type Expiry } from '../../rules/plan/expiry.js';
import { roleOf, type Origin } from '../../rules/plan/kinds.js';
import { isUntouched, planStored } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import type { Prerequisite } from '../../rules/plan/setting-values.js';
import { isHeld, readStamp, recordNameOf } from '../../rules/plan/stamp.js';
import { invitationToApply } from '../../rules/questions/finished-job.js';
import { versionsOf } from '../../rules/runs/job-run.js';
import { requestOf } from '../../rules/runs/tokens.js';

/** What is kept in memory of a Job: enough to know whether it needs a fresh look. */
export interface CachedJob {
  namespace: string;
  name: string;
  uid: string;
  resourceVersion: string;
  createdMs: number;
  /** Its place in the queue of its series. */
  queuedAtMs: number;
  series: string;
  /** While it is unfinished: as much of it as decides its series, under policies that may since have changed. */
  selectable: { job: Job; origin: Origin; byPolicy: boolean } | undefined;
  /** While it is held: what it waits for, and the versions by which others can wait for it. */
  waiting: { for: readonly Prerequisite[]; inQueue: boolean; versions: readonly string[] } | undefined;
  untouched: boolean;
  ignored: boolean;
  undoesWork: boolean;
  /** `jobgate rerun` created it. */
  isRerun: boolean;
  held: boolean;
  paused: boolean;
  finished: boolean;
  hasReadyPod: boolean;
  startTimeoutMs: number | undefined;
  /** If it has failed: its release, and whether `invitationToApply` has a change for it. */
  failure: { release: string | undefined; needsInvitation: boolean } | undefined;
  /** A release left something behind, or a paused Job lacks labels. */
  untidy: boolean;
  /** It is owed its TTL as soon as its namespace is not in `enforce`. */
  ttlWithheld: boolean;
  recordName: string | undefined;
  expiry: Expiry | undefined;
  /** For a deployer's ordinary Job: where a rerun token would come from. */
  takesTokens: 'own' | 'policy' | undefined;
  /** The Job itself, only for as long as it spares the controller a read. */
  object: StoredJob | undefined;
  /** The last state of a Job that was deleted, until the ledger has taken it in. */
  departed: StoredJob | undefined;
}

function selectablePart({ metadata: { managedFields, annotations, ...metadata }, spec }: Job): Job {
  const template = { metadata: { labels: spec.template.metadata?.labels } };
  const managers = managedFields?.map(({ manager, subresource }) => ({ manager, subresource }));
  const kept = { ...metadata, managedFields: managers, annotations: without(annotations, [LAST_APPLIED]) };
  return { metadata: kept, spec: { managedBy: spec.managedBy, template } };
}

export function summarizeJob(job: StoredJob, policies: readonly JobPolicy[]): CachedJob {
  const { namespace, name, uid, resourceVersion, creationTimestamp } = job.metadata;
  const plan = planStored(job, policies);
  const { sent, series, settings } = plan;
  const held = isHeld(job);
  const tokenSource = plan.sources.rerun?.from === 'annotation' ? 'own' : 'policy';
  return {
    namespace,
    name,
    uid,
    resourceVersion,
    createdMs: Date.parse(creationTimestamp),
    queuedAtMs: readStamp(job)?.queuedAtMs ?? Date.parse(creationTimestamp),
    series,
    selectable: outcomeOf(job)
      ? undefined
      : { job: selectablePart(sent), origin: plan.origin, byPolicy: plan.sources.series?.from === 'policy' },
    waiting: held
      ? { for: settings['wait-for'], inQueue: settings.concurrency === 'queue', versions: versionsOf(plan) }
      : undefined,
    untouched: isUntouched(plan),
    ignored: isIgnored(job),
    undoesWork: undoesWork(sent),
    isRerun: requestOf(job) !== undefined,
    held,
    paused: isPaused(sent),
    finished: outcomeOf(job) !== undefined,
    hasReadyPod: Boolean(job.status?.ready),
    startTimeoutMs: settings['start-timeout']?.ms,
    failure:
      outcomeOf(job) === 'Failed'
        ? {
            release: deployerOf(plan.origin).releases?.of(job, 'Job'),
            needsInvitation: invitationToApply(job, plan) !== undefined,
          }
        : undefined,
    untidy:
      (!held && (hasHoldMarks(job) || ownsRestoredField(job))) ||
      (isPaused(sent) && owedLabelsChange(job) !== undefined),
    ttlWithheld: isTtlWithheld(job),
    recordName: recordNameOf(job),
    expiry: expiryOf(job),
    takesTokens: roleOf(plan.origin) === 'resource' ? tokenSource : undefined,
    object: job,
    departed: undefined,
  };
}

export interface JobIndex {
  put(job: CachedJob): void;
  /** Sets `object`. Those that were set longest ago are cleared, so that many large Jobs cannot fill the memory. */
  keepObject(job: CachedJob, object: StoredJob): void;
  drop(uid: string): void;
  get(uid: string): CachedJob | undefined;
  /** The one that exists, of this name. */
  named(namespace: string, name: string): CachedJob | undefined;
  inNamespace(namespace: string): Iterable<CachedJob>;
  all(): Iterable<CachedJob>;
  held(): Iterable<CachedJob>;
}

/** As JSON. The usual Job has 5 kB. */
const MAX_OBJECT_BYTES = 8 * 2 ** 20;

export function createJobIndex(): JobIndex {
  const byUid = new Map<string, CachedJob>();
  const held = new Map<string, CachedJob>();
  const uidsByName = new Map<string, string>();
  const byNamespace = new Map<string, Map<string, CachedJob>>();
  const objectBytes = new Map<CachedJob, number>();
  let totalBytes = 0;

  function releaseObject(job: CachedJob | undefined): void {
    if (!job) return;
    totalBytes -= objectBytes.get(job) ?? 0;
    objectBytes.delete(job);
  }

  function keepObject(job: CachedJob, object: StoredJob): void {
    releaseObject(job);
    job.object = object;
    const bytes = JSON.stringify(object).length;
    objectBytes.set(job, bytes);
    totalBytes += bytes;
    for (const oldest of objectBytes.keys()) {
      if (totalBytes <= MAX_OBJECT_BYTES) return;
      releaseObject(oldest);
      oldest.object = undefined;
    }
  }

  return {
    keepObject,
    put(job) {
      releaseObject(byUid.get(job.uid));
      if (job.object) keepObject(job, job.object);
      byUid.set(job.uid, job);
      if (!job.departed) uidsByName.set(`${job.namespace}/${job.name}`, job.uid);
      byNamespace.set(
        job.namespace,
        (byNamespace.get(job.namespace) ?? new Map<string, CachedJob>()).set(job.uid, job),
      );
      if (job.held && !job.departed) held.set(job.uid, job);
      else held.delete(job.uid);
    },
    drop(uid) {
      releaseObject(byUid.get(uid));
      const { namespace = '', name } = byUid.get(uid) ?? {};
      if (uidsByName.get(`${namespace}/${name}`) === uid) uidsByName.delete(`${namespace}/${name}`);
      byUid.delete(uid);
      held.delete(uid);
      byNamespace.get(namespace)?.delete(uid);
      if (byNamespace.get(namespace)?.size === 0) byNamespace.delete(namespace);
    },
    get: (uid) => byUid.get(uid),
    named(namespace, name) {
      const job = byUid.get(uidsByName.get(`${namespace}/${name}`) ?? '');
      return job?.departed ? undefined : job;
    },
    inNamespace: (namespace) => byNamespace.get(namespace)?.values() ?? [],
    all: () => byUid.values(),
    held: () => held.values(),
  };
}
