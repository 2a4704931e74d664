/**
 * What really happened, for the oracle to judge by. Like the oracle, it shares no code with the rules.
 * Times are resource versions, and Infinity until the thing happens.
 */
import type { Network } from '../fixtures/cluster/connection.js';
import { releaseSecretName, type Revision } from '../fixtures/cluster/helm.js';
import { conditionOf, ttlDueMs } from '../fixtures/cluster/jobs.js';
import type { Change, Stored } from '../fixtures/cluster/store.js';
import { INPUT, kindOf, tokenOf, workOf, type Kind } from './manifests.js';

/** A revision of Helm's release. */
export interface Deploy {
  number: number;
  operation: Revision['operation'];
  /** Its chart and values. */
  content: string;
  /** How many uninstalls came before it. */
  installation: number;
  /** An operator's upgrade with the content of the revision that was deployed last. */
  isIdle: boolean;
  created: number;
  ended: number;
  pruned: number;
}

/** One Job, from its creation on. */
export interface Life {
  /** With its UID. */
  name: string;
  job: Stored;
  kind: Kind;
  work: string;
  /** The one that it had when it was let start, or stopped. */
  token?: string;
  /** Each one that it had until jobgate marked it, which cannot tell when a token came. */
  tokens: Set<string | undefined>;
  deploy?: Deploy;
  /** A replica reviewed its creation. */
  reviewed: boolean;
  held: boolean;
  /** It took the place of a finished Job of other work, within an update. */
  isUpdate: boolean;
  /** It took the place of a failed Job, which the next deploy runs again. */
  retriesFailure: boolean;
  created: number;
  /** When its pod was created. */
  began: number;
  /** When its pod read its inputs. */
  read: number;
  ended: number;
  completed: number;
  skipped: number;
  deleted: number;
  forgotten: number;
  /** When jobgate marked it as recorded. */
  marked: number;
  /** When a JobRun first named it. */
  recorded: number;
  /** When a JobRun first said that it had completed. */
  confirmed: number;
  /** No replica was there to review its deletion. */
  slippedAway?: boolean;
}

export type History = ReturnType<typeof createHistory>;

