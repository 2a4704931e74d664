import { Command, InvalidArgumentError, Option } from 'commander';

const PARTS = ['reviews', 'creation', 'duplicate', 'outsiders', 'memory', 'scale', 'soak'] as const;
export type PartName = (typeof PARTS)[number];

export interface Options {
  parts: PartName[];
  rounds: number;
  reviews: number;
  jobs: number;
  records: number;
  outsiders: number;
  soakMinutes: number;
}

function count(flag: string, description: string, preset: number, least: number, most: number) {
  return new Option(`${flag} <n>`, description).default(preset).argParser((text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Use a whole number from ${least} to ${most}.`);
  });
}

export function parseOptions(argv: string[]) {
  const parts = new Option('--parts <name...>', 'what to measure').choices(PARTS);
  return new Command('npm run bench --')
    .description('Measures jobgate beside its rivals. Exits with 1 if a must is missed.')
    .addOption(parts.default(PARTS.slice(0, -1), 'all but soak'))
    .addOption(count('--rounds', 'turns that each server gets at reviews', 9, 1, 100))
    .addOption(count('--reviews', 'reviews in a turn', 5000, 100, 100_000))
    .addOption(count('--jobs', 'timed Job creations for each side', 100, 5, 2000))
    .addOption(count('--records', 'JobRuns in the large ledger', 50_000, 1000, 200_000))
    .addOption(count('--outsiders', 'Jobs in a namespace that has not opted in', 2000, 100, 20_000))
    .addOption(count('--soak-minutes', 'length of the soak', 10, 1, 240))
    .parse(argv)
    .opts<Options>();
}
