import type { Deployer } from '../deployers/deployer.js';
import { DEPLOYERS, senderOf, writersOf, type Sender } from '../deployers/deployers.js';
import { argoPhasesOf, helmEventsOf, isInstallOnly, isProtectedHook } from '../job/hooks.js';
import { hasOwner, type Job } from '../job/job.js';
import type { Kind, Origin } from './kinds.js';
import { isFromStatefulTool, isScheduledElsewhere } from './managed.js';
import { renderedRunOf } from './rendered.js';

function kindOf(job: Job, { setsOwners, hooks, ordinaryKind }: Deployer): Kind {
  if (isScheduledElsewhere(job) || (hasOwner(job) && !setsOwners)) return 'managed';
  // An Argo CD annotation means nothing to Helm. One that `jobgate mutate` wrote means something only to Argo CD.
  const isRenderedHook = renderedRunOf(job) === 'on-change' && helmEventsOf(job).length > 0;
  const isArgoHook =
    argoPhasesOf(job).length > 0 && (hooks ? hooks === 'argo-cd' && !isRenderedHook : !renderedRunOf(job));
  if (isProtectedHook(job) || isArgoHook) return 'event-hook';
  if (helmEventsOf(job).length === 0) return ordinaryKind;
  // A person who sends a hook by hand asks for it to run.
  if (ordinaryKind === 'direct') return 'event-hook';
  return isInstallOnly(job) && hooks !== 'argo-cd' ? 'event-hook' : 'upgrade-hook';
}

/** Takes the Job as its sender wrote it: jobgate's own Argo CD annotations would make it a hook. */
export function classify(job: Job, known: { sender?: Sender; fieldManager?: string } = {}): Origin {
  const managers = writersOf(job, known.fieldManager);
  if (!known.sender && isFromStatefulTool(job, managers)) return { kind: 'managed', sender: 'other' };
  const sender = known.sender ?? senderOf(job, managers);
  return { kind: kindOf(job, DEPLOYERS[sender]), sender };
}
