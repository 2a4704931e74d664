/** Every public name. Users store these, so none may change. */

export const PREFIX = 'jobgate.dev/';

export const MODE_LABEL = 'jobgate.dev/mode';
export const IGNORE_LABEL = 'jobgate.dev/ignore';
/** As YAML and Python write it. A label selector cannot ignore case, so the chart lists the same. */
export const TRUE_VALUES: readonly string[] = ['true', 'True', 'TRUE'];
export type Mode = 'enforce' | 'audit';

export const HASH_LABEL = 'jobgate.dev/version-hash';
export const HELD_LABEL = 'jobgate.dev/held';
export const GUARD_LABEL = 'jobgate.dev/ttl-guard';
/** On JobRuns: a digest of the series, which is free text and so cannot be a label itself. */
export const SERIES_LABEL = 'jobgate.dev/series-id';

/** A pod with this label set to "true" waits for what its annotation names, behind this scheduling gate. */
export const WAIT_LABEL = 'jobgate.dev/wait';
export const WAIT_FOR_ANNOTATION = 'jobgate.dev/wait-for';
export const POD_GATE = 'jobgate.dev/wait';
/** On such a pod once jobgate has admitted it: a digest of its template. */
export const REVISION_LABEL = 'jobgate.dev/revision';

export const STAMP_ANNOTATION = 'jobgate.dev/stamp';
export const HELD_PARALLELISM_ANNOTATION = 'jobgate.dev/held-parallelism';
export const REASON_ANNOTATION = 'jobgate.dev/reason';
/** `<Job UID>/<JobRun name>`. The UID makes the mark worthless on a copy of the Job. */
export const RECORD_ANNOTATION = 'jobgate.dev/record';
/** Written by `jobgate mutate`, beside a `run` that is only the Job's default. */
export const RENDERED_RUN_ANNOTATION = 'jobgate.dev/rendered-run';
export const RERUN_ANNOTATION = 'jobgate.dev/rerun';
/** The token of `jobgate rerun`. It has a name of its own, so that it hides no token of a manifest or a policy. */
export const REQUEST_ANNOTATION = 'jobgate.dev/rerun-request';
/** Only ever in the answer to a dry run. */
export const WOULD_REPLACE_ANNOTATION = 'jobgate.dev/would-replace';

export const MARK_LABELS: readonly string[] = [HASH_LABEL, HELD_LABEL, GUARD_LABEL];
export const MARK_ANNOTATIONS: readonly string[] = [
  STAMP_ANNOTATION,
  HELD_PARALLELISM_ANNOTATION,
  REASON_ANNOTATION,
  RECORD_ANNOTATION,
];

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
export const HELM_HOOK = 'helm.sh/hook';
export const HELM_RELEASE = 'meta.helm.sh/release-name';
export const ARGO_HOOK = 'argocd.argoproj.io/hook';
export const ARGO_DELETE_POLICY = 'argocd.argoproj.io/hook-delete-policy';
export const ARGO_WAVE = 'argocd.argoproj.io/sync-wave';
export const ARGO_SYNC_OPTIONS = 'argocd.argoproj.io/sync-options';
export const ARGO_TRACKING = 'argocd.argoproj.io/tracking-id';
export const ARGO_ANNOTATIONS: readonly string[] = [ARGO_HOOK, ARGO_DELETE_POLICY, ARGO_WAVE];
export const FLUX_NAME = 'kustomize.toolkit.fluxcd.io/name';
export const FLUX_NAMESPACE = 'kustomize.toolkit.fluxcd.io/namespace';
export const INSTANCE_LABEL = 'app.kubernetes.io/instance';
export const MANAGED_BY_LABEL = 'app.kubernetes.io/managed-by';

export const JOB_NAME_LABELS: readonly string[] = ['job-name', 'batch.kubernetes.io/job-name'];
/** What the API server writes on a pod template between mutating and validating admission. */
export const GENERATED_LABELS: readonly string[] = [
  ...JOB_NAME_LABELS,
  'controller-uid',
  'batch.kubernetes.io/controller-uid',
];

export const FIELD_MANAGER = 'jobgate';

/** A cluster has one jobgate, so these names do not depend on the Helm release. */
export const WEBHOOK_CONFIGURATION = 'jobgate';
/** The admission policies, and their bindings, that keep the order while jobgate is down. */
export const ORDER_POLICIES = ['jobgate-pods-while-down', 'jobgate-jobs-while-down'];
export const CONFIG_MAP = 'jobgate-config';
export const CA_SECRET = 'jobgate-ca';
export const KEYS_SECRET = 'jobgate-keys';
export const DEFAULT_NAMESPACE = 'jobgate-system';

/** Kubernetes stores no more, in all the annotations of an object together. */
export const MAX_ANNOTATION_BYTES = 256 * 1024;
