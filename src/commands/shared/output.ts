import type { Readable, Writable } from 'node:stream';
import { Option } from 'commander';
import { unicodeEscape } from '../../rules/job/text.js';

/** What a command may use of its process. `process` itself fits. */
export interface Io {
  stdin: Readable & { isTTY?: boolean };
  stdout: Writable;
  stderr: Writable & { isTTY?: boolean };
  env: Record<string, string | undefined>;
  exitCode?: number | string | null;
}

export type OutputFormat = 'json' | 'yaml';

export function outputOption(): Option {
  return new Option('-o, --output <format>', 'print for programs instead of people').choices(['json', 'yaml']);
}

/** Resolves once the data is handed over. A reader that has left, as `head` does, is no fault. */
export function write(stream: Writable, data: string | Uint8Array): Promise<void> {
  if (stream.destroyed) return Promise.resolve();
  // The callback below gets the error too, but an event that nobody listens to would end the process.
  if (stream.listenerCount('error') === 0) stream.on('error', () => {});
  return new Promise((resolve, reject) => {
    stream.write(data, (error?: NodeJS.ErrnoException | null) => {
      if (error && error.code !== 'EPIPE') reject(error);
      else resolve();
    });
  });
}

/** The characters that would move a terminal's cursor, break the line or reorder it. */
const UNPRINTABLE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

export function printable(text: string): string {
  return text.replace(UNPRINTABLE, unicodeEscape);
}

export function printLines(stream: Writable, lines: readonly string[]): Promise<void> {
  return write(stream, lines.map((line) => `${printable(line)}\n`).join(''));
}

export async function printData(io: Io, format: OutputFormat, data: unknown): Promise<void> {
  if (format === 'json') return printLines(io.stdout, JSON.stringify(data, null, 2).split('\n'));
  const { Document, visit } = await import('yaml');
  // Quotes whatever either version of YAML would read as something other than text.
  const document = new Document(data, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_key, node) {
      // Only in double quotes does YAML read an escape as the character.
      if (typeof node.value === 'string' && node.value.replaceAll('\n', '').match(UNPRINTABLE))
        node.type = 'QUOTE_DOUBLE';
    },
  });
  return printLines(io.stdout, document.toString({ lineWidth: 0 }).split('\n').slice(0, -1));
}

/** Aligns columns as kubectl does. A heading is just the first row. */
export function printTable(io: Io, rows: readonly (readonly string[])[]): Promise<void> {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, cell.length)));
  const lineOf = (row: string[]): string => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('   ');
  const lines = cells.map((row) => lineOf(row).trimEnd());
  return printLines(io.stdout, lines);
}
