/** The oracle's part on requests that may create no Job at all: when an update of a finished Job must start a pod. */
import { isFinished } from '../fixtures/cluster/jobs.js';
import type { Stored } from '../fixtures/cluster/store.js';
import type { Deploy, Life } from './history.js';
import { kindOf, tokenOf, workOf } from './manifests.js';
import type { Court } from './oracle.js';

/** Argo CD sends only a missing Job, so jobgate has this long to notice a change and delete it. */
const NOTICE_MS = 20_000;
/** Longer than that, a TTL and any fault. */
export const LONG_ENOUGH_MS = 30_000;

export function createDebts({ history, tally, violations }: Court) {
  const { times, now, msOf } = history;

  /** What has happened since the run, and when. */
  function newsSince(run: Life) {
    const wasSeen = run.held || run.marked < run.ended;
    const first = (list: number[]) => list.find((time) => wasSeen && time > run.confirmed) ?? Infinity;
    return Object.entries({
      'its input changed': first(times.input),
      'its ServiceAccount is new': first(times.account),
      'its volume is new': first(times.volume),
      'its run was forgotten': run.forgotten,
    }).filter(([, time]) => time < Infinity);
  }

  function whyOwed(body: Stored, last: Life, deploy?: Deploy) {
    const [kind, work, token] = [kindOf(body), workOf(body), tokenOf(body)];
    if (!isFinished(last.job) || deploy?.operation === 'rollback') return undefined;
    if (last.work !== work) return 'its image changed';
    const isUsed = history.lives().some((life) => life.work === work && life.tokens.has(token));
    if (token && token !== tokenOf(last.job) && !isUsed) return 'its token is new';
    const untilMs = Date.now() - (kind.sender === 'argocd-controller' ? NOTICE_MS : 0);
    if (!kind.kept || msOf(last.completed) + kind.ttlSeconds! * 1000 > untilMs) return undefined;
    if (kind.run === 'on-deploy' && !deploy?.isIdle) return 'this is a deploy';
    return newsSince(last).find(([, time]) => msOf(time) <= untilMs)?.[0];
  }

  return {
    /** If sending this manifest now must start a pod: a function that checks, afterwards, that it has. */
    owedTo(body: Stored, deploy?: Deploy) {
      const [kind, since] = [kindOf(body), now()];
      const last = history.lives().findLast((life) => life.kind === kind);
      const isUpdated = (kind.ordinary || kind.applied) && kind.naming === 'fixed';
      const why = last && isUpdated && whyOwed(body, last, deploy);
      if (!why) return undefined;
      // Once a Job of other work is gone, this is a creation, which the oracle judges if it is stopped.
      if (last.deleted < Infinity && last.work !== workOf(body)) return undefined;
      return () => {
        tally.debts++;
        if (!history.lives().some(({ work, began }) => work === workOf(body) && began > since && began < Infinity))
          violations.push(`rerun lost: ${last.name} was sent again and started no pod, though ${why}`);
      };
    },
  };
}
