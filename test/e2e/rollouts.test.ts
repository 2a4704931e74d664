/** A migration and a workload of each kind, rolled out by each deployer. */
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { SYNTAX } from '../../src/rules/plan/setting-values.js';
import { eventually, succeeded, useTestbed, warningsOf } from './testbed/index.js';

const DEPLOYERS = ['helm3', 'helm4', 'argo-cd', 'kustomize'];
const KINDS = ['Deployment', 'StatefulSet', 'DaemonSet'];
const NAMES = KINDS.map((kind) => kind.toLowerCase());
const REPLICA_SET = { apiVersion: 'apps/v1', kind: 'ReplicaSet' };
const RECORD = { apiVersion: 'jobgate.dev/v1', kind: 'RolloutRecord' };
const PATIENCE = { timeoutMs: 150_000, intervalMs: 400 };

const bed = useTestbed({ argo: true, workloads: true, values: { webhook: { timeoutSeconds: 30 } } });
const until = (check) => eventually(check, PATIENCE);

const isGated = ({ spec }) => spec.schedulingGates !== undefined;
const isReady = ({ status }) => status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
/** Names the revision of the app that a pod belongs to. */
const releaseOf = ({ metadata }) => metadata.annotations?.release;
const inBackground = (promise) => (promise.catch(() => undefined), promise);
const messages = async (ns, name) => (await ns.events(name)).map(({ message }) => message);
const told = (ns, name, text) =>
  until(async () => expect(await messages(ns, name)).toContainEqual(expect.stringContaining(text)));

function template(app, waitFor, { image = 'example.test/shop:1', release = '1' } = {}) {
  return {
    metadata: {
      labels: { app, 'jobgate.dev/wait': 'true' },
      annotations: { 'jobgate.dev/wait-for': waitFor, release },
    },
    spec: { containers: [{ name: 'app', image }] },
  };
}

function workload(kind, waitFor, options?) {
  const name = kind.toLowerCase();
  const spec = { selector: { matchLabels: { app: name } }, template: template(name, waitFor, options) };
  return { apiVersion: 'apps/v1', kind, metadata: { name }, spec };
}

const nameOf = ({ tag, args = '', config = '' }) => `${tag}${args}${config}`;

/** The StatefulSet names the Job's version, and the others follow its image. */
function objectsOf({ tag, args = '', config = '', ttl = undefined, more = [] }) {
  const [image, release] = [`example.test/shop:${tag}`, nameOf({ tag, args, config })];
  const container = { name: 'migrate', image, args: [`migrate${args}`], envFrom: [{ configMapRef: { name: 'sql' } }] };
  const pod = { spec: { restartPolicy: 'Never', containers: [container] } };
  const spec = { backoffLimit: 0, ttlSecondsAfterFinished: ttl, template: pod };
  return [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'sql' }, data: { SQL: `-- ${config}` } },
    ...KINDS.map((kind) =>
      workload(kind, kind === 'StatefulSet' ? `job/migrate@${tag}` : 'job/migrate', { image, release }),
    ),
    { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'migrate' }, spec },
    ...more,
  ];
}

const yamlOf = (state) =>
  objectsOf(state)
    .map((object) => stringify(object))
    .join('---\n');

/** Resolves to whether the deployer applied everything. It does not wait for any pod. */
function senderFor(ns, deployer) {
  let app;
  return async (state, ...flags) => {
    const yaml = yamlOf(state);
    if (deployer === 'argo-cd') {
      if (!app) app = await bed.argo.app(ns, { files: { 'all.yaml': yaml } });
      // A commit must change something.
      else await app.commit({ 'all.yaml': `# ${performance.now()}\n${yaml}` });
      return (await app.sync()).phase === 'Succeeded';
    }
    const chart = { 'Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n', 'templates/all.yaml': yaml };
    const { code } =
      deployer === 'kustomize'
        ? await ns.kubectl([
            'apply',
            '-k',
            bed.directory({ 'kustomization.yaml': 'resources: [all.yaml]', 'all.yaml': yaml }),
          ])
        : await ns[deployer](['upgrade', '--install', 'shop', bed.directory(chart), ...flags], { timeoutMs: 400_000 });
    return code === 0;
  };
}

