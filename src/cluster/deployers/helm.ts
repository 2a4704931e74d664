/** Finds the release and the revision that a Job of Helm's is part of. */
import { deployerOf } from '../../rules/deployers/deployers.js';
import { lastRevisionOf, type Deploy, type EarlierRevision, type Intent } from '../../rules/facts/deploy.js';
import { known, unreadable, type Fact } from '../../rules/facts/fact.js';
import { helmEventsOf, undoesWork } from '../../rules/job/hooks.js';
import type { Job, JobSpec } from '../../rules/job/job.js';
import type { Plan } from '../../rules/plan/plan.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { requestOf } from '../../rules/runs/tokens.js';
import { tolerating } from '../client/api.js';
import type { DeployFinder, Moment, ReaderDeps, ReleaseQuery } from './finder.js';
import { firstJobThatRan } from './helm-hooks.js';
import { jobOf, namesByRevision, type HelmRevision } from './helm-record.js';
import { DRIVERS, isUnderWay, latestOfEach, type RevisionHead } from './helm-storage.js';

export interface FoundRevision {
  head: RevisionHead;
  revision: HelmRevision;
  /** Of every revision of its release that is on record. */
  heads: RevisionHead[];
}

export interface HelmFinder extends DeployFinder {
  /** The revision that holds the Job. For an upcoming Job, that is the latest. */
  revisionOf(namespace: string, plan: Plan, moment?: Moment): Promise<Fact<FoundRevision | undefined>>;
  /** Whether a name that ends in this number is known to have it from `.Release.Revision`. */
  isRevisionNumber(found: FoundRevision, number: number): Promise<boolean>;
  /** The Job's spec in the revision under way. A patch of Helm 3's does not show all of it. */
  specOf(namespace: string, plan: Plan): Promise<JobSpec | undefined>;
}

/** More unseen revisions than Helm keeps. */
const MAX_HISTORY = 10;
/** More releases under way than a namespace has. */
const MAX_CANDIDATES = 50;

const DAMAGED = unreadable('a Helm release Secret in the namespace is damaged or too large');
const AMBIGUOUS = unreadable(
  "Helm's release Secrets do not show which release it belongs to. Label the Job app.kubernetes.io/instance with its release",
);

const nameIn = (id: string | undefined): string | undefined => id?.slice('helm/'.length);
const isHelmHook = ({ sent }: Plan): boolean => helmEventsOf(sent).length > 0;

const jobNamed = (jobs: readonly Job[], namespace: string, name: string | undefined): Job | undefined =>
  jobs.find(({ metadata }) => metadata.name === name && (metadata.namespace || namespace) === namespace);

function operationIn({ head, revision }: Omit<FoundRevision, 'heads'>): Deploy['operation'] {
  if (revision.isRollback) return 'rollback';
  return head.status === 'pending-install' || head.number === 1 ? 'install' : 'upgrade';
}

function operationOf(
  { head, revision }: FoundRevision,
  { upcoming, startedAtMs }: Moment,
  isHook: boolean,
  run?: JobRun,
): Deploy['operation'] {
  if (upcoming) return 'upgrade';
  if (head.status === 'uninstalling') return 'uninstall';
  // A hook that is seen late was part of its revision, although that has ended since.
  const isLateHook = isHook && startedAtMs !== undefined;
  // Without `--wait`, a rollback ends as soon as it has created an ordinary Job, before that Job is judged.
  const isNewRollback =
    !isHook && revision.isRollback && (run?.spec.context?.release?.revision ?? Infinity) < head.number;
  return isUnderWay(head) || isLateHook || isNewRollback ? operationIn({ head, revision }) : 'none';
}

/** A rollback can begin while an upgrade's ordinary Job is still held. That Job is no part of it. */
function predatesRollback({ head, revision }: FoundRevision, namespace: string, plan: Plan): boolean {
  const { name, creationTimestamp = '' } = plan.sent.metadata;
  if (!revision.isRollback || isHelmHook(plan)) return false;
  return !jobNamed(revision.jobs, namespace, name) || Date.parse(creationTimestamp) < head.createdMs;
}

/** How Helm's record names a hook. */
const hookNameOf = ({ sent: { metadata } }: Plan): string | undefined => (metadata.generateName ? '' : metadata.name);

/** An ordinary Job names its release, so only a hook has to be looked for. */
function holdsJob({ hooks, number, release, isRollback }: HelmRevision, plan: Plan, { upcoming }: Moment): boolean {
  if (!isHelmHook(plan)) return true;
  // A rollback lists the upgrade hooks too. One that a failed upgrade left behind is no part of it.
  if (isRollback && !upcoming && !requestOf(plan.sent) && !undoesWork(plan.sent)) return false;
  const name = hookNameOf(plan);
  // A name may end in the number of its revision, and the upcoming one is not on record yet.
  const names = upcoming ? [name, name?.replace(/-\d+$/, `-${number}`)] : [name];
  // The next revision may add a hook, and then only its label says whose it is.
  const addsHook = upcoming && nameIn(deployerOf(plan.origin).releases?.hint?.(plan.sent)) === release;
  return Boolean(addsHook) || hooks.some((hook) => hook.kind === 'Job' && names.includes(hook.name));
}

