import type { Job, JsonObject, KubeObject, Metadata, StringMap } from '../job/job.js';
import type { Resource } from '../job/resource.js';

export interface Sync {
  sinceMs: number;
  hasFailed: boolean;
}

export interface ReleaseSource {
  resource: Resource;
  namespace: string;
  name: string;
  /** A Job can name any release in its labels, so only a source that deploys to the Job's namespace is used. */
  deploysTo(object: JsonObject, namespace: string): boolean;
  revisionOf(object: JsonObject): unknown;
  /** The sync that has yet to change this Job, and is under way or has failed. */
  syncOf?(object: JsonObject, namespace: string, job: string): Sync | undefined;
}

/** How to find what a deployer installed. A release's id begins with its deployer, as in `helm/shop`. */
export interface Releases {
  /** The release that the deployer marked this object with. */
  of(object: KubeObject, kind: string): string | undefined;
  /** The marks that the deployer would put on this Job of the release, and that a file lacks. */
  marks(job: Job, release: string): Pick<Metadata, 'labels' | 'annotations'>;
  /** The likeliest release of a Job that the deployer leaves unmarked. It only says where to look first. */
  hint?(job: Job): string | undefined;
  /** The namespaces in which Helm may keep its record of the Job's release. */
  recordsIn?(job: Job, namespace: string): string[];
  /** The object that says which revision of its source the release is at. */
  source?(release: string, argoCdNamespace: string): ReleaseSource;
}

/** What jobgate knows of one tool that sends Jobs. */
export interface Deployer {
  /** `managers` are the field managers that wrote the Job. */
  recognises(job: Job, managers: string[]): boolean;
  /** The kind of a Job of its that is no hook. */
  ordinaryKind: 'argo-cd' | 'release' | 'direct';
  /** A tool that fails a whole deploy over a rejection gets a skip. */
  onDuplicate: 'skip' | 'reject';
  /** It sends a Job again as soon as that is missing, and not only with the next deploy. */
  sendsMissingJobs: boolean;
  /** Whether it may send this Job again with nothing new to deploy. Otherwise every sending is a deploy. */
  reconciles(job: Job): boolean;
  /** It may give its Jobs an owner. Any other Job with an owner is that owner's business. */
  setsOwners?: boolean;
  /** Whose hook annotations it acts on. Argo CD honours Helm's too, and sends every hook on every sync. */
  hooks?: 'helm' | 'argo-cd';
  /** Why it deletes this Job and creates it again on every deploy, if it does. */
  recreates?(job: Job): string | undefined;
  /** Annotations to rewrite, so that it does not take jobgate's marks for drift. */
  againstDrift?(job: Job): StringMap;
  /** Absent for a sender that installs nothing. */
  releases?: Releases;
  /** Whether it deploys this JobPolicy along with the Job, but after it. */
  appliesLater?(policy: KubeObject, job: Job): boolean;
  /** Whether this field manager sends whole manifests, even where it does not own the pod template. */
  reapplies?(manager: string | undefined): boolean;
}
