import { expect, test, vi } from 'vitest';
import { replace } from '../../src/admission/replace.js';
import { aJob, finished } from '../fixtures/jobs.js';

test.for([
  ['shop', 1],
  ['bank', 0],
] as const)(
  'a review for shop whose new Job is in %s looks for a Job to replace %i times',
  async ([namespace, times]) => {
    const old = finished(aJob(), 'Complete');
    const job = structuredClone(old);
    job.metadata.namespace = namespace;
    job.spec.template.spec.containers[0].image = 'other:2';
    const gate = { config: () => ({ replace: true }), policies: async () => [], nowMs: Date.now };
    const findJob = vi.fn(async () => undefined);
    const review = { operation: 'UPDATE', namespace: 'shop', dryRun: false, user: {}, old, job };
    await replace({ gate } as never, { findJob } as never, review as never, Date.now() + 8000);
    expect(findJob).toHaveBeenCalledTimes(times);
  },
);
