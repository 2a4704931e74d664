import { describe, expect, test } from 'vitest';
import { helmRelease, HELMS, IMAGE, WITNESS } from '../fixtures/helm-release.js';
import { conditionOf, eventually, job, succeeded, toYaml, useTestbed } from './testbed/index.js';
import { nothingStuck } from './testbed/migrations.js';

// Eight replacements at once are slow on a busy machine.
const bed = useTestbed({ replicas: 2, values: { webhook: { timeoutSeconds: 30 } } });

const image = (tag) => `example.test/app:${tag}`;
const imagesRun = async (ns) => (await ns.podsEver()).map(({ spec }) => spec.containers[0].image);
const uidOf = async (ns) => (await ns.get('Job', 'migrate')).metadata.uid;
const refusal = (call) =>
  call.then(
    () => expect.unreachable('the request succeeded'),
    (error) => error,
  );
const CANNOT = 'Job migrate must be replaced to change spec.template, but ';

/** The tool failed with Kubernetes' own refusal. Returns jobgate's warning. */
function warningOf({ code, stderr }) {
  expect([code, stderr]).toEqual([1, expect.stringMatching(/is invalid: [^]*field is immutable/)]);
  return /Warning: jobgate: .*/.exec(stderr)?.[0].replaceAll('\\"', '"');
}

