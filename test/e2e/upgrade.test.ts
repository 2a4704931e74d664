/** Installs a release of each stored format, gives it work, and upgrades to the working tree. */
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { REASONS } from '../../src/cluster/client/events.js';
import { helmRelease, HELMS, hook, IMAGE, WITNESS } from '../fixtures/helm-release.js';
import { commandLineOf, declaredBy, fieldsOf, metricsIn, valuesOf } from '../fixtures/surface.js';
import {
  CHART,
  conditionOf,
  eventually,
  inRelease,
  job,
  JOBGATE_NAMESPACE,
  REPOSITORY,
  succeeded,
  toYaml,
  useTestbed,
} from './testbed/index.js';
import { expectRejected, nothingStuck } from './testbed/migrations.js';

const APP = 'example.test/app:1.4.2';
const NEXT_APP = 'example.test/app:1.5.0';

const object = (kind, name, rest = {}) => ({ apiVersion: 'v1', kind, metadata: { name }, ...rest });
const WITH_INPUTS = {
  pod: { serviceAccountName: 'app' },
  container: {
    command: ['app', 'migrate'],
    env: [{ name: 'PASSWORD', valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } }],
    envFrom: [{ configMapRef: { name: 'db' } }],
  },
};
const inputs = (password) => [
  object('ServiceAccount', 'app'),
  object('Secret', 'db', { stringData: { password } }),
  object('ConfigMap', 'db', { data: { HOST: 'db' } }),
];
const DIRECT = { image: APP, ...WITH_INPUTS };
const KEPT = { image: APP, spec: { ttlSecondsAfterFinished: 1 } };
const HELD = { image: APP, annotations: { 'jobgate.dev/wait-for': 'job/database', 'jobgate.dev/wait-timeout': '1h' } };
const POLICY = {
  apiVersion: 'jobgate.dev/v1',
  kind: 'JobPolicy',
  metadata: { name: 'migrations' },
  spec: {
    selector: { names: ['migrate-*'] },
    settings: {
      run: 'on-change',
      onDuplicate: 'skip',
      series: 'migrate',
      ignoreFields: ['env/BUILD'],
      boundTo: ['configmap/db'],
    },
  },
};
const ofBuild = (build) => ({
  name: `migrate-${build}`,
  image: APP,
  container: { env: [{ name: 'BUILD', value: String(build) }] },
});

const apply = async (ns, options) =>
  succeeded(await ns.kubectl(['apply', '--validate=false', '-f-'], { stdin: toYaml(job(options)) }));
const pastTtl = (ns) => eventually(async () => expect(await ns.list('Pod')).toEqual([]));
const uidOf = async (ns) => (await ns.get('Job', 'migrate')).metadata.uid;
const recorded = (ns, spec) => eventually(async () => expect(await ns.jobRuns()).toMatchObject([{ spec }]));

const isGated = async (ns, name) => 'schedulingGates' in (await ns.get('Pod', name)).spec;
const waitingPod = (name, waitFor) => ({
  kind: 'Pod',
  metadata: { name, labels: { 'jobgate.dev/wait': 'true' }, annotations: { 'jobgate.dev/wait-for': waitFor } },
  spec: { containers: [{ name: 'app', image: APP }] },
});

async function skippedHook(site) {
  const objects = [...inputs('{{ .Values.password }}'), hook('post-install,post-upgrade', WITH_INPUTS)];
  const { deploy } = helmRelease(site, objects, { tag: '1.4.2', password: 'first' });
  await deploy();
  await deploy();
  await recorded(site.ns, { duplicates: { stopped: 1 } });
  return { deploy };
}

