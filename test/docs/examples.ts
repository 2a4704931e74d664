/** Runs a page's examples. CONTRIBUTING.md tells how to mark one. */
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { eventually } from '../e2e/testbed/eventually.js';
import { blocksOf, PAGES, read, ROOT } from './pages.js';
import { runInShell, type Shell } from './shell.js';

/** `test` needs no cluster. */
export type Mark = 'test' | 'cluster';

const VARIES = [
  /\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(Z| UTC)?/g,
  /\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b/g,
  /\b[\da-f]{8,}\b/g,
  /\b(\d+(ms|[smhd]))+\b/g,
];
/** Events and records follow the answer that caused them, so these are asked again. */
const ONLY_READS = /^(kubectl (get|describe|events|auth can-i)|jobgate (runs|explain|doctor|status|report))\b/;

const linesOf = (text: string) =>
  VARIES.reduce((masked, pattern) => masked.replace(pattern, '#'), text)
    .split('\n')
    .map((line) => line.trim().replace(/\s+/g, ' '))
    .filter(Boolean);

/** Whether the output is what the page shows, apart from times, hashes, spacing, and what `...` stands for. */
export function matches(shown: string, output: string) {
  const literal = (text: string) => text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&');
  const patterns = linesOf(shown).map((line) =>
    line === '...' ? '(?:.*\\n)*' : `${line.split('...').map(literal).join('.*')}\\n`,
  );
  return new RegExp(`^${patterns.join('')}$`).test([...linesOf(output), ''].join('\n'));
}

export function commandsOf(transcript: string) {
  if (!transcript.startsWith('$ ')) throw new Error(`An example must start with "$ ":\n${transcript}`);
  return transcript
    .split(/^\$ /m)
    .slice(1)
    .map((part) => {
      const [command] = /^(?:.*\\\n)*.*/.exec(part)!;
      return { command, shown: part.slice(command.length + 1) };
    });
}

export const pagesWith = (mark: Mark) =>
  PAGES.filter((page) => blocksOf(read(page)).some((block) => block.mark === mark));

/** Throws at the first command that prints something else. `namespace` takes the place of `shop`, in and out. */
export async function runExamples(markdown: string, mark: Mark, shell: Shell, namespace = 'shop') {
  const moved = (text: string) => text.replace(/(?<=(\s-n|\bnamespace:?)[ =])shop(?![\w-])/g, namespace);
  async function check({ command, shown }: { command: string; shown: string }) {
    const output = (await runInShell(moved(command), shell)).output.replaceAll(namespace, 'shop');
    if (!matches(shown, output)) throw new Error(`$ ${command}\nThe page shows:\n${shown}\nIt printed:\n${output}`);
  }

  cpSync(join(ROOT, 'examples'), join(shell.cwd, 'examples'), { recursive: true });
  for (const block of blocksOf(markdown)) {
    if (block.mark?.startsWith('file=')) {
      const path = join(shell.cwd, block.mark.slice('file='.length));
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, moved(block.body));
    }
    if (block.mark !== mark) continue;
    for (const step of commandsOf(block.body)) {
      const repeats = mark === 'cluster' && ONLY_READS.test(step.command);
      await eventually(() => check(step), { timeoutMs: repeats ? 30_000 : 0, intervalMs: 1000 });
    }
  }
}