/** No migration ends until the test says so. */
async function site(deployer) {
  const ns = await bed.namespace({ pods: 'run' });
  const trySending = senderFor(ns, deployer);
  const send = async (state, ...flags) => expect(await trySending(state, ...flags)).toBe(true);
  const started = () => bed.kubelet.podsStarted(ns.name).flatMap((pod) => releaseOf(pod) ?? []);
  const live = async (state) =>
    (await ns.list('Pod')).filter((pod) => releaseOf(pod) === nameOf(state) && !pod.metadata.deletionTimestamp);

  /** Until each workload has a gated pod, which jobgate has told this. */
  const waiting = (state, text) =>
    until(async () => {
      const [pods, events] = [await live(state), await ns.events()];
      const isTold = (pod) =>
        events.some(({ involvedObject, message }) => involvedObject.uid === pod.metadata.uid && message.includes(text));
      expect(pods.filter((pod) => isGated(pod) && isTold(pod))).toHaveLength(KINDS.length);
    });
  /** Until each workload has one pod, ready and of this revision. */
  const serving = (state) =>
    until(async () => {
      const pods = (await ns.list('Pod')).filter(releaseOf);
      expect(pods.map((pod) => isReady(pod) && releaseOf(pod))).toEqual(KINDS.map(() => nameOf(state)));
    });
  const endMigration = (outcome) => until(() => ns.finishPods('migrate', outcome).then(() => true));

  /** No pod of the app starts until the migration has ended, and none then if it fails. */
  async function migrate(state, outcome = 'succeed', before = started()) {
    await waiting(state, '(not complete)');
    expect(started()).toEqual(before);
    await endMigration(outcome);
    if (outcome === 'succeed') return serving(state);
    await waiting(state, '(failed)');
    await ns.failed('migrate');
    expect(started()).toEqual(before);
  }

  async function deploy(state, outcome?) {
    const before = started();
    await send(state);
    await migrate(state, outcome, before);
  }

  async function restart(state) {
    const before = started().length;
    succeeded(await ns.kubectl(['rollout', 'restart', ...NAMES.map((name) => `${name}/${name}`)]));
    await until(() => expect(started().slice(before)).toEqual(KINDS.map(() => nameOf(state))));
    await serving(state);
  }

  return { ns, send, trySending, started, live, waiting, serving, endMigration, migrate, deploy, restart };
}

function rolloutsUnder(deployers: string[]) {
  test.concurrent.for(deployers)(
    'under %s a rollout waits for its own run, and the next deploy mends a failure',
    async (deployer) => {
      const shop = await site(deployer);
      const { ns, deploy } = shop;
      for (const tag of ['1', '2', '1', '2']) await deploy({ tag });
      await deploy({ tag: '2', args: '-all' });

      await deploy({ tag: '3' }, 'fail');
      const { name } = (await shop.live({ tag: '3' })).find(
        ({ metadata }) => metadata.labels.app === 'deployment',
      ).metadata;
      await told(
        ns,
        name,
        `fewer pods may run than were asked for. Deploy again, roll back, or run it now: jobgate rerun migrate -n ${ns.name}`,
      );
      const failed = await until(async () => {
        const { uid, annotations } = (await ns.get('Job', 'migrate')).metadata;
        return (annotations['kubectl.kubernetes.io/last-applied-configuration']?.endsWith(' ') ?? true) && uid;
      });
      await shop.send({ tag: '3' });
      expect((await ns.get('Job', 'migrate')).metadata.uid).not.toBe(failed);
      await shop.endMigration('fail');
      await ns.failed('migrate');
      await deploy({ tag: '4' });

      await deploy({ tag: '5' }, 'fail');
      if (deployer.startsWith('helm')) succeeded(await ns[deployer](['rollback', 'shop']));
      else await shop.send({ tag: '4' });
      await shop.serving({ tag: '4' });
      expect(shop.started().filter((release) => ['3', '5'].includes(release))).toEqual([]);
      await until(async () => expect((await ns.get(RECORD, 'jobgate')).spec.revisions).toHaveLength(KINDS.length));
    },
  );

  test.concurrent.for(deployers)(
    "under %s a rollout waits when only the migration's ConfigMap changes, and a restart never does",
    async (deployer) => {
      const shop = await site(deployer);
      const { ns } = shop;
      await shop.deploy({ tag: '1', ttl: 0 });
      const [state, before] = [{ tag: '1', ttl: 0, config: '-new' }, shop.started()];
      await shop.send(state);
      // jobgate deletes the Job for Argo CD to create again, which this sync may be too early for.
      if (deployer === 'argo-cd') {
        await until(async () => (await ns.find('Job', 'migrate'))?.status.succeeded === undefined);
        await shop.send(state);
      }
      await shop.migrate(state, 'succeed', before);

      await ns.deleteJob('migrate');
      succeeded(await ns.kubectl(['delete', 'jobruns', '--all']));
      await shop.restart(state);
    },
  );
}

