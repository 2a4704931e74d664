/** Kubernetes objects as jobgate handles them: raw JSON, so that fields which the client does not know survive. */
import type * as k8s from '@kubernetes/client-node';
import { IGNORE_LABEL, LAST_APPLIED, TRUE_VALUES } from './names.js';

export type StringMap = Record<string, string>;
export type JsonObject = Record<string, unknown>;

/** One of the client's types, as it is on the wire. */
export type Raw<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Raw<T[Key]> } : T;

export type OwnerReference = Raw<k8s.V1OwnerReference>;
export type Container = Raw<k8s.V1Container>;
export type Volume = Raw<k8s.V1Volume>;
export type PodSpec = Partial<Raw<k8s.V1PodSpec>>;
export type Condition = Raw<k8s.V1JobCondition>;
export type JobStatus = Raw<k8s.V1JobStatus>;

export interface ManagedFieldsEntry extends Raw<k8s.V1ManagedFieldsEntry> {
  fieldsV1?: Record<string, JsonObject | undefined>;
}

export interface Metadata extends Raw<k8s.V1ObjectMeta> {
  managedFields?: ManagedFieldsEntry[];
}

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
}

/** A ConfigMap or a Secret. */
export type DataObject = KubeObject & { data?: StringMap; binaryData?: StringMap };

export interface JobSpec extends Omit<Raw<k8s.V1JobSpec>, 'template'>, JsonObject {
  template: { metadata?: Metadata; spec?: PodSpec };
}

export interface Job extends KubeObject {
  spec: JobSpec;
  status?: JobStatus;
}

/** Metadata of an object that the API server has stored. */
export interface StoredMetadata extends Metadata {
  name: string;
  namespace: string;
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
}

export interface StoredJob extends Job {
  metadata: StoredMetadata;
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function controllerOf({ metadata }: KubeObject): OwnerReference | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller === true);
}

export function podLabelsOf(job: Job): StringMap {
  return job.spec.template.metadata?.labels ?? {};
}

export function serviceAccountOf(job: Job): string {
  const pod = job.spec.template.spec;
  return pod?.serviceAccountName || pod?.serviceAccount || 'default';
}

/** Kubernetes keeps times to the second. */
export function timestamp(epochMs: number): string {
  return `${new Date(epochMs).toISOString().slice(0, 19)}Z`;
}

/** The API server defaults `completions` to 1 only when `parallelism` is absent too. Null is a work queue. */
export function completionsOf({ spec }: Job): number | null {
  return spec.completions ?? (typeof spec.parallelism === 'number' ? null : 1);
}

export function managersOf({ metadata }: KubeObject): string[] {
  return (metadata.managedFields ?? []).flatMap((entry) => (entry.subresource || !entry.manager ? [] : entry.manager));
}

export function without(map: StringMap | undefined, keys: readonly string[]): StringMap {
  const omitted = new Set(keys);
  return Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !omitted.has(key)));
}

export const isIgnored = ({ metadata }: KubeObject): boolean =>
  TRUE_VALUES.includes(metadata.labels?.[IGNORE_LABEL] ?? '');

export const hasOwner = ({ metadata }: KubeObject): boolean => (metadata.ownerReferences ?? []).length > 0;

/** Sent by either kind of apply, which leaves a Job that is already there as it is. */
export function isApplied({ metadata }: Job): boolean {
  const serverSide = metadata.managedFields?.some(({ operation }) => operation === 'Apply');
  return serverSide || LAST_APPLIED in (metadata.annotations ?? {});
}

/** The manifest that a client-side apply left on the Job. */
export function lastAppliedOf({ metadata }: Job): JsonObject | undefined {
  try {
    const manifest: unknown = JSON.parse(metadata.annotations?.[LAST_APPLIED] ?? '');
    return isObject(manifest) ? manifest : undefined;
  } catch {
    return undefined;
  }
}
