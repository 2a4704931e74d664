import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { eventually, job, JOBGATE_NAMESPACE, REPOSITORY, useTestbed } from './testbed/index.js';
import { startPrometheus } from './testbed/prometheus.js';

const bed = useTestbed();

const read = (path) => readFileSync(join(REPOSITORY, path), 'utf8');
const namesIn = (text) => [...new Set(text.match(/\b(?:jobgate|process)_[a-z_]+/g))].sort();
const scrape = () => bed.jobgate.replicas[0].metrics();

async function samples() {
  return [...(await scrape()).matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = '', value]) => ({
    name,
    labels: Object.fromEntries([...labels.matchAll(/(\w+)="(.*?)"/g)].map(([, key, text]) => [key, text])),
    value: Number(value),
  }));
}

/** The values of one metric, by its label values joined with spaces. */
async function valuesOf(metric) {
  const found = (await samples()).filter(({ name }) => name === metric);
  return Object.fromEntries(found.map(({ labels, value }) => [Object.values(labels).join(' '), value]));
}
const valueOf = async (metric) => (await valuesOf(metric))[''];

const monitor = () => startPrometheus(bed.workspace, bed.jobgate.replicas[0].metricsPort);
let prometheus;
beforeAll(async () => void (prometheus = await monitor()));

test('a replica that has just started raises no alert', async () => {
  const names = read('charts/jobgate/files/alerts.yaml').match(/(?<=- alert: )\w+/g);
  await expect.poll(prometheus.alerts).toEqual(Object.fromEntries(names.map((name) => [name, 'inactive'])));
});

test('verdicts and runs are counted, and dry runs are not', async () => {
  const ns = await bed.namespace();
  expect(await valuesOf('jobgate_verdicts_total')).toEqual({});
  await ns.runJob();
  // A first run costs the API server one call.
  expect((await valuesOf('jobgate_admission_duration_seconds_count')).validate ?? 0).toBe(0);
  await ns.deleteJob('migrate');
  await eventually(() => expect(ns.createJob({}, { dryRun: true })).rejects.toThrow('rejected: duplicate'));
  await expect(ns.createJob()).rejects.toThrow('rejected: duplicate');
  await ns.runJob({ annotations: { 'jobgate.dev/on-duplicate': 'skip' } });

  await expect
    .poll(() => valuesOf('jobgate_verdicts_total'))
    .toEqual({
      'enforce run Admitted': 1,
      'enforce reject Duplicate': 1,
      'enforce hold Held': 1,
      'enforce skip Duplicate': 1,
    });
  expect(await valuesOf('jobgate_runs_recorded_total')).toMatchObject({ Complete: 1 });
  expect(await valueOf('jobgate_ledger_runs')).toBe(1);
  expect((await valuesOf('jobgate_admission_duration_seconds_count')).mutate).toBeGreaterThanOrEqual(3);
  expect(await valuesOf('jobgate_admission_errors_total')).toMatchObject({ mutate: 0, validate: 0 });
  expect(await scrape()).not.toMatch(new RegExp(`${ns.name}|migrate`));
});

test('each Job of a burst is counted and told once, and so is one that is left alone', async () => {
  const ns = await bed.namespace();
  const manifest = job({ generateName: 'task-', annotations: { 'jobgate.dev/run': 'always' } });
  for (let sent = 0; sent < 6; sent++) await ns.create(manifest);
  await ns.createJob({ labels: { 'kueue.x-k8s.io/queue-name': 'batch' } });

  const counted = { 'enforce run Always': 6, 'enforce ignore Untouched': 1 };
  await expect.poll(() => valuesOf('jobgate_verdicts_total')).toMatchObject(counted);
  await expect.poll(async () => (await ns.events()).filter(({ reason }) => reason === 'Admitted').length).toBe(6);
});

