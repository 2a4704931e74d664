/** Deleting a deployer's finished ordinary Job forgets its run. Pods that wait for that Job must still be able to start. */
import type { CachedRun } from '../../cluster/cache/run-index.js';
import { refetchJob } from '../../cluster/client/jobs.js';
import { JOB_RUNS } from '../../cluster/client/resources.js';
import { type JobRun } from '../../rules/runs/job-run.js';
import { awaitedByPods, forgotten } from '../../rules/runs/transitions.js';
import type { ControllerDeps } from '../deps.js';

type Forgettable = Pick<CachedRun, 'namespace' | 'series' | 'outcome'> &
  Partial<Pick<CachedRun, 'forgetWith' | 'awaitedByPods'>>;

/** In a series that spans names the deployer removes old Jobs itself, so only `decide` can tell what that meant. */
const goesWithJob = ({ outcome, forgetWith, series }: Forgettable): boolean =>
  outcome === 'Complete' && forgetWith?.name === series;

const isOrphaned = ({ view }: ControllerDeps, run: Forgettable): boolean =>
  goesWithJob(run) && !view.jobs.get(run.forgetWith!.uid);

/** It is written down while there are such pods, because a workload that is scaled to zero has none. */
const isNewlyAwaited = ({ view }: ControllerDeps, run: Forgettable): boolean =>
  goesWithJob(run) && !run.awaitedByPods && view.pods.waitForJob(run.namespace, run.series);

/** Whether memory shows anything for `followJob` to do. */
export const lagsBehindJob = (deps: ControllerDeps, run: Forgettable): boolean =>
  isNewlyAwaited(deps, run) || isOrphaned(deps, run);

export async function followJob(deps: ControllerDeps, run: JobRun): Promise<void> {
  const { api, ledger } = deps;
  const { namespace, name } = run.metadata;
  const facts = { ...run.spec, namespace };
  // The write brings the run back here, if its Job is gone too.
  if (isNewlyAwaited(deps, facts)) return void (await ledger.save(awaitedByPods(run)));
  const { forgetWith } = run.spec;
  if (!forgetWith || !isOrphaned(deps, facts) || (await refetchJob(api, { namespace, ...forgetWith }))) return;
  await (run.spec.awaitedByPods ? ledger.save(forgotten(run)) : ledger.remove(run));
  const message = `forgotten: the finished Job ${forgetWith.name} was deleted`;
  deps.log.info({ namespace, run: name }, message);
  deps.events.emit(JOB_RUNS, run, 'Forgotten', message);
}
