import type { Random } from '../fixtures/cluster/random.js';
import { LONG_ENOUGH_MS } from './debts.js';
import { kindNamed, type KindName, type Variant } from './manifests.js';

export interface Send extends Variant {
  do: 'send';
  kind: KindName;
  background?: boolean;
  /** These three are for Helm: a value that no Job uses, `--no-hooks`, and a new pod that waits for the bare Job. */
  values?: number;
  noHooks?: boolean;
  rollout?: boolean;
}

/** `which` counts round the Jobs or JobRuns that the step can apply to, newest first. */
export type Step =
  | Send
  | { do: 'send-waiter' | 'scale-up'; kind: KindName; version: number }
  | { do: 'complete' | 'fail'; which?: number; thenDelete?: boolean }
  | { do: 'delete' | 'forget'; which?: number }
  | { do: 'rollback'; back?: number }
  | { do: 'uninstall'; keepHistory?: boolean }
  | { do: 'complete-hooks' | 'change-input' | 'new-volume' | 'new-account' }
  | { do: 'outage' | 'compact' | 'delete-jobgate' | 'recover' }
  | { do: 'crash'; replica: number; afterWrites: number }
  | { do: 'stale'; replica: number; resource: 'jobs' | 'jobruns'; ms: number; gone?: boolean }
  | { do: 'flaky' | 'freeze'; replica: number; ms: number }
  | { do: 'slow'; replica: number; afterRequests: number; ms: number }
  | { do: 'wait' | 'unreachable'; ms: number };

export interface Sequence {
  /** No faults, and every step has run its course before the next. */
  quiet: boolean;
  /** The Lease is out of reach, so both replicas work at once, as a frozen one does for a moment when it wakes. */
  leaderless?: boolean;
  /** An operator takes the place of Helm's command line. */
  operator?: boolean;
  /** The Jobs that Helm's chart has from the start, in version 1. */
  chart?: KindName[];
  steps: Step[];
}

const STEPS = 10;
const PAUSES_MS = [0, 0, 0, 3, 10, 30, 100, 100, 1500, 6000];

/** The kinds of Job that one sequence sends. */
const COMPANIES: KindName[][] = [
  ['hook'],
  ['hook'],
  ['generated-hook'],
  ['helm-job'],
  ['helm-job'],
  ['helm-repair'],
  ['series'],
  ['opening-hook'],
  ['closing-hook', 'opening-hook'],
  ['hook', 'helm-job'],
  ['argo-job'],
  ['applied-job'],
  ['plain'],
  ['generated'],
  ['plain', 'plain', 'generated'],
  ['plain-on-change'],
  ['plain-skipped'],
  ['plain-skipped'],
  ['queued'],
  ['queued-by-policy'],
];

const wait = (ms: number): Step => ({ do: 'wait', ms });

/** What one sequence is about, so that a rare step comes up often enough within it. */
interface Theme {
  kinds: KindName[];
  quiet: boolean;
  versions: number[];
  hasTokens: boolean;
  hasWaiters: boolean;
}

function sending(random: Random, { kinds, versions, hasTokens, hasWaiters }: Theme): Send {
  const kind = random.pick(kinds);
  const token = hasTokens ? random.pick([undefined, 'a', 'a', 'b']) : undefined;
  const send: Send = { do: 'send', kind, version: random.pick(versions), number: random.below(3), token };
  if (kindNamed(kind).sender !== 'helm') return send;
  const values = random.chance(0.2) ? random.below(2) : undefined;
  const noHooks = random.chance(0.06);
  // Helm creates pods only after the hooks that come first.
  const rollout = hasWaiters && !noHooks && kind !== 'closing-hook' && random.chance(0.4);
  return { ...send, values, noHooks, rollout };
}

/** The steps that see a Job through. */
function completing(random: Random, { kinds }: Theme): Step[] {
  const complete: Step = { do: 'complete', thenDelete: random.chance(0.4) };
  return [wait(100), ...(kinds.length > 1 ? [{ do: 'complete-hooks' } as const] : []), complete];
}

