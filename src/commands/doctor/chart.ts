/** Checks of what the chart installs. */
import { find, type Resource } from '../../cluster/client/api.js';
import { MUTATING_WEBHOOKS, POLICY_BINDINGS } from '../../cluster/client/resources.js';
import { ORDER_POLICIES } from '../../rules/job/names.js';
import { crdFault, CRDS, type Crd } from '../../rules/prerequisites/crd.js';
import { failed, orOk, restoreChart, type Diagnostic, type Finding } from './check.js';

const CRD_NAMES = [
  'jobruns.jobgate.dev',
  'jobpolicies.jobgate.dev',
  'clusterjobpolicies.jobgate.dev',
  'rolloutrecords.jobgate.dev',
];
const POLICY_NAMES = [
  'jobgate-confine',
  'jobgate-ttl-guard',
  'jobgate-bindings',
  'jobgate-webhooks',
  ...ORDER_POLICIES,
  'jobgate-warnings',
];

const { root } = MUTATING_WEBHOOKS;
const POLICY_RESOURCES: Resource[] = [
  { root, kind: 'ValidatingAdmissionPolicy', plural: 'validatingadmissionpolicies' },
  POLICY_BINDINGS,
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
  return orOk(problems, `${CRD_NAMES.join(', ')} are established`);
};

export const checkPolicies: Diagnostic = async (subject) => {
  const problems: Finding[] = [];
  for (const name of POLICY_NAMES) {
    for (const resource of POLICY_RESOURCES) {
      if (await find(subject.api, { resource, name, metadataOnly: true })) continue;
      problems.push(failed(`${resource.kind} ${name} is missing`, restoreChart(subject)));
    }
  }
  return orOk(problems, `${POLICY_NAMES.join(', ')} are bound`);
};
