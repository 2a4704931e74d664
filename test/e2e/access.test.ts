import { randomBytes, randomUUID } from 'node:crypto';
import { request } from 'node:https';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { eventually, job, JOBGATE_NAMESPACE } from './testbed/index.js';
import { expectRejected, imagesRun, migration, nothingStuck } from './testbed/migrations.js';
import { useProxiedTestbed } from './testbed/use-fault-proxy.js';

const { bed, proxy } = useProxiedTestbed({ values: { failurePolicy: 'Fail' }, args: ['--log-level=debug'] });

const PUBLIC = ['/mutate', '/validate', '/audit'];
const ROUTES = [...PUBLIC, ...['', ...PUBLIC].map((route) => `/trusted/${'0'.repeat(64)}${route}`), '/trusted/'];
const JOB_RIGHTS = [{ apiGroups: ['batch'], resources: ['jobs'], verbs: ['create', 'get', 'patch', 'delete'] }];
const HASH = 'jobgate.dev/version-hash';

const callsIn = (ns) => proxy.calls.filter(({ namespace }) => namespace === ns.name);
const entries = async () => (await bed.api.get('MutatingWebhookConfiguration', 'jobgate')).webhooks;
const trustedEntry = async () => (await entries()).find(({ name }) => name === 'trusted.jobgate.dev');
const trustedRoute = async () => new URL((await trustedEntry()).clientConfig.url).pathname;
const allLogs = () => bed.jobgate.replicas.map((replica) => replica.output()).join('');
const marksOf = ({ metadata: { labels, annotations } }) =>
  Object.fromEntries(Object.entries({ ...labels, ...annotations }).filter(([key]) => key.startsWith('jobgate.dev/')));

/** Posts a review to a replica of the testbed, with no API server behind it. */
async function post(route, ns, fields) {
  const ca = Buffer.from((await entries())[0].clientConfig.caBundle, 'base64');
  const review = {
    uid: randomUUID(),
    kind: { group: 'batch', version: 'v1', kind: 'Job' },
    namespace: ns.name,
    userInfo: { username: 'admin', groups: ['system:masters'] },
    ...fields,
  };
  const target = { host: '127.0.0.1', port: bed.jobgate.replicas[0].port, path: route, method: 'POST', ca };
  const response = await new Promise((resolve, reject) =>
    request({ ...target, headers: { 'content-type': 'application/json' } }, resolve)
      .on('error', reject)
      .end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request: review })),
  );
  return { status: response.statusCode, ...(await json(response)) };
}

function withImage(stored, image) {
  const changed = structuredClone(stored);
  changed.spec.template.spec.containers[0].image = image;
  return changed;
}

test.concurrent('reviews posted to the port change no Job and no run', async () => {
  const ns = await bed.namespace();
  await ns.runJob({ name: 'plain', image: 'plain:1' });
  await ns.create(job({ name: 'released', image: 'released:1' }), { fieldManager: 'helm' });
  await ns.complete('released');
  await nothingStuck(ns);
  ns.setPods('run');
  await ns.createJob({ name: 'running', image: 'running:1' });
  const jobs = await eventually(async () => {
    const found = await ns.list('Job');
    return found.every((each) => marksOf(each)['jobgate.dev/record']) && (await ns.podCount()) === 3 && found;
  });
  const runs = await eventually(async () => {
    const found = await ns.jobRuns();
    expect(found.map(({ spec }) => spec.outcome)).toEqual(['Complete', 'Complete', 'Running']);
    return found;
  });
  expect(runs[1].spec.forgetWith.name).toBe('released');

  const [plain, released, running] = jobs;
  const finished = { ...running, status: plain.status };
  const invented = { ...job({ name: 'invented' }), status: plain.status };
  invented.metadata.uid = randomUUID();
  const reviews = [
    { operation: 'CREATE', object: job({ name: 'duplicate', image: 'plain:1' }) },
    { operation: 'CREATE', object: invented },
    { operation: 'UPDATE', oldObject: plain, object: withImage(plain, 'plain:2') },
    { operation: 'UPDATE', oldObject: running, object: finished },
    ...[released, finished, invented].map((oldObject) => ({ operation: 'DELETE', oldObject })),
  ];
  for (const route of ROUTES) {
    for (const username of ['admin', `system:serviceaccount:${JOBGATE_NAMESPACE}:jobgate`]) {
      const userInfo = { username, groups: ['system:masters'] };
      const answers = await Promise.all(reviews.map((review) => post(route, ns, { ...review, userInfo })));
      expect(answers.map(({ status }) => status)).toEqual(reviews.map(() => (route.includes('trusted') ? 404 : 200)));
    }
  }

  const essence = ({ metadata: { uid, labels, annotations }, spec }) => ({ uid, labels, annotations, spec });
  expect((await ns.list('Job')).map(essence)).toEqual(jobs.map(essence));
  expect(await ns.jobRuns()).toEqual(runs);
  expect(await ns.podCount()).toBe(3);
});

