/** Each namespace's RolloutRecord. */
import type { Revision } from '../../rules/pods/revision.js';
import type { RolloutRecord } from '../client/rollouts.js';
import type { Store } from './informer.js';

export interface RolloutStore extends Store<RolloutRecord> {
  /** Undefined if the namespace has no record. */
  letThroughIn(namespace: string): readonly Revision[] | undefined;
}

export function createRolloutStore(onChange: (namespace: string) => void): RolloutStore {
  const revisions = new Map<string, Revision[]>();
  return {
    letThroughIn: (namespace) => revisions.get(namespace),
    keyOf: ({ metadata }) => metadata.namespace ?? '',
    keys: () => revisions.keys(),
    put({ metadata: { namespace = '' }, spec }) {
      revisions.set(namespace, spec.revisions);
      onChange(namespace);
    },
    remove(namespace) {
      revisions.delete(namespace);
      onChange(namespace);
    },
  };
}
