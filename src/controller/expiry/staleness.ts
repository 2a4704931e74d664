/** Whether a deployer's kept Job should go, so that the deployer sends it again. */
import type { CachedJob } from '../../cluster/cache/job-index.js';
import { find, tolerating, type Resource } from '../../cluster/client/api.js';
import { readPolicies } from '../../cluster/client/namespaces.js';
import { CONTEXT_RESOURCES, SECRETS } from '../../cluster/client/resources.js';
import { inputsThatCount } from '../../cluster/evidence/inputs.js';
import { deployerOf } from '../../rules/deployers/deployers.js';
import { serviceAccountOf, type KubeObject, type StoredJob } from '../../rules/job/job.js';
import { planStored, type Plan } from '../../rules/plan/plan.js';
import { recordNameOf } from '../../rules/plan/stamp.js';
import { digestParts } from '../../rules/runs/parts.js';
import { objectionsTo } from '../../rules/verdict/checks/checks.js';
import { againIn, againOnChange, DONE, type Next } from '../../runtime/next.js';
import type { ControllerDeps } from '../deps.js';
import { following, SLOW_RESYNC_MS } from '../topics.js';

/** Secrets and source revisions are polled, since jobgate may not watch them. The pause grows while nothing changes. */
const POLL = { minMs: 10_000, maxMs: 60_000, msPerJob: 500 };
/** Helm changes an input just before it sends the Job. Deleting the Job in between can fail the upgrade. */
export const UPGRADE_GRACE_MS = 10_000;

interface Vigil {
  objects: Needed[];
  /** Whether the Job is to run again for each revision of its source. */
  followsSource: boolean;
  /** The resource versions of all that the last look rested on. */
  seen?: string;
  polls: number;
  changedSinceMs?: number;
}

type Needed = { resource: Resource; name: string };

export interface Staleness {
  /** What comes next if nothing has changed since the last look. It reads metadata alone. */
  unchanged(job: CachedJob): Promise<Next | undefined>;
  /** Why the Job should go, or else what comes next. */
  look(summary: CachedJob, job: StoredJob): Promise<string | Next>;
  forget(uid: string): void;
}

function objectsOf(plan: Plan): Needed[] {
  const account =
    plan.settings.version === undefined ? [{ kind: 'ServiceAccount', name: serviceAccountOf(plan.sent) } as const] : [];
  return [...inputsThatCount(plan), ...plan.settings['bound-to'], ...account].map(({ kind, name }) => ({
    resource: CONTEXT_RESOURCES[kind],
    name,
  }));
}

export function createStaleness(deps: ControllerDeps): Staleness {
  const { api, view } = deps;
  const vigils = new Map<string, Vigil>();

  async function versionsOf(
    { namespace, resourceVersion, recordName = '' }: CachedJob,
    objects: Needed[],
  ): Promise<string> {
    const read = (target: Needed): Promise<KubeObject | undefined> =>
      tolerating([403], find(api, { ...target, namespace, metadataOnly: true }));
    const found = await Promise.all(objects.map(read));
    const run = view.runs.get(namespace, recordName);
    return JSON.stringify([
      resourceVersion,
      run?.resourceVersion,
      view.policiesIn(namespace),
      found.map((object) => object?.metadata.resourceVersion),
    ]);
  }

  function nextFor({ namespace }: CachedJob, vigil: Vigil): Next {
    const watched = vigil.objects.filter(({ resource }) => resource !== SECRETS);
    const isPolled = vigil.followsSource || watched.length < vigil.objects.length;
    const pollMs = Math.max(Math.min(POLL.minMs * 2 ** vigil.polls++, POLL.maxMs), vigils.size * POLL.msPerJob);
    return againOnChange(
      watched.flatMap(({ resource, name }) => following(view, resource, namespace, name)),
      isPolled ? pollMs : SLOW_RESYNC_MS,
    );
  }

  /** Whether an update that replaces the Job for its changed input may still be on its way. */
  function graceMs(vigil: Vigil, { settings, origin }: Plan): number {
    if (!deps.config().replace || !settings.replace || deployerOf(origin).sendsMissingJobs) return 0;
    return (vigil.changedSinceMs ??= deps.nowMs()) + UPGRADE_GRACE_MS - deps.nowMs();
  }

  return {
    forget: (uid) => void vigils.delete(uid),
    async unchanged(job) {
      const vigil = vigils.get(job.uid);
      if (!vigil?.seen || vigil.followsSource) return undefined;
      return vigil.seen === (await versionsOf(job, vigil.objects)) ? nextFor(job, vigil) : undefined;
    },
    async look(summary, job) {
      const { namespace, uid } = job.metadata;
      const name = recordNameOf(job);
      if (!name) return DONE;
      const plan = planStored(job, await readPolicies(api, namespace));
      const followsSource = plan.settings.run === 'on-deploy' && deployerOf(plan.origin).sendsMissingJobs;
      const vigil: Vigil = { polls: 0, ...vigils.get(uid), seen: undefined, objects: objectsOf(plan), followsSource };
      vigils.set(uid, vigil);
      // Before the content, so that a change in between is seen the next time.
      const seen = await versionsOf(summary, vigil.objects);
      const run = await deps.ledger.get(namespace, name);
      if (!run) return 'its run was forgotten';
      const context = run.spec.context && (await deps.contexts.readAgain(namespace, plan, run));
      const facts = { plan, runs: [run], context, parts: digestParts(plan, namespace, undefined) };
      // Anything less would be true again after the next run, and the deployer would loop.
      const change = objectionsTo(run, facts).find(({ certainty }) => certainty === 'settled');
      if (!change) return nextFor(summary, Object.assign(vigil, { seen, changedSinceMs: undefined }));
      // A new version came with the Job's own update, so no other is on its way.
      const waitMs = change.cause === 'NewVersion' ? 0 : graceMs(vigil, plan);
      return waitMs > 0 ? againIn(waitMs) : change.detail;
    },
  };
}
