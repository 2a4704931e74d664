import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';
import type { Random } from './random.js';

const START_MS = Date.parse('2026-01-01T00:00:00Z');

interface Timer {
  dueMs: number;
  fire: (() => void) | undefined;
  unref(): Timer;
}

export interface Clock {
  after(delayMs: number, fire: () => void): void;
  sleep(delayMs: number): Promise<void>;
  /** Fires timers in order until the task is done. After each, every promise that can settle does. */
  drive<T>(task: Promise<T>): Promise<T>;
  restore(): void;
}

/** Takes over time and chance. Vitest's fake timers are too slow for millions of events, and miss `timers/promises`. */
export function installClock(random: Random): Clock {
  const real = { setTimeout, clearTimeout, now: Date.now, random: Math.random, sleep: timers.setTimeout };
  /** The next one to fire is last. */
  const pending: Timer[] = [];
  let nowMs = START_MS;

  function after(delayMs: number, fire: () => void) {
    const timer: Timer = { dueMs: nowMs + Math.max(0, Math.ceil(delayMs)), fire, unref: () => timer };
    let index = pending.length;
    while (index > 0 && pending[index - 1].dueMs <= timer.dueMs) index--;
    pending.splice(index, 0, timer);
    return timer;
  }
  const sleep = (delayMs: number) => new Promise<void>((resolve) => after(delayMs, resolve));

  function use(parts) {
    Object.assign(globalThis, { setTimeout: parts.setTimeout, clearTimeout: parts.clearTimeout });
    Date.now = parts.now;
    Math.random = parts.random;
    timers.setTimeout = parts.sleep;
    syncBuiltinESMExports();
  }
  use({
    setTimeout: (fire: () => void, delayMs = 0) => after(delayMs, fire),
    clearTimeout: (timer?: Timer) => timer && (timer.fire = undefined),
    now: () => nowMs,
    random: random.next,
    sleep,
  });

  return {
    after,
    sleep,
    restore: () => use(real),
    async drive(task) {
      let done = false;
      const finish = () => (done = true);
      task.then(finish, finish);
      for (;;) {
        // From within a microtask, the next tick comes only when no microtask is left.
        await new Promise((resolve) => process.nextTick(resolve));
        if (done) return task;
        const timer = pending.pop();
        if (!timer) throw new Error('nothing is left to happen, yet the sequence has not ended');
        nowMs = timer.dueMs;
        timer.fire?.();
      }
    },
  };
}
