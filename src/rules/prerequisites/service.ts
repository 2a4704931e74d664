import type { V1Endpoint, V1EndpointSlice, V1Service } from '@kubernetes/client-node';
import type { KubeObject, Raw } from '../job/job.js';
import { resource } from '../job/resource.js';
import { isName, notReady, type PrerequisiteKind } from './kind.js';

export const SERVICE_LABEL = 'kubernetes.io/service-name';
const SERVICES = resource('/api/v1', 'Service');
const SLICES = resource('/apis/discovery.k8s.io/v1', 'EndpointSlice');

/** `publishNotReadyAddresses` makes every endpoint `ready`, so `serving` decides. An absent condition counts as true. */
const serves = ({ conditions }: V1Endpoint): boolean =>
  (conditions?.serving ?? conditions?.ready ?? true) && !conditions?.terminating;

export const service: PrerequisiteKind = {
  accepts: isName,
  async check({ namespace, name }, reads) {
    type Slice = KubeObject & Raw<V1EndpointSlice>;
    // A name that is too long for a label is no Service's.
    const slices = name.length > 63 ? [] : await reads.list<Slice>(SLICES, namespace, `${SERVICE_LABEL}=${name}`);
    if (slices.some(({ endpoints }) => endpoints?.some(serves))) return undefined;
    const found = await reads.get<V1Service>({ resource: SERVICES, namespace, name });
    return {
      ...notReady('it has no ready endpoint', { resource: SLICES, namespace, name }),
      selector: found?.spec?.selector,
    };
  },
};
