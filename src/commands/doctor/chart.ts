/** Checks of what the chart installs. */
import { isAllowed, type Action } from '../../cluster/client/access.js';
import { find, type Resource } from '../../cluster/client/api.js';
import { MUTATING_WEBHOOKS, SERVICE_ACCOUNTS } from '../../cluster/client/resources.js';
import { readConfig } from '../../cluster/self/own-state.js';
import { CA_SECRET, CONFIG_MAP, KEYS_SECRET, WEBHOOK_CONFIGURATION } from '../../rules/job/names.js';
import { listOf } from '../../rules/job/text.js';
import { crdFault, CRDS, type Crd } from '../../rules/prerequisites/crd.js';
import type { Config } from '../../runtime/config.js';
import { failed, orOk, restoreChart, type Diagnostic, type Finding } from './check.js';

const CRD_NAMES = ['jobruns.jobgate.dev', 'jobpolicies.jobgate.dev'];
const POLICY_NAMES = ['jobgate-confine', 'jobgate-ttl-guard'];
const ACCOUNT = 'jobgate';

const { root } = MUTATING_WEBHOOKS;
const POLICY_RESOURCES: Resource[] = [
  { root, kind: 'ValidatingAdmissionPolicy', plural: 'validatingadmissionpolicies' },
  { root, kind: 'ValidatingAdmissionPolicyBinding', plural: 'validatingadmissionpolicybindings' },
];

export const checkCrds: Diagnostic = async (subject) => {
  const problems: Finding[] = [];
  for (const name of CRD_NAMES) {
    const state = crdFault(await find<Crd>(subject.api, { resource: CRDS, name }));
    if (state === 'NotFound') problems.push(failed(`CRD ${name} is missing`, restoreChart(subject)));
    else if (state) {
      problems.push(
        failed(`CRD ${name} is not established, or is being deleted`, `See why: kubectl describe crd ${name}`),
      );
    }
  }
  return orOk(problems, `${CRD_NAMES.join(' and ')} are established`);
};

export const checkPolicies: Diagnostic = async (subject) => {
  const problems: Finding[] = [];
  for (const name of POLICY_NAMES) {
    for (const resource of POLICY_RESOURCES) {
      if (await find(subject.api, { resource, name, metadataOnly: true })) continue;
      problems.push(failed(`${resource.kind} ${name} is missing`, restoreChart(subject)));
    }
  }
  return orOk(problems, `${POLICY_NAMES.join(' and ')} are bound`);
};

function actions(group: string, resources: string, verbs: string, scope: Partial<Action> = {}): Action[] {
  return resources.split(' ').flatMap((path) => {
    const [resource = '', subresource] = path.split('/');
    return verbs.split(' ').map((verb) => ({ group, resource, subresource, verb, ...scope }));
  });
}

/** Every right that the chart grants. */
export function neededBy(
  { readSecrets, helmReleases, replace, waitForResources }: Config,
  namespace: string,
): Action[] {
  const configurations = 'mutatingwebhookconfigurations validatingwebhookconfigurations';
  return [
    actions('batch', 'jobs', 'get list watch patch delete'),
    actions('batch', 'jobs/status', 'patch'),
    actions('', 'pods', 'get list watch patch delete'),
    actions('', 'events', 'create'),
    actions('', 'namespaces', 'get list watch'),
    actions('jobgate.dev', 'jobruns', 'get list watch create update delete'),
    actions('jobgate.dev', 'jobpolicies', 'list watch'),
    actions('apiextensions.k8s.io', 'customresourcedefinitions', 'get list watch'),
    actions('', 'resourcequotas', 'list watch'),
    actions('', 'configmaps serviceaccounts services persistentvolumeclaims', 'get list watch'),
    actions('apps', 'deployments statefulsets daemonsets', 'get list watch'),
    actions('discovery.k8s.io', 'endpointslices', 'list watch'),
    actions('storage.k8s.io', 'storageclasses', 'get'),
    ...waitForResources.map((type) => {
      const [plural = '', ...group] = type.split('.');
      return actions(group.join('.'), plural, 'get list watch');
    }),
    actions('argoproj.io', 'applications', 'get'),
    actions('kustomize.toolkit.fluxcd.io', 'kustomizations', 'get'),
    actions('admissionregistration.k8s.io', configurations, 'get list watch patch delete', {
      name: WEBHOOK_CONFIGURATION,
    }),
    actions('', 'secrets', 'create', { namespace }),
    ...[CA_SECRET, KEYS_SECRET].map((name) => actions('', 'secrets', 'get list watch update', { namespace, name })),
    actions('', 'configmaps', 'get list watch create patch delete', { namespace }),
    actions('coordination.k8s.io', 'leases', 'create', { namespace }),
    actions('coordination.k8s.io', 'leases', 'get list watch update', { namespace, name: ACCOUNT }),
    readSecrets ? actions('', 'secrets', helmReleases ? 'get list' : 'get') : [],
    replace ? actions('batch', 'jobs', 'create') : [],
    replace ? actions('authorization.k8s.io', 'subjectaccessreviews', 'create') : [],
  ].flat();
}

function describe({ verb, resource, subresource, name, namespace }: Action): string {
  return `${verb} ${[resource, subresource, name].filter(Boolean).join('/')}${namespace ? ` in ${namespace}` : ''}`;
}

export const checkRbac: Diagnostic = async (subject) => {
  const { api, ownNamespace: namespace } = subject;
  const account = `ServiceAccount ${namespace}/${ACCOUNT}`;
  const remedy = `${restoreChart(subject)}. If it is in another namespace, pass --jobgate-namespace`;
  if (!(await find(api, { resource: SERVICE_ACCOUNTS, namespace, name: ACCOUNT }))) {
    return [failed(`${account} is missing`, remedy)];
  }
  const config = await readConfig(api, namespace);
  if (!config) return [failed(`ConfigMap ${namespace}/${CONFIG_MAP} is missing`, remedy)];

  const user = {
    username: `system:serviceaccount:${namespace}:${ACCOUNT}`,
    groups: ['system:serviceaccounts', `system:serviceaccounts:${namespace}`, 'system:authenticated'],
  };
  const denied: string[] = [];
  for (const action of neededBy(config, namespace)) {
    if (!(await isAllowed(api, user, action))) denied.push(describe(action));
  }
  if (denied.length > 0) return [failed(`${account} may not ${listOf(denied, 8)}`, restoreChart(subject))];
  return orOk([], `${account} has the permissions that it needs`);
};
