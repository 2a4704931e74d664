import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { RECORD_ANNOTATION } from '../../src/rules/job/names.js';
import type { Json } from '../e2e/testbed/client.js';
import { eventually } from '../e2e/testbed/eventually.js';
import { pathOf } from '../e2e/testbed/kinds.js';
import { conditionOf, type Namespace } from '../e2e/testbed/namespace.js';
import { MAX_HISTORY, releaseSecretName, secretOf } from '../fixtures/cluster/helm.js';
import { AS_HELM, hook } from './workload.js';

const RELEASE = {
  sender: 'helm',
  description: '',
  firstDeployed: '2026-01-01T00:00:00Z',
  lastDeployed: '2026-01-01T00:00:00Z',
  chart: { metadata: { name: 'shop', version: '1.4.2' }, templates: [], values: {} },
  values: {},
  lastRuns: new Map(),
};
/** By namespace. */
const lastRevisions = new Map<string, number>();

/** Creates a Job and learns of its completion through a watch, as Helm does. The watch is open before the clock starts. */
async function timeToComplete(ns: Namespace, manifest: Json) {
  const path = `${pathOf('Job', ns.name)}?watch=true&resourceVersion=0&fieldSelector=metadata.name=${manifest.metadata.name}`;
  const watch = await ns.open('GET', path);
  const lines = createInterface(watch)[Symbol.asyncIterator]();
  try {
    const startedMs = performance.now();
    const { metadata } = await ns.create(manifest, AS_HELM);
    for await (const line of lines) {
      const { object } = JSON.parse(line);
      const complete = object.metadata.uid === metadata.uid && conditionOf(object, 'Complete');
      if (complete) return { ms: performance.now() - startedMs, skipped: complete.reason === 'AlreadyCompleted' };
    }
    throw new Error(`Job ${metadata.name} did not complete`);
  } finally {
    watch.destroy();
  }
}

/** Times the hook within a new revision. As Helm does, it stores that first, and keeps the last ten. */
export async function upgrade(ns: Namespace, manifest: Json) {
  const number = (lastRevisions.get(ns.name) ?? 0) + 1;
  lastRevisions.set(ns.name, number);
  const operation = number === 1 ? 'install' : 'upgrade';
  const revision = { ...RELEASE, number, operation, status: `pending-${operation}`, objects: [manifest] } as const;
  const mark = (which: number, status: string) =>
    ns.patch('Secret', releaseSecretName(which), { metadata: { labels: { status } } });
  if (number > MAX_HISTORY) await ns.delete('Secret', releaseSecretName(number - MAX_HISTORY));
  await ns.create({ kind: 'Secret', ...secretOf(revision, ns.name) }, AS_HELM);
  try {
    return await timeToComplete(ns, manifest);
  } finally {
    if (number > 1) await mark(number - 1, 'superseded');
    await mark(number, 'deployed');
  }
}

/** Runs a hook once. Resolves to a function that times one duplicate of it, between two pauses. */
export async function skipper(ns: Namespace, pauseMs: number) {
  const manifest = hook('migrate', '1.0');
  await upgrade(ns, manifest);
  await eventually(async () => RECORD_ANNOTATION in (await ns.get('Job', 'migrate')).metadata.annotations);
  await ns.deleteJob('migrate');
  return async () => {
    await sleep(pauseMs);
    const { ms, skipped } = await upgrade(ns, manifest);
    if (!skipped) throw new Error('The duplicate hook ran');
    await sleep(pauseMs);
    await ns.deleteJob('migrate');
    return ms;
  };
}
