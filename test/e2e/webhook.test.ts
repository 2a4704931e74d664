import { expect, test } from 'vitest';
import { eventually, job, succeeded, toYaml, useTestbed, warningsOf } from './testbed/index.js';

const bed = useTestbed({ replicas: 2 });

const refusal = (call) =>
  call.then(
    () => expect.unreachable('the Job was admitted'),
    (error) => error,
  );
const configMap = (name) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { run: 'up' } });
const outcomes = async (ns) => (await ns.jobRuns()).map(({ spec }) => spec.outcome).sort();

function migration(options = {}) {
  const manifest = job(options);
  manifest.metadata.labels = { team: 'data' };
  manifest.spec.template.metadata = { labels: { app: 'shop' } };
  manifest.spec.ttlSecondsAfterFinished = 3600;
  return manifest;
}

test.concurrent('a first Job is patched and runs, and its duplicates are rejected', async () => {
  const ns = await bed.namespace();
  const created = await ns.create(migration());
  expect(created.metadata.labels).toEqual({
    team: 'data',
    app: 'shop',
    'jobgate.dev/version-hash': expect.stringMatching(/^[0-9a-f]{40}$/),
  });
  expect(created.metadata.annotations).toMatchObject({
    'argocd.argoproj.io/hook': 'PostSync',
    'argocd.argoproj.io/hook-delete-policy': 'BeforeHookCreation',
  });
  expect(created.spec.ttlSecondsAfterFinished).toBeUndefined();
  expect(created.spec.parallelism).toBe(1);
  const { status } = await ns.complete('migrate');

  const other = await refusal(ns.create(migration({ name: 'other' })));
  const [run] = await ns.jobRuns();
  expect(other.status).toBe(403);
  expect(other.message).toContain(
    `rejected: duplicate of the run of Job migrate that completed at ${status.completionTime} (JobRun ${run.metadata.name}). ` +
      'A new value of the annotation jobgate.dev/rerun asks for one more run, and jobgate.dev/on-duplicate: skip completes a duplicate without an error. ' +
      `To run it again: kubectl delete jobrun ${run.metadata.name} -n ${ns.name}`,
  );
  expect((await refusal(ns.create(migration()))).status).toBe(409);
  await ns.deleteJob('migrate');
  expect((await refusal(ns.create(migration()))).status).toBe(403);

  expect(await ns.podCount('migrate')).toBe(1);
  expect(await ns.podCount('other')).toBe(0);
  expect((await ns.jobRuns())[0].spec.duplicates.stopped).toBe(2);
  expect(succeeded(await ns.kubectl(['get', 'jobruns']))).toMatch(
    /SERIES +VERSION +OUTCOME.*\n.* migrate +\S+ +Complete /,
  );
});

test.concurrent('a new image runs, and the old one stays rejected', async () => {
  const ns = await bed.namespace();
  for (const image of ['app:1', 'app:2']) {
    await ns.runJob({ image });
    await ns.deleteJob('migrate');
  }
  expect((await refusal(ns.createJob({ image: 'app:1' }))).status).toBe(403);
  expect(await ns.podCount('migrate')).toBe(2);
});

test.concurrent('a failed run, and one deleted midway, can be retried', async () => {
  const ns = await bed.namespace({ pods: 'fail' });
  await ns.createJob();
  await ns.failed('migrate');
  await ns.deleteJob('migrate');
  expect(await outcomes(ns)).toEqual(['Failed']);

  ns.setPods('run');
  await ns.createJob();
  await eventually(async () => (await ns.podCount('migrate')) === 2);
  await ns.deleteJob('migrate');
  await eventually(async () => expect(await outcomes(ns)).toEqual(['Abandoned']));

  ns.setPods('succeed');
  await ns.runJob();
  expect(await ns.podCount('migrate')).toBe(3);
});

test.concurrent('deleting the JobRun lets the Job run again, even if the old Job is deleted afterwards', async () => {
  const ns = await bed.namespace();
  await ns.runJob();
  await eventually(async () => expect(await outcomes(ns)).toEqual(['Complete']));
  succeeded(await ns.kubectl(['delete', 'jobruns', '--all']));
  await ns.deleteJob('migrate');
  expect(await outcomes(ns)).toEqual([]);
  await ns.runJob();
  expect(await ns.podCount('migrate')).toBe(2);
});

test.concurrent('a dry run records nothing', async () => {
  const ns = await bed.namespace();
  await ns.create(job({ name: 'trial' }), { dryRun: true });
  await ns.runJob();
  expect((await refusal(ns.create(job({ name: 'trial' }), { dryRun: true }))).status).toBe(403);
  expect((await ns.jobRuns()).map(({ spec }) => [spec.series, spec.duplicates.stopped])).toEqual([['migrate', 0]]);
});

test.concurrent.for([[[]], [['--server-side']]])('apply %j does not bring the TTL back', async ([flags]) => {
  const ns = await bed.namespace();
  const apply = async () => succeeded(await ns.kubectl(['apply', ...flags, '-f', '-'], { stdin: toYaml(migration()) }));
  await apply();
  const { metadata } = await ns.complete('migrate');
  await apply();
  const after = await ns.get('Job', 'migrate');
  expect(after.metadata.uid).toBe(metadata.uid);
  expect(after.spec.ttlSecondsAfterFinished).toBeUndefined();
  expect(await ns.podCount('migrate')).toBe(1);
});

