/** Reads what a question needs into one value. Every read is fresh, and nothing is written. */
import { heedsDatabases } from '../rules/checks/storage.js';
import { deployerOf, type Sender } from '../rules/deployers/deployers.js';
import { known, NOT_ASKED, unreadable, valueOf, type Fact } from '../rules/facts/fact.js';
import { NO_FACTS, type Facts, type FactValues, type Missing, type Observation } from '../rules/facts/observation.js';
import type { Job, StoredJob } from '../rules/job/job.js';
import { doesWork, isPaused, outcomeOf } from '../rules/job/state.js';
import { runsEveryTime } from '../rules/plan/defaults.js';
import type { Origin } from '../rules/plan/kinds.js';
import { planJob, planStored, type Plan } from '../rules/plan/plan.js';
import type { JobPolicy } from '../rules/plan/policy.js';
import { objectOf, partsOfName, type Prerequisite } from '../rules/plan/setting-values.js';
import { asSent, isHeld } from '../rules/plan/stamp.js';
import type { WaitingPod } from '../rules/pods/pod.js';
import { twinsOf } from '../rules/questions/duplicate.js';
import { runsAgainAfterTtl } from '../rules/questions/finished-job.js';
import type { JobIdentity, JobRun } from '../rules/runs/job-run.js';
import { digestParts } from '../rules/runs/parts.js';
import { requestOf } from '../rules/runs/tokens.js';
import { finished } from '../rules/runs/transitions.js';
import { cycleFrom } from '../rules/verdict/cycles.js';
import { hasStatus } from './client/api.js';
import { findJob, refetchJob } from './client/jobs.js';
import type { DeployFinder, Moment, ReaderDeps } from './deployers/finder.js';
import { createGitOpsFinder } from './deployers/gitops.js';
import { createHelmFinder, type HelmFinder } from './deployers/helm.js';
import { readDatabases } from './facts/databases.js';
import { readIdentities } from './facts/identities.js';
import { readInputs } from './facts/inputs.js';
import { readMissing, type WaitDeps, type WaitQuery } from './facts/prerequisites.js';
import { relatedRuns } from './ledger/ledger.js';

export interface ObserverDeps extends ReaderDeps {
  lastGap(namespace: string): string | undefined;
  /** Who waits for whom. Only a replica has that in memory. */
  order?: {
    aheadInQueue(namespace: string, plan: Plan, policies: readonly JobPolicy[]): JobIdentity | undefined;
    awaitedBy(namespace: string, node: string): readonly string[];
  };
}

export interface JobQuery extends Moment {
  policies: readonly JobPolicy[];
  /** `first` stops at whatever the Job must wait for, which is then all that a verdict needs. */
  waits: 'first' | 'too' | 'not';
  /** The facts to read. By default, all that the question of a duplicate needs. */
  only?: (keyof Facts)[];
  /** In place of the runs that the ledger has for the Job. */
  runs?: JobRun[];
}

export interface JobObservation extends Observation {
  /** Jobs that have finished while their runs still say Running. `runs` shows them finished. */
  finished: StoredJob[];
  /** The UIDs of Jobs that are gone while their runs still say Running. */
  vanished: string[];
}

export interface Observer {
  /** The plan of a stored Job, or of one whose origin is known, under the cluster's configuration. */
  plan<T extends Job>(job: T, policies: readonly JobPolicy[], origin?: Origin): Plan<T>;
  /** The plan with a suffix taken off its series, if that is known to be the number of Helm's revision. */
  withRevisionStem<T extends Job>(
    namespace: string,
    plan: Plan<T>,
    policies: readonly JobPolicy[],
    moment?: Moment,
  ): Promise<Plan<T>>;
  job(namespace: string, plan: Plan, query: JobQuery): Promise<JobObservation>;
  /** An observation in which nothing was read. */
  nothing(): JobObservation;
  inputs(namespace: string, plan: Plan): Promise<FactValues['inputs']>;
  missing(query: WaitQuery): Promise<Missing[]>;
  missingForPod(query: WaitQuery & { pod: WaitingPod }): Promise<Missing[]>;
  helm: HelmFinder;
}

