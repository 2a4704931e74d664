/** Deleting a deployer's finished ordinary Job forgets its run. */
import type { CachedRun } from '../../cluster/cache/run-index.js';
import { refetchJob } from '../../cluster/client/jobs.js';
import { JOB_RUNS } from '../../cluster/client/resources.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import type { ControllerDeps } from '../deps.js';

type Forgettable = Pick<CachedRun, 'series' | 'outcome'> & Partial<Pick<CachedRun, 'forgetWith'>>;

/** In a series that spans names the deployer removes old Jobs itself, so only `decide` can tell what that meant. */
export const lagsBehindJob = ({ view }: ControllerDeps, { outcome, forgetWith, series }: Forgettable): boolean =>
  outcome === 'Complete' && forgetWith?.name === series && !view.jobs.get(forgetWith.uid);

export async function followJob(deps: ControllerDeps, run: JobRun): Promise<void> {
  const { namespace, name } = run.metadata;
  const { forgetWith } = run.spec;
  if (!forgetWith || (await refetchJob(deps.api, { namespace, ...forgetWith }))) return;
  await deps.ledger.remove(run);
  const message = `forgotten: the finished Job ${forgetWith.name} was deleted`;
  deps.log.info({ namespace, run: name }, message);
  deps.events.emit(JOB_RUNS, run, 'Forgotten', message);
}