test.concurrent('a Job without labels can still be selected by job-name', async () => {
  const ns = await bed.namespace();
  const bare = (metadata, image) => {
    const { spec, ...rest } = job({ image });
    return { ...rest, metadata, spec: { ...spec, template: { spec: spec.template.spec } } };
  };
  for (const manifest of [bare({ name: 'fixed' }, 'app:1'), bare({ generateName: 'made-' }, 'app:2')]) {
    const { name, uid } = (await ns.create(manifest)).metadata;
    await ns.complete(name);
    expect((await ns.get('Job', name)).metadata.labels).toMatchObject({ 'job-name': name, 'controller-uid': uid });
  }
});

test.concurrent('a bad setting is refused, and an unknown one gets a warning', async () => {
  const ns = await bed.namespace();
  const bad = await refusal(ns.createJob({ annotations: { 'jobgate.dev/run': 'twice' } }));
  expect(bad.message).toContain(
    'jobgate.dev/run: "twice" is not valid. Use one of once, on-change, on-deploy, once-ever, always, never',
  );
  const created = await ns.createJob({ annotations: { 'jobgate.dev/serie': 'db' } });
  expect(warningsOf(created)).toEqual([
    'jobgate: unknown annotation jobgate.dev/serie. Did you mean jobgate.dev/series?',
  ]);
});

test.concurrent('Jobs of CronJobs, ignored Jobs and Jobs in unlabelled namespaces are untouched', async () => {
  const [ns, unlabelled] = await Promise.all([bed.namespace(), bed.namespace({ mode: null })]);
  const { spec } = migration();
  await ns.create({
    apiVersion: 'batch/v1',
    kind: 'CronJob',
    metadata: { name: 'nightly' },
    spec: { schedule: '0 0 29 2 *', jobTemplate: { spec } },
  });
  const ignored = (name) => ({ ...migration(), metadata: { name, labels: { 'jobgate.dev/ignore': 'true' } } });
  const senders = [
    [ns, 'cron', (name) => ns.kubectl(['create', 'job', name, '--from=cronjob/nightly']).then(succeeded)],
    [ns, 'ignored', (name) => ns.create(ignored(name))],
    [unlabelled, 'plain', (name) => unlabelled.create(migration({ name }))],
  ];
  await Promise.all(
    senders.map(async ([where, prefix, send]) => {
      for (const name of [`${prefix}-1`, `${prefix}-2`]) {
        await send(name);
        const finished = await where.complete(name);
        expect(JSON.stringify([finished.metadata.labels, finished.metadata.annotations])).not.toMatch(
          /jobgate.dev\/(?!ignore)|argocd/,
        );
        expect(finished.spec.ttlSecondsAfterFinished).toBe(3600);
        expect(await where.podCount(name)).toBe(1);
      }
    }),
  );
  expect([await ns.jobRuns(), await unlabelled.jobRuns()]).toEqual([[], []]);
});

test.concurrent.for([
  ['its input changes', (ns) => ns.patch('ConfigMap', 'script', { data: { run: 'down' } })],
  ['what it is bound to is replaced', (ns) => ns.delete('ConfigMap', 'data').then(() => ns.create(configMap('data')))],
])('a Job that ran before its namespace opted in is rejected until %s', async ([, change]) => {
  const ns = await bed.namespace({ mode: null });
  for (const name of ['script', 'data']) await ns.create(configMap(name));
  const options = {
    annotations: { 'jobgate.dev/bound-to': 'configmap/data' },
    container: { envFrom: [{ configMapRef: { name: 'script' } }] },
  };
  const { status } = await ns.runJob(options);
  await ns.setMode('enforce');
  const again = { ...options, name: 'again' };
  await eventually(() => expect(ns.createJob(again, { dryRun: true })).rejects.toThrow('rejected: duplicate'));
  expect((await ns.jobRuns()).map(({ spec }) => spec.context)).toEqual([undefined]);

  await eventually(() => Date.now() >= Date.parse(status.startTime) + 1000);
  await change(ns);
  await ns.runJob(again);
  expect(await ns.podCount()).toBe(2);
});

test('a duplicate is rejected after jobgate is killed, as is one of a Job that ran meanwhile', async () => {
  const ns = await bed.namespace();
  await ns.runJob();
  await ns.deleteJob('migrate');
  await bed.jobgate.kill();
  await ns.runJob({ name: 'unseen', image: 'app:unseen' });
  await bed.jobgate.start();

  expect((await refusal(ns.createJob())).status).toBe(403);
  await eventually(async () => expect(await outcomes(ns)).toEqual(['Complete', 'Complete']));
  // Admission answers from memory, so each replica must have seen the new record.
  await eventually(async () => {
    const stored = `jobgate_ledger_runs ${(await bed.api.list('JobRun')).length}\n`;
    for (const replica of bed.jobgate.replicas) expect(await replica.metrics()).toContain(stored);
  });
  expect((await refusal(ns.createJob({ name: 'again', image: 'app:unseen' }))).status).toBe(403);
  expect(await ns.podCount('migrate')).toBe(1);
});