function stateOf(job: StoredJob): 'held' | 'running' | 'idle' {
  if (outcomeOf(job) || isPaused(asSent(job)) || !doesWork(job)) return 'idle';
  return isHeld(job) ? 'held' : 'running';
}

/** A run may still say Running although its Job has finished, or is gone. */
function runsAsTheyStand(
  stored: JobRun[],
  twins: JobRun[],
  jobs: StoredJob[],
): Pick<JobObservation, 'runs' | 'finished' | 'vanished'> & { states: FactValues['jobs'] } {
  const claims = twins.filter(({ spec }) => spec.outcome === 'Running').map(({ spec }) => spec.job.uid);
  const ended = jobs.filter((job) => claims.includes(job.metadata.uid) && outcomeOf(job) && doesWork(job));
  const staying = jobs.filter(({ metadata }) => !metadata.deletionTimestamp);
  return {
    runs: stored.map((run) => {
      const job = ended.find(({ metadata }) => metadata.uid === run.spec.job.uid);
      return job ? finished(run, job) : run;
    }),
    finished: ended,
    vanished: claims.filter((uid) => !jobs.some(({ metadata }) => metadata.uid === uid)),
    states: new Map(staying.map((job) => [job.metadata.uid, stateOf(job)])),
  };
}

export function createObserver(deps: ObserverDeps): Observer {
  const { api, ledger } = deps;
  const helm = createHelmFinder(deps);

  function finderOf(sender: Sender): DeployFinder | undefined {
    const { releases } = deployerOf({ sender });
    return releases && (releases.recordsIn ? helm : createGitOpsFinder(deps, sender));
  }

  /** A refusal makes the fact unreadable. Any other error is the caller's to retry. */
  async function fact<T>(what: string, reading: Promise<Fact<T>>): Promise<Fact<T>> {
    try {
      return await reading;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      return unreadable(`${deps.person ? 'you' : 'jobgate'} may not read ${what}`);
    }
  }

  const plan: Observer['plan'] = (job, policies, origin) =>
    origin ? planJob(job, { policies, origin, cluster: deps.config() }) : planStored(job, policies, deps.config());

  const waitDeps: WaitDeps = {
    ...deps,
    finderOf,
    async runsAgain(kept, policies) {
      const of = plan(kept, policies);
      return runsAgainAfterTtl(kept, of, await job(kept.metadata.namespace, of, { policies, waits: 'not' }));
    },
  };

  const nothing = (): JobObservation => ({
    nowMs: api.nowMs(),
    detectRepairs: deps.config().detectRepairs,
    runs: [],
    facts: NO_FACTS,
    missing: [],
    finished: [],
    vanished: [],
  });

  async function jobsNamedBy(namespace: string, twins: JobRun[]): Promise<StoredJob[]> {
    const named = twins.flatMap(({ spec }) => (spec.outcome === 'Running' ? spec.job : (spec.forgetWith ?? [])));
    const jobs = await Promise.all(named.map((identity) => refetchJob(api, { namespace, ...identity })));
    return jobs.filter((job) => job !== undefined);
  }

  async function waitingOf(namespace: string, of: Plan, { policies, waits }: JobQuery): Promise<JobObservation> {
    if (waits === 'not') return nothing();
    const { sent, settings } = of;
    const missing = await readMissing(waitDeps, {
      namespace,
      prerequisites: settings['wait-for'],
      policies,
      waiter: sent,
    });
    const awaitedBy = (node: string): readonly string[] => deps.order?.awaitedBy(namespace, node) ?? [];
    const cycle = cycleFrom(`job/${sent.metadata.name}`, missing.map(objectOf), awaitedBy);
    const ahead = settings.concurrency === 'queue' ? deps.order?.aheadInQueue(namespace, of, policies) : undefined;
    return { ...nothing(), missing, cycle, ahead };
  }

  async function job(namespace: string, of: Plan, query: JobQuery): Promise<JobObservation> {
    const waiting = await waitingOf(namespace, of, query);
    const isSettled = waiting.missing.length > 0 || waiting.ahead || of.settings.run === 'never';
    return query.waits === 'first' && isSettled ? waiting : { ...waiting, ...(await evidenceOf(namespace, of, query)) };
  }

  /** What tells whether the Job is a duplicate. */
  async function evidenceOf(namespace: string, of: Plan, query: JobQuery): Promise<Partial<JobObservation>> {
    const stored = query.runs ?? (await relatedRuns(ledger, namespace, of));
    const twins = twinsOf(of, stored);
    const run = query.runs?.[0] ?? twins.find(({ spec }) => spec.series === of.series);
    const compares = !runsEveryTime(of) && (run ?? twins[0]) !== undefined;
    const ask = <T>(name: keyof Facts, what: string, read: () => Promise<Fact<T>>): Promise<Fact<T>> =>
      (query.only?.includes(name) ?? true) ? fact(what, read()) : Promise.resolve(NOT_ASKED);
    const [named, inputs, identities, deploy, databases] = await Promise.all([
      ask('jobs', 'the Jobs of the namespace', () => jobsNamedBy(namespace, twins).then(known)),
      ask('inputs', 'its inputs', () => readInputs(deps, namespace, of, query.startedAtMs).then(known)),
      ask('identities', 'its ServiceAccount, or what it is bound to', () =>
        readIdentities(deps, namespace, of).then(known),
      ),
      ask('deploy', 'the objects of its release', async () => {
        const found = await finderOf(of.origin.sender)?.ofJob({
          ...query,
          namespace,
          plan: of,
          run: compares ? run : undefined,
        });
        return found ?? known(undefined);
      }),
      compares && heedsDatabases(of)
        ? ask('databases', 'the workloads, pods and claims of the namespace', () =>
            readDatabases(api, namespace, of.sent).then(known),
          )
        : NOT_ASKED,
    ]);
    // A Helm operator adds the owner as it creates a hook, so a file, or the copy that `jobgate rerun` creates, has none.
    if (identities.is === 'known' && (requestOf(of.sent) || (query.upcoming && deployerOf(of.origin).setsOwners)))
      identities.value.owner ??= run?.spec.context?.owner;

    const { states, ...ledgerNow } = runsAsTheyStand(stored, twins, valueOf(named) ?? []);
    const jobs = named.is === 'known' ? known(states) : named;
    const facts = { jobs, inputs, identities, deploy, databases, lastGap: known(deps.lastGap(namespace)) };
    const parts = digestParts(of, namespace, deps.digester());
    return { ...ledgerNow, nowMs: api.nowMs(), inAudit: query.inAudit, facts, parts };
  }

  return {
    plan,
    job,
    nothing,
    helm,
    inputs: (namespace, of) => readInputs(deps, namespace, of),
    missing: (query) => readMissing(waitDeps, query),
    async missingForPod(query) {
      const [kind, name = ''] = query.pod.workload.split('/');
      const isJob = ({ kind: awaited }: Prerequisite): boolean => awaited === 'job';
      const owner =
        kind === 'job' && query.prerequisites.some(isJob) ? await findJob(api, query.namespace, name) : undefined;
      const series = owner && plan(owner, query.policies).series;
      // A chart may give all of its pods one annotation, also those of the Job that the rest wait for.
      const prerequisites = query.prerequisites.filter((one) => !isJob(one) || partsOfName(one)[0] !== series);
      return readMissing(waitDeps, { ...query, prerequisites });
    },
    async withRevisionStem(namespace, of, policies, moment) {
      const { sent, origin, sources } = of;
      const [, stem, suffix] =
        /^(.+)-([1-9]\d*)$/.exec(sent.metadata.generateName ? '' : (sent.metadata.name ?? '')) ?? [];
      if (!stem || sources.series || sources.version || origin.kind === 'managed') return of;
      // Such a name is also how a chart has a repair run each time, so it stays unless repairs are told in another way.
      if (!deps.config().detectRepairs) return of;
      const found = valueOf(await helm.revisionOf(namespace, of, moment));
      return found && (await helm.isRevisionNumber(found, Number(suffix)))
        ? plan(sent, policies, { ...origin, stem })
        : of;
    },
  };
}
