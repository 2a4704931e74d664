import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createRandom } from '../fixtures/cluster/random.js';
import { LONG_ENOUGH_MS } from './debts.js';
import { newTally } from './oracle.js';
import { simulate } from './simulate.js';
import { randomSequence, type Sequence, type Step } from './steps.js';

function wholeNumber(variable: string) {
  const text = process.env[variable];
  if (text !== undefined && !/^\d+$/.test(text)) throw new Error(`${variable} must be a whole number, such as 2000`);
  return text === undefined ? undefined : Number(text);
}

const replayed = wholeNumber('JOBGATE_MODEL_SEED');
const count = wholeNumber('JOBGATE_MODEL_SEQUENCES') ?? (replayed === undefined ? 200 : 1);
const BATCH = 200;

async function check(firstSeed: number, seeds: number, sequenceOf: (seed: number) => Sequence) {
  const tally = newTally();
  for (let seed = firstSeed; seed < firstSeed + seeds; seed++) {
    // A sequence never returns to the event loop, which Vitest needs to report progress.
    await setImmediate();
    const { violations, history } = await simulate(sequenceOf(seed), seed, tally).catch((cause) => {
      throw new Error(`seed ${seed} could not be played`, { cause });
    });
    if (violations.length > 0) expect.fail([`seed ${seed}: ${violations.join('; ')}`, ...history()].join('\n'));
  }
  return tally;
}

const batches = Array.from({ length: Math.ceil(count / BATCH) }, (_, index) => ({
  number: index + 1,
  first: (replayed ?? 0) + index * BATCH,
  seeds: Math.min(BATCH, count - index * BATCH),
}));

const title = `batch $number of ${batches.length}: $seeds random sequences from seed $first`;

test.each(batches)(title, { timeout: 180_000 }, async ({ first, seeds }) => {
  const tally = await check(first, seeds, (seed) => randomSequence(createRandom(seed)));
  // The oracle has something to judge only if every verdict comes up.
  // In a long run, a batch can have few of the rarest, and no rollback that skips.
  const counts = Object.values(first === 0 ? tally : { ...tally, rollbackSkips: Infinity });
  if (seeds === BATCH) expect(Math.min(...counts)).toBeGreaterThan(first === 0 ? 3 : 0);
});

test.each([
  [236, "a rollback begins while an upgrade's Job is held"],
  [1413, 'an update goes back from a version that never started'],
  [5204, 'two replicas put twins in a queue in different orders'],
])('seed %i, in which %s', async (seed) => {
  expect((await check(seed, 1, () => randomSequence(createRandom(seed)))).pods).toBeGreaterThan(0);
});

test('a seed plays the same every time', async () => {
  const play = async () => (await simulate(randomSequence(createRandom(7)), 7, newTally())).history();
  expect(await play()).toEqual(await play());
});

const wait = (ms: number): Step => ({ do: 'wait', ms });
const run = (kind, version: number, number = 0): Step[] => [
  { do: 'send', kind, version, number },
  wait(1000),
  { do: 'complete' },
  wait(1000),
];

test.each([
  ['hook', { pods: 3, skips: 2, rejections: 0 }],
  ['generated-hook', { pods: 3, skips: 2, rejections: 0 }],
  ['series', { pods: 3, skips: 2, rejections: 0 }],
  ['helm-job', { pods: 3, skips: 0, rejections: 0, replacements: 2 }],
  ['argo-job', { pods: 3, skips: 0, rejections: 0, replacements: 2 }],
  ['plain', { pods: 2, skips: 0, rejections: 3 }],
  ['generated', { pods: 2, skips: 0, rejections: 3 }],
  ['plain-on-change', { pods: 3, skips: 0, rejections: 2 }],
  ['plain-skipped', { pods: 3, skips: 2, rejections: 0 }],
  ['applied-job', { pods: 3, skips: 0, rejections: 0, replacements: 2 }],
  ['opening-hook', { pods: 5, skips: 0 }],
])('versions 1, 1, 2, 1, 1 of a %s', async (kind, expected) => {
  const steps = [1, 1, 2, 1, 1].flatMap((version, number) => run(kind, version, number));
  expect(await check(0, 1, () => ({ quiet: true, steps }))).toMatchObject(expected);
});

test("an operator's idle upgrade skips both hooks, unless the first must run", async () => {
  const upgrade: Step[] = [{ do: 'send', kind: 'closing-hook', version: 1 }, { do: 'complete-hooks' }, wait(1000)];
  const steps: Step[] = [...upgrade, ...upgrade, { do: 'change-input' }, wait(1000), ...upgrade, ...upgrade];
  const sequence: Sequence = { quiet: true, operator: true, chart: ['closing-hook', 'opening-hook'], steps };
  expect(await check(0, 1, () => sequence)).toMatchObject({ pods: 4, repeats: 4 });
});

test('a rollback skips the old migration, and the next upgrade runs the new one again', async () => {
  const steps: Step[] = [
    ...run('helm-job', 1),
    ...run('helm-job', 2),
    { do: 'rollback' },
    wait(1000),
    ...run('helm-job', 2),
  ];
  expect(await check(0, 1, () => ({ quiet: true, steps }))).toMatchObject({ pods: 3, rollbackSkips: 1 });
});

