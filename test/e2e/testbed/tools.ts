import { join } from 'node:path';
import type { RunOptions, Workspace } from './workspace.js';

export const REPOSITORY = join(import.meta.dirname, '../../..');

export type ToolOptions = RunOptions & { kubeconfig?: string };
export type Tools = ReturnType<typeof createTools>;

function inBuild(variable: string, path: string) {
  const build = process.env[variable];
  if (!build) throw new Error('Start the end-to-end tests with `npm run test:e2e`, which builds and isolates them.');
  return join(build, path);
}

export const builtMain = () => inBuild('JOBGATE_BUILD', 'main.js');

/** A path, such as `charts/jobgate` or `dist/main.js`, in the release that stored its records in this format. */
export const inRelease = (format: number, path: string) => inBuild('JOBGATE_RELEASES', `format-${format}/${path}`);

/** The command-line programs, signed in as the administrator unless a call gives another kubeconfig. */
export function createTools(workspace: Workspace, adminKubeconfig: string, namespace?: string) {
  const tool =
    (command: string, ...leading: string[]) =>
    (args: string[], { kubeconfig = adminKubeconfig, env, ...options }: ToolOptions = {}) =>
      workspace.run(command, [...leading, ...args], { ...options, env: { KUBECONFIG: kubeconfig, ...env } });
  const scope = namespace ? [`--namespace=${namespace}`] : [];
  return {
    kubectl: tool('kubectl', ...scope),
    helm3: tool('helm3', ...scope),
    helm4: tool('helm4', ...scope),
    kustomize: tool('kustomize'),
    cli: tool(process.execPath, builtMain()),
    cliOf: (format: number) => tool(process.execPath, inRelease(format, 'dist/main.js')),
  };
}