// kubectl has ten seconds to reach the Job, which a control plane that is busy with the other tests may take.
describe('with jobgate up and little else to do', { timeout: 900_000 }, () => rolloutsUnder(['kustomize']));

describe.concurrent('with jobgate up', { timeout: 900_000 }, () => {
  rolloutsUnder(DEPLOYERS.filter((deployer) => deployer !== 'kustomize'));

  test('a restart waits neither for a rerun that failed nor for a revision that Helm is stuck in', async () => {
    const shop = await site('helm3');
    const { ns } = shop;
    await shop.deploy({ tag: '1' });
    succeeded(await bed.cli(['rerun', 'migrate', '-n', ns.name, '--no-wait']));
    await shop.endMigration('fail');
    await ns.failed('migrate');
    await shop.restart({ tag: '1' });

    const spec = {
      backoffLimit: 0,
      template: { spec: { restartPolicy: 'Never', containers: [{ name: 'hook', image: 'example.test/hook:1' }] } },
    };
    const metadata = { name: 'hook', annotations: { 'helm.sh/hook': 'pre-upgrade' } };
    const upgrade = inBackground(
      shop.trySending({ tag: '2', more: [{ apiVersion: 'batch/v1', kind: 'Job', metadata, spec }] }),
    );
    await until(async () => (await ns.podCount('hook')) === 1);
    await shop.restart({ tag: '1' });
    await ns.finishPods('hook', 'fail');
    expect(await upgrade).toBe(false);
  });

  test.for(['helm3', 'helm4'])('jobgate rerun mends a migration while %s --wait waits', async (helm) => {
    const shop = await site(helm);
    const install = inBackground(shop.send({ tag: '1' }, '--wait', '--timeout=6m'));
    await shop.migrate({ tag: '1' }, 'fail');
    succeeded(await bed.cli(['rerun', 'migrate', '-n', shop.ns.name, '--no-wait']));
    await shop.endMigration('succeed');
    await install;
    await shop.serving({ tag: '1' });
  });

  test('a Job that timed out waiting runs when it is applied again', async () => {
    const ns = await bed.namespace();
    const annotations = { 'jobgate.dev/wait-for': 'configmap/sql', 'jobgate.dev/wait-timeout': '1s' };
    const [sql, , , , job] = objectsOf({ tag: '1' });
    const file = `${bed.directory({ 'job.yaml': stringify({ ...job, metadata: { name: 'migrate', annotations } }) })}/job.yaml`;
    succeeded(await ns.kubectl(['apply', '-f', file]));
    await ns.failed('migrate');
    await ns.create(sql);
    await until(async () => succeeded(await ns.kubectl(['apply', '-f', file])).includes('configured'));
    await until(async () => (await ns.get('Job', 'migrate')).status.succeeded === 1);
    expect(succeeded(await ns.kubectl(['apply', '-f', file]))).toContain('unchanged');
    expect(await ns.podCount('migrate')).toBe(1);
  });

  test('the pods of a controller that sets no revision label wait for each new template', async () => {
    const ns = await bed.namespace();
    const started = () => bed.kubelet.podsStarted(ns.name).map(releaseOf);
    await ns.create({ kind: 'ConfigMap', metadata: { name: 'one' } });
    await ns.create(workload('ReplicaSet', 'configmap/one'));
    await until(() => started().length === 1);
    await ns.delete('ConfigMap', 'one');
    await ns.patch(REPLICA_SET, 'replicaset', { spec: { replicas: 2 } });
    await until(() => started().length === 2);

    await ns.patch(REPLICA_SET, 'replicaset', {
      spec: { replicas: 3, template: { metadata: { annotations: { release: '2' } } } },
    });
    const pod = await until(async () => (await ns.list('Pod')).find((one) => releaseOf(one) === '2') ?? false);
    await told(ns, pod.metadata.name, 'waiting for configmap/one');
    expect(started()).toEqual(['1', '1']);
  });

  // Without `rollingUpdate`, a StatefulSet creates some of its missing pods from its current revision, not its newest.
  test('a StatefulSet that creates an outdated pod again starts none, and moves on', async () => {
    const ns = await bed.namespace({ pods: 'run' });
    const at = (release) => workload('StatefulSet', `configmap/v${release}`, { release });
    const spec = { replicas: 3, podManagementPolicy: 'Parallel', updateStrategy: { type: 'RollingUpdate' } };
    await ns.create({ ...at('1'), spec: { ...at('1').spec, ...spec } });
    await until(async () => (await ns.list('Pod')).length === 3);
    await ns.patch('StatefulSet', 'statefulset', { spec: at('2').spec });
    for (const name of ['v1', 'v2']) await ns.create({ kind: 'ConfigMap', metadata: { name } });
    await until(() => expect(bed.kubelet.podsStarted(ns.name).map(releaseOf)).toEqual(['2', '2', '2']));
  });

  test.for(['helm3', 'helm4'])(
    'under %s --wait a rollout waits for a Job that is named by its revision',
    async (helm) => {
      const ns = await bed.namespace({ pods: 'run' });
      const started = () => bed.kubelet.podsStarted(ns.name).flatMap((pod) => releaseOf(pod) ?? []);
      for (const release of ['1', '2']) {
        const [sql, , , , job] = objectsOf({ tag: '1', args: release });
        const annotations = { 'jobgate.dev/wait-for': `configmap/db-${release}` };
        const objects = [
          sql,
          workload('Deployment', 'job/migrate', { release }),
          { ...job, metadata: { name: 'migrate-{{ .Release.Revision }}', annotations } },
        ];
        const chart = bed.directory({
          'Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n',
          'templates/all.yaml': objects.map((object) => stringify(object)).join('---\n'),
        });
        const upgrade = inBackground(
          ns[helm](['upgrade', '--install', 'shop', chart, '--wait'], { timeoutMs: 400_000 }),
        );
        const pod = await until(async () => (await ns.list('Pod')).find((one) => releaseOf(one) === release) ?? false);
        await told(ns, pod.metadata.name, 'waiting for job/migrate');
        await told(ns, `migrate-${release}`, `waiting for configmap/db-${release}`);
        await ns.create({ kind: 'ConfigMap', metadata: { name: `db-${release}` } });
        await until(() => ns.running(`migrate-${release}`));
        expect(started()).not.toContain(release);
        await ns.finishPods(`migrate-${release}`);
        succeeded(await upgrade);
      }
      expect(started()).toEqual(['1', '2']);
    },
  );

  test('the last run of a series does not stand in for its next Job, which has timed out waiting', async () => {
    const ns = await bed.namespace();
    const series = { 'jobgate.dev/series': 'migrate' };
    await ns.runJob({ name: 'migrate-a', annotations: series });
    const waits = {
      'jobgate.dev/wait-for': 'configmap/db',
      'jobgate.dev/wait-timeout': '1s',
      'jobgate.dev/version': 'b',
    };
    await ns.createJob({ name: 'migrate-b', annotations: { ...series, ...waits } });
    await ns.failed('migrate-b');
    await ns.create(workload('Deployment', 'job/migrate'));
    await told(ns, undefined, 'waiting for job/migrate (failed)');
  });

  test('in a namespace that has not opted in, each setting of a Job draws a warning', async () => {
    const ns = await bed.namespace({ mode: null });
    for (const setting of Object.keys(SYNTAX)) {
      const job = await ns.createJob({ annotations: { [`jobgate.dev/${setting}`]: '1' } }, { dryRun: true });
      expect(warningsOf(job), setting).toEqual([expect.stringContaining('have no effect')]);
    }
  });

  test('deleting a namespace starts none of its gated pods', async () => {
    const ns = await bed.namespace();
    await ns.create({
      kind: 'Pod',
      ...template('app', 'job/absent'),
      metadata: { ...template('app', 'job/absent').metadata, name: 'app' },
    });
    await told(ns, 'app', 'waiting for job/absent');
    await bed.api.delete('Namespace', ns.name);
    await until(async () => !(await ns.find('Pod', 'app')));
    expect((await ns.podsEver()).map(isGated)).toEqual([true]);
  });

  test('after a restore without JobRuns, the Event gives a command that lets the pods go', async () => {
    const ns = await bed.namespace();
    const [sql, deployment] = objectsOf({ tag: '1' });
    for (const object of [sql, deployment]) await ns.create(object);
    const command = await until(
      async () => /jobgate (mark-done .*)$/m.exec((await messages(ns)).join('\n'))?.[1] ?? false,
    );
    expect(bed.kubelet.podsStarted(ns.name)).toEqual([]);
    const manifest = `${bed.directory({ 'all.yaml': yamlOf({ tag: '1' }) })}/all.yaml`;
    succeeded(await bed.cli(command.replace('MANIFEST', manifest).split(' ')));
    await until(() => expect(bed.kubelet.podsStarted(ns.name).map(releaseOf)).toEqual(['1']));
  });

  test('a cycle through a Service is named by the Events and by explain', async () => {
    const ns = await bed.namespace();
    await ns.create({
      kind: 'Service',
      metadata: { name: 'web' },
      spec: { selector: { app: 'deployment' }, ports: [{ port: 80 }] },
    });
    await ns.createJob({ annotations: { 'jobgate.dev/wait-for': 'service/web', 'jobgate.dev/wait-timeout': '1h' } });
    await ns.create(workload('Deployment', 'job/migrate'));
    await told(
      ns,
      'migrate',
      'job/migrate waits for service/web waits for deployment/deployment waits for job/migrate',
    );
    const { name } = (await ns.list('Pod'))[0].metadata;
    await told(
      ns,
      name,
      'deployment/deployment waits for job/migrate waits for service/web waits for deployment/deployment',
    );
    expect(succeeded(await bed.cli(['explain', `pod/${name}`, '-n', ns.name]))).toContain('which closes a cycle');
  });
});

