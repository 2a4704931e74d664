import type { Command } from 'commander';
import { mayI } from '../../cluster/client/access.js';
import { hasStatus } from '../../cluster/client/api.js';
import { DamagedObject, messageOf } from '../../runtime/errors.js';
import {
  clusterCommand,
  namespaceOption,
  ownNamespaceOption,
  withCluster,
  type Cluster,
  type ClusterOptions,
} from '../shared/connect.js';
import { findOwnNamespace } from '../shared/installation.js';
import { outputOption, printData, printTable, type Io } from '../shared/output.js';
import { checkCertificates } from './certificates.js';
import { checkCrds, checkPolicies } from './chart.js';
import { failed, unchecked, type Diagnostic, type Finding, type Subject } from './check.js';
import { checkJobPolicies } from './job-policies.js';
import { checkAdmission, checkHolds } from './jobs.js';
import { checkNamespaces } from './namespaces.js';
import { checkPods } from './pods.js';
import { checkRbac } from './rbac.js';
import { checkStuckJobs } from './stuck.js';
import { checkWebhooks } from './webhooks.js';

/** Causes come before their effects. Scripts read these names. */
const CHECKS: Record<string, Diagnostic> = {
  crds: checkCrds,
  webhooks: checkWebhooks,
  policies: checkPolicies,
  certificates: checkCertificates,
  rbac: checkRbac,
  namespaces: checkNamespaces,
  jobpolicies: checkJobPolicies,
  holds: checkHolds,
  jobs: checkStuckJobs,
  pods: checkPods,
  admission: checkAdmission,
};

async function findingsOf(check: Diagnostic, subject: Subject): Promise<Finding[]> {
  try {
    return await check(subject);
  } catch (error) {
    if (hasStatus(error, 403)) return [unchecked(messageOf(error))];
    if (error instanceof DamagedObject) return [failed(error.problem, error.remedy)];
    throw error;
  }
}

async function examine({ api, namespace: current }: Cluster, options: ClusterOptions, io: Io): Promise<void> {
  const ownNamespace = await findOwnNamespace(api, options.jobgateNamespace);
  const isTenant = !(await mayI(api, { resource: 'namespaces', verb: 'list' }));
  const asked = isTenant ? current : options.namespace;
  // No Job is gated in jobgate's own namespace, so naming it can only mean the whole installation.
  const namespace = asked === ownNamespace ? undefined : asked;
  const subject = { api, ownNamespace, namespace, nowMs: Date.now() };
  const results = await Promise.all(
    Object.entries(CHECKS).map(async ([name, check]) =>
      (await findingsOf(check, subject)).map((finding) => ({ check: name, ...finding })),
    ),
  );
  const items = results.flat();
  const rows = items.flatMap(({ status, check, message, remedy }) => [
    [status, check, message],
    ...(remedy ? [['', '', `Remedy: ${remedy}`]] : []),
  ]);
  await (options.output ? printData(io, options.output, { items }) : printTable(io, rows));
  if (items.some(({ status }) => status === 'failed')) io.exitCode = 1;
  // What lies outside their namespace is not a tenant's to check.
  else if (items[isTenant ? 'every' : 'some'](({ status }) => status === 'unchecked')) io.exitCode = 3;
}

const EXAMPLES = `
Examples:
  jobgate doctor
  jobgate doctor -n shop -o json

It changes nothing. It exits with 1 if a check fails, and with 3 if you lack the permission for one.
If you may not list namespaces, it checks what it can from yours, and exits with 3 only if that is nothing.`;

export function register(program: Command, io: Io): void {
  clusterCommand(program, 'doctor')
    .description('check that jobgate works, and say how to fix what is wrong')
    .addOption(namespaceOption('look at the mode, the Jobs and the pods of this namespace only (default: all)'))
    .addOption(ownNamespaceOption())
    .addOption(outputOption())
    .addHelpText('after', EXAMPLES)
    .action((options: ClusterOptions) => withCluster(options, io, (cluster) => examine(cluster, options, io)));
}
