import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { SYNTAX } from '../../src/rules/plan/setting-values.js';
import {
  conditionOf,
  eventually,
  job,
  JOBGATE_NAMESPACE,
  REPOSITORY,
  succeeded,
  toYaml,
  warningsOf,
} from './testbed/index.js';
import { useProxiedTestbed } from './testbed/use-fault-proxy.js';

const auditDirectory = mkdtempSync(join(tmpdir(), 'jobgate-audit-'));
const [auditPolicy, auditLog] = [join(auditDirectory, 'policy.yaml'), join(auditDirectory, 'log')];
const audited = [
  { group: 'batch', resources: ['jobs'] },
  { group: 'jobgate.dev', resources: ['jobpolicies'] },
];
writeFileSync(
  auditPolicy,
  toYaml({
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    omitStages: ['RequestReceived'],
    rules: [{ level: 'Metadata', verbs: ['create', 'update', 'patch', 'delete'], resources: audited }],
  }),
);
afterAll(() => rmSync(auditDirectory, { recursive: true }));

const { bed, proxy, start } = useProxiedTestbed({
  replicas: 1,
  argo: true,
  apiServerArgs: [`--audit-policy-file=${auditPolicy}`, `--audit-log-path=${auditLog}`],
});

/** The writes to Jobs and JobPolicies, as the API server logged them. */
const writesIn = (ns) =>
  readFileSync(auditLog, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line))
    .filter(({ objectRef, requestURI }) => objectRef.namespace === ns.name && !requestURI.includes('dryRun'));
const creationsIn = (ns) => writesIn(ns).filter(({ responseStatus }) => responseStatus.code === 201);

const policy = (name, settings, selector = undefined, annotations = undefined) => ({
  apiVersion: 'jobgate.dev/v1',
  kind: 'JobPolicy',
  metadata: { name, annotations },
  spec: { selector, settings },
});
const refusal = (call) =>
  call.then(
    () => expect.unreachable('it was admitted'),
    (error) => error.message,
  );
const endOf = (finished) => conditionOf(finished, 'Complete');
const outcomes = async (ns) => (await ns.jobRuns()).map(({ spec }) => spec.outcome);
const recorded = (ns, ...expected) => eventually(async () => expect(await outcomes(ns)).toEqual(expected));
const hasEvent = (ns, name, reason, message) =>
  eventually(async () => expect(await ns.events(name)).toContainEqual(expect.objectContaining({ reason, message })));

/** Lets jobgate see the Job under way, as it does any real one, so that the run has a context. */
async function runSlowly(ns, options) {
  ns.setPods('run');
  const created = await ns.createJob(options);
  const { name, uid } = created.metadata;
  const outcome = async () => (await ns.jobRuns()).find(({ spec }) => spec.job.uid === uid)?.spec.outcome;
  await eventually(async () => (await outcome()) === 'Running' && (await ns.get('Job', name)).status.active === 1);
  await ns.finishPods(name);
  ns.setPods('succeed');
  await eventually(async () => (await outcome()) === 'Complete');
  return created;
}

