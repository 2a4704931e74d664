/** What the server stands on: a cluster, or its own memory. */
import type { Gate } from '../../admission/gate.js';
import { hasStatus, type KubeApi } from '../../cluster/client/api.js';
import type { Watch } from '../../cluster/client/watch.js';
import { createMemoryLedger } from '../../cluster/ledger/memory-ledger.js';
import { followOwnState } from '../../cluster/self/own-state.js';
import { createLocalGate } from '../../controller/local-gate.js';
import { messageOf, UserError } from '../../runtime/errors.js';
import type { Logger } from '../../runtime/logger.js';
import type { Gauges } from '../../runtime/metrics.js';
import { retry } from '../../runtime/retry.js';
import type { Connected } from '../shared/connect.js';
import { assembleReplica, type ReplicaDeps } from './assemble.js';

export interface Backend {
  gate: Gate;
  gauges: Omit<Gauges, 'expiryMs'>;
  whyNotReady(): string | undefined;
  stop(): Promise<void>;
}

type Runtime = Pick<ReplicaDeps, 'log' | 'metrics' | 'report'>;

/** Two watch sessions. A shorter outage is bridged by fresh reads. */
const MAX_STALENESS_MS = 45_000;
const RETRY_MS = 1000;

export function localBackend({ log }: Runtime): Backend {
  log.warn('no cluster: the mode is enforce, runs are kept in memory, and a duplicate is always rejected');
  return {
    gate: createLocalGate({ ledger: createMemoryLedger(), log, nowMs: Date.now }),
    gauges: {
      heldJobs: () => 0,
      oldestHoldSeconds: () => 0,
      gatedPods: () => 0,
      oldestGateSeconds: () => 0,
      ledgerRuns: () => 0,
      isLeader: () => 1,
      stalenessMs: () => ({}),
    },
    whyNotReady: () => undefined,
    stop: () => Promise.resolve(),
  };
}

/** An API server that is away is waited for. One that refuses will go on refusing. */
async function awaitOwnState(api: KubeApi, namespace: string, log: Logger): ReturnType<typeof followOwnState> {
  function pauseMs(error: unknown): number | undefined {
    if (error instanceof UserError || hasStatus(error, 401, 403)) return undefined;
    log.warn({ cause: messageOf(error) }, 'waiting for the API server');
    return RETRY_MS;
  }
  try {
    return await retry({ attempts: Infinity, pauseMs }, () => followOwnState({ api, log, namespace }));
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(
      `the API server refused: ${messageOf(error)}. Run as the chart's ServiceAccount, with its --namespace`,
    );
  }
}

export async function clusterBackend(
  runtime: Runtime,
  { api, namespace }: Connected,
  identity: string,
): Promise<Backend> {
  const own = await awaitOwnState(api, namespace, runtime.log);
  const { gate, controller, view, leader } = assembleReplica({
    ...runtime,
    api: own.api,
    own,
    ownNamespace: namespace,
    identity,
  });
  const startedAtMs = Date.now();
  controller.start();
  const stalenessOf = (watch: Watch): number => Math.min(watch.stalenessMs(), Date.now() - startedAtMs);
  const oldestHoldMs = (): number =>
    [...view.jobs.held()].reduce((most, job) => Math.max(most, job.paused ? 0 : api.nowMs() - job.createdMs), 0);
  return {
    gate,
    gauges: {
      heldJobs: () => [...view.jobs.held()].length,
      oldestHoldSeconds: () => oldestHoldMs() / 1000,
      gatedPods: () => view.pods.allGated().length,
      oldestGateSeconds: () =>
        view.pods.allGated().reduce((most, pod) => Math.max(most, api.nowMs() - pod.createdMs), 0) / 1000,
      ledgerRuns: () => view.runs.namespaces().reduce((sum, name) => sum + view.runs.countIn(name), 0),
      isLeader: () => Number(leader.isLeading()),
      stalenessMs: () =>
        Object.fromEntries(Object.entries(view.watches).map(([name, watch]) => [name, stalenessOf(watch)])),
    },
    whyNotReady() {
      const needed = ['namespaces', 'jobpolicies', 'clusterjobpolicies', 'jobruns', 'jobs'] as const;
      const stale = needed.filter((name) => (view.watches[name]?.stalenessMs() ?? Infinity) > MAX_STALENESS_MS);
      return stale.length > 0 ? `cannot watch ${stale.join(', ')}` : undefined;
    },
    async stop() {
      own.stop();
      await controller.stop();
    },
  };
}
