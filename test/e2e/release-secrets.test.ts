/** Where jobgate finds Helm's release Secrets, how much of them it reads, and what it does without them. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { helmRelease, HELMS, hook, WITNESS } from '../fixtures/helm-release.js';
import { deployment, podCounts, POST, PRE, reasonOf } from '../fixtures/shop-release.js';
import { eventually } from './testbed/index.js';
import { nothingStuck } from './testbed/migrations.js';
import { useProxiedTestbed } from './testbed/use-fault-proxy.js';

const { bed, proxy, start } = useProxiedTestbed({ replicas: 1, values: { webhook: { timeoutSeconds: 30 } } });

/** Values that do not compress, for a release Secret of over 200 kB. */
const bulky = () => ({ padding: randomBytes(120_000).toString('base64') });
/** A hook that jobgate leaves alone. It keeps its revision pending for as long as its pod runs. */
const pause = (events, name, weight) =>
  hook(events, { name, labels: { 'jobgate.dev/ignore': 'true' }, annotations: { 'helm.sh/hook-weight': weight } });
const bytesRead = (resource?) =>
  proxy.calls.filter((call) => !resource || call.resource === resource).reduce((sum, { bytes }) => sum + bytes, 0);

/** Its image is from another repository than the hook's, so only the deploy says which run it waits for. */
const waitingPod = (name) => ({
  kind: 'Pod',
  metadata: { name, labels: { 'jobgate.dev/wait': 'true' }, annotations: { 'jobgate.dev/wait-for': 'job/migrate' } },
  spec: { containers: [{ name: 'app', image: 'example.test/web:1' }] },
});
const appsStarted = (ns) =>
  bed.kubelet.podsStarted(ns.name).filter(({ spec }) => spec.containers[0].name === 'app').length;

// These count all of jobgate's reads, so they run alone.
describe.each(HELMS)('under %s', (helm) => {
  test('8 releases that are upgraded at once, with hooks that name none, cost at most 24 reads of a release Secret', async () => {
    const ns = await bed.namespace();
    const objects = [
      WITNESS,
      pause('pre-upgrade', '{{ .Release.Name }}-before', '-1'),
      hook(PRE, { name: '{{ .Release.Name }}-migrate', labels: {} }),
      pause('pre-upgrade', '{{ .Release.Name }}-after', '1'),
    ];
    const releases = [...'abcdefgh'].map((letter) =>
      helmRelease({ bed, ns, helm, name: `shop-${letter}` }, objects, bulky()),
    );
    const deployAll = (values?) =>
      Promise.all(releases.map(({ deploy }) => deploy(values, { wait: false, args: ['--timeout=3m'] })));
    // A run that is recorded only after its end proves nothing, and eight at once may take jobgate a while.
    ns.setPods(() =>
      eventually(async () => (await ns.jobRuns()).length === 8, { intervalMs: 500 }).then(() => 'succeed'),
    );
    await deployAll();
    await nothingStuck(ns);
    const secretBytes = JSON.stringify(await ns.get('Secret', 'sh.helm.release.v1.shop-a.v1')).length;

    // All eight revisions are pending from before the first migration is created until after the last has ended.
    ns.setPods(async ({ metadata }) => {
      const stage = /-(before|after)-/.exec(metadata.name)?.[1];
      if (stage)
        await eventually(async () => (await ns.podCount(new RegExp(`-${stage}$`))) === 8, {
          timeoutMs: 180_000,
          intervalMs: 500,
        });
      return 'succeed';
    });
    const before = bytesRead('secrets');
    await deployAll({ colour: 'red' });
    expect(await ns.podCount(/-migrate$/)).toBe(8);
    // By size, so that a list or a watch of whole Secrets counts too.
    expect(Math.floor((bytesRead('secrets') - before) / secretBytes)).toBeLessThanOrEqual(24);
  });
});

test('20 pods that wait for a hook which Helm has yet to create cost at most 200 kB in 10 s', async () => {
  const sites = await Promise.all(
    HELMS.map(async (helm) => {
      const ns = await bed.namespace();
      const { deploy } = helmRelease(
        { bed, ns, helm },
        [WITNESS, pause('pre-upgrade', 'pause', '0'), hook(POST)],
        bulky(),
      );
      await deploy();
      await nothingStuck(ns);
      ns.setPods('run');
      const upgrade = deploy({ tag: 2 }, { args: ['--timeout=3m'] });
      await eventually(async () => (await ns.podCount('pause')) === 1);
      for (let index = 0; index < 10; index++) await ns.create(waitingPod(`app-${index}`));
      await eventually(async () =>
        expect(
          (await ns.events()).filter(
            ({ reason, involvedObject }) => reason === 'Waiting' && involvedObject.kind === 'Pod',
          ),
        ).toHaveLength(10),
      );
      return { ns, upgrade };
    }),
  );
  const before = bytesRead();
  await sleep(10_000);
  const bytes = bytesRead() - before;

  for (const { ns, upgrade } of sites) {
    expect(appsStarted(ns)).toBe(0);
    await ns.finishPods('pause');
    await ns.finishPods('migrate');
    await upgrade;
    await eventually(() => expect(appsStarted(ns)).toBe(10));
  }
  expect(bytes).toBeLessThanOrEqual(200_000);
});

