import type { KubeObject } from '../job/job.js';
import { crdFault, CRDS, type Crd } from './crd.js';
import { inObject, isName, isObserved, notReady, type PrerequisiteKind, type Reads, type Trigger } from './kind.js';

type Conditioned = KubeObject & {
  status?: {
    observedGeneration?: unknown;
    conditions?: { type?: string; status?: unknown; observedGeneration?: unknown }[];
  };
};

/** As `kubectl wait` judges it: by name in any case, and not while the status is of an older generation. */
function whyNotTrue(object: Conditioned, wanted = 'Ready'): string | undefined {
  const { conditions, observedGeneration } = object.status ?? {};
  const condition = Array.isArray(conditions)
    ? conditions.find((one) => String(one?.type).toLowerCase() === wanted.toLowerCase())
    : undefined;
  if (String(condition?.status).toLowerCase() !== 'true') return `its condition ${wanted} is not True`;
  const observed = condition?.observedGeneration ?? observedGeneration;
  return typeof observed !== 'number' || isObserved(object, observed)
    ? undefined
    : 'its status is of an older generation';
}

/** As kubectl does, takes a kind or a short name for the plural, and a version before the group. */
async function crdNameFor(type: string, reads: Reads): Promise<{ name?: string; triggers: Trigger[] }> {
  const { waitForResources } = reads.config;
  if (waitForResources.includes(type)) return { name: type, triggers: [] };
  const [, word = '', group] = /^([^.]+)\.(?:v\d+(?:(?:alpha|beta)\d+)?\.)?(.+)$/.exec(type) ?? [];
  const triggers = waitForResources
    .filter((name) => name.slice(name.indexOf('.') + 1) === group)
    .map((name) => ({ resource: CRDS, name }));
  for (const definition of triggers) {
    const { kind = '', plural, singular, shortNames = [] } = (await reads.get<Crd>(definition))?.spec.names ?? {};
    if ([kind.toLowerCase(), plural, singular, ...shortNames].includes(word))
      return { name: definition.name, triggers };
  }
  return { triggers };
}

/** A custom resource in the waiter's namespace. */
export const customResource: PrerequisiteKind = {
  accepts: (text) => isName(text.replace(/=[A-Za-z][\w./-]*$/, '')),
  async check(awaited, reads) {
    const { name, triggers } = await crdNameFor(awaited.kind, reads);
    if (!name) return { state: 'KindForbidden', triggers };
    const definition = { resource: CRDS, name };
    const crd = await reads.get<Crd>(definition);
    const version =
      crd?.spec.versions.find(({ served, storage }) => served && storage) ??
      crd?.spec.versions.find(({ served }) => served);
    if (!crd || !version || crdFault(crd)) return notReady('its CRD is not established', definition);
    if (crd.spec.scope !== 'Namespaced') return { state: 'NotNamespaced', triggers: [definition] };
    const { group, names } = crd.spec;
    const resource = { kind: names.kind, root: `/apis/${group}/${version.name}`, plural: names.plural };
    const unready = await inObject(resource, whyNotTrue).check(awaited, reads);
    // The CRD may stop serving this version, and its watch then shows nothing.
    return unready && { ...unready, triggers: [...unready.triggers, definition] };
  },
};
