/** Tells one installation of an Argo CD or Flux application from the next, by the UIDs of objects that it made. */
import { deployerOf, type Sender } from '../deployers/deployers.js';
import { isHook } from '../job/hooks.js';
import { hasOwner, type KubeObject } from '../job/job.js';
import { ARGO_SYNC_OPTIONS } from '../job/names.js';

export const WITNESS_KINDS = [
  'ServiceAccount',
  'ConfigMap',
  'Service',
  'Deployment',
  'StatefulSet',
  'DaemonSet',
] as const;
const MAX_WITNESSES = 6;

/** While it exists, its application has not been installed again. */
export interface Witness {
  kind: (typeof WITNESS_KINDS)[number];
  name: string;
  uid: string;
  createdAt: string;
}

/** As a JobRun stores it. */
export interface Installation {
  /** Always true in a new JobRun. If false, `releases` does not say whose the Job is. */
  identified: boolean;
  /** `id` is `helm/<release>`, `argo-cd/<application>` or `flux/<namespace>/<Kustomization>`. */
  releases: { id: string; witnesses: Witness[] }[];
}

/** The application of which this object is a witness. One that outlives an uninstall, or is made anew without one, is none. */
export function releaseWitnessedBy(kind: string, object: KubeObject, sender: Sender): string | undefined {
  const { name, annotations = {}, labels = {}, deletionTimestamp } = object.metadata;
  const kept =
    annotations['helm.sh/resource-policy']?.trim().toLowerCase() === 'keep' ||
    /\b(Delete|Prune)=false/.test(annotations[ARGO_SYNC_OPTIONS] ?? '') ||
    [labels, annotations].some((map) => map['kustomize.toolkit.fluxcd.io/prune'] === 'disabled');
  const builtIn = kind === 'ServiceAccount' ? name === 'default' : name === 'kube-root-ca.crt';
  // A controller copies its parent's marks onto what it owns.
  if (kept || builtIn || hasOwner(object) || deletionTimestamp || isHook(object)) return undefined;
  return deployerOf({ sender }).releases?.of(object, kind);
}

/** Keeps a few witnesses: the oldest of each kind first, as likeliest to last. */
export function installationOf(id: string, witnesses: readonly Witness[]): Installation {
  const byAge = witnesses.toSorted((a, b) => a.createdAt.localeCompare(b.createdAt));
  const firsts = WITNESS_KINDS.flatMap((kind) => byAge.find((witness) => witness.kind === kind) ?? []);
  return {
    identified: true,
    releases: [{ id, witnesses: [...new Set([...firsts, ...byAge])].slice(0, MAX_WITNESSES) }],
  };
}

/** How long after a PreSync hook its application's objects may appear. Other hooks can come between. */
export const LATE_WITNESS_WINDOW_MS = 600_000;
