/** The stand-in for the kubelet, where node.test.ts shows what a real one does. */
import { expect, test } from 'vitest';
import { eventually, useTestbed } from './testbed/index.js';

const bed = useTestbed({ install: false });

test.concurrent('a pod waits on its node for its Secret', async () => {
  const ns = await bed.namespace();
  await ns.createJob({ container: { envFrom: [{ secretRef: { name: 'db' } }] } });
  const containerStatuses = [{ state: { waiting: { reason: 'CreateContainerConfigError' } } }];
  await eventually(async () =>
    expect(await ns.list('Pod')).toMatchObject([{ spec: { nodeName: 'node' }, status: { containerStatuses } }]),
  );
  expect(bed.kubelet.podsStarted(ns.name)).toEqual([]);
  await ns.create({ kind: 'Secret', metadata: { name: 'db' } });
  await ns.complete('migrate');
});

test.concurrent('a container that fails under OnFailure starts again in its pod', async () => {
  const outcomes = ['fail', 'succeed'] as const;
  let starts = 0;
  const ns = await bed.namespace({ pods: () => outcomes[starts++]! });
  await ns.runJob({ spec: { backoffLimit: 2 }, pod: { restartPolicy: 'OnFailure' } });
  expect(await ns.podsEver()).toMatchObject([
    { status: { containerStatuses: [{ restartCount: 1, lastState: { terminated: { exitCode: 1 } } }] } },
  ]);
});

test.concurrent('a pod that always restarts runs until it is deleted', async () => {
  const ns = await bed.namespace();
  await ns.create({ kind: 'Pod', metadata: { name: 'app' }, spec: { containers: [{ name: 'app', image: 'app:1' }] } });
  await eventually(async () => expect((await ns.get('Pod', 'app')).status.phase).toBe('Running'));
  await ns.delete('Pod', 'app');
  await eventually(async () => expect(await ns.list('Pod')).toEqual([]));
});
