/** `explain` and audit mode must say exactly what enforce then does. */
import { describe, expect, it } from 'vitest';
import { ApiError, tolerating } from '../../src/cluster/client/api.js';
import * as kinds from '../../src/cluster/client/resources.js';
import { createExplain } from '../../src/commands/explain/job.js';
import { runsSparedBy } from '../../src/commands/shared/run-summary.js';
import { classify } from '../../src/rules/plan/classify.js';
import { planJob } from '../../src/rules/plan/plan.js';
import { NAMESPACE } from '../fixtures/cluster/jobs.js';
import { argoJob, helmJob, hook, plainJob } from '../fixtures/cluster/manifests.js';
import { createRandom } from '../fixtures/cluster/random.js';
import { DIGEST_KEY } from '../fixtures/cluster/replicas.js';
import { MINUTE, scenario, SECOND } from '../fixtures/cluster/scenario.js';
import { copy } from '../fixtures/cluster/store.js';

const SEEDS = Number(process.env.JOBGATE_FORECAST_SEEDS ?? 25);
const { CONFIG_MAPS, CONTEXT_RESOURCES, SECRETS, SERVICE_ACCOUNTS } = kinds;
const SENDERS = { helm: 'helm', kubectl: 'other', 'argocd-controller': 'argo-cd' };
const AS_HOOK = { 'helm.sh/hook': 'post-install,post-upgrade' };
const base64 = (data) => Buffer.from(data).toString('base64');

/** A namespace with jobgate installed, and a Helm release that `deploy` moves on as Helm would. */
async function install(stage, { mode = 'enforce', detectRepairs = true } = {}) {
  const post = (resource, namespace, body) => stage.api.send({ method: 'POST', resource, namespace, body });
  const data = { 'digest-key': base64(DIGEST_KEY), 'webhook-token': base64('token') };
  await post(SECRETS, 'jobgate-system', { metadata: { name: 'jobgate-keys' }, data });
  const config = { 'config.json': JSON.stringify({ detectRepairs }) };
  await post(CONFIG_MAPS, 'jobgate-system', { metadata: { name: 'jobgate-config' }, data: config });
  await post(kinds.MUTATING_WEBHOOKS, undefined, { metadata: { name: 'jobgate' }, webhooks: [] });
  await stage.patch(kinds.NAMESPACES, NAMESPACE, { metadata: { labels: { 'jobgate.dev/mode': mode } } });
  await stage.create(CONFIG_MAPS, 'settings', { data: { level: '0' } });
  await stage.create(CONTEXT_RESOURCES.StatefulSet, 'db', DATABASE);
  await stage.create(CONTEXT_RESOURCES.PersistentVolumeClaim, CLAIM);
  await stage.after(2 * SECOND);
  const { helm } = stage;
  const apply = (object) => stage.patch(CONTEXT_RESOURCES[object.kind], object.metadata.name, object);

  return {
    nextRevision: () => (helm.history().at(-1)?.number ?? 0) + 1,
    async explain({ manifest, sender }, objects = [], mayRead = () => true) {
      const send = (request) => (mayRead(request) ? stage.api.send(request) : Promise.reject(new ApiError(403, 'no')));
      const explain = await createExplain({ api: { ...stage.api, send }, namespace: NAMESPACE }, 'jobgate-system');
      const job = copy(manifest);
      const plan = planJob(job, { policies: [], origin: classify(job, { sender: SENDERS[sender] }) });
      return explain(NAMESPACE, plan, { policies: [], objects });
    },
    /** Resolves to what became of the Job. */
    async deploy(sent, objects = [], outcome = 'Complete') {
      const chart = { templates: [{ name: 'job.yaml', data: base64('{{ .Release.Revision }}') }] };
      const revision = sent.sender === 'helm' && helm.begin({ objects: [...objects, sent.manifest], chart });
      for (const object of objects) await (revision ? helm.send(revision, object) : apply(object));
      await stage.after(2 * SECOND);
      const before = stage.pods().length;
      const sending = revision
        ? helm.send(revision, sent.manifest).then(({ metadata }) => metadata.name)
        : stage.send(sent);
      const job = await sending.catch((error) => (error.status === 403 ? undefined : Promise.reject(error)));
      await stage.after(SECOND / 2);
      const ran = stage.pods().length > before;
      if (ran) await stage.finish(job, outcome);
      const isHook = revision && 'helm.sh/hook' in sent.manifest.metadata.annotations;
      const succeeded = !isHook || (await helm.awaitHook(revision, sent.manifest, stage.job(job)));
      if (revision) helm.end(revision, succeeded ? 'deployed' : 'failed');
      await stage.after(2 * SECOND);
      return ran ? 'run' : job ? 'skip' : 'reject';
    },
    /** The ConfigMap goes with a release that has it, and is then created again. */
    async reinstall() {
      const { data } = stage.objects(CONFIG_MAPS).find(({ metadata }) => metadata.name === 'settings');
      await helm.uninstall();
      await tolerating([409], stage.create(CONFIG_MAPS, 'settings', { data }));
    },
  };
}

