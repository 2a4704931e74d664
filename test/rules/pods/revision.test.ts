import { expect, test } from 'vitest';
import { revisionOf, templateDigestOf } from '../../../src/rules/pods/revision.js';
import { currencyOf, revisionsToKeep, useOf } from '../../../src/rules/questions/let-through.js';

const OWNER = { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid: 'one', controller: true };
const claim = (name, ordinal) => ({ name, persistentVolumeClaim: { claimName: `${name}-db-${ordinal}` } });

function pod({ ordinal = 0, revision = 'a', annotations = {}, args = [] } = {}) {
  const labels = { app: 'db', 'controller-revision-hash': revision, 'apps.kubernetes.io/pod-index': String(ordinal) };
  const volumes = [claim('data', ordinal), claim('log', ordinal)];
  const spec = {
    hostname: `db-${ordinal}`,
    containers: [{ name: 'db', image: 'db:1', args }],
    volumes: ordinal ? volumes.reverse() : volumes,
  };
  return { metadata: { name: `db-${ordinal}`, labels, annotations, ownerReferences: [OWNER] }, spec };
}

test('a template is the same for each pod and after a restart, and for no other change', () => {
  const restarted = { revision: 'b', annotations: { 'kubectl.kubernetes.io/restartedAt': 'now' } };
  const digests = [{}, { ordinal: 1 }, restarted, { args: ['x'] }, { annotations: { checksum: '1' } }].map((options) =>
    templateDigestOf(pod(options)),
  );
  expect(digests.map((digest) => digests.indexOf(digest))).toEqual([0, 0, 0, 3, 4]);
});

test.for([
  [{ updateRevision: 'a' }, {}, 'current', 'wanted'],
  [{ updateRevision: 'b', currentRevision: 'a' }, {}, 'outdated', 'idle'],
  [
    { updateRevision: 'b', currentRevision: 'a' },
    { updateStrategy: { rollingUpdate: { partition: 1 } } },
    'current',
    'wanted',
  ],
  [{ updateRevision: 'a', observedGeneration: 1 }, {}, 'unknown', 'wanted'],
  [{ updateRevision: 'a' }, { replicas: 0 }, 'current', 'idle'],
])('to a StatefulSet with %j and %j, revision a is %s and %s', ([status, spec, currency, use]) => {
  const set = {
    metadata: { uid: 'one', generation: 2 },
    spec: { replicas: 2, ...spec },
    status: { observedGeneration: 2, ...status },
  };
  const revision = revisionOf(pod());
  expect([currencyOf(pod().metadata, revision, set, undefined), useOf(revision, set)]).toEqual([currency, use]);
  expect(useOf(revision, { ...set, metadata: { uid: 'two' } })).toBe('gone');
});

test('the record has a bound, and idle revisions give way first, the oldest before the others', () => {
  const of = (index, use) => ({
    revision: { ...revisionOf(pod()), key: `${index}`.padEnd(60), workload: `statefulset/${index}` },
    use,
  });
  const all = Array.from({ length: 5000 }, (_, index) => of(index, index % 10 === 0 ? 'wanted' : 'idle'));
  const kept = revisionsToKeep(all);
  expect(JSON.stringify(kept).length).toBeLessThan(520 * 1024);
  expect([0, 1, 10, 4999].map((index) => kept.includes(all[index].revision))).toEqual([true, false, true, true]);
});