/** Each leaves a namespace as a user of an earlier release would have it. */
const SITES = {
  helm3: (ns, bed) => skippedHook({ bed, ns, helm: 'helm3' }),
  helm4: (ns, bed) => skippedHook({ bed, ns, helm: 'helm4' }),
  async ordinary(ns, bed) {
    const objects = [WITNESS, job({ ...KEPT, image: IMAGE })];
    const { deploy } = helmRelease({ bed, ns, helm: 'helm3' }, objects, { tag: '1.4.2' });
    await deploy();
    await pastTtl(ns);
    return { deploy, uid: await uidOf(ns) };
  },
  async direct(ns) {
    for (const input of inputs('first')) await ns.create(input);
    await ns.runJob(DIRECT);
    await nothingStuck(ns);
    await ns.deleteJob('migrate');
  },
  async kept(ns) {
    await apply(ns, KEPT);
    await ns.complete('migrate');
    await pastTtl(ns);
    return { uid: await uidOf(ns) };
  },
  async guarded(ns) {
    await ns.create(job(KEPT), { fieldManager: 'argocd-controller' });
    await ns.complete('migrate');
    await pastTtl(ns);
    return { uid: await uidOf(ns) };
  },
  async policy(ns) {
    await ns.create(object('ConfigMap', 'db'));
    await ns.create(POLICY);
    await eventually(async () => (await ns.createJob(ofBuild(1), { dryRun: true })).spec.parallelism === 0);
    await ns.runJob(ofBuild(1));
  },
  async held(ns) {
    await ns.createJob(HELD);
    await eventually(async () => (await ns.events('migrate')).some(({ reason }) => reason === 'Waiting'));
  },
  async running(ns) {
    ns.setPods('run');
    await ns.createJob({ image: APP });
    await recorded(ns, { outcome: 'Running' });
    await eventually(async () => (await ns.podCount()) === 1);
  },
};
/** Pods can wait since format 2. */
const GATED_SITES = {
  awaited: SITES.direct,
  async gated(ns) {
    await ns.create(waitingPod('app', 'job/migrate'));
    await eventually(async () => (await ns.events('app')).some(({ reason }) => reason === 'Waiting'));
  },
};

/** What the commands print with -o json. None of these changes anything. */
async function printedBy({ bed, sites, format }, cli) {
  const within = (site) => `--namespace=${sites[site].ns.name}`;
  const file = (options) => bed.workspace.file('job.yaml', toYaml(job(options)));
  const commands = {
    hash: ['hash', join(REPOSITORY, 'test/fixtures/manifests/parity.yaml'), file(DIRECT)],
    runs: ['runs', within('helm4')],
    'explain a Job that is gone': ['explain', 'job/migrate', within('helm4')],
    'explain a kept Job': ['explain', 'job/migrate', within('ordinary')],
    'explain a held Job': ['explain', 'job/migrate', within('held')],
    'explain a duplicate': ['explain', file(ofBuild(2)), within('policy')],
    'explain a new version': ['explain', file({ ...DIRECT, image: NEXT_APP }), within('direct')],
    forget: ['forget', 'migrate', '--dry-run', within('direct')],
    doctor: ['doctor'],
    ...(format >= 2 && {
      'explain a gated pod': ['explain', 'pod/app', within('gated')],
      advise: ['advise', file(KEPT)],
      adopt: ['adopt', '--dry-run', within('ordinary')],
      'mark-done': ['mark-done', file({ image: NEXT_APP }), '--dry-run', within('direct')],
      rerun: ['rerun', 'migrate', '--dry-run', within('kept')],
    }),
  };
  const printed = {};
  for (const [name, args] of Object.entries(commands))
    printed[name] = JSON.parse(succeeded(await cli([...args, '--output=json'])));
  return printed;
}

