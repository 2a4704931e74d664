import type { Gate } from '../../admission/gate.js';
import { createIndexedLedger } from '../../cluster/cache/indexed-ledger.js';
import { aheadInQueue, awaitedBy } from '../../cluster/cache/order.js';
import { createView, type View } from '../../cluster/cache/view.js';
import type { ApiRequest, KubeApi } from '../../cluster/client/api.js';
import { createEvents } from '../../cluster/client/events.js';
import { JOBS } from '../../cluster/client/resources.js';
import { createContextReader } from '../../cluster/evidence/context-reader.js';
import { createGather } from '../../cluster/evidence/gather.js';
import { createHelmReleases } from '../../cluster/evidence/helm-releases.js';
import { createClusterLedger } from '../../cluster/ledger/ledger.js';
import { createSeenJobs } from '../../cluster/ledger/seen.js';
import type { OwnState } from '../../cluster/self/own-state.js';
import { createClusterGate } from '../../controller/cluster-gate.js';
import { createController, type Controller } from '../../controller/controller.js';
import type { ControllerDeps } from '../../controller/deps.js';
import { createLeader, type Leader } from '../../controller/leader.js';
import { createWaits } from '../../controller/waits.js';
import type { StoredJob } from '../../rules/job/job.js';
import type { Plan } from '../../rules/plan/plan.js';
import { createLocks } from '../../runtime/locks.js';

export interface ReplicaDeps extends Pick<ControllerDeps, 'log' | 'metrics' | 'report' | 'ownNamespace'> {
  api: KubeApi;
  own: Omit<OwnState, 'stop'>;
  /** Its name in the Lease. */
  identity: string;
}

/** What a write of a Job returns goes straight into the view, so that no work is done on the state before it. */
function teaching(api: KubeApi, view: View): KubeApi {
  return {
    ...api,
    async send<T>(request: ApiRequest): Promise<T> {
      const result = await api.send<T>(request);
      if (request.resource === JOBS && request.method === 'PATCH') view.learnOfJob(result as StoredJob);
      return result;
    },
  };
}

/** One replica's controller and gate over an API server. Nothing runs until `controller.start()`. */
export function assembleReplica({ own, ...given }: ReplicaDeps): {
  gate: Gate;
  controller: Controller;
  view: View;
  leader: Leader;
} {
  const view = createView(given);
  const api = teaching(given.api, view);
  const leader = createLeader({ ...given, view });
  const base = {
    ...given,
    api,
    view,
    leader,
    nowMs: () => api.nowMs(),
    config: () => own.config(),
    digester: () => own.keys().digester,
    aheadInQueue: (namespace: string, plan: Plan) => aheadInQueue(view, namespace, plan),
    awaitedBy: (namespace: string, node: string) => awaitedBy(view, namespace, node),
    knownBindings: () => view.roleBindings(),
    unseenUntil: (namespace: string) => leader.gaps.unseenUntil(namespace),
  };
  const releases = createHelmReleases(base);
  const readers = { ...base, releases, contexts: createContextReader({ ...base, releases }) };
  const stored = createClusterLedger(api);
  // What is written must rest on every run. Admission writes none, and reads a Job's own run afresh in any case.
  const ledger = createIndexedLedger(stored, view, () => leader.knowsEveryRun());
  const gatherForReview = createGather({ ...readers, ledger: createIndexedLedger(stored, view, () => true) });
  const deps: ControllerDeps = {
    ...readers,
    ledger,
    seen: createSeenJobs(api, given.ownNamespace),
    gather: createGather({ ...readers, ledger }),
    events: createEvents(base),
    waits: createWaits(base),
    withLock: createLocks(),
  };
  const controller = createController(deps);
  return { gate: createClusterGate(deps, controller, gatherForReview, own), controller, view, leader };
}
