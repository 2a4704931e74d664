import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { runProgram } from '../fixtures/run-program.js';
import { CHART, eventually, job, JOBGATE_NAMESPACE, succeeded, toYaml, useTestbed } from './testbed/index.js';
import { NAMESPACE_GRANT } from './testbed/jobgate.js';

// No server runs before the last test, so whatever is refused or let through is the chart's own doing.
const bed = useTestbed({ install: false, values: { uninstallHook: { enabled: false } } });

const JOBGATE = `system:serviceaccount:${JOBGATE_NAMESPACE}:jobgate`;
const CRDS = ['jobruns.jobgate.dev', 'jobpolicies.jobgate.dev'];
const OPTIONS = ['certManager', 'networkPolicy', 'serviceMonitor', 'prometheusRule', 'grafanaDashboard'];
const EVERYTHING = OPTIONS.map((option) => `${option}.enabled=true`).join(',');

const template = (set, helm = 'helm4', ...flags) =>
  bed[helm](['template', 'jobgate', CHART, '-n', JOBGATE_NAMESPACE, '--kube-version=1.30.0', `--set=${set}`, ...flags]);
const render = async (set, helm, ...flags) =>
  parseAllDocuments(succeeded(await template(set, helm, ...flags))).flatMap((document) => document.toJS() ?? []);
const outcome = (call) => call.then(() => 'allowed').catch((error) => error.message);

async function may(user, verb, target, attributes = {}) {
  const [resource, group] = target.split(/\.(.*)/);
  const spec = { user, resourceAttributes: { verb, resource, group, namespace: 'default', ...attributes } };
  const review = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', spec };
  return (await bed.api.create(review)).status.allowed;
}

beforeAll(() => bed.jobgate.install());

