/** The server's own observer, with the cluster's configuration and a person's rights. */
import { hasStatus, tolerating, type KubeApi } from '../../cluster/client/api.js';
import { createHelmStorage } from '../../cluster/deployers/helm-storage.js';
import { createClusterLedger } from '../../cluster/ledger/ledger.js';
import { createObserver, type Observer, type ObserverDeps } from '../../cluster/observer.js';
import { findGapsConfigMap, gapsIn, unseenUntil } from '../../cluster/self/gaps.js';
import { readKeys } from '../../cluster/self/keys.js';
import { readConfig } from '../../cluster/self/own-state.js';
import { KEYS_SECRET } from '../../rules/job/names.js';
import { DEFAULT_CONFIG } from '../../runtime/config.js';

/** A forecast needs these hooks too, since Helm may have deleted them. */
const HOOK_KINDS = ['Job', 'ConfigMap', 'Secret', 'ServiceAccount'];

export interface Reader {
  observer: Observer;
  deps: ObserverDeps;
}

/** Only with `keys` is jobgate's key read, by which inputs are compared. */
export async function createReader(api: KubeApi, ownNamespace: string, { keys = false } = {}): Promise<Reader> {
  const secret = `Secret ${ownNamespace}/${KEYS_SECRET}`;
  const reading = (keys ? readKeys(api, ownNamespace) : Promise.resolve(undefined)).then(
    (found) => found?.digester ?? `there is no ${secret} (see --jobgate-namespace)`,
    (error) => {
      if (!hasStatus(error, 403)) throw error;
      return `you may not read ${secret}`;
    },
  );
  const [key, config = DEFAULT_CONFIG, gaps] = await Promise.all([
    reading,
    tolerating([403], readConfig(api, ownNamespace)),
    tolerating([403], findGapsConfigMap(api, ownNamespace)).then(gapsIn),
  ]);
  const [digester, keyless] = typeof key === 'string' ? [undefined, key] : [key, undefined];
  const deps: ObserverDeps = {
    api,
    ledger: createClusterLedger(api),
    helmStorage: createHelmStorage(api, () => digester, HOOK_KINDS),
    config: () => config,
    digester: () => digester,
    lastGap: (namespace) => unseenUntil(gaps, namespace),
    person: { keyless },
  };
  return { observer: createObserver(deps), deps };
}
