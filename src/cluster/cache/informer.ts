import type { KubeObject } from '../../rules/job/job.js';
import type { WatchHandlers } from '../client/watch.js';

/** What is kept of one kind. */
export interface Store<T> {
  keyOf(object: T): string;
  keys(): Iterable<string>;
  /** What a list shows is taken even if it looks older than what is kept: after a restore of etcd, it is. */
  put(object: T, isListed: boolean): void;
  /** `last` is the object's last state, unless it went while the watch was down. */
  remove(key: string, last?: T): void;
}

export interface Informer<T> extends Required<WatchHandlers<T>> {
  isListing(): boolean;
  /** Takes in an object that was read or written in another way than by the watch. */
  learn(object: T): void;
}

export const byName = ({ metadata }: KubeObject): string => `${metadata.namespace}/${metadata.name}`;

/** Keeps a store equal to what a watch shows, also across a new list. */
export function informerOf<T extends KubeObject>(store: Store<T>, onListed?: () => void): Informer<T> {
  let unlisted: Set<string> | undefined = new Set();
  return {
    onObject(object) {
      unlisted?.delete(store.keyOf(object));
      store.put(object, unlisted !== undefined);
    },
    learn(object) {
      unlisted?.delete(store.keyOf(object));
      store.put(object, false);
    },
    onDeleted: (object) => store.remove(store.keyOf(object), object),
    onListing: () => void (unlisted = new Set(store.keys())),
    onListed() {
      const gone = unlisted ?? [];
      unlisted = undefined;
      for (const key of gone) store.remove(key);
      onListed?.();
    },
    isListing: () => unlisted !== undefined,
  };
}
