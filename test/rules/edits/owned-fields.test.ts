import { expect, test } from 'vitest';
import { ownedPart, withTtlDisowned } from '../../../src/rules/edits/owned-fields.js';
import { aJob } from '../../fixtures/jobs.js';

const entry = (fieldsV1) => ({ manager: 'ci', operation: 'Apply', fieldsV1 });
const ofPod = (fields) => entry({ 'f:spec': { 'f:template': { 'f:spec': fields } } });

test('only the owned keys, list items and fields of an item are left, and the TTL', () => {
  const job = aJob({
    labels: { team: 'data', seen: 'yes' },
    metadata: { finalizers: ['mine', 'theirs'] },
    pod: { containers: [{ name: 'proxy' }, { name: 'main', image: 'shop:1', imagePullPolicy: 'Never' }] },
  });
  const entries = [
    entry({ 'f:metadata': { 'f:labels': { '.': {}, 'f:team': {} }, 'f:finalizers': { 'v:"mine"': {} } } }),
    ofPod({ 'f:containers': { 'k:{"name":"main"}': { '.': {}, 'f:name': {} } } }),
    ofPod({ 'f:containers': { 'k:{"name":"main"}': { 'f:image': {} } } }),
  ];
  expect(ownedPart(job, entries)).toEqual({
    metadata: { labels: { team: 'data' }, finalizers: ['mine'] },
    spec: { ttlSecondsAfterFinished: 60, template: { spec: { containers: [{ name: 'main', image: 'shop:1' }] } } },
  });
});

test('an atomic value is owned whole', () => {
  const pod = { nodeSelector: { disk: 'ssd' }, tolerations: [{ key: 'spot' }] };
  const owned = ownedPart(aJob({ pod }), [ofPod({ 'f:nodeSelector': {}, 'f:tolerations': {} })]);
  expect(owned.spec.template.spec).toEqual(pod);
});

test('a TTL loses its owners only once it has been taken off', () => {
  const metadata = { managedFields: [entry({ 'f:spec': { 'f:suspend': {}, 'f:ttlSecondsAfterFinished': {} } })] };
  const withTtl = aJob({ metadata });
  expect(withTtlDisowned(withTtl)).toEqual(withTtl);
  const without = withTtlDisowned(aJob({ metadata, spec: { ttlSecondsAfterFinished: undefined } }));
  expect(without.metadata.managedFields).toEqual([entry({ 'f:spec': { 'f:suspend': {} } })]);
});

test('a list item is known by all of its keys, in any order', () => {
  const ports = ['TCP', 'UDP', 'SCTP'].map((protocol) => ({ containerPort: 53, protocol }));
  const entries = ['k:{"containerPort":53,"protocol":"TCP"}', 'k:{"protocol":"UDP","containerPort":53}'].map((key) =>
    ofPod({ 'f:containers': { 'k:{"name":"main"}': { 'f:ports': { [key]: {} } } } }),
  );
  const owned = ownedPart(aJob({ pod: { containers: [{ name: 'main', ports }] } }), entries);
  expect(owned.spec.template.spec.containers).toEqual([{ ports: ports.slice(0, 2) }]);
});

test('ten times the env entries take ten times the reads of them', () => {
  function readsFor(length) {
    let reads = 0;
    const counting = { get: (target, field) => (reads++, target[field]) };
    const names = Array.from({ length }, (_, index) => `V${index}`);
    const env = names.map((name) => new Proxy({ name, value: 'x' }, counting));
    const fields = Object.fromEntries(names.map((name) => [`k:{"name":"${name}"}`, { 'f:name': {}, 'f:value': {} }]));
    // aJob would copy the entries, and nothing would count the reads of the copies.
    const job = { metadata: {}, spec: { template: { spec: { containers: [{ name: 'main', env }] } } } };
    const owned = ownedPart(job, [ofPod({ 'f:containers': { 'k:{"name":"main"}': { 'f:env': fields } } })]);
    expect(owned.spec.template.spec.containers[0].env).toHaveLength(length);
    return reads;
  }
  expect(readsFor(3900)).toBe(10 * readsFor(390));
});
