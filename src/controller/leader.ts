/** Whether this replica does the controller's work, and what it must learn first when it takes over. */
import type { View } from '../cluster/cache/view.js';
import { hasStatus, type KubeApi } from '../cluster/client/api.js';
import { replay } from '../cluster/client/replay.js';
import { JOB_RUNS, JOBS } from '../cluster/client/resources.js';
import { startElection, type Election, type Takeover } from '../cluster/self/lease.js';
import { EVERYWHERE } from '../cluster/self/gaps.js';
import type { StoredJob } from '../rules/job/job.js';
import type { JobRun } from '../rules/runs/job-run.js';
import { messageOf } from '../runtime/errors.js';
import type { Logger } from '../runtime/logger.js';
import { againIn, DONE, type Next } from '../runtime/next.js';
import { createQueue } from '../runtime/queue.js';
import { createGapRecorder, type GapRecorder } from './watch-gaps.js';

export interface Leader {
  gaps: GapRecorder;
  isLeading(): boolean;
  /** It knows of every Job that came and went before it took over, or else that it cannot know. */
  isCaughtUp(): boolean;
  /** Its index has every JobRun that the last replica on duty wrote, and no other replica is on duty. */
  knowsEveryRun(): boolean;
  /** `onChange` is called when it takes over, when it has caught up, and when it stands down. */
  start(onChange: () => void): void;
  stop(): Promise<void>;
}

export interface LeaderDeps {
  api: KubeApi;
  log: Logger;
  ownNamespace: string;
  identity: string;
  view: View;
}

interface Term extends Takeover {
  caughtUp: boolean;
  knowsRuns: boolean;
  /** It could not catch up, and has yet to put that on record. */
  hasUnsavedGap?: boolean;
  failingSinceMs?: number;
}

const SOON_MS = 20;
/** Holds wait for the replay. Giving it up costs reruns. */
const REPLAY_PATIENCE_MS = 5000;

export function createLeader(deps: LeaderDeps): Leader {
  const { api, log, view } = deps;
  let term: Term | undefined;
  let election: Election | undefined;
  let onChange: () => void;
  const gaps = createGapRecorder({ ...deps, isLeading: () => term !== undefined });

  function recordGap(current: Term, cause: string): void {
    log.warn({ cause }, 'cannot tell which Jobs came and went while there was no leader');
    current.hasUnsavedGap = true;
    gaps.record(EVERYWHERE);
  }

  /** The API server keeps recent changes, so a short gap hides nothing. */
  async function replayJobs(current: Term): Promise<Next> {
    // Only after the list: a Job that goes before then is in neither the list nor the watch.
    if (!view.watches.jobs?.isCurrent()) return againIn(SOON_MS);
    try {
      await gaps.sync();
      if (current.blind) recordGap(current, 'the Lease cannot be read');
      if (current.handover)
        await replay<StoredJob>(api, JOBS, current.handover, (job, deleted) => deleted && view.learnOfDeletion(job));
    } catch (error) {
      const failingMs = Date.now() - (current.failingSinceMs ??= Date.now());
      if (!hasStatus(error, 410, 504) && failingMs < REPLAY_PATIENCE_MS) throw error;
      recordGap(current, messageOf(error));
    }
    current.caughtUp = true;
    onChange();
    return DONE;
  }

  async function replayRuns(current: Term): Promise<Next> {
    if (!current.caughtUp) return againIn(SOON_MS);
    if (current.hasUnsavedGap) await gaps.sync();
    current.hasUnsavedGap = false;
    const from = view.watches.jobruns?.position();
    if (from === undefined) return againIn(SOON_MS);
    if (current.handover) await replay<JobRun>(api, JOB_RUNS, from, (run, deleted) => deleted || view.learnOfRun(run));
    current.knowsRuns = true;
    // Their labels may have come off while there was no leader.
    for (const namespace of view.runs.namespaces()) if (!view.modeOf(namespace)) gaps.record(namespace);
    return DONE;
  }

  const queue = createQueue({
    concurrency: 2,
    work: async (step) => (term ? (step === 'jobs' ? replayJobs : replayRuns)(term) : DONE),
    onError: (step, error) => log.warn({ step, cause: messageOf(error) }, 'will retry'),
  });

  function onTakeover(takeover: Takeover): void {
    log.info('this replica is now the leader');
    term = { ...takeover, caughtUp: false, knowsRuns: false };
    for (const step of ['jobs', 'runs']) queue.add(step);
    onChange();
  }

  function onStandby(): void {
    log.info('on standby: another replica does the work of the controller');
    term = undefined;
    onChange();
  }

  /** Not past what is known only to this replica: a Job's last state, or a spell that it could not see. */
  function handover(): string | undefined {
    const pending = !term?.caughtUp || term.hasUnsavedGap || [...view.jobs.all()].some(({ departed }) => departed);
    return pending ? undefined : view.watches.jobs?.position();
  }

  return {
    gaps,
    isLeading: () => term !== undefined,
    isCaughtUp: () => term?.caughtUp ?? false,
    knowsEveryRun: () => Boolean(term?.knowsRuns && election?.isHeld()),
    start(listener) {
      onChange = listener;
      gaps.start();
      election = startElection({ ...deps, handover, onTakeover, onStandby });
    },
    async stop() {
      await Promise.all([queue.stop(), gaps.stop()]);
      await election?.resign().catch((error) => log.warn({ cause: messageOf(error) }, 'could not give up the Lease'));
    },
  };
}