describe('rendering', () => {
  test.each(['helm3', 'helm4'])('%s lint passes', async (helm) => {
    const output = succeeded(
      await bed[helm](['lint', '--strict', CHART, '--kube-version=1.30.0', '--set', EVERYTHING]),
    );
    expect(output).toContain('0 chart(s) failed');
  });

  test.each(['replicaCount=2', EVERYTHING])('is the same every time, under either Helm, with %s', async (set) => {
    const [first, again, helm3] = await Promise.all(['helm4', 'helm4', 'helm3'].map((helm) => render(set, helm)));
    expect(again).toEqual(first);
    // The two Helms order the kinds differently.
    expect(new Set(helm3)).toEqual(new Set(first));
    expect(JSON.stringify(first)).not.toMatch(/"caBundle"|"kind":"Secret","metadata"/);
  });

  test.each([
    ['failurPolicy=Fail', 'failurPolicy'],
    ['failurePolicy=Never', 'failurePolicy'],
    ['history.perSeries=0', 'perSeries'],
    ['history.maxAgeDays=0.0', 'maxAgeDays'],
    ['webhook.url=http://127.0.0.1:8443', 'url'],
    ['webhook.timeoutSeconds=31', 'timeoutSeconds'],
    ['kubeApi.burst=0', 'burst'],
    ['tls.existingSecret=mine', 'tls.existingSecret needs tls.caBundle'],
    ['tls.existingSecret=mine,certManager.enabled=true', 'set only one of them'],
  ])('refuses %s', async (set, cause) => {
    expect(await template(set)).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
  });

  test.each([
    ['kubeApi=null', 'apps/v1', { runAsUser: 65532, runAsGroup: 65532 }],
    ['kubeApi=null', 'security.openshift.io/v1', {}],
    ['podSecurityContext.runAsUser=1000680000', 'security.openshift.io/v1', { runAsUser: 1000680000 }],
  ])('with %s, in a cluster that serves %s, both pods run as %j', async (set, api, user) => {
    const pods = (await render(set, 'helm3', `--api-versions=${api}`)).flatMap(({ spec }) => spec?.template ?? []);
    const expected = { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' }, ...user };
    expect(pods.map(({ spec }) => spec.securityContext)).toEqual([expected, expected]);
  });

  test('AKS is asked to leave both webhook configurations alone', async () => {
    const configurations = (await render('replicaCount=2')).filter(({ webhooks }) => webhooks);
    expect(configurations.map(({ metadata }) => metadata.annotations)).toEqual(
      Array(2).fill({ 'admissions.enforcer/disabled': 'true' }),
    );
  });

  test("the rate limit reaches the server's flags, and the address families reach the Service", async () => {
    const objects = await render('kubeApi.qps=0,kubeApi.burst=7,service.ipFamilies={IPv6}');
    const specOf = (wanted) => objects.find(({ kind }) => kind === wanted).spec;
    expect(specOf('Deployment').template.spec.containers[0].args).toEqual(
      expect.arrayContaining(['--kube-api-qps=0', '--kube-api-burst=7']),
    );
    expect(specOf('Service').ipFamilies).toEqual(['IPv6']);
  });

  test("values reach the server's configuration, and withdraw the rights that they make needless", async () => {
    const objects = await render(
      'global.a=b,history.maxAgeDays=0.5,rbac.readSecrets=false,replace.enabled=false,' +
        'rbac.manageBindings=false,rbac.recordNamespaces={flux-system}',
    );
    const named = (kind, name) => objects.find((object) => object.kind === kind && object.metadata.name === name);
    expect(JSON.parse(named('ConfigMap', 'jobgate-config').data['config.json'])).toEqual({
      failurePolicy: 'Ignore',
      readSecrets: false,
      helmReleases: false,
      manageBindings: false,
      recordNamespaces: ['flux-system'],
      historyTotal: 100_000,
      detectRepairs: true,
      replace: false,
      argoCdLabelTracking: false,
      argoCdNamespace: 'argocd',
      terminationMessages: true,
      waitForResources: [],
      historyPerNamespace: 50_000,
      historyPerSeries: 50,
      historyMaxAgeDays: 0.5,
      finishedJobMaxAgeDays: 30,
      finishedJobsPerNamespace: 100,
    });
    expect(named('ClusterRole', 'jobgate-helm-releases')).toBeUndefined();
    const rules = ['jobgate', 'jobgate-namespace'].flatMap((name) => named('ClusterRole', name).rules);
    expect(rules.flatMap(({ verbs }) => verbs)).not.toContain('bind');
    expect(rules.flatMap(({ resources }) => resources)).not.toContain('secrets');
    expect(rules.flatMap(({ verbs, resources }) => (verbs.includes('create') ? resources : []))).toEqual([
      'events',
      'jobruns',
      'rolloutrecords',
    ]);
  });

  test.each([
    ['replicaCount=2', '192'],
    ['resources.limits.memory=1Gi', '512'],
    ['resources.limits.memory=1.5Gi', '768'],
    ['resources.limits.memory=500M', '238'],
    ['resources.limits.memory=524288Ki', '256'],
    ['resources.limits.memory=536870912', '256'],
    ['resources.limits=null', undefined],
  ])("with %s, the heap's cap in MiB is %s", async (set, mib) => {
    const [{ env }] = (await render(set)).find(({ kind }) => kind === 'Deployment').spec.template.spec.containers;
    const [, ofImage] = /^ENV NODE_OPTIONS=(.*)$/m.exec(readFileSync(join(CHART, '../../Dockerfile'), 'utf8'));
    expect(env).toEqual(mib && [{ name: 'NODE_OPTIONS', value: `${ofImage} --max-old-space-size=${mib}` }]);
  });

  test('the API server accepts every built-in object, and both pods under the restricted standard', async () => {
    const objects = (await render(EVERYTHING)).filter(({ apiVersion }) => !/cert-manager|coreos/.test(apiVersion));
    const apply = ['apply', '--server-side', '--field-manager=helm', '--dry-run=server', '--validate=strict', '-f-'];
    succeeded(await bed.kubectl(apply, { stdin: toYaml(...objects) }));

    const ns = await bed.namespace({ mode: null, labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } });
    await ns.create({ kind: 'ServiceAccount', metadata: { name: 'jobgate' } });
    const admit = ({ spec }) => outcome(ns.create({ kind: 'Pod', metadata: { name: 'p' }, spec }, { dryRun: true }));
    const pods = objects.flatMap(({ spec }) => spec?.template ?? []);
    expect(await Promise.all(pods.map(admit))).toEqual(['allowed', 'allowed']);
    expect(await admit(job().spec.template)).toContain('violates PodSecurity');

    const { selector } = objects.find(({ kind }) => kind === 'Service').spec;
    const selected = ({ metadata }) => Object.entries(selector).every(([key, value]) => metadata.labels[key] === value);
    expect(pods.filter(selected).map(({ spec }) => spec.containers[0].args[0])).toEqual(['serve']);
  });
});

