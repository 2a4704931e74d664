/** Follows what the run of a deployer's kept Job depends on, so that the question of its fate is asked only after a change. */
import type { CachedJob } from '../../cluster/cache/job-index.js';
import { find, tolerating, type Resource } from '../../cluster/client/api.js';
import { CONTEXT_RESOURCES, SECRETS } from '../../cluster/client/resources.js';
import type { Database } from '../../rules/facts/databases.js';
import { valueOf } from '../../rules/facts/fact.js';
import type { Facts } from '../../rules/facts/observation.js';
import { serviceAccountOf, type KubeObject } from '../../rules/job/job.js';
import { inputsThatCount, type Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { fateByRun, followsSource, type Fate } from '../../rules/questions/finished-job.js';
import { againOnChange, type Next } from '../../runtime/next.js';
import type { ControllerDeps } from '../deps.js';
import { following, SLOW_RESYNC_MS } from '../topics.js';

/** Secrets and source revisions are polled, since jobgate may not watch them. The pause grows while nothing changes. */
const POLL = { minMs: 10_000, maxMs: 60_000, msPerJob: 500 };

type Dependency = { resource: Resource; name: string };

interface Followed {
  objects: Dependency[];
  followsSource: boolean;
  /** The resource versions of all that the last answer rested on. */
  seen?: string;
  polls: number;
}

export interface KeptJobs {
  /** Whether nothing has changed since the last answer. It reads metadata alone. */
  isUnchanged(job: CachedJob): Promise<boolean>;
  fateOf(job: CachedJob, plan: Plan, policies: readonly JobPolicy[]): Promise<Fate>;
  /** When to look again at a Job that stays. */
  next(job: CachedJob): Next | undefined;
  forget(uid: string): void;
}

function dependenciesOf(plan: Plan, databases: readonly Database[] = []): Dependency[] {
  const account =
    plan.settings.version === undefined ? [{ kind: 'ServiceAccount', name: serviceAccountOf(plan.sent) }] : [];
  // The loss of a database's pod shows in the status of its workload.
  const stores = databases.flatMap(({ workload, storage }) => {
    const [kind = '', name = ''] = workload.split('/');
    return [{ kind, name }, ...(storage ? [storage] : [])];
  });
  return [...inputsThatCount(plan), ...plan.settings['bound-to'], ...account, ...stores].flatMap(({ kind, name }) =>
    Object.values(CONTEXT_RESOURCES).flatMap((resource) =>
      resource.kind.toLowerCase() === kind.toLowerCase() ? { resource, name } : [],
    ),
  );
}

export function createKeptJobs(deps: ControllerDeps): KeptJobs {
  const { api, view } = deps;
  const followed = new Map<string, Followed>();

  async function versionsOf(
    { namespace, resourceVersion, recordName = '' }: CachedJob,
    objects: Dependency[],
  ): Promise<string> {
    const read = (target: Dependency): Promise<KubeObject | undefined> =>
      tolerating([403], find(api, { ...target, namespace, metadataOnly: true }));
    const versions = (await Promise.all(objects.map(read))).map((object) => object?.metadata.resourceVersion);
    const run = view.runs.get(namespace, recordName);
    return JSON.stringify([resourceVersion, run?.resourceVersion, view.policiesIn(namespace), versions]);
  }

  return {
    forget: (uid) => void followed.delete(uid),
    async isUnchanged(job) {
      const last = followed.get(job.uid);
      return Boolean(last?.seen && !last.followsSource && last.seen === (await versionsOf(job, last.objects)));
    },
    async fateOf(job, plan, policies) {
      const { namespace, uid, recordName } = job;
      if (!recordName) return { fate: 'keep' };
      const { polls = 0, objects: before = dependenciesOf(plan) } = followed.get(uid) ?? {};
      followed.delete(uid);
      // Before the content, so that a change in between is seen the next time.
      const seen = await versionsOf(job, before);
      const run = await deps.ledger.get(namespace, recordName);
      const only: (keyof Facts)[] = [
        'inputs',
        'identities',
        'databases',
        ...(followsSource(plan) ? ['deploy' as const] : []),
      ];
      const observation = run
        ? await deps.observer.job(namespace, plan, { policies, waits: 'not', runs: [run], only })
        : deps.observer.nothing();
      const fate = fateByRun(plan, run, observation, deps.config().replace);
      const objects = dependenciesOf(plan, valueOf(observation.facts.databases));
      const isSettled = fate.fate === 'keep' && JSON.stringify(objects) === JSON.stringify(before);
      followed.set(uid, { objects, polls, followsSource: followsSource(plan), seen: isSettled ? seen : undefined });
      return fate;
    },
    next({ namespace, uid }) {
      const last = followed.get(uid);
      if (!last) return undefined;
      const watched = last.objects.filter(({ resource }) => resource !== SECRETS);
      const isPolled = last.followsSource || !last.seen || watched.length < last.objects.length;
      const pollMs = Math.max(Math.min(POLL.minMs * 2 ** last.polls++, POLL.maxMs), followed.size * POLL.msPerJob);
      const topics = watched.flatMap(({ resource, name }) => following(view, resource, namespace, name));
      return againOnChange(topics, isPolled ? pollMs : SLOW_RESYNC_MS);
    },
  };
}
