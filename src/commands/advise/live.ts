/** Surveys a namespace: its Jobs, and the hooks of its Helm releases. jobgate need not be installed. */
import { find, list, tolerating, type KubeApi } from '../../cluster/client/api.js';
import { namespaceExists, readPolicies } from '../../cluster/client/namespaces.js';
import { JOB_RUNS, JOBS, SERVICE_ACCOUNTS } from '../../cluster/client/resources.js';
import {
  accountAround,
  clusterRbac,
  imagesAround,
  type Account,
  type Rbac,
} from '../../cluster/evidence/surroundings.js';
import { readInstallation } from '../../cluster/evidence/witnesses.js';
import { readConfig } from '../../cluster/self/own-state.js';
import { serviceAccountOf, type Job, type StoredJob } from '../../rules/job/job.js';
import { classify } from '../../rules/plan/classify.js';
import { planJob, planStored, whyLeftAlone, type Plan } from '../../rules/plan/plan.js';
import type { Sign, Surroundings } from '../../rules/plan/signs/sign.js';
import { repairSigns } from '../../rules/plan/signs/signs.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { DEFAULT_CONFIG } from '../../runtime/config.js';
import { UserError } from '../../runtime/errors.js';
import type { Cluster } from '../shared/connect.js';
import { describeMode, findMode, findOwnNamespace } from '../shared/installation.js';
import { readReleaseHooks, type ReleaseHooks } from '../shared/release-hooks.js';
import { selectingNone } from '../shared/unmatched.js';
import type { AdvisedJob, Survey } from './subject.js';

type Look = (plan: Plan, from?: ReleaseHooks) => Promise<Sign[]>;

function createLook(api: KubeApi, namespace: string): Look {
  const cluster = clusterRbac(api);
  let bindings: ReturnType<Rbac['bindings']> | undefined;
  const rbac: Rbac = { ...cluster, bindings: () => (bindings ??= cluster.bindings()) };

  async function accountOf(job: Job, from?: ReleaseHooks): Promise<Surroundings['account']> {
    const live = await find<Account>(api, { resource: SERVICE_ACCOUNTS, namespace, name: serviceAccountOf(job) });
    return accountAround(namespace, job, live, from?.rbac ?? [], rbac);
  }
  async function imagesOf(plan: Plan, from?: ReleaseHooks): Promise<string[]> {
    const installation = from
      ? { identified: true, releases: [{ id: `helm/${from.release}`, witnesses: [] }] }
      : await readInstallation(api, namespace, plan);
    return imagesAround(api, namespace, plan, installation);
  }
  return async (plan, from) => {
    if (whyLeftAlone(plan)) return [];
    const [account, images] = await Promise.all([
      tolerating([403], accountOf(plan.sent, from)),
      tolerating([403], imagesOf(plan, from)),
    ]);
    return repairSigns(plan.sent, { account, images });
  };
}

const nameOf = ({ metadata }: Job): string | undefined => metadata.generateName || metadata.name;

export async function surveyNamespace({ api, namespace }: Cluster, ownNamespaceFlag?: string): Promise<Survey> {
  if ((await tolerating([403], namespaceExists(api, namespace))) === false)
    throw new UserError(`there is no namespace ${namespace}. Check -n`);
  const ownNamespace = await findOwnNamespace(api, ownNamespaceFlag);
  const [jobs, policies = [], runs, { releases, unread }, config, mode] = await Promise.all([
    list<StoredJob>(api, { resource: JOBS, namespace }),
    tolerating([404], readPolicies(api, namespace)),
    tolerating([403, 404], list<JobRun>(api, { resource: JOB_RUNS, namespace })),
    readReleaseHooks(api, namespace),
    tolerating([403], readConfig(api, ownNamespace)),
    findMode(api, namespace, ownNamespace),
  ]);

  const look = createLook(api, namespace);
  const subjects: AdvisedJob[] = [];
  async function add(plan: Plan, source: string, from?: ReleaseHooks): Promise<void> {
    subjects.push({ plan, namespace, source, repairSigns: await look(plan, from), objects: [] });
  }
  // A hook that still exists shows its owner and its sender, which the record does not.
  for (const job of jobs) {
    const from = releases.find((release) => release.jobs.some((hook) => nameOf(hook) === nameOf(job)));
    await add(planStored(job, policies), 'cluster', from);
  }
  for (const from of releases) {
    for (const hook of from.jobs.filter((one) => !jobs.some((job) => nameOf(job) === nameOf(one)))) {
      const plan = planJob(hook, { policies, origin: classify(hook, { sender: 'helm' }) });
      await add(plan, `release ${from.release}, revision ${from.revision}`, from);
    }
  }

  const notes = unread.map((cause) => `Hooks may be missing: ${cause}.`);
  if (mode === 'audit' || mode === 'off')
    notes.push(`This is what enforce would do: ${describeMode(mode, namespace)}.`);
  const sent = subjects.map(({ plan }) => plan.sent);
  const unmatched = unread.length > 0 ? [] : selectingNone(policies, sent, runs);
  return { subjects, unmatched, detectRepairs: (config ?? DEFAULT_CONFIG).detectRepairs, notes };
}
