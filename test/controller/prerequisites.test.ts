import { describe, expect, test } from 'vitest';
import { CONFIG_MAPS, CONTEXT_RESOURCES, CRDS, ENDPOINT_SLICES, SECRETS } from '../../src/cluster/client/resources.js';
import { STORAGE_CLASSES } from '../../src/rules/prerequisites/volume-claim.js';
import { NAMESPACE } from '../fixtures/cluster/jobs.js';
import { plainJob } from '../fixtures/cluster/manifests.js';
import { MINUTE, scenario, SECOND } from '../fixtures/cluster/scenario.js';

const { Deployment, StatefulSet, DaemonSet, PersistentVolumeClaim: CLAIMS } = CONTEXT_RESOURCES;
const TYPE = 'widgets.example.com';
const WIDGETS = { kind: 'Widget', root: '/apis/example.com/v1', plural: 'widgets' };
const READS_WIDGETS = { config: { waitForResources: [TYPE] } };
/** The controller's list of its own ConfigMaps. */
const HOUSEKEEPING = 'GET configmaps';

const crd = (scope = 'Namespaced') => ({
  spec: { group: 'example.com', scope, names: WIDGETS, versions: [{ name: 'v1', served: true, storage: true }] },
  status: { conditions: [{ type: 'Established', status: 'True' }] },
});
const waiter = (references, name = 'waiter') =>
  plainJob(name, { settings: { 'wait-for': references, 'wait-timeout': '2h' } });
const reasonOf = ({ job }) => job('waiter').metadata.annotations['jobgate.dev/reason'];

/** A change is of the status, or of the rest. */
async function change({ api, patch, after }, resource, name, { status, ...rest }) {
  if (Object.keys(rest).length > 0) return patch(resource, name, rest);
  await api.send({ method: 'PATCH', resource, namespace: NAMESPACE, name, subresource: 'status', body: { status } });
  await after(SECOND / 2);
}

async function callsDuring({ calls, after }, ms) {
  const before = calls().length;
  await after(ms);
  return calls()
    .slice(before)
    .filter((call) => call !== HOUSEKEEPING);
}

/** Ready, but for the status being of the generation before. */
const stale = (spec, status) => ({ metadata: { generation: 2 }, spec, status: { observedGeneration: 1, ...status } });
const OBSERVED = { status: { observedGeneration: 2 } };
const ON_DELETE = { updateStrategy: { type: 'OnDelete' } };
const condition = (type, status, more = {}) => ({ conditions: [{ type, status, ...more }] });
const slice = (ready) => ({ endpoints: [{ conditions: { ready } }] });

/** A reference, its kind, the object before it is ready, and the change that makes it so. */
const KINDS = [
  [
    'deployment/db',
    Deployment,
    stale({ replicas: 1 }, { replicas: 1, updatedReplicas: 1, availableReplicas: 1 }),
    OBSERVED,
  ],
  ['statefulset/db', StatefulSet, stale({ replicas: 1 }, { readyReplicas: 1 }), OBSERVED],
  [
    'daemonset/db',
    DaemonSet,
    stale({}, { desiredNumberScheduled: 1, updatedNumberScheduled: 1, numberAvailable: 1 }),
    OBSERVED,
  ],
  [
    'statefulset/db',
    StatefulSet,
    { spec: { replicas: 1, ...ON_DELETE }, status: { observedGeneration: 1, updateRevision: 'new' } },
    { status: { readyReplicas: 1 } },
  ],
  [
    'daemonset/db',
    DaemonSet,
    { spec: ON_DELETE, status: { desiredNumberScheduled: 1 } },
    { status: { numberAvailable: 1 } },
  ],
  [
    'service/front',
    ENDPOINT_SLICES,
    { metadata: { labels: { 'kubernetes.io/service-name': 'front' } }, ...slice(false) },
    slice(true),
  ],
  ['configmap/db/url', CONFIG_MAPS, { data: { other: '' } }, { binaryData: { url: '' } }],
  ['configmap/db/constructor', CONFIG_MAPS, {}, { data: { constructor: '' } }],
  ['pvc/db', CLAIMS, { status: { phase: 'Pending' } }, { status: { phase: 'Bound' } }],
  [`${TYPE}/db`, WIDGETS, { status: condition('Ready', 'False') }, { status: condition('Ready', 'True') }],
  [`${TYPE}/db`, WIDGETS, stale({}, condition('Ready', 'True')), OBSERVED],
  [
    `${TYPE}/db=Synced`,
    WIDGETS,
    stale({}, { ...OBSERVED.status, ...condition('Synced', 'True', { observedGeneration: 1 }) }),
    { status: condition('synced', 'true', { observedGeneration: 2 }) },
  ],
  [`${TYPE}/db=Synced`, WIDGETS, { status: { conditions: 'none' } }, { status: condition('Synced', 'True') }],
];

test.for(KINDS)('%s: says only "not ready", and is woken by that object alone (%#)', ([reference, kind, early, last]) =>
  scenario(async (stage) => {
    await stage.create(CRDS, TYPE, crd());
    await stage.send(waiter(reference));
    expect(reasonOf(stage)).toBe(`waiting for ${reference} (not ready)`);
    await stage.create(kind, 'db', early);
    expect(reasonOf(stage)).toBe(`waiting for ${reference} (not ready)`);
    expect(stage.events('waiter')).toEqual(['Waiting']);

    void stage.create(kind, 'other');
    expect(await callsDuring(stage, 5 * MINUTE)).toEqual([]);
    expect(stage.pods()).toEqual([]);
    await change(stage, kind, 'db', last);
    expect(stage.pods()).toEqual(['waiter']);
  }, READS_WIDGETS),
);

