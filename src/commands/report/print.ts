import { show, unicodeEscape } from '../../rules/job/text.js';
import { printData, printLines, printTable, type Io } from '../shared/output.js';
import type { Block, Cell } from './layout.js';
import type { NamespaceReport } from './tally.js';

export async function printForTerminal(io: Io, blocks: Block[]): Promise<void> {
  const textOf = (cell: Cell): string => (typeof cell === 'string' ? cell : show(cell.name));
  for (const [index, block] of blocks.entries()) {
    const last = blocks[index - 1];
    const isApart = 'heading' in block || (last !== undefined && ('table' in last || 'command' in last));
    if (isApart) await printLines(io.stdout, ['']);
    if ('table' in block) {
      const [heading = [], ...rows] = block.table.map((row) => row.map(textOf));
      await printTable(io, [heading.map((title) => title.toUpperCase().replaceAll(' ', '-')), ...rows]);
    } else {
      const line = 'heading' in block ? `${block.heading}:` : 'text' in block ? block.text : `  ${block.command}`;
      await printLines(io.stdout, [line]);
    }
  }
}

/**
 * In a code span nothing is a link, a mention, an image or HTML. Markdown has no escape for a backtick there, and
 * renderers differ over a pipe in a table, so those two are written as JSON would escape them.
 */
function codeSpan(text: string): string {
  const escaped = show(text).replace(/[`|]/g, unicodeEscape);
  return `\`${escaped}\``;
}

function markdownOf(block: Block): string[] {
  if ('heading' in block) return [`### ${block.heading}`];
  if ('text' in block) return [block.text];
  if ('command' in block) return ['```sh', block.command, '```'];
  const [heading = [], ...rows] = block.table;
  const textOf = (cell: Cell): string => (typeof cell === 'string' ? cell : codeSpan(cell.name));
  return [heading, heading.map(() => '---'), ...rows].map((row) => `| ${row.map(textOf).join(' | ')} |`);
}

export async function printMarkdown(io: Io, blocks: Block[], date: string): Promise<void> {
  await printLines(io.stdout, [`## jobgate report, ${date}`]);
  for (const block of blocks) await printLines(io.stdout, ['', ...markdownOf(block)]);
}

/** As `printData` would print them, a namespace at a time. */
export async function printJson(io: Io, items: NamespaceReport[]): Promise<void> {
  if (items.length === 0) return printData(io, 'json', { items });
  await printLines(io.stdout, ['{', '  "items": [']);
  for (const item of items) {
    const lines = `${JSON.stringify(item, null, 2)}${item === items.at(-1) ? '' : ','}`.split('\n');
    await printLines(
      io.stdout,
      lines.map((line) => `    ${line}`),
    );
  }
  await printLines(io.stdout, ['  ]', '}']);
}

/** A namespace at a time: the YAML library's tree of a whole fleet would take hundreds of megabytes. */
export async function printYaml(io: Io, items: NamespaceReport[]): Promise<void> {
  await printLines(io.stdout, [items.length > 0 ? 'items:' : 'items: []']);
  for (const item of items) await printData(io, 'yaml', [item]);
}
