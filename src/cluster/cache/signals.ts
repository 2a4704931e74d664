/** Says when an object has changed, for kinds that are watched only once something waits on them. Nothing is kept. */
import type { KubeObject } from '../../rules/job/job.js';
import type { Logger } from '../../runtime/logger.js';
import type { KubeApi, Resource } from '../client/api.js';
import { DEFAULT_TIMING, startWatch, type Watch } from '../client/watch.js';

export interface Signals {
  /** Changes of this kind in this namespace are told from now on, until nobody has asked for half an hour. */
  follow(resource: Resource, namespace: string): void;
  /** jobgate may watch these kinds only while the namespace has opted in. */
  leave(namespace: string): void;
  stop(): void;
}

/** Whatever waits asks again well before. Without an end, a kind that is gone or forbidden would be tried for ever. */
const UNASKED_MS = 1_800_000;

/** The name that `onChange` gets when any object of the kind may have changed unseen. */
export const ANY_NAME = '*';
/** Longer than usual, since there may be one watch for every namespace and kind. */
const SESSION_SECONDS = 120;

export function createSignals(
  deps: { api: KubeApi; log: Logger },
  onChange: (resource: Resource, object: KubeObject) => void,
): Signals {
  const watches = new Map<string, Watch>();
  const endings = new Map<string, NodeJS.Timeout>();
  let stopped = false;

  function end(key: string): void {
    clearTimeout(endings.get(key));
    endings.delete(key);
    watches.get(key)?.stop();
    watches.delete(key);
  }

  return {
    follow(resource, namespace) {
      const key = `${namespace}${resource.root}/${resource.plural}`;
      if (stopped) return;
      clearTimeout(endings.get(key));
      endings.set(
        key,
        setTimeout(() => end(key), UNASKED_MS),
      );
      if (watches.has(key)) return;
      const tell = (object: KubeObject): void => onChange(resource, object);
      const handlers = {
        onObject: tell,
        onDeleted: tell,
        onListed: () => tell({ metadata: { namespace, name: ANY_NAME } }),
      };
      watches.set(
        key,
        startWatch(
          { ...deps, timing: { ...DEFAULT_TIMING, sessionSeconds: SESSION_SECONDS } },
          { resource, namespace, metadataOnly: true, changesOnly: true },
          handlers,
        ),
      );
    },
    leave: (namespace) => [...watches.keys()].filter((key) => key.startsWith(`${namespace}/`)).forEach(end),
    stop() {
      stopped = true;
      [...watches.keys()].forEach(end);
    },
  };
}
