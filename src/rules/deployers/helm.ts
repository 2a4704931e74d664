/** Helm's command line, and what is built on its library: Helm operators, Flux's helm-controller and Fleet. */
import { helmEventsOf, isHook } from '../job/hooks.js';
import { controllerOf, hasOwner, managersOf, podLabelsOf, type Job, type KubeObject } from '../job/job.js';
import { HELM_RELEASE, INSTANCE_LABEL, MANAGED_BY_LABEL } from '../job/names.js';
import type { Deployer } from './deployer.js';

/** Flux's helm-controller keeps a release's record beside its HelmRelease. */
const FLUX_HELM_NAMESPACE = 'helm.toolkit.fluxcd.io/namespace';

export const isHelmManager = (manager: string): boolean => /(^|[-_.])helm\d?($|[-_.])|^fleet-?agent$/i.test(manager);
const releaseNameOf = ({ metadata }: KubeObject): string | undefined => metadata.annotations?.[HELM_RELEASE];

function recognises(job: Job, managers: string[]): boolean {
  if (managers.some(isHelmManager)) return true;
  // Helm's library goes by the name of whatever program it is in. A hook from kubectl comes from a person.
  if (helmEventsOf(job).length > 0)
    return managers.length === 0 || !managers.every((name) => name.startsWith('kubectl'));
  // A controller copies its parent's labels and annotations onto its Jobs, so those prove nothing.
  if (hasOwner(job)) return false;
  // `helm template | kubectl apply` carries Helm's label too, so the label counts only in a file that nobody has sent.
  const rendered = managers.length === 0 && job.metadata.labels?.[MANAGED_BY_LABEL] === 'Helm';
  return rendered || releaseNameOf(job) !== undefined;
}

/** An operator owns what it sends, or says what it is. */
function reconciles(job: Job): boolean {
  const isOperator = (manager: string): boolean => /operator|controller|^fleet/i.test(manager);
  return (
    controllerOf(job) !== undefined ||
    FLUX_HELM_NAMESPACE in (job.metadata.labels ?? {}) ||
    managersOf(job).some(isOperator)
  );
}

/** A hook names its release only by convention, in a label. */
function hint(job: Job): string | undefined {
  // An operator names each release after its owner.
  const name = controllerOf(job)?.name ?? job.metadata.labels?.[INSTANCE_LABEL] ?? podLabelsOf(job)[INSTANCE_LABEL];
  return name && `helm/${name}`;
}

function appliesLater(policy: KubeObject, job: Job): boolean {
  const release = releaseNameOf(policy);
  if (release === undefined) return false;
  if (!isHook(job)) return releaseNameOf(job) === release;
  const instance = job.metadata.labels?.[INSTANCE_LABEL] ?? podLabelsOf(job)[INSTANCE_LABEL];
  return instance === release && helmEventsOf(job).includes('pre-upgrade');
}

export const helm: Deployer = {
  recognises,
  ordinaryKind: 'release',
  onDuplicate: 'skip',
  sendsMissingJobs: false,
  reconciles,
  setsOwners: true,
  hooks: 'helm',
  releases: {
    of: (object) => releaseNameOf(object) && `helm/${releaseNameOf(object)}`,
    marks: (job, release) =>
      helmEventsOf(job).length > 0 ? {} : { annotations: { [HELM_RELEASE]: release.slice('helm/'.length) } },
    hint,
    recordsIn: ({ metadata }, namespace) => [
      ...new Set([namespace, metadata.labels?.[FLUX_HELM_NAMESPACE] ?? namespace]),
    ],
  },
  appliesLater,
};
