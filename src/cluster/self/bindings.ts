/** jobgate's rights in a namespace follow the namespace's label, by a RoleBinding that jobgate makes and removes. */
import { isDeepStrictEqual } from 'node:util';
import type { V1RoleBinding } from '@kubernetes/client-node';
import type { KubeObject, Raw } from '../../rules/job/job.js';
import { MODE_LABEL } from '../../rules/job/names.js';
import type { Config } from '../../runtime/config.js';
import { messageOf } from '../../runtime/errors.js';
import type { Logger } from '../../runtime/logger.js';
import { DONE } from '../../runtime/next.js';
import { createQueue } from '../../runtime/queue.js';
import { retry } from '../../runtime/retry.js';
import { mayI } from '../client/access.js';
import { ApiError, find, hasStatus, tolerating, type ApiRequest, type KubeApi } from '../client/api.js';
import { modeOf, readMode } from '../client/namespaces.js';
import { CLUSTER_ROLES, NAMESPACES, ROLE_BINDINGS } from '../client/resources.js';
import { startWatch, type WatchHandlers } from '../client/watch.js';

export const SERVICE_ACCOUNT = 'jobgate';
/** The name of the ClusterRole, and of its RoleBinding in each namespace. */
export const NAMESPACE_ROLE = 'jobgate-namespace';

const RBAC = 'rbac.authorization.k8s.io';

/** A right that only the role grants, whatever the chart's values. */
export const ROLE_MARK = { group: 'jobgate.dev', resource: 'jobruns', verb: 'create' };
/** The API server's admission policies learn of a label, and its authorizer of a binding, through watches. */
const LAGGING = /'jobgate-bindings'|has not taken effect/;
const UNTIL_SEEN = { attempts: 40, pauseMs: (error: unknown) => (LAGGING.test(messageOf(error)) ? 50 : undefined) };

type RoleBinding = KubeObject & Raw<V1RoleBinding>;

interface Deps {
  api: KubeApi;
  log: Logger;
  /** jobgate's own. */
  namespace: string;
  config(): Pick<Config, 'manageBindings'>;
}

export interface Bindings {
  /** A client that, when RBAC refuses it in a labelled namespace, makes sure of the binding and tries once more. */
  api: KubeApi;
  /** Looks at every namespace again. */
  resync(): void;
  stop(): void;
}

/** An admission policy, a quota and a terminating namespace also answer 403. */
const isRefusedByRbac = (error: unknown): boolean =>
  hasStatus(error, 403) && / cannot \w+ resource /.test(messageOf(error));

export function keepBindings(deps: Deps): Bindings {
  const { api, log, namespace: ownNamespace } = deps;
  const grant = {
    roleRef: { apiGroup: RBAC, kind: CLUSTER_ROLES.kind, name: NAMESPACE_ROLE },
    subjects: [{ kind: 'ServiceAccount', name: SERVICE_ACCOUNT, namespace: ownNamespace }],
  };
  const isRight = ({ roleRef, subjects }: RoleBinding): boolean => isDeepStrictEqual({ roleRef, subjects }, grant);

  /** The ClusterRole owns the binding, so that the garbage collector removes it when the chart is uninstalled. */
  async function bind(namespace: string): Promise<void> {
    const { kind, name } = grant.roleRef;
    const role = await api.send<KubeObject>({ method: 'GET', resource: CLUSTER_ROLES, name, metadataOnly: true });
    const ownerReferences = [{ apiVersion: `${RBAC}/v1`, kind, name, uid: role.metadata.uid }];
    const body = {
      metadata: { name, labels: { 'app.kubernetes.io/managed-by': 'jobgate' }, ownerReferences },
      ...grant,
    };
    await tolerating([409], api.send({ method: 'POST', resource: ROLE_BINDINGS, namespace, body }));
  }

  /** From fresh reads. Resolves to whether the namespace has opted in. */
  const reconcile = (namespace: string): Promise<boolean> =>
    retry(UNTIL_SEEN, async () => {
      const target = { resource: ROLE_BINDINGS, namespace, name: NAMESPACE_ROLE };
      const [mode, binding] = await Promise.all([
        readMode(api, namespace, ownNamespace),
        find<RoleBinding>(api, target),
      ]);
      if (mode && binding && isRight(binding)) return true;
      if (binding) {
        const body = { preconditions: { uid: binding.metadata.uid } };
        await tolerating([404, 409], api.send({ method: 'DELETE', ...target, body }));
      }
      if (mode) await bind(namespace);
      return mode !== undefined;
    });

  async function obtainRights(namespace: string): Promise<boolean> {
    if (!(await reconcile(namespace))) return false;
    return retry(UNTIL_SEEN, async () => {
      if (await mayI(api, { ...ROLE_MARK, namespace })) return true;
      throw new ApiError(403, `RoleBinding ${NAMESPACE_ROLE} in ${namespace} has not taken effect`);
    });
  }

  const obtaining = new Map<string, Promise<boolean>>();

  /** A Job can be created before any watch has shown its namespace's label. */
  async function send<T>(request: ApiRequest): Promise<T> {
    try {
      return await api.send<T>(request);
    } catch (error) {
      const { namespace } = request;
      if (!namespace || !isRefusedByRbac(error) || !deps.config().manageBindings) throw error;
      const rights = obtaining.get(namespace) ?? obtainRights(namespace).finally(() => obtaining.delete(namespace));
      obtaining.set(namespace, rights);
      if (!(await rights)) throw error;
      return api.send<T>(request);
    }
  }

  /** By namespace: whether it has opted in, and whether its binding is right. */
  const [labelled, bound] = [new Map<string, boolean>(), new Map<string, boolean>()];
  const queue = createQueue({
    concurrency: 4,
    async work(namespace) {
      const isSettled = labelled.get(namespace) ? bound.get(namespace) : !bound.has(namespace);
      const isListing = watches.some((watch) => watch.position() === undefined);
      if (!isSettled && !isListing && deps.config().manageBindings) await reconcile(namespace);
      return DONE;
    },
    onError: (namespace, error) => log.warn({ namespace, cause: messageOf(error) }, 'could not keep the RoleBinding'),
  });
  const resync = (): void => [...labelled.keys(), ...bound.keys()].forEach((namespace) => queue.add(namespace));

  function tracking<T extends KubeObject>(known: Map<string, boolean>, test: (object: T) => boolean): WatchHandlers<T> {
    const keyOf = ({ metadata }: T): string => metadata.namespace ?? metadata.name ?? '';
    return {
      onObject: (object) => (known.set(keyOf(object), test(object)), queue.add(keyOf(object))),
      onDeleted: (object) => (known.delete(keyOf(object)), queue.add(keyOf(object))),
      onListing: () => known.clear(),
      onListed: resync,
    };
  }

  const watches = [
    startWatch(
      deps,
      { resource: NAMESPACES, labelSelector: MODE_LABEL, metadataOnly: true },
      tracking(labelled, (namespace) => modeOf(namespace, ownNamespace) !== undefined),
    ),
    startWatch(
      deps,
      { resource: ROLE_BINDINGS, fieldSelector: `metadata.name=${NAMESPACE_ROLE}` },
      tracking(bound, isRight),
    ),
  ];

  return {
    api: { ...api, send },
    resync,
    stop() {
      for (const watch of watches) watch.stop();
      void queue.stop();
    },
  };
}