export function createHistory({ store, inFlight }: Pick<Network, 'store' | 'inFlight'>) {
  const lives = new Map<string, Life>();
  const deploys = new Map<Revision, Deploy>();
  /** By kind, the revision that sent it last. */
  const senders = new Map<Kind, Deploy>();
  const times = { input: [], volume: [], account: [], reinstall: [], uninstall: [], key: [] } as Record<
    string,
    number[]
  >;
  /** When someone asked for a piece of work to be done again, or may have. */
  const requests: { work: string; time: number }[] = [];
  const atMs = [Date.now()];
  /** The content of the revision that was deployed last. */
  let deployed: string | undefined;
  const now = () => store.changes.length;
  const all = () => [...lives.values()];

  function forget(work: string, matches: (run: Life) => boolean) {
    requests.push({ work, time: now() });
    for (const run of all()) if (run.completed <= now() && matches(run)) run.forgotten = Math.min(run.forgotten, now());
  }

  function onJobCreated(job: Stored, actor: string) {
    const { uid, name, annotations } = job.metadata;
    const [kind, work] = [kindOf(job), workOf(job)];
    const replaced = actor === 'jobgate' ? all().findLast((life) => life.job.metadata.name === name) : undefined;
    const steps = [
      'began',
      'read',
      'ended',
      'completed',
      'skipped',
      'deleted',
      'forgotten',
      'marked',
      'recorded',
      'confirmed',
    ];
    lives.set(uid, {
      ...Object.fromEntries(steps.map((step) => [step, Infinity])),
      ...{ name: `${name} (${uid})`, job, kind, work, deploy: senders.get(kind), created: now() },
      tokens: new Set(),
      reviewed: 'jobgate.dev/stamp' in annotations,
      held: job.spec.parallelism === 0,
      isUpdate: replaced !== undefined && replaced.work !== work,
      retriesFailure:
        replaced !== undefined && replaced.ended < replaced.deleted && !conditionOf(replaced.job, 'Complete'),
    } as Life);
  }

  function onJobDeleted(life: Life, job: Stored, actor: string) {
    life.deleted = now();
    life.ended = Math.min(life.ended, now());
    if (actor === 'jobgate' || !life.kind.ordinary || life.kind.naming !== 'fixed') return;
    const asksForRerun = conditionOf(job, 'Complete') !== undefined && ttlDueMs(job) > Date.now();
    forget(life.work, (run) => asksForRerun && run.work === life.work);
  }

  function onJob({ type, object: job, actor }: Change) {
    if (type === 'ADDED') onJobCreated(job, actor);
    const life = lives.get(job.metadata.uid)!;
    life.job = job;
    if (life.began === Infinity && life.ended === Infinity) life.token = tokenOf(job);
    if (life.marked === Infinity) life.tokens.add(tokenOf(job));
    if ('jobgate.dev/record' in job.metadata.annotations) life.marked = Math.min(life.marked, now());
    if (type === 'DELETED') return onJobDeleted(life, job, actor);
    const ending = conditionOf(job, 'Complete', 'Failed', 'FailureTarget');
    if (!ending || life.ended < Infinity) return;
    life.ended = now();
    if (ending.type === 'Complete') life[actor === 'jobgate' ? 'skipped' : 'completed'] = now();
  }

  function onRun({ type, object: { spec }, actor }: Change) {
    const life = lives.get(spec.job.uid)!;
    life.recorded = Math.min(life.recorded, now());
    if (spec.outcome === 'Complete') life.confirmed = Math.min(life.confirmed, now());
    if (type !== 'DELETED' || actor === 'jobgate') return;
    // A record comes back if it goes before its Job is marked as recorded, or while a replica is about to create it.
    const writing = [...inFlight].some(({ resource, method }) => resource.plural === 'jobruns' && method !== 'GET');
    forget(life.work, (run) => run === life && run.marked <= now() && !writing);
  }

  function onSecretDeleted(name: string) {
    for (const deploy of deploys.values())
      if (releaseSecretName(deploy.number) === name) deploy.pruned = Math.min(deploy.pruned, now());
  }

  store.listeners.add((change) => {
    const { type, plural, object } = change;
    atMs[now()] = Date.now();
    if (plural === 'jobs') onJob(change);
    if (plural === 'jobruns') onRun(change);
    if (plural === 'secrets' && type === 'DELETED') onSecretDeleted(object.metadata.name);
    if (plural === 'configmaps' && object.metadata.name === INPUT) times.input.push(now());
    if (plural === 'persistentvolumeclaims') times.volume.push(now());
    if (plural === 'serviceaccounts') times.account.push(now());
    if (plural === 'services') times.reinstall.push(now());
  });

  return {
    now,
    times,
    requests,
    msOf: (time: number) => atMs[time] ?? Infinity,
    lifeOf: (uid: string) => lives.get(uid)!,
    /** Oldest first. */
    lives: all,
    deploys: () => [...deploys.values()],
    deployOf: (revision: Revision) => deploys.get(revision)!,
    installation: () => times.uninstall.length,
    onSentBy: (kind: Kind, revision: Revision) => void senders.set(kind, deploys.get(revision)!),
    /** Called just before the revision's Secret is written. */
    onRevision(revision: Revision) {
      const { number, operation, sender, status, chart, values } = revision;
      if (status === 'uninstalling') {
        times.uninstall.push(now() + 1);
        deployed = undefined;
        return;
      }
      const content = deploys.get(revision)?.content ?? JSON.stringify([chart, values]);
      const isIdle = sender === 'helm-operator' && operation === 'upgrade' && content === deployed;
      const facts = { number, operation, content, installation: times.uninstall.length, isIdle, created: now() + 1 };
      if (!deploys.has(revision)) deploys.set(revision, { ...facts, ended: Infinity, pruned: Infinity });
      const deploy = deploys.get(revision)!;
      if (status === 'deployed' || status === 'failed') deploy.ended = Math.min(deploy.ended, now() + 1);
      if (status === 'deployed') deployed = content;
    },
  };
}

/** Whether any of these times is after `from`, up to and including `to`. */
export const between = (times: number[], from: number, to: number) => times.some((time) => from < time && time <= to);