test('a wait that outlasts the life of an idle watch is still woken by it', () =>
  scenario(async ({ send, after, create, pods }) => {
    await send(waiter('configmap/db'));
    await after(45 * MINUTE);
    await create(CONFIG_MAPS, 'db');
    expect(pods()).toEqual(['waiter']);
  }));

test('an object that is being deleted is not ready', () =>
  scenario(async (stage) => {
    await stage.create(CONFIG_MAPS, 'db', { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z' } });
    await stage.send(waiter('configmap/db'));
    expect(reasonOf(stage)).toBe('waiting for configmap/db (not ready)');
  }));

test('a timeout tells no more than the wait did', () =>
  scenario(async (stage) => {
    await stage.create(SECRETS, 'db');
    await stage.send(plainJob('waiter', { settings: { 'wait-for': 'secret/db/key, secret/absent' } }));
    await stage.after(6 * MINUTE);
    expect(stage.stateOf('waiter')).toBe('Failed');
    expect(reasonOf(stage)).toBe(
      'failed: after 5m, still waiting for secret/db/key (not ready), secret/absent (not ready)',
    );
  }));

test.for([
  ['WaitForFirstConsumer', {}, ['waiter']],
  ['WaitForFirstConsumer', { volumeName: 'chosen' }, []],
  ['Immediate', {}, []],
])('a pending claim whose class comes later and binds %s, with %j', ([volumeBindingMode, spec, pods]) =>
  scenario(async (stage) => {
    await stage.create(CLAIMS, 'db', { spec: { storageClassName: 'local', ...spec } });
    await stage.send(waiter('pvc/db'));
    await stage.create(STORAGE_CLASSES, 'local', { volumeBindingMode });
    await stage.after(6 * SECOND);
    expect(stage.pods()).toEqual(pods);
  }),
);

test('a custom resource is waited for from before its CRD exists', () =>
  scenario(async (stage) => {
    await stage.send(waiter(`${TYPE}/db`));
    await stage.create(CRDS, TYPE, crd());
    expect(reasonOf(stage)).toBe(`waiting for ${TYPE}/db (not ready)`);
    await stage.create(WIDGETS, 'db', { status: condition('Ready', 'True') });
    expect(stage.pods()).toEqual(['waiter']);
  }, READS_WIDGETS));

test('a custom resource that is in no namespace is not read', () =>
  scenario(async (stage) => {
    await stage.create(CRDS, TYPE, crd('Cluster'));
    await stage.send(waiter(`${TYPE}/db`));
    expect(reasonOf(stage)).toContain('only objects in the namespace');
    expect(stage.calls(/^GET widgets/)).toEqual([]);
  }, READS_WIDGETS));

test('a kind that jobgate may not read names the chart value, costs nothing, and goes on when that is set', () => {
  const waitForResources = [];
  return scenario(
    async (stage) => {
      await stage.create(CRDS, TYPE, crd());
      await stage.create(WIDGETS, 'db', { status: condition('Ready', 'True') });
      await stage.send(waiter(`${TYPE}/db, secret/db`));
      expect(reasonOf(stage)).toMatch(/chart value waitFor\.resources.*chart value rbac\.readSecrets/);
      await stage.after(10 * SECOND);
      expect(await callsDuring(stage, 5 * MINUTE)).toEqual([]);
      expect(stage.calls(/^GET (widgets|secrets)/)).toEqual([]);

      waitForResources.push(TYPE);
      await stage.after(6 * SECOND);
      expect(reasonOf(stage)).toMatch(/^waiting for secret\/db /);
    },
    { config: { waitForResources, readSecrets: false } },
  );
});

test('a Secret is polled only while it is missed', () =>
  scenario(async (stage) => {
    await stage.send(waiter('secret/db, configmap/db'));
    await stage.create(SECRETS, 'db');
    await stage.after(15 * SECOND);
    expect(reasonOf(stage)).toBe('waiting for configmap/db (not ready)');
    expect(await callsDuring(stage, MINUTE)).toEqual([]);
  }));

describe('500 waiters', () => {
  test.for([
    ['configmap/db/key', CONFIG_MAPS, 2, []],
    ['secret/db/key', SECRETS, 10, Array(12).fill('GET secrets/db')],
  ])(
    'for %s share what little they cost, and start in time',
    { timeout: 120_000 },
    ([reference, kind, seconds, idle]) =>
      scenario(async (stage) => {
        await stage.create(kind, 'db');
        await Promise.all(Array.from({ length: 500 }, (_, index) => stage.send(waiter(reference, `waiter-${index}`))));
        await stage.after(12 * SECOND);
        expect(await callsDuring(stage, MINUTE)).toEqual(idle);

        void stage.patch(kind, 'db', { data: { key: '' } });
        const calls = await callsDuring(stage, seconds * SECOND);
        expect(stage.pods()).toHaveLength(500);
        const ofClusterPolicies = calls.filter((call) => call === 'GET clusterjobpolicies').length;
        expect(ofClusterPolicies).toBe(500);
        expect(Math.round((calls.length - ofClusterPolicies) / 500)).toBeLessThanOrEqual(9);
      }),
  );
});
