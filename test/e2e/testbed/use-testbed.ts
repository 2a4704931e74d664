import { AsyncLocalStorage } from 'node:async_hooks';
import { afterAll, aroundEach, beforeAll } from 'vitest';
import { startTestbed, type Testbed, type TestbedOptions } from './testbed.js';
import { createWorkspace, type Workspace } from './workspace.js';

const LINES_SHOWN = 30;

/** Gives the tests of this file or describe block a testbed. The result is filled in before the first of them runs. */
export function useTestbed(options?: TestbedOptions) {
  const bed = {} as Testbed;
  const namespacesOfTest = new AsyncLocalStorage<string[]>();
  let workspace: Workspace | undefined;
  let keepLogs = true;

  beforeAll(async () => {
    workspace = createWorkspace();
    const started = await startTestbed(workspace, options);
    Object.assign(bed, started);
    bed.namespace = async (namespaceOptions) => {
      const namespace = await started.namespace(namespaceOptions);
      namespacesOfTest.getStore()?.push(namespace.name);
      return namespace;
    };
    keepLogs = Boolean(process.env.JOBGATE_KEEP_LOGS);
  });

  aroundEach(async (runTest, { task }) => {
    const namespaces: string[] = [];
    await namespacesOfTest.run(namespaces, runTest);
    if (task.result?.state !== 'fail') return;
    keepLogs = true;
    for (const replica of bed.jobgate.replicas) {
      const lines = replica.output().split('\n').filter(Boolean);
      const related = lines.filter((line) => namespaces.length === 0 || namespaces.some((name) => line.includes(name)));
      console.error([`${replica.name} on "${task.name}":`, ...related.slice(-LINES_SHOWN)].join('\n'));
    }
  });

  afterAll(async () => {
    bed.close?.();
    await workspace?.close({ keepLogs });
    if (keepLogs) console.error(`The logs of every process are in ${workspace?.logs}`);
  });

  return bed;
}