const settingsAt = (level) => ({ kind: 'ConfigMap', metadata: { name: 'settings' }, data: { level: String(level) } });
const HOOK_ACCOUNT = { kind: 'ServiceAccount', metadata: { name: 'deployer', annotations: AS_HOOK } };
const CLAIM = 'data-db-0';
const DATABASE = {
  spec: { template: { spec: { containers: [] } }, volumeClaimTemplates: [{ metadata: { name: 'data' } }] },
};

function withAccount(sent, name) {
  sent.manifest.spec.template.spec.serviceAccountName = name;
  return sent;
}

/** One Job's life. It is all drawn beforehand, so that both modes live the same one. */
function storyOf(seed) {
  const random = createRandom(seed);
  const make = random.pick([hook, hook, hook, helmJob, argoJob, plainJob]);
  const settings = random.pick([
    {},
    {},
    {},
    {},
    { run: 'on-change' },
    { run: 'once' },
    { run: 'on-deploy' },
    { version: '1' },
  ]);
  const hasRecords = random.chance(0.7);
  const isNumbered = hasRecords && (make === hook || make === helmJob) && !settings.version && random.chance(0.3);
  const account = make === hook && random.chance(0.5) ? 'deployer' : 'default';
  const name = random.pick(['migrate', 'migrate', 'migrate', 'backup']);
  const events = [
    'none',
    'none',
    'none',
    'none',
    'tag',
    'input',
    'file',
    'forget',
    'account',
    'volume',
    'rollback',
    'reinstall',
    'other',
  ];
  const steps = Array.from({ length: 7 }, () => ({ event: random.pick(events), fails: random.chance(0.1) }));
  return { make, settings, hasRecords, isNumbered, account, name, steps, detectRepairs: random.chance(0.8) };
}

/** Resolves to the forecast and the result of each step. A Job fails only where `enforced` has it run. */
async function live(story, mode, enforced?) {
  const { make, settings, isNumbered, account, name, steps, detectRepairs } = story;
  const [forecasts, results, events] = [[], [], []];
  const play = async (stage) => {
    const release = await install(stage, { mode, detectRepairs });
    let [tag, level] = [1, 0];
    const jobOf = (revision) =>
      withAccount(
        make(isNumbered ? `${name}-${revision}` : name, { image: `app:${tag}`, settings, input: 'settings' }),
        account,
      );
    for (const [index, { event, fails }] of steps.entries()) {
      if (event === 'tag') tag = 3 - tag;
      if (event === 'input' || event === 'file') level++;
      if (event === 'input') await stage.patch(CONFIG_MAPS, 'settings', settingsAt(level));
      if (event === 'forget') await stage.forget();
      if (event === 'account') await stage.recreate(SERVICE_ACCOUNTS, 'default');
      if (event === 'volume') await stage.recreate(CONTEXT_RESOURCES.PersistentVolumeClaim, CLAIM);
      if (event === 'rollback' && make === hook && stage.helm.history().length > 0)
        await stage.helm.rollback(stage.helm.history().at(-1).number);
      if (event === 'reinstall') await release.reinstall();
      if (event === 'other') await release.deploy(hook(`other${index}`));
      // Only a creation has a forecast.
      for (const job of stage.objects(kinds.JOBS)) if (!isNumbered) await stage.deleteJob(job.metadata.name);
      const sent = jobOf(release.nextRevision());
      if (stage.job(sent.manifest.metadata.name)) await stage.deleteJob(sent.manifest.metadata.name);

      const objects = [
        ...(event === 'file' ? [settingsAt(level)] : []),
        ...(account === 'default' ? [] : [HOOK_ACCOUNT]),
      ];
      // As `helm template` renders it.
      if (!enforced) forecasts.push((await release.explain(jobOf(1), objects)).verdict.kind);
      const outcome = fails && (enforced?.[index] ?? 'run') === 'run' ? 'Failed' : 'Complete';
      results.push(await release.deploy(sent, objects, outcome));
      if (enforced) forecasts.push(stage.audits().at(-1));
      if (enforced) events.push(stage.events(sent.manifest.metadata.name).at(-1).replace('Would', '').toLowerCase());
    }
  };
  await scenario(play, { config: { detectRepairs }, helmDriver: story.hasRecords ? 'secret' : 'sql' });
  return { forecasts, results, events };
}