test.concurrent('a stranger gets the same answers on every path whatever has run, and has nothing read', async () => {
  const [used, empty] = await Promise.all([bed.namespace(), bed.namespace()]);
  await used.create({ kind: 'Secret', metadata: { name: 'db' }, stringData: { password: 'x' } });
  const container = { env: [{ name: 'PIN', value: '1234' }], envFrom: [{ secretRef: { name: 'db' } }] };
  const done = await used.runJob({ name: 'database', container, spec: { ttlSecondsAfterFinished: 3600 } });
  await nothingStuck(used);
  await expectRejected(used, { name: 'guess', container });
  const settings = { run: 'never', ttl: 'keep' };
  await used.create({ kind: 'JobPolicy', metadata: { name: 'all' }, spec: { selector: { names: ['*'] }, settings } });
  const seen = await eventually(async () => {
    const before = callsIn(used).length;
    await used.createJob({ name: 'probe' }, { dryRun: true });
    await used.createJob({ name: 'probe' }, { dryRun: true });
    // While a policy is on its way, admission reads the policies afresh.
    return callsIn(used).length === before && before;
  });

  const withTtl = { ...done, spec: { ...done.spec, ttlSecondsAfterFinished: 5 } };
  const waitFor = { 'jobgate.dev/wait-for': 'job/database' };
  const pod = { metadata: { labels: { 'jobgate.dev/wait': 'true' }, annotations: waitFor }, spec: {} };
  const reviews = [
    { operation: 'CREATE', object: job({ name: 'guess', container }) },
    { operation: 'CREATE', object: job({ name: 'database-2', annotations: waitFor }) },
    { operation: 'CREATE', object: done },
    { operation: 'UPDATE', oldObject: done, object: withTtl },
    { operation: 'DELETE', oldObject: { ...done, status: {} } },
    { operation: 'CREATE', kind: { version: 'v1', kind: 'Pod' }, object: pod },
    { operation: 'CREATE', kind: { group: 'jobgate.dev', version: 'v1', kind: 'JobPolicy' }, object: {} },
  ];
  const answersIn = (ns) =>
    Promise.all(ROUTES.flatMap((route) => reviews.map((review) => post(route, ns, { ...review, uid: 'same' }))));
  const answers = await answersIn(used);

  expect(answers).toEqual(await answersIn(empty));
  expect(callsIn(used).slice(seen)).toEqual([]);
  expect(JSON.stringify(answers)).not.toMatch(/duplicate|Secret|PIN/);
  expect(await used.podCount()).toBe(1);
});

test.concurrent('a namespace that has not opted in is not changed, and a review cannot have it read', async () => {
  const ns = await bed.namespace({ mode: null });
  const done = await ns.runJob({ name: 'database', spec: { ttlSecondsAfterFinished: 3600 } });
  expect(marksOf(done)).toEqual({});
  expect(done.spec.ttlSecondsAfterFinished).toBe(3600);

  const trusted = await trustedRoute();
  const asking = (name) => ({ operation: 'CREATE', object: job(migration('app:1', { 'jobgate.dev/wait-for': name })) });
  const [present, absent] = await Promise.all(
    ['job/database', 'job/none'].map((name) => post(`${trusted}/audit`, ns, asking(name))),
  );
  expect(present.response.auditAnnotations).toEqual(absent.response.auditAnnotations);
  await post(`${trusted}/validate`, ns, { operation: 'DELETE', oldObject: done });

  await ns.runJob({ name: 'again' });
  expect(await ns.podCount()).toBe(2);
  expect(await ns.jobRuns()).toEqual([]);
  expect(await ns.get('Job', 'database')).toEqual(done);
  expect(callsIn(ns).filter(({ isWrite }) => isWrite)).toEqual([]);
});

