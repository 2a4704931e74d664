import { afterEach, expect, test, vi } from 'vitest';
import { mutate } from '../../src/admission/routes.js';

const pod = {
  metadata: {
    labels: { 'jobgate.dev/wait': 'true' },
    annotations: { 'jobgate.dev/wait-for': 'secret/db' },
    ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name: 'migrate', uid: 'job', controller: true }],
  },
  spec: { containers: [{ name: 'main' }] },
};

afterEach(() => void vi.useRealTimers());

test.each([
  ['succeeds', () => Promise.resolve(true), ['/spec/containers/0/terminationMessagePolicy']],
  ['fails', () => Promise.reject(new Error('unavailable')), []],
  ['hangs', () => new Promise(() => {}), []],
])("a Job's pod gets its gate in time if the look-up of the Job %s", async (_what, keepsOutputOf, more) => {
  vi.useFakeTimers();
  const cluster = { keepsOutputOf, isLetThrough: () => false, expectGatedPod() {} };
  const answer = mutate({ gate: { cluster } }, { operation: 'POD', namespace: 'shop', pod }, Infinity);
  await vi.advanceTimersByTimeAsync(1500);
  expect((await answer).patch.slice(1).map(({ path }) => path)).toEqual(['/spec/schedulingGates', ...more]);
});
