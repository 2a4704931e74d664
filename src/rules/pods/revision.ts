/** The revision of its workload that a pod belongs to. */
import { hash } from 'node:crypto';
import { imagesOf } from '../job/image.js';
import { controllerOf, without, type OwnerReference } from '../job/job.js';
import { fieldsOwnedBy } from '../job/managed-fields.js';
import { GENERATED_LABELS, IGNORE_LABEL, REVISION_LABEL, WAIT_FOR_ANNOTATION } from '../job/names.js';
import { canonicalMap, canonicalPod } from '../version/canonical-pod.js';
import { workloadOf, type Pod } from './pod.js';

/** Documented field by field in the CRD of RolloutRecords. */
export interface Revision {
  key: string;
  template: string;
  workload: string;
  controller: Pick<OwnerReference, 'apiVersion' | 'kind' | 'name' | 'uid'>;
  label?: string;
}

/** By which controllers mark a revision. The chart's policy jobgate-pods-while-down has the same list. */
const REVISION_LABELS = [
  'controller-revision-hash',
  'pod-template-hash',
  'rollouts-pod-template-hash',
  'batch.kubernetes.io/controller-uid',
];
export const DAEMON_SET_GENERATION = 'pod-template-generation';

/** What a controller adds to its template for each pod, and what `kubectl rollout restart` and jobgate add. */
const ADDED_LABELS = [
  ...REVISION_LABELS,
  ...GENERATED_LABELS,
  DAEMON_SET_GENERATION,
  'statefulset.kubernetes.io/pod-name',
  'apps.kubernetes.io/pod-index',
  IGNORE_LABEL,
  REVISION_LABEL,
];
const ADDED_ANNOTATIONS = ['kubectl.kubernetes.io/restartedAt'];
const ADDED_FIELDS = new Map([
  ['pod', ['hostname', 'nodeName', 'schedulingGates']],
  ['affinity', ['nodeAffinity']],
  ['persistentVolumeClaim', ['claimName']],
]);

/** A digest of the template that the pod was made from. What admission adds, such as a token's volume, has no owner. */
export function templateDigestOf(pod: Pod): string {
  const creators = pod.metadata.managedFields?.filter(({ fieldsV1 }) => fieldsV1?.['f:spec']?.['f:containers']) ?? [];
  const { metadata, spec } = fieldsOwnedBy(pod, creators);
  // A StatefulSet adds the volumes of its claims in no fixed order.
  const volumes = spec?.volumes?.toSorted((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
  const template = [
    canonicalMap(without(metadata?.labels, ADDED_LABELS)),
    canonicalMap(without(metadata?.annotations, ADDED_ANNOTATIONS)),
    canonicalPod({ ...spec, volumes }, ADDED_FIELDS),
  ];
  return hash('sha256', JSON.stringify(template)).slice(0, 20);
}

/** Undefined for a pod without a controller. Others edit a running pod, so the digest is the one from its admission. */
export function revisionOf(pod: Pod, template = pod.metadata.labels?.[REVISION_LABEL]): Revision | undefined {
  const owner = controllerOf(pod);
  if (!owner) return undefined;
  const { apiVersion, kind, name, uid } = owner;
  const { labels, annotations } = pod.metadata;
  const label = REVISION_LABELS.map((key) => labels?.[key]).find((value) => value !== undefined);
  // An admission policy must be able to work the key out, and has no function for a digest.
  const key = [uid, ...(label === undefined ? [annotations?.[WAIT_FOR_ANNOTATION], ...imagesOf(pod)] : [label])];
  return {
    key: key.join(' '),
    template: template ?? templateDigestOf(pod),
    workload: workloadOf(pod),
    controller: { apiVersion, kind, name, uid },
    label,
  };
}

/** The same for all the pods of one controller and template. */
export const idOf = ({ key, label, template }: Revision): string => (label === undefined ? `${key} ${template}` : key);
