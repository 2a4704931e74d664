import { Counter, Gauge, Histogram, Registry } from 'prom-client';

/** Read at each scrape. */
export interface Gauges {
  heldJobs: () => number;
  oldestHoldSeconds: () => number;
  gatedPods: () => number;
  oldestGateSeconds: () => number;
  ledgerRuns: () => number;
  isLeader: () => number;
  stalenessMs: () => Record<string, number>;
  expiryMs: () => Record<string, number>;
}

/** Every label takes its values from a fixed set in the code, never from a Job. */
export interface Metrics {
  registry: Registry;
  verdicts: Counter<'mode' | 'verdict' | 'reason'>;
  skips: Counter<'mode' | 'ground'>;
  savedSeconds: Counter<'mode'>;
  admissionSeconds: Histogram<'route'>;
  admissionErrors: Counter<'route'>;
  runsRecorded: Counter<'outcome'>;
  uncheckedJobs: Counter;
  reconcileErrors: Counter;
  stuckJobs: Gauge;
  watch(gauges: Gauges): void;
}

const LATENCY_BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];

export function createMetrics(): Metrics {
  const registry = new Registry();
  const registers = [registry];
  const counter = <L extends string>(name: string, help: string, ...labelNames: L[]): Counter<L> =>
    new Counter({ name, help, labelNames, registers });
  function gauge(name: string, help: string, read: () => number): void {
    const metric: Gauge = new Gauge({ name, help, registers, collect: () => metric.set(read()) });
  }
  function secondsBy(label: string, name: string, help: string, readMs: () => Record<string, number>): void {
    const collect = (): void => Object.entries(readMs()).forEach(([key, ms]) => metric.labels(key).set(ms / 1000));
    const metric = new Gauge({ name, help, registers, labelNames: [label], collect });
  }

  gauge('process_resident_memory_bytes', 'Resident memory.', () => process.memoryUsage.rss());
  new Counter({
    name: 'process_cpu_seconds_total',
    help: 'User and system CPU time.',
    registers,
    collect() {
      const { user, system } = process.cpuUsage();
      this.reset();
      this.inc((user + system) / 1e6);
    },
  });

  return {
    registry,
    verdicts: counter(
      'jobgate_verdicts_total',
      'Verdicts on Jobs. In audit mode, those that enforce would give.',
      'mode',
      'verdict',
      'reason',
    ),
    skips: counter('jobgate_skips_total', 'Skips. In audit mode, those that enforce would make.', 'mode', 'ground'),
    savedSeconds: counter(
      'jobgate_saved_seconds_total',
      'For each duplicate that was stopped, or would have been, how long the run had taken that it matched.',
      'mode',
    ),
    admissionSeconds: new Histogram({
      name: 'jobgate_admission_duration_seconds',
      help: 'Time to answer an admission review.',
      labelNames: ['route'],
      buckets: LATENCY_BUCKETS,
      registers,
    }),
    admissionErrors: counter('jobgate_admission_errors_total', 'Reviews left to the failure policy.', 'route'),
    runsRecorded: counter('jobgate_runs_recorded_total', 'Starts and outcomes written to JobRuns.', 'outcome'),
    uncheckedJobs: counter(
      'jobgate_unchecked_jobs_total',
      'Jobs that ran although jobgate would have held or stopped them.',
    ),
    reconcileErrors: counter('jobgate_reconcile_errors_total', 'Controller steps that failed and will be retried.'),
    stuckJobs: new Gauge({
      name: 'jobgate_stuck_jobs',
      help: 'Jobs whose pods cannot start. Only the leader counts them.',
      registers,
    }),
    watch({ heldJobs, oldestHoldSeconds, gatedPods, oldestGateSeconds, ledgerRuns, isLeader, stalenessMs, expiryMs }) {
      gauge('jobgate_held_jobs', 'Jobs that are held.', heldJobs);
      gauge('jobgate_oldest_hold_seconds', 'Age of the oldest held Job that is not suspended.', oldestHoldSeconds);
      gauge('jobgate_gated_pods', 'Pods that wait behind the scheduling gate.', gatedPods);
      gauge('jobgate_oldest_gated_pod_seconds', 'Age of the oldest gated pod.', oldestGateSeconds);
      gauge('jobgate_ledger_runs', 'JobRuns that are stored.', ledgerRuns);
      gauge('jobgate_on_duty', "1 on the replica that does the controller's work.", isLeader);
      const staleness = 'Time since a watch last heard from the API server.';
      secondsBy('resource', 'jobgate_watch_staleness_seconds', staleness, stalenessMs);
      secondsBy('certificate', 'jobgate_certificate_expiry_timestamp_seconds', 'When a certificate expires.', expiryMs);
    },
  };
}
