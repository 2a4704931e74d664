/** `jobgate rerun` beside a deploy. A proxy stops the command before one of its writes, so each order really occurs. */
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { helmRelease, HELMS, hook, IMAGE, WITNESS } from '../fixtures/helm-release.js';
import { runProgram } from '../fixtures/run-program.js';
import { startFaultProxy } from './testbed/fault-proxy.js';
import { eventually, job, succeeded, useTestbed } from './testbed/index.js';
import { imagesRun } from './testbed/migrations.js';

const bed = useTestbed({ values: { webhook: { timeoutSeconds: 30 } } });

let proxy, kubeconfig;
beforeAll(async () => {
  proxy = await startFaultProxy(bed.cluster);
  const config = readFileSync(bed.cluster.kubeconfig, 'utf8');
  kubeconfig = bed.workspace.file('kubeconfig', config.replace(bed.cluster.url, proxy.url));
});
afterAll(() => proxy?.close());

const PLAIN = /^jobgate: (Helm began to change release shop|someone else deleted or created Job migrate) just now/;
const hookDeleted = (policy) =>
  hook('pre-install,pre-upgrade', { annotations: { 'helm.sh/hook-delete-policy': policy } });
const JOBS = {
  'an ordinary Job': job({ image: IMAGE, labels: { tag: 'v{{ .Values.tag }}' } }),
  'a hook': hookDeleted('before-hook-creation'),
  'a hook that is gone': hookDeleted('hook-succeeded'),
};

const rerun = (ns, config = bed.cluster.kubeconfig) =>
  runProgram(['rerun', 'migrate', '--no-wait', '-n', ns.name], { kubeconfig: config });

/** `meanwhile` runs before the command's nth call that writes a Job. The dry run of a deletion counts as one. */
function rerunInterrupted(ns, nth, meanwhile) {
  let writes = 0;
  proxy.inject(async ({ namespace, isWrite }) => {
    if (namespace === ns.name && isWrite && ++writes === nth) await meanwhile();
  });
  return rerun(ns, kubeconfig);
}
const [MARK, DELETE, CREATE, RESTORE_OWNERS] = [2, 3, 4, 5];

async function installed(helm, kind) {
  const ns = await bed.namespace();
  const release = helmRelease({ bed, ns, helm }, [WITNESS, JOBS[kind]]);
  await release.deploy();
  return { ns, release };
}

describe.concurrent.each(HELMS)('%s', (helm) => {
  test.for([
    ['an ordinary Job', 'marked', MARK],
    ['an ordinary Job', 'deleted', DELETE],
    ['an ordinary Job', 'created', CREATE],
    ['a hook', 'marked', MARK],
    ['a hook', 'created', CREATE],
    ['a hook that is gone', 'created', 1],
  ])('an upgrade wins just before %s is %s', async ([kind, , nth]) => {
    const { ns, release } = await installed(helm, kind);
    let upgrade;
    const result = await rerunInterrupted(ns, nth, async () => (upgrade = await release.attempt({ tag: 2 })));
    succeeded(upgrade);
    expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(PLAIN) });
    if (kind === 'a hook that is gone') return expect(await ns.list('Job')).toEqual([]);
    expect(await imagesRun(ns)).toEqual(['example.test/app:1', 'example.test/app:2']);
  });

  test('an upgrade that has begun, but not yet reached the Job, keeps a rerun from deleting it', async () => {
    const ns = await bed.namespace();
    const release = helmRelease({ bed, ns, helm }, [JOBS['an ordinary Job'], hook('pre-upgrade', { name: 'backup' })]);
    await release.deploy();
    const { metadata } = await ns.get('Job', 'migrate');
    ns.setPods('run');
    let upgrade;
    const result = await rerunInterrupted(ns, MARK, () => {
      upgrade = release.attempt();
      return eventually(() => ns.get('Job', 'backup'));
    });
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('Helm began to change release shop') });
    await ns.finishPods('backup');
    succeeded(await upgrade);
    expect((await ns.get('Job', 'migrate')).metadata).toMatchObject({ uid: metadata.uid });
    expect(await ns.podCount('migrate')).toBe(1);
  });

  test('an upgrade changes a Job that a rerun has only just created', async () => {
    const { ns, release } = await installed(helm, 'an ordinary Job');
    let upgrade;
    const result = await rerunInterrupted(ns, RESTORE_OWNERS, async () => {
      await ns.complete('migrate');
      upgrade = await release.attempt({ tag: 2 });
    });
    succeeded(upgrade);
    succeeded(result);
    expect(await imagesRun(ns)).toEqual(['example.test/app:1', 'example.test/app:1', 'example.test/app:2']);
  });

  test.for(Object.keys(JOBS))('an upgrade takes the place of a rerun of %s, which has just started', async (kind) => {
    const { ns, release } = await installed(helm, kind);
    ns.setPods('run');
    succeeded(await rerun(ns));
    await eventually(async () => (await ns.podCount()) === 2);
    ns.setPods('succeed');
    await release.deploy({ tag: 2 });
    expect(await imagesRun(ns)).toEqual(['example.test/app:1', 'example.test/app:1', 'example.test/app:2']);
  });
});

test.concurrent.for([MARK, DELETE])('of two reruns, one starts a pod and the other says why not (%#)', async (nth) => {
  const { ns } = await installed('helm4', 'an ordinary Job');
  let other;
  const result = await rerunInterrupted(ns, nth, async () => (other = await rerun(ns)));
  succeeded(other);
  expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(PLAIN) });
  await ns.complete('migrate');
  expect(await ns.podCount()).toBe(2);
});