it('explain and audit mode forecast what enforce does', { timeout: 300_000 }, async () => {
  const seen = new Set();
  // A Job that is named after its revision, and a revision without it, seldom come together.
  const isRare = ({ isNumbered, steps }) => isNumbered && steps.some(({ event }) => event === 'other');
  const seeds = [...Array(SEEDS + 200).keys()];
  for (const seed of [
    ...seeds.slice(0, SEEDS),
    ...seeds
      .slice(SEEDS)
      .filter((seed) => isRare(storyOf(seed)))
      .slice(0, 2),
  ]) {
    const story = storyOf(seed);
    const told = `seed ${seed}: ${story.make.name} ${JSON.stringify({ ...story, steps: story.steps.map(({ event, fails }) => event + (fails ? '!' : '')) })}`;
    const { forecasts, results } = await live(story, 'enforce');
    expect.soft(forecasts, `explain, ${told}`).toEqual(results);
    const audited = await live(story, 'audit', results);
    expect.soft(audited.forecasts, `audit's warning, ${told}`).toEqual(results);
    expect.soft(audited.events, `audit's Event, ${told}`).toEqual(results);
    expect(new Set(audited.results)).toEqual(new Set(['run']));
    for (const result of results) seen.add(result);
  }
  expect(seen).toEqual(new Set(['run', 'skip', 'reject']));
});

describe('audit mode', () => {
  it.each([
    ['clear-cache', 'WouldRun', 0],
    ['migrate', 'WouldSkip', 1],
  ])('judges a hook %s by its revision when it sees the hook only after that has ended', (name, event, audited) =>
    scenario(async (stage) => {
      const { deploy } = await install(stage, { mode: 'audit' });
      for (const lagMs of [0, 20 * SECOND]) {
        stage.delayWatch(kinds.JOBS, lagMs);
        await deploy(hook(name));
        await stage.after(MINUTE);
      }
      expect(stage.events(name)).toEqual(['WouldRun', event]);
      expect(stage.runs()).toMatchObject([{ duplicates: { audited } }]);
    }),
  );

  it('does not count as a duplicate a Job that would be refused', () =>
    scenario(async (stage) => {
      const { deploy } = await install(stage, { mode: 'audit' });
      await deploy(hook('migrate'));
      await deploy(hook('migrate', { settings: { ttl: 'off' } }));
      expect(stage.events('migrate')).toEqual(['WouldRun', 'WouldReject']);
      expect(stage.runs()).toMatchObject([{ duplicates: { audited: 0 } }]);
    }));
});

