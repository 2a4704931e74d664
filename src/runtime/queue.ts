export interface Queue {
  /** A key waits once however often it is added, and is never worked on twice at the same time. */
  add(key: string, delayMs?: number): void;
  /** Resolves when the work in hand is done. */
  stop(): Promise<void>;
}

export interface QueueOptions {
  concurrency: number;
  /** A smaller limit for each group of keys, so that no one group fills every slot. */
  groups?: { of(key: string): string; concurrency: number };
  /** Resolves to the delay after which to look again, if any. */
  work(key: string): Promise<number | undefined>;
  onError(key: string, error: unknown): void;
}

const MIN_BACKOFF_MS = 20;
const MAX_BACKOFF_MS = 5000;
/** `setTimeout` fires at once beyond 24.8 days. Work that is not yet due asks for its delay again. */
const MAX_DELAY_MS = 3_600_000;

export function createQueue(options: QueueOptions): Queue {
  /** Each key with its group. */
  const waiting = new Map<string, string>();
  const active = new Map<string, Promise<void>>();
  const activeByGroup = new Map<string, number>();
  const timers = new Map<string, { timer: NodeJS.Timeout; dueMs: number }>();
  const failures = new Map<string, number>();
  let stopped = false;

  async function attempt(key: string): Promise<number | undefined> {
    try {
      const delayMs = await options.work(key);
      failures.delete(key);
      return delayMs;
    } catch (error) {
      const count = failures.get(key) ?? 0;
      failures.set(key, count + 1);
      options.onError(key, error);
      return Math.min(MIN_BACKOFF_MS * 2 ** count, MAX_BACKOFF_MS) * (0.5 + Math.random() / 2);
    }
  }

  const isFull = (group: string): boolean => (activeByGroup.get(group) ?? 0) >= (options.groups?.concurrency ?? 1);

  function countActive(group: string, change: number): void {
    const count = (activeByGroup.get(group) ?? 0) + change;
    if (count === 0) activeByGroup.delete(group);
    else activeByGroup.set(group, count);
  }

  function pump(): void {
    for (const [key, group] of waiting) {
      if (stopped || active.size >= options.concurrency) return;
      if (active.has(key) || isFull(group)) continue;
      waiting.delete(key);
      countActive(group, 1);
      clearTimeout(timers.get(key)?.timer);
      timers.delete(key);
      // Begun in a later tick, so that `work` may add keys without re-entering this loop.
      const done = Promise.resolve(key)
        .then(attempt)
        .then((delayMs) => {
          active.delete(key);
          countActive(group, -1);
          if (delayMs !== undefined) add(key, Math.max(delayMs, 1));
          pump();
        });
      active.set(key, done);
    }
  }

  function add(key: string, delayMs = 0): void {
    if (stopped) return;
    if (delayMs <= 0) {
      const group = options.groups?.of(key) ?? key;
      waiting.set(key, group);
      // With slots to spare, a pump goes through every waiting key.
      return isFull(group) ? undefined : pump();
    }
    const pauseMs = Math.min(delayMs, MAX_DELAY_MS);
    const pending = timers.get(key);
    if (pending && pending.dueMs <= Date.now() + pauseMs) return;
    clearTimeout(pending?.timer);
    const fire = (): void => {
      timers.delete(key);
      add(key);
    };
    timers.set(key, { timer: setTimeout(fire, pauseMs), dueMs: Date.now() + pauseMs });
  }

  return {
    add,
    async stop() {
      stopped = true;
      for (const { timer } of timers.values()) clearTimeout(timer);
      await Promise.all(active.values());
    },
  };
}
