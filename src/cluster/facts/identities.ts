/** Reads the UIDs of a Job's ServiceAccount, and of the objects that it is bound to. */
import type { FactValues } from '../../rules/facts/observation.js';
import { isHook } from '../../rules/job/hooks.js';
import { serviceAccountOf, type KubeObject } from '../../rules/job/job.js';
import type { Plan } from '../../rules/plan/plan.js';
import { ownerOf, type BoundObject } from '../../rules/runs/context.js';
import { find, tolerating } from '../client/api.js';
import { CONTEXT_RESOURCES } from '../client/resources.js';
import type { ReaderDeps } from '../deployers/finder.js';

export async function readIdentities(
  deps: ReaderDeps,
  namespace: string,
  { sent, settings }: Plan,
): Promise<FactValues['identities']> {
  async function read({
    kind,
    name,
  }: {
    kind: keyof typeof CONTEXT_RESOURCES;
    name: string;
  }): Promise<[BoundObject, createdMs: number]> {
    const target = { resource: CONTEXT_RESOURCES[kind], namespace, name, metadataOnly: true };
    const isWithheld = kind === 'Secret' && !deps.config().readSecrets;
    const tolerated = kind === 'Secret' && !deps.person ? [403] : [];
    const object = isWithheld ? undefined : await tolerating(tolerated, find<KubeObject>(deps.api, target));
    const { uid, creationTimestamp, deletionTimestamp } = object?.metadata ?? {};
    const bound = {
      kind,
      name,
      uid: deletionTimestamp ? undefined : uid,
      hook: (object && isHook(object)) || undefined,
    };
    return [bound, creationTimestamp ? Date.parse(creationTimestamp) : 0];
  }
  const [account, bindings] = await Promise.all([
    settings.version === undefined ? read({ kind: 'ServiceAccount', name: serviceAccountOf(sent) }) : undefined,
    Promise.all(settings['bound-to'].map(read)),
  ]);
  return {
    owner: ownerOf(sent),
    serviceAccount: account?.[0],
    accountMs: account?.[1] ?? 0,
    boundTo: bindings.map(([bound]) => bound),
    boundMs: Math.max(0, ...bindings.map(([, createdMs]) => createdMs)),
  };
}
