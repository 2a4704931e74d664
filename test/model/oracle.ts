/**
 * Judges every pod, skip and rejection by the manual. It shares no code with the rules.
 * A verdict is right if it was right at some time between the Job's arrival and itself.
 */
import { conditionOf, isFinished } from '../fixtures/cluster/jobs.js';
import type { Store, Stored } from '../fixtures/cluster/store.js';
import type { Gaps } from './gaps.js';
import { between, type Deploy, type History, type Life } from './history.js';
import { kindOf, tokenOf, workOf } from './manifests.js';

/** How often each thing that the oracle judges has come up. */
export const newTally = () => ({
  pods: 0,
  skips: 0,
  rejections: 0,
  replacements: 0,
  /** Runs that were owed. */
  debts: 0,
  /** Skips in an operator's idle upgrade, of a Job that is no migration. */
  repeats: 0,
  rollbackSkips: 0,
  /** Runs for a new token. */
  tokens: 0,
  /** Jobs that started after another of their queue. */
  turns: 0,
  /** Jobs that started after their prerequisite. */
  waits: 0,
  /** Pods whose gate came off. */
  gates: 0,
});
export type Tally = ReturnType<typeof newTally>;

export interface Court {
  store: Store;
  history: History;
  gaps: Gaps;
  /** Nothing fails and nothing overlaps, so no duplicate at all may run. */
  quiet: boolean;
  tally: Tally;
  violations: string[];
}

/** A denial is a rejection at admission. */
type Stop = 'skip' | 'rejection' | 'denial';
type Stopped = Pick<Life, 'name' | 'kind' | 'work' | 'token' | 'deploy' | 'created' | 'isUpdate'>;

/** Kubernetes keeps its times to the second. */
const SECOND_MS = 1000;

