import { setTimeout as sleep } from 'node:timers/promises';
import { upgrade } from '../duplicates.js';
import { sendMany } from '../load.js';
import type { Bench } from '../main.js';
import { whole } from '../report.js';
import { peakResidentMiB, residentMiB } from '../usage.js';
import { hook, installRelease } from '../workload.js';

const SAMPLES = 10;
const REVIEWS_A_BATCH = 200;
const SKIPS_A_VERSION = 3;

export const soak = ({ options, report, withSite }: Bench) =>
  withSite(async (site) => {
    await site.growTo(options.records);
    await site.restart({ heapProbe: true });
    const ns = await installRelease(await site.bed.namespace());
    const targets = [await site.target('mutate'), await site.target('validate')];
    const lengthMs = options.soakMinutes * 60_000;
    const endMs = Date.now() + lengthMs;
    const totals = { reviews: 0, ran: 0, skipped: 0 };
    const [resident, heap] = [[] as number[], [] as number[]];

    async function review() {
      while (Date.now() < endMs) {
        await Promise.all([sleep(1000), ...targets.map((target) => sendMany(target, REVIEWS_A_BATCH))]);
        totals.reviews += REVIEWS_A_BATCH * targets.length;
      }
    }
    async function deploy() {
      for (let turn = 0; Date.now() < endMs; turn++) {
        const { skipped } = await upgrade(ns, hook('migrate', `1.${Math.floor(turn / (SKIPS_A_VERSION + 1))}`));
        totals[skipped ? 'skipped' : 'ran']++;
        await ns.deleteJob('migrate');
        await sleep(250);
      }
    }
    async function sample() {
      while (resident.length < SAMPLES) {
        await sleep(lengthMs / SAMPLES);
        resident.push(residentMiB(site.pid()));
        // Seldom, because a forced collection could hide growth in resident memory.
        if (resident.length === 2 || resident.length === SAMPLES) heap.push(await site.liveHeapMiB());
      }
    }
    await Promise.all([review(), deploy(), sample()]);

    report.figure(
      `Soak of ${options.soakMinutes} minutes with ${whole(options.records)} JobRuns`,
      `${whole(totals.reviews)} reviews, ${whole(totals.ran)} Jobs run and ${whole(totals.skipped)} skipped`,
    );
    report.figure('Resident memory after each tenth', `${resident.map(whole).join(', ')} MiB`);
    report.figure('Peak resident memory', `${whole(peakResidentMiB(site.pid()))} MiB`);
    report.figure('Live heap after a fifth, and at the end', `${heap.map((mib) => mib.toFixed(1)).join(' and ')} MiB`);
  });
