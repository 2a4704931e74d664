import { expect, test } from 'vitest';
import { CONTEXT_RESOURCES, PODS } from '../../src/cluster/client/resources.js';
import { helmJob, hook } from '../fixtures/cluster/manifests.js';
import { scenario, SECOND, type Stage } from '../fixtures/cluster/scenario.js';

const CLAIMS = CONTEXT_RESOURCES.PersistentVolumeClaim;

async function deploy({ send, finish, stateOf, after }: Stage, sent) {
  const name = await send(sent);
  if (stateOf(name) === 'Running') await finish(name);
  await after(2 * SECOND);
}

test.for([
  ['Running', 1],
  ['Failed', 2],
  ['Succeeded', 2],
])('a database on an emptyDir gets a second pod, and its first is %s', ([phase, pods]) =>
  scenario(async (stage) => {
    const pod = {
      metadata: { ownerReferences: [{ kind: 'ReplicaSet', name: 'db', uid: 'db', controller: true }] },
      spec: { restartPolicy: 'Always', containers: [{ name: 'db', image: 'postgres:17' }] },
    };
    await stage.create(PODS, 'db-first', pod);
    await deploy(stage, hook('migrate'));
    await stage.api.send({
      method: 'PATCH',
      resource: PODS,
      namespace: stage.objects(PODS)[0].metadata.namespace,
      name: 'db-first',
      subresource: 'status',
      body: { status: { phase } },
    });
    await stage.create(PODS, 'db-second', pod);
    await deploy(stage, hook('migrate'));
    expect(stage.pods()).toHaveLength(pods);
  }),
);

test('a migration runs again once a claim that it mounts was created anew', () =>
  scenario(async (stage) => {
    const migrate = hook('migrate');
    migrate.manifest.spec.template.spec.volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'sqlite' } }];
    await stage.create(CLAIMS, 'sqlite');
    await deploy(stage, migrate);
    await stage.create(CLAIMS, 'uploads');
    await deploy(stage, migrate);
    expect(stage.pods()).toHaveLength(1);

    await stage.remove(CLAIMS, 'sqlite');
    await stage.create(CLAIMS, 'sqlite');
    await deploy(stage, migrate);
    await deploy(stage, migrate);
    expect(stage.pods()).toHaveLength(2);
  }));

test("an operator's hook is no repeat after an ordinary Job has run in a new version", () =>
  scenario(async (stage) => {
    // The chart and the values stay the same, as when a template has a random value.
    async function reconcile(image: string) {
      const objects = [helmJob('close', { image }).manifest, hook('open').manifest];
      const upgrade = stage.helm.upgrade({ sender: 'helm-operator', chart: { templates: [] }, objects });
      for (const name of ['close', 'open']) {
        await stage.after(2 * SECOND);
        if (stage.stateOf(name) === 'Running') await stage.finish(name);
      }
      await stage.after(2 * SECOND);
      await upgrade;
    }
    await reconcile('close:1');
    await reconcile('close:1');
    expect(stage.pods().toSorted()).toEqual(['close', 'open']);
    await reconcile('close:2');
    expect(stage.pods().toSorted()).toEqual(['close', 'close', 'open', 'open']);
  }));
