import { messageOf } from '../runtime/errors.js';
import type { Logger } from '../runtime/logger.js';

export interface Repeater {
  /** Runs the task now, or straight after the run that is under way. */
  wake(): void;
  stop(): void;
}

/** Runs a task, never twice at once. It resolves to the pause before its next run. A lasting failure is logged once. */
export function repeat(
  task: () => Promise<number>,
  { log, failure, retryMs, firstMs }: { log: Logger; failure: string; retryMs: number; firstMs: number },
): Repeater {
  let timer: NodeJS.Timeout | undefined;
  let running = false;
  let woken = false;
  let stopped = false;
  let lastCause: string | undefined;

  function schedule(pauseMs: number): void {
    clearTimeout(timer);
    if (!stopped) timer = setTimeout(() => void run(), pauseMs).unref();
  }

  async function run(): Promise<void> {
    running = true;
    woken = false;
    let pauseMs = retryMs;
    try {
      pauseMs = await task();
      lastCause = undefined;
    } catch (error) {
      const cause = messageOf(error);
      if (cause !== lastCause && !stopped) log.warn({ cause }, failure);
      lastCause = cause;
    }
    running = false;
    schedule(woken ? 0 : pauseMs);
  }

  schedule(firstMs);
  return {
    wake() {
      if (running) woken = true;
      else schedule(0);
    },
    stop() {
      stopped = true;
      clearTimeout(timer);
    },
  };
}
