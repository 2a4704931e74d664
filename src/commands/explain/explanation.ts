/** What `explain` finds out, and how it is printed. Scripts read these names. */
import type { Sender } from '../../rules/deployers/deployers.js';
import type { Ground } from '../../rules/grounds/grounds.js';
import type { Sign } from '../../rules/plan/defaults.js';
import { KINDS, type Kind } from '../../rules/plan/kinds.js';
import type { Plan } from '../../rules/plan/plan.js';
import { describePolicies } from '../../rules/plan/policy.js';
import { formatSetting, SETTING_KEYS } from '../../rules/plan/setting-values.js';
import type { Judgement } from '../../rules/verdict/verdict.js';
import { describeAttempts } from '../shared/attempts.js';
import { chainRows, type Link } from '../shared/chain.js';
import type { ModeSeen } from '../shared/installation.js';
import { printLines, printTable, type Io } from '../shared/output.js';
import type { RunSummary } from '../shared/run-summary.js';
import type { Stuck } from '../shared/stuck.js';

export interface Forecast {
  kind: Judgement['outcome'] | 'refuse' | 'uncertain';
  message: string;
}

export interface Explanation {
  name: string;
  namespace?: string;
  mode?: ModeSeen;
  /** For a Job that was sent. */
  happened?: string;
  /** For a Job that was sent and has not finished: what it, or its gated pods, wait for. */
  waitsFor?: Link[];
  /** For a Job whose pod cannot start. */
  stuck?: Stuck;
  /** The run that it made or matched. */
  run?: RunSummary;
  /** If it were sent now. Absent, like the settings, once the Job is gone. */
  verdict?: Forecast;
  /** Only where the namespace is not enforced. */
  verdictIfEnforced?: Forecast;
  lastRun?: RunSummary;
  differences?: string[];
  kind: Kind;
  row: number;
  sender: Sender;
  series: string;
  hash: string | null;
  settings?: { name: string; value: string; source: string }[];
  /** Why `run` is not the default of its kind, where nobody set it. */
  signs: Sign[];
  /** The ground on which it would be skipped. Null if none holds. */
  ground: Ground['name'] | null;
  notes: string[];
}

export function settingsOf({ settings, sources, signs }: Plan): Explanation['settings'] {
  return SETTING_KEYS.map((name) => {
    const source = sources[name];
    const fallback = name === 'run' && signs.length > 0 ? 'signs' : 'default';
    const from = source?.from === 'policy' ? describePolicies([source.policy]) : (source?.from ?? fallback);
    return { name, value: formatSetting(settings[name]), source: from };
  });
}

function describe(run: RunSummary | undefined): string | undefined {
  if (!run) return undefined;
  const when = run.finishedAt ? `at ${run.finishedAt}` : `since ${run.startedAt}`;
  // The time is that of the completion. Nothing keeps the time of the forgetting.
  const state = run.outcome === 'Forgotten' ? `Complete ${when}, and Forgotten since` : `${run.outcome} ${when}`;
  return `JobRun ${run.name}: version ${run.version}, ${state}`;
}

function factsOf(item: Explanation): string[][] {
  const { happened, run, lastRun, kind } = item;
  const facts: [string, string | string[] | null | undefined][] = [
    ['Job', item.namespace ? `${item.namespace}/${item.name}` : item.name],
    ['Happened', happened],
    ['Stuck', item.stuck && [item.stuck.detail, `${item.stuck.remedy}: ${item.stuck.command}`]],
    ['Its run', describe(run)],
    ['Attempt', describeAttempts(run?.attempts)],
    [happened ? 'If created now' : 'Verdict', item.verdict?.message],
    ['If enforced', item.verdictIfEnforced?.message],
    ['Last run', lastRun?.name === run?.name ? undefined : describe(lastRun)],
    ['Differs', item.differences],
    ['Kind', `${kind}: ${KINDS[kind].description}`],
    [
      'Ground',
      item.ground ??
        (item.signs.length > 0 ? `none: ${item.signs.map(({ evidence }) => evidence).join(', ')}` : undefined),
    ],
    ['Sender', item.sender],
    ['Series', item.series],
    ['Hash', item.hash],
    ['Note', item.notes],
  ];
  return facts.flatMap(([label, value]) => [value ?? []].flat().map((text) => [`${label}:`, text]));
}

export async function printExplanations(io: Io, items: Explanation[]): Promise<void> {
  for (const item of items) {
    if (item !== items[0]) await printLines(io.stdout, ['', '---', '']);
    await printTable(io, [...factsOf(item), ...chainRows(item.waitsFor ?? [])]);
    if (!item.settings) continue;
    await printLines(io.stdout, ['']);
    const rows = item.settings.map(({ name, value, source }) => [name, value || '-', source]);
    await printTable(io, [['SETTING', 'VALUE', 'SOURCE'], ...rows]);
  }
}