describe('RBAC', () => {
  const own = (name) => ({ namespace: JOBGATE_NAMESPACE, name });
  const configurations = 'mutatingwebhookconfigurations.admissionregistration.k8s.io';
  test.each([
    ['get', 'secrets', {}, false],
    ['list', 'secrets', {}, false],
    ['list', 'secrets', own(), false],
    ['watch', 'secrets', {}, false],
    ['create', 'secrets', {}, false],
    ['watch', 'secrets', own(), false],
    ['update', 'secrets', own('other'), false],
    ['watch', 'secrets', own('jobgate-ca'), true],
    ['create', 'pods', {}, false],
    ['patch', 'configmaps', {}, false],
    ['patch', configurations, { namespace: '', name: 'other' }, false],
    ['create', configurations, { namespace: '' }, false],
  ])('jobgate may %s %s %j: %s', async (verb, resource, attributes, allowed) => {
    expect(await may(JOBGATE, verb, resource, attributes)).toBe(allowed);
  });

  test.each([
    ['view', ['list'], ['list']],
    ['edit', ['list', 'delete'], ['list', 'create', 'update', 'patch', 'delete']],
    ['admin', ['list', 'delete'], ['list', 'create', 'update', 'patch', 'delete']],
  ])('the %s role may %j JobRuns and %j JobPolicies', async (name, ...expected) => {
    const apiGroup = 'rbac.authorization.k8s.io';
    const binding = { roleRef: { apiGroup, kind: 'ClusterRole', name }, subjects: [{ apiGroup, kind: 'User', name }] };
    await bed.api.create({ kind: 'RoleBinding', metadata: { name, namespace: 'default' }, ...binding });
    async function verbsOn(resource) {
      const verbs = ['list', 'create', 'update', 'patch', 'delete'];
      const allowed = await Promise.all(verbs.map((verb) => may(name, verb, resource)));
      return verbs.filter((_, index) => allowed[index]);
    }
    await expect.poll(() => Promise.all(CRDS.map(verbsOn))).toEqual(expected);
  });
});

test('rbac.recordNamespaces opens the Secrets of those namespaces, and nothing else there', async () => {
  const { name: namespace } = await bed.namespace({ mode: null });
  const rights = () =>
    Promise.all([
      may(JOBGATE, 'list', 'secrets', { namespace }),
      may(JOBGATE, 'create', 'jobs.batch', { namespace }),
      may(JOBGATE, 'list', 'secrets'),
    ]);
  await bed.jobgate.upgrade({ rbac: { recordNamespaces: [namespace] } });
  await expect.poll(rights).toEqual([true, false, false]);
  await bed.jobgate.upgrade();
  await expect.poll(rights).toEqual([false, false, false]);
});

