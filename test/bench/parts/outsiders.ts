import { setTimeout as sleep } from 'node:timers/promises';
import type { Bench } from '../main.js';
import { whole } from '../report.js';
import { AS_HELM, hook } from '../workload.js';

const SENDERS = 8;
const SETTLE_MS = 3000;

/** Opting the namespace in afterwards is the control: it shows whether the measurement can see summaries of the Jobs. */
export const outsiders = ({ options, report, withSite }: Bench) =>
  withSite(async (site) => {
    const ns = await site.bed.namespace({ mode: null });
    const settledHeapMiB = () => sleep(SETTLE_MS).then(site.liveHeapMiB);
    await site.restart({ heapProbe: true });
    const before = await settledHeapMiB();

    let created = 0;
    async function send() {
      while (created < options.outsiders) await ns.create(hook(`job-${++created}`, '1.0', { suspend: true }), AS_HELM);
    }
    await Promise.all(Array.from({ length: SENDERS }, send));
    const watched = await settledHeapMiB();
    await site.restart({ heapProbe: true });
    const listed = await settledHeapMiB();
    await ns.setMode('audit');
    const optedIn = await settledHeapMiB();

    const jobs = `${whole(options.outsiders)} Jobs in a namespace that has not opted in`;
    report.figure(`Live heap before ${jobs}`, `${before.toFixed(1)} MiB`);
    report.figure('The same, having watched them being created', `${watched.toFixed(1)} MiB`);
    report.figure('The same, having listed them after a restart', `${listed.toFixed(1)} MiB`);
    report.figure('The same, once their namespace has opted in', `${optedIn.toFixed(1)} MiB`);
  });