/** Has the running server admit, hold, skip, reject and audit. Resolves to its Jobs, log lines and metrics. */
async function exercise(bed) {
  const [ns, audited] = await Promise.all([bed.namespace(), bed.namespace({ mode: 'audit' })]);
  await Promise.all([ns.runJob(KEPT), audited.runJob({ image: APP })]);
  await nothingStuck(ns);
  await expectRejected(ns, { ...KEPT, name: 'migrate-again' });
  await ns.runJob({ ...KEPT, name: 'migrate-skipped', annotations: { 'jobgate.dev/on-duplicate': 'skip' } });
  await nothingStuck(ns);
  const held = await ns.createJob({ ...HELD, name: 'migrate-held', image: NEXT_APP }, { dryRun: true });
  for (const verdict of ['run', 'reject', 'skip']) await bed.jobgate.logged({ namespace: ns.name, verdict });
  await bed.jobgate.logged({ namespace: ns.name, job: 'migrate-held' });
  await bed.jobgate.logged({ namespace: audited.name, verdict: 'run' });
  return {
    jobs: [...(await ns.list('Job')), held],
    decisions: bed.jobgate.logs().filter((line) => line.verdict && [ns.name, audited.name].includes(line.namespace)),
    metrics: await bed.jobgate.replicas[0].metrics(),
  };
}

async function snapshot({ bed, sites, format }, cli) {
  const ofSites = (kind) => Promise.all(Object.values(sites).map(({ ns }) => ns.list(kind)));
  const secret = async (name) => (await bed.api.get('Secret', name, { namespace: JOBGATE_NAMESPACE })).data;
  const [printed, commandLine, exercised] = await Promise.all([
    printedBy({ bed, sites, format }, cli),
    commandLineOf(cli),
    exercise(bed),
  ]);
  const configurations = [
    ...(await bed.api.list('MutatingWebhookConfiguration')),
    ...(await bed.api.list('ValidatingWebhookConfiguration')),
  ];
  return {
    printed,
    commandLine,
    ...exercised,
    stored: [...(await ofSites('JobRun')), ...(await ofSites('JobPolicy'))]
      .flat()
      .map(({ metadata: { uid, labels }, spec }) => ({ uid, labels, spec })),
    secrets: { ca: await secret('jobgate-ca'), keys: await secret('jobgate-keys') },
    webhooks: configurations.flatMap(({ webhooks }) => webhooks.map(({ clientConfig }) => clientConfig)),
    crds: await bed.api.list('CustomResourceDefinition'),
  };
}

/** Each half starts a few dozen programs. */
const SETUP_MS = 300_000;