export function createHelmFinder(deps: ReaderDeps): HelmFinder {
  const { helmStorage: storage } = deps;

  /** Of several that have a hook of this name, a crash may have left one pending. The other is running the hook. */
  async function runningHook(found: FoundRevision[], name: string | undefined): Promise<FoundRevision[]> {
    const current = await Promise.all(found.map(({ head }) => storage.read(head, true)));
    return found.filter((_, index) =>
      current[index]?.hooks.some((hook) => hook.name === name && hook.lastRun?.phase === 'Running'),
    );
  }

  async function search(
    namespace: string,
    plan: Plan,
    all: RevisionHead[],
    moment: Moment,
  ): Promise<Fact<FoundRevision | undefined>> {
    const { sent } = plan;
    const isLate = moment.startedAtMs !== undefined;
    const createdMs = isLate ? Date.parse(sent.metadata.creationTimestamp ?? '') : Infinity;
    // `jobgate rerun` creates a hook of the latest revision while Helm is doing nothing.
    const needsPending = isHelmHook(plan) && !moment.upcoming && !isLate && requestOf(sent) === undefined;
    const candidates = latestOfEach(all.filter((head) => head.createdMs <= createdMs)).filter((head) =>
      needsPending ? isUnderWay(head) : head.status !== 'uninstalled',
    );
    if (candidates.length > MAX_CANDIDATES) return AMBIGUOUS;
    let found: FoundRevision[] = [];
    for (const head of candidates) {
      const revision = await storage.read(head);
      if (!revision) return DAMAGED;
      if (revision.namespace === namespace && holdsJob(revision, plan, moment))
        found.push({ head, revision, heads: all.filter(({ release }) => release === head.release) });
    }
    if (found.length <= 1) return known(found[0]);
    found = await runningHook(found, hookNameOf(plan));
    return found.length === 1 ? known(found[0]) : AMBIGUOUS;
  }

  async function revisionOf(
    namespace: string,
    plan: Plan,
    moment: Moment = {},
  ): Promise<Fact<FoundRevision | undefined>> {
    const { releases } = deployerOf(plan.origin);
    const declared = nameIn(releases?.of(plan.sent, 'Job'));
    if (!deps.config().helmReleases || !releases?.recordsIn || !(isHelmHook(plan) || declared)) return known(undefined);
    // A hook only hints at its release, so the hint is tried first and then every release.
    const names = isHelmHook(plan) ? [...new Set([nameIn(releases.hint?.(plan.sent)), undefined])] : [declared];
    const places = DRIVERS.flatMap((driver) =>
      releases.recordsIn!(plan.sent, namespace).map((home) => ({ driver, home })),
    );
    // Where jobgate itself has no right to read, it has no record, as if the chart value had withheld it.
    const refused = deps.person ? unreadable('you may not read its Helm release Secret') : known(undefined);
    let result: Fact<FoundRevision | undefined> = known(undefined);
    for (const name of names) {
      for (const { driver, home } of places) {
        const searching = storage.list(driver, home, name).then((heads) => search(namespace, plan, heads, moment));
        const fact = (await tolerating([403, 404], searching)) ?? refused;
        if (fact.is === 'known' && fact.value) return fact;
        if (result.is === 'known') result = fact;
      }
    }
    return result;
  }

  /** With the content of those that the checks on this run need. A repeat is compared with the revision before it. */
  function historyOf(heads: RevisionHead[], run: JobRun | undefined, mayRepeat: boolean): Promise<EarlierRevision[]> {
    const last = (run && lastRevisionOf(run, heads)) ?? Infinity;
    // A run's own mark spares reading its revision, unless its digest is not to be compared with this reader's.
    const trustsMark = run?.spec.context?.release && !run.spec.context.provisional && deps.digester() && !mayRepeat;
    const isNeeded = (number: number, index: number): boolean =>
      (mayRepeat && index === 0) || (number === last ? !trustsMark : number > last && index < MAX_HISTORY);
    return Promise.all(
      heads.map(async (head, index) => {
        const { number, status, createdMs } = head;
        const revision = isNeeded(number, index) ? await storage.read(head) : undefined;
        const content = revision && {
          installedAt: revision.installedAt,
          digest: revision.digest,
          isRollback: revision.isRollback,
        };
        return { number, status, createdMs, content };
      }),
    );
  }

  function markOf({ head, revision }: FoundRevision, number = head.number): NonNullable<Deploy['revision']> {
    const storedIn = head.namespace === revision.namespace ? undefined : head.namespace;
    return { installedAt: revision.installedAt, revision: number, digest: revision.digest, storedIn, earlier: [] };
  }

  async function isRevisionNumber({ head, revision, heads }: FoundRevision, number: number): Promise<boolean> {
    // A rollback creates the Jobs of the revision that it returns to.
    if (number !== head.number && !revision.isRollback) return false;
    const read = (wanted: number): Promise<HelmRevision | undefined> | undefined =>
      heads.filter((one) => one.number === wanted).map((one) => storage.read(one))[0];
    const named = await read(number);
    if (!named) return false;
    return namesByRevision(named, named.numbering.thisNumber.length > 0 ? await read(number - 1) : undefined);
  }

  async function intentOf(
    found: FoundRevision,
    { namespace, name, job: live, isOfSeries }: ReleaseQuery,
  ): Promise<Intent | undefined> {
    const { head, revision, heads } = found;
    // Helm creates a revision's pre-hooks before anything that could be asking.
    const event = `post-${operationIn(found)}`;
    const index = revision.hooks.findIndex((one) => {
      const job = jobOf(one);
      return job && one.events.includes(event) && (one.name === name || isOfSeries?.(job));
    });
    const hook = revision.hooks[index] && jobOf(revision.hooks[index]);
    if (hook) {
      const succeeded = (await storage.read(head, true))?.hooks[index]?.lastRun?.phase === 'Succeeded';
      return { to: 'run-hook', job: hook, succeeded };
    }
    const job = jobNamed(revision.jobs, namespace, name) ?? revision.jobs.find((one) => isOfSeries?.(one));
    // A revision that failed may not have reached the Job, unless it is the one that created it.
    const createdMs = Date.parse(live?.metadata.creationTimestamp ?? '');
    const applied = heads.slice(1).find((one) => one.status !== 'failed' || one.createdMs <= createdMs);
    const before = job && applied && (await storage.read(applied));
    return job && { to: 'apply', job, previous: jobNamed(before?.jobs ?? [], namespace, job.metadata.name) };
  }

  async function underWayOf(found: FoundRevision, query: ReleaseQuery): Promise<Deploy['underWay']> {
    const { resource, namespace, name, number, status, resourceVersion, createdMs } = found.head;
    const hasFailed = status === 'failed';
    if (!hasFailed && !status.startsWith('pending')) return undefined;
    // A failed revision stays as it is, so it is the next one that tells of a change.
    const next = { name: name.replace(/\d+$/, String(number + 1)), polledFrom: '' };
    const trigger = { resource, namespace, ...(hasFailed ? next : { name, polledFrom: resourceVersion }) };
    return { sinceMs: createdMs, intent: await intentOf(found, query), trigger, hasFailed };
  }

  return {
    revisionOf,
    isRevisionNumber,
    async ofJob(query) {
      const { namespace, plan, run, upcoming } = query;
      const fact = await revisionOf(namespace, plan, query);
      if (fact.is !== 'known' || !fact.value) return fact as Fact<undefined>;
      const found = fact.value;
      const number = found.head.number + (upcoming ? 1 : 0);
      const operation = predatesRollback(found, namespace, plan)
        ? 'upgrade'
        : operationOf(found, query, isHelmHook(plan), run);
      const mayRepeat = run !== undefined && deployerOf(plan.origin).reconciles(plan.sent);
      const [earlier, jobThatRan] = await Promise.all([
        historyOf(
          found.heads.filter((head) => head.number < number),
          run,
          mayRepeat,
        ),
        mayRepeat && operation === 'upgrade' && !upcoming
          ? firstJobThatRan(deps, query, found.revision, found.head.createdMs)
          : undefined,
      ]);
      const revision = { ...markOf(found, number), earlier, jobThatRan };
      return known({ release: `helm/${found.revision.release}`, operation, revision, witnesses: [] });
    },

    async ofRelease(query) {
      const { namespace, release, job, run } = query;
      const refused = unreadable("Helm's release Secret may not be read");
      if (!deps.config().helmReleases) return refused;
      const homes = job ? deployerOf({ sender: 'helm' }).releases!.recordsIn!(job, namespace) : [namespace];
      const home = run?.spec.context?.release?.storedIn ?? homes.at(-1)!;
      let heads: RevisionHead[] | undefined = [];
      for (const driver of DRIVERS)
        if (heads?.length === 0) heads = await tolerating([403], storage.list(driver, home, nameIn(release)));
      const [head] = heads ?? [];
      if (!heads || !head || head.status === 'uninstalled') return heads ? known(undefined) : refused;
      const revision = await storage.read(head);
      if (!revision) return DAMAGED;
      const found = { head, revision, heads };
      const underWay = await underWayOf(found, query);
      // The run may be of the latest revision itself. Only one that has no mark needs any content.
      const earlier = await historyOf(heads, run?.spec.context?.release ? undefined : run, false);
      const operation = operationOf(found, {}, false);
      return known({ release, operation, revision: { ...markOf(found), earlier }, witnesses: [], underWay });
    },

    async specOf(namespace, plan) {
      const fact = await revisionOf(namespace, plan);
      const found = fact.is === 'known' && fact.value && isUnderWay(fact.value.head) ? fact.value : undefined;
      return jobNamed(found?.revision.jobs ?? [], namespace, plan.sent.metadata.name)?.spec;
    },
  };
}
