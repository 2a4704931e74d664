import { execFileSync } from 'node:child_process';
import { cpus, loadavg, totalmem } from 'node:os';
import { resolve } from 'node:path';
import type { Workspace } from '../e2e/testbed/workspace.js';
import { inWorkspace } from './in-workspace.js';
import { parseOptions, type Options, type PartName } from './options.js';
import { creation } from './parts/creation.js';
import { duplicate } from './parts/duplicate.js';
import { fleet } from './parts/fleet.js';
import { gates } from './parts/gates.js';
import { memory } from './parts/memory.js';
import { outsiders } from './parts/outsiders.js';
import { releases } from './parts/releases.js';
import { report as fleetReport } from './parts/report.js';
import { reviews } from './parts/reviews.js';
import { scale } from './parts/scale.js';
import { soak } from './parts/soak.js';
import { createReport, type Report } from './report.js';
import { startSite, type Site } from './site.js';

export interface Bench {
  options: Options;
  report: Report;
  /** Runs the work on a new control plane whose ledger holds 100 records, so that no part disturbs the next. */
  withSite<T>(work: (site: Site) => Promise<T>): Promise<T>;
}

const PARTS: Record<PartName, (bench: Bench) => Promise<void>> = {
  reviews,
  creation,
  duplicate,
  gates,
  outsiders,
  memory,
  releases,
  scale,
  report: fleetReport,
  fleet,
  soak,
};

async function runOn<T>(workspace: Workspace, work: (site: Site) => Promise<T>) {
  const site = await startSite(workspace);
  try {
    await site.growTo(100);
    await site.restart();
    return await work(site);
  } finally {
    site.bed.close();
  }
}

const withSite: Bench['withSite'] = (work) => inWorkspace((workspace) => runOn(workspace, work));

/** Resolves to the exit code. */
export async function main(argv: string[]) {
  const options = parseOptions(argv);
  if (options.etcdDir) process.env.PATH = `${resolve(options.etcdDir)}:${process.env.PATH}`;
  const [etcd] = /[\d.]+/.exec(execFileSync('etcd', ['--version'], { encoding: 'utf8' }))!;
  const report = createReport();
  const machine = `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(
    `Node ${process.versions.node}, etcd ${etcd}, ${machine}, load average ${loadavg()[0]!.toFixed(1)} at the start\n`,
  );
  try {
    for (const name of options.parts) {
      console.error(`bench: ${name}, at ${Math.round(process.uptime())} s`);
      await PARTS[name]({ options, report, withSite });
    }
  } finally {
    console.log(`\n${report.markdown()}`);
  }
  return report.meetsEveryTarget() ? 0 : 1;
}
