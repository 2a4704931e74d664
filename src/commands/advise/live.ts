/** Surveys a namespace: its Jobs, and the hooks of its Helm releases. jobgate need not be installed. */
import { list, tolerating } from '../../cluster/client/api.js';
import { namespaceExists } from '../../cluster/client/namespaces.js';
import { JOB_RUNS, JOBS } from '../../cluster/client/resources.js';
import { readReleaseHooks } from '../../cluster/deployers/helm-releases.js';
import { type Job, type StoredJob } from '../../rules/job/job.js';
import { classify } from '../../rules/plan/classify.js';
import { isClusterPolicy } from '../../rules/plan/policy.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { UserError } from '../../runtime/errors.js';
import type { Cluster } from '../shared/connect.js';
import { describeMode, findMode, findOwnNamespace } from '../shared/installation.js';
import { createReader } from '../shared/observer.js';
import { HIDDEN_POLICIES, readVisiblePolicies } from '../shared/policies.js';
import { selectingNone } from '../shared/unmatched.js';
import type { AdvisedJob, Survey } from './subject.js';

const nameOf = ({ metadata }: Job): string | undefined => metadata.generateName || metadata.name;

export async function surveyNamespace({ api, namespace }: Cluster, ownNamespaceFlag?: string): Promise<Survey> {
  if ((await tolerating([403], namespaceExists(api, namespace))) === false)
    throw new UserError(`there is no namespace ${namespace}. Check -n`);
  const ownNamespace = await findOwnNamespace(api, ownNamespaceFlag);
  const [jobs, { policies = [], isPartial } = {}, runs, { releases, unread }, { observer, deps }, mode] =
    await Promise.all([
      list<StoredJob>(api, { resource: JOBS, namespace }),
      tolerating([404], readVisiblePolicies(api, namespace)),
      tolerating([403, 404], list<JobRun>(api, { resource: JOB_RUNS, namespace })),
      readReleaseHooks(api, namespace),
      createReader(api, ownNamespace),
      findMode(api, namespace, ownNamespace),
    ]);

  // A hook that still exists shows its owner and its sender, which the record does not.
  const subjects: AdvisedJob[] = jobs.map((job) => ({
    plan: observer.plan(job, policies),
    namespace,
    source: 'cluster',
    objects: [],
  }));
  for (const { release, revision, jobs: hooks } of releases) {
    for (const hook of hooks.filter((one) => !jobs.some((job) => nameOf(job) === nameOf(one)))) {
      const plan = observer.plan(hook, policies, classify(hook, { sender: 'helm' }));
      subjects.push({ plan, namespace, source: `release ${release}, revision ${revision}`, objects: [] });
    }
  }

  const notes = unread.map((cause) => `Hooks may be missing: ${cause}.`);
  if (mode === 'audit' || mode === 'off')
    notes.push(`This is what enforce would do: ${describeMode(mode, namespace)}.`);
  if (isPartial) notes.push(`Note that ${HIDDEN_POLICIES}.`);
  const sent = subjects.map(({ plan }) => plan.sent);
  // A ClusterJobPolicy may be meant for a Job of another namespace.
  const own = policies.filter((policy) => !isClusterPolicy(policy));
  const unmatched = unread.length > 0 ? [] : selectingNone(own, sent, runs);
  return { subjects, unmatched, detectRepairs: deps.config().detectRepairs, notes };
}
