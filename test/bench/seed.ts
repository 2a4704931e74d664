/** Fills a ledger by writing to etcd, which takes seconds where the API server would take many minutes. */
import { hash, randomUUID } from 'node:crypto';
import { runName, seriesId } from '../../src/rules/runs/job-run.js';
import { HASH_LABEL, SERIES_LABEL } from '../../src/rules/job/names.js';
import type { Json } from '../e2e/testbed/client.js';

/** etcd allows 128 operations in a transaction. */
const BATCH = 100;

const base64 = (text: string) => Buffer.from(text).toString('base64');

/** Each copy is a series of its own, which is what costs the most memory. */
export function copyOf({ metadata: { resourceVersion, ...metadata }, spec, ...rest }: Json, index: number) {
  const series = `seeded-migration-${index}`;
  const versionHash = hash('sha256', series).slice(0, spec.versionHash.length);
  const labels = { [HASH_LABEL]: versionHash, [SERIES_LABEL]: seriesId(series) };
  return {
    ...rest,
    metadata: { ...metadata, name: runName(series, versionHash), uid: randomUUID(), labels },
    spec: { ...spec, series, versionHash, job: { name: series, uid: randomUUID() } },
  };
}

/** Writes copies `from` up to `to` of a JobRun that jobgate wrote, into the namespace that it names. */
export async function seedRuns(etcdUrl: string, original: Json, from: number, to: number) {
  for (let first = from; first < to; first += BATCH) {
    const success = Array.from({ length: Math.min(BATCH, to - first) }, (_, offset) => {
      const run = copyOf(original, first + offset);
      const key = `/registry/jobgate.dev/jobruns/${run.metadata.namespace}/${run.metadata.name}`;
      return { requestPut: { key: base64(key), value: base64(JSON.stringify(run)) } };
    });
    const response = await fetch(`${etcdUrl}/v3/kv/txn`, {
      method: 'POST',
      body: JSON.stringify({ success }),
      signal: AbortSignal.timeout(60_000),
    });
    const answer = await response.text();
    if (!response.ok) throw new Error(`etcd refused the JobRuns: ${answer}`);
  }
}
