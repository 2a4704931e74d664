/** Lays a status out in 100 columns of plain text. Every line that it returns is safe to print. */
import { stripVTControlCharacters } from 'node:util';
import { formatDuration } from '../shared/duration.js';
import { printable } from '../shared/output.js';
import { endMsOf, hasFailed, isUnfinished, type ReleaseStatus, type Step } from './report.js';

const WIDTH = 100;
const MAX_NAME_WIDTH = 38;
const MAX_VERSION_WIDTH = 12;
const BAR_WIDTH = 22;
const DETAIL = '    ';

/** East Asian scripts and emoji take two columns. Counting a few others so too only ends a line early. */
const columnsOf = (char: string): number => (char < '\u1100' || (char >= '\u2000' && char < '\u2300') ? 1 : 2);
const widthOf = (text: string): number => [...text].reduce((sum, char) => sum + columnsOf(char), 0);

/** The longest start of the text that fits. */
function fitting(text: string, width: number): string {
  let used = 0;
  return [...text].filter((char) => (used += columnsOf(char)) <= width).join('');
}

function cell(text: string, maxWidth: number): string {
  const safe = printable(text);
  return widthOf(safe) <= maxWidth ? safe : `${fitting(safe, maxWidth - 3)}...`;
}

/** Breaks at a space where there is one in the second half of the line. */
function wrapped(text: string, prefix: string, width = WIDTH): string[] {
  const lines: string[] = [];
  let rest = printable(text);
  do {
    const most = fitting(rest, width - prefix.length);
    const space = most === rest ? -1 : most.lastIndexOf(' ');
    const line = space > most.length / 2 ? most.slice(0, space + 1) : most;
    lines.push(prefix + line);
    rest = rest.slice(line.length);
  } while (rest !== '');
  return lines;
}

/** A shell joins lines that end in a backslash, so a long command can still be copied. */
function commandLines(command: string): string[] {
  const prefix = `${DETAIL}  `;
  const lines = wrapped(command, prefix, WIDTH - 1);
  const continues = (index: number): boolean => index > 0 && !lines[index - 1]!.endsWith(' ');
  return lines.map(
    (line, index) => (continues(index) ? line.slice(prefix.length) : line) + (index < lines.length - 1 ? '\\' : ''),
  );
}

/** Colours are dropped, and whatever else a terminal would act on is shown as an escape. */
function outputLines({ failure }: Step): string[] {
  const text = failure?.container && failure.message;
  const lines = text ? stripVTControlCharacters(text).split(/\r?\n/) : [];
  return lines.flatMap((line) => wrapped(line.replaceAll('\t', '    '), `${DETAIL}| `));
}

function detailLines(step: Step, hasNext: boolean): string[] {
  const { cause, next } = step;
  const advice = next && hasNext ? [...wrapped(`${next.remedy}:`, DETAIL), ...commandLines(next.command)] : [];
  return [...(cause ? wrapped(cause, DETAIL) : []), ...outputLines(step), ...advice].map((line) => line.trimEnd());
}

function barOf(step: Step, [fromMs, toMs]: [number, number], nowMs: number): string {
  const at = (ms: number): number =>
    Math.min(BAR_WIDTH - 1, Math.floor(((ms - fromMs) / Math.max(1, toMs - fromMs)) * BAR_WIDTH));
  const [created, end] = [at(Date.parse(step.createdAt)), at(endMsOf(step, nowMs))];
  const start = step.startedAt ? Math.min(at(Date.parse(step.startedAt)), end) : Infinity;
  const mark = (index: number): string =>
    index > end || index < Math.min(created, start) ? ' ' : index < start ? '.' : '#';
  return `[${Array.from({ length: BAR_WIDTH }, (_, index) => mark(index)).join('')}]`;
}

function tableOf(steps: readonly Step[], nowMs: number): string[] {
  // A workload that started in an earlier deploy would squeeze the rest into one column.
  const recent = steps.filter(({ state }) => state !== 'Started');
  const fromMs = Math.min(...(recent.length > 0 ? recent : steps).map(({ createdAt }) => Date.parse(createdAt)));
  const toMs = Math.max(...steps.map((step) => endMsOf(step, nowMs)));
  const rows = [
    ['NAME', 'VERSION', 'STATE', 'TIME', ' . waiting  # running'],
    ...steps.map((step) => [
      cell(step.name, MAX_NAME_WIDTH),
      cell(step.version ?? '-', MAX_VERSION_WIDTH),
      step.state,
      formatDuration(endMsOf(step, nowMs) - Date.parse(step.createdAt)),
      barOf(step, [fromMs, toMs], nowMs),
    ]),
  ];
  const widths = rows[0]!.map((_, column) => Math.max(...rows.map((row) => widthOf(row[column]!))));
  const padded = (text: string, column: number): string => text + ' '.repeat(widths[column]! - widthOf(text));
  return rows.map((row) => `  ${row.map(padded).join('  ')}`.trimEnd());
}

function releaseLines({ namespace, release, revision, state, steps }: ReleaseStatus, nowMs: number): string[] {
  const subject = `${release ?? 'Outside any release,'}${revision ? `, revision ${revision},` : ''} in namespace ${namespace}`;
  if (steps.length === 0) return wrapped(`${subject}: ${state}, with no Job to run`, '');
  const ended = steps.filter((step) => (state === 'Failed' ? hasFailed(step) : !isUnfinished(step)));
  const agoMs = nowMs - Math.max(...ended.map((step) => endMsOf(step, nowMs)));
  const when = state === 'Failed' || state === 'Settled' ? ` ${formatDuration(agoMs)} ago` : '';
  const [heading = '', ...rows] = tableOf(steps, nowMs);
  // Beside a Job that needs fixing, advice on the steps that wait for it would only distract.
  const needsFixing = (step: Step): boolean => step.state === 'Failed' || step.state === 'Stuck';
  const hasNext = (step: Step): boolean => step.state !== 'Blocked' || !steps.some(needsFixing);
  return [
    ...wrapped(`${subject}: ${state}${when}`, ''),
    '',
    heading,
    ...steps.flatMap((step, index) => [rows[index]!, ...detailLines(step, hasNext(step))]),
  ];
}

export const screenOf = (items: readonly ReleaseStatus[], nowMs: number): string[] =>
  items.flatMap((item, index) => [...(index > 0 ? [''] : []), ...releaseLines(item, nowMs)]);

/** The lines that a terminal of this size can show at once. What needs attention comes first. */
export function frameOf(items: readonly ReleaseStatus[], nowMs: number, rows: number, columns: number): string[] {
  const urgency = ({ state }: ReleaseStatus): number => ['Failed', 'Stuck', 'Progressing', 'Settled'].indexOf(state);
  const lines = screenOf(
    items.toSorted((a, b) => urgency(a) - urgency(b)),
    nowMs,
  );
  let used = 0;
  // The last two rows are for the note, and for the cursor.
  const shown = lines.filter((line) => (used += Math.ceil(widthOf(line) / columns) || 1) <= rows - 2);
  return used < rows
    ? lines
    : [...shown, `... and ${lines.length - shown.length} more lines. To see all, leave out --watch`];
}
