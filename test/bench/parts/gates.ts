import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../e2e/testbed/eventually.js';
import { startFaultProxy } from '../../e2e/testbed/fault-proxy.js';
import { asPod } from '../image-env.js';
import type { Bench } from '../main.js';

const PODS = 500;
/** Several of jobgate's polls, and one of its resyncs. */
const REST_MS = 35_000;
const SLOW = { timeoutMs: 600_000, intervalMs: 250 };

async function secondsFor(work: () => Promise<unknown>) {
  const startedMs = performance.now();
  await work();
  return (performance.now() - startedMs) / 1000;
}

/** The pods of one ReplicaSet wait for a Job, and are released when it completes. */
export const gates = ({ report, withSite }: Bench) =>
  withSite(async (site) => {
    const proxy = await startFaultProxy(site.bed.cluster);
    await site.bed.jobgate.stop();
    await site.bed.jobgate.start({ ...asPod(), apiServerUrl: proxy.url });
    const ns = await site.bed.namespace({ pods: 'run' });
    const callsSoFar = () => proxy.calls.filter(({ path, isWatch }) => !isWatch && path.includes(ns.name)).length;
    const labels = { 'jobgate.dev/wait': 'true', 'pod-template-hash': 'one' };
    const metadata = { labels, annotations: { 'jobgate.dev/wait-for': 'job/migrate' } };
    const spec = { containers: [{ name: 'app', image: 'example.test/app:1' }] };
    // The benchmark runs no ReplicaSet controller, so it creates the pods itself.
    const owner = { apiVersion: 'apps/v1', kind: 'ReplicaSet' };
    const set = { replicas: PODS, selector: { matchLabels: labels }, template: { metadata, spec } };
    const { name, uid } = (await ns.create({ ...owner, metadata: { name: 'app-one' }, spec: set })).metadata;
    const ownerReferences = [{ ...owner, name, uid, controller: true }];
    const job = { spec: { restartPolicy: 'Never', containers: [{ name: 'migrate', image: 'example.test/app:1' }] } };
    await ns.create({ kind: 'Job', metadata: { name: 'migrate' }, spec: { template: job } });
    // Until a Job has a ready pod, jobgate looks now and then whether it is stuck.
    const running = await eventually(
      async () => (await ns.list('Pod')).find((pod) => pod.status.phase === 'Running') ?? false,
    );
    const conditions = [{ type: 'Ready', status: 'True' }];
    await ns.patch('Pod', running.metadata.name, { status: { conditions } }, { subresource: 'status' });

    const creation = await secondsFor(async () => {
      for (let index = 0; index < PODS; index++)
        await ns.create({ kind: 'Pod', metadata: { ...metadata, name: `app-${index}`, ownerReferences }, spec });
    });
    await eventually(async () => (await ns.events()).filter(({ reason }) => reason === 'Waiting').length >= PODS, SLOW);
    const before = callsSoFar();
    await sleep(REST_MS);
    report.score({
      measure: `API calls for ${PODS} gated pods at rest`,
      detail: `in ${REST_MS / 1000} s`,
      result: callsSoFar() - before,
      unit: 'calls',
      target: 0,
    });

    const release = await secondsFor(async () => {
      await ns.finishPods('migrate');
      await eventually(() => site.bed.kubelet.podsStarted(ns.name).length > PODS, SLOW);
    });
    report.score({
      measure: `Releasing ${PODS} gated pods, against creating them`,
      detail: `${release.toFixed(1)} and ${creation.toFixed(1)} s`,
      result: release / creation,
      unit: 'times',
      target: 10,
    });
    await proxy.close();
  });