describe.concurrent('a JobPolicy deployed with its Job', () => {
  const hook = { 'helm.sh/hook': 'pre-install,pre-upgrade', 'helm.sh/hook-weight': '-100' };
  const gate = (name, annotations = undefined) => policy(name, { run: 'never' }, { names: [name] }, annotations);
  const order = (ns, name) =>
    creationsIn(ns).flatMap(({ objectRef }) => (objectRef.name === name ? objectRef.resource : []));

  test('Argo CD applies it after a Job of the same wave, and before it as an earlier wave or hook', async () => {
    const ns = await bed.namespace();
    const presync = { 'argocd.argoproj.io/hook': 'PreSync' };
    const wave = { 'argocd.argoproj.io/sync-wave': '-1' };
    const objects = [
      policy('late', { ttl: 'keep' }, { names: ['late'] }),
      job({ name: 'late' }),
      gate('wave', wave),
      job({ name: 'wave' }),
      gate('presync', { ...presync, ...wave }),
      job({ name: 'presync', annotations: presync }),
      gate('helm-hook', hook),
      job({ name: 'helm-hook' }),
    ];
    const app = await bed.argo.app(ns, { files: { 'all.yaml': objects } });
    expect((await app.sync()).phase).toBe('Succeeded');
    for (const name of ['wave', 'presync', 'helm-hook']) {
      expect(endOf(await ns.complete(name)).message).toBe(`completed without a pod: run is never (JobPolicy ${name})`);
    }
    expect(order(ns, 'late')).toEqual(['jobs', 'jobpolicies']);
  });

  test.for(['helm3', 'helm4'])('%s applies it after an ordinary Job, and before it as a hook', async (helm) => {
    const ns = await bed.namespace();
    const objects = [
      policy('late', { ttl: 'keep' }, { names: ['late'] }),
      job({ name: 'late' }),
      gate('early', hook),
      job({ name: 'early' }),
      gate('post'),
      job({ name: 'post', annotations: { 'helm.sh/hook': 'post-install' } }),
    ];
    succeeded(await ns[helm](['install', 'shop', bed.chart({ templates: { 'all.yaml': objects } })]));
    for (const name of ['early', 'post']) {
      expect(endOf(await ns.complete(name)).message).toBe(`completed without a pod: run is never (JobPolicy ${name})`);
    }
    expect(order(ns, 'late')).toEqual(['jobs', 'jobpolicies']);
  });
});

// One at a time: jobgate waits only a few seconds for the policy, and Helm must send it within those.
describe('a JobPolicy that comes just after its Job', () => {
  test.for(['helm3', 'helm4'])('a new version in it is not missed under %s', async (helm) => {
    const ns = await bed.namespace();
    const deploy = async (version, ...jobs) => {
      const templates = { 'all.yaml': [policy('pin', { version }), ...jobs] };
      return ns[helm](['upgrade', '--install', 'shop', bed.chart({ templates })]);
    };
    succeeded(await deploy('1'));
    const first = await deploy('1', job({ image: 'app:1' }));
    succeeded(first);
    expect(first.stderr).toContain('jobgate: JobPolicy pin is deployed with this Job but after it');
    await recorded(ns, 'Complete');
    succeeded(await deploy('2', job({ image: 'app:2' })));
    await ns.complete('migrate');
    expect(await ns.podCount('migrate')).toBe(2);
  });
});

