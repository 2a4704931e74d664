import { setTimeout as sleep } from 'node:timers/promises';
import { runFirst, timeToComplete } from '../duplicates.js';
import type { Bench } from '../main.js';
import { interleave, median } from '../rounds.js';
import { hook, installRelease } from '../workload.js';
import { bothMs, PAUSE_MS, timeCreation, WARM_UP_JOBS } from './creation.js';

export const duplicate = ({ options, report, withSite }: Bench) =>
  withSite(async ({ bed, ns }) => {
    const plain = await installRelease(await bed.namespace({ pods: 'run', mode: null }));
    const manifest = hook('again', '1.0');
    await runFirst(ns, manifest);

    const sides = {
      async ours() {
        await sleep(PAUSE_MS);
        const { ms, skipped } = await timeToComplete(ns, manifest);
        if (!skipped) throw new Error('The duplicate hook ran');
        await sleep(PAUSE_MS / 2);
        await ns.deleteJob('again');
        return ms;
      },
      theirs: () => sleep(PAUSE_MS).then(() => timeCreation(plain)),
    };
    await interleave(WARM_UP_JOBS, sides);
    const { ours, theirs } = await interleave(options.jobs, sides);
    report.score({
      measure: 'From creating a duplicate hook to its `Complete`, p50, against a plain Job creation',
      detail: bothMs(ours, theirs),
      result: median(ours) / median(theirs),
      unit: 'times',
      must: 10,
      goal: 4,
    });
    report.figure('A duplicate hook and a plain Job creation, p95', bothMs(ours, theirs, 0.95));
  });
