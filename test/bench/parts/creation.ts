import { setTimeout as sleep } from 'node:timers/promises';
import { HASH_LABEL, HELD_LABEL, RECORD_ANNOTATION } from '../../../src/rules/job/names.js';
import { eventually } from '../../e2e/testbed/eventually.js';
import type { Namespace } from '../../e2e/testbed/namespace.js';
import { sendMany, sendOne } from '../load.js';
import type { Bench } from '../main.js';
import { startBare } from '../rivals/start.js';
import { interleave, median, quantile } from '../rounds.js';
import type { Site } from '../site.js';
import { cpuMicros } from '../usage.js';
import { registerWebhooks } from '../webhooks.js';
import { AS_HELM, hook, installRelease } from '../workload.js';

/** Long enough for the Job controller to make the last Job's pod. */
export const PAUSE_MS = 50;
export const WARM_UP_JOBS = 25;
/** Each batch of jobgate's gets a namespace, because recording a run costs more the more runs its namespace has. */
const BATCH = 25;

let serial = 0;
let lastName = '';

/** Resolves to the milliseconds that the API server took to create a Job that is new in name and version. */
export async function timeCreation(ns: Namespace, patched = false, endsInNumber = false) {
  lastName = `first-${++serial}${endsInNumber ? '' : '-hook'}`;
  const manifest = hook(lastName, `2.${serial}`);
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

const compared = (ours: number[], theirs: number[]) =>
  `${bothMs(ours, theirs)}: ${(median(ours) / median(theirs)).toFixed(2)} times`;

const release = async ({ bed }: Site, mode: 'enforce' | null) =>
  installRelease(await bed.namespace({ pods: 'run', mode }));

async function behindBare(site: Site, warmUpReviews: number, patch?: string) {
  const [ns, bare] = [await release(site, null), await startBare(site, patch)];
  await registerWebhooks(site.bed.api, ns.name, bare.port, bare.ca);
  await sendMany(bare, warmUpReviews);
  return ns;
}

/** So that jobgate's work on one Job never slows another side's turn. */
async function lastJobRecorded(ns: Namespace) {
  await sleep(PAUSE_MS);
  const isRecorded = async () => RECORD_ANNOTATION in (await ns.get('Job', lastName)).metadata.annotations;
  await eventually(isRecorded, { intervalMs: PAUSE_MS });
}

async function pacedBatch(site: Site, other: Namespace, patched: Namespace) {
  const gated = await release(site, 'enforce');
  const turn = (ns: Namespace, endsInNumber?: boolean) => async () => {
    await sleep(PAUSE_MS);
    const ms = await timeCreation(ns, ns !== other, endsInNumber);
    if (ns === gated) await lastJobRecorded(ns);
    return ms;
  };
  return interleave(BATCH, {
    ours: turn(gated),
    numbered: turn(gated, true),
    theirs: turn(other),
    canned: turn(patched),
  });
}

async function burst(ns: Namespace, gated: boolean) {
  const times = [];
  while (times.length < BATCH) times.push(await timeCreation(ns, gated));
  if (gated) await lastJobRecorded(ns);
  // The Job controller looks at a Job again a second after its pod has changed.
  await sleep(1500);
  return times;
}

export const creation = ({ options, report, withSite }: Bench) =>
  withSite(async (site) => {
    const mutate = await site.target('mutate');
    const other = await behindBare(site, options.reviews);
    // Shows how much of the difference any webhook would cause that made the same patch.
    const patched = await behindBare(site, options.reviews, (await sendOne(mutate)).patch);
    for (const target of [mutate, await site.target('validate')]) await sendMany(target, options.reviews);
    await pacedBatch(site, other, patched);

    const count = Math.ceil(options.jobs / BATCH);
    const startedMicros = cpuMicros(site.pid());
    const { batches } = await interleave(count, { batches: () => pacedBatch(site, other, patched) });
    const cpuMs = (cpuMicros(site.pid()) - startedMicros) / 1000 / (2 * count * BATCH);
    const timesOf = (side: 'ours' | 'numbered' | 'theirs' | 'canned') => batches.flatMap((batch) => batch[side]);
    const [ours, theirs] = [timesOf('ours'), timesOf('theirs')];
    report.score({
      measure: 'Job creation, p50, against two webhooks that do nothing',
      detail: bothMs(ours, theirs),
      result: median(ours) / median(theirs),
      unit: 'times',
      target: 1.25,
    });
    report.figure(
      "Job creation, p50, if its name ends in a number and so Helm's release Secret is read, and with the two webhooks",
      compared(timesOf('numbered'), theirs),
    );
    report.figure('Job creation, p95, with jobgate and with the two webhooks', bothMs(ours, theirs, 0.95));
    report.figure(
      "Job creation, p50, if those webhooks return a copy of jobgate's patch, and if they do not",
      compared(timesOf('canned'), theirs),
    );
    report.figure("jobgate's CPU for each Job, recording its start included", `${cpuMs.toFixed(1)} ms`);

    const bursts = await interleave(Math.ceil(count / 2), {
      ours: async () => burst(await release(site, 'enforce'), true),
      theirs: () => burst(other, false),
    });
    report.figure(
      'Job creation, p50, back to back, with jobgate and with the two webhooks',
      compared(bursts.ours.flat(), bursts.theirs.flat()),
    );
  });