describe.concurrent.each(HELMS)('replacement under %s', (helm) => {
  async function start(options, pods?) {
    const ns = await bed.namespace({ pods });
    return { ns, ...helmRelease({ bed, ns, helm }, [WITNESS, job(options)]) };
  }

  test('three images and a return to the first each run at the first try', async () => {
    const { ns, deploy } = await start({ image: IMAGE, spec: { ttlSecondsAfterFinished: 3600 } });
    for (const tag of [1, 2, 3, 3, 1]) {
      await deploy({ tag });
      await ns.complete('migrate');
    }
    expect(await imagesRun(ns)).toEqual([1, 2, 3, 1].map(image));
    await eventually(async () => expect((await ns.list('Pod')).length).toBe(1));
    const replaced = async () => (await ns.events()).filter(({ reason }) => reason === 'Replaced');
    await eventually(async () =>
      expect(await replaced()).toMatchObject(Array(3).fill({ message: 'replaced: spec.template changed' })),
    );
  });

  test('an invalid new Job and a running old one fail the upgrade, and the old Job stays', async () => {
    const { ns, deploy, attempt } = await start(
      { image: IMAGE, container: { name: '{{ .Values.name | default "main" }}' } },
      'run',
    );
    const installed = deploy();
    await ns.finishPods();
    await installed;
    const uid = await uidOf(ns);
    expect(warningOf(await attempt({ name: 'Not_Valid' }))).toMatch(
      new RegExp(`${CANNOT}the new Job would be refused: .*containers\\[0\\].name: Invalid value`),
    );
    expect(await uidOf(ns)).toBe(uid);

    await deploy({ tag: 2 }, { wait: false });
    await ns.running('migrate');
    const running = await uidOf(ns);
    expect(warningOf(await attempt({ tag: 3 }))).toContain(`${CANNOT}it has not finished`);
    expect(await uidOf(ns)).toBe(running);
    await ns.finishPods();
    await ns.complete('migrate');
    ns.setPods('succeed');
    await deploy({ tag: 3 });
    expect(await imagesRun(ns)).toEqual([1, 2, 3].map(image));
  });

  test('a forced upgrade succeeds on a Job past its TTL, and replaces it for a new image', async () => {
    const { ns, deploy } = await start({ image: IMAGE, spec: { ttlSecondsAfterFinished: 0 } });
    const args = helm === 'helm3' ? ['--force'] : ['--force-replace', '--server-side=false'];
    for (const [tag, options] of [[1], [1, { args }], [2, { args }]]) {
      await deploy({ tag }, options);
      await ns.complete('migrate');
    }
    expect(await imagesRun(ns)).toEqual([1, 2].map(image));
  });

  test("past its TTL, a Job is not replaced by someone else's annotation", async () => {
    const { ns, deploy } = await start({ image: IMAGE, spec: { ttlSecondsAfterFinished: 0 } });
    await deploy();
    await eventually(async () => expect(await ns.list('Pod')).toEqual([]));
    const uid = await uidOf(ns);
    succeeded(await ns.kubectl(['annotate', 'job', 'migrate', 'jobgate.dev/version=1']));
    expect(await uidOf(ns)).toBe(uid);
    await deploy({ tag: 2 });
    await ns.complete('migrate');
  });

  test('a rollback skips a migration that has completed, with or without a revision in its name', async () => {
    const ns = await bed.namespace();
    const names = ['migrate', 'schema-{{ .Release.Revision }}', 'report'];
    const { deploy, run } = helmRelease({ bed, ns, helm }, [
      WITNESS,
      ...names.map((name) => job({ name, image: IMAGE })),
    ]);
    const tagsRun = () =>
      Promise.all(
        ['migrate', /^schema-/, 'report'].map(async (name) =>
          (await ns.podsEver(name)).map(({ spec }) => spec.containers[0].image.at(-1)).join(),
        ),
      );
    for (const tag of [1, 2]) {
      await deploy({ tag });
      await nothingStuck(ns);
    }
    await run('rollback', '1');
    await nothingStuck(ns);
    expect(await tagsRun()).toEqual(['1,2', '1,2', '1,2,1']);
    await deploy({ tag: 3 });
    await nothingStuck(ns);
    expect(await tagsRun()).toEqual(['1,2,3', '1,2,3', '1,2,1,3']);
  });

  test('past its TTL, a Job that may not be replaced is not lost to a rerun token', async () => {
    const ns = await bed.namespace();
    const spec = { ttlSecondsAfterFinished: 0 };
    const { deploy } = helmRelease({ bed, ns, helm }, [
      WITNESS,
      job({ annotations: { 'jobgate.dev/replace': 'false' }, spec }),
    ]);
    await deploy();
    await eventually(async () => expect(await ns.list('Pod')).toEqual([]));
    const uid = await uidOf(ns);
    succeeded(await ns.kubectl(['annotate', 'job', 'migrate', 'jobgate.dev/rerun=by-hand']));
    await deploy({ colour: 'red' });
    await nothingStuck(ns);
    const outcome = [(await ns.find('Job', 'migrate'))?.metadata.uid === uid, await ns.podCount()];
    expect(outcome).toBeOneOf([
      [true, 1],
      [false, 2],
    ]);
  });

  test('past its TTL, a Job runs again in the upgrade that changes only its version label or its script', async () => {
    const labels = { 'app.kubernetes.io/version': 'v{{ .Values.tag }}' };
    const container = { envFrom: [{ configMapRef: { name: 'shop-settings' } }] };
    const ns = await bed.namespace();
    const { deploy } = helmRelease({ bed, ns, helm }, [
      { ...WITNESS, data: { script: '{{ .Values.script | default "up" }}' } },
      job({ labels, container, spec: { ttlSecondsAfterFinished: 0 } }),
    ]);
    const changed = { tag: 2, script: 'down' };
    const counts = [];
    for (const values of [{}, { tag: 2 }, changed, changed]) {
      await deploy(values);
      await ns.complete('migrate');
      counts.push(await ns.podCount());
      await eventually(async () => expect(await ns.list('Pod')).toEqual([]));
    }
    expect(counts).toEqual([1, 2, 3, 3]);
  });

  test('past its TTL, a Job whose script changes is left to the upgrade under way, and deleted if none comes', async () => {
    const container = { envFrom: [{ configMapRef: { name: 'shop-settings' } }] };
    const { ns, deploy } = await start({ container, spec: { ttlSecondsAfterFinished: 0 } });
    await deploy();
    await eventually(async () => expect(await ns.list('Pod')).toEqual([]));
    const changedMs = Date.now();
    await ns.patch('ConfigMap', 'shop-settings', { data: { script: 'down' } });
    // Any update has jobgate look at the Job at once.
    await ns.patch('Job', 'migrate', { metadata: { annotations: { note: 'seen' } } });
    await ns.gone('migrate');
    expect(Date.now() - changedMs).toBeGreaterThanOrEqual(10_000);
    await deploy();
    expect(await ns.podCount()).toBe(2);
  });
});