/** Has jobgate replace a finished Job on the word of a review alone. */
async function forgeReplacement(ns) {
  await ns.runJob({ image: 'app:1' });
  await nothingStuck(ns);
  const oldObject = await ns.get('Job', 'migrate');
  const review = { operation: 'UPDATE', oldObject, object: withImage(oldObject, 'forged:1') };
  await post(await trustedRoute(), ns, { ...review, options: { fieldManager: 'kubectl-set' } });
  const forged = await ns.get('Job', 'migrate');
  expect(forged.spec).toMatchObject({ parallelism: 0, template: { spec: { containers: [{ image: 'forged:1' }] } } });
  return forged;
}

test.concurrent("a review that is forged with the path's token starts no pod, and leaves nothing held", async () => {
  const ns = await bed.namespace();
  const { as } = await ns.user('passer-by', JOB_RIGHTS);
  const forged = await forgeReplacement(ns);
  for (const route of ['/mutate', await trustedRoute()])
    await post(route, ns, {
      operation: 'UPDATE',
      oldObject: forged,
      object: forged,
      options: { fieldManager: 'kubectl-set' },
    });
  // Neither another user's write is the caller's, nor one by another client of the same user.
  await ns.patch('Job', 'migrate', { metadata: { labels: { a: 'b' } } }, { as, fieldManager: 'kubectl-set' });
  await ns.patch('Job', 'migrate', { metadata: { labels: { c: 'd' } } }, { fieldManager: 'kubectl-label' });

  await eventually(async () => !(await ns.find('Job', 'migrate')), { timeoutMs: 60_000 });
  await eventually(async () => (await ns.events()).some(({ reason }) => reason === 'Unconfirmed'));
  expect(await imagesRun(ns)).toEqual(['app:1']);
  await ns.runJob({ image: 'app:2' });
});

test.concurrent('nor does it start one when its namespace leaves enforce', async () => {
  const ns = await bed.namespace();
  await forgeReplacement(ns);
  await ns.setMode(null);
  await eventually(async () => !('jobgate.dev/held' in marksOf(await ns.get('Job', 'migrate'))));
  expect((await ns.get('Job', 'migrate')).spec.parallelism).toBe(0);
  expect(await imagesRun(ns)).toEqual(['app:1']);
});

test.concurrent('an admission policy sees the user who replaces a Job, and can stop its pod', async () => {
  const ns = await bed.namespace();
  const { as } = await ns.user('sender', JOB_RIGHTS);
  const metadata = { name: ns.name };
  const rule = { apiGroups: ['batch'], apiVersions: ['v1'], resources: ['jobs'], operations: ['CREATE', 'UPDATE'] };
  const expression = `request.userInfo.username != '${as}' || object.spec.template.spec.containers[0].image != 'root:1'`;
  const spec = { matchConstraints: { resourceRules: [rule] }, validations: [{ expression, message: 'not for you' }] };
  await bed.api.create({ kind: 'ValidatingAdmissionPolicy', metadata, spec });
  const binding = { policyName: ns.name, validationActions: ['Deny'] };
  await bed.api.create({ kind: 'ValidatingAdmissionPolicyBinding', metadata, spec: binding });
  await eventually(() =>
    expect(ns.createJob({ image: 'root:1' }, { as, dryRun: true })).rejects.toThrow('not for you'),
  );
  const setImage = (value) =>
    ns.patch('Job', 'migrate', [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value }], { as });

  await ns.runJob({ image: 'app:1' });
  await setImage('app:2');
  await nothingStuck(ns);
  await expect(setImage('root:1')).rejects.toThrow('not for you');
  await eventually(async () => !(await ns.find('Job', 'migrate')), { timeoutMs: 60_000 });
  expect(await imagesRun(ns)).toEqual(['app:1', 'app:2']);
});

