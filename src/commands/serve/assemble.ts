import type { Gate } from '../../admission/gate.js';
import { createIndexedLedger } from '../../cluster/cache/indexed-ledger.js';
import { aheadInQueue, awaitedBy } from '../../cluster/cache/order.js';
import { createView, type View } from '../../cluster/cache/view.js';
import type { ApiRequest, KubeApi } from '../../cluster/client/api.js';
import { createEvents } from '../../cluster/client/events.js';
import { JOBS } from '../../cluster/client/resources.js';
import { createHelmStorage } from '../../cluster/deployers/helm-storage.js';
import { createClusterLedger } from '../../cluster/ledger/ledger.js';
import { createSeenJobs } from '../../cluster/ledger/seen.js';
import { createObserver, type ObserverDeps } from '../../cluster/observer.js';
import type { OwnState } from '../../cluster/self/own-state.js';
import { createClusterGate } from '../../controller/cluster-gate.js';
import { createController, type Controller } from '../../controller/controller.js';
import type { ControllerDeps } from '../../controller/deps.js';
import { createLeader, type Leader } from '../../controller/leader.js';
import { createWaits } from '../../controller/waits.js';
import type { StoredJob } from '../../rules/job/job.js';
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
  };
  const reading: Omit<ObserverDeps, 'ledger'> = {
    ...base,
    helmStorage: createHelmStorage(api, base.digester),
    lastGap: (namespace) => leader.gaps.unseenUntil(namespace),
    order: {
      aheadInQueue: (namespace, plan, policies) => aheadInQueue(view, namespace, plan, policies),
      awaitedBy: (namespace, node) => awaitedBy(view, namespace, node),
    },
  };
  const stored = createClusterLedger(api);
  // What is written must rest on every run. Admission writes none, and reads a Job's own run afresh in any case.
  const ledger = createIndexedLedger(stored, view, () => leader.knowsEveryRun());
  const forReviews = createObserver({ ...reading, ledger: createIndexedLedger(stored, view, () => true) });
  const deps: ControllerDeps = {
    ...base,
    ledger,
    seen: createSeenJobs(api, given.ownNamespace),
    observer: createObserver({ ...reading, ledger }),
    events: createEvents(base),
    waits: createWaits(base),
    withLock: createLocks(),
  };
  const controller = createController(deps);
  return { gate: createClusterGate(deps, controller, forReviews, own), controller, view, leader };
}
