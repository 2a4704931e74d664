import { setTimeout as sleep } from 'node:timers/promises';
import { HASH_LABEL, HELD_LABEL } from '../../../src/rules/names.js';
import { eventually } from '../../e2e/testbed/eventually.js';
import type { Namespace } from '../../e2e/testbed/namespace.js';
import { sendMany, sendOne } from '../load.js';
import type { Bench } from '../main.js';
import { startBare } from '../rivals/start.js';
import { interleave, median, quantile } from '../rounds.js';
import { cpuMicros } from '../usage.js';
import { registerWebhooks } from '../webhooks.js';
import { AS_HELM, hook, installRelease } from '../workload.js';

/** Long enough for the Job controller to make the pod, and for jobgate to record the run. */
export const PAUSE_MS = 100;
export const WARM_UP_JOBS = 20;
const BURST = 25;

let serial = 0;

/** Resolves to the milliseconds that the API server took to create a Job that is new in name and version. */
export async function timeCreation(ns: Namespace, patched = false) {
  const manifest = hook(`first-${++serial}`, `2.${serial}`);
  const startedMs = performance.now();
  const { metadata } = await ns.create(manifest, AS_HELM);
  const ms = performance.now() - startedMs;
  if (HASH_LABEL in metadata.labels !== patched || HELD_LABEL in metadata.labels) {
    throw new Error(`Job ${ns.name}/${metadata.name} took another path than the one being measured`);
  }
  return ms;
}

export const bothMs = (ours: number[], theirs: number[], share = 0.5) =>
  `${quantile(ours, share).toFixed(1)} and ${quantile(theirs, share).toFixed(1)} ms`;

export const creation = ({ options, report, withSite }: Bench) =>
  withSite(async (site) => {
    const { bed } = site;
    const gated = await installRelease(await bed.namespace({ pods: 'run' }));
    const other = await installRelease(await bed.namespace({ pods: 'run', mode: null }));
    const bare = await startBare(site);
    await registerWebhooks(bed.api, other.name, bare.port, bare.ca);
    // Shows how much of the difference any webhook would cause that made the same patch.
    const patched = await installRelease(await bed.namespace({ pods: 'run', mode: null }));
    const patcher = await startBare(site, (await sendOne(await site.target('mutate'))).patch);
    await registerWebhooks(bed.api, patched.name, patcher.port, patcher.ca);
    for (const target of [bare, patcher, await site.target('mutate'), await site.target('validate')]) {
      await sendMany(target, options.reviews);
    }

    const paced = (ns: Namespace) => () => sleep(PAUSE_MS).then(() => timeCreation(ns, ns !== other));
    const sides = { ours: paced(gated), theirs: paced(other), canned: paced(patched) };
    await interleave(WARM_UP_JOBS, sides);
    const startedMicros = cpuMicros(site.pid());
    const { ours, theirs, canned } = await interleave(options.jobs, sides);
    report.score({
      measure: 'Job creation, p50, against two webhooks that do nothing',
      detail: bothMs(ours, theirs),
      result: median(ours) / median(theirs),
      unit: 'times',
      must: 1.25,
      goal: 1.1,
    });
    report.figure(
      "Job creation, p50, if those two webhooks return a copy of jobgate's patch, and if they do not",
      `${bothMs(canned, theirs)}: ${(median(canned) / median(theirs)).toFixed(2)} times`,
    );
    report.figure('Job creation, p95, with jobgate and with the two webhooks', bothMs(ours, theirs, 0.95));
    report.figure(
      "jobgate's CPU for each of those Jobs, with recording its start",
      `${((cpuMicros(site.pid()) - startedMicros) / 1000 / options.jobs).toFixed(1)} ms`,
    );

    let started = await site.metric('jobgate_runs_recorded_total');
    const burst = (ns: Namespace) => async () => {
      const times = [];
      while (times.length < BURST) times.push(await timeCreation(ns, ns === gated));
      if (ns === gated) started += BURST;
      await eventually(async () => (await site.metric('jobgate_runs_recorded_total')) >= started);
      // The Job controller looks at a Job again a second after its pod has changed.
      await sleep(1500);
      return times;
    };
    const bursts = await interleave(Math.ceil(options.jobs / BURST), { ours: burst(gated), theirs: burst(other) });
    const [busy, busyOther] = [bursts.ours.flat(), bursts.theirs.flat()];
    report.figure(
      'Job creation, p50, back to back, with jobgate and with the two webhooks',
      `${bothMs(busy, busyOther)}: ${(median(busy) / median(busyOther)).toFixed(2)} times`,
    );
  });
