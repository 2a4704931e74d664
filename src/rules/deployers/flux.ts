/** Flux's kustomize-controller. Its helm-controller is Helm. */
import { FLUX_NAME, FLUX_NAMESPACE } from '../job/names.js';
import type { Deployer } from './deployer.js';
import { isHelmManager } from './helm.js';

const KUSTOMIZATIONS = {
  kind: 'Kustomization',
  root: '/apis/kustomize.toolkit.fluxcd.io/v1',
  plural: 'kustomizations',
};

type Kustomization = {
  metadata?: { namespace?: string };
  spec?: { targetNamespace?: string };
  status?: { lastAttemptedRevision?: string; inventory?: { entries?: { id?: string }[] } };
};

/** The id of an object in the inventory begins with its namespace. */
const deploysTo = ({ metadata, spec, status }: Kustomization, namespace: string): boolean =>
  [metadata?.namespace, spec?.targetNamespace].includes(namespace) ||
  Boolean(status?.inventory?.entries?.some(({ id }) => id?.startsWith(`${namespace}_`)));

const revisionOf = ({ status }: Kustomization): unknown => status?.lastAttemptedRevision;

export const flux: Deployer = {
  recognises: ({ metadata }, managers) =>
    // A chart may copy this label from wherever its values came from.
    managers.includes('kustomize-controller') ||
    (FLUX_NAME in (metadata.labels ?? {}) && !managers.some(isHelmManager)),
  ordinaryKind: 'release',
  onDuplicate: 'skip',
  sendsMissingJobs: true,
  reconciles: () => true,
  releases: {
    of: ({ metadata: { labels = {} } }) => labels[FLUX_NAME] && `flux/${labels[FLUX_NAMESPACE]}/${labels[FLUX_NAME]}`,
    source(release) {
      const [, namespace = '', name = ''] = release.split('/');
      return { resource: KUSTOMIZATIONS, namespace, name, deploysTo, revisionOf };
    },
    marks(_job, release) {
      const [, namespace = '', name = ''] = release.split('/');
      return { labels: { [FLUX_NAMESPACE]: namespace, [FLUX_NAME]: name } };
    },
  },
};
