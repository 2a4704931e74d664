/** The advice for people: a row for each Job, and under it whatever there is to say. */
import { PREFIX } from '../../rules/job/names.js';
import { show } from '../../rules/job/text.js';
import type { Advice } from './advice.js';

const WIDTH = 100;
/** Leaves room for the longest kind and action. A longer name gets a line to itself. */
const MAX_NAME_WIDTH = 44;
const GAP = '   ';
const LABEL_WIDTH = 9;

/** Breaks at spaces. `lead` begins the first line, and the others hang under its end. */
function wrapped(lead: string, text: string): string[] {
  const lines: string[] = [];
  for (const word of text.split(' ')) {
    const last = lines.at(-1);
    if (last !== undefined && lead.length + last.length + word.length < WIDTH) lines[lines.length - 1] += ` ${word}`;
    else lines.push(word);
  }
  return lines.map((line, index) => (index === 0 ? lead : ' '.repeat(lead.length)) + line);
}

function detailsOf({ errors, groundEvidence, noise, recommendations, notes }: Advice): string[] {
  const labelled = (label: string, text: string): string[] => wrapped(`  ${label}`.padEnd(LABEL_WIDTH), text);
  return [
    ...errors.flatMap((error) => labelled('error', error)),
    ...(groundEvidence ? labelled('ground', groundEvidence) : []),
    ...noise.flatMap(({ evidence }) => labelled('noisy', evidence)),
    ...notes.flatMap((note) => labelled('note', note)),
    ...recommendations.flatMap(({ setting, value, reason }) => [
      ...labelled('set', `${PREFIX}${setting}: ${value}`),
      ...labelled('', `(${reason})`),
    ]),
  ];
}

function tableOf(items: Advice[]): string[] {
  const spansNamespaces = new Set(items.flatMap(({ namespace }) => namespace ?? [])).size > 1;
  const nameOf = ({ namespace, name }: Advice): string =>
    show(spansNamespaces && namespace ? `${namespace}/${name}` : name);
  const widest = (texts: string[]): number => texts.reduce((most, { length }) => Math.max(most, length), 0);
  const nameWidth = widest(['JOB', ...items.map(nameOf).filter(({ length }) => length <= MAX_NAME_WIDTH)]);
  const kindWidth = widest(items.map(({ kind }) => kind));
  function row(name: string, kind: string, action: string): string[] {
    if (name.length > nameWidth) return [name, ...row('', kind, action)];
    return [[name.padEnd(nameWidth), kind.padEnd(kindWidth), action].join(GAP)];
  }
  const blocks = items.map((item) => [...row(nameOf(item), item.kind, item.action), ...detailsOf(item)]);
  const isSetApart = (index: number): boolean => index > 0 && blocks[index]!.length + blocks[index - 1]!.length > 2;
  return [
    ...row('JOB', 'KIND', 'JOBGATE WILL'),
    ...blocks.flatMap((block, index) => (isSetApart(index) ? ['', ...block] : block)),
  ];
}

const count = ({ length }: unknown[], noun: string): string => `${length} ${noun}${length === 1 ? '' : 's'}`;

function summaryOf(items: Advice[]): string {
  if (items.length === 0) return 'Found no Job, so jobgate has nothing to do here.';
  const refused = items.filter(({ errors }) => errors.length > 0);
  const advised = items.filter(({ recommendations }) => recommendations.length > 0);
  const mistaken = items.filter(({ mistakes }) => mistakes.length > 0);
  const findings = [
    ...(mistaken.length > 0 ? [`${mistaken.length} with a mistake in a label or setting`] : []),
    ...(refused.length > 0 ? [`${refused.length} would be refused`] : []),
    ...(advised.length > 0 ? [`${advised.length} could use a setting, which --policies writes as a JobPolicy`] : []),
  ];
  return `${count(items, 'Job')}: ${findings.join('; ') || 'no setting is needed'}.`;
}

export function reportOf(items: Advice[], notes: string[]): string[] {
  const legend = [
    items.some(({ noise }) => noise.length > 0) &&
      'What is noisy may differ each time, and then reruns the Job. To be sure, render twice and compare.',
  ].filter((line) => line !== false);
  const footer = [summaryOf(items), ...notes, ...legend].flatMap((line) => wrapped('', line));
  return items.length > 0 ? [...tableOf(items), '', ...footer] : footer;
}
