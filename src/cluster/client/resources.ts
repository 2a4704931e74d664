import { resource } from '../../rules/job/resource.js';

const CORE = '/api/v1';
const APPS = '/apis/apps/v1';
const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const JOBGATE = '/apis/jobgate.dev/v1';

export const JOBS = resource('/apis/batch/v1', 'Job');
export const JOB_RUNS = resource(JOBGATE, 'JobRun');
export const JOB_POLICIES = resource(JOBGATE, 'JobPolicy', 'jobpolicies');
export const CLUSTER_JOB_POLICIES = resource(JOBGATE, 'ClusterJobPolicy', 'clusterjobpolicies');
export const ROLLOUT_RECORDS = resource(JOBGATE, 'RolloutRecord');
export const REPLICA_SETS = resource(APPS, 'ReplicaSet');
export const NAMESPACES = resource(CORE, 'Namespace');
export const PODS = resource(CORE, 'Pod');
export const QUOTAS = resource(CORE, 'ResourceQuota');
export const EVENTS = resource(CORE, 'Event');
export const SECRETS = resource(CORE, 'Secret');
export const CONFIG_MAPS = resource(CORE, 'ConfigMap');
export const SERVICE_ACCOUNTS = resource(CORE, 'ServiceAccount');
export const CRDS = resource('/apis/apiextensions.k8s.io/v1', 'CustomResourceDefinition');
export const MUTATING_WEBHOOKS = resource(ADMISSION, 'MutatingWebhookConfiguration');
export const VALIDATING_WEBHOOKS = resource(ADMISSION, 'ValidatingWebhookConfiguration');
export const POLICY_BINDINGS = resource(ADMISSION, 'ValidatingAdmissionPolicyBinding');
export const CLUSTER_ROLES = resource(RBAC, 'ClusterRole');
export const ROLE_BINDINGS = resource(RBAC, 'RoleBinding');
export const CLUSTER_ROLE_BINDINGS = resource(RBAC, 'ClusterRoleBinding');
export const ENDPOINT_SLICES = resource('/apis/discovery.k8s.io/v1', 'EndpointSlice');
export const LEASES = resource('/apis/coordination.k8s.io/v1', 'Lease');
export const ACCESS_REVIEWS = resource('/apis/authorization.k8s.io/v1', 'SubjectAccessReview');
export const OWN_ACCESS_REVIEWS = resource('/apis/authorization.k8s.io/v1', 'SelfSubjectAccessReview');
export const SELF_REVIEWS = resource('/apis/authentication.k8s.io/v1', 'SelfSubjectReview');

/** The kinds that a run's context can name. */
export const CONTEXT_RESOURCES = {
  ServiceAccount: SERVICE_ACCOUNTS,
  ConfigMap: CONFIG_MAPS,
  Secret: SECRETS,
  Service: resource(CORE, 'Service'),
  PersistentVolumeClaim: resource(CORE, 'PersistentVolumeClaim'),
  Deployment: resource(APPS, 'Deployment'),
  StatefulSet: resource(APPS, 'StatefulSet'),
  DaemonSet: resource(APPS, 'DaemonSet'),
} as const;
