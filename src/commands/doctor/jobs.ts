/** Checks of what happens to Jobs. */
import { ApiError, list, tolerating } from '../../cluster/client/api.js';
import { JOBS } from '../../cluster/client/resources.js';
import { isDecided, isPaused } from '../../rules/job/state.js';
import type { Job, StoredJob } from '../../rules/job/job.js';
import { HELD_LABEL, REASON_ANNOTATION } from '../../rules/job/names.js';
import { planStored } from '../../rules/plan/plan.js';
import { asSent, heldParallelismOf, isHeld, readStamp } from '../../rules/plan/stamp.js';
import { formatDuration } from '../shared/duration.js';
import { HIDDEN_POLICIES, readVisiblePolicies } from '../shared/policies.js';
import {
  failed,
  inspectServer,
  orOk,
  unchecked,
  warning,
  type Diagnostic,
  type Finding,
  type Subject,
} from './check.js';
import { namesIn, readNamespaces } from './namespaces.js';

/** Several times what a server that cannot reach its ledger takes to give up. */
const STUCK_MS = 60_000;

/** It meets the restricted Pod Security Standard. Its generated name gets it held, as far as a dry run can be. */
const PROBE = {
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { generateName: 'jobgate-doctor-', annotations: { 'jobgate.dev/run': 'on-change' } },
  spec: {
    template: {
      spec: {
        restartPolicy: 'Never',
        automountServiceAccountToken: false,
        securityContext: { runAsNonRoot: true, runAsUser: 65532, seccompProfile: { type: 'RuntimeDefault' } },
        containers: [
          {
            name: 'probe',
            image: 'jobgate.invalid/never-pulled:1',
            securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
          },
        ],
      },
    },
  },
};

async function stuckHold(subject: Subject, job: StoredJob): Promise<Finding[]> {
  const { namespace, name, creationTimestamp, annotations } = job.metadata;
  const reason = annotations?.[REASON_ANNOTATION] ?? 'held';
  const heldMs = subject.nowMs - Date.parse(job.status?.startTime ?? creationTimestamp);
  const cause = readStamp(job)?.hold;
  // A wait for a Job that runs the same version, or is ahead in the queue, has no time limit.
  if (cause === 'Cycle')
    return [failed(`Job ${namespace}/${name} is ${reason}`, 'Take one of these waits out of jobgate.dev/wait-for')];
  if (heldMs < STUCK_MS || cause === 'Claimed' || cause === 'Queued') return [];
  if (cause === 'Prerequisites') {
    const { policies = [], isPartial } = (await tolerating([404], readVisiblePolicies(subject.api, namespace))) ?? {};
    const { settings, sources } = planStored(job, policies);
    if (heldMs < settings['wait-timeout'].ms + STUCK_MS) return [];
    if (isPartial && !sources['wait-timeout'])
      return [unchecked(`Job ${namespace}/${name} may be past its wait-timeout, but ${HIDDEN_POLICIES}`)];
  }
  const release = `kubectl patch job ${name} -n ${namespace} -p '{"spec":{"parallelism":${heldParallelismOf(job)}}}'`;
  const message = `Job ${namespace}/${name} has been held for ${formatDuration(heldMs)} (${reason})`;
  return [failed(message, `${inspectServer(subject)}. To run the Job unchecked: ${release}`)];
}

export const checkHolds: Diagnostic = async (subject) => {
  const { api, namespace } = subject;
  const labelled = await list<StoredJob>(api, { resource: JOBS, namespace, labelSelector: HELD_LABEL });
  const held = labelled.filter((job) => isHeld(job) && !isDecided(job) && !isPaused(asSent(job)));
  const problems: Finding[] = [];
  for (const job of held) problems.push(...(await stuckHold(subject, job)));
  return orOk(problems, held.length > 0 ? `${held.length} held, and none stuck` : 'no Job is held');
};

export const checkAdmission: Diagnostic = async (subject) => {
  const [namespace] = namesIn('enforce', await readNamespaces(subject), subject);
  if (namespace === undefined) {
    return [
      warning('no Job was tried: that needs a namespace in enforce mode', 'Label an empty one, and run this again'),
    ];
  }
  const what = `a dry-run Job in ${namespace}`;
  const remedy = `${inspectServer(subject)}. The API server must reach its port and trust its certificate`;
  try {
    const request = { resource: JOBS, namespace, query: { dryRun: 'All' }, body: PROBE };
    if (readStamp(await subject.api.send<Job>({ method: 'POST', ...request })))
      return orOk([], `jobgate admitted ${what}`);
    return [failed(`${what} got past jobgate unseen, so duplicates run`, remedy)];
  } catch (error) {
    if (!(error instanceof ApiError) || error.message.includes('cannot create resource')) throw error;
    const message = `${what} was refused: ${error.message.replace(/\/trusted\/\w+/g, '/trusted/…')}`;
    if (/webhook "\w+\.jobgate\.dev"/.test(message)) return [failed(message, remedy)];
    return [{ status: 'unchecked', message, remedy: 'Pass -n with a namespace that accepts it' }];
  }
};
