import { readFileSync, writeFileSync } from 'node:fs';
import { eventually } from '../e2e/testbed/eventually.js';
import { pathOf } from '../e2e/testbed/kinds.js';
import { startTestbed } from '../e2e/testbed/testbed.js';
import type { Workspace } from '../e2e/testbed/workspace.js';
import { asPod, IMAGE_ENV } from './image-env.js';
import type { Target } from './load.js';
import { copyOf, seedRuns } from './seed.js';
import { issuePair, startRecorder } from './webhooks.js';
import { AS_HELM, hook, installRelease, SERIAL } from './workload.js';

export type Site = Awaited<ReturnType<typeof startSite>>;

const SLOW = { timeoutMs: 300_000 };

/** A control plane with the chart and one server. The ledger holds one real run, whose reviews are kept for replay. */
export async function startSite(workspace: Workspace) {
  const bed = await startTestbed(workspace, asPod());
  const server = bed.jobgate.replicas[0]!;
  const pair = await issuePair();
  const ns = await installRelease(await bed.namespace({ name: 'shop' }));
  const heapFile = workspace.file('heap', '');

  const recorder = await startRecorder(bed.api, ns.name, pair);
  const { reviews } = recorder;
  const first = hook(`migrate-${SERIAL}`, `1.${SERIAL}`);
  await eventually(async () => {
    await ns.create(first, { ...AS_HELM, dryRun: true });
    return reviews.mutate !== '' && reviews.validate !== '';
  });
  await ns.create(first, AS_HELM);
  await recorder.stop();
  const original = await eventually(
    async () => (await ns.jobRuns()).find(({ spec }) => spec.outcome === 'Complete') ?? false,
  );
  let seeded = 1;

  /** The sum of the samples whose line starts with this text. */
  async function metric(prefix: string) {
    const lines = (await server.metrics()).split('\n').filter((line) => line.startsWith(prefix));
    return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }

  return {
    bed,
    ns,
    pair,
    reviews,
    metric,
    pid: () => server.pid()!,

    /** Leaves the server stopped: many records share one revision, which a list can follow but a watch cannot. */
    async growTo(records: number) {
      await server.stop();
      await seedRuns(bed.cluster.etcdUrl, original, seeded, records);
      seeded = records;
      const lastInCache = `${pathOf('JobRun', ns.name, copyOf(original, records - 1).metadata.name)}?resourceVersion=0`;
      await eventually(() => bed.api.request('GET', lastInCache), SLOW);
    },

    /** Resolves to the seconds from starting the process until /readyz passes, and until it has listed the ledger. */
    async restart({ heapProbe = false } = {}) {
      await server.stop();
      const probe = {
        NODE_OPTIONS: `${IMAGE_ENV.NODE_OPTIONS} --import=${new URL('heap-probe.js', import.meta.url)}`,
        BENCH_HEAP_FILE: heapFile,
      };
      await server.start({ wait: false, ...asPod(heapProbe ? probe : {}) });
      const startedMs = performance.now();
      await eventually(server.isReady, { ...SLOW, intervalMs: 25 });
      const readySeconds = (performance.now() - startedMs) / 1000;
      await eventually(async () => (await metric('jobgate_ledger_runs')) >= seeded, SLOW);
      const loadedSeconds = (performance.now() - startedMs) / 1000;
      await bed.jobgate.ready();
      return { readySeconds, loadedSeconds };
    },

    /** After a full collection. Needs a restart with `heapProbe`. */
    async liveHeapMiB() {
      writeFileSync(heapFile, '');
      process.kill(server.pid()!, 'SIGUSR2');
      return (await eventually(() => Number(readFileSync(heapFile, 'utf8')) || false)) / 2 ** 20;
    },

    async target(route: 'mutate' | 'validate'): Promise<Target> {
      // The first entry is a trusted one. The chart's own paths give no verdict.
      const { webhooks } = await bed.api.get('MutatingWebhookConfiguration', 'jobgate');
      const ca = Buffer.from(webhooks[0].clientConfig.caBundle, 'base64').toString();
      const path = new URL(webhooks[0].clientConfig.url).pathname.replace(/mutate$/, route);
      return { pid: server.pid()!, port: server.port, path, ca, review: reviews[route] };
    },
  };
}
