/** Particular ways in which jobgate could be worse than no jobgate. */
import { describe, expect, test } from 'vitest';
import {
  eventually,
  isOldestKubernetes,
  job,
  succeeded,
  toYaml,
  useTestbed,
  type Json,
  type Namespace,
} from './testbed/index.js';
import {
  answerOf,
  apply,
  applyAs,
  applyForce,
  create,
  finish,
  helmUpgrade,
  OK,
  patch,
  put,
  quota,
} from './twins/steps.js';
import { createTwins } from './twins/twins.js';

// On a loaded machine, a webhook that timed out would look like a difference.
const bed = useTestbed({ values: { webhook: { timeoutSeconds: 30 } } });

const image = (version: number) => `example.test/app:${version}.0`;
const expiring = (options: Json = {}) => job({ ...options, spec: { ttlSecondsAfterFinished: 1, ...options.spec } });
const succeed = finish('succeed', 'migrate');
const jobNames = async (ns: Namespace) => (await ns.list('Job')).map(({ metadata }) => metadata.name);

describe.concurrent('a running Job', () => {
  test('is replaced by kubectl apply --force', async () => {
    const twins = await createTwins(bed);
    expect(await twins.play(apply(job()), applyForce(job({ image: image(2) })))).toMatchObject({ code: OK });
    expect(await twins.gated.podCount()).toBe(2);
  });

  test("refuses a new image with Kubernetes' own 422, and a warning", async () => {
    const ns = await bed.namespace({ pods: 'run' });
    await ns.apply(job());
    await expect(ns.apply(job({ image: image(2) }))).rejects.toMatchObject({
      status: 422,
      message: expect.stringContaining('field is immutable'),
      warnings: [expect.stringContaining('not finished')],
    });
  });

  test('takes the same manifest from a second field manager, TTL and all', async () => {
    const twins = await createTwins(bed);
    expect(await twins.play(applyAs('first', expiring()), applyAs('second', expiring()))).toMatchObject({ code: OK });
  });

  test("gets its template's labels when it loses its last own one", async () => {
    const twins = await createTwins(bed);
    await twins.play(
      create(job({ labels: { team: 'a' } })),
      patch('migrate', { metadata: { labels: { team: null } } }),
    );
    expect((await twins.gated.get('Job', 'migrate')).metadata.labels['job-name']).toBe('migrate');
  });

  test('refuses a PUT of its manifest, which lacks the selector', async () => {
    const twins = await createTwins(bed);
    expect(await twins.play(create(job()), put(job()))).toMatchObject({ code: 422 });
  });

  test('refuses a PUT with a stale resourceVersion and no UID', async () => {
    const twins = await createTwins(bed);
    await twins.play(create(job()));
    async function send(ns: Namespace) {
      const { metadata, ...stale } = await ns.get('Job', 'migrate');
      await ns.patch('Job', 'migrate', { metadata: { annotations: { note: 'newer' } } });
      return answerOf(ns.update({ ...stale, metadata: { ...metadata, uid: undefined } }));
    }
    expect(await twins.play({ text: 'a stale PUT', names: ['migrate'], send })).toMatchObject({ code: 409 });
  });
});

describe.concurrent('a PUT of a manifest', () => {
  test('replaces a completed Job, even if it names no resourceVersion', async () => {
    const twins = await createTwins(bed);
    expect(await twins.play(create(job()), succeed, put(job({ image: image(2) })))).toMatchObject({ code: OK });
    expect(await twins.gated.podCount()).toBe(2);
  });

  test.for([
    ['adds', job, expiring, 1],
    ['drops', () => job({ spec: { ttlSecondsAfterFinished: 3600 } }), job, undefined],
  ] as const)('gives the replacement its own TTL, where it %s one', async ([, first, second, ttlSeconds]) => {
    const twins = await createTwins(bed);
    await twins.play(create(first()), succeed, put(second({ image: image(2) })));
    const { annotations } = (await twins.gated.get('Job', 'migrate')).metadata;
    expect(JSON.parse(annotations['jobgate.dev/stamp']).ttlSeconds).toBe(ttlSeconds);
    await twins.play(succeed);
    expect(await twins.gated.list('Pod')).toHaveLength(ttlSeconds ? 0 : 1);
  });

  test('replaces nothing if its resourceVersion is stale', async () => {
    const ns = await bed.namespace();
    const { uid, resourceVersion } = (await ns.create(job())).metadata;
    await ns.complete('migrate');
    const stale = { ...job({ image: image(2) }), metadata: { name: 'migrate', resourceVersion } };
    expect(await answerOf(ns.update(stale))).toMatchObject({ code: 409 });
    expect((await ns.get('Job', 'migrate')).metadata.uid).toBe(uid);
  });

  test('does not pass for a new try of a failed Job', async () => {
    const twins = await createTwins(bed);
    expect(await twins.play(create(job()), finish('fail', 'migrate'), put(job()))).toMatchObject({ code: 422 });
  });
});

