/** Checks that jobgate has the rights that it needs, and reads Secrets only where it was invited. */
import { isAllowed, type Action } from '../../cluster/client/access.js';
import { find, list } from '../../cluster/client/api.js';
import { POLICY_BINDINGS, SERVICE_ACCOUNTS, ROLE_BINDINGS } from '../../cluster/client/resources.js';
import { NAMESPACE_ROLE, ROLE_MARK, SERVICE_ACCOUNT } from '../../cluster/self/bindings.js';
import { readConfig } from '../../cluster/self/own-state.js';
import { CA_SECRET, CONFIG_MAP, KEYS_SECRET, ORDER_POLICIES, WEBHOOK_CONFIGURATION } from '../../rules/job/names.js';
import { listOf } from '../../rules/job/text.js';
import type { Config } from '../../runtime/config.js';
import { failed, inspectServer, orOk, restoreChart, type Diagnostic, type Finding, type Subject } from './check.js';
import { namesIn, readNamespaces } from './namespaces.js';

const RBAC = 'rbac.authorization.k8s.io';
const READ_SECRETS = actions('', 'secrets', 'get list');

function actions(group: string, resources: string, verbs: string, scope: Partial<Action> = {}): Action[] {
  return resources.split(' ').flatMap((path) => {
    const [resource = '', subresource] = path.split('/');
    return verbs.split(' ').map((verb) => ({ group, resource, subresource, verb, ...scope }));
  });
}

/** What the chart grants across the cluster, in jobgate's own namespace and in `rbac.recordNamespaces`. */
export function grantedByChart(config: Config, namespace: string): Action[] {
  const configurations = 'mutatingwebhookconfigurations validatingwebhookconfigurations';
  const role = { name: NAMESPACE_ROLE };
  const binding = [
    actions(RBAC, 'rolebindings', 'create'),
    actions(RBAC, 'rolebindings', 'delete', role),
    actions(RBAC, 'clusterroles', 'get bind', role),
  ];
  const recordNamespaces = config.helmReleases ? config.recordNamespaces : [];
  return [
    actions('batch', 'jobs', 'get list watch patch'),
    actions('', 'pods', 'get list watch patch'),
    actions('', 'events', 'create'),
    actions('', 'namespaces', 'get list watch'),
    actions('jobgate.dev', 'jobruns', 'get list watch update'),
    actions('jobgate.dev', 'jobpolicies clusterjobpolicies', 'list watch'),
    actions('jobgate.dev', 'rolloutrecords', 'get list watch delete'),
    ...ORDER_POLICIES.map((name) =>
      actions('admissionregistration.k8s.io', POLICY_BINDINGS.plural, 'delete', { name }),
    ),
    actions('apiextensions.k8s.io', 'customresourcedefinitions', 'get list watch'),
    actions('', 'resourcequotas', 'list watch'),
    actions('storage.k8s.io', 'storageclasses', 'get'),
    actions('argoproj.io', 'applications', 'get'),
    actions('kustomize.toolkit.fluxcd.io', 'kustomizations', 'get'),
    actions('admissionregistration.k8s.io', configurations, 'get list watch patch delete', {
      name: WEBHOOK_CONFIGURATION,
    }),
    actions(RBAC, 'rolebindings', 'get list watch', role),
    ...(config.manageBindings ? binding : []),
    config.replace ? actions('authorization.k8s.io', 'subjectaccessreviews', 'create') : [],
    actions('', 'secrets', 'create', { namespace }),
    ...[CA_SECRET, KEYS_SECRET].map((name) => actions('', 'secrets', 'get list watch update', { namespace, name })),
    actions('', 'configmaps', 'get list watch create patch delete', { namespace }),
    actions('coordination.k8s.io', 'leases', 'create', { namespace }),
    actions('coordination.k8s.io', 'leases', 'get list watch update', { namespace, name: SERVICE_ACCOUNT }),
    ...recordNamespaces.map((other) => actions('', 'secrets configmaps', 'get list', { namespace: other })),
  ].flat();
}

/** What the RoleBinding grants in a namespace that has opted in. */
export function grantedByBinding(config: Config, namespace: string): Action[] {
  return [
    actions('batch', 'jobs', config.replace ? 'delete create' : 'delete'),
    actions('batch', 'jobs/status', 'patch'),
    actions('', 'pods', 'delete'),
    actions('', 'events', 'list'),
    actions('jobgate.dev', 'jobruns', 'create delete'),
    actions('jobgate.dev', 'rolloutrecords', 'create update'),
    actions('apps', 'replicasets', 'get'),
    actions('', 'configmaps serviceaccounts services persistentvolumeclaims', 'get list watch'),
    actions('apps', 'deployments statefulsets daemonsets', 'get list watch'),
    actions('discovery.k8s.io', 'endpointslices', 'list watch'),
    ...config.waitForResources.map((type) => {
      const [plural = '', ...group] = type.split('.');
      return actions(group.join('.'), plural, 'get list watch');
    }),
    config.readSecrets ? actions('', 'secrets', config.helmReleases ? 'get list' : 'get') : [],
  ].flatMap((some) => some.map((action) => ({ ...action, namespace })));
}

