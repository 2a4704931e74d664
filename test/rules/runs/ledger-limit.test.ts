import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isOverfull, limitPerNamespace } from '../../../src/rules/runs/ledger-limit.js';

const limits = { historyPerNamespace: 60, historyTotal: 100 };

test.each([
  [[10, 20], 60],
  [[10, 500], 60],
  [[10, 50, 500], 45],
  [[500, 500, 500], 33],
])('namespaces with %j JobRuns may keep %i each', (counts, limit) => {
  expect(limitPerNamespace(counts, limits)).toBe(limit);
});

test('what is kept fits the total, and no namespace is cut below an equal share', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(200), { minLength: 2 }), (counts) => {
      const limit = limitPerNamespace(counts, limits);
      expect(counts.reduce((sum, count) => sum + Math.min(count, limit), 0)).toBeLessThanOrEqual(100);
      expect(limit).toBeGreaterThanOrEqual(Math.floor(100 / counts.length));
    }),
    { seed: 1 },
  );
});

test('only a namespace that is over its share is refused, and only well past the total', () => {
  expect([10, 111].map((count) => isOverfull(count, [10, 111], limits))).toEqual([false, true]);
  expect(isOverfull(110, [10, 110], limits)).toBe(false);
});
