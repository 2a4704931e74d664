/** The cluster as a Job will find it, as far as the user may see. */
import { hasStatus, type ApiRequest, type KubeApi } from '../../cluster/client/api.js';
import { deployerOf } from '../../rules/deployers/deployers.js';
import { argoPhasesOf, helmEventsOf, isHook } from '../../rules/job/hooks.js';
import type { KubeObject } from '../../rules/job/job.js';
import type { Plan } from '../../rules/plan/plan.js';
import { dataOf } from '../shared/input.js';

const NEW_UID = 'a new one';

/** Argo CD sends install hooks on every sync, and Helm only upgrade hooks on an upgrade. */
function isHookOf(when: 'pre' | 'any', object: KubeObject, plan: Plan): boolean {
  const { hooks } = deployerOf(plan.origin);
  const sent = hooks === 'argo-cd' ? /(install|upgrade|sync)$/ : /upgrade$/;
  const events = [...(hooks ? helmEventsOf(object) : []), ...(hooks === 'argo-cd' ? argoPhasesOf(object) : [])];
  return events.some((event) => sent.test(event) && (when === 'any' || event.startsWith(when)));
}

/** Of the objects that come with the Job, those that are there before it starts. */
export function arrivingBefore(plan: Plan, objects: KubeObject[]): KubeObject[] {
  return isHookOf('pre', plan.sent, plan) ? objects.filter(isHook) : objects;
}

/** Reads of single objects in the namespace answer as they will once `upcoming` has been applied. */
export function afterApplying(api: KubeApi, namespace: string, plan: Plan, upcoming: KubeObject[]): KubeApi {
  async function read(request: ApiRequest): Promise<KubeObject> {
    const sent = upcoming.findLast(
      ({ kind, metadata }) =>
        kind === request.resource.kind &&
        metadata.name === request.name &&
        (metadata.namespace || namespace) === namespace,
    );
    const live = await api.send<KubeObject>(request).catch((error) => {
      if (sent && hasStatus(error, 404)) return undefined;
      throw error;
    });
    const object = (live ?? sent)!;
    // A deployer deletes a hook and makes it anew.
    const isNew = !live || isHookOf('any', sent ?? live, plan);
    const metadata = isNew ? { ...object.metadata, uid: NEW_UID } : object.metadata;
    // An object that is sent empty is filled by someone else.
    const content = sent && Object.keys(dataOf(sent)).length > 0 ? { data: dataOf(sent), binaryData: undefined } : {};
    return { ...object, ...content, metadata };
  }
  return {
    ...api,
    send<T>(request: ApiRequest): Promise<T> {
      const { method, name, resource } = request;
      const applies = method === 'GET' && name && request.namespace === namespace && resource.kind !== 'Job';
      return applies ? (read(request) as Promise<T>) : api.send<T>(request);
    },
  };
}
