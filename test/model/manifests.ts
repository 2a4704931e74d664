/** The kinds of Job that the model sends, with what the manual promises for each. */
import { NAMESPACE } from '../fixtures/cluster/jobs.js';
import { RELEASE } from '../fixtures/cluster/manifests.js';
import type { Stored } from '../fixtures/cluster/store.js';

export const INPUT = 'settings';
/** The claim of the namespace's database. */
export const VOLUME = 'data-db-0';
export const WAIT_TIMEOUT_MS = 20_000;

export interface Kind {
  /** Its name, or what its names begin with. */
  name: string;
  /** The field manager. An operator may take Helm's place. */
  sender: 'helm' | 'argocd-controller' | 'kubectl-client-side-apply';
  /** What it comes to, by a setting or by default. */
  run: 'once' | 'on-change' | 'on-deploy' | 'always';
  /** `numbered` Jobs take one of a few names. */
  naming: 'fixed' | 'numbered' | 'generated';
  /** The deployer keeps the Job, so deleting it asks for another run. */
  ordinary?: true;
  /** kubectl sends it as an update while it exists, as a deployer does an ordinary Job. */
  applied?: true;
  /** Once complete it stays past its TTL. */
  kept?: true;
  /** It consumes no ConfigMap. */
  standalone?: true;
  queued?: true;
  annotations?: Record<string, string>;
  ttlSeconds?: number;
}

const helmHook = (name: string, events: string, run: Kind['run']) =>
  ({ name, sender: 'helm', run, naming: 'fixed', annotations: { 'helm.sh/hook': events } }) as const;
const AFTER = 'post-install,post-upgrade';

const KEPT = {
  naming: 'fixed',
  kept: true,
  ttlSeconds: 5,
  annotations: { 'jobgate.dev/bound-to': `pvc/${VOLUME}` },
} as const;

const KUBECTL = 'kubectl-client-side-apply';

export const KINDS = {
  hook: helmHook('migrate', AFTER, 'on-change'),
  'generated-hook': {
    ...helmHook('db-init', AFTER, 'on-change'),
    naming: 'generated',
    ttlSeconds: 5,
    standalone: true,
  },
  'closing-hook': helmHook('site-close', 'pre-install,pre-upgrade', 'on-deploy'),
  'opening-hook': { ...helmHook('site-open', AFTER, 'on-deploy'), standalone: true },
  'rollback-hook': helmHook('undo', 'pre-rollback', 'always'),
  'helm-job': { name: 'db-migrate', sender: 'helm', run: 'on-change', ordinary: true, ...KEPT },
  'helm-repair': { name: 'clear-cache', sender: 'helm', run: 'on-deploy', ordinary: true, ...KEPT },
  series: {
    name: 'schema',
    sender: 'helm',
    run: 'on-change',
    naming: 'numbered',
    ordinary: true,
    annotations: { 'jobgate.dev/series': 'migrations' },
  },
  'argo-job': { name: 'argo', sender: 'argocd-controller', run: 'on-change', ordinary: true, ...KEPT },
  'applied-job': { name: 'applied', sender: KUBECTL, run: 'once', applied: true, ...KEPT },
  plain: { name: 'plain', sender: KUBECTL, run: 'once', naming: 'numbered' },
  generated: { name: 'generated', sender: KUBECTL, run: 'once', naming: 'generated' },
  'plain-on-change': {
    name: 'change',
    sender: KUBECTL,
    run: 'on-change',
    naming: 'generated',
    annotations: { 'jobgate.dev/run': 'on-change' },
  },
  'plain-skipped': {
    name: 'skipped',
    sender: KUBECTL,
    run: 'on-change',
    naming: 'fixed',
    standalone: true,
    annotations: { 'jobgate.dev/run': 'on-change', 'jobgate.dev/on-duplicate': 'skip' },
  },
  queued: {
    name: 'import',
    sender: KUBECTL,
    run: 'on-change',
    naming: 'generated',
    queued: true,
    annotations: {
      'jobgate.dev/run': 'on-change',
      'jobgate.dev/on-duplicate': 'skip',
      'jobgate.dev/concurrency': 'queue',
    },
  },
  'queued-by-policy': { name: 'export', sender: KUBECTL, run: 'always', naming: 'numbered', queued: true },
  waiter: {
    name: 'waiter',
    sender: KUBECTL,
    run: 'always',
    naming: 'generated',
    annotations: { 'jobgate.dev/run': 'always' },
  },
} satisfies Record<string, Kind>;
export type KindName = keyof typeof KINDS;