describe.concurrent('examples/policies', () => {
  async function withExample(name) {
    const ns = await bed.namespace();
    succeeded(await ns.kubectl(['apply', '-f', join(REPOSITORY, `examples/policies/${name}.yaml`)]));
    return ns;
  }

  test('series: a deployer’s Job is skipped under a new name, until its image changes', async () => {
    const ns = await withExample('series');
    async function deploy(name, image) {
      const templates = {
        'job.yaml': [job({ name, image, annotations: { 'helm.sh/hook': 'pre-install,pre-upgrade' } })],
      };
      succeeded(await ns.helm3(['upgrade', '--install', 'shop', bed.chart({ templates })]));
      return ns.get('Job', name);
    }
    await deploy('migrate-20260114', 'app:1');
    await ns.deleteJob('migrate-20260114');
    expect(endOf(await deploy('migrate-20260115', 'app:1')).message).toMatch(
      /^skipped: same as the run of Job migrate-20260114 .* \(JobPolicy migrate-series\); ground: migration/,
    );
    await deploy('migrate-20260116', 'app:2');
    expect([await ns.podCount('migrate-20260115'), await ns.podCount()]).toEqual([0, 2]);
    expect((await ns.jobRuns()).map(({ spec }) => spec.series)).toEqual(['migrate', 'migrate']);
  });

  test('ignore-fields: a random pod annotation is no new version, and any other is', async () => {
    const ns = await withExample('ignore-fields');
    const send = (name, annotations) => {
      const manifest = job({ name, podLabels: { 'app.kubernetes.io/name': 'shop' } });
      manifest.spec.template.metadata.annotations = annotations;
      return ns.create(manifest);
    };
    await send('first', { rollme: 'x7Kq2' });
    await recorded(ns, 'Complete');
    expect(await refusal(send('second', { rollme: 'p0Zr9' }))).toContain('(JobPolicy ignore-rollme). A new value of');
    await send('third', { rollme: 'p0Zr9', checksum: '1' });
    await ns.complete('third');
    expect(await ns.podCount()).toBe(2);
  });

  test('always-run: certificate and check Jobs run every time, and others do not', async () => {
    const ns = await withExample('always-run');
    const names = ['ingress-admission-create', 'db-check'];
    for (const pods of [2, 4]) {
      await Promise.all(names.map((name) => ns.runJob({ name }).then(() => ns.deleteJob(name))));
      expect(await ns.podCount()).toBe(pods);
    }
    await ns.runJob({ image: 'app:2' });
    await ns.deleteJob('migrate');
    expect(await refusal(ns.createJob({ image: 'app:2' }))).toContain('rejected: duplicate of');
  });

  test('bound-to: the migration runs again on a new volume', async () => {
    const ns = await withExample('bound-to');
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const claim = { kind: 'PersistentVolumeClaim', metadata: { name: 'data-db-0' }, spec };
    const before = await ns.create(claim);
    await runSlowly(ns, {});
    await ns.deleteJob('migrate');
    expect(await refusal(ns.createJob())).toContain('(JobPolicy migrate-with-volume). A new value of');

    await ns.delete(claim.kind, 'data-db-0');
    const after = await eventually(() => ns.create(claim));
    expect((await ns.runJob()).metadata.annotations['jobgate.dev/reason']).toBe(
      'ran again: PersistentVolumeClaim data-db-0 is another object ' +
        `(UID ${before.metadata.uid}, now ${after.metadata.uid}) (JobPolicy migrate-with-volume)`,
    );
    expect(await ns.podCount()).toBe(2);
  });

  test('only-jobs-that-ask: a Job is left as sent unless it has an annotation', async () => {
    const ns = await withExample('only-jobs-that-ask');
    for (const name of ['first', 'second']) {
      const { metadata, spec } = await ns.runJob({ name, spec: { ttlSecondsAfterFinished: 3600 } });
      expect(spec.ttlSecondsAfterFinished).toBe(3600);
      expect(metadata.annotations).not.toHaveProperty(['argocd.argoproj.io/hook']);
    }
    const asks = { image: 'app:2', annotations: { 'jobgate.dev/run': 'once' } };
    await ns.runJob(asks);
    await ns.deleteJob('migrate');
    expect(await refusal(ns.createJob(asks))).toContain('rejected: duplicate of');
    expect(await ns.podCount()).toBe(3);
  });
});

