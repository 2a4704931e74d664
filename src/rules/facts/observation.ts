/** What the observer has read about one Job. The webhook, the controller and the commands all ask their questions of this. */
import { runsBeforeInstall } from '../job/hooks.js';
import type { StringMap } from '../job/job.js';
import type { Plan } from '../plan/plan.js';
import type { Prerequisite } from '../plan/setting-values.js';
import type { Unready } from '../prerequisites/kind.js';
import { showsInstallation, type Input, type RunContext } from '../runs/context.js';
import { installationOf } from '../runs/installation.js';
import type { JobIdentity, JobRun } from '../runs/job-run.js';
import type { Database } from './databases.js';
import type { Deploy } from './deploy.js';
import { NOT_ASKED, valueOf, type Fact } from './fact.js';

export interface FactValues {
  /** By UID, the Jobs that the runs name and that still exist. An `idle` one is finished or suspended. */
  jobs: ReadonlyMap<string, 'held' | 'running' | 'idle'>;
  inputs: {
    keyId?: string;
    /** `hidden` says why a person cannot compare an input that jobgate could. */
    inputs: (Input & { hidden?: string })[];
    /** When one was last written. */
    writtenMs: number;
  };
  identities: Pick<RunContext, 'owner' | 'serviceAccount'> & {
    boundTo: NonNullable<RunContext['boundTo']>;
    /** When the youngest `bound-to` object was created, and when the ServiceAccount was. */
    boundMs: number;
    accountMs: number;
  };
  /** Undefined if the Job belongs to no release, or jobgate is given no record of it. */
  deploy: Deploy | undefined;
  databases: Database[];
  /** The end of the last time in which jobgate could not see the namespace. */
  lastGap: string | undefined;
}

export type Facts = { [Name in keyof FactValues]: Fact<FactValues[Name]> };

export const NO_FACTS: Facts = {
  jobs: NOT_ASKED,
  inputs: NOT_ASKED,
  identities: NOT_ASKED,
  deploy: NOT_ASKED,
  databases: NOT_ASKED,
  lastGap: NOT_ASKED,
};

/** A prerequisite that is not ready. */
export type Missing = Prerequisite & Unready;

/** What stands before a Job or a pod. */
export interface Waiting {
  missing: readonly Missing[];
  /** The references by which it waits for itself. */
  cycle?: string[];
  /** The Job of its series that is next before it in the queue. */
  ahead?: JobIdentity;
}

export interface Observation extends Waiting {
  /** By the API server's clock. */
  nowMs: number;
  /** The chart value `defaults.detectRepairs`. */
  detectRepairs: boolean;
  /** The question is what `enforce` would do. */
  inAudit?: boolean;
  /** The runs of the series, and those with the version-hash. */
  runs: readonly JobRun[];
  facts: Facts;
  /** Digests of the Job's parts, to say what differs. */
  parts?: StringMap;
}

/** The context to record for a run that starts now. Undefined unless all of it was read. */
export function contextOf({ sent }: Plan, facts: Facts): RunContext | undefined {
  if (facts.inputs.is !== 'known' || facts.identities.is !== 'known') return undefined;
  const [{ keyId, inputs }, { owner, serviceAccount, boundTo }] = [facts.inputs.value, facts.identities.value];
  const context = { keyId, inputs: inputs.map(({ hidden, ...input }) => input), owner, serviceAccount, boundTo };
  const deploy = valueOf(facts.deploy);
  if (!deploy) return context;
  const { installedAt = '', revision = 0, digest = '', storedIn } = deploy.revision ?? {};
  const placed = {
    ...context,
    installation: installationOf(deploy.release, deploy.witnesses),
    release: deploy.revision && { installedAt, revision, digest, storedIn },
    deploy: deploy.source,
  };
  return { ...placed, awaitsWitnesses: (!showsInstallation(placed) && runsBeforeInstall(sent)) || undefined };
}
