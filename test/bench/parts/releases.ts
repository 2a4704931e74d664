import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { job } from '../../e2e/testbed/manifests.js';
import { succeeded } from '../../e2e/testbed/workspace.js';
import type { Bench } from '../main.js';
import { whole } from '../report.js';
import type { Site } from '../site.js';
import { peakResidentMiB } from '../usage.js';
import { MAX_PEAK_MIB } from './memory.js';

const RELEASES = 10;

/** Has no instance label, so jobgate must look for its release among all that are being upgraded. */
const HOOK = job({
  name: '{{ .Release.Name }}-migrate',
  image: 'example.test/shop:{{ .Values.tag }}',
  annotations: {
    'helm.sh/hook': 'post-install,post-upgrade',
    'helm.sh/hook-delete-policy': 'before-hook-creation,hook-succeeded',
  },
});

/** Text that packs about as well as a large chart does, and makes a release Secret of 700 kB. */
const bulk = () =>
  Array.from({ length: 32_000 }, () => `description: a field of a resource, ${randomBytes(10).toString('hex')}`).join(
    '\n',
  );

/** Resolves to the pods that each of an install, an unchanged upgrade and a new version started. */
async function deployAll({ bed }: Site, files: Record<string, string>) {
  const ns = await bed.namespace();
  const chart = bed.chart({ templates: { 'hook.yaml': [HOOK], ...files }, values: { tag: '1.0.0' } });
  const pods: number[] = [];
  for (const set of ['round=1', 'round=2', 'tag=1.1.0']) {
    const before = await ns.podCount();
    const upgrade = (name: string) => ns.helm4(['upgrade', '--install', name, chart, `--set=${set}`]).then(succeeded);
    await Promise.all(Array.from({ length: RELEASES }, (_, index) => upgrade(`shop${index}`)));
    pods.push((await ns.podCount()) - before);
  }
  const { data } = await ns.get('Secret', 'sh.helm.release.v1.shop0.v3');
  return { pods, recordKB: atob(data.release).length / 1000 };
}

/** A record that is small in the cluster, and would be enormous in memory. */
async function meetBomb({ bed }: Site) {
  const ns = await bed.namespace();
  const release = gzipSync(`{"name":"shop","hooks":[${'{},'.repeat(5_000_000)}{}]}`).toString('base64');
  const labels = { owner: 'helm', name: 'shop', status: 'pending-upgrade', version: '2' };
  await ns.create({ kind: 'ConfigMap', metadata: { name: 'sh.helm.release.v1.shop.v2', labels }, data: { release } });
  const annotations = { 'helm.sh/hook': 'post-upgrade' };
  for (const name of ['migrate', 'migrate-2']) {
    await ns.create(job({ name, image: 'example.test/shop:1.0.0', annotations }), { fieldManager: 'helm' });
    await ns.complete(name);
  }
  return release.length / 1000;
}

export const releases = ({ report, withSite }: Bench) =>
  withSite(async (site) => {
    const peak = () => ({ result: peakResidentMiB(site.pid()), unit: 'MiB' as const, target: MAX_PEAK_MIB });
    const small = await deployAll(site, {});
    await site.restart();
    const large = await deployAll(site, { '_bulk.tpl': bulk() });
    const measure = `${RELEASES} releases of ${whole(large.recordKB)} kB, upgraded at once`;
    report.score({ measure: `Peak memory with ${measure}`, detail: 'an install and two upgrades', ...peak() });
    report.score({
      measure: `Verdicts on ${measure}, that differ from those on small ones`,
      detail: `pods started: ${large.pods.join(', ')}, against ${small.pods.join(', ')}`,
      result: large.pods.reduce((sum, pods, round) => sum + Math.abs(pods - small.pods[round]!), 0),
      unit: 'versions',
      target: 0,
    });
    await site.restart();
    const detail = `a ConfigMap of ${whole(await meetBomb(site))} kB`;
    report.score({ measure: 'Peak memory beside a Helm release that unpacks to five million objects', detail, ...peak() });
  });