describe.concurrent('JobPolicy', () => {
  test('a version of 1 MB, and a Job name of 400,000 characters, are refused', async () => {
    const ns = await bed.namespace();
    await expect(ns.create(policy('long', { version: 'v'.repeat(1_000_000) }))).rejects.toThrow('262144');
    await ns.create(policy('names', { run: 'once' }, { names: Array(32).fill(`*${'a'.repeat(250)}b`) }));
    await expect(ns.createJob({ name: 'a'.repeat(400_000) }, { dryRun: true })).rejects.toThrow(
      'metadata.name is longer than 253 characters',
    );
  });

  test('overlapping policies resolve setting by setting, and the verdict names those behind it', async () => {
    const ns = await bed.namespace();
    await ns.create(policy('a-default', { run: 'always', waitTimeout: '1s' }, {}));
    await ns.create(policy('b-labels', { run: 'once', waitFor: ['job/absent'] }, { matchLabels: { team: 'data' } }));
    await ns.create(policy('c-names', { run: 'never', waitFor: ['job/db-init'] }, { names: ['mig*'] }));
    await ns.createJob({ labels: { team: 'data' } });
    expect(conditionOf(await ns.failed('migrate'), 'Failed').message).toBe(
      'failed: after 1s, still waiting for job/db-init (not found) (JobPolicy c-names, a-default)',
    );
    expect(await ns.podCount()).toBe(0);
  });

  test.for([
    [
      { selector: { names: ['^migrate$'] } },
      'names[0]',
      '"^migrate$" is not valid. Use a name with * and ?, such as "migrate-*"',
    ],
    [{ selector: { names: [] } }, 'names', 'should have at least 1 items'],
    [
      { selector: { matchExpressions: [{ key: 'a', operator: 'In' }] } },
      'matchExpressions[0]',
      'In and NotIn need values',
    ],
    [
      { settings: { waitFor: ['widgets'] } },
      'waitFor[0]',
      '"widgets" is not valid. Use KIND/NAME, such as "statefulset/db", "job/migrate@1.4.2" or "crd/widgets.example.com"',
    ],
    [
      { settings: { waitTimeout: '5' } },
      'waitTimeout',
      '"5" is not valid. Use a duration above zero in h, m and s, such as "90s"',
    ],
    [{ settings: { boundTo: ['pv/a'] } }, 'boundTo[0]', '"pv/a" is not valid. Use KIND/NAME'],
    [
      { settings: { run: 'twice' } },
      'run',
      '"twice": supported values: "once", "on-change", "on-deploy", "once-ever", "always", "never"',
    ],
  ])('the API server refuses %j', async ([spec, field, problem]) => {
    const bad = { ...policy('bad', {}), spec: { settings: {}, ...spec } };
    const message = await refusal(bed.api.create(bad, { namespace: 'default', dryRun: true }));
    expect(message).toContain(`.${field}: `);
    expect(message).toContain(problem);
  });

  const long = (length) => 'a'.repeat(length);
  const many = (kind, count) => [...Array(count).keys()].map((index) => `${kind}/n${index}`);
  const lists = (kind, ...items) => [[], many(kind, 32), many(kind, 33), ...items.map((item) => [item])];
  const texts = ['1.4.2', 'a, b', '', ' \n', '\u0085', '\ufeff', long(253), long(254), long(2000), '🙂'.repeat(253)];
  const kinds = ['pvc', 'persistentvolumeclaim', 'configmap', 'secret', 'service', 'statefulset', 'deployment'];
  const unfilled = ['<no value>', 'v%!s(<nil>)', '{{ .Values.tag }}', '${TAG}', '{"a":1}'];
  const types = [
    ...['Job', 'JOBS', 'job.batch', 'jobs.v1.batch', 'job.bat', 'job.apps', 'sts', 'StatefulSet.apps', 'ds', 'deploy'],
    ...['deployments.v1.apps', 'deployments.v2.apps', 'svc', 'services.v1.', 'services.v1', 'cm', 'cms', 'Secrets'],
    ...['PersistentVolumeClaims', 'pvcs', 'po', 'Certificate.cert-manager.io', 'Labels', 'ENV'],
  ].map((type) => `${type}/a`);
  const samples = {
    run: ['once', 'on-change', 'on-deploy', 'once-ever', 'always', 'never', 'Once', ''],
    'on-duplicate': ['reject', 'skip', 'fail'],
    version: [...texts, ...unfilled],
    series: [...texts, ...unfilled],
    'ignore-fields': lists(
      'env',
      ...types,
      'env/BUILD_*',
      'env/a?',
      'label/a.io/b',
      'annotation/A_b',
      'env/',
      'env/a b',
      'image/a',
      'rollme',
      `annotation/${long(317)}`,
      `env/${long(318)}`,
    ),
    'ignore-inputs': lists(
      'secret',
      ...types,
      'sa',
      'ServiceAccounts',
      'cm/app-*/*.json',
      'secret/-*',
      'serviceaccount',
      'serviceaccount/a',
      'secret/a/tls.crt',
      'secret/a/',
      'secret/a/b/c',
      `configmap/${long(253)}/${long(253)}`,
      `secret/a/${long(254)}`,
      'pvc/a',
    ),
    rerun: texts,
    concurrency: ['allow', 'queue', 'forbid'],
    'bound-to': lists(
      'pvc',
      ...types,
      ...kinds.map((kind) => `${kind}/${long(253)}`),
      `pvc/${long(254)}`,
      'pvc/a.b',
      'pvc/A',
      'pvc/a-',
      'pv/a',
      'constructor/a',
    ),
    'wait-for': lists(
      'job',
      'crd/a.b.c',
      'crd/a.b',
      'crd/a..b.c',
      'job/a.b',
      'job/-a',
      'job/a/b',
      ...types,
      'CustomResourceDefinition.apiextensions.k8s.io/a.b.c',
      'crds/a.b.c',
      'cm/a/key',
      `job/${long(253)}`,
      `job/${long(254)}`,
    ),
    'wait-timeout': [
      '1s',
      '1h30m',
      '0h1s',
      '999999h999999m999999s',
      '1000000s',
      '0s',
      '',
      '5',
      '1.5h',
      '30m1h',
      '-1s',
      '1d',
      '5ms',
    ],
    'start-timeout': ['90s', '1h30m', '0s', '', '5', '1d'],
    ttl: ['remove', 'guard', 'keep', 'off'],
    'argo-hook': ['PreSync', 'Sync', 'PostSync', 'none', 'presync', 'SyncFail'],
    replace: [true, false, 'yes'],
  };

  test.for(Object.keys(SYNTAX))('the CRD and the annotation accept the same values of %s', async (key) => {
    const { field, parse } = SYNTAX[key];
    for (const value of samples[key]) {
      const stored = await bed.api
        .create(policy('trial', { [field]: value }), { namespace: 'default', dryRun: true })
        .catch((error) => (error.status === 422 ? undefined : Promise.reject(error)));
      const parses = parse([value].flat().join(', ')) !== undefined;
      expect(stored?.spec.settings[field], JSON.stringify(value)).toEqual(parses ? value : undefined);
    }
  });
});

