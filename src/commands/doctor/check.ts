import type { KubeApi } from '../../cluster/client/api.js';

export interface Finding {
  /** `unchecked`: the user lacks a permission. */
  status: 'ok' | 'warning' | 'failed' | 'unchecked';
  message: string;
  remedy?: string;
}

export interface Subject {
  api: KubeApi;
  ownNamespace: string;
  /** Absent for all of them. */
  namespace?: string;
  nowMs: number;
}

export type Diagnostic = (subject: Subject) => Promise<Finding[]>;

export const failed = (message: string, remedy: string): Finding => ({ status: 'failed', message, remedy });
export const warning = (message: string, remedy: string): Finding => ({ status: 'warning', message, remedy });
export const unchecked = (message: string): Finding => ({
  status: 'unchecked',
  message,
  remedy: 'Run this as a cluster administrator',
});

export function orOk(problems: Finding[], message: string): Finding[] {
  return problems.length > 0 ? problems : [{ status: 'ok', message }];
}

/** Helm 4 does not otherwise take back a field that someone has edited. Helm 3 does, and lacks the flag. */
export const restoreChart = ({ ownNamespace }: Subject): string =>
  `Install the chart, or restore it with helm upgrade RELEASE CHART -n ${ownNamespace} --reset-then-reuse-values ` +
  '(under Helm 4, add --force-conflicts)';

export const inspectServer = ({ ownNamespace }: Subject): string =>
  `Check that the server runs: kubectl logs deployment/jobgate -n ${ownNamespace}`;