/**
 * A release as Flux makes it with `targetNamespace`: its Secrets are beside the HelmRelease. Helm's command line has no
 * flag for that, so a relay sends its requests for Secrets there.
 */
async function underFlux(helm, homeMode, onTestFinished) {
  const [ns, home] = await Promise.all([bed.namespace(), bed.namespace({ mode: homeMode })]);
  const { certFile, keyFile, url } = bed.cluster;
  const [cert, key] = [readFileSync(certFile), readFileSync(keyFile)];
  const relay = createServer({ cert, key }, (incoming, response) => {
    const path = incoming.url.replace(`/namespaces/${ns.name}/secrets`, `/namespaces/${home.name}/secrets`);
    const outgoing = request(
      url + path,
      { method: incoming.method, headers: incoming.headers, ca: cert },
      (upstream) => {
        response.writeHead(upstream.statusCode, upstream.headers).flushHeaders();
        upstream.on('error', () => response.destroy()).pipe(response);
      },
    );
    response.on('close', () => response.writableFinished || outgoing.destroy());
    incoming.pipe(outgoing.on('error', () => response.destroy()));
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => relay.close().closeAllConnections());

  const labels = { 'helm.toolkit.fluxcd.io/name': 'shop', 'helm.toolkit.fluxcd.io/namespace': home.name };
  const settings = { ...WITNESS, metadata: { ...WITNESS.metadata, labels } };
  const { deploy } = helmRelease({ bed, ns, helm }, [settings, hook(POST, { labels })]);
  const args = [`--kube-apiserver=https://127.0.0.1:${(relay.address() as AddressInfo).port}`];
  await deploy({}, { args });
  await nothingStuck(ns);
  expect([(await ns.list('Secret')).length, (await home.list('Secret')).length]).toEqual([0, 1]);
  return { ns, upgrade: () => deploy({}, { args }) };
}

async function expectWaitingPodToStart(ns) {
  await ns.create(waitingPod('app'));
  await eventually(() => expect(appsStarted(ns)).toBe(1));
}

describe.concurrent.each(HELMS)("with %s's release Secrets in the namespace of a HelmRelease", (helm) => {
  test('a pod that waits for a hook starts, and an idle upgrade skips the hook', async ({ onTestFinished }) => {
    const { ns, upgrade } = await underFlux(helm, 'enforce', onTestFinished);
    await expectWaitingPodToStart(ns);
    await upgrade();
    expect(await ns.podCount('migrate')).toBe(1);
  });

  test('such a pod starts if that namespace has not opted in', async ({ onTestFinished }) => {
    await expectWaitingPodToStart((await underFlux(helm, null, onTestFinished)).ns);
  });
});

describe('with rbac.helmReleases=false', () => {
  beforeAll(async () => {
    await bed.jobgate.upgrade({ rbac: { helmReleases: false } });
    // A new start is sure to have read the value.
    await bed.jobgate.stop();
    await start();
  });

  test.concurrent.for(HELMS)('%s runs a migration on every upgrade and says why, unless it sets run', async (helm) => {
    const ns = await bed.namespace();
    const vouched = hook(POST, { name: 'vouched', annotations: { 'jobgate.dev/run': 'on-change' } });
    const { deploy, run } = helmRelease({ bed, ns, helm }, [deployment(), hook(POST), vouched]);
    const deployTag = (tag) => deploy({ tag }, { wait: false }).then(() => nothingStuck(ns));
    await deployTag(1);
    await deployTag(2);
    await run('rollback', '1');
    await deployTag(2);
    expect(await podCounts(ns, 'migrate', 'vouched')).toEqual({ migrate: 3, vouched: 2 });
    expect(await reasonOf(ns)).toContain('rbac.helmReleases');
  });

  test.concurrent.for(HELMS)(
    'a pod that waits for a hook of Flux starts, under %s',
    async (helm, { onTestFinished }) => {
      await expectWaitingPodToStart((await underFlux(helm, null, onTestFinished)).ns);
    },
  );
});
