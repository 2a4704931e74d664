import { readFileSync } from 'node:fs';
import { eventually } from '../../e2e/testbed/eventually.js';
import { succeeded } from '../../e2e/testbed/workspace.js';
import type { Bench } from '../main.js';
import { whole } from '../report.js';
import { seedRuns } from '../seed.js';
import { MAX_PEAK_MIB } from './memory.js';

const PEAK_PROBE = `import { writeFileSync } from 'node:fs';
process.on('exit', () => writeFileSync(process.env.BENCH_PEAK_FILE, String(process.resourceUsage().maxRSS)));`;

/** The worst case: each JobRun is a series of its own that enforce would skip, and so has a place in the report. */
export const report = ({ options, report: results, withSite }: Bench) =>
  withSite(async ({ bed, ns }) => {
    const [original] = await ns.jobRuns();
    await bed.jobgate.stop();
    const each = Math.ceil(options.records / options.fleetNamespaces);
    const duplicates = {
      stopped: 0,
      audited: 1,
      wouldReject: 0,
      ground: 'migration',
      lastAt: original.spec.finishedAt,
    };
    for (let index = 0; index < options.fleetNamespaces; index++) {
      const namespace = `team-${index}`;
      await bed.api.create({
        kind: 'Namespace',
        metadata: { name: namespace, labels: { 'jobgate.dev/mode': 'audit' } },
      });
      const run = {
        ...original,
        metadata: { ...original.metadata, namespace },
        spec: { ...original.spec, duplicates },
      };
      await seedRuns(bed.cluster.etcdUrl, run, 0, each);
    }
    const records = each * options.fleetNamespaces;
    const last = { namespace: `team-${options.fleetNamespaces - 1}` };
    await eventually(async () => (await bed.api.list('JobRun', last)).length === each, { timeoutMs: 300_000 });

    const peakFile = bed.workspace.file('peak', '');
    const env = { NODE_OPTIONS: `--import=${bed.workspace.file('peak.mjs', PEAK_PROBE)}`, BENCH_PEAK_FILE: peakFile };
    for (const format of ['markdown', 'json', 'yaml']) {
      const startedMs = performance.now();
      const printed = succeeded(await bed.cli(['report', '-A', '-o', format], { env, timeoutMs: 600_000 }));
      const seconds = (performance.now() - startedMs) / 1000;
      const counted = format === 'json' && JSON.parse(printed).items.reduce((sum, item) => sum + item.wouldSkip, 0);
      if (counted !== false && counted !== records) throw new Error(`The report counted ${counted} of ${records}`);
      results.score({
        measure: `Peak memory of jobgate report -A -o ${format}`,
        detail: `${options.fleetNamespaces} namespaces, ${whole(records)} JobRuns, ${seconds.toFixed(0)} s`,
        result: Number(readFileSync(peakFile, 'utf8')) / 1024,
        unit: 'MiB',
        target: MAX_PEAK_MIB,
      });
    }
  });
