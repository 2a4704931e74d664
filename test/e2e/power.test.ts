/** What someone gains who holds the token of jobgate's ServiceAccount, and how its rights follow the label. */
import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import { createClient } from './testbed/client.js';
import { eventually, job, JOBGATE_NAMESPACE } from './testbed/index.js';
import { NAMESPACE_GRANT } from './testbed/jobgate.js';
import { migration, nothingStuck } from './testbed/migrations.js';
import { useProxiedTestbed } from './testbed/use-fault-proxy.js';

const { bed, proxy } = useProxiedTestbed({ env: { NODE_OPTIONS: '--max-old-space-size=192' } });

const ROLE = 'jobgate-namespace';
const CONFIGURATIONS = ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration'];
const WITH_SECRET = { ...migration('app:1'), container: { envFrom: [{ secretRef: { name: 'db' } }] } };

let thief;
beforeAll(async () => {
  const token = await bed.cluster.serviceAccountToken(JOBGATE_NAMESPACE, 'jobgate');
  const agent = new Agent({ keepAlive: true, ca: readFileSync(bed.cluster.certFile) });
  thief = createClient({ url: bed.cluster.url, token, agent });
});

const outcome = (call) => call.then(() => 'allowed').catch(({ status, message }) => `${status} ${message}`);
const readsSecrets = async (namespace) => (await outcome(thief.list('Secret', { namespace }))) === 'allowed';
const rulesOf = async (name) => (await bed.api.get('ClusterRole', name)).rules;
const grantsIn = (rules) =>
  rules.flatMap(({ apiGroups: [group], resources, verbs, resourceNames: [name] = [] }) =>
    resources.flatMap((resource) => verbs.map((verb) => ({ group, resource, verb, name }))),
  );
async function rbacFaults(...args) {
  const { items } = JSON.parse((await bed.cli(['doctor', '-o', 'json', ...args])).stdout);
  return items.filter(({ check, status }) => check === 'rbac' && status !== 'ok');
}

