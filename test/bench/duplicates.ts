import { createInterface } from 'node:readline';
import type { Json } from '../e2e/testbed/client.js';
import { eventually } from '../e2e/testbed/eventually.js';
import { pathOf } from '../e2e/testbed/kinds.js';
import { conditionOf, type Namespace } from '../e2e/testbed/namespace.js';
import { AS_HELM } from './workload.js';

/** Creates a Job and learns of its completion through a watch, as Helm does. The watch is open before the clock starts. */
export async function timeToComplete(ns: Namespace, manifest: Json) {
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

/** Runs a hook for the first time, and deletes it once its run is on record. */
export async function runFirst(ns: Namespace, manifest: Json) {
  const { name } = manifest.metadata;
  await timeToComplete(ns, manifest);
  await eventually(async () =>
    (await ns.jobRuns()).some(({ spec }) => spec.series === name && spec.outcome === 'Complete'),
  );
  await ns.deleteJob(name);
}
