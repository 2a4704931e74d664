import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { messageOf, UserError } from '../runtime/errors.js';
import * as advise from './advise/command.js';
import * as completion from './completion.js';
import * as doctor from './doctor/command.js';
import * as explain from './explain/command.js';
import * as forget from './forget.js';
import * as hash from './hash.js';
import { inCommanderOrder } from './kubectl-spellings.js';
import * as mutate from './mutate.js';
import * as adopt from './record/adopt.js';
import * as markDone from './record/mark-done.js';
import * as report from './report/command.js';
import * as rerun from './rerun/command.js';
import { printLines, type Io } from './shared/output.js';
import * as runs from './runs.js';
import * as serve from './serve/command.js';
import * as status from './status/command.js';
import * as uninstall from './uninstall/command.js';

/** Each loads the heavy libraries only when it runs. */
const COMMANDS = [
  serve,
  advise,
  hash,
  mutate,
  status,
  explain,
  runs,
  report,
  rerun,
  forget,
  markDone,
  adopt,
  doctor,
  uninstall,
  completion,
];
const USAGE_EXIT_CODE = 2;

function createProgram(io: Io): Command {
  const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
    version: string;
  };
  const program = new Command('jobgate')
    .description('Makes a Kubernetes Job run exactly when it should.')
    .version(version)
    .exitOverride()
    .configureOutput({ writeOut: (text) => io.stdout.write(text), writeErr: (text) => io.stderr.write(text) });
  for (const command of COMMANDS) command.register(program, io);
  return program;
}

/** Resolves to the exit code. */
export async function run(args: readonly string[], io: Io): Promise<number> {
  try {
    await createProgram(io).parseAsync(inCommanderOrder(args), { from: 'user' });
    return Number(io.exitCode ?? 0);
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : USAGE_EXIT_CODE;
    await printLines(io.stderr, [`jobgate: ${messageOf(error)}`]);
    return error instanceof UserError ? error.exitCode : 1;
  }
}