describe.for([
  { format: 1, eventsModule: 'dist/cluster/events.js' },
  { format: 2, eventsModule: 'dist/cluster/client/events.js' },
])('from format $format', ({ format, eventsModule }) => {
  const bed = useTestbed({ install: false });
  const oldChart = inRelease(format, 'charts/jobgate');
  const sites = {};
  let before, after;

  beforeAll(async () => {
    await bed.jobgate.install({}, oldChart);
    await bed.jobgate.start({ main: inRelease(format, 'dist/main.js') });
    const made = Object.entries({ ...SITES, ...(format >= 2 && GATED_SITES) }).map(async ([name, make]) => {
      const ns = await bed.namespace();
      const site = { ns, ...(await make(ns, bed)) };
      if (name !== 'held' && name !== 'running') await nothingStuck(ns);
      return [name, site];
    });
    Object.assign(sites, Object.fromEntries(await Promise.all(made)));
    before = await snapshot({ bed, sites, format }, bed.cliOf(format));
  }, SETUP_MS);

  beforeAll(async () => {
    succeeded(await bed.helm4(['upgrade', 'jobgate', CHART, '--reset-then-reuse-values', '-n', JOBGATE_NAMESPACE]));
    // As in a rolling update, the old server outlasts the old chart.
    await bed.jobgate.ready();
    await bed.jobgate.stop();
    await bed.jobgate.start();
    await eventually(async () => succeeded(await bed.cli(['doctor'])));
    after = await snapshot({ bed, sites, format }, bed.cli);
  }, SETUP_MS);

  describe.concurrent('Jobs from before the upgrade', () => {
    test.for(HELMS)(
      'a hook of %s is skipped until an input changes, and its record is rewritten whole',
      async (site) => {
        const { ns, deploy } = sites[site];
        const [{ spec }] = await ns.jobRuns();
        await deploy();
        expect(await ns.podCount()).toBe(1);
        await recorded(ns, { duplicates: { stopped: 2 } });
        const { duplicates, ...rest } = spec;
        // A skip notes Helm's revision, which from then on shows the installation in place of format 1's witnesses.
        const context = {
          ...rest.context,
          release: { installedAt: expect.any(String), ...rest.context.release, revision: 3 },
          installation: { identified: true, releases: [{ id: 'helm/shop' }] },
        };
        expect(await ns.jobRuns()).toMatchObject([{ spec: { ...rest, context } }]);
        await deploy({ password: 'second' });
        expect(await ns.podCount()).toBe(2);
      },
    );

    test("Helm's ordinary Job stays past its TTL, and runs for a new version", async () => {
      const { ns, deploy, uid } = sites.ordinary;
      await deploy();
      expect([await uidOf(ns), await ns.podCount()]).toEqual([uid, 1]);
      await deploy({ tag: '1.5.0' });
      expect(await ns.podCount()).toBe(2);
    });

    test('a direct Job is still refused, and a new version runs', async () => {
      const { ns } = sites.direct;
      await expect(ns.createJob(DIRECT)).rejects.toThrow('rejected: duplicate');
      await ns.runJob({ ...DIRECT, image: NEXT_APP });
      expect(await ns.podCount()).toBe(2);
    });

    test('a kept Job can be applied again, and does not run', async () => {
      const { ns, uid } = sites.kept;
      await apply(ns, KEPT);
      await nothingStuck(ns);
      expect([await uidOf(ns), await ns.podCount()]).toEqual([uid, 1]);
    });

    test('a guarded Job is still there', async () => {
      const { ns, uid } = sites.guarded;
      expect([await uidOf(ns), await ns.podCount()]).toEqual([uid, 1]);
    });

    if (format >= 2) {
      test('a gated pod goes on waiting, and is released', async () => {
        const { ns } = sites.gated;
        expect(await isGated(ns, 'app')).toBe(true);
        await ns.runJob({ image: APP });
        await eventually(async () => !(await isGated(ns, 'app')));
      });

      test('a new pod does not wait for a Job that ran before the upgrade', async () => {
        const { ns } = sites.awaited;
        await ns.create(waitingPod('app', 'job/migrate@1.4.2'));
        await eventually(async () => !(await isGated(ns, 'app')));
      });
    }

    test('a policy still applies', async () => {
      const { ns } = sites.policy;
      expect(conditionOf(await ns.runJob(ofBuild(2)), 'Complete').reason).toBe('AlreadyCompleted');
      expect(await ns.podCount()).toBe(1);
      await ns.delete('ConfigMap', 'db');
      await ns.create(object('ConfigMap', 'db'));
      await ns.runJob(ofBuild(3));
      expect(await ns.podCount()).toBe(2);
    });

    test('a held Job goes on waiting, and is released', async () => {
      const { ns } = sites.held;
      expect([(await ns.get('Job', 'migrate')).spec.parallelism, await ns.podCount()]).toEqual([0, 0]);
      await ns.runJob({ name: 'database', image: 'example.test/database:16.1' });
      await ns.complete('migrate');
      await nothingStuck(ns);
      expect(await ns.podCount('migrate')).toBe(1);
    });

    test('a Job that was under way counts once it ends', async () => {
      const { ns } = sites.running;
      await ns.finishPods('migrate');
      await nothingStuck(ns);
      await ns.deleteJob('migrate');
      await expectRejected(ns, { image: APP });
      expect(await ns.podCount()).toBe(1);
    });
  });

  test('kept and guarded Jobs get their TTL back when their namespace leaves enforce', async () => {
    for (const { ns } of [sites.kept, sites.guarded]) {
      await ns.setMode(null);
      await ns.gone('migrate');
    }
  });

  describe('what was stored', () => {
    test('JobRuns and JobPolicies open whole', () => {
      expect(before.stored).toHaveLength(format >= 2 ? 10 : 9);
      expect(after.stored).toMatchObject(before.stored);
      expect(after.printed.runs).toMatchObject(before.printed.runs);
    });

    test('hashes are the same, from the command line and from the server', () => {
      const hashesOf = ({ printed, jobs }) => [
        ...printed.hash.items.map(({ hash }) => hash),
        ...jobs.map(({ metadata }) => metadata.labels['jobgate.dev/version-hash']),
      ];
      expect(hashesOf(before)).not.toContain(undefined);
      expect(hashesOf(after)).toEqual(hashesOf(before));
    });

    test('the keys are the same, and the old CA verifies the new server on every old route', async () => {
      expect(after.secrets).toMatchObject(before.secrets);
      const statusFrom = ({ url, caBundle }) =>
        new Promise((resolve, reject) => {
          const options = { method: 'POST', ca: atob(caBundle), headers: { 'content-type': 'application/json' } };
          request(url, options, (response) => resolve(response.resume().statusCode))
            .on('error', reject)
            .end('{}');
        });
      // A route that is gone would answer 404.
      expect(new Set(await Promise.all(before.webhooks.map(statusFrom)))).toEqual(new Set([400]));
    });
  });

  describe('nothing has gone', () => {
    /** The sample shows that the names were read at all. */
    function expectKept(old, current, sample) {
      expect(old).toContain(sample);
      expect(old.filter((name) => !current.includes(name))).toEqual([]);
    }

    const marksOf = ({ metadata }) => Object.keys({ ...metadata.labels, ...metadata.annotations });
    const schemasOf = ({ spec }) =>
      spec.versions.flatMap(({ name, schema }) => declaredBy(schema.openAPIV3Schema, `${name}/${spec.names.kind}`));

    test.for([
      ['commands and flags', ({ commandLine }) => commandLine, 'explain --sender=flux'],
      ['metrics', ({ metrics }) => metricsIn(metrics), 'jobgate_verdicts_total{reason}'],
      ['fields of -o json', ({ printed }) => fieldsOf(printed), '.hash.items[].hash: string'],
      ['fields of the decision log', ({ decisions }) => fieldsOf(decisions), '[].row: number'],
      ['labels and annotations', ({ jobs }) => jobs.flatMap(marksOf), 'jobgate.dev/held'],
      ['fields of the CRDs', ({ crds }) => crds.flatMap(schemasOf), 'v1/JobRun.spec.outcome=Complete'],
    ])('%s', ([, namesIn, sample]) => expectKept(namesIn(before), namesIn(after), sample));

    test('every command that prints JSON is compared', () => {
      const compared = Object.keys(before.printed).map((name) => `${name.split(' ')[0]} --output=json`);
      expect(new Set(compared)).toEqual(new Set(before.commandLine.filter((name) => name.endsWith('--output=json'))));
    });

    test('chart values', async () => {
      expectKept(valuesOf(oldChart), valuesOf(CHART), '.history.perSeries: number');
      const values = join(oldChart, 'values.yaml');
      succeeded(await bed.helm4(['template', 'jobgate', CHART, '-n', JOBGATE_NAMESPACE, `--values=${values}`]));
    });

    test('Event reasons', () => {
      // Format 1 does not export its table, whose text is also YAML.
      const [, table] = /const REASONS = (\{.*?\})/s.exec(readFileSync(inRelease(format, eventsModule), 'utf8'));
      const namesIn = (reasons) => Object.entries(reasons).map((entry) => entry.join(' '));
      expectKept(namesIn(parse(table)), namesIn(REASONS), 'Rejected Warning');
    });
  });
});