describe('with jobgate down', { timeout: 900_000 }, () => {
  const refusals = (ns) =>
    until(async () => {
      const refused = (await ns.events()).filter(({ message }) =>
        message.includes('a pod of a new revision cannot wait'),
      );
      expect(new Set(refused.map(({ involvedObject }) => involvedObject.kind))).toEqual(
        new Set(['ReplicaSet', 'StatefulSet', 'DaemonSet']),
      );
    });

  test('what was let through scales and heals, nothing else starts, and the rollouts go on afterwards', async () => {
    const [steady, ...shops] = await Promise.all(['kustomize', ...DEPLOYERS].map(site));
    const [labelledLate, fresh, outside] = await Promise.all(
      [null, 'enforce', null].map((mode) => bed.namespace({ mode })),
    );
    await labelledLate.create(workload('Deployment', 'job/absent'));
    await Promise.all([steady, ...shops].map((shop) => shop.deploy({ tag: '1' })));
    await labelledLate.setMode('enforce');
    await until(() => labelledLate.get(RECORD, 'jobgate'));
    const asks = (setting, value) => ({ name: setting, annotations: { [`jobgate.dev/${setting}`]: value } });
    await fresh.createJob({ name: 'held', annotations: { 'jobgate.dev/wait-for': 'job/absent' } });
    await bed.jobgate.kill();

    for (const ns of [steady.ns, labelledLate]) {
      succeeded(await ns.kubectl(['delete', 'pods', '-l', 'jobgate.dev/wait', '--wait=false']));
      succeeded(await ns.kubectl(['scale', 'deployment/deployment', '--replicas=2']));
    }
    await until(() => expect(steady.started()).toHaveLength(2 * KINDS.length + 1));
    await until(() => expect(bed.kubelet.podsStarted(labelledLate.name)).toHaveLength(3));

    for (const job of [asks('wait-for', 'job/migrate@2'), asks('concurrency', 'queue')])
      await expect(fresh.createJob(job)).rejects.toThrow('this Job cannot wait');
    await expect(fresh.patch('Job', 'held', { spec: { parallelism: 1 } })).rejects.toThrow(
      'would start a Job that is waiting',
    );
    await fresh.runJob(asks('run', 'once'));
    await fresh.create(workload('Deployment', 'job/absent'));
    await told(fresh, undefined, 'jobgate-pods-while-down');
    expect(await fresh.podCount()).toBe(1);
    await fresh.setMode(null);
    await until(() => expect(bed.kubelet.podsStarted(fresh.name).map(releaseOf)).toContain('1'));

    const admitted = [...KINDS.map((kind) => workload(kind, 'job/migrate')), objectsOf({ tag: '1' }).at(-1)];
    admitted.push({ ...admitted.at(-1), metadata: asks('wait-for', 'job/other') });
    const warnings = await Promise.all(
      admitted.map(async (object) => warningsOf(await outside.create(object, { dryRun: true }))),
    );
    const unlabelled = [expect.stringContaining('the namespace is not labelled jobgate.dev/mode=enforce')];
    expect(warnings).toEqual([unlabelled, unlabelled, unlabelled, [], unlabelled]);
    const misplaced = workload('Deployment', 'job/migrate');
    const { annotations, labels } = misplaced.spec.template.metadata;
    delete labels['jobgate.dev/wait'];
    misplaced.metadata.annotations = annotations;
    misplaced.spec.template.metadata = { labels };
    expect(warningsOf(await outside.create(misplaced, { dryRun: true }))).toEqual([
      expect.stringContaining('must be jobgate.dev/wait-for, on the pod template'),
    ]);

    // Without jobgate the Job cannot be replaced, so each deploy fails after it has changed the workloads.
    const next = (index) => (DEPLOYERS[index] === 'kustomize' ? { tag: '2' } : { tag: '1', args: '-all' });
    expect(await Promise.all(shops.map((shop, index) => shop.trySending(next(index))))).toEqual(shops.map(() => false));
    await Promise.all(shops.map(({ ns }) => refusals(ns)));
    await bed.jobgate.start();
    await Promise.all(
      shops.map(async (shop, index) => {
        await shop.waiting(
          next(index),
          DEPLOYERS[index] === 'kustomize' ? 'waiting for job/migrate' : 'not created yet',
        );
        await shop.deploy(next(index));
      }),
    );
    await until(async () => !(await fresh.find(RECORD, 'jobgate')));
  });

  test('waitFor.failurePolicy Ignore starts what would be refused, and so does an uninstall', async () => {
    const ns = await bed.namespace();
    const { metadata, spec } = template('app', 'job/absent');
    const admit = async () => {
      await ns.create({ kind: 'Pod', metadata: { ...metadata, name: 'app' }, spec }, { dryRun: true });
      return ns.createJob({ annotations: { 'jobgate.dev/wait-for': 'job/absent' } }, { dryRun: true });
    };
    await bed.jobgate.kill();
    await bed.jobgate.upgrade({ waitFor: { failurePolicy: 'Ignore' } });
    expect(warningsOf(await until(admit))).toEqual([expect.stringContaining('this Job cannot wait')]);
    await bed.jobgate.upgrade();
    await until(() =>
      expect(admit())
        .rejects.toThrow('jobgate-pods-while-down')
        .then(() => true),
    );
    succeeded(await bed.cli(['uninstall', '--yes']));
    await until(async () => expect(warningsOf(await admit())).toEqual([]));
  });
});