describe.concurrent.each([
  ['client-side', []],
  ['server-side', ['--server-side']],
])('replacement under %s kubectl apply', (_, flags) => {
  async function start(pods?, options = {}) {
    const ns = await bed.namespace({ pods });
    const apply = (tag, more = {}, { args = [], kubeconfig = undefined } = {}) =>
      ns.kubectl(['apply', ...flags, ...args, '-f', '-'], {
        stdin: toYaml(job({ image: image(tag), podLabels: { tag: `v${tag}` }, ...options, ...more })),
        kubeconfig,
      });
    const run = async (tag) => {
      succeeded(await apply(tag));
      return (await ns.complete('migrate')).metadata;
    };
    return { ns, apply, run };
  }

  test('two images and a return to the first each run at the first try', async () => {
    const { ns, run } = await start();
    await run(1);
    expect((await run(2)).labels).toMatchObject({ tag: 'v2', 'job-name': 'migrate' });
    const { uid } = await run(1);
    expect((await run(1)).uid).toBe(uid);
    expect(await imagesRun(ns)).toEqual([1, 2, 1].map(image));
  });

  test('a running Job, an invalid new Job and a caller who may not create Jobs leave the old Job', async () => {
    const { ns, apply } = await start('run');
    succeeded(await apply(1));
    await ns.running('migrate');
    const uid = await uidOf(ns);
    expect(warningOf(await apply(2))).toContain(`${CANNOT}it has not finished. Try again when it has, or delete it`);
    await ns.finishPods();
    await ns.complete('migrate');

    expect(warningOf(await apply(2, { container: { name: 'Not_Valid' } }))).toMatch(
      new RegExp(`${CANNOT}the new Job would be refused: .*containers\\[0\\].name: Invalid value`),
    );
    for (const verb of ['create', 'delete']) {
      const rules = [{ apiGroups: ['batch'], resources: ['jobs'], verbs: ['get', 'patch', verb] }];
      const { as, kubeconfig } = await ns.user(`can-${verb}`, rules);
      expect(warningOf(await apply(2, {}, { kubeconfig }))).toContain(
        `${CANNOT}"${as}" may not both create and delete Jobs in ${ns.name}. Grant both, or have the Job deleted`,
      );
    }
    expect([await uidOf(ns), await ns.podCount()]).toEqual([uid, 1]);
  });

  test('a dry run reports the replacement and changes nothing, and a failed Job is replaced', async () => {
    const { ns, apply, run } = await start('fail');
    succeeded(await apply(1));
    const { metadata } = await ns.failed('migrate');
    expect(await apply(2, {}, { args: ['--dry-run=server'] })).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('jobgate: would be replaced: spec.template changed'),
    });
    expect(await uidOf(ns)).toBe(metadata.uid);
    ns.setPods('succeed');
    await run(2);
    expect(await imagesRun(ns)).toEqual([1, 2].map(image));
  });

  test('past its TTL, a Job runs again once its ConfigMap has changed or its run is forgotten', async () => {
    const container = { envFrom: [{ configMapRef: { name: 'input' } }] };
    const { ns, run } = await start('succeed', { container, spec: { ttlSecondsAfterFinished: 0 } });
    const write = (mode) => ns.apply({ kind: 'ConfigMap', metadata: { name: 'input' }, data: { mode } });
    const forget = async () => ns.delete('JobRun', (await ns.jobRuns())[0].metadata.name);
    const counts = [];
    for (const change of [() => write('a'), () => write('a'), () => write('b'), forget]) {
      await change();
      await run(1);
      await eventually(async () => {
        expect([await ns.list('Pod'), (await ns.jobRuns())[0].spec.outcome]).toEqual([[], 'Complete']);
      });
      counts.push(await ns.podCount());
    }
    expect(counts).toEqual([1, 1, 2, 3]);
  });

  test('with jobgate.dev/replace: "false", Kubernetes refuses the change as usual', async () => {
    const { ns, apply, run } = await start('succeed', { annotations: { 'jobgate.dev/replace': 'false' } });
    const { uid } = await run(1);
    expect((await apply(2)).stderr).toContain('field is immutable');
    expect(await uidOf(ns)).toBe(uid);
  });
});

