import { eventually, Hopeless } from '../../e2e/testbed/eventually.js';
import type { Namespace } from '../../e2e/testbed/namespace.js';
import { JOBGATE_NAMESPACE } from '../../e2e/testbed/replica.js';
import { startTestbed, type Testbed } from '../../e2e/testbed/testbed.js';
import { upgrade } from '../duplicates.js';
import { asPod } from '../image-env.js';
import { inWorkspace } from '../in-workspace.js';
import type { Bench } from '../main.js';
import { whole } from '../report.js';
import { quantile } from '../rounds.js';
import { peakResidentMiB } from '../usage.js';
import { hook, installRelease } from '../workload.js';
import { MAX_PEAK_MIB } from './memory.js';

const DEPLOYERS = 16;
const LEASE_PATH = `/apis/coordination.k8s.io/v1/namespaces/${JOBGATE_NAMESPACE}/leases/jobgate`;

async function inParallel<T>(items: T[], work: (item: T) => Promise<unknown>) {
  const next = items.values();
  await Promise.all(
    Array.from({ length: DEPLOYERS }, async () => {
      for (const item of next) await work(item);
    }),
  );
}

/** Resolves to the seconds until another replica has the Lease. */
async function killLeader({ api, jobgate }: Testbed) {
  const holder = async (): Promise<string> => (await api.request('GET', LEASE_PATH)).spec.holderIdentity;
  const killed = await holder();
  await jobgate.replicas.find(({ metricsPort }) => killed.endsWith(`:${metricsPort}`))!.kill();
  const startedMs = performance.now();
  await eventually(async () => (await holder()) !== killed);
  return (performance.now() - startedMs) / 1000;
}

/** As Helm sends a hook. A deploy whose review was with the killed replica fails, and is made again. */
async function deploy(ns: Namespace, version: number) {
  const result = await eventually(() =>
    upgrade(ns, hook('migrate', `1.${version}`)).catch((error) => {
      throw /failed calling webhook/.test(error.message) ? error : new Hopeless(error.message);
    }),
  );
  await ns.deleteJob('migrate');
  return result;
}

async function measure({ options, report }: Bench, bed: Testbed) {
  const namespaces: Namespace[] = [];
  await inParallel(Array.from({ length: options.fleetNamespaces }), async () =>
    namespaces.push(await installRelease(await bed.namespace())),
  );

  const versions = Math.floor(options.fleetJobs / 2);
  const skipsMs: number[] = [];
  const startedMs = performance.now();
  let begun = 0;
  let takeover: Promise<number> | undefined;
  while (begun < versions) {
    await inParallel(namespaces.slice(0, versions - begun), async (ns) => {
      const version = ++begun;
      await deploy(ns, version);
      if (version === Math.ceil(versions / 2)) takeover = killLeader(bed);
      skipsMs.push((await deploy(ns, version)).ms);
      if (version % 250 === 0) console.error(`  ${whole(version * 2)} Jobs`);
    });
  }
  const seconds = (performance.now() - startedMs) / 1000;

  const pods = (await Promise.all(namespaces.map((ns) => ns.podsEver()))).flat();
  const podsByImage = new Map<string, number>();
  for (const { image } of pods.map(({ spec }) => spec.containers[0]))
    podsByImage.set(image, (podsByImage.get(image) ?? 0) + 1);
  report.score({
    measure: `Fleet of ${whole(namespaces.length)} namespaces and ${whole(versions * 2)} Jobs: not run exactly once`,
    detail: `${whole(pods.length)} pods for ${whole(versions)} versions, in ${whole(seconds)} s`,
    result: versions - [...podsByImage.values()].filter((count) => count === 1).length,
    unit: 'versions',
    target: 0,
  });
  report.score({
    measure: 'From killing the leader until another replica leads',
    detail: `a duplicate took ${whole(quantile(skipsMs, 0.5))} ms at p50, and ${whole(quantile(skipsMs, 1))} at most`,
    result: await takeover!,
    unit: 's',
    target: 15,
  });
  const peaks = bed.jobgate.replicas.filter((one) => one.isRunning()).map((one) => peakResidentMiB(one.pid()!));
  report.score({
    measure: 'Peak memory in the fleet',
    detail: `${peaks.map(whole).join(' and ')} MiB`,
    result: Math.max(...peaks),
    unit: 'MiB',
    target: MAX_PEAK_MIB,
  });
}

/** Under `Fail`: with `Ignore`, a Job whose review dies with the replica runs unchecked, as it should. */
export const fleet = (bench: Bench) =>
  inWorkspace(async (workspace) => {
    const bed = await startTestbed(workspace, { replicas: 3, ...asPod(), values: { failurePolicy: 'Fail' } });
    await measure(bench, bed).finally(bed.close);
  });
