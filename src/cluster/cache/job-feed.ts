import { hasHoldMarks, ownsRestoredField } from '../../rules/edits/hold.js';
import { isTtlWithheld } from '../../rules/edits/ttl.js';
import type { StoredJob } from '../../rules/job/job.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { visit, type KubeApi } from '../client/api.js';
import { JOBS } from '../client/resources.js';
import { isOlder } from '../client/watch.js';
import { informerOf, type Informer } from './informer.js';
import { summarizeJob, type JobIndex, type CachedJob } from './job-index.js';

export interface JobFeed extends Informer<StoredJob> {
  /** Takes in the Jobs of a namespace that has just opted in, which the watch has been passing over. */
  load(namespace: string): Promise<void>;
}

export interface JobFeedDeps {
  api: KubeApi;
  jobs: JobIndex;
  isOptedIn(namespace: string): boolean;
  policiesIn(namespace: string): readonly JobPolicy[];
  onChange(after: CachedJob | undefined, before: CachedJob | undefined): void;
  onListed?(): void;
}

/** Keeps the index of Jobs. Outside opted-in namespaces it holds only those that still need their release or their TTL. */
export function createJobFeed(deps: JobFeedDeps): JobFeed {
  const { api, jobs } = deps;
  const loads = new Set<Set<string>>();

  function take(job: StoredJob, departed?: StoredJob, isListed = false): void {
    const { namespace, uid } = job.metadata;
    const before = jobs.get(uid);
    // jobgate's own writes come in ahead of the watch.
    if (!departed && !isListed && isOlder(job.metadata.resourceVersion, before?.resourceVersion ?? '')) return;
    if (!departed && before?.departed) return;
    const wanted =
      deps.isOptedIn(namespace) || (!departed && (hasHoldMarks(job) || ownsRestoredField(job) || isTtlWithheld(job)));
    const after = wanted ? { ...summarizeJob(job, deps.policiesIn(namespace)), departed } : undefined;
    if (after) jobs.put(after);
    else jobs.drop(uid);
    if (after ?? before) deps.onChange(after, before);
  }

  function remove(uid: string, last?: StoredJob): void {
    for (const deleted of loads) deleted.add(uid);
    if (last) return take(last, last);
    const before = jobs.get(uid);
    jobs.drop(uid);
    if (before) deps.onChange(undefined, before);
  }

  const keys = (): string[] => [...jobs.all()].filter(({ departed }) => !departed).map(({ uid }) => uid);
  return {
    ...informerOf<StoredJob>(
      { keyOf: (job) => job.metadata.uid, keys, put: (job, isListed) => take(job, undefined, isListed), remove },
      () => deps.onListed?.(),
    ),
    async load(namespace) {
      // The watch runs on meanwhile, and what it says is newer than this list.
      const deleted = new Set<string>();
      loads.add(deleted);
      try {
        await visit<StoredJob>(api, { resource: JOBS, namespace }, (job) => {
          if (!deleted.has(job.metadata.uid)) take(job);
        });
      } finally {
        loads.delete(deleted);
      }
    },
  };
}
