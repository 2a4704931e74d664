import type { DataObject } from '../../rules/job/job.js';
import { CONFIG_MAP, KEYS_SECRET, WEBHOOK_CONFIGURATION } from '../../rules/job/names.js';
import { CONFIG_KEY, parseConfig, type Config } from '../../runtime/config.js';
import { DamagedObject, messageOf, UserError } from '../../runtime/errors.js';
import type { Logger } from '../../runtime/logger.js';
import { againIn, DONE, type Next } from '../../runtime/next.js';
import { createQueue } from '../../runtime/queue.js';
import { whoAmI } from '../client/access.js';
import { find, hasStatus, type KubeApi } from '../client/api.js';
import { CONFIG_MAPS, SECRETS } from '../client/resources.js';
import { keepBindings } from './bindings.js';
import { ensureKeys, rotationDueMs, type Keys } from './keys.js';
import { watchOne } from './objects.js';
import { ensureTrustedEntries } from './trusted-entry.js';
import { CONFIGURATION_RESOURCES } from './webhooks.js';

/** What the cluster holds about jobgate itself, kept current. */
export interface OwnState {
  username: string;
  config(): Config;
  keys(): Keys;
  stop(): void;
}

/** Undefined if the chart is not installed in that namespace. */
export async function readConfig(api: KubeApi, namespace: string): Promise<Config | undefined> {
  const map = await find<DataObject>(api, { resource: CONFIG_MAPS, namespace, name: CONFIG_MAP });
  try {
    return map && parseConfig(map.data?.[CONFIG_KEY] ?? '{}');
  } catch (error) {
    throw new DamagedObject(
      `ConfigMap ${CONFIG_MAP} in ${namespace}: ${messageOf(error)}`,
      'Restore it with helm upgrade (under Helm 4, add --force-conflicts)',
    );
  }
}

/** Its `api` is the client for all work in users' namespaces. */
export async function followOwnState(deps: {
  api: KubeApi;
  log: Logger;
  namespace: string;
}): Promise<OwnState & { api: KubeApi }> {
  const { api, log, namespace } = deps;
  const username = await whoAmI(api);
  const installed = await readConfig(api, namespace);
  if (!installed) {
    throw new UserError(
      `there is no ConfigMap ${CONFIG_MAP} in namespace ${namespace}. Install the chart there, or pass its --namespace`,
    );
  }
  let config = installed;
  let keys = await ensureKeys(api, namespace);

  const bindings = keepBindings({ ...deps, config: () => config });

  const steps: Record<string, () => Promise<Next>> = {
    async config() {
      config = (await readConfig(api, namespace)) ?? config;
      bindings.resync();
      return DONE;
    },
    async keys() {
      keys = await ensureKeys(api, namespace, keys);
      queue.add('webhook');
      return againIn(rotationDueMs(keys) - api.nowMs() || 0);
    },
    webhook: () => ensureTrustedEntries(api, keys.webhookToken).then(() => DONE),
  };
  const queue = createQueue({
    concurrency: 1,
    work: (step) => steps[step]!(),
    onError: (step, error) =>
      log[hasStatus(error, 409) ? 'debug' : 'warn']({ step, cause: messageOf(error) }, 'will retry'),
  });
  const watches = [
    watchOne(deps, { resource: CONFIG_MAPS, namespace, name: CONFIG_MAP }, () => queue.add('config')),
    watchOne(deps, { resource: SECRETS, namespace, name: KEYS_SECRET }, () => queue.add('keys')),
    ...CONFIGURATION_RESOURCES.map((resource) =>
      watchOne(deps, { resource, name: WEBHOOK_CONFIGURATION }, () => queue.add('webhook')),
    ),
  ];

  return {
    api: bindings.api,
    username,
    config: () => config,
    keys: () => keys,
    stop() {
      for (const watch of watches) watch.stop();
      bindings.stop();
      void queue.stop();
    },
  };
}
