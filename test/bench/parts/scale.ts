import { setTimeout as sleep } from 'node:timers/promises';
import { skipper } from '../duplicates.js';
import type { Bench } from '../main.js';
import { whole } from '../report.js';
import { interleave, median, ratioOf } from '../rounds.js';
import type { Site } from '../site.js';
import { peakResidentMiB, residentMiB } from '../usage.js';
import { PAUSE_MS } from './creation.js';
import { IDLE_MS } from './memory.js';
import { compare } from './reviews.js';

async function measure(bench: Bench, small: Site, large: Site) {
  const { options, report } = bench;
  const records = `${whole(options.records)} JobRuns`;
  async function growTo(size: number) {
    await large.growTo(size);
    report.figure(`Time to ready with ${whole(size)} JobRuns`, `${(await large.restart()).toFixed(1)} s`);
  }
  const tenth = Math.floor(options.records / 10);
  await growTo(tenth);
  // Unlike a first-run review, a skip has the API server search the namespace's JobRuns.
  const { skips } = await interleave(3, { skips: await skipper(large.ns, PAUSE_MS) });
  report.figure(`A duplicate hook, p50, with ${whole(tenth)} JobRuns in its namespace`, `${whole(median(skips))} ms`);
  await growTo(options.records);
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
}

/** Two control planes, so that both ledgers exist at once and can take turns. */
export const scale = (bench: Bench) =>
  bench.withSite((small) => bench.withSite((large) => measure(bench, small, large)));
