import type { KubeObject } from '../../rules/job/job.js';
import type { KubeApi, Resource } from './api.js';
import { currentVersion, eventIn, isOlder } from './watch.js';

/** The server ends a watch after a second. One that is not over by then has stalled. */
const DEADLINE_MS = 5000;

/** Goes through the changes from a resource version until now. Fails with 410 if the API server no longer has them. */
export async function replay<T extends KubeObject>(
  api: KubeApi,
  resource: Resource,
  from: string,
  onChange: (object: T, deleted: boolean) => void,
): Promise<void> {
  const until = await currentVersion(api, { resource }, from);
  // A second without news is the only sign that there is no more.
  for (let resourceVersion = from, before = ''; resourceVersion !== before && isOlder(resourceVersion, until);) {
    before = resourceVersion;
    const session = new AbortController();
    const deadline = setTimeout(() => session.abort(), DEADLINE_MS);
    const onLine = (line: string): void => {
      const { type, object } = eventIn<T>(line);
      resourceVersion = object.metadata.resourceVersion ?? until;
      if (isOlder(until, resourceVersion)) session.abort();
      else onChange(object, type === 'DELETED');
    };
    const query = { resourceVersion, watch: 'true', timeoutSeconds: '1' };
    try {
      await api.stream({ method: 'GET', resource, query }, { signal: session.signal, onOpen: () => undefined, onLine });
    } catch (error) {
      if (isOlder(resourceVersion, until)) throw error;
    } finally {
      clearTimeout(deadline);
    }
  }
}