function describe({ verb, resource, subresource, name, namespace }: Action): string {
  return `${verb} ${[resource, subresource, name].filter(Boolean).join('/')}${namespace ? ` in ${namespace}` : ''}`;
}

async function deniedAmong({ api, ownNamespace }: Subject, wanted: Action[]): Promise<Action[]> {
  const user = {
    username: `system:serviceaccount:${ownNamespace}:${SERVICE_ACCOUNT}`,
    groups: ['system:serviceaccounts', `system:serviceaccounts:${ownNamespace}`, 'system:authenticated'],
  };
  const denied: Action[] = [];
  for (const action of wanted) if (!(await isAllowed(api, user, action))) denied.push(action);
  return denied;
}

async function missingRights(subject: Subject, config: Config, optedIn: string[], account: string): Promise<Finding[]> {
  const { ownNamespace } = subject;
  const marks = optedIn.map((namespace) => ({ ...ROLE_MARK, namespace }));
  const unbound = (await deniedAmong(subject, marks)).map(({ namespace = '' }) => namespace);
  // Every binding names the same role, so one namespace shows what that grants.
  const sample = optedIn.find((namespace) => !unbound.includes(namespace));
  const wanted = [...grantedByChart(config, ownNamespace), ...(sample ? grantedByBinding(config, sample) : [])];
  const denied = (await deniedAmong(subject, wanted)).map(describe);
  const bind =
    `Bind its role in each: kubectl create rolebinding ${NAMESPACE_ROLE} -n ${unbound[0]} ` +
    `--clusterrole ${NAMESPACE_ROLE} --serviceaccount ${ownNamespace}:${SERVICE_ACCOUNT}`;
  const remedy = config.manageBindings ? `The server binds its role there. ${inspectServer(subject)}` : bind;
  return [
    denied.length > 0 ? failed(`${account} may not ${listOf(denied, 8)}`, restoreChart(subject)) : [],
    unbound.length > 0
      ? failed(`${account} lacks its role in ${listOf(unbound, 5)}, so no run is recorded`, remedy)
      : [],
  ].flat();
}

async function surplusRights(subject: Subject, optedIn: string[], account: string): Promise<Finding[]> {
  const { api, namespace } = subject;
  const readsEverywhere = (await deniedAmong(subject, READ_SECRETS)).length < READ_SECRETS.length;
  const fieldSelector = `metadata.name=${NAMESPACE_ROLE}`;
  const left = (await list(api, { resource: ROLE_BINDINGS, namespace, fieldSelector, metadataOnly: true }))
    .map(({ metadata }) => metadata.namespace ?? '')
    .filter((name) => !optedIn.includes(name));
  const revoke = 'Delete the binding that grants it. To find it: kubectl get clusterrolebindings -o wide';
  const unbind = `Delete the binding in each: kubectl delete rolebinding ${NAMESPACE_ROLE} -n ${left[0]}`;
  return [
    readsEverywhere ? failed(`${account} may read Secrets in every namespace`, revoke) : [],
    left.length > 0 ? failed(`${account} still has its role in ${listOf(left, 5)}, without the label`, unbind) : [],
  ].flat();
}

export const checkRbac: Diagnostic = async (subject) => {
  const { api, ownNamespace: namespace } = subject;
  const account = `ServiceAccount ${namespace}/${SERVICE_ACCOUNT}`;
  const remedy = `${restoreChart(subject)}. If it is in another namespace, pass --jobgate-namespace`;
  if (!(await find(api, { resource: SERVICE_ACCOUNTS, namespace, name: SERVICE_ACCOUNT }))) {
    return [failed(`${account} is missing`, remedy)];
  }
  const config = await readConfig(api, namespace);
  if (!config) return [failed(`ConfigMap ${namespace}/${CONFIG_MAP} is missing`, remedy)];

  const namespaces = await readNamespaces(subject);
  const optedIn = [...namesIn('enforce', namespaces, subject), ...namesIn('audit', namespaces, subject)];
  const problems = [
    ...(await missingRights(subject, config, optedIn, account)),
    ...(await surplusRights(subject, optedIn, account)),
  ];
  return orOk(problems, `${account} has the permissions that it needs, and its role only where the label is`);
};
