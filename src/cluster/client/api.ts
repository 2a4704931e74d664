import type { KubeObject } from '../../rules/job/job.js';
import type { Resource } from '../../rules/job/resource.js';
import { retry } from '../../runtime/retry.js';

export type { Resource };

export interface Target {
  resource: Resource;
  /** Absent for a cluster-scoped resource, and to list every namespace. */
  namespace?: string;
  name?: string;
  subresource?: string;
}

export interface ApiRequest extends Target {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  query?: Record<string, string | undefined>;
  /** For PATCH, an array is a JSON Patch and an object is a merge patch. */
  body?: unknown;
  /** The PATCH is a server-side apply of the body. */
  serverSideApply?: boolean;
  /** Ask for metadata alone, so that the content never reaches this process. */
  metadataOnly?: boolean;
  /** Not subject to the rate limit, because a watch waits for it. */
  unmetered?: boolean;
  /** Told the size of the answer so far, as it arrives. To throw is to abandon the answer. */
  onBytes?: (bytes: number) => void;
}

/** The API server, as raw JSON. */
export interface KubeApi {
  /** Rejects with an ApiError for any answer but 2xx, and with NoAnswer when there is no answer in time. */
  send<T>(request: ApiRequest): Promise<T>;
  /** Calls `onOpen` when the server accepts, then `onLine` for each line. Resolves when the server ends the stream. */
  stream(
    request: ApiRequest,
    handlers: { signal: AbortSignal; onOpen: () => void; onLine: (line: string) => void },
  ): Promise<void>;
  /** The time by the API server's clock, which is the one that every stored time is compared with. */
  nowMs(): number;
  close(): void;
}

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    /** How long the server asked to be left alone. */
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }
}

export class NoAnswer extends Error {}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** A wrong header must not silence a watch for good. */
const MAX_RETRY_AFTER_MS = 30_000;

/** The least pause that the server asked for, or 0. */
export function retryAfterMsOf(error: unknown): number {
  return error instanceof ApiError ? Math.min(error.retryAfterMs ?? 0, MAX_RETRY_AFTER_MS) : 0;
}

/** Resolves to undefined where the call fails with one of these statuses. */
export async function tolerating<T>(statuses: number[], call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (hasStatus(error, ...statuses)) return undefined;
    throw error;
  }
}

const CONFLICT_ATTEMPTS = 10;

/**
 * A compare-and-swap. After each conflict `write` gets the object afresh, unless that is gone, which resolves to
 * undefined.
 */
export function onFresh<T extends KubeObject, Result>(
  object: T | undefined,
  reread: () => Promise<T | undefined>,
  write: (current: T) => Promise<Result | undefined>,
): Promise<Result | undefined> {
  let current = object;
  const pauseMs = (error: unknown): number | undefined => (current && hasStatus(error, 404, 409) ? 0 : undefined);
  return retry({ attempts: CONFLICT_ATTEMPTS, pauseMs }, async (attempt) => {
    if (attempt > 1) {
      // An error of the reading itself is final.
      current = undefined;
      current = await reread();
    }
    return current && write(current);
  });
}

/** Names come from users' Jobs. One that no object can have must not become another path. */
function isPathSegment(name: string): boolean {
  return name !== '' && name !== '.' && name !== '..' && !/[/%]/.test(name);
}

export function pathOf({ resource, namespace, name, subresource }: Target): string {
  const segments = namespace === undefined ? [resource.plural] : ['namespaces', namespace, resource.plural];
  if (name !== undefined) segments.push(name);
  if (subresource !== undefined) segments.push(subresource);
  const bad = segments.find((segment) => !isPathSegment(segment));
  if (bad !== undefined) throw new ApiError(404, `${JSON.stringify(bad)} is not a valid name`);
  return `${resource.root}/${segments.map(encodeURIComponent).join('/')}`;
}

/** A fresh read. Undefined if the object does not exist. */
export function find<T>(
  api: KubeApi,
  target: Target & { name: string; metadataOnly?: boolean },
): Promise<T | undefined> {
  return tolerating([404], api.send<T>({ method: 'GET', ...target }));
}

export interface ListOptions extends Target {
  labelSelector?: string;
  fieldSelector?: string;
  metadataOnly?: boolean;
}

interface Page<T> {
  metadata: { resourceVersion: string; continue?: string };
  items: T[] | null;
}

const MAX_PAGE_ITEMS = 500;
const MAX_PAGE_BYTES = 4 * 2 ** 20;
/** Leaves room for the next page's objects to be larger. */
const AIMED_PAGE_BYTES = 3 * 2 ** 20;
/** A page's limit falls, or at most rises, by this factor. */
const PAGE_STEP = 8;

class PageTooLarge extends Error {}

/** The API server limits a page only by its count. One that proves too large is dropped, and asked for with fewer. */
async function readPage<T>(api: KubeApi, request: ApiRequest, limit: number): Promise<[Page<T>, nextLimit: number]> {
  let bytes = 0;
  function onBytes(soFar: number): void {
    bytes = soFar;
    if (bytes > MAX_PAGE_BYTES && limit > 1) throw new PageTooLarge();
  }
  try {
    const page: Page<T> = await api.send({ ...request, query: { ...request.query, limit: String(limit) }, onBytes });
    const fitting = page.items?.length ? Math.floor((page.items.length * AIMED_PAGE_BYTES) / bytes) : limit;
    return [page, Math.max(1, Math.min(fitting, limit * PAGE_STEP, MAX_PAGE_ITEMS))];
  } catch (error) {
    if (!(error instanceof PageTooLarge)) throw error;
    return readPage(api, request, Math.ceil(limit / PAGE_STEP));
  }
}

/** Visits one consistent snapshot a page at a time, and returns its resource version. */
export async function visit<T extends KubeObject>(
  api: KubeApi,
  { labelSelector, fieldSelector, ...target }: ListOptions,
  onItem: (item: T) => void,
): Promise<string> {
  let next: string | undefined;
  let limit = MAX_PAGE_ITEMS;
  for (;;) {
    const query = { labelSelector, fieldSelector, continue: next };
    const [page, nextLimit] = await readPage<T>(api, { method: 'GET', ...target, query }, limit);
    limit = nextLimit;
    for (const item of page.items ?? []) onItem(item);
    next = page.metadata.continue;
    if (!next) return page.metadata.resourceVersion;
  }
}

export async function list<T extends KubeObject>(api: KubeApi, options: ListOptions): Promise<T[]> {
  const items: T[] = [];
  await visit<T>(api, options, (item) => items.push(item));
  return items;
}
