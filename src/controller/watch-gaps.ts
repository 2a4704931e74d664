/** Keeps the record of what jobgate could not see. Every replica follows it, and the one on duty writes it. */
import { isDeepStrictEqual } from 'node:util';
import type { View } from '../cluster/cache/view.js';
import { hasStatus, type KubeApi } from '../cluster/client/api.js';
import { CONFIG_MAPS } from '../cluster/client/resources.js';
import type { Watch } from '../cluster/client/watch.js';
import { watchOne } from '../cluster/self/objects.js';
import { EVERYWHERE, findGapsConfigMap, GAPS_CONFIG_MAP, gapsIn, unseenUntil } from '../cluster/self/gaps.js';
import { timestamp } from '../rules/job/job.js';
import { messageOf } from '../runtime/errors.js';
import type { Logger } from '../runtime/logger.js';
import { DONE } from '../runtime/next.js';
import { createQueue } from '../runtime/queue.js';

export interface GapRecorder {
  unseenUntil(namespace: string): string | undefined;
  /** From now on, no earlier run in this namespace is known to be the latest. */
  record(namespace: string): void;
  /** Reads the record, and writes what this replica has to add. */
  sync(): Promise<void>;
  start(): void;
  stop(): Promise<void>;
}

export interface GapRecorderDeps {
  api: KubeApi;
  log: Logger;
  ownNamespace: string;
  view: View;
  isLeading(): boolean;
}

export function createGapRecorder(deps: GapRecorderDeps): GapRecorder {
  const { api, log, view, ownNamespace: namespace } = deps;
  const gaps = new Map<string, string>();
  let watch: Watch | undefined;

  async function sync(): Promise<void> {
    const stored = await findGapsConfigMap(api, namespace);
    for (const [key, time] of gapsIn(stored)) if (time > (gaps.get(key) ?? '')) gaps.set(key, time);
    // Without runs there is nothing to doubt.
    const listed = view.watches.jobruns?.isCurrent();
    for (const key of gaps.keys()) if (listed && key !== EVERYWHERE && view.runs.countIn(key) === 0) gaps.delete(key);
    if (!deps.isLeading() || isDeepStrictEqual(gaps, gapsIn(stored))) return;
    const removed = [...gapsIn(stored).keys()].map((key) => [key, null] as const);
    const metadata = { name: GAPS_CONFIG_MAP, resourceVersion: stored?.metadata.resourceVersion };
    const body = { metadata, data: Object.fromEntries<string | null>([...removed, ...gaps]) };
    await api.send({
      method: stored ? 'PATCH' : 'POST',
      resource: CONFIG_MAPS,
      namespace,
      name: stored && GAPS_CONFIG_MAP,
      body,
    });
  }

  const queue = createQueue({
    concurrency: 1,
    work: () => sync().then(() => DONE),
    onError: (_key, error) =>
      log[hasStatus(error, 409) ? 'debug' : 'warn']({ step: GAPS_CONFIG_MAP, cause: messageOf(error) }, 'will retry'),
  });
  return {
    sync,
    unseenUntil: (name) => unseenUntil(gaps, name),
    record(name) {
      gaps.set(name, timestamp(api.nowMs()));
      queue.add(GAPS_CONFIG_MAP);
    },
    start: () =>
      void (watch = watchOne(deps, { resource: CONFIG_MAPS, namespace, name: GAPS_CONFIG_MAP }, () =>
        queue.add(GAPS_CONFIG_MAP),
      )),
    async stop() {
      watch?.stop();
      await queue.stop();
    },
  };
}