test('a hold shows, and ages, until it ends', async () => {
  const ns = await bed.namespace();
  await ns.createJob({ annotations: { 'jobgate.dev/wait-for': 'job/database' } });
  await expect.poll(() => valueOf('jobgate_held_jobs')).toBe(1);
  await expect.poll(() => valueOf('jobgate_oldest_hold_seconds')).toBeGreaterThan(1);

  await ns.runJob({ name: 'database', image: 'database:1' });
  await ns.complete('migrate');
  await expect.poll(() => valueOf('jobgate_held_jobs')).toBe(0);
  expect(await valueOf('jobgate_oldest_hold_seconds')).toBe(0);
});

test('each duplicate that gets past the webhook is counted, and raises an alert', async () => {
  const ns = await bed.namespace();
  await ns.runJob();
  expect(await valueOf('jobgate_unchecked_jobs_total')).toBe(0);
  await bed.jobgate.stop();
  await Promise.all([1, 2, 3].map(() => ns.runJob({ generateName: 'again-' })));
  await expect.poll(prometheus.alerts).toMatchObject({ JobgateDown: 'pending', JobgateBypassed: 'inactive' });
  await bed.jobgate.start();
  await expect.poll(() => valueOf('jobgate_unchecked_jobs_total')).toBe(3);
  await ns.runJob({ name: 'next', image: 'next:1' });
  expect(await valueOf('jobgate_unchecked_jobs_total')).toBe(3);

  // A new pod counts such a Job as it starts, so Prometheus never sees that counter at 0.
  for (const { alerts } of [prometheus, await monitor()])
    await expect.poll(alerts).toMatchObject({ JobgateDown: 'inactive', JobgateBypassed: 'firing' });
});

test('an alert is raised while there is no leader', async () => {
  const hold = (holderIdentity) =>
    bed.api.patch(
      'Lease',
      'jobgate',
      { spec: { holderIdentity, renewTime: '2999-01-01T00:00:00.000000Z' } },
      { namespace: JOBGATE_NAMESPACE },
    );
  await hold('elsewhere');
  await expect.poll(prometheus.alerts).toMatchObject({ JobgateNoReplicaOnDuty: 'pending' });
  await hold(null);
  await expect.poll(prometheus.alerts).toMatchObject({ JobgateNoReplicaOnDuty: 'inactive' });
  expect(await valueOf('jobgate_on_duty')).toBe(1);
});

test('a healthy replica is far from the alerts on watches and certificates', async () => {
  const staleness = await valuesOf('jobgate_watch_staleness_seconds');
  expect(Object.keys(staleness)).toEqual(expect.arrayContaining(['jobs', 'jobruns', 'jobpolicies', 'namespaces']));
  expect(Math.max(...Object.values(staleness))).toBeLessThan(45);

  const { serving, ca } = await valuesOf('jobgate_certificate_expiry_timestamp_seconds');
  const hoursLeft = (serving - Date.now() / 1000) / 3600;
  expect(hoursLeft).toBeGreaterThan(12);
  expect(hoursLeft).toBeLessThanOrEqual(24);
  expect(ca).toBeGreaterThan(serving);
});

test('the manual lists exactly the metrics that are served', async () => {
  const served = [...(await scrape()).matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
  expect(namesIn(read('docs/operations.md'))).toEqual(served.sort());
});

test.for(['alerts.yaml', 'dashboard.json'])('%s uses only metrics and labels that are served', async (file) => {
  const served = await samples();
  const queries = read(`charts/jobgate/files/${file}`).match(/\bexpr"?: .*/g);
  for (const query of queries) {
    const grouped = [...query.matchAll(/\bby \((.*?)\)/g)].flatMap(([, labels]) => labels.split(', '));
    expect(namesIn(query), query).not.toEqual([]);
    for (const metric of namesIn(query)) {
      const sample = served.find(({ name }) => name === metric);
      expect(sample, query).toBeDefined();
      expect(Object.keys(sample.labels), query).toEqual(expect.arrayContaining(grouped));
    }
  }
});

test('every query of the dashboard has data', async () => {
  const { panels } = JSON.parse(read('charts/jobgate/files/dashboard.json'));
  const queries = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr.replaceAll('$__rate_interval', '5m')));
  expect(queries).not.toEqual([]);
  for (const query of queries) await expect.poll(() => prometheus.query(query), { message: query }).not.toEqual([]);
});
