import { setTimeout as sleep } from 'node:timers/promises';
import type { WriteStream } from 'node:tty';
import { Option, type Command } from 'commander';
import { hasStatus, NoAnswer } from '../../cluster/client/api.js';
import { show } from '../../rules/job/text.js';
import { EXIT_CODES, messageOf, UserError } from '../../runtime/errors.js';
import { clusterCommand, namespaceOption, withCluster, type Cluster, type ClusterOptions } from '../shared/connect.js';
import { formatDuration, parseTimeout } from '../shared/duration.js';
import { describeMode, findMode, findOwnNamespace } from '../shared/installation.js';
import { outputOption, printable, printData, printLines, write, type Io } from '../shared/output.js';
import { readStatus, type Scope } from './read.js';
import type { ReleaseStatus } from './report.js';
import { frameOf, screenOf } from './screen.js';

interface StatusOptions extends ClusterOptions {
  allNamespaces?: boolean;
  watch?: boolean;
  wait?: boolean;
  timeout?: number;
}

const POLL_MS = 2000;
const DEFAULT_TIMEOUT_MS = 1_800_000;
const [HOME, CLEAR_LINE, CLEAR_BELOW] = ['\u001b[H', '\u001b[2K', '\u001b[J'];
const CLEAR_SCREEN = `${HOME}\u001b[2J`;

const hasFailed = ({ state }: ReleaseStatus): boolean => state === 'Failed' || state === 'Stuck';
const isOver = (items: ReleaseStatus[]): boolean =>
  items.some(hasFailed) || items.every(({ state }) => state === 'Settled');

async function describeNothing({ api }: Cluster, { namespace, release, ownNamespace }: Scope): Promise<string> {
  const mode = namespace && (await findMode(api, namespace, ownNamespace));
  if (namespace && mode === 'off') return describeMode(mode, namespace);
  const where = namespace ? `namespace ${namespace}` : 'any namespace';
  return release === undefined
    ? `no Job or waiting pod was deployed in ${where} in the last day. For an older deploy, name its release`
    : `release ${show(release)} has no Job or waiting pod in ${where}. Check its name and -n, or leave the name out`;
}

async function print(
  cluster: Cluster,
  scope: Scope,
  items: ReleaseStatus[],
  { output, watch }: StatusOptions,
  io: Io,
): Promise<void> {
  if (watch && output === 'yaml') await printLines(io.stdout, ['---']);
  if (output) return printData(io, output, { items });
  if (items.length === 0) return printLines(io.stderr, [`note: ${await describeNothing(cluster, scope)}`]);
  return printLines(io.stdout, [...screenOf(items, cluster.api.nowMs()), ...(watch ? [''] : [])]);
}

/** Overwrites the last frame. Clearing the screen would flicker, and push each frame into the scrollback. */
async function redraw(cluster: Cluster, scope: Scope, items: ReleaseStatus[], terminal: WriteStream): Promise<void> {
  const lines =
    items.length > 0
      ? frameOf(items, cluster.api.nowMs(), terminal.rows || Infinity, terminal.columns || Infinity)
      : [printable(`note: ${await describeNothing(cluster, scope)}`)];
  await write(terminal, HOME + lines.map((line) => `${CLEAR_LINE}${line}\n`).join('') + CLEAR_BELOW);
}

