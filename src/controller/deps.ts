import type { View } from '../cluster/cache/view.js';
import type { KubeApi } from '../cluster/client/api.js';
import type { Events } from '../cluster/client/events.js';
import type { Ledger } from '../cluster/ledger/ledger.js';
import type { SeenJobs } from '../cluster/ledger/seen.js';
import type { Observer } from '../cluster/observer.js';
import type { Config } from '../runtime/config.js';
import type { ReportDecision } from '../runtime/decisions.js';
import type { WithLock } from '../runtime/locks.js';
import type { Logger } from '../runtime/logger.js';
import type { Metrics } from '../runtime/metrics.js';
import type { Leader } from './leader.js';
import type { Waits } from './waits.js';

/** One replica at a time is the leader. Two at once would do no harm, because every write is a compare-and-swap. */
export interface ControllerDeps {
  api: KubeApi;
  ownNamespace: string;
  view: View;
  leader: Leader;
  ledger: Ledger;
  seen: SeenJobs;
  observer: Observer;
  waits: Waits;
  events: Events;
  withLock: WithLock;
  log: Logger;
  metrics: Metrics;
  report: ReportDecision;
  config(): Config;
  nowMs(): number;
}
