import type { V1PersistentVolumeClaim, V1StorageClass } from '@kubernetes/client-node';
import type { KubeObject, Raw } from '../job/job.js';
import { resource } from '../job/resource.js';
import { isName, notReady, type PrerequisiteKind } from './kind.js';

const CLAIMS = resource('/api/v1', 'PersistentVolumeClaim');
export const STORAGE_CLASSES = resource('/apis/storage.k8s.io/v1', 'StorageClass', 'storageclasses');

/** A claim that binds only for its first consumer counts as ready: it would wait for the very pod that waits for it. */
export const claim: PrerequisiteKind = {
  accepts: isName,
  async check({ namespace, name }, reads) {
    const target = { resource: CLAIMS, namespace, name };
    const found = await reads.get<KubeObject & Raw<V1PersistentVolumeClaim>>(target);
    if (!found || found.metadata.deletionTimestamp) return notReady(found ? 'being deleted' : 'not found', target);
    const { storageClassName, volumeName } = found.spec ?? {};
    const phase = found.status?.phase ?? 'Pending';
    if (phase === 'Bound') return undefined;
    if (phase !== 'Pending' || !storageClassName || volumeName) return notReady(`it is ${phase}`, target);
    const ofClass = { resource: STORAGE_CLASSES, name: storageClassName };
    const storage = await reads.get<V1StorageClass>(ofClass);
    if (!storage) return notReady('its StorageClass is not found', target, { ...ofClass, polledFrom: '' });
    return storage.volumeBindingMode === 'WaitForFirstConsumer' ? undefined : notReady('it is Pending', target);
  },
};