export const kindNamed = (name: KindName): Kind => KINDS[name];

export const POLICY = {
  metadata: { name: 'exports' },
  spec: { selector: { names: ['export-*'] }, settings: { run: 'always', series: 'exports', concurrency: 'queue' } },
};

/** Jobs that do the same work under `once` share an image, whatever their kind. */
export const imageOf = (kind: KindName, version: number) => `${KINDS[kind].run === 'once' ? 'task' : kind}:${version}`;

export interface Variant {
  version: number;
  number?: number;
  token?: string;
}

export function jobManifest(kind: KindName, { version, number = 0, token }: Variant, more: object = {}): Stored {
  const { name: stem, sender, naming, annotations, ttlSeconds, standalone } = kindNamed(kind);
  const name = naming === 'numbered' ? `${stem}-${number}` : stem;
  const tracking = { 'argocd.argoproj.io/tracking-id': `${RELEASE}:batch/Job:${NAMESPACE}/${name}` };
  const envFrom = standalone ? undefined : [{ configMapRef: { name: INPUT } }];
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: {
      ...(naming === 'generated' ? { generateName: `${name}-` } : { name }),
      namespace: NAMESPACE,
      labels: { 'app.kubernetes.io/instance': RELEASE, kind },
      annotations: {
        ...annotations,
        ...(sender === 'argocd-controller' && tracking),
        ...(token && { 'jobgate.dev/rerun': token }),
        ...more,
      },
    },
    spec: {
      ttlSecondsAfterFinished: ttlSeconds,
      template: {
        spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: imageOf(kind, version), envFrom }] },
      },
    },
  };
}

/** The model's own note on a waiter, of the image that it is meant to wait for. */
export const AWAITS = 'model.example.com/awaits';
/** The model's own note on a queued Job, of the resource version at which its sender began. */
export const SENT_AT = 'model.example.com/sent-at';

/** The annotations that wait for a version of a Job. A `bare` reference leaves the version out. */
export const waitingFor = (kind: KindName, version: number, bare = false) => ({
  'jobgate.dev/wait-for': `job/${KINDS[kind].name}${bare ? '' : `@${version}`}`,
  [AWAITS]: imageOf(kind, version),
});

export function podManifest(annotations: object, replicaSet: string): Stored {
  const owner = { kind: 'ReplicaSet', name: `app-${replicaSet}`, uid: replicaSet, controller: true };
  const labels = { 'jobgate.dev/wait': 'true', 'pod-template-hash': replicaSet };
  return { metadata: { generateName: `${owner.name}-`, labels, annotations, ownerReferences: [owner] }, spec: {} };
}

/** An object of Argo CD's application. */
export const WITNESS = {
  metadata: { name: 'web', annotations: { 'argocd.argoproj.io/tracking-id': `${RELEASE}:/Service:${NAMESPACE}/web` } },
};

export const DATABASE = {
  metadata: { name: 'db' },
  spec: {
    replicas: 1,
    selector: { matchLabels: { app: 'db' } },
    template: { metadata: { labels: { app: 'db' } }, spec: { containers: [{ name: 'db', image: 'postgres:17.2' }] } },
    volumeClaimTemplates: [{ metadata: { name: 'data' } }],
  },
};

export const kindOf = (job: Stored): Kind => KINDS[job.metadata.labels.kind];
export const workOf = (job: Stored): string => job.spec.template.spec.containers[0].image;
export const tokenOf = (job: Stored): string | undefined => job.metadata.annotations['jobgate.dev/rerun'];