describe('the confinement policy', () => {
  const CONFINED = 'jobgate may change Jobs and pods only in namespaces labelled jobgate.dev/mode=enforce';
  const asJobgate = { as: JOBGATE, dryRun: true };
  const idle = { spec: { parallelism: 0 } };
  const creation = (namespace) => outcome(bed.api.create(job({ name: 'new' }), { ...asJobgate, namespace }));

  // The policy must hold where a binding has been left behind, so here the role is bound everywhere.
  beforeAll(async () => {
    await bed.api.create({ kind: 'ClusterRoleBinding', metadata: { name: 'everywhere' }, ...NAMESPACE_GRANT });
    await eventually(async () => (await creation('default')).includes(CONFINED));
    return () => bed.api.delete('ClusterRoleBinding', 'everywhere');
  });

  test.each([
    ['enforce', 'allowed'],
    ['audit', CONFINED],
    [null, CONFINED],
  ])('in mode %s: %s', async (mode, expected) => {
    const ns = await bed.namespace({ mode });
    await ns.runJob();
    await ns.createJob({ name: 'idle', ...idle });
    const [pod] = await ns.list('Pod');
    const outcomes = await Promise.all([
      creation(ns.name),
      outcome(ns.patch('Job', 'idle', { spec: { parallelism: 1 } }, asJobgate)),
      outcome(ns.patch('Job', 'idle', { metadata: { labels: { 'jobgate.dev/held': 'true' } } }, asJobgate)),
      outcome(ns.patch('Job', 'idle', { status: { succeeded: 1 } }, { ...asJobgate, subresource: 'status' })),
      outcome(ns.delete('Job', 'migrate', asJobgate)),
      outcome(ns.delete('Pod', pod.metadata.name, asJobgate)),
    ]);
    expect(outcomes).toEqual(Array(6).fill(expect.stringContaining(expected)));
  });

  test.each(['kube-system', JOBGATE_NAMESPACE])('a label does not open %s', async (name) => {
    await bed.api.patch('Namespace', name, { metadata: { labels: { 'jobgate.dev/mode': 'enforce' } } });
    expect(await creation(name)).toContain(CONFINED);
  });

  test("a pod that is not a Job's cannot be deleted", async () => {
    const ns = await bed.namespace();
    await ns.create({ kind: 'Pod', metadata: { name: 'database' }, spec: job().spec.template.spec });
    expect(await outcome(ns.delete('Pod', 'database', asJobgate))).toContain(
      'jobgate may delete only the pods of Jobs',
    );
  });

  test('anywhere, a hold can be released and managedFields tidied, and no more', async () => {
    const ns = await bed.namespace({ mode: null });
    const annotations = { 'jobgate.dev/held-parallelism': '1' };
    await ns.createJob({ name: 'held', ...idle, labels: { 'jobgate.dev/held': 'true', app: 'a' }, annotations });
    await ns.createJob({ name: 'free', ...idle });
    const release = ({ spec, labels, ...metadata } = {}) => {
      const marks = { labels: { 'jobgate.dev/held': null, ...labels }, annotations: null, ...metadata };
      return outcome(ns.patch('Job', 'held', { metadata: marks, spec: { parallelism: 1, ...spec } }, asJobgate));
    };
    expect(await release()).toBe('allowed');
    expect(await outcome(ns.patch('Job', 'free', { metadata: { managedFields: [{}] } }, asJobgate))).toBe('allowed');
    for (const more of [
      { spec: { ttlSecondsAfterFinished: 0 } },
      { spec: { suspend: true } },
      { labels: { app: null } },
      { labels: { app: 'b' } },
      { annotations: { note: '' } },
      { finalizers: ['example.test/stay'] },
      { ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'gone', uid: '1' }] },
    ]) {
      expect(await release(more), JSON.stringify(more)).toContain(CONFINED);
    }
  });
});

test("the TTL guard refuses only the TTL controller's deletion of a completed, guarded Job", async () => {
  const GUARDED = 'jobgate keeps this completed Job past its TTL';
  const TTL = 'system:serviceaccount:kube-system:ttl-after-finished-controller';
  const SHARED = 'system:kube-controller-manager';
  const ns = await bed.namespace();
  const guarded = (name, labels, spec) => ({
    name,
    labels: { 'jobgate.dev/ttl-guard': 'true', ...labels },
    spec: { ttlSecondsAfterFinished: 3600, ...spec },
  });
  const [done, owned, ignored, unguarded, unfinished] = await Promise.all([
    ns.runJob(guarded('done')),
    ns.runJob(guarded('owned')),
    ns.runJob(guarded('ignored', { 'jobgate.dev/ignore': 'true' })),
    ns.runJob({ name: 'unguarded' }),
    ns.createJob(guarded('unfinished', {}, { parallelism: 0 })),
  ]);
  const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name: 'done', uid: done.metadata.uid }];
  await ns.patch('Job', 'owned', { metadata: { ownerReferences } });
  const deletion = ({ metadata: { name, uid } }, as, change) => {
    const options = { propagationPolicy: 'Foreground', preconditions: { uid }, dryRun: ['All'], ...change };
    const path = `/apis/batch/v1/namespaces/${ns.name}/jobs/${name}`;
    return outcome(ns.request('DELETE', path, options, { as, asGroups: ['system:masters'] }));
  };

  expect(await deletion(done, TTL)).toContain(GUARDED);
  expect(await deletion(done, SHARED)).toContain(GUARDED);
  const others = await Promise.all([
    deletion(done, 'person'),
    deletion(done, SHARED, { propagationPolicy: 'Background' }),
    deletion(done, SHARED, { preconditions: undefined }),
    deletion(owned, SHARED),
    ...[ignored, unguarded, unfinished].map((other) => deletion(other, TTL)),
  ]);
  expect(others).toEqual(Array(7).fill('allowed'));
});

