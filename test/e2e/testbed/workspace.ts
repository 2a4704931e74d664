import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { eventually, Hopeless } from './eventually.js';

export interface RunOptions {
  stdin?: string;
  env?: Record<string, string | undefined>;
  cwd?: string;
  timeoutMs?: number;
}

export interface RunResult {
  /** Null if a signal ended the program. */
  code: number | null;
  stdout: string;
  stderr: string;
}

export type Workspace = ReturnType<typeof createWorkspace>;
export type Daemon = ReturnType<Workspace['start']>;

/** Returns the output of a command that must have worked. */
export function succeeded({ code, stdout, stderr }: RunResult) {
  if (code !== 0) throw new Error(`The command exited with ${code}:\n${stderr}${stdout}`);
  return stdout;
}

/** A temporary directory, and the processes that run in it. */
export function createWorkspace() {
  const root = fs.mkdtempSync(join(tmpdir(), 'jobgate-e2e-'));
  const [logs, scratch] = [join(root, 'logs'), join(root, 'scratch')];
  for (const path of [logs, scratch]) fs.mkdirSync(path);
  const directory = (name: string) => fs.mkdtempSync(join(scratch, `${name}-`));
  // Nothing else is inherited, so no tool can find the developer's own clusters or settings.
  const baseEnv = { PATH: process.env.PATH, HOME: directory('home'), TMPDIR: directory('tmp') };
  const running = new Map<ChildProcess, Promise<number | null>>();

  function launch(command: string, args: string[], options: SpawnOptions) {
    // The kernel then ends the child even if this process dies with no chance to clean up.
    const child = spawn('setpriv', ['--pdeathsig', 'KILL', command, ...args], {
      ...options,
      cwd: options.cwd ?? baseEnv.HOME,
      env: { ...baseEnv, ...options.env },
    });
    const exited = new Promise<number | null>((resolve, reject) => child.once('exit', resolve).once('error', reject));
    running.set(child, exited);
    child.once('exit', () => running.delete(child));
    return { child, exited };
  }

  async function run(command: string, args: string[], { stdin, env, cwd, timeoutMs = 110_000 }: RunOptions = {}) {
    const { child, exited } = launch(command, args, { env, cwd, timeout: timeoutMs, killSignal: 'SIGKILL' });
    // A program may exit without reading its input.
    child.stdin!.on('error', () => {}).end(stdin);
    const [code, stdout, stderr] = await Promise.all([
      exited,
      ...[child.stdout!, child.stderr!].map(async (stream) => Buffer.concat(await stream.toArray()).toString()),
    ]);
    fs.appendFileSync(join(logs, 'commands.log'), `$ ${command} ${args.join(' ')}\n${stderr}(exit ${code})\n`);
    return { code, stdout, stderr } as RunResult;
  }

  /** Starts a server. Its output is appended to logs/NAME.log. */
  function start(name: string, command: string, args: string[], { env, cwd }: RunOptions = {}) {
    const logFile = join(logs, `${name}.log`);
    const log = fs.openSync(logFile, 'a');
    const { child, exited } = launch(command, args, { env, cwd, stdio: ['ignore', log, log] });
    fs.closeSync(log);
    const output = () => fs.readFileSync(logFile, 'utf8');
    return {
      pid: child.pid!,
      exited,
      output,
      isRunning: () => running.has(child),
      /** Sends a signal and returns the exit code. */
      end(signal: NodeJS.Signals) {
        child.kill(signal);
        return exited;
      },
      /** Like eventually, but gives up if the server exits, and then shows its log. */
      async until(check: () => unknown) {
        const checkWhileRunning = () => {
          if (!running.has(child)) throw new Hopeless(`It exited with ${child.exitCode ?? child.signalCode}`);
          return check();
        };
        await eventually(checkWhileRunning, { timeoutMs: 120_000 }).catch((cause) => {
          throw new Error(`${name} did not become ready. Its log ends:\n${output().slice(-3000)}`, { cause });
        });
      },
    };
  }

  return {
    logs,
    directory,
    run,
    start,
    file(name: string, content: string) {
      const path = join(directory('file'), name);
      fs.writeFileSync(path, content);
      return path;
    },
    async close({ keepLogs = false } = {}) {
      for (const child of running.keys()) child.kill('SIGKILL');
      await Promise.allSettled(running.values());
      fs.rmSync(keepLogs ? scratch : root, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
