/** The name of a kind listed below, or any other kind in full. */
export type Kind = string | { apiVersion: string; kind: string };

const KINDS = {
  v1: 'Namespace Pod Event ConfigMap Secret ServiceAccount Service PersistentVolumeClaim ResourceQuota LimitRange',
  'batch/v1': 'Job CronJob',
  'apps/v1': 'Deployment StatefulSet DaemonSet',
  'coordination.k8s.io/v1': 'Lease',
  'policy/v1': 'PodDisruptionBudget',
  'jobgate.dev/v1': 'JobRun JobPolicy ClusterJobPolicy',
  'argoproj.io/v1alpha1': 'Application AppProject',
  'apiextensions.k8s.io/v1': 'CustomResourceDefinition',
  'rbac.authorization.k8s.io/v1': 'Role RoleBinding ClusterRole ClusterRoleBinding',
  'admissionregistration.k8s.io/v1':
    'MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding',
};

const CLUSTER_SCOPED =
  /^(Namespace|CustomResourceDefinition|PriorityClass|ClusterRole.*|ClusterJobPolicy|.*WebhookConfiguration|.*AdmissionPolicy.*|.*SubjectAccessReview)$/;

export function apiVersionOf(kind: string) {
  const entry = Object.entries(KINDS).find(([, kinds]) => kinds.split(' ').includes(kind));
  if (!entry) throw new Error(`The testbed does not know the kind ${kind}. Give { apiVersion, kind } instead.`);
  return entry[0];
}

export function pathOf(type: Kind, namespace?: string, ...rest: (string | undefined)[]) {
  const { kind, apiVersion = apiVersionOf(kind) } = typeof type === 'string' ? { kind: type } : type;
  const plural = `${kind.toLowerCase().replace(/y$/, 'ie').replace(/s$/, 'se')}s`;
  const scope = namespace && !CLUSTER_SCOPED.test(kind) ? ['namespaces', namespace] : [];
  const segments = [...scope, plural, ...rest].filter((segment) => segment !== undefined).map(encodeURIComponent);
  return [apiVersion === 'v1' ? '/api' : '/apis', apiVersion, ...segments].join('/');
}
