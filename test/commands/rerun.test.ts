import { gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from 'vitest';
import { ApiError } from '../../src/cluster/client/api.js';
import { CONFIG_MAPS, SECRETS } from '../../src/cluster/client/resources.js';
import { checkRelease } from '../../src/commands/rerun/preflight.js';
import { findSource } from '../../src/commands/rerun/source.js';
import { start } from '../../src/commands/rerun/start.js';
import { NAMESPACE } from '../fixtures/cluster/jobs.js';
import { helmJob, hook } from '../fixtures/cluster/manifests.js';
import { scenario, SECOND } from '../fixtures/cluster/scenario.js';

// A module cannot be loaded in fake time.
beforeAll(() => import('../../src/manifests/dialect.js'));

function recordOf(description, name) {
  const status = description.startsWith('Preparing') ? 'pending-upgrade' : 'deployed';
  const hooks = [{ name, kind: 'Job', manifest: JSON.stringify(hook(name).manifest) }];
  const info = { first_deployed: 'once', status, description };
  const content = { name: 'shop', namespace: NAMESPACE, version: 3, info, chart: { metadata: {}, values: {} }, hooks };
  const labels = { owner: 'helm', name: 'shop', version: '3', status };
  return { metadata: { labels }, data: { release: gzipSync(JSON.stringify(content)).toString('base64') } };
}

/** Why the release keeps Job migrate from a rerun, or `allowed`. */
async function answerOfRelease({ api, after }) {
  const cluster = { api, namespace: NAMESPACE, helmStorage: SECRETS };
  const told = findSource(cluster, 'migrate')
    .then((source) => checkRelease(cluster, source))
    .then(() => 'allowed', String);
  await after(SECOND);
  return told;
}

test.each([
  ['before', 'Rollback to 1', 'migrate', /before release shop was rolled back.*kubectl delete job migrate/],
  ['after', 'Rollback to 1', 'migrate', /^allowed$/],
  ['before', 'Upgrade complete', 'migrate', /^allowed$/],
  ['before', 'Rollback to 1', 'other', /^allowed$/],
  ['before', 'Preparing upgrade', 'migrate', /Helm is at work on release shop/],
  ['before', 'Preparing upgrade', 'other', /^allowed$/],
])('rerun of a hook that ran %s "%s" of a release with the hook %s', (when, description, name, answer) =>
  scenario(async ({ api, send, finish, create, after }) => {
    const steps = [
      async () => finish(await send(hook('migrate'))),
      () => after(2 * SECOND),
      () => create(CONFIG_MAPS, 'sh.helm.release.v1.shop.v3', recordOf(description, name)),
    ];
    for (const step of when === 'before' ? steps : steps.toReversed()) await step();
    expect(await answerOfRelease({ api, after })).toMatch(answer);
  }),
);

test.each([
  ['Preparing upgrade', /Helm is at work on release shop.*roll the release back/],
  ['Rollback to 1', /^allowed$/],
  ['Upgrade complete', /^allowed$/],
])('rerun of an ordinary Job of a release that is at "%s"', (description, answer) =>
  scenario(async ({ api, send, finish, create, after }) => {
    await finish(await send(helmJob('migrate')));
    await create(CONFIG_MAPS, 'sh.helm.release.v1.shop.v3', recordOf(description, 'other'));
    expect(await answerOfRelease({ api, after })).toMatch(answer);
  }),
);

test.each([
  [SECRETS, /has no Job migrate/],
  [CONFIG_MAPS, /^found$/],
])(
  "a gone hook is taken from a ConfigMap only if the caller's Helm keeps its records there (%#)",
  (helmStorage, answer) =>
    scenario(async ({ api, create, after }) => {
      await create(CONFIG_MAPS, 'sh.helm.release.v1.shop.v3', recordOf('Upgrade complete', 'migrate'));
      const told = findSource({ api, namespace: NAMESPACE, helmStorage }, 'migrate').then(() => 'found', String);
      await after(SECOND);
      expect(await told).toMatch(answer);
    }),
);

test('after a rerun that could not delete the Job, deleting it still forgets its run', () =>
  scenario(async ({ api, send, finish, deleteJob, after, runs }) => {
    await finish(await send(helmJob('migrate')));
    const guarded = (request) =>
      request.method === 'DELETE' ? Promise.reject(new ApiError(403, 'a policy forbids it')) : api.send(request);
    const cluster = { api: { ...api, send: guarded }, namespace: NAMESPACE, helmStorage: SECRETS };
    const told = findSource(cluster, 'migrate')
      .then((source) => start(cluster, source, async () => undefined))
      .catch(String);
    await after(SECOND);
    expect(await told).toContain('a policy forbids it');
    await deleteJob('migrate');
    expect(runs()).toEqual([]);
  }));
