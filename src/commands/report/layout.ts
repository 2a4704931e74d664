/** The report for people, as blocks that a terminal and Markdown each print in their own way. */
import { PREFIX } from '../../rules/job/names.js';
import type { Totals } from '../../rules/runs/totals.js';
import { formatDuration } from '../shared/duration.js';
import { addTotals, noTotals, type NamespaceReport, type OtherChange, type SeriesReport } from './tally.js';

/** A name is the user's own text. */
export type Cell = string | { name: string };
export type Block = { heading: string } | { text: string } | { command: string } | { table: Cell[][] };

/** For each namespace, in a report on several. */
const MAX_ROWS = 10;

const OTHER_CHANGES: Record<OtherChange, string> = {
  refuse: 'refuse it, for a bad setting',
  wait: 'make it wait',
  fail: 'fail it, after its wait-timeout',
  pass: 'complete it without a pod',
};

const count = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? '' : 's'}`;

function overview(items: NamespaceReport[]): Cell[][] {
  const row = (name: Cell, mode: string, of: Totals): Cell[] => [
    name,
    mode,
    ...[of.ran, of.failed, of.skipped, of.rejected, of.wouldSkip, of.wouldReject].map(String),
    formatDuration(of.secondsSaved * 1000),
  ];
  const sum = noTotals();
  for (const item of items) addTotals(sum, item);
  return [
    ['Namespace', 'Mode', 'Ran', 'Failed', 'Skipped', 'Rejected', 'Would skip', 'Would reject', 'Saved'],
    ...items.map((item) => row({ name: item.namespace }, item.mode, item)),
    ...(items.length > 1 ? [row('Total', '', sum)] : []),
  ];
}

function changesTo({ name, ground, wouldSkip, wouldReject, would }: SeriesReport): Cell[][] {
  const changes = [
    wouldReject > 0 && [`reject ${count(wouldReject, 'duplicate')}`, (wouldSkip === 0 && ground) || 'none needed'],
    wouldSkip > 0 && [`skip ${count(wouldSkip, 'duplicate')}`, ground ?? 'not on record'],
    would !== undefined && [OTHER_CHANGES[would], '-'],
  ];
  return changes.flatMap((change) => (change ? [[{ name }, ...change]] : []));
}

function limited(heading: string[], rows: Cell[][], { namespace }: NamespaceReport, maxRows: number): Block[] {
  if (rows.length === 0) return [];
  const rest = [{ text: `To see ${rows.length - maxRows} more:` }, { command: `jobgate report -n ${namespace}` }];
  return [{ table: [heading, ...rows.slice(0, maxRows)] }, ...(rows.length > maxRows ? rest : [])];
}

const givesAnError = ({ wouldReject, would }: SeriesReport): boolean =>
  wouldReject > 0 || would === 'refuse' || would === 'fail';

function assessment({ ran, series, secondsWouldSave, seriesSeenOnce }: NamespaceReport, hasChanges: boolean): string[] {
  if (ran === 0) return ['No Job has run yet. Deploy twice, then read this again.'];
  return [
    !hasChanges && 'So far, enforce would have stopped no Job.',
    series.some(givesAnError) && 'Take care: a Job that is rejected, refused or failed gives its creator an error.',
    secondsWouldSave > 0 && `Enforce would have saved ${formatDuration(secondsWouldSave * 1000)}.`,
    seriesSeenOnce > 0 && `${seriesSeenOnce} series came only once. Deploy again to see what becomes of a duplicate.`,
  ].filter((text) => text !== false);
}

function inAudit(item: NamespaceReport, command: string, maxRows: number): Block[] {
  // What can break a deploy comes first, so that the limit never hides it behind a skip.
  const changes = item.series.toSorted((a, b) => Number(givesAnError(b)) - Number(givesAnError(a))).flatMap(changesTo);
  return [
    { heading: `${item.namespace} is in audit` },
    ...limited(['Series', 'Enforce would', 'Ground'], changes, item, maxRows),
    ...assessment(item, changes.length > 0).map((text) => ({ text })),
    ...suggestions(item, maxRows),
    { text: 'To enforce:' },
    { command },
  ];
}

function suggestions(item: NamespaceReport, maxRows: number): Block[] {
  const rows = item.series.flatMap(({ name, couldSkip }) => (couldSkip > 0 ? [[{ name }, String(couldSkip)]] : []));
  const text = `These Argo CD hooks are migrations, and run on every sync. To skip them, set ${PREFIX}run: on-change.`;
  return rows.length > 0 ? [{ text }, ...limited(['Series', 'Ran unchanged'], rows, item, maxRows)] : [];
}

function savings(item: NamespaceReport): Block[] {
  const rows = item.series
    .filter(({ skipped, rejected }) => skipped + rejected > 0)
    .map(({ name, ground, skipped, rejected, secondsSaved }) => [
      { name },
      ...[String(skipped), String(rejected), ground ?? '-', formatDuration(secondsSaved * 1000)],
    ]);
  return limited(['Series', 'Skipped', 'Rejected', 'Ground', 'Saved'], rows, item, Infinity);
}

/** A report on one namespace goes into every series. */
export function layoutOf(items: NamespaceReport[], isOfAll: boolean): Block[] {
  const maxRows = isOfAll ? MAX_ROWS : Infinity;
  return [
    { table: overview(items) },
    ...items.flatMap((item) => [
      ...(isOfAll ? [] : savings(item)),
      ...(item.enforceCommand ? inAudit(item, item.enforceCommand, maxRows) : []),
    ]),
  ];
}
