import { argoPhasesOf, helmEventsOf, isHook, runsBeforeInstall } from '../job/hooks.js';
import { isObject, lastAppliedOf, managersOf, type Job, type KubeObject, type StringMap } from '../job/job.js';
import { ARGO_SYNC_OPTIONS, ARGO_TRACKING, ARGO_WAVE, INSTANCE_LABEL, LAST_APPLIED } from '../job/names.js';
import type { Deployer, ReleaseSource, Sync } from './deployer.js';
import { isHelmManager } from './helm.js';

const isManager = (manager: string): boolean => /^argocd(-(application-)?controller)?$/.test(manager);
const waveOf = ({ metadata }: KubeObject): number => Number(metadata.annotations?.[ARGO_WAVE]) || 0;

/** The application that tracks this very object. A tracking id that was copied from another does not count. */
function applicationOf({ metadata }: KubeObject, kind: string): string | undefined {
  const [application, groupKind, path] = metadata.annotations?.[ARGO_TRACKING]?.split(':') ?? [];
  if (path === undefined || !groupKind?.endsWith(`/${kind}`)) return undefined;
  const name = path.slice(path.indexOf('/') + 1);
  return name === '' || name === metadata.name ? application : undefined;
}

function releaseOf(object: KubeObject, kind: string): string | undefined {
  const { annotations = {}, labels = {} } = object.metadata;
  const byLabel = !(ARGO_TRACKING in annotations) && managersOf(object).some(isManager);
  const application = byLabel ? labels[INSTANCE_LABEL] : applicationOf(object, kind);
  return application && `argo-cd/${application}`;
}

function appliesLater(policy: KubeObject, job: Job): boolean {
  const application = applicationOf(policy, policy.kind ?? 'JobPolicy');
  if (application === undefined || application !== applicationOf(job, 'Job')) return false;
  if (runsBeforeInstall(job) || helmEventsOf(job).includes('pre-upgrade')) return true;
  return (!isHook(job) || argoPhasesOf(job).includes('sync')) && waveOf(policy) >= waveOf(job);
}

const APPLICATIONS = { kind: 'Application', root: '/apis/argoproj.io/v1alpha1', plural: 'applications' };

type Revisions = { revision?: string; revisions?: string[] };
type Application = {
  spec?: { destination?: { namespace?: string } };
  status?: {
    operationState?: { phase?: string; startedAt?: string; operation?: { sync?: Revisions }; syncResult?: Revisions };
    resources?: { kind?: string; namespace?: string; name?: string; status?: string }[];
  };
};

function syncOf({ status }: Application, namespace: string, name: string): Sync | undefined {
  const job = status?.resources?.find((one) => one.kind === 'Job' && one.namespace === namespace && one.name === name);
  const { phase, startedAt } = status?.operationState ?? {};
  if (job?.status !== 'OutOfSync' || !startedAt || phase === 'Succeeded') return undefined;
  return { sinceMs: Date.parse(startedAt), hasFailed: phase !== 'Running' };
}

const deploysTo = ({ spec, status }: Application, namespace: string): boolean =>
  [spec?.destination, ...(status?.resources ?? [])].some((one) => one?.namespace === namespace);

/** Of the last sync. The request has it before any Job is sent, unless it leaves the choice to Argo CD. */
function revisionOf({ status }: Application): unknown {
  const { operation, syncResult } = status?.operationState ?? {};
  return [operation?.sync, syncResult].map((of) => of?.revisions ?? of?.revision).find(Boolean);
}

/** An application outside Argo CD's own namespace is tracked as NAMESPACE_NAME. */
function source(release: string, argoCdNamespace: string): ReleaseSource {
  const [name = '', namespace = argoCdNamespace] = release.slice('argo-cd/'.length).split('_').reverse();
  return { resource: APPLICATIONS, namespace, name, deploysTo, revisionOf, syncOf };
}

function recreates({ metadata }: Job): string | undefined {
  const options = metadata.annotations?.[ARGO_SYNC_OPTIONS]?.split(',').map((option) => option.trim()) ?? [];
  const forced = options.includes('Force=true') && options.includes('Replace=true');
  return forced ? 'Argo CD deleted it to replace it, as Force=true,Replace=true asks of every sync' : undefined;
}

/** Argo CD takes an empty `labels` in the last manifest for the wish to remove every label, and would stay OutOfSync. */
function againstDrift(job: Job): StringMap {
  if (!/"labels":(\{\}|null)/.test(job.metadata.annotations?.[LAST_APPLIED] ?? '')) return {};
  const manifest = lastAppliedOf(job);
  if (!isObject(manifest?.metadata) || Object.keys(manifest.metadata.labels ?? {}).length > 0) return {};
  return {
    [LAST_APPLIED]: `${JSON.stringify({ ...manifest, metadata: { ...manifest.metadata, labels: undefined } })}\n`,
  };
}

export const argoCd: Deployer = {
  recognises: (job, managers) =>
    managers.some(isManager) || (applicationOf(job, 'Job') !== undefined && !managers.some(isHelmManager)),
  ordinaryKind: 'argo-cd',
  onDuplicate: 'skip',
  sendsMissingJobs: true,
  reconciles: (job) => !isHook(job),
  hooks: 'argo-cd',
  recreates,
  againstDrift,
  releases: {
    of: releaseOf,
    source,
    marks: (_job, release) => ({ annotations: { [ARGO_TRACKING]: `${release.slice('argo-cd/'.length)}:batch/Job:/` } }),
  },
  appliesLater,
};