test.concurrent('a Job of over 1 MiB is refused, with a remedy that works', async () => {
  const ns = await bed.namespace();
  const container = { args: ['x'.repeat(2 ** 20)] };
  await expect(ns.createJob({ container })).rejects.toThrow(/larger than 1 MiB.*jobgate.dev\/ignore/);
  await ns.createJob({ container, labels: { 'jobgate.dev/ignore': 'true' } }, { dryRun: true });
});

test.concurrent("a sender can neither forge nor edit jobgate's marks", async () => {
  const ns = await bed.namespace();
  const { as } = await ns.user('sender', JOB_RIGHTS);
  await ns.runJob({ name: 'first', image: 'app:1' });
  await nothingStuck(ns);
  const original = await eventually(async () => {
    const found = await ns.get('Job', 'first');
    return 'jobgate.dev/record' in marksOf(found) && found;
  });
  const forged = {
    labels: { [HASH]: 'f'.repeat(40), 'jobgate.dev/held': 'true', 'jobgate.dev/ttl-guard': 'true' },
    annotations: {
      'jobgate.dev/stamp': JSON.stringify({ v: 1, row: 1, sender: 'other', labels: [], annotations: [] }),
      'jobgate.dev/record': `${original.metadata.uid}/elsewhere`,
      'jobgate.dev/reason': 'forged',
      'jobgate.dev/held-parallelism': '7',
    },
  };

  const dryRun = (options) => ns.createJob({ name: 'second', ...options }, { as, dryRun: true });
  await eventually(() => expect(dryRun({ image: 'app:1', ...forged })).rejects.toThrow('rejected: duplicate'));
  expect(marksOf(await dryRun({ image: 'app:2', ...forged }))).toEqual(marksOf(await dryRun({ image: 'app:2' })));

  const nulls = (map) => Object.fromEntries(Object.keys(map).map((key) => [key, null]));
  for (const metadata of [forged, { labels: nulls(forged.labels), annotations: nulls(forged.annotations) }])
    expect(marksOf(await ns.patch('Job', 'first', { metadata }, { as }))).toEqual(marksOf(original));
});

test.concurrent('a user who may send Jobs cannot write a JobRun, nor read the token or the keys', async () => {
  const ns = await bed.namespace();
  const { as } = await ns.user('sender', JOB_RIGHTS);
  await ns.create({
    kind: 'RoleBinding',
    metadata: { name: 'admin' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'admin' },
    subjects: [{ kind: 'ServiceAccount', name: 'sender', namespace: ns.name }],
  });
  await ns.createJob({}, { as });
  const run = await eventually(async () => (await ns.list('JobRun', { as }))[0] ?? false);

  for (const attempt of [
    () => ns.create({ ...run, metadata: { name: 'forged' } }, { as }),
    () => ns.update(run, { as }),
    () => ns.patch('JobRun', run.metadata.name, { spec: { outcome: 'Complete' } }, { as }),
    () => bed.api.get('MutatingWebhookConfiguration', 'jobgate', { as }),
    () => bed.api.get('Secret', 'jobgate-keys', { as, namespace: JOBGATE_NAMESPACE }),
  ])
    await expect(attempt()).rejects.toMatchObject({ status: 403 });
});

test.concurrent('a user who may only patch Jobs cannot have one replaced', async () => {
  const ns = await bed.namespace();
  const { as } = await ns.user('patcher', [{ apiGroups: ['batch'], resources: ['jobs'], verbs: ['patch'] }]);
  const { uid } = (await ns.runJob({ image: 'app:1' })).metadata;
  const patch = [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'app:2' }];
  await expect(ns.patch('Job', 'migrate', patch, { as })).rejects.toMatchObject({
    status: 422,
    warnings: [expect.stringContaining('may not both create and delete Jobs')],
  });
  expect((await ns.get('Job', 'migrate')).metadata.uid).toBe(uid);
  expect(await imagesRun(ns)).toEqual(['app:1']);
});