test('with failurePolicy Fail and jobgate down, only what must wait for it is refused', async () => {
  const REFUSED = 'failed calling webhook "mutate.jobgate.dev"';
  const [ns, audited, plain] = await Promise.all(['enforce', 'audit', null].map((mode) => bed.namespace({ mode })));
  for (const name of ['idle', 'dying']) await ns.createJob({ name, spec: { parallelism: 0 } });
  await ns.patch('Job', 'dying', { metadata: { finalizers: ['example.test/stay'] } });
  await bed.jobgate.upgrade({ failurePolicy: 'Fail' });
  const dryRun = true;
  await expect.poll(() => outcome(ns.createJob({}, { dryRun }))).toContain(REFUSED);

  const update = (metadata, as) => outcome(ns.patch('Job', 'idle', { metadata }, { dryRun, as }));
  const ownedBy = (kind) => {
    const ownerReferences = [{ apiVersion: 'batch/v1', kind, name: 'owner', uid: '1', controller: true }];
    return outcome(ns.create({ ...job(), metadata: { name: 'owned', ownerReferences } }, { dryRun }));
  };
  expect(await update({ labels: { a: 'b' } })).toContain('failed calling webhook "update.jobgate.dev"');
  expect(await ownedBy('Other')).toContain(REFUSED);
  await ns.create({ kind: 'RoleBinding', metadata: { name: 'jobgate-namespace' }, ...NAMESPACE_GRANT });
  await expect.poll(() => outcome(ns.createJob({}, { dryRun, as: JOBGATE }))).toContain(REFUSED);

  await ns.delete('Job', 'dying');
  const ignore = { labels: { 'jobgate.dev/ignore': 'true' } };
  const outcomes = await Promise.all([
    ownedBy('CronJob'),
    update(ignore),
    update({ labels: { a: 'b' } }, JOBGATE),
    outcome(ns.patch('Job', 'dying', { metadata: { finalizers: null } })),
    outcome(ns.createJob(ignore, { dryRun })),
    ...[audited.name, plain.name, 'kube-system', JOBGATE_NAMESPACE].map((namespace) =>
      outcome(bed.api.create(job(), { dryRun, namespace })),
    ),
  ]);
  expect(outcomes).toEqual(Array(9).fill('allowed'));
});

test('the CRDs upgrade with the chart, survive an uninstall, and are adopted by the next install', async () => {
  const crds = async () =>
    (await Promise.all(CRDS.map((name) => bed.api.get('CustomResourceDefinition', name)))).map(({ metadata }) => ({
      uid: metadata.uid,
      chart: metadata.labels['helm.sh/chart'],
      deleted: metadata.deletionTimestamp,
    }));
  const before = await crds();
  const next = bed.directory({});
  cpSync(CHART, next, { recursive: true });
  const file = join(next, 'Chart.yaml');
  writeFileSync(file, readFileSync(file, 'utf8').replace(/^version: .*/m, 'version: 99.0.0'));

  succeeded(await bed.helm4(['upgrade', 'jobgate', next, '-n', JOBGATE_NAMESPACE, '--reuse-values']));
  expect(await crds()).toEqual(before.map((crd) => ({ ...crd, chart: 'jobgate-99.0.0' })));

  await bed.jobgate.uninstall();
  expect(await bed.api.list('MutatingWebhookConfiguration')).toEqual([]);
  await bed.jobgate.install();
  expect(await crds()).toEqual(before);
});

