import { setTimeout as sleep } from 'node:timers/promises';
import { timeToComplete } from '../duplicates.js';
import type { Bench } from '../main.js';
import { whole } from '../report.js';
import { interleave, median, ratioOf } from '../rounds.js';
import type { Site } from '../site.js';
import { peakResidentMiB, residentMiB } from '../usage.js';
import { hook } from '../workload.js';
import { bothMs, PAUSE_MS } from './creation.js';
import { IDLE_MS } from './memory.js';
import { compare } from './reviews.js';

const DUPLICATES = 15;

/** Unlike a first-run review, a skip asks the API server to search the namespace's JobRuns. */
async function skipper({ ns }: Site) {
  const manifest = hook('again', '1.0');
  await timeToComplete(ns, manifest);
  return async () => {
    await sleep(PAUSE_MS);
    await ns.deleteJob('again');
    await sleep(PAUSE_MS);
    const { ms, skipped } = await timeToComplete(ns, manifest);
    if (!skipped) throw new Error('The duplicate hook ran');
    return ms;
  };
}

async function measure(bench: Bench, small: Site, large: Site) {
  const { options, report } = bench;
  const records = `${whole(options.records)} JobRuns`;
  for (const size of [Math.floor(options.records / 10), options.records]) {
    await large.growTo(size);
    report.figure(`Time to ready with ${whole(size)} JobRuns`, `${(await large.restart()).toFixed(1)} s`);
  }
  await small.restart();
  await sleep(IDLE_MS);
  const idleMiB = residentMiB(large.pid());

  const { cpu } = await compare(bench, { large: await large.target('mutate'), small: await small.target('mutate') });
  report.score({
    measure: `CPU per review with ${records}, against 100`,
    detail: `${whole(median(cpu('large')))} and ${whole(median(cpu('small')))} µs`,
    result: ratioOf(cpu('large'), cpu('small')),
    unit: 'times',
    must: 1.2,
    goal: 1.05,
  });
  const loadedMiB = residentMiB(large.pid());
  report.score({
    measure: `Resident memory with ${records}`,
    detail: `${whole(idleMiB)} MiB idle, ${whole(loadedMiB)} after full load`,
    result: Math.max(idleMiB, loadedMiB),
    unit: 'MiB',
    must: 300,
    goal: 160,
  });
  report.figure(
    `Peak resident memory, start and full load included, with ${records} and with 100`,
    `${whole(peakResidentMiB(large.pid()))} and ${whole(peakResidentMiB(small.pid()))} MiB`,
  );

  const skips = await interleave(DUPLICATES, { large: await skipper(large), small: await skipper(small) });
  report.figure(
    `A duplicate hook, p50, with ${records} in its namespace and with 100`,
    bothMs(skips.large, skips.small),
  );
}

/** Two control planes, so that both ledgers exist at once and can take turns. */
export const scale = (bench: Bench) =>
  bench.withSite((small) => bench.withSite((large) => measure(bench, small, large)));
