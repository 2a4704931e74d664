import { timestamp, type KubeObject } from '../../rules/job/job.js';
import { FIELD_MANAGER } from '../../rules/job/names.js';
import { clip } from '../../rules/job/text.js';
import { messageOf } from '../../runtime/errors.js';
import type { Logger } from '../../runtime/logger.js';
import type { KubeApi, Resource } from './api.js';
import { EVENTS } from './resources.js';

/** Every Event reason, with its type. */
export const REASONS = {
  Admitted: 'Normal',
  Released: 'Normal',
  Skipped: 'Normal',
  Waiting: 'Normal',
  Passed: 'Normal',
  Replaced: 'Normal',
  Expired: 'Normal',
  Outdated: 'Normal',
  Forgotten: 'Normal',
  Rejected: 'Warning',
  WaitTimeout: 'Warning',
  Stuck: 'Warning',
  StartTimeout: 'Warning',
  WaitCycle: 'Warning',
  NoWitness: 'Warning',
  NoRecord: 'Warning',
  Unchecked: 'Warning',
  Unconfirmed: 'Warning',
  DeployerLooping: 'Warning',
  WouldRun: 'Normal',
  WouldSkip: 'Normal',
  WouldWait: 'Normal',
  WouldPass: 'Normal',
  WouldReject: 'Warning',
  WouldFail: 'Warning',
} as const;
export type EventReason = keyof typeof REASONS;

export interface Events {
  /** Never fails and is not waited for: no verdict depends on an Event. */
  emit(resource: Resource, object: KubeObject, reason: EventReason, message: string): void;
  drained(): Promise<void>;
}

const MAX_MESSAGE_LENGTH = 1024;

export function createEvents({ api, log, nowMs }: { api: KubeApi; log: Logger; nowMs: () => number }): Events {
  const pending = new Set<Promise<unknown>>();
  return {
    emit({ kind, root }, { metadata: { namespace, name = '', uid } }, reason, message) {
      const now = timestamp(nowMs());
      const body = {
        metadata: { generateName: `${name}-` },
        involvedObject: { apiVersion: root.replace(/^\/apis?\//, ''), kind, namespace, name, uid },
        type: REASONS[reason],
        reason,
        message: clip(message, MAX_MESSAGE_LENGTH),
        source: { component: FIELD_MANAGER },
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
      };
      const call: Promise<unknown> = api
        .send({ method: 'POST', resource: EVENTS, namespace, body })
        .catch((error) => log.warn({ namespace, name, reason, cause: messageOf(error) }, 'could not write an Event'))
        .finally(() => pending.delete(call));
      pending.add(call);
    },
    async drained() {
      await Promise.all(pending);
    },
  };
}