test.each([
  ['hook', false, 1],
  ['hook', true, 1],
  ['plain', true, 1],
  ['plain-skipped', false, 1],
  ['plain-skipped', true, 2],
])('a %s, after an outage (the API server has forgotten it: %s), has run %i times', async (kind, forgotten, pods) => {
  const outage: Step[] = [{ do: 'outage' }, wait(2000), ...(forgotten ? [{ do: 'compact' } as const] : [])];
  const steps: Step[] = [...run(kind, 1), ...outage, { do: 'recover' }, wait(15_000), ...run(kind, 1), ...run(kind, 1)];
  expect(await check(0, 1, () => ({ quiet: false, steps }))).toMatchObject({ pods });
});

const CHANGES = ['change-input', 'new-volume', 'new-account', 'forget'] as const;

test.each([
  ...CHANGES.map((change) => ['helm-job', change, 1] as const),
  ...CHANGES.map((change) => ['applied-job', change, 1] as const),
  ...CHANGES.map((change) => ['argo-job', change, 1] as const),
])('a kept %s, after %s, is owed %i reruns', async (kind, change, debts) => {
  const again = [wait(LONG_ENOUGH_MS), ...run(kind, 1)];
  const steps = [...run(kind, 1), ...again, { do: change }, ...again, ...again];
  expect(await check(0, 1, () => ({ quiet: true, steps }))).toMatchObject({ pods: 1 + debts, debts });
});

test('a slow replica does not claim again for a Job that the other has released', async () => {
  const sequenceOf = (seed: number): Sequence => ({
    quiet: false,
    leaderless: true,
    steps: [
      { do: 'slow', replica: 0, afterRequests: seed % 8, ms: 6000 },
      ...run('generated-hook', 1),
      ...run('generated-hook', 2),
      wait(4000),
      ...run('generated-hook', 1),
    ],
  });
  expect(await check(0, 32, sequenceOf)).toMatchObject({ pods: 3 * 32, skips: 0 });
});

test('a Job is not released on a claim that the other replica withdraws', async () => {
  const steps: Step[] = [
    { do: 'send', kind: 'plain', version: 1 },
    wait(1000),
    ...[1, 2, 3].map((number): Step => ({ do: 'send', kind: 'plain', version: 1, number })),
    wait(1000),
    { do: 'fail' },
    wait(2000),
  ];
  expect(await check(0, 40, () => ({ quiet: false, leaderless: true, steps }))).toMatchObject({ pods: 2 * 40 });
});

test('a slow replica does not record a run again that a person has forgotten', async () => {
  const sequenceOf = (seed: number): Sequence => ({
    quiet: false,
    leaderless: true,
    steps: [
      { do: 'slow', replica: 0, afterRequests: seed % 8, ms: 4000 },
      ...run('hook', 1),
      { do: 'forget' },
      wait(4000),
      ...run('hook', 1),
    ],
  });
  expect(await check(0, 32, sequenceOf)).toMatchObject({ pods: 2 * 32, skips: 0 });
});

test('a twin that completes and goes while a replica reads about it still counts', async () => {
  const sequenceOf = (seed: number): Sequence => ({
    quiet: false,
    steps: [
      { do: 'send', kind: 'generated', version: 1 },
      wait(1000),
      ...[0, 1].map((replica): Step => ({ do: 'slow', replica, afterRequests: seed % 24, ms: 2000 })),
      { do: 'send', kind: 'plain', version: 1 },
      wait(500),
      { do: 'complete', thenDelete: true },
      wait(4000),
    ],
  });
  expect(await check(0, 48, sequenceOf)).toMatchObject({ pods: 48 });
});

test('a version that ran unseen by the webhook counts, however late the watch is', async () => {
  const kind = 'generated-hook';
  const steps: Step[] = [
    ...run(kind, 1),
    ...[0, 1].map((replica): Step => ({ do: 'stale', replica, resource: 'jobs', ms: 2500 })),
    { do: 'unreachable', ms: 2000 },
    { do: 'send', kind, version: 2 },
    { do: 'complete', thenDelete: true },
    wait(1200),
    ...run(kind, 1),
  ];
  expect(await check(0, 10, () => ({ quiet: false, steps }))).toMatchObject({ pods: 3 * 10 });
});

test('a rollback voids a run that is recorded after it', async () => {
  const sequenceOf = (seed: number): Sequence => ({
    quiet: false,
    chart: ['hook', 'rollback-hook'],
    steps: [
      ...[0, 1].map((replica): Step => ({ do: 'slow', replica, afterRequests: seed % 4, ms: 500 })),
      { do: 'send', kind: 'hook', version: 1 },
      { do: 'rollback', back: 0 },
      wait(2000),
      { do: 'complete' },
      { do: 'complete' },
      ...run('hook', 1),
    ],
  });
  expect(await check(0, 8, sequenceOf)).toMatchObject({ pods: 3 * 8, skips: 0 });
});
