/** Turns what is missing into what a reconcile waits on. */
import type { View } from '../cluster/cache/view.js';
import { find, type KubeApi } from '../cluster/client/api.js';
import { CRDS, JOBS } from '../cluster/client/resources.js';
import type { Missing } from '../rules/facts/observation.js';
import type { KubeObject } from '../rules/job/job.js';
import type { Trigger } from '../rules/prerequisites/kind.js';
import type { Config } from '../runtime/config.js';
import { messageOf } from '../runtime/errors.js';
import type { Logger } from '../runtime/logger.js';
import { againIn, againOnChange, DONE, type Next, type OnChange } from '../runtime/next.js';
import { createQueue } from '../runtime/queue.js';
import { following, SLOW_RESYNC_MS, topics } from './topics.js';

/** For what no watch tells of. */
const POLL_MS = 5000;
/** The chart's values. */
const VALUES_TOPIC = 'values';

export interface Waiter {
  uid: string;
  /** Polls on its behalf go on for as long as this holds. */
  isWaiting(): boolean;
}

export interface Waits {
  next(missing: readonly Pick<Missing, 'triggers'>[], waiter: Waiter, atLatestMs?: number): OnChange;
  /** Hears of each polled thing that has changed, by its topic. */
  onChange(listener: (topic: string) => void): void;
  stop(): Promise<void>;
}

interface Poll {
  /** Resolves to another text after any change, and to `''` for an object that is missing. */
  read(): Promise<string>;
  /** Each with the text that it has seen. */
  waiters: Map<string, Waiter & { seen: string }>;
}

export function createWaits(deps: { api: KubeApi; log: Logger; view: View; config(): Config }): Waits {
  const { api, log, view } = deps;
  const polls = new Map<string, Poll>();
  const listeners: ((topic: string) => void)[] = [];

  /** One read for all who wait. */
  async function work(topic: string): Promise<Next> {
    const poll = polls.get(topic)!;
    for (const waiter of poll.waiters.values()) if (!waiter.isWaiting()) poll.waiters.delete(waiter.uid);
    if (poll.waiters.size === 0) return (polls.delete(topic), DONE);
    const now = await poll.read();
    if ([...poll.waiters.values()].some(({ seen }) => seen !== now)) for (const listener of listeners) listener(topic);
    return againIn(POLL_MS);
  }

  const queue = createQueue({
    concurrency: 4,
    work,
    onError: (topic, error) => log.warn({ topic, cause: messageOf(error) }, 'will retry'),
  });

  function polling(topic: string, waiter: Waiter, seen: string, read: Poll['read']): string[] {
    if (!polls.has(topic)) {
      polls.set(topic, { read, waiters: new Map() });
      queue.add(topic, POLL_MS);
    }
    polls.get(topic)?.waiters.set(waiter.uid, { ...waiter, seen });
    return [topic];
  }

  function topicsOf({ polledFrom, ...target }: Trigger, waiter: Waiter): string[] {
    const { resource, namespace = '', name } = target;
    if (resource === JOBS) return [topics.job(namespace, name)];
    const topic = topics.object(resource, namespace, name);
    if (resource.kind === CRDS.kind) return [topic];
    if (polledFrom === undefined) return following(view, resource, namespace, name);
    const read = async (): Promise<string> =>
      (await find<KubeObject>(api, { ...target, metadataOnly: true }))?.metadata.resourceVersion ?? '';
    return polling(topic, waiter, polledFrom, read);
  }

  const values = (): string => JSON.stringify(deps.config());

  return {
    next(missing, waiter, atLatestMs = Infinity) {
      for (const { waiters } of polls.values()) waiters.delete(waiter.uid);
      const awaited = missing.flatMap(({ triggers }) =>
        triggers.length > 0
          ? triggers.flatMap((trigger) => topicsOf(trigger, waiter))
          : polling(VALUES_TOPIC, waiter, values(), () => Promise.resolve(values())),
      );
      return againOnChange(awaited, Math.min(atLatestMs, SLOW_RESYNC_MS));
    },
    onChange: (listener) => void listeners.push(listener),
    stop: () => queue.stop(),
  };
}