describe.each(['helm3', 'helm4'])("doctor's remedy under %s", (helm) => {
  const VALIDATING = 'ValidatingWebhookConfiguration';
  const own = { namespace: JOBGATE_NAMESPACE };

  /** Those that the chart is to blame for. The others come of there being no server. */
  async function faults() {
    const args = ['doctor', '-n', 'default', '--jobgate-namespace', JOBGATE_NAMESPACE, '-o', 'json'];
    const { stdout } = await runProgram(args, { kubeconfig: bed.cluster.kubeconfig });
    return JSON.parse(stdout).items.filter(({ remedy }) => remedy?.includes('helm upgrade'));
  }

  async function expectMended(...checks) {
    await expect.poll(async () => (await faults()).map(({ check }) => check)).toEqual(checks);
    const [{ remedy }] = await faults();
    const command = /helm (upgrade [^.(]+)/.exec(remedy)[1].trim().split(' ');
    const forHelm4 = /Helm 4, add (--[\w-]+)/.exec(remedy)?.slice(1) ?? [];
    const args = command.map((word) => ({ RELEASE: 'jobgate', CHART })[word] ?? word);
    succeeded(await bed[helm]([...args, ...(helm === 'helm4' ? forHelm4 : [])]));
    await expect.poll(faults).toEqual([]);
    const { data } = await bed.api.get('ConfigMap', 'jobgate-config', own);
    expect(JSON.parse(data['config.json']).historyPerSeries).toBe(7);
  }

  beforeAll(async () => {
    await bed.jobgate.uninstall();
    const values = `--set=history.perSeries=7,uninstallHook.enabled=false,webhook.url=${bed.jobgate.url}`;
    succeeded(await bed[helm](['install', 'jobgate', CHART, '-n', JOBGATE_NAMESPACE, values]));
  });

  test('restores objects that were deleted', async () => {
    await bed.api.delete('CustomResourceDefinition', 'jobpolicies.jobgate.dev');
    await bed.api.delete(VALIDATING, 'jobgate');
    await bed.api.delete('ValidatingAdmissionPolicyBinding', 'jobgate-ttl-guard');
    await bed.api.delete('ConfigMap', 'jobgate-config', own);
    await eventually(async () => !(await bed.api.find('CustomResourceDefinition', 'jobpolicies.jobgate.dev')));
    await expectMended('crds', 'webhooks', 'policies', 'rbac');
  });

  test('restores a webhook entry and a permission that were taken out', async () => {
    const { rules } = await bed.api.get('ClusterRole', 'jobgate');
    await bed.api.patch('ClusterRole', 'jobgate', {
      rules: rules.filter(({ resources }) => resources[0] !== 'events'),
    });
    await bed.api.patch(VALIDATING, 'jobgate', [{ op: 'remove', path: '/webhooks/1' }]);
    await expectMended('webhooks', 'rbac');
  });
});

test('a Job is replaced with the least webhook.timeoutSeconds', async () => {
  const images = [1, 2].map((tag) => `example.test/app:${tag}`);
  await bed.jobgate.upgrade({ webhook: { timeoutSeconds: 30 } });
  await bed.jobgate.start();
  const ns = await bed.namespace();
  const apply = async (image) =>
    succeeded(await bed.kubectl(['apply', '-n', ns.name, '-f-'], { stdin: toYaml(job({ image })) }));
  await apply(images[0]);
  await ns.complete('migrate');

  await bed.jobgate.upgrade({ webhook: { timeoutSeconds: 1 } });
  await eventually(async () => {
    const { webhooks } = await bed.api.get('MutatingWebhookConfiguration', 'jobgate');
    expect(webhooks.find(({ name }) => name === 'trusted.jobgate.dev')).toMatchObject({ timeoutSeconds: 1 });
  });
  // A busy machine can miss a second. Without replacement, no number of attempts changes the image.
  await eventually(() => apply(images[1]), { timeoutMs: 60_000 });
  await ns.complete('migrate');
  expect((await ns.podsEver()).map(({ spec }) => spec.containers[0].image)).toEqual(images);
}, 240_000);