describe.concurrent('audit mode', () => {
  test('a migration that is a PreSync hook is counted as one that on-change would skip, and can be rerun', async () => {
    const ns = await bed.namespace({ mode: 'audit', pods: 'run' });
    const presync = job({ generateName: 'migrate-', annotations: { 'argocd.argoproj.io/hook': 'PreSync' } });
    const witness = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' } };
    const app = await bed.argo.app(ns, { files: { 'all.yaml': [witness, presync] } });
    for (let sync = 1; sync <= 2; sync++) {
      await app.startSync();
      await recorded(ns, 'Running');
      await eventually(async () => (await ns.podCount()) === sync);
      await ns.finishPods();
      expect((await app.syncResult()).phase).toBe('Succeeded');
      await recorded(ns, 'Complete');
    }
    const { items } = JSON.parse(succeeded(await bed.cli(['report', '-n', ns.name, '-o', 'json'])));
    expect(items).toMatchObject([{ ran: 2, wouldSkip: 0, series: [{ name: 'migrate-', couldSkip: 1 }] }]);

    ns.setPods('succeed');
    succeeded(await bed.cli(['rerun', 'migrate', '-n', ns.name]));
    expect(await ns.podCount()).toBe(3);
  });

  const writesByJobgate = (ns) =>
    writesIn(ns).filter(({ user }) => user.username.endsWith(`${JOBGATE_NAMESPACE}:jobgate`));
  const nextSecond = ({ metadata }) => eventually(() => Date.now() > Date.parse(metadata.creationTimestamp) + 2000);

  test('a duplicate runs unchanged, and every channel says that it would be rejected', async () => {
    const ns = await bed.namespace({ mode: 'audit' });
    const options = { labels: { team: 'data' }, podLabels: { app: 'shop' }, spec: { ttlSecondsAfterFinished: 3600 } };
    const first = await runSlowly(ns, options);
    expect(warningsOf(first)).toEqual(['jobgate: audit: would remove ttlSecondsAfterFinished']);
    await hasEvent(ns, 'migrate', 'WouldRun', 'audit: would run: no earlier run is on record');
    await expect(ns.createJob(options)).rejects.toMatchObject({ status: 409, warnings: [] });

    const [{ metadata, spec }] = await ns.jobRuns();
    const message =
      `would be rejected: duplicate of the run of Job migrate that completed at ${spec.finishedAt} ` +
      `(JobRun ${metadata.name}). A new value of the annotation jobgate.dev/rerun asks for one more run, and jobgate.dev/on-duplicate: skip completes a duplicate without an error. ` +
      `To run it again: kubectl delete jobrun ${metadata.name} -n ${ns.name}`;
    const second = await runSlowly(ns, { ...options, name: 'again' });
    expect(warningsOf(second)[0]).toBe(`jobgate: audit: ${message}`);
    await hasEvent(ns, 'again', 'WouldReject', `audit: ${message}`);
    expect(creationsIn(ns).find(({ objectRef }) => objectRef.name === 'again').annotations).toMatchObject({
      'trusted-audit.jobgate.dev/verdict': 'reject',
      'trusted-audit.jobgate.dev/message': message,
      'trusted-audit.jobgate.dev/version-hash': spec.versionHash,
      'trusted-audit.jobgate.dev/patch': expect.stringContaining('remove /spec/ttlSecondsAfterFinished'),
    });
    expect(await bed.jobgate.replicas[0].metrics()).toMatch(
      /^jobgate_verdicts_total\{mode="audit",verdict="reject",reason="Duplicate"\} [1-9]/m,
    );
    const columns = 'custom-columns=SERIES:.spec.series,WOULD-STOP:.spec.duplicates.audited';
    expect(succeeded(await ns.kubectl(['get', 'jobruns', '-o', columns]))).toMatch(/^migrate +1$/m);

    for (const stored of await ns.list('Job')) {
      expect([stored.metadata.labels, stored.metadata.annotations]).toEqual([{ team: 'data' }, undefined]);
      expect(stored.spec.ttlSecondsAfterFinished).toBe(3600);
    }
    expect([await ns.podCount(), writesByJobgate(ns)]).toEqual([2, []]);
  });

  test('Jobs that would wait, pass or be refused all run', async () => {
    const ns = await bed.namespace({ mode: 'audit' });
    const cases = [
      ['wait-for', 'job/db-init', 'WouldWait', 'would wait for job/db-init (not found)'],
      ['run', 'never', 'WouldPass', 'would complete without a pod: run is never'],
      [
        'ttl',
        'off',
        'WouldReject',
        'would be refused: jobgate.dev/ttl: "off" is not valid. Use one of remove, guard, keep',
      ],
    ];
    for (const [name, value, reason, message] of cases) {
      const created = await runSlowly(ns, {
        name,
        image: `${name}:1`,
        annotations: { [`jobgate.dev/${name}`]: value },
      });
      expect(warningsOf(created)).toEqual([`jobgate: audit: ${message}`]);
      await hasEvent(ns, name, reason, `audit: ${message}`);
    }
    expect([await ns.podCount(), writesByJobgate(ns)]).toEqual([3, []]);
  });

  test('a TTL is left to Kubernetes, a finished Job is not replaced, and the run is recorded', async () => {
    const ns = await bed.namespace({ mode: 'audit' });
    await ns.createJob({ annotations: { 'jobgate.dev/ttl': 'guard' }, spec: { ttlSecondsAfterFinished: 0 } });
    await ns.gone('migrate');
    await recorded(ns, 'Complete');
    await ns.apply(job({ name: 'kept', image: 'app:2' }));
    await ns.complete('kept');
    expect(await refusal(ns.apply(job({ name: 'kept', image: 'app:3' })))).toContain('field is immutable');
    expect(writesByJobgate(ns)).toEqual([]);
  });

  test('a running Job gets its TTL back in audit mode, and its run is recorded although the Job then goes', async () => {
    const ns = await bed.namespace({ pods: 'run' });
    expect((await ns.createJob({ spec: { ttlSecondsAfterFinished: 0 } })).spec.ttlSecondsAfterFinished).toBeUndefined();
    await eventually(async () => (await ns.podCount()) === 1);
    await ns.setMode('audit');
    await eventually(async () => expect((await ns.get('Job', 'migrate')).spec.ttlSecondsAfterFinished).toBe(0));
    await ns.finishPods('migrate');
    await ns.gone('migrate');
    await recorded(ns, 'Complete');
    const deletions = writesIn(ns).filter(({ verb }) => verb === 'delete');
    expect(deletions.filter(({ user }) => user.username.includes(JOBGATE_NAMESPACE))).toEqual([]);
    expect(await ns.podCount()).toBe(1);
  });

  test('moving to enforce keeps the history', async () => {
    const ns = await bed.namespace({ mode: 'audit' });
    const skippable = { annotations: { 'jobgate.dev/on-duplicate': 'skip' } };
    const first = await runSlowly(ns, skippable);
    await ns.deleteJob('migrate');
    await nextSecond(first);
    await runSlowly(ns, skippable);
    await hasEvent(ns, 'migrate', 'WouldSkip', expect.stringMatching(/^audit: would be skipped: same as the run of/));
    await ns.deleteJob('migrate');

    await ns.setMode('enforce');
    await eventually(async () =>
      Boolean((await ns.createJob(skippable, { dryRun: true })).metadata.labels['jobgate.dev/held']),
    );
    expect(await refusal(ns.createJob())).toContain('rejected: duplicate of the run of Job migrate');
    expect(endOf(await ns.runJob(skippable)).reason).toBe('AlreadyCompleted');
    expect(await ns.podCount()).toBe(2);
  });

  test.for([
    ['moving back to audit', 'audit'],
    ['removing the label', null],
  ])('%s releases every hold', async ([, mode]) => {
    const ns = await bed.namespace();
    const names = ['first', 'second'];
    for (const name of names) {
      await ns.createJob({ name, annotations: { 'jobgate.dev/wait-for': 'job/db-init' } });
      await hasEvent(ns, name, 'Waiting', 'waiting for job/db-init (not found)');
    }
    await ns.setMode(mode);
    for (const name of names) {
      const { metadata } = await ns.complete(name);
      expect(metadata.annotations['jobgate.dev/reason']).toBe('released: the namespace is not in enforce mode');
    }
    expect([await ns.podCount(), await ns.list('Job', { labelSelector: 'jobgate.dev/held' })]).toEqual([2, []]);
  });
});

