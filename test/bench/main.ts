import { cpus, loadavg, totalmem } from 'node:os';
import { createWorkspace, type Workspace } from '../e2e/testbed/workspace.js';
import { parseOptions, type Options, type PartName } from './options.js';
import { creation } from './parts/creation.js';
import { duplicate } from './parts/duplicate.js';
import { memory } from './parts/memory.js';
import { outsiders } from './parts/outsiders.js';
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
  outsiders,
  memory,
  scale,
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

async function withSite<T>(work: (site: Site) => Promise<T>) {
  const workspace = createWorkspace();
  let keepLogs = true;
  try {
    const result = await runOn(workspace, work);
    keepLogs = Boolean(process.env.JOBGATE_KEEP_LOGS);
    return result;
  } finally {
    await workspace.close({ keepLogs });
    if (keepLogs) console.error(`bench: logs are in ${workspace.logs}`);
  }
}

/** Resolves to the exit code. */
export async function main(argv: string[]) {
  const options = parseOptions(argv);
  const report = createReport();
  const machine = `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`Node ${process.versions.node}, ${machine}, load average ${loadavg()[0]!.toFixed(1)} at the start\n`);
  try {
    for (const name of options.parts) {
      console.error(`bench: ${name}`);
      await PARTS[name]({ options, report, withSite });
    }
  } finally {
    console.log(report.markdown());
  }
  return report.meetsEveryMust() ? 0 : 1;
}
