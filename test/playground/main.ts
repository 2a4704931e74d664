import { startNodeTestbed } from '../e2e/node/testbed.js';
import { startTestbed } from '../e2e/testbed/testbed.js';
import { createWorkspace, type Workspace } from '../e2e/testbed/workspace.js';
import { inviteToNode, inviteToStandIn } from './invitation.js';
import { playPostgresStory } from './postgres-story.js';
import { playStory } from './story.js';

interface Options {
  stay: boolean;
  containers: boolean;
}

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

const values = { webhook: { timeoutSeconds: 30 } };

async function withStandIn(workspace: Workspace) {
  console.log('Starting etcd, a Kubernetes API server, its controllers, its scheduler and jobgate, on 127.0.0.1.');
  console.log(
    "No container runs: a stand-in for the kubelet plays each pod. A Job's succeeds, and an app's turns ready.\n",
  );
  const bed = await startTestbed(workspace, { workloads: true, values });
  return { story: playStory(bed), invite: () => inviteToStandIn(bed) };
}

async function withContainers(workspace: Workspace) {
  const bed = await startNodeTestbed(workspace, { values, progress: console.log });
  return { story: playPostgresStory(bed), invite: () => inviteToNode(bed) };
}

async function play(workspace: Workspace, { stay, containers }: Options) {
  const { story, invite } = await (containers ? withContainers : withStandIn)(workspace);
  for await (const line of story) console.log(line);
  if (!stay) return;
  console.log(await invite());
  await new Promise(() => {});
}

/** Resolves to the exit code, once every process has ended and every file is gone. */
export async function main(options: Options) {
  // The listeners stay, because npm passes Ctrl-C on, and the second signal must not cut the cleaning short.
  const interrupted = new Promise((resolve, reject) => {
    for (const signal of SIGNALS) process.on(signal, resolve);
    process.on('uncaughtException', reject);
  });
  const workspace = createWorkspace();
  let keepLogs = false;
  try {
    await Promise.race([interrupted, play(workspace, options)]);
    return 0;
  } catch (error) {
    console.error(`playground: ${(error as Error).message}`);
    keepLogs = true;
    return 1;
  } finally {
    await workspace.close({ keepLogs });
    console.log(`\nThe cluster has stopped, and its ${keepLogs ? `logs are in ${workspace.logs}` : 'files are gone'}.`);
  }
}
