import { expect, test } from 'vitest';
import { CONFIG_MAPS, JOBS, SECRETS } from '../../src/cluster/client/resources.js';
import { releaseSecretName, type Deploy } from '../fixtures/cluster/helm.js';
import { helmJob, hook } from '../fixtures/cluster/manifests.js';
import { scenario, SECOND, type Stage } from '../fixtures/cluster/scenario.js';

const MIGRATE = hook('migrate');

async function deploy({ send, finish, stateOf }: Stage, options: Deploy = {}, sent = MIGRATE) {
  const name = await send(sent, options);
  if (stateOf(name) === 'Running') await finish(name);
}

const deployUnseen = ({ helm }: Stage, options: Deploy = {}) =>
  helm.upgrade({ objects: [MIGRATE.manifest], noHooks: true, ...options });

test.for([
  ['the same chart and values', {}, 1],
  ['other values', { values: { tag: 2 } }, 2],
  ['another chart', { chart: { values: { tag: 2 } } }, 2],
  ['other subcharts', { chart: { lock: { digest: 'sha256:2' } } }, 2],
])('after an unseen revision with %s', ([, unseen, pods]) =>
  scenario(async (stage) => {
    await deploy(stage);
    await deployUnseen(stage, unseen);
    await deploy(stage);
    expect(stage.pods()).toHaveLength(pods);
  }),
);

test('a hook runs again after an unseen revision whose Secret is damaged', () =>
  scenario(async (stage) => {
    await deploy(stage);
    await deployUnseen(stage);
    await stage.patch(SECRETS, releaseSecretName(2), { data: { release: btoa(btoa('not gzip')) } });
    await deploy(stage);
    expect(stage.pods()).toHaveLength(2);
  }));

test('each skip accounts for its revision, so that older records may go', () =>
  scenario(async (stage) => {
    await deploy(stage);
    for (const revision of [2, 3, 4]) {
      await deploy(stage, { values: { colour: revision } });
      await stage.remove(SECRETS, releaseSecretName(revision - 1));
    }
    expect(stage.pods()).toHaveLength(1);
  }));

test('a hook runs again when records were deleted and the revisions count anew', () =>
  scenario(async (stage) => {
    for (let round = 0; round < 3; round++) await deploy(stage);
    for (const revision of [2, 3]) await stage.remove(SECRETS, releaseSecretName(revision));
    await deploy(stage);
    expect(stage.pods()).toHaveLength(2);
    await deploy(stage);
    expect(stage.pods()).toHaveLength(2);
  }));

test('a hook runs again after a rollback', () =>
  scenario(async (stage) => {
    for (const tag of [1, 2]) await deploy(stage, { values: { tag } });
    await stage.helm.rollback();
    await deploy(stage, { values: { tag: 2 } });
    expect(stage.runs().map(({ reason }) => reason)).toEqual([
      expect.stringContaining('revision 3 of the release was a rollback'),
    ]);
  }));

test('a hook that a failed upgrade left held is not skipped as part of the rollback that follows', () =>
  scenario(async (stage) => {
    const { helm, create, patch, send, after, pods } = stage;
    const waiting = hook('migrate', { settings: { 'wait-for': 'configmap/db/url' } });
    await create(CONFIG_MAPS, 'db', { data: { url: '' } });
    // A hook that jobgate ignores keeps the rollback pending.
    const undo = hook('undo', { annotations: { 'helm.sh/hook': 'pre-rollback' } }).manifest;
    undo.metadata.labels['jobgate.dev/ignore'] = 'true';
    await helm.upgrade({ objects: [waiting.manifest, undo], noHooks: true });
    await deploy(stage, {}, waiting);
    await patch(CONFIG_MAPS, 'db', { data: { url: null } });
    await send(waiting);
    void helm.rollback(1);
    await after(SECOND);
    await patch(CONFIG_MAPS, 'db', { data: { url: '' } });
    expect(pods()).toEqual(['migrate', 'undo', 'migrate']);
  }));

test.for([false, true])('a hook runs again after a reinstall (--keep-history: %s)', (keepHistory) =>
  scenario(async (stage) => {
    await deploy(stage);
    await stage.helm.uninstall({ keepHistory });
    for (let round = 0; round < 2; round++) await deploy(stage);
    expect(stage.pods()).toHaveLength(2);
  }),
);

test('with rbac.helmReleases=false no Secret is listed, and a migration runs each time', () =>
  scenario(
    async (stage) => {
      for (let round = 0; round < 2; round++) await deploy(stage);
      expect([stage.pods().length, stage.calls(/secrets/)]).toEqual([2, []]);
    },
    { config: { helmReleases: false } },
  ));

test('under an operator, new subcharts are a deploy and an idle upgrade is not', () =>
  scenario(async (stage) => {
    const locked = (digest, generated) =>
      deploy(stage, { sender: 'helm-operator', chart: { lock: { digest, generated } } }, hook('backup'));
    await locked('sha256:1', 'Monday');
    await locked('sha256:1', 'Tuesday');
    expect(stage.pods()).toHaveLength(1);
    await locked('sha256:2', 'Tuesday');
    expect(stage.pods()).toHaveLength(2);
  }));

const template = (text) => ({ templates: [{ name: 'templates/job.yaml', data: btoa(text) }] });
/** A subchart's templates are not in the release Secret. */
const WITH_SUBCHART = { templates: [], metadata: { name: 'shop', dependencies: [{ name: 'db' }] } };

test.for([
  ['its template takes it from the revision', () => ({ chart: template('name: schema-{{ .Release.Revision }}') }), 1],
  [
    'its template does, and a value keeps step by chance',
    (replicas) => ({ chart: template('name: schema-{{ .Release.Revision }}'), values: { replicas } }),
    1,
  ],
  ['a subchart may, and no value has changed', () => ({ chart: WITH_SUBCHART, values: { replicas: 2 } }), 1],
  ['no template knows the revision', () => ({ chart: template('name: schema-{{ .Values.round }}') }), 3],
  ['a value counts up with it', (round) => ({ chart: WITH_SUBCHART, values: { round } }), 3],
  ['a value holds the name', (round) => ({ chart: WITH_SUBCHART, values: { name: `schema-${round}` } }), 3],
  [
    'the template is edited each time',
    (round) => ({ chart: { ...WITH_SUBCHART, ...template(`name: schema-${round}`) } }),
    3,
  ],
])('a name ends in the number of the revision, and %s', ([, release, count]) =>
  scenario(async (stage) => {
    for (const version of [1, 2, 3])
      await deploy(stage, release(version), hook(`schema-${version}`, { image: 'schema:1' }));
    expect([stage.pods().length, stage.runs().length]).toEqual([count, count]);
  }),
);

test('a rollback that ends before its ordinary migration is judged still skips it', () =>
  scenario(async (stage) => {
    for (const tag of [1, 2]) await deploy(stage, {}, helmJob('migrate', { image: `app:${tag}` }));
    stage.delayWatch(JOBS, SECOND);
    await stage.helm.rollback();
    await stage.after(2 * SECOND);
    expect([stage.stateOf('migrate'), stage.pods().length]).toEqual(['Complete', 2]);
  }));

test("a skip in an operator's idle upgrade holds when its first attempt fails", () =>
  scenario(async (stage) => {
    const upgrade = () => stage.send(hook('backup'), { sender: 'helm-operator' });
    await stage.finish(await upgrade());
    const restore = stage.refuse(/^PATCH jobs\/backup\/status$/);
    await upgrade();
    restore();
    await stage.after(5 * SECOND);
    expect([stage.stateOf('backup'), stage.pods().length]).toEqual(['Complete', 1]);
  }));
