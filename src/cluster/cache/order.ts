/** Who waits for whom, as the watches show it. */
import type { Missing } from '../../rules/facts/observation.js';
import type { Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { objectOf, partsOfName, type Prerequisite } from '../../rules/plan/setting-values.js';
import { resolveSettings } from '../../rules/plan/settings.js';
import { isSelectedBy } from '../../rules/pods/pod.js';
import type { JobIdentity } from '../../rules/runs/job-run.js';
import type { CachedJob } from './job-index.js';
import { claimantOf } from './run-index.js';
import type { View } from './view.js';

type Place = Pick<CachedJob, 'namespace' | 'series' | 'uid' | 'queuedAtMs'>;

/** The unfinished Job of the series that is next before this one: any that runs, or is held and came earlier. */
function nextBefore({ jobs, runs }: View, own: Place, policies: readonly JobPolicy[]): CachedJob | undefined {
  // Replicas may differ on who came first. A Job that has claimed its version keeps its turn, since its twins wait for it.
  const claimants = new Set(runs.ofSeries(own.namespace, own.series).map((run) => claimantOf(run)?.uid));
  const order = (a: Place, b: Place): number =>
    Number(claimants.has(b.uid)) - Number(claimants.has(a.uid)) ||
    a.queuedAtMs - b.queuedAtMs ||
    a.uid.localeCompare(b.uid);
  // A Job was cached under the policies that the watch had shown by then, which after a restart may be none.
  const setSeries = policies.filter(({ spec }) => spec?.settings?.series !== undefined);
  const seriesOf = ({ series, selectable: of }: CachedJob): string =>
    of && (of.byPolicy || setSeries.length > 0)
      ? resolveSettings(of.job, of.origin, setSeries).settings.series
      : series;
  const isAhead = (job: CachedJob): boolean =>
    job.uid !== own.uid &&
    !job.finished &&
    !job.departed &&
    !job.paused &&
    (!job.held || order(job, own) < 0) &&
    seriesOf(job) === own.series;
  return [...jobs.inNamespace(own.namespace)].filter(isAhead).sort(order).at(-1);
}

export function aheadInQueue(
  view: View,
  namespace: string,
  { sent, series }: Plan,
  policies: readonly JobPolicy[],
): JobIdentity | undefined {
  const { uid = '' } = sent.metadata;
  const ahead = nextBefore(
    view,
    { namespace, series, uid, queuedAtMs: view.jobs.get(uid)?.queuedAtMs ?? Infinity },
    policies,
  );
  return ahead && { name: ahead.name, uid: ahead.uid };
}

/** A wait for another version than that of the Job now held is a wait for a run, which may be long done. */
function restsOnObject({ jobs }: View, namespace: string, prerequisite: Prerequisite): boolean {
  const [name, version] = partsOfName(prerequisite);
  if (prerequisite.kind !== 'job' || version === undefined) return true;
  return jobs.named(namespace, name)?.waiting?.versions.includes(version) ?? false;
}

/** The objects, as KIND/NAME, on which these waits rest. */
export const objectsBehind = (view: View, namespace: string, prerequisites: readonly Prerequisite[]): string[] =>
  prerequisites.filter((one) => restsOnObject(view, namespace, one)).map(objectOf);

/** No watch shows a Service's selector, so it is known only once the check of a gated pod has reached that Service. */
function workloadsBehind(view: View, namespace: string, service: string, known: readonly Missing[]): string[] {
  const pods = view.pods.allGated().filter((pod) => pod.namespace === namespace);
  const services = [...known, ...pods.flatMap(({ finding }) => finding?.services ?? [])];
  const { selector } = services.find(({ name }) => name === service) ?? {};
  return [...new Set(pods.filter(({ labels }) => isSelectedBy(selector, labels)).map(({ workload }) => workload))];
}

/**
 * What the object of this KIND/NAME is itself waiting for. A workload waits for what its gated pods do, and a Service
 * that is not ready for the workloads whose gated pods it selects.
 */
export function awaitedBy(
  view: View,
  namespace: string,
  node: string,
  services: readonly Missing[] = [],
): readonly string[] {
  const [kind, name = ''] = node.split('/');
  if (kind === 'service') return workloadsBehind(view, namespace, name, services);
  const job = kind === 'job' ? view.jobs.named(namespace, name) : undefined;
  if (!job?.waiting || job.finished) {
    const pods = view.pods.allGated().filter((pod) => pod.workload === node && pod.namespace === namespace);
    return [...new Set(pods.flatMap(({ finding }) => objectsBehind(view, namespace, finding?.missing ?? [])))];
  }
  const ahead = job.waiting.inQueue ? nextBefore(view, job, view.policiesIn(namespace)) : undefined;
  const awaited = objectsBehind(view, namespace, job.waiting.for);
  return ahead ? [...awaited, `job/${ahead.name}`] : awaited;
}