test.concurrent('odd ConfigMap names do not become other paths', async () => {
  const ns = await bed.namespace();
  await ns.create({ kind: 'Secret', metadata: { name: 'db' }, stringData: { password: 'x' } });
  const names = ['../secrets/db', '..', '.', '%2e%2e%2fsecrets%2fdb', '..\\secrets\\db', 'a?watch=true', 'a#b'];
  const volumes = names.map((name, index) => ({ name: `v${index}`, configMap: { name, optional: true } }));
  await ns.runJob({ ...migration('app:1'), pod: { volumes } });
  await nothingStuck(ns);

  const [{ spec }] = await ns.jobRuns();
  expect(spec.context.inputs.map(({ name, state }) => [name, state])).toEqual(names.map((name) => [name, 'Absent']));
  const paths = callsIn(ns).map(({ path }) => path.split(`${ns.name}/`)[1]);
  expect([...new Set(paths.filter((path) => /configmaps|secrets/.test(path)))].sort()).toEqual([
    'configmaps/..%5Csecrets%5Cdb',
    'configmaps/a%23b',
    'configmaps/a%3Fwatch%3Dtrue',
  ]);
});

test.concurrent('no Secret or environment value is stored, logged or told', async () => {
  const ns = await bed.namespace();
  const values = Array.from({ length: 4 }, () => randomUUID());
  const setPassword = (password) => ns.apply({ kind: 'Secret', metadata: { name: 'db' }, stringData: { password } });
  const manifest = (value) =>
    job({
      ...migration('app:1'),
      container: { env: [{ name: 'TOKEN', value }], envFrom: [{ secretRef: { name: 'db' } }] },
    });
  const told = [];
  async function send(value) {
    await ns.apply(manifest(value));
    await nothingStuck(ns);
    const done = await ns.complete('migrate');
    told.push(marksOf(done), done.status);
    return marksOf(done)['jobgate.dev/reason'];
  }

  await setPassword(values[0]);
  await send(values[1]);
  await ns.deleteJob('migrate');
  await setPassword(values[2]);
  expect(await send(values[1])).toMatch(/^ran again: .*Secret/);
  expect(await send(values[3])).toMatch(/^ran: new version: .*TOKEN/);
  await eventually(async () => (await ns.events()).some(({ reason }) => reason === 'Replaced'));

  const metrics = await Promise.all(bed.jobgate.replicas.map((replica) => replica.metrics()));
  const everything = JSON.stringify([told, await ns.jobRuns(), await ns.events(), metrics, allLogs()]);
  for (const value of values) {
    expect(everything).not.toContain(value);
    expect(everything).not.toContain(Buffer.from(value).toString('base64'));
  }
});

test.concurrent('equal values have different digests in other keys, objects, kinds and namespaces', async () => {
  async function digestsOfOneNamespace() {
    const ns = await bed.namespace();
    const data = { a: 'c2FtZQ==', b: 'c2FtZQ==' };
    const objects = ['Secret', 'ConfigMap'].flatMap((kind) => ['one', 'two'].map((name) => ({ kind, name })));
    for (const { kind, name } of objects) await ns.create({ kind, metadata: { name }, data });
    const envFrom = objects.map(({ kind, name }) => ({ [kind === 'Secret' ? 'secretRef' : 'configMapRef']: { name } }));
    await ns.runJob({ ...migration('app:1'), container: { envFrom } });
    return (await ns.jobRuns())[0].spec.context.inputs.flatMap(({ digests }) => Object.values(digests));
  }
  const digests = await Promise.all([digestsOfOneNamespace(), digestsOfOneNamespace()]);
  expect(new Set(digests.flat()).size).toBe(16);
});