test('a run forgotten in audit mode stays forgotten across a restart, and on the move to enforce', async () => {
  const ns = await bed.namespace({ mode: 'audit' });
  const { metadata } = await ns.runJob();
  await recorded(ns, 'Complete');
  const book = () => bed.api.get('ConfigMap', `seen-${ns.name}`, { namespace: JOBGATE_NAMESPACE });
  await eventually(async () => metadata.uid in (await book()).data);
  await ns.delete('JobRun', (await ns.jobRuns())[0].metadata.name);

  await bed.jobgate.kill();
  await ns.runJob({ name: 'unseen', image: 'app:2' });
  await start();
  await recorded(ns, 'Complete');
  await ns.setMode('enforce');
  await ns.deleteJob('migrate');
  expect((await ns.jobRuns()).map(({ spec }) => spec.series)).toEqual(['unseen']);
  await ns.runJob();
  expect(await ns.podCount('migrate')).toBe(2);
});

test('a stale cache of policies causes neither a rejection nor a skip', async () => {
  // As for a replica other than the one that the API server tells about a new policy.
  const { webhooks } = await bed.api.get('ValidatingWebhookConfiguration', 'jobgate');
  const path = `/webhooks/${webhooks.findIndex(({ name }) => name === 'policies.jobgate.dev')}`;
  await bed.api.patch('ValidatingWebhookConfiguration', 'jobgate', [{ op: 'remove', path }]);
  await eventually(async () =>
    expect(JSON.stringify((await bed.api.get('ValidatingWebhookConfiguration', 'jobgate')).webhooks)).not.toContain(
      'jobpolicies',
    ),
  );
  const ns = await bed.namespace();
  await runSlowly(ns, {});
  const watches = () => proxy.calls.filter(({ resource, isWatch }) => isWatch && resource === 'jobpolicies').length;
  const before = watches();
  proxy.failWatches(500, 'jobpolicies');
  await eventually(() => watches() > before);
  expect(await refusal(ns.createJob({ name: 'rejected' }))).toContain('rejected: duplicate of');
  proxy.stallWatches('jobpolicies');

  await ns.create(policy('always', { run: 'always' }));
  const created = await Promise.all(
    ['reject', 'skip'].map((name) => ns.createJob({ name, annotations: { 'jobgate.dev/on-duplicate': name } })),
  );
  for (const { metadata } of created) {
    expect(metadata.annotations['jobgate.dev/reason']).toBe('held: to compare it with earlier runs');
    const { annotations } = (await ns.complete(metadata.name)).metadata;
    expect(annotations['jobgate.dev/reason']).toBe('ran: run is always (JobPolicy always)');
  }
  expect(await ns.podCount()).toBe(3);
});
