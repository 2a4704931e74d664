import { ANY_NAME } from '../cluster/cache/signals.js';
import type { View } from '../cluster/cache/view.js';
import type { Resource } from '../cluster/client/api.js';
import { CONTEXT_RESOURCES, ENDPOINT_SLICES } from '../cluster/client/resources.js';
import type { KubeObject } from '../rules/job/job.js';
import { SERVICE_LABEL } from '../rules/prerequisites/service.js';

const WORKLOADS = [CONTEXT_RESOURCES.Deployment, CONTEXT_RESOURCES.StatefulSet, CONTEXT_RESOURCES.DaemonSet];

/** The names by which a reconcile says what it waits for, and a watch what has changed. */
export const topics = {
  /** A cluster-scoped one has no namespace. */
  object: ({ root, plural }: Resource, namespace: string | undefined, name: string): string =>
    `${root}/${plural}/${namespace ?? ''}/${name}`,
  /** An EndpointSlice speaks for its Service. */
  changed: (resource: Resource, { metadata: { namespace, name = '', labels } }: KubeObject): string =>
    topics.object(resource, namespace, resource.kind === 'EndpointSlice' ? (labels?.[SERVICE_LABEL] ?? name) : name),
  /** A Job of this name, or a run of that Job or of the series of that name. */
  job: (namespace: string, name: string): string => `job/${namespace}/${name}`,
  /** The owner of a pod or a Service before it, given as KIND/NAME. None if it is of a kind that cannot be waited for. */
  workload(namespace: string, node: string): string[] {
    const [kind, name = ''] = node.split('/');
    if (kind === 'job') return [topics.job(namespace, name)];
    const resource = kind === 'service' ? ENDPOINT_SLICES : WORKLOADS.find((one) => one.kind.toLowerCase() === kind);
    return resource ? [topics.object(resource, namespace, name)] : [];
  },
  /** A run with this version-hash. */
  version: (namespace: string, hash: string): string => `version/${namespace}/${hash}`,
};

/** Has the kind watched, and returns the topics that tell of this object. */
export function following(view: View, resource: Resource, namespace: string, name: string): string[] {
  view.follow(resource, namespace);
  return [name, ANY_NAME].map((one) => topics.object(resource, namespace, one));
}

/** Watches wake whatever waits. This is in case one of them has failed to. */
export const SLOW_RESYNC_MS = 600_000;
