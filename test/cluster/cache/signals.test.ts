import { expect, onTestFinished, test, vi } from 'vitest';
import { createSignals } from '../../../src/cluster/cache/signals.js';
import { CONFIG_MAPS } from '../../../src/cluster/client/resources.js';

const MINUTE = 60_000;

test('a kind is watched until nobody has asked for half an hour, and again when somebody does', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  let open = 0;
  const api = {
    send: async () => ({ metadata: { resourceVersion: '1' } }),
    stream: (_, { signal, onOpen }) =>
      new Promise((resolve) => {
        open++;
        onOpen();
        signal.addEventListener('abort', () => resolve(open--));
      }),
  };
  const signals = createSignals({ api, log: console }, () => undefined);
  const openAfter = (minutes) => vi.advanceTimersByTimeAsync(minutes * MINUTE).then(() => open);

  signals.follow(CONFIG_MAPS, 'shop');
  expect(await openAfter(20)).toBe(1);
  signals.follow(CONFIG_MAPS, 'shop');
  expect([await openAfter(20), await openAfter(11)]).toEqual([1, 0]);
  signals.follow(CONFIG_MAPS, 'shop');
  expect(await openAfter(1)).toBe(1);
  signals.follow(CONFIG_MAPS, 'shop-2');
  expect(await openAfter(1)).toBe(2);
  signals.leave('shop');
  expect(await openAfter(1)).toBe(1);
  signals.stop();
  expect(open).toBe(0);
});