describe('explain', () => {
  const migration = (name = 'migrate') => withAccount(hook(name), 'deployer');

  it('foresees a skip for a migration whose ServiceAccount is a hook', () =>
    scenario(async (stage) => {
      const { deploy, explain } = await install(stage);
      await deploy(migration(), [HOOK_ACCOUNT]);
      await stage.remove(SERVICE_ACCOUNTS, 'deployer');
      expect(await explain(migration(), [HOOK_ACCOUNT])).toMatchObject({
        verdict: { kind: 'skip' },
        ground: 'migration',
      });
    }));

  it('foresees a run for a hook that has no ground, and names the annotation that would skip it', () =>
    scenario(async (stage) => {
      const { deploy, explain } = await install(stage);
      await deploy(hook('clear-cache'));
      expect(await explain(hook('clear-cache'))).toMatchObject({
        verdict: { kind: 'run', message: expect.stringContaining('jobgate.dev/run: on-change') },
        ground: null,
      });
    }));

  it.each([
    ['persistentvolumeclaims', 'you may not read the workloads, pods and claims'],
    ['secrets', 'you may not read its Helm release Secret'],
  ])('is uncertain for a user who may not read %s', (plural, cause) =>
    scenario(async (stage) => {
      const { deploy, explain } = await install(stage);
      await deploy(hook('migrate'));
      const mayRead = ({ resource }) => resource.plural !== plural;
      expect(await explain(hook('migrate'), [], mayRead)).toMatchObject({
        verdict: { kind: 'uncertain', message: expect.stringContaining(cause) },
        signs: [],
      });
      expect((await explain(hook('migrate', { image: 'migrate:2' }), [], mayRead)).verdict.kind).toBe('run');
    }),
  );

  it('gives a name that ends in the revision the number of the next', () =>
    scenario(async (stage) => {
      const { deploy, explain } = await install(stage);
      const numbered = (revision) => helmJob(`schema-${revision}`, { image: 'app:1' });
      for (const revision of [1, 2]) await deploy(numbered(revision));
      for (const revision of [1, 3])
        expect(await explain(numbered(revision))).toMatchObject({ series: 'schema', verdict: { kind: 'skip' } });
      expect((await explain(numbered(1))).notes).toEqual(['the next revision of its release will name it schema-3']);
      expect((await explain(numbered(7))).verdict.kind).toBe('run');
      const blind = await explain(numbered(3), [], ({ resource }) => resource !== SECRETS);
      expect(blind.verdict.kind).toBe('uncertain');
    }));

  it('foresees a run for such a name with defaults.detectRepairs off, under which each number is another Job', () =>
    scenario(
      async (stage) => {
        const { deploy, explain } = await install(stage, { detectRepairs: false });
        const numbered = (revision) => helmJob(`schema-${revision}`, { image: 'app:1' });
        await deploy(numbered(1));
        expect(await explain(numbered(1))).toMatchObject({ series: 'schema-2', verdict: { kind: 'run' } });
        expect(await deploy(numbered(2))).toBe('run');
      },
      { config: { detectRepairs: false } },
    ));

  it("gives the command that reruns Helm's Job with no TTL, whose ConfigMap changed", () =>
    scenario(async (stage) => {
      const { deploy, explain } = await install(stage);
      const seed = helmJob('seed', { input: 'settings' });
      await deploy(seed);
      expect(await deploy(seed, [settingsAt(1)])).toBe('skip');
      expect((await explain(seed)).verdict).toEqual({
        kind: 'skip',
        message:
          'would not run: Job seed exists, so applying it again does nothing, and it has no TTL. ' +
          'A new Job would run again: key level of ConfigMap settings changed. ' +
          `To run it again, delete it and then deploy: kubectl delete job seed -n ${NAMESPACE}`,
      });
      await stage.deleteJob('seed');
      expect(await deploy(seed)).toBe('run');
    }));

  it('says that the next deploy runs a failed ordinary Job again', () =>
    scenario(async (stage) => {
      const { explain } = await install(stage);
      const seed = helmJob('seed');
      await stage.finish(await stage.send(seed), 'Failed');
      const { verdict, notes } = await explain(seed);
      expect(verdict.kind).toBe('run');
      expect(notes).toContain(`Job seed has failed. To run it again, deploy, or: jobgate rerun seed -n ${NAMESPACE}`);
    }));

  it('says why run is always', () =>
    scenario(async (stage) => {
      const { explain } = await install(stage);
      const why = async (options) => (await explain(hook('smoke', options))).verdict.message;
      expect(await why({ settings: { run: 'always' } })).toBe(
        'would run: run is always, by its annotation jobgate.dev/run',
      );
      expect(await why({ annotations: { 'helm.sh/hook': 'test' } })).toMatch(/^would run: run is always for a test, /);
    }));
});

it('a Job that is kept from a reconciler spares a run for each turn of its loop', () =>
  scenario(async (stage) => {
    const { deploy } = await install(stage);
    await deploy(argoJob('looping', { ttlSeconds: 300 }));
    await deploy(argoJob('lasting'));
    await deploy(helmJob('resting', { ttlSeconds: 300 }));
    const spared = (laterMs) =>
      stage.objects(kinds.JOB_RUNS).map((run) => runsSparedBy(stage.job(run.spec.job.name), run, Date.now() + laterMs));
    expect([spared(0), spared(6 * MINUTE), spared(60 * MINUTE)]).toEqual([
      [0, 0, 0],
      [1, 0, 0],
      [6, 0, 0],
    ]);
  }));
