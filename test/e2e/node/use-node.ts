import { afterAll, afterEach, beforeAll } from 'vitest';
import { createWorkspace, type Workspace } from '../testbed/workspace.js';
import { startNodeTestbed, type NodeTestbed, type NodeTestbedOptions } from './testbed.js';

/** Gives the tests of this file a real node. The result is filled in before the first of them runs. */
export function useNode(options?: NodeTestbedOptions) {
  const bed = {} as NodeTestbed;
  let workspace: Workspace | undefined;
  let keepLogs = true;

  beforeAll(async () => {
    workspace = createWorkspace();
    Object.assign(bed, await startNodeTestbed(workspace, options));
    keepLogs = Boolean(process.env.JOBGATE_KEEP_LOGS);
  }, 480_000);

  afterEach(async ({ task }) => {
    if (task.result?.state !== 'fail') return;
    keepLogs = true;
    // The pods' logs go with the node.
    await bed.kubectl(['cluster-info', 'dump', '--all-namespaces', `--output-directory=${workspace!.logs}/cluster`]);
  });

  afterAll(async () => {
    bed.close?.();
    await workspace?.close({ keepLogs });
    if (keepLogs) console.error(`The logs of every process are in ${workspace?.logs}`);
  });

  return bed;
}
