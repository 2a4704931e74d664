/** After a restore of etcd, resource versions go back, and the API server says nothing on a watch from a later one. */
import { cpSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { eventually } from './testbed/index.js';
import { startTestbed } from './testbed/testbed.js';
import { createWorkspace } from './testbed/workspace.js';

/** More than the cluster makes in the rest of the test. */
const LOST_REVISIONS = 1000;

const workspace = createWorkspace();
afterAll(() => workspace.close());

/** A testbed whose etcd can be taken back to a copy of its disk. */
async function startRestorable() {
  let etcd, etcdArgs;
  const bed = await startTestbed({
    ...workspace,
    start(name, command, args, options) {
      const daemon = workspace.start(name, command, args, options);
      if (name === 'etcd') [etcd, etcdArgs] = [daemon, args];
      return daemon;
    },
  });
  function snapshot() {
    const copy = workspace.directory('snapshot');
    process.kill(etcd.pid, 'SIGSTOP');
    cpSync(etcdArgs.find((arg) => arg.startsWith('--data-dir=')).split('=')[1], copy, { recursive: true });
    process.kill(etcd.pid, 'SIGCONT');
    return () =>
      bed.cluster.restartApiServer(async () => {
        await etcd.end('SIGKILL');
        etcd = workspace.start('etcd', 'etcd', [...etcdArgs, `--data-dir=${copy}`]);
        await etcd.until(async () => (await fetch(`${bed.cluster.etcdUrl}/health`)).ok);
      });
  }
  return { bed, snapshot };
}

test('holds end after etcd is restored from a snapshot', async ({ onTestFinished }) => {
  const { bed, snapshot } = await startRestorable();
  onTestFinished(bed.close);
  const [stillHeld, heldAgain] = [await bed.namespace(), await bed.namespace()];
  for (const ns of [stillHeld, heldAgain]) {
    await ns.createJob({ annotations: { 'jobgate.dev/wait-for': 'job/database', 'jobgate.dev/wait-timeout': '1h' } });
    await eventually(async () => (await ns.events()).some(({ reason }) => reason === 'Waiting'));
  }
  const restore = snapshot();

  const put = { method: 'POST', body: JSON.stringify({ key: btoa('filler') }) };
  for (let count = 0; count < LOST_REVISIONS; count++)
    await (await fetch(`${bed.cluster.etcdUrl}/v3/kv/put`, put)).json();
  await heldAgain.runJob({ name: 'database', image: 'database:1' });
  const lost = await heldAgain.complete('migrate');
  await restore();

  for (const [ns, podsBefore] of [
    [stillHeld, 0],
    [heldAgain, 1],
  ]) {
    expect((await ns.get('Job', 'migrate')).spec.parallelism).toBe(0);
    expect(await ns.podCount('migrate')).toBe(podsBefore);
    await ns.runJob({ name: 'database', image: 'database:1' });
    const { metadata } = await ns.complete('migrate');
    expect(Number(metadata.resourceVersion)).toBeLessThan(Number(lost.metadata.resourceVersion));
    expect(await ns.podCount('migrate')).toBe(podsBefore + 1);
  }
});