function actions(random: Random, theme: Theme): Step[] {
  const roll = random.below(100);
  const which = random.below(4);
  const send = sending(random, theme);
  const kind = kindNamed(send.kind);
  if (kind.kept && random.chance(0.2)) {
    const change = random.pick(['change-input', 'new-volume', 'new-account', 'forget'] as const);
    return [{ do: change }, wait(random.pick([100, 6000, LONG_ENOUGH_MS])), send];
  }
  if (theme.hasWaiters && random.chance(0.25))
    return [{ do: random.pick(['send-waiter', 'scale-up'] as const), kind: send.kind, version: random.pick([1, 2]) }];
  if (kind.sender === 'helm' && kind.ordinary && random.chance(0.1)) {
    const deploy = (version: number): Step[] => [
      { ...send, version, number: version },
      wait(100),
      { do: 'complete' },
      wait(100),
    ];
    return [...deploy(1), ...deploy(2), { do: 'rollback' }];
  }
  if (kind.sender === 'helm' && random.chance(0.12))
    return [{ do: 'rollback', back: random.pick([0, 1, 1, 2]) }, wait(100), { do: 'complete-hooks' }];
  if (roll < (kind.queued ? 20 : 42)) return [send, ...completing(random, theme)];
  if (roll < 54 || (roll < 60 && (theme.quiet || kind.sender === 'helm'))) return [send];
  if (roll < 60)
    return [
      { ...send, background: true },
      { ...send, number: send.number! + 1 },
    ];
  if (roll < 70) return [{ do: 'complete', which, thenDelete: random.chance(0.4) }];
  if (roll < 76) return [{ do: 'fail', which }];
  if (roll < 84) return [{ do: 'delete', which }];
  if (roll < 89) return [{ do: 'forget', which }];
  if (roll < 97) return [{ do: roll < 93 ? 'change-input' : roll < 95 ? 'new-account' : 'new-volume' }];
  return [{ do: 'uninstall', keepHistory: random.chance(0.5) }];
}

/** A version comes and goes while jobgate cannot see it, in one of the ways that can happen. */
function unseen(random: Random, theme: Theme): Step[] {
  const send = { ...sending(random, theme), version: 2 };
  const run: Step[] = [send, wait(100), { do: 'complete', thenDelete: true }];
  const stale = [0, 1].map((replica): Step => ({ do: 'stale', replica, resource: 'jobs', ms: 2000, gone: true }));
  const ways: Step[][] = [
    [{ do: 'outage' }, ...run],
    [{ do: 'outage' }, ...run, { do: 'compact' }],
    [{ do: 'delete-jobgate' }, ...run],
    [...stale, { do: 'unreachable', ms: 2000 }, ...run],
  ];
  return [...random.pick(ways), { do: 'recover' }, wait(random.pick([100, 2000, 16_000]))];
}

function fault(random: Random, theme: Theme): Step[] {
  const roll = random.below(100);
  const replica = random.below(2);
  const ms = random.pick([200, 2000, 8000]);
  if (roll < 16) return [{ do: 'crash', replica, afterWrites: random.below(5) }];
  if (roll < 21) return [{ do: 'outage' }];
  if (roll < 28) return unseen(random, theme);
  if (roll < 44) return [{ do: 'recover' }];
  if (roll < 51) return [{ do: 'unreachable', ms: ms / 4 }];
  if (roll < 55) return [{ do: 'freeze', replica, ms: ms * 2 }];
  if (roll < 66) return [{ do: 'slow', replica, afterRequests: random.below(12), ms }];
  const which = random.chance(0.5) ? [replica] : [0, 1];
  if (roll < 74) return which.map((replica) => ({ do: 'flaky', replica, ms: ms / 2 }));
  const [resource, gone] = [random.pick(['jobs', 'jobruns'] as const), random.chance(0.25)];
  return which.map((replica) => ({ do: 'stale', replica, resource, ms, gone }));
}

export function randomSequence(random: Random): Sequence {
  const quiet = random.chance(0.3);
  const kinds = random.pick(COMPANIES);
  const first = kindNamed(kinds[0]);
  const operator = first.sender === 'helm' && random.chance(first.run === 'on-deploy' ? 0.75 : 0.25);
  const theme = {
    kinds,
    quiet,
    versions: first.run === 'on-deploy' ? [1, 1, 1, 1, 1, 2] : [1, 1, 2],
    hasTokens: first.run !== 'always' && random.chance(0.2),
    hasWaiters: kinds.every((kind) => kindNamed(kind).naming === 'fixed') && random.chance(0.3),
  };
  const faultRate = quiet ? 0 : random.pick([0.15, 0.45]);
  const steps = Array.from({ length: STEPS }, (): Step[] => {
    const ms = quiet ? 1000 : random.pick(PAUSES_MS);
    return [
      ...(random.chance(faultRate) ? fault(random, theme) : []),
      ...actions(random, theme),
      ...(ms > 0 ? [wait(ms)] : []),
    ];
  });
  // A wrong record shows only when the next Job is judged by it.
  const probe: Step = { do: 'send', kind: kinds[0], version: random.pick([1, 2]), number: 9 };
  const chart = first.sender === 'helm' ? [...kinds, ...(random.chance(0.2) ? ['rollback-hook' as const] : [])] : [];
  return { quiet, leaderless: !quiet && random.chance(0.25), operator, chart, steps: [...steps.flat(), probe] };
}
