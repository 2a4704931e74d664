import type { KubeObject, StringMap } from '../job/job.js';
import type { Resource } from '../job/resource.js';

/** An object whose change may make a prerequisite ready. A cluster-scoped one has no namespace. */
export interface Trigger {
  resource: Resource;
  namespace?: string;
  name: string;
  /** For an object that jobgate may not watch: the resource version that was read, or `''` if it was missing. */
  polledFrom?: string;
}

export type UnreadyState =
  | 'NotReady'
  | 'NotFound'
  | 'BeingDeleted'
  | 'NotEstablished'
  | 'NotNamespaced'
  | 'NotComplete'
  | 'Failed'
  | 'NotSent'
  | 'MayBeSent'
  | 'OtherImage'
  | 'NoRecord'
  | 'Uninstalled'
  | 'SecretsForbidden'
  | 'KindForbidden'
  | 'Unreadable';

export interface Unready {
  /** It tells nothing that whoever may create a Job could not find out. */
  state: UnreadyState;
  /** More, for a reader who has looked with their own rights. */
  detail?: string;
  /** Empty if only a change of the chart's values can make it ready. */
  triggers: Trigger[];
  /** Of a Service: the labels of the pods that would make it ready. */
  selector?: StringMap;
}

export interface Awaited {
  namespace: string;
  kind: string;
  name: string;
  /** The key, version or condition after the name. */
  detail?: string;
}

/** The reads that the observer offers to a kind of prerequisite. */
export interface Reads {
  config: { readSecrets: boolean; waitForResources: string[] };
  get<T>(target: Trigger): Promise<T | undefined>;
  list<T extends KubeObject>(resource: Resource, namespace: string, labelSelector: string): Promise<T[]>;
  /** The answer to the question in `questions/completed.ts`. */
  completed(awaited: Awaited): Promise<Unready | undefined>;
}

/** One kind of thing that `wait-for` can name. */
export interface PrerequisiteKind {
  /** Whether this text may follow the kind's word and its slash. */
  accepts(text: string): boolean;
  /** Resolves to undefined when the prerequisite is ready. */
  check(awaited: Awaited, reads: Reads): Promise<Unready | undefined>;
}

export const isName = (text: string): boolean =>
  /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/.test(text);

/** `PLURAL.GROUP`. */
export const isType = (text: string): boolean => isName(text) && text.split('.').length > 2;

/** `NAME`, or `NAME/KEY`. */
export function isNameAndKey(text: string): boolean {
  const [name = '', key = 'any', ...rest] = text.split('/');
  return isName(name) && /^[\w.-]{1,253}$/.test(key) && rest.length === 0;
}

/** The creator of a Job may not be allowed to read the object, so the state does not even say whether it exists. */
export const notReady = (detail: string, ...triggers: Trigger[]): Unready => ({ state: 'NotReady', detail, triggers });

/** For a kind whose readiness shows in the object itself. `whyNot` gives undefined when it is ready. */
export function inObject<T extends KubeObject>(
  resource: Resource,
  whyNot: (object: T, detail?: string) => string | undefined,
  { accepts = isName, polled = false } = {},
): PrerequisiteKind {
  return {
    accepts,
    async check({ namespace, name, detail }, reads) {
      const object = await reads.get<T>({ resource, namespace, name });
      const why = !object ? 'not found' : object.metadata.deletionTimestamp ? 'being deleted' : whyNot(object, detail);
      const polledFrom = polled ? (object?.metadata.resourceVersion ?? '') : undefined;
      return why === undefined ? undefined : notReady(why, { resource, namespace, name, polledFrom });
    },
  };
}

/** Whether the object's controller has seen its latest spec. */
export const isObserved = ({ metadata }: KubeObject, observedGeneration = 0): boolean =>
  observedGeneration >= (metadata.generation ?? 0);