describe.concurrent('a Job that is kept past its TTL', () => {
  test('leaves its ServiceAccount out of its replacement', async () => {
    const twins = await createTwins(bed);
    for (const ns of [twins.gated, twins.plain]) await ns.create({ kind: 'ServiceAccount', metadata: { name: 'old' } });
    const first = expiring({ pod: { serviceAccountName: 'old' } });
    await twins.play(apply(first), succeed, apply(expiring({ image: image(2) })));
    expect((await twins.gated.podsEver()).map(({ spec }) => spec.serviceAccountName)).toEqual(['old', 'default']);
  });

  test('gives way to a new image with a podFailurePolicy', async () => {
    const twins = await createTwins(bed);
    const podFailurePolicy = { rules: [{ action: 'FailJob', onExitCodes: { operator: 'In', values: [42] } }] };
    const second = expiring({ image: image(2), spec: { podFailurePolicy } });
    expect(await twins.play(apply(expiring()), succeed, apply(second))).toMatchObject({ code: OK });
    expect(await twins.gated.podCount()).toBe(2);
  });

  test.for([
    ['a create', create],
    ['a server-side apply by another field manager', (manifest: Json) => applyAs('other', manifest)],
  ] as const)('gives its name to %s', async ([, send]) => {
    const twins = await createTwins(bed);
    const result = await twins.play(create(expiring()), succeed, send(expiring({ image: image(2) })));
    expect(result).toMatchObject({ code: OK });
    expect(await twins.gated.podCount()).toBe(2);
  });

  test('does not run again when a passer-by scales it', async () => {
    const twins = await createTwins(bed);
    const scale = patch('migrate', { spec: { completions: 3, parallelism: 3 } });
    expect(await twins.play(apply(expiring()), succeed, scale)).toMatchObject({ code: 422 });
    expect(await twins.gated.podCount()).toBe(1);
  });

  test('uses up no quota', async () => {
    const twins = await createTwins(bed);
    await twins.play(quota(3));
    for (const version of [1, 2, 3, 4, 5]) {
      const name = `job-${version}`;
      const manifest = job({ name, image: image(version), spec: { ttlSecondsAfterFinished: 0 } });
      await twins.play(create(manifest), finish('succeed', name));
    }
    expect(await twins.gated.podCount()).toBe(5);
  });
});

describe.concurrent('a Job runs', () => {
  test('untouched, if it has an owner that does not control it', async () => {
    const ns = await bed.namespace();
    const { metadata: owner } = await ns.create({ kind: 'ConfigMap', metadata: { name: 'owner' } });
    for (const name of ['first', 'second']) {
      const manifest = job({ name, labels: { team: 'a' }, spec: { ttlSecondsAfterFinished: 3600 } });
      manifest.metadata.ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: owner.name, uid: owner.uid }];
      await ns.create(manifest);
      const { metadata, spec } = await ns.complete(name);
      expect(spec.ttlSecondsAfterFinished).toBe(3600);
      expect({ ...metadata.labels, ...metadata.annotations }).toEqual({ team: 'a' });
    }
    expect(await ns.podCount()).toBe(2);
  });

  // Kubernetes 1.30 drops the field.
  test.skipIf(isOldestKubernetes())('in full, after a like one ended early by its successPolicy', async () => {
    const twins = await createTwins(bed);
    const spec = { completionMode: 'Indexed', completions: 6 };
    const early = job({ name: 'early', spec: { ...spec, successPolicy: { rules: [{ succeededCount: 1 }] } } });
    await twins.play(create(early), finish('succeed', 'early'));
    await twins.play(create(job({ spec: { ...spec, parallelism: 6 } })));
    expect(await twins.gated.podCount('migrate')).toBe(6);
  });

  test('in full, after a like one was scaled down', async () => {
    const ns = await bed.namespace({ pods: (pod) => (pod.metadata.name.startsWith('cut-') ? 'run' : 'succeed') });
    const spec = { completionMode: 'Indexed', completions: 3, parallelism: 3 };
    await ns.createJob({ name: 'cut', spec });
    await eventually(async () => expect(await ns.podCount('cut')).toBe(3));
    await ns.patch('Job', 'cut', { spec: { completions: 1, parallelism: 1 } });
    await eventually(async () => expect((await ns.list('Pod')).length).toBe(1));
    await ns.finishPods('cut');
    await ns.complete('cut');
    await ns.runJob({ spec });
    expect(await ns.podCount('migrate')).toBe(3);
  });

  test.for([
    ['suspended', { suspend: true }, { suspend: false }],
    ['scaled to 0', { completions: 1, parallelism: 0 }, { parallelism: 1 }],
  ] as const)('after being %s, with the labels that Kubernetes gives it all along', async ([, spec, start]) => {
    const twins = await createTwins(bed);
    await twins.play(create(job({ spec })), patch('migrate', { spec: start }));
    expect(await twins.gated.podCount()).toBe(1);
  });

  test('with annotations that leave no room for marks', async () => {
    const twins = await createTwins(bed);
    const result = await twins.play(create(job({ annotations: { big: 'x'.repeat(262_100) } })));
    expect(result).toMatchObject({ code: OK });
    await twins.play(succeed);
    expect(await twins.gated.podCount()).toBe(1);
  });

  test('at the size that it was scaled to while held', async () => {
    const ns = await bed.namespace();
    const spec = { completionMode: 'Indexed', completions: 2, parallelism: 2 };
    await ns.createJob({ annotations: { 'jobgate.dev/wait-for': 'job/first' }, spec });
    await ns.patch('Job', 'migrate', { spec: { completions: 4, parallelism: 4 } });
    expect(await ns.podCount()).toBe(0);
    await ns.runJob({ name: 'first', image: 'example.test/first:1' });
    expect((await ns.complete('migrate')).spec).toMatchObject({ completions: 4, parallelism: 4 });
    expect(await ns.podCount('migrate')).toBe(4);
  });

  test('under a new name, by the remedy that its rejection gives', async () => {
    const ns = await bed.namespace();
    await ns.runJob({ name: 'first' });
    const again = job({ name: 'second' });
    const { message } = await eventually(async () => {
      const answer = await answerOf(ns.create(again, { dryRun: true }));
      return answer.code === 403 && answer;
    });
    expect(message).toMatch(/To run it again/);
    const [, program, args] = /To run it again.*?\b(kubectl|jobgate) (.*? -n [\w-]+)/.exec(message)!;
    succeeded(await (program === 'kubectl' ? bed.kubectl : bed.cli)(args!.split(' ')));
    await ns.create(again);
    await ns.complete('second');
    expect(await ns.podCount('second')).toBe(1);
  });
});

