import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeObject } from '../../rules/job/job.js';
import { messageOf } from '../../runtime/errors.js';
import type { Logger } from '../../runtime/logger.js';
import { backoffMs } from '../../runtime/retry.js';
import { ApiError, hasStatus, retryAfterMsOf, visit, type KubeApi, type ListOptions } from './api.js';

export interface WatchHandlers<T> {
  /** An object was listed, added or changed. */
  onObject(object: T): void;
  onDeleted?(object: T): void;
  /** A list begins. Whatever `onObject` has not named by the time of `onListed` no longer exists. */
  onListing?(): void;
  onListed?(): void;
}

export interface Watch {
  /** Listed, and following changes right now. */
  isCurrent(): boolean;
  /** Time since the API server last gave a sign of life. Infinity before the first. */
  stalenessMs(): number;
  /** The resource version up to which it has shown everything. Undefined while it lists. */
  position(): string | undefined;
  /** A change is known to be on its way: if none arrives soon, the connection has stalled and is replaced. */
  expectChange(): void;
  stop(): void;
}

/** The server ends each watch after `sessionSeconds`. One that outlives that by `graceMs` has stalled. */
export const DEFAULT_TIMING = { sessionSeconds: 20, graceMs: 3000, minBackoffMs: 100, maxBackoffMs: 3000 };

interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  object: T & { code?: number; message?: string };
}

export function eventIn<T>(line: string): WatchEvent<T> {
  const event = JSON.parse(line) as WatchEvent<T>;
  if (event.type === 'ERROR') throw new ApiError(event.object.code ?? 500, event.object.message ?? 'the watch failed');
  return event;
}

/** Resource versions are decimal numbers that grow, until etcd is restored from a snapshot. */
export const isOlder = (a: string, b: string): boolean => a.length < b.length || (a.length === b.length && a < b);

/**
 * Every change that has been made so far has this resource version, or an older one. Fails with 410 if that is older
 * than `seen`: etcd was restored, and the API server would accept a watch from `seen` and say nothing on it.
 */
export async function currentVersion(
  api: KubeApi,
  { resource, namespace, fieldSelector }: ListOptions,
  seen = '',
): Promise<string> {
  // RBAC may allow only one name, so the field selector stays. A label selector would make etcd read every object.
  const query = { fieldSelector, limit: '1' };
  const request = { resource, namespace, query, metadataOnly: true, unmetered: true };
  const { resourceVersion = '' } = (await api.send<KubeObject>({ method: 'GET', ...request })).metadata;
  if (isOlder(resourceVersion, seen))
    throw new ApiError(410, `etcd was restored: its resource version went back from ${seen} to ${resourceVersion}`);
  return resourceVersion;
}

/** Lists, then follows changes until stopped. Outlives restarts of the API server, 410 Gone, stalls and restores of etcd. */
export function startWatch<T extends KubeObject>(
  { api, log, timing = DEFAULT_TIMING }: { api: KubeApi; log: Logger; timing?: typeof DEFAULT_TIMING },
  { changesOnly, ...options }: ListOptions & { changesOnly?: boolean },
  handlers: WatchHandlers<T>,
): Watch {
  const { labelSelector, fieldSelector, ...target } = options;
  const stopped = new AbortController();
  let session = new AbortController();
  let resourceVersion: string | undefined;
  let current = false;
  let heardAtMs = -Infinity;
  /** Being accepted is a sign of life only if the watch does not then fail. */
  let openedAtMs = -Infinity;
  /** The last session outlived its deadline in silence, so being accepted again proves nothing. */
  let stalled = false;
  /** The last session failed or was silent, which is all that a watch shows of a restore of etcd. */
  let mayBeRestored = false;
  let expectation: NodeJS.Timeout | undefined;

  function hear(): void {
    heardAtMs = Date.now();
    stalled = false;
  }

  function onLine(line: string): void {
    const { type, object } = eventIn<T>(line);
    hear();
    clearTimeout(expectation);
    expectation = undefined;
    if (type === 'DELETED') handlers.onDeleted?.(object);
    else if (type !== 'BOOKMARK') handlers.onObject(object);
    resourceVersion = object.metadata.resourceVersion;
  }

  function onOpen(): void {
    current = true;
    if (!stalled) openedAtMs = Date.now();
  }

  function onListedObject(object: T): void {
    hear();
    handlers.onObject(object);
  }

  async function checkForRestore(seen: string): Promise<void> {
    try {
      await currentVersion(api, options, seen);
    } catch (error) {
      // A watch that works is not given up because lists fail. It is checked again after its next silent session.
      if (!current || hasStatus(error, 410)) throw error;
    }
  }

  async function follow(): Promise<void> {
    if (resourceVersion === undefined) {
      handlers.onListing?.();
      resourceVersion = await (changesOnly ? currentVersion(api, options) : visit<T>(api, options, onListedObject));
      heardAtMs = Date.now();
      handlers.onListed?.();
    } else if (mayBeRestored) await checkForRestore(resourceVersion);
    mayBeRestored = true;
    if (stopped.signal.aborted) return;
    session = new AbortController();
    const deadline = setTimeout(
      () => {
        stalled = true;
        session.abort();
      },
      timing.sessionSeconds * 1000 + timing.graceMs,
    );
    const timeoutSeconds = String(timing.sessionSeconds);
    const query = { labelSelector, fieldSelector, resourceVersion, timeoutSeconds };
    try {
      await api.stream(
        { method: 'GET', ...target, query: { ...query, watch: 'true', allowWatchBookmarks: 'true' } },
        { signal: session.signal, onOpen, onLine },
      );
      hear();
      mayBeRestored = resourceVersion === query.resourceVersion;
    } finally {
      openedAtMs = -Infinity;
      clearTimeout(deadline);
    }
  }

  async function run(): Promise<void> {
    let failures = 0;
    while (!stopped.signal.aborted) {
      const startedAtMs = Date.now();
      let askedMs = 0;
      try {
        await follow();
      } catch (error) {
        current = false;
        askedMs = retryAfterMsOf(error);
        // 504 is "too large resource version", which some API servers answer after a restore of etcd.
        if (hasStatus(error, 410, 504)) resourceVersion = undefined;
        const level = session.signal.aborted ? 'debug' : 'warn';
        log[level]({ resource: target.resource.plural, cause: messageOf(error) }, 'watch interrupted');
      }
      if (Date.now() - startedAtMs >= timing.maxBackoffMs) failures = 0;
      if (current && Date.now() - startedAtMs >= timing.minBackoffMs) continue;
      current = false;
      const pauseMs = askedMs + backoffMs(failures++, timing.minBackoffMs, timing.maxBackoffMs);
      await sleep(pauseMs, undefined, { signal: stopped.signal }).catch(() => undefined);
    }
  }

  void run();
  return {
    isCurrent: () => current,
    position: () => resourceVersion,
    stalenessMs: () => Date.now() - Math.max(heardAtMs, openedAtMs),
    expectChange() {
      expectation ??= setTimeout(() => {
        expectation = undefined;
        session.abort();
      }, timing.graceMs).unref();
    },
    stop() {
      stopped.abort();
      session.abort();
    },
  };
}