describe.concurrent("jobgate's token", () => {
  test('in a namespace that has not opted in, each verb that the chart grants reads little and changes nothing', async () => {
    const ns = await bed.namespace({ mode: null });
    await ns.create({ kind: 'Secret', metadata: { name: 'own' }, stringData: { password: 'hidden' } });
    await ns.create({ kind: 'ConfigMap', metadata: { name: 'own' }, data: { password: 'hidden' } });
    await ns.runJob({ name: 'own' });
    await ns.createJob({ name: 'idle', spec: { parallelism: 0 } });
    await eventually(async () => (await ns.get('Job', 'idle')).status.startTime !== undefined);
    const [pod] = await ns.list('Pod');
    const state = () =>
      Promise.all(['Job', 'Secret', 'ConfigMap', 'RoleBinding', 'JobRun'].map((kind) => ns.list(kind)));
    const before = await state();

    const changed = { metadata: { labels: { stolen: 'true' } } };
    const targets = { jobs: 'idle', 'jobs/status': 'idle', pods: pod.metadata.name };
    const patches = { jobs: { spec: { parallelism: 1 } }, 'jobs/status': { status: { succeeded: 1 } } };
    const bodies = {
      jobs: job({ name: 'stolen' }),
      rolebindings: { metadata: { name: ROLE }, ...NAMESPACE_GRANT },
      events: { metadata: { name: 'stolen' }, involvedObject: { namespace: ns.name } },
    };
    async function attempt({ group, resource, verb, name = targets[resource] ?? 'own' }) {
      const [plural, subresource] = resource.split('/');
      const all = `${group ? `/apis/${group}` : '/api'}/v1/namespaces/${ns.name}/${plural}`;
      const one = [all, name, subresource].filter(Boolean).join('/');
      const body = bodies[resource] ?? { metadata: { name } };
      const calls = {
        get: () => thief.request('GET', one),
        list: () => thief.request('GET', all),
        watch: () =>
          thief.request(
            'GET',
            `${all}?watch=true&timeoutSeconds=1&resourceVersion=${before[0][0].metadata.resourceVersion}&labelSelector=none`,
          ),
        create: () => thief.request('POST', all, body),
        update: () => thief.request('PUT', one, body),
        patch: () => thief.request('PATCH', one, patches[resource] ?? changed, {}, 'merge-patch+json'),
        delete: () => thief.request('DELETE', one),
      };
      // An empty watch is no JSON, but it was not refused.
      const isRefused = (await outcome(calls[verb]())).startsWith('403');
      return isRefused ? [] : `${verb} ${resource}`;
    }
    const CLUSTER_SCOPED =
      /^(namespaces|customresource|storage|cluster|.*webhookconfigurations|.*policybindings|subjectaccess)/;
    const own = await bed.api.get('Role', 'jobgate', { namespace: JOBGATE_NAMESPACE });
    const grants = grantsIn([...(await rulesOf('jobgate')), ...(await rulesOf(ROLE)), ...own.rules]);
    const passed = await Promise.all(grants.filter(({ resource }) => !CLUSTER_SCOPED.test(resource)).map(attempt));

    // The table at the top of docs/security.md.
    expect([...new Set(passed.flat())].sort()).toEqual(
      [
        ...['get', 'list', 'watch'].flatMap((verb) => [`${verb} jobs`, `${verb} pods`]),
        ...['jobruns', 'jobpolicies', 'rolloutrecords', 'resourcequotas'].flatMap((kind) => [
          `list ${kind}`,
          `watch ${kind}`,
        ]),
        ...['get applications', 'get kustomizations', 'create events'],
        // Its own binding is not there, nor a JobRun or a RolloutRecord.
        ...['get rolloutrecords', 'delete rolloutrecords'],
        ...['get rolebindings', 'delete rolebindings', 'get jobruns', 'update jobruns'],
      ].sort(),
    );
    expect(await state()).toEqual(before);
    expect((await ns.list('Pod')).map(({ metadata }) => metadata.labels)).toEqual([pod.metadata.labels]);
    expect(await ns.podCount()).toBe(1);
  });

  test.for([undefined, 'kube-system', JOBGATE_NAMESPACE])('cannot list the Secrets of namespace %s', async (name) => {
    expect(await readsSecrets(name)).toBe(false);
  });

  test('cannot label a namespace, nor bind its role in one that is always left alone', async () => {
    const label = { metadata: { labels: { 'jobgate.dev/mode': 'audit' } } };
    expect(await outcome(thief.patch('Namespace', 'default', label))).toMatch(/^403/);
    for (const namespace of ['kube-system', JOBGATE_NAMESPACE]) {
      await bed.api.patch('Namespace', namespace, label);
      const binding = { kind: 'RoleBinding', metadata: { name: ROLE, namespace }, ...NAMESPACE_GRANT };
      expect(await outcome(thief.create(binding))).toContain('only in namespaces labelled');
      await bed.api.patch('Namespace', namespace, { metadata: { labels: { 'jobgate.dev/mode': null } } });
    }
  });

  test('cannot give a right to anyone else, nor one that outlasts the label', async () => {
    const ns = await bed.namespace();
    await eventually(() => readsSecrets(ns.name));
    for (const change of [
      { metadata: { name: 'second' } },
      { metadata: { name: ROLE, finalizers: ['example.test/stay'] } },
      { subjects: [...NAMESPACE_GRANT.subjects, { kind: 'User', name: 'thief' }] },
      { subjects: [{ kind: 'ServiceAccount', name: 'jobgate', namespace: ns.name }] },
      { roleRef: { ...NAMESPACE_GRANT.roleRef, name: 'jobgate' } },
    ]) {
      const binding = { kind: 'RoleBinding', metadata: { name: ROLE }, ...NAMESPACE_GRANT, ...change };
      expect(await outcome(thief.create(binding, { namespace: ns.name }))).toContain('may bind only the ClusterRole');
    }
  });

  test.for(CONFIGURATIONS)('cannot widen, redirect or add to its %s', async (kind) => {
    const { webhooks } = await bed.api.get(kind, 'jobgate');
    const attempt = (patch) => outcome(thief.patch(kind, 'jobgate', patch, { dryRun: true }));
    for (const [index, entry] of webhooks.entries()) {
      const set = (path, value) => [{ op: 'add', path: `/webhooks/${index}/${path}`, value }];
      const { url, caBundle } = entry.clientConfig;
      expect(await attempt(set('clientConfig/caBundle', btoa(atob(caBundle).repeat(2))))).toBe('allowed');
      for (const patch of [
        set('rules/0/resources', ['*']),
        set('rules/0/operations', ['*']),
        set('namespaceSelector', {}),
        set('objectSelector', { matchLabels: { other: 'true' } }),
        ...(entry.objectSelector.matchExpressions || entry.objectSelector.matchLabels
          ? [set('objectSelector', {})]
          : []),
        set('matchConditions', [{ name: 'always', expression: 'true' }]),
        set('failurePolicy', 'Fail'),
        set('timeoutSeconds', 30),
        set('clientConfig/url', url.replace('127.0.0.1', '127.0.0.2')),
        set('clientConfig', { caBundle, service: { name: 'jobgate', namespace: 'default' } }),
        set('name', 'other.jobgate.dev'),
        [{ op: 'add', path: '/webhooks/-', value: { ...entry, name: 'trusted-more.jobgate.dev' } }],
        ...(entry.name.startsWith('trusted') ? [] : [[{ op: 'remove', path: `/webhooks/${index}` }]]),
      ])
        expect(await attempt(patch), `${entry.name} ${JSON.stringify(patch)}`).toMatch(/^403 .*'jobgate-webhooks'/);
    }
    expect(await attempt({ metadata: { finalizers: ['example.test/stay'] } })).toContain('may not change the metadata');
  });
});