describe.concurrent.for(['helm3', 'helm4'] as const)('a hook of %s', (helm) => {
  const hook = (deletePolicy: string, options: Json = {}) =>
    job({
      annotations: { 'helm.sh/hook': 'post-install,post-upgrade', 'helm.sh/hook-delete-policy': deletePolicy },
      ...options,
    });

  test('runs again when a person sends it with kubectl', async () => {
    const ns = await bed.namespace();
    const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' } };
    const chart = bed.chart({ templates: { 'hook.yaml': hook('hook-succeeded'), 'settings.yaml': settings } });
    for (const verb of ['install', 'upgrade']) succeeded(await ns[helm]([verb, 'app', chart]));
    expect(await ns.podCount()).toBe(1);
    await ns.gone('migrate');
    const stdin = succeeded(await ns[helm](['template', 'app', chart, '-s', 'templates/hook.yaml']));
    succeeded(await ns.kubectl(['create', '-f', '-'], { stdin }));
    await ns.complete('migrate');
    expect(await ns.podCount()).toBe(2);
  });

  test('that failed is gone after its TTL, so that the next upgrade can create it', async () => {
    const manifest = hook('hook-succeeded', { spec: { ttlSecondsAfterFinished: 3 } });
    const upgrade = helmUpgrade(helm, bed.chart({ templates: { 'hook.yaml': manifest } }), [manifest]).send!;
    const both = await Promise.all([bed.namespace(), bed.namespace({ mode: null })]);
    const inBoth = <T>(act: (ns: Namespace) => T) => Promise.all(both.map(act));
    await inBoth((ns) => ns.setPods('fail'));
    for (const { message } of await inBoth(upgrade)) expect(message).toMatch(/failed/i);
    await inBoth((ns) => ns.gone('migrate'));
    await inBoth((ns) => ns.setPods('succeed'));
    expect(await inBoth(upgrade)).toMatchObject([{ code: OK }, { code: OK }]);
    expect(await inBoth((ns) => ns.podCount())).toEqual([2, 2]);
  });
});

// These change the chart's values, so they come last, one at a time.
describe('kept Jobs go', () => {
  test('when they are old, and an unchanged apply is then skipped', async () => {
    await bed.jobgate.upgrade({ finishedJobs: { maxAgeDays: 3 / 86_400 } });
    const ns = await bed.namespace();
    const send = async () => succeeded(await ns.kubectl(['apply', '-f', '-'], { stdin: toYaml(expiring()) }));
    await send();
    await ns.gone('migrate');
    await send();
    await eventually(async () => {
      const found = await ns.find('Job', 'migrate');
      return !found || Boolean(found.status.completionTime);
    });
    expect(await ns.podCount()).toBe(1);
  });

  test('oldest first, when a namespace has too many', async () => {
    await bed.jobgate.upgrade({ finishedJobs: { maxPerNamespace: 2 } });
    const ns = await bed.namespace();
    await ns.runJob({ name: 'no-ttl', image: image(9) });
    for (const [version, name] of ['d', 'c', 'b', 'a'].entries()) {
      await ns.create(expiring({ name, image: image(version) }));
      await ns.complete(name);
      await eventually(async () => expect((await ns.list('Pod')).length).toBe(1));
    }
    await eventually(async () => expect(await jobNames(ns)).toEqual(['a', 'b', 'no-ttl']));
  });
});