test.concurrent('a PUT that names the old UID gets a conflict, and succeeds when it is sent again', async () => {
  const ns = await bed.namespace();
  await ns.runJob({ image: image(1) });
  async function put() {
    const live = await ns.get('Job', 'migrate');
    live.spec.template.spec.containers[0].image = image(2);
    return ns.update(live);
  }
  expect((await refusal(put())).status).toBe(409);
  await eventually(put);
  await ns.complete('migrate');
  expect(await imagesRun(ns)).toEqual([1, 2].map(image));
});

describe('50 duplicates at once, over two replicas', () => {
  const inSeries = (onDuplicate) => () => ({
    generateName: 'migrate-',
    annotations: { 'jobgate.dev/on-duplicate': onDuplicate },
  });
  const ofOwnSeries = (index) => ({ generateName: `migrate-${index}-` });

  test.for([
    ['skip', inSeries('skip'), 'Complete', 'AlreadyCompleted'],
    ['reject', inSeries('reject'), 'Failed', 'Duplicate'],
    ['reject, in 50 series', ofOwnSeries, 'Failed', 'Duplicate'],
  ])('%s: one runs, one more when it fails, and none is left waiting', async ([, options, type, reason]) => {
    const ns = await bed.namespace({ pods: 'run' });
    await Promise.all(Array.from({ length: 50 }, (_, index) => ns.createJob(options(index))));
    const poll = (check) => eventually(async () => check(await ns.list('Job')), { intervalMs: 400, timeoutMs: 90_000 });

    for (const [failures, outcome] of ['fail', 'succeed'].entries()) {
      await poll(async (jobs) => {
        const waiting = jobs.filter(({ metadata }) =>
          /^waiting for Job /.test(metadata.annotations['jobgate.dev/reason']),
        );
        expect([waiting.length, await ns.podCount()]).toEqual([49 - failures, 1 + failures]);
      });
      await ns.finishPods(undefined, outcome);
    }
    await poll((jobs) => {
      expect(jobs.filter((one) => conditionOf(one, type)?.reason === reason).length).toBe(48);
      expect(
        jobs.filter(({ metadata, spec }) => metadata.labels['jobgate.dev/held'] || spec.parallelism !== 1),
      ).toEqual([]);
    });
    expect(await ns.podCount()).toBe(2);
  });
});

test('with replace.enabled=false, Kubernetes refuses the change as usual', async () => {
  const ns = await bed.namespace();
  await ns.apply(job());
  const { metadata } = await ns.complete('migrate');
  await bed.jobgate.upgrade({ replace: { enabled: false } });
  const update = job({ image: image(2) });
  await eventually(async () => (await refusal(ns.apply(update, { dryRun: true }))).status === 422);
  // One replica has shown that it follows the change. The other may not have seen it yet.
  await bed.jobgate.stop();
  await bed.jobgate.start();
  expect((await refusal(ns.apply(update))).message).toContain('field is immutable');
  expect(await uidOf(ns)).toBe(metadata.uid);
});