test('the token is rotated, and no review is lost although a replica learns of it late', async () => {
  const ns = await bed.namespace();
  const first = await trustedRoute();
  const due = { data: { 'webhook-token-rotated-at': btoa('2020-01-01T00:00:00Z') } };
  // After the rotation, only one read of the Secret succeeds.
  let hasRotated = false;
  let readsLeft = 1;
  const lift = proxy.inject(({ method, resource, namespace, isWatch }) => {
    if (resource !== 'secrets' || namespace !== JOBGATE_NAMESPACE || isWatch) return undefined;
    if (method === 'PUT') return hasRotated ? 409 : void (hasRotated = true);
    return hasRotated && readsLeft-- <= 0 ? 500 : undefined;
  });
  let isRotating = true;
  const traffic = Promise.all(
    [1, 2, 3].map(async () => {
      // Under failurePolicy Fail, a Job that no trusted entry has seen is refused.
      while (isRotating) expect(marksOf(await ns.createJob({}, { dryRun: true }))).toHaveProperty([HASH]);
    }),
  );
  await bed.api.patch('Secret', 'jobgate-keys', due, { namespace: JOBGATE_NAMESPACE });
  await eventually(() => hasRotated && readsLeft < -5);
  lift();
  await expect.poll(trustedRoute).not.toBe(first);
  isRotating = false;
  await traffic;

  // One more rotation ends the grace of the first token.
  await bed.api.patch('Secret', 'jobgate-keys', due, { namespace: JOBGATE_NAMESPACE });
  await expect.poll(async () => (await post(first, ns, { operation: 'CONNECT' })).status).toBe(404);
  const { data } = await bed.api.get('Secret', 'jobgate-keys', { namespace: JOBGATE_NAMESPACE });
  await expect.poll(trustedRoute).toBe(`/trusted/${Buffer.from(data['webhook-token'], 'base64').toString('hex')}`);
});

test('a new token in the Secret takes the place of the old one', async () => {
  const ns = await bed.namespace();
  const statusAt = async (path) => (await post(path, ns, { operation: 'CONNECT' })).status;
  const old = await trustedRoute();
  expect(await statusAt(old)).toBe(200);

  const token = randomBytes(32);
  const data = { 'webhook-token': token.toString('base64') };
  await bed.api.patch('Secret', 'jobgate-keys', { data }, { namespace: JOBGATE_NAMESPACE });
  const fresh = `/trusted/${token.toString('hex')}`;
  await expect
    .poll(async () => [await trustedRoute(), await statusAt(old), await statusAt(fresh)])
    .toEqual([fresh, 404, 200]);
});

test('the token is in no log, metric or error, even when the trusted entry cannot be called', async () => {
  const token = (await trustedEntry()).clientConfig.url.split('/').at(-1);
  expect(token).toMatch(/^[0-9a-f]{64}$/);
  const ns = await bed.namespace();
  await ns.runJob({ image: 'app:1' });
  const patch = [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'app:2' }];
  const failure = () =>
    ns.patch('Job', 'migrate', patch).catch(({ message, warnings }) => [message, ...warnings].join());

  const lift = proxy.inject(({ namespace, resource }) =>
    namespace === ns.name && resource === 'jobs' ? 500 : undefined,
  );
  // The API server may still be calling the path of the test before.
  const internal = await eventually(async () => {
    const message = await failure();
    expect(bed.jobgate.logs()).toContainEqual(expect.objectContaining({ route: 'trusted', cause: 'injected 500' }));
    return message;
  });
  lift();
  expect(internal).toContain('field is immutable');
  const malformed = await post(`/trusted/${token}`, ns, { operation: 'UNKNOWN' });
  expect(malformed.status).toBe(400);
  const metrics = await Promise.all(bed.jobgate.replicas.map((replica) => replica.metrics()));
  await bed.jobgate.kill();
  const down = await failure();
  expect(down).toContain('failed calling webhook "update.jobgate.dev"');
  const refused = await ns.createJob({ name: 'new' }).catch(({ message }) => message);
  expect(refused).toContain('failed calling webhook "mutate.jobgate.dev"');

  expect(JSON.stringify([internal, malformed, down, refused, metrics, allLogs(), await ns.events()])).not.toContain(
    token,
  );
});