describe.concurrent('a tenant', () => {
  test('cannot take a replica down with a small record that unpacks to five million objects', async () => {
    const ns = await bed.namespace();
    const release = gzipSync(`{"name":"shop","hooks":[${'{},'.repeat(5_000_000)}{}]}`).toString('base64');
    const labels = { owner: 'helm', name: 'shop', status: 'pending-upgrade', version: '2' };
    await ns.create({ kind: 'ConfigMap', metadata: { name: 'sh.helm.release.v1.shop.v2', labels }, data: { release } });
    const hook = job({ image: 'app:1.0.0', annotations: { 'helm.sh/hook': 'post-upgrade' } });
    for (const round of [1, 2]) {
      await ns.create(hook, { fieldManager: 'helm' });
      await nothingStuck(ns);
      await ns.deleteJob('migrate');
      expect(await ns.podCount()).toBe(round);
    }
    // Parsing it would have ended the replica, whose heap is capped as the chart caps it.
    expect(proxy.calls.some(({ path }) => path.endsWith(`${ns.name}/configmaps/sh.helm.release.v1.shop.v2`))).toBe(
      true,
    );
    expect(bed.jobgate.replicas.map((replica) => replica.isRunning())).toEqual([true, true]);
  });

  test("learns nothing of another namespace's Flux Kustomization by naming it on a Job", async () => {
    const [group, kind] = ['kustomize.toolkit.fluxcd.io', 'Kustomization'];
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const versions = [{ name: 'v1', served: true, storage: true, schema }];
    await bed.api.create({
      kind: 'CustomResourceDefinition',
      metadata: { name: `kustomizations.${group}` },
      spec: { group, scope: 'Namespaced', names: { kind, plural: 'kustomizations' }, versions },
    });
    const [flux, target, tenant] = await Promise.all([bed.namespace({ mode: null }), bed.namespace(), bed.namespace()]);
    const state = { spec: { targetNamespace: target.name }, status: { lastAttemptedRevision: 'main@sha1:1' } };
    await eventually(() => flux.create({ apiVersion: `${group}/v1`, kind, metadata: { name: 'shop' }, ...state }));

    const labels = { [`${group}/name`]: 'shop', [`${group}/namespace`]: flux.name };
    const annotations = { 'jobgate.dev/run': 'on-deploy', 'jobgate.dev/series': 'migrate' };
    async function recordIn(ns) {
      await ns.create(job({ labels, annotations }), { fieldManager: 'kustomize-controller' });
      await nothingStuck(ns);
      return JSON.stringify(await eventually(async () => (await ns.jobRuns())[0] ?? false));
    }
    expect(await recordIn(target)).toContain('revision:');
    expect(await recordIn(tenant)).not.toContain('revision:');
  });
});