/** A command that is pasted must reach the cluster that was asked about. */
function forSameCluster(items: ReleaseStatus[], { kubeconfig, context }: StatusOptions): ReleaseStatus[] {
  const word = (text: string): string => (/^[\w@:./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);
  const flags = Object.entries({ kubeconfig, context }).map(([flag, value]) =>
    value ? ` --${flag} ${word(value)}` : '',
  );
  for (const { next } of items.flatMap(({ steps }) => steps)) if (next) next.command += flags.join('');
  return items;
}

const isOutage = (error: unknown): boolean => error instanceof NoAnswer || hasStatus(error, 429, 500, 502, 503, 504);

/** Once the cluster has answered, an outage only delays the next look, until `untilMs`. */
async function outlasting<T>(look: () => Promise<T>, untilMs: number, io: Io): Promise<T> {
  for (let isTold = false; ; isTold = true) {
    try {
      return await look();
    } catch (error) {
      if (!isOutage(error) || Date.now() >= untilMs) throw error;
      if (!isTold) await printLines(io.stderr, [`note: ${messageOf(error)}. Trying again`]);
      await sleep(POLL_MS);
    }
  }
}

/** It polls, because a status rests on many kinds of object, and on the time. */
async function follow(cluster: Cluster, scope: Scope, options: StatusOptions, io: Io): Promise<ReleaseStatus[]> {
  const { watch, wait, output, timeout = DEFAULT_TIMEOUT_MS } = options;
  const terminal = io.stdout as WriteStream;
  const redraws = watch && !output && terminal.isTTY;
  const untilMs = wait ? Date.now() + timeout : Infinity;
  const look = async (): Promise<ReleaseStatus[]> => forSameCluster(await readStatus(cluster.api, scope), options);
  let items = await look();
  if (redraws) await write(terminal, CLEAR_SCREEN);
  for (let last = '', wasOver = false; ; items = await outlasting(look, untilMs, io)) {
    const seen = JSON.stringify(items);
    // One look could fall between two steps, or come before a failed container's output is on record.
    const isLast = wait ? (wasOver && isOver(items)) || Date.now() >= untilMs : !watch || io.stdout.destroyed;
    if (redraws && isLast) await write(terminal, CLEAR_SCREEN);
    if (redraws && !isLast) await redraw(cluster, scope, items, terminal);
    else if (redraws || (watch && seen !== last)) await print(cluster, scope, items, options, io);
    if (isLast) return items;
    [last, wasOver] = [seen, isOver(items)];
    await sleep(POLL_MS);
  }
}

async function status(cluster: Cluster, release: string | undefined, options: StatusOptions, io: Io): Promise<void> {
  const { allNamespaces, watch, wait, timeout } = options;
  if (timeout !== undefined && !wait) throw new UserError('--timeout limits --wait. Pass both, or neither', 2);
  const namespace = allNamespaces ? undefined : cluster.namespace;
  const scope = {
    namespace,
    release,
    ownNamespace: await findOwnNamespace(cluster.api),
    helmStorage: cluster.helmStorage,
  };
  const items = await follow(cluster, scope, options, io);
  // A misspelt name must not pass for a deploy that went well.
  if (release !== undefined && items.length === 0) throw new UserError(await describeNothing(cluster, scope));
  if (!watch) await print(cluster, scope, items, options, io);
  if (wait && items.some(hasFailed)) io.exitCode = EXIT_CODES.failed;
  else if (wait && !isOver(items)) {
    const waited = formatDuration(timeout ?? DEFAULT_TIMEOUT_MS);
    throw new UserError(`the deploy has not settled within ${waited}, and goes on`, EXIT_CODES.timedOut);
  }
}

const EXAMPLES = `
Examples:
  jobgate status -n shop
  jobgate status -A --watch
  helm upgrade shop ./chart -n shop && jobgate status shop -n shop --wait

It needs only the rights of the role view. Without a release, it shows the deploys of the last day,
and any that is unfinished. --wait exits with 4 if the deploy has failed or is stuck, and with 5 at
its timeout.`;

export function register(program: Command, io: Io): void {
  clusterCommand(program, 'status')
    .description('show the last deploy of each release: what ran, what waits, and why it failed or is stuck')
    .argument('[release]', 'only this Helm release, Argo CD application or Flux Kustomization')
    .addOption(namespaceOption("the namespace (default: the context's)"))
    .addOption(new Option('-A, --all-namespaces', 'every namespace'))
    .option('-w, --watch', 'keep showing it as it changes')
    .option('--wait', 'end when the deploy has settled, failed or got stuck')
    .option('--timeout <duration>', 'how long --wait waits (default: 30m)', parseTimeout)
    .addOption(outputOption())
    .addHelpText('after', EXAMPLES)
    .action((release: string | undefined, options: StatusOptions) =>
      withCluster(options, io, (cluster) => status(cluster, release, options, io)),
    );
}
