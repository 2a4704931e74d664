import { Command, InvalidArgumentError, Option } from 'commander';

const PARTS = [
  'reviews',
  'creation',
  'duplicate',
  'gates',
  'outsiders',
  'memory',
  'releases',
  'scale',
  'report',
  'fleet',
  'soak',
] as const;
export type PartName = (typeof PARTS)[number];

export interface Options {
  parts: PartName[];
  rounds: number;
  reviews: number;
  jobs: number;
  records: number;
  outsiders: number;
  fleetNamespaces: number;
  fleetJobs: number;
  soakMinutes: number;
  etcdDir?: string;
}

const QUICK: Partial<Options> = {
  parts: ['reviews', 'duplicate', 'outsiders', 'scale'],
  rounds: 3,
  reviews: 2000,
  jobs: 15,
  records: 15_000,
  outsiders: 100,
};

function count(flag: string, description: string, preset: number, least: number, most: number) {
  return new Option(`${flag} <n>`, description).default(preset).argParser((text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Use a whole number from ${least} to ${most}.`);
  });
}

export function parseOptions(argv: string[]) {
  const parts = new Option('--parts <name...>', 'what to measure').choices(PARTS);
  return new Command('npm run bench --')
    .description('Measures jobgate beside its rivals. Exits with 1 if a target is missed.')
    .addOption(new Option('--quick', 'fewer parts and smaller sizes: about two minutes').implies(QUICK))
    .addOption(parts.default(PARTS.slice(0, -2), 'all but fleet and soak'))
    .addOption(count('--rounds', 'turns that each server gets at reviews', 9, 1, 100))
    .addOption(count('--reviews', 'reviews in a turn', 5000, 100, 100_000))
    .addOption(count('--jobs', 'timed Job creations for each side', 100, 5, 2000))
    .addOption(count('--records', 'JobRuns in the large ledger; also measured at a tenth', 50_000, 1000, 200_000))
    .addOption(count('--outsiders', 'large Jobs and ConfigMaps; also measured at a tenth', 350, 10, 2000))
    .addOption(count('--fleet-namespaces', 'namespaces of the fleet, and of the report', 200, 1, 2000))
    .addOption(count('--fleet-jobs', 'Jobs of the fleet, half of them duplicates', 5000, 4, 100_000))
    .addOption(count('--soak-minutes', 'length of the soak', 10, 1, 240))
    .option('--etcd-dir <directory>', 'use the etcd in this directory')
    .parse(argv)
    .opts<Options>();
}
