import { expect, test } from 'vitest';
import { blockageOf, hasNeverStarted } from '../../../src/rules/pods/progress.js';

const CREATED = '2026-01-01T00:00:00Z';
const NOW_MS = Date.parse(CREATED) + 60_000;

const jobWith = (status = {}) => ({ metadata: { uid: 'job' }, spec: { template: {} }, status });
const podWith = (status, nodeName?) => ({
  metadata: { uid: 'pod', creationTimestamp: CREATED },
  spec: { nodeName },
  status: { phase: 'Pending', ...status },
});
const waiting = (reason, more = {}) => ({ name: 'main', restartCount: 0, state: { waiting: { reason } }, ...more });
const events = (uid, ...reasons) =>
  reasons.map((reason, index) => ({
    metadata: { resourceVersion: String(index) },
    involvedObject: { uid, fieldPath: 'spec.containers{main}' },
    reason,
    lastTimestamp: CREATED,
  }));

const PULLING = podWith({ containerStatuses: [waiting('ImagePullBackOff')] }, 'node');
const CREATING = podWith({ containerStatuses: [waiting('ContainerCreating')] }, 'node');
const UNCONFIGURED = podWith({ containerStatuses: [waiting('CreateContainerConfigError')] }, 'node');
const UNPLACED = podWith({ conditions: [{ type: 'PodScheduled', reason: 'Unschedulable' }] });
const GATED = podWith({ conditions: [{ type: 'PodScheduled', reason: 'SchedulingGated' }] });
const RUNNING = podWith({ containerStatuses: [{ name: 'main', state: { running: {} } }] }, 'node');
const AFTER_INIT = podWith({ ...PULLING.status, initContainerStatuses: [{ state: { terminated: { exitCode: 0 } } }] });
const CRASHING = podWith({ containerStatuses: [waiting('CrashLoopBackOff', { lastState: { terminated: {} } })] });

test.each([
  ['an image that fails after an init container', [AFTER_INIT], [], 'Image'],
  ['one pod that fails to pull beside one that runs', [PULLING, RUNNING], [], undefined],
  ['a failed mount', [CREATING], events('pod', 'Scheduled', 'FailedMount'), 'Volume'],
  ['a slow pull after a failed mount', [CREATING], events('pod', 'FailedMount', 'Pulling'), undefined],
  ['a missing Secret', [UNCONFIGURED], events('pod', 'Failed', 'Pulled'), 'Config'],
  ['a container that runs before its status says so', [UNCONFIGURED], events('pod', 'Failed', 'Started'), undefined],
  ['no node', [UNPLACED], [], 'NoNode'],
  ['a node that an autoscaler is adding', [UNPLACED], events('pod', 'TriggeredScaleUp'), undefined],
  ['a scheduling gate', [GATED], [], undefined],
  ['a container that crashes', [CRASHING], [], undefined],
  ['a refused pod', [], events('job', 'FailedCreate'), 'NoPod'],
  ['the pause before a retry', [], events('job', 'FailedCreate', 'SuccessfulCreate'), undefined],
])('the blockage of %s', (_what, pods, told, cause) => {
  expect(blockageOf(jobWith(), pods, told, NOW_MS)?.cause).toBe(cause);
});

test.each([
  ['its pod fails to pull', { active: 1 }, [PULLING], true],
  ['its pod has no node', { active: 1 }, [UNPLACED], true],
  ['its node has yet to report', { active: 1 }, [podWith({}, 'node')], false],
  ['its container is being created, or is in its postStart hook', { active: 1 }, [CREATING], false],
  ['one of its pods fails to pull, and one is being created', { active: 2 }, [PULLING, CREATING], false],
  ['its pod is gated', { active: 1 }, [GATED], true],
  ['an init container has run', { active: 1 }, [AFTER_INIT], false],
  ['its container waits to restart', { active: 1 }, [CRASHING], false],
  ['an earlier pod has failed and is gone', { active: 1, failed: 1 }, [PULLING], false],
  ['it was suspended once', { active: 1, conditions: [{ type: 'Suspended' }] }, [PULLING], false],
  ['one of its pods was not found', { active: 2 }, [PULLING], false],
  ['its first pod is being created', {}, [], false],
])('whether a Job is known never to have started if %s', (_what, status, pods, expected) => {
  const job = jobWith(status);
  expect(hasNeverStarted(job, pods, blockageOf(job, pods, [], NOW_MS))).toBe(expected);
});