export function createOracle({ store, history, gaps, quiet, tally, violations }: Court) {
  const { times, now, msOf } = history;
  const others = (life?: Stopped) => history.lives().filter((other) => other !== life);
  const revisionsAfter = (deploy: Deploy, before: number) =>
    history.deploys().filter(({ created }) => created > deploy.created && created <= before);
  const hooksBefore = (life: Stopped) =>
    others(life).filter(
      ({ deploy, kind, created }) => deploy === life.deploy && !kind.ordinary && created < life.created,
    );

  /** A run of another version, after which this run no longer stands for its series. */
  const outdates = (other: Life, run: Life) =>
    run.kind.run !== 'once' && other.kind === run.kind && other.work !== run.work;
  const usedToken = (life: Stopped, other: Life) => other.work === life.work && other.tokens.has(life.token);

  function whyNoGround(life: Stopped) {
    if (life.kind.run === 'always') return 'its run is always';
    if (life.isUpdate && life.deploy?.operation !== 'rollback') return 'an update asked for it';
    if (
      life.token &&
      !others(life).some((other) => usedToken(life, other) && Math.min(other.began, other.recorded) <= now())
    )
      return `its token ${life.token} is new`;
    if (life.kind.run !== 'on-deploy') return undefined;
    if (!life.deploy?.isIdle) return 'it is no migration, and this is a deploy';
    const ran = life.kind.ordinary ? undefined : hooksBefore(life).find(({ began }) => began < life.created);
    return ran && `${ran.name} ran before it in this revision`;
  }

  /** When the run began, or a rollback last returned to it. Helm may delete the rollback's Job just before it is skipped. */
  const currentSince = (run: Life) =>
    others(run).reduce(
      (time, life) =>
        life.work === run.work && life.deploy?.operation === 'rollback' && life.began === Infinity && life.ended < now()
          ? Math.max(time, lastRollbackWith(life))
          : time,
      run.began,
    );
  /** A Job that was still held belongs as well to a later rollback to the same content. */
  const lastRollbackWith = ({ deploy, created, ended }: Life) =>
    revisionsAfter(deploy!, ended).findLast((one) => one.operation === 'rollback' && one.content === deploy!.content)
      ?.created ?? created;

  /** What Helm has done since the run, after which it no longer counts. */
  function whyNotInRelease(run: Life, life: Stopped) {
    const [then, deploy] = [run.deploy!, life.deploy!];
    if (between(times.uninstall, run.began, deploy.created)) return 'was of another installation';
    if (deploy.operation === 'rollback') return undefined;
    const since = revisionsAfter(then, deploy.created).filter(({ created }) => created > currentSince(run));
    const rollback = since.find(({ operation }) => operation === 'rollback');
    if (rollback) return `was before the rollback in revision ${rollback.number}`;
    // A revision that has the Job, in this version, is as good as the one in which it ran.
    const withJob = others().flatMap((other) => (other.work === life.work ? [other.deploy?.content] : []));
    const fits = life.kind.run === 'on-deploy' ? [then.content] : [deploy.content, ...withJob];
    const other =
      life.kind.ordinary && life.kind.run !== 'on-deploy'
        ? undefined
        : since.find(({ content }) => !fits.includes(content));
    return other && `was before revision ${other.number}, which had another chart or other values`;
  }

  function whyNotCounted(run: Life, life: Stopped, stop: Stop) {
    const since = life.created;
    if (run.forgotten <= since) return 'was forgotten';
    // The manual lets a run whose start jobgate missed justify a rejection.
    if (!run.kind.standalone && between(times.input, run.read, since) && !(stop !== 'skip' && run.recorded > run.ended))
      return 'read another input';
    if (quiet || stop === 'skip') {
      const seen = Math.max(run.recorded, run.began);
      if (between(times.account, seen, since)) return 'had another ServiceAccount';
      if (between(times.volume, run.kind.kept ? seen : run.completed, since)) return 'had another volume';
    }
    if (run.kind.sender === 'argocd-controller' && between(times.reinstall, run.ended, since))
      return 'was of another installation';
    const inRelease = life.deploy && whyNotInRelease(run, life);
    // A rollback does not undo a schema, whichever versions have run since.
    if (inRelease || life.deploy?.operation === 'rollback') return inRelease;
    // Admission cannot wait for a watch that lags, so it does not know a Job that was neither held nor recorded.
    const isUnknown = (other: Life) =>
      stop === 'denial' &&
      !other.held &&
      other.recorded > since &&
      (!gaps.isCalm() || Date.now() - msOf(other.created) < SECOND_MS);
    const later = others(run).find(
      (other) => outdates(other, run) && other.created > currentSince(run) && other.began <= since && !isUnknown(other),
    );
    return later && `was followed by ${later.name}`;
  }

  function judgeStop(life: Stopped, stop: Stop) {
    const { name, work, kind, deploy } = life;
    tally[stop === 'skip' ? 'skips' : 'rejections']++;
    if (kind.run === 'on-deploy') tally.repeats++;
    if (deploy?.operation === 'rollback') tally.rollbackSkips++;
    const runs = others().filter((run) => run.work === work && run.completed <= now());
    const reasons = runs.map((run) => whyNotCounted(run, life, stop));
    const groundless = whyNoGround(life);
    if (runs.length === 0) violations.push(`first run lost: ${stop} of ${name}, though ${work} never completed`);
    else if (groundless) violations.push(`wrong ${stop} of ${name}: ${groundless}`);
    else if (reasons.every(Boolean))
      violations.push(`wrong ${stop} of ${name}: ${runs.map((run, i) => `${run.name} ${reasons[i]}`).join(', ')}`);
  }

  /** Whether the Job was created with a request to run. */
  function isAskedFor(twin: Life, run: Life) {
    const asks = (from: number) => history.requests.some(({ work, time }) => work === twin.work && time > from);
    const isUsed = (other: Life) =>
      usedToken(twin, other) &&
      other.tokens.size === 1 &&
      other.kind === twin.kind &&
      other.began < Infinity &&
      (other === run || (quiet && !asks(other.created)));
    if (twin.token && !others(twin).some(isUsed)) return true;
    if (twin.isUpdate && twin.deploy?.operation !== 'rollback') return true;
    if (twin.retriesFailure) return true;
    // In a series that spans names, only the deletion of a Job of this very name asks for another run.
    const isNamesake = (other: Life) => other.job.metadata.name === twin.job.metadata.name && other.work === twin.work;
    return asks(run.created) || (twin.kind.ordinary && twin.kind.naming !== 'fixed' && others(twin).some(isNamesake));
  }

  /** Whether Helm's Secrets fail to show that the run stands, or that the twin has a ground. */
  function lacksRecord(twin: Life, run: Life) {
    const [then, deploy] = [run.deploy!, twin.deploy!];
    if (then.installation !== history.installation() || deploy.installation !== then.installation) return true;
    // A hook is placed by the revision that is creating it, and an ordinary Job by the latest.
    const isPlaced = (life: Life, time: number) =>
      life.kind.ordinary ? revisionsAfter(life.deploy!, time).length === 0 : life.deploy!.ended > time;
    if (!isPlaced(twin, now()) || !isPlaced(run, run.recorded)) return true;
    const since = revisionsAfter(then, deploy.created - 1);
    if (
      [...since, deploy].some((one) => one.operation === 'rollback' && (one !== deploy || hooksBefore(twin).length > 0))
    )
      return true;
    if (twin.kind.run === 'on-deploy')
      return (
        [...since, deploy].some(({ isIdle }) => !isIdle) ||
        (!quiet && since.length > 0) ||
        hooksBefore(twin).some(({ skipped }) => skipped === Infinity) ||
        since.some((one) => !isSkippedIn(one, twin))
      );
    if (deploy.operation === 'rollback') return false;
    const isPlain = ({ content, pruned }: Deploy) =>
      pruned > now() && content === then.content && content === deploy.content;
    return since.some((one) => !isPlain(one) && !(quiet && isSkippedIn(one, twin)));
  }

  const isSkippedIn = (deploy: Deploy, { work }: Life) =>
    others().some((other) => other.deploy === deploy && other.work === work && other.skipped < Infinity);

  /** Whether jobgate saw enough of the run to compare another Job with it. */
  function wasSeen(run: Life) {
    if (run.slippedAway) return false;
    if (quiet || run.held) return true;
    return run.marked < run.ended && msOf(run.marked) - msOf(run.created) < 10 * SECOND_MS;
  }

  /** Whether this run must keep a twin from starting now. */
  function forbidsTwin(run: Life, twin: Life) {
    if (run.work !== twin.work || run.began === Infinity || run.kind.run === 'always') return false;
    // One record serves a version, so a later Job of it takes the record over, however that ends.
    if (
      others(run).some(
        (other) =>
          other !== twin &&
          other.work === run.work &&
          other.recorded > run.recorded &&
          other.recorded < Infinity &&
          other.kind === run.kind,
      )
    )
      return false;
    if (run.ended === Infinity) return run.held && twin.held && twin.kind.run !== 'on-deploy' && !isAskedFor(twin, run);
    if (run.completed === Infinity || !wasSeen(run) || isAskedFor(twin, run)) return false;
    // Whether to hold a Job is decided from memory.
    if (!quiet && !twin.held && !(twin.reviewed && gaps.isCalm() && Date.now() - msOf(run.recorded) > SECOND_MS))
      return false;
    const changes = [
      ...[...times.account, ...times.key],
      ...(run.kind.standalone ? [] : times.input),
      ...(run.kind.sender === 'argocd-controller' ? times.reinstall : []),
    ];
    if (between(changes, run.created, now()) || times.volume.some((time) => msOf(time) > msOf(run.created) - SECOND_MS))
      return false;
    if (twin.deploy && lacksRecord(twin, run)) return false;
    if (twin.deploy?.operation === 'rollback') return quiet;
    // Another version may have come and gone in a gap. Helm's Secrets would show that, and under `once` it is no matter.
    if (!twin.deploy && twin.kind.run === 'on-change' && gaps.reachesPast(msOf(run.created) - SECOND_MS)) return false;
    const isLater = (other: Life) =>
      quiet
        ? other.began > run.began && other.began < Infinity
        : other.marked > run.created || (!run.held && msOf(other.marked) > msOf(run.created) - SECOND_MS);
    return !others(run).some((other) => outdates(other, run) && isLater(other));
  }

  store.listeners.add(({ type, plural, object: job, actor }) => {
    if (plural !== 'jobs' || actor !== 'jobgate') return;
    const life = history.lifeOf(job.metadata.uid);
    if (type === 'ADDED') tally.replacements++;
    // An update replaces a Job that has had no pod.
    const mayGo = isFinished(job) || (life.began === Infinity && store.outdated.has(job.metadata.uid));
    if (type === 'DELETED' && !mayGo) violations.push(`first run lost: jobgate deleted ${life.name}`);
    const ending = conditionOf(job, 'Complete', 'Failed', 'FailureTarget');
    if (type === 'DELETED' || life.ended !== now() || ending.reason === 'WaitTimeout') return;
    if (life.began < Infinity) violations.push(`${life.name} was stopped after its pod began`);
    judgeStop(life, ending.type === 'Complete' ? 'skip' : 'rejection');
  });

  return {
    onRejection(job: Stored, created: number) {
      const { name, generateName } = job.metadata;
      const facts = { kind: kindOf(job), work: workOf(job), token: tokenOf(job), isUpdate: false };
      judgeStop({ ...facts, name: name ?? generateName, created }, 'denial');
    },
    /** Called before the Job's life shows the pod. */
    onPodCreated(life: Life) {
      const run = others(life).find((other) => forbidsTwin(other, life));
      if (run) violations.push(`ran twice: ${life.name} began after ${run.name}`);
      if (life.token && others(life).some((other) => other.work === life.work && other.completed < Infinity))
        tally.tokens++;
      tally.pods++;
    },
    /** What must not be left once the faults are over and every pod has ended. */
    unsettled: () => [
      ...store
        .all('jobs')
        .filter((job) => !isFinished(job) || job.spec.parallelism !== 1 || 'jobgate.dev/held' in job.metadata.labels)
        .map(({ metadata }) => `stuck: Job ${metadata.name}`),
      ...store
        .all('jobruns')
        .filter(({ spec }) => spec.outcome === 'Running')
        .map(({ metadata }) => `stuck: JobRun ${metadata.name} still says Running`),
    ],
  };
}