describe('rights follow the label', () => {
  test('they come with it, are restored, and go with it', async () => {
    const ns = await bed.namespace({ mode: null });
    await ns.setMode('audit');
    await expect.poll(() => readsSecrets(ns.name)).toBe(true);
    await ns.patch('RoleBinding', ROLE, { subjects: [{ kind: 'User', name: 'other' }] });
    await expect.poll(async () => (await ns.find('RoleBinding', ROLE))?.subjects).toEqual(NAMESPACE_GRANT.subjects);
    await ns.setMode(null);
    await expect.poll(() => readsSecrets(ns.name)).toBe(false);
    expect(await ns.list('RoleBinding')).toEqual([]);
  });

  test('a Job that comes before the binding is judged and recorded like any other', async () => {
    const ns = await bed.namespace({ mode: null });
    await ns.create({ kind: 'Secret', metadata: { name: 'db' }, stringData: { password: 'first' } });
    // Only a request that RBAC has refused gets the binding made.
    const isAsked = () =>
      proxy.calls.some(({ namespace, resource }) => namespace === ns.name && resource === 'secrets');
    const lift = proxy.inject(({ namespace, resource }) =>
      namespace === ns.name && resource === 'rolebindings' && !isAsked() ? 500 : undefined,
    );
    await ns.setMode('enforce');
    await eventually(
      async () => 'jobgate.dev/stamp' in ((await ns.createJob({}, { dryRun: true })).metadata.annotations ?? {}),
    );
    expect(await ns.list('RoleBinding')).toEqual([]);
    await ns.runJob(WITH_SECRET);
    await nothingStuck(ns);
    lift();

    expect(await ns.jobRuns()).toMatchObject([{ spec: { context: { inputs: [{ name: 'db', state: 'Present' }] } } }]);
    await ns.deleteJob('migrate');
    await ns.runJob(WITH_SECRET);
    expect(await ns.podCount()).toBe(1);
  });

  test('doctor reports a right to read every Secret', async () => {
    await bed.api.create({ kind: 'ClusterRoleBinding', metadata: { name: 'everywhere' }, ...NAMESPACE_GRANT });
    await expect.poll(rbacFaults).toMatchObject([{ message: expect.stringContaining('Secrets in every namespace') }]);
    await bed.api.delete('ClusterRoleBinding', 'everywhere');
  });

  test('with rbac.manageBindings=false an administrator binds by hand, and doctor gives the commands', async () => {
    await bed.jobgate.upgrade({ rbac: { manageBindings: false } });
    const ns = await bed.namespace();
    const binding = { kind: 'RoleBinding', metadata: { name: ROLE, namespace: ns.name }, ...NAMESPACE_GRANT };
    expect(await outcome(thief.create(binding))).toContain('cannot create resource');
    async function followRemedy(fault) {
      const [{ message, remedy }] = await rbacFaults('-n', ns.name);
      expect(message).toContain(fault);
      expect(await bed.kubectl(remedy.split('kubectl ')[1].split(' '))).toMatchObject({ code: 0 });
      await expect.poll(() => rbacFaults('-n', ns.name)).toEqual([]);
    }

    await followRemedy(`lacks its role in ${ns.name}`);
    await ns.runJob(migration('app:1'));
    await nothingStuck(ns);
    await ns.deleteJob('migrate');
    await ns.runJob(migration('app:1'));
    expect(await ns.podCount()).toBe(1);
    await ns.setMode(null);
    await followRemedy(`still has its role in ${ns.name}`);
  });

  test('an uninstall leaves no binding', async () => {
    const bindings = () => bed.api.list('RoleBinding', { fieldSelector: `metadata.name=${ROLE}` });
    expect(await bindings()).not.toEqual([]);
    await bed.jobgate.uninstall();
    await expect.poll(bindings).toEqual([]);
  });
});
