/** Surveys rendered manifests, with no cluster. They are taken to be one release. */
import type { V1Role } from '@kubernetes/client-node';
import { accountAround, imagesOf, WORKLOAD_KINDS, type Rbac } from '../../cluster/evidence/surroundings.js';
import type { Sender } from '../../rules/deployers/deployers.js';
import { serviceAccountOf, type Job, type KubeObject } from '../../rules/job/job.js';
import { show } from '../../rules/job/text.js';
import type { Sign } from '../../rules/plan/signs/sign.js';
import { repairSigns } from '../../rules/plan/signs/signs.js';
import { DEFAULT_CONFIG } from '../../runtime/config.js';
import { UserError } from '../../runtime/errors.js';
import { planOfInput, readObjects, type InputFile } from '../shared/input.js';
import { selectingNone } from '../shared/unmatched.js';
import { podWaitsOf } from './pod-waits.js';
import type { AdvisedJob, Survey } from './subject.js';

/** Every cluster has these ClusterRoles. All that matters of each is whether it writes. */
const BUILT_IN_ROLES = new Map<string, V1Role['rules']>([
  ['cluster-admin', [{ verbs: ['*'], resources: ['*'] }]],
  ['admin', [{ verbs: ['create'], resources: ['secrets'] }]],
  ['edit', [{ verbs: ['create'], resources: ['secrets'] }]],
  ['view', []],
  ['system:auth-delegator', []],
]);

const isWorkload = ({ kind }: KubeObject): boolean => WORKLOAD_KINDS.some((workload) => workload === kind);

async function signsAround(namespace: string, job: Job, objects: KubeObject[]): Promise<Sign[]> {
  const absent: string[] = [];
  const rbac: Rbac = {
    bindings: () => Promise.resolve([]),
    role({ kind, name }) {
      const rules = kind === 'ClusterRole' ? BUILT_IN_ROLES.get(name) : undefined;
      if (!rules) absent.push(`its ServiceAccount is bound to ${show(kind)} ${show(name)}, which`);
      return Promise.resolve({ rules });
    },
  };
  const account = await accountAround(namespace, job, undefined, objects, rbac);
  const accountName = serviceAccountOf(job);
  const isAccount = ({ kind, metadata }: KubeObject): boolean =>
    kind === 'ServiceAccount' && metadata.name === accountName;
  // Whoever made the account elsewhere may have bound it there too.
  if (accountName !== 'default' && !objects.some(isAccount)) absent.push(`its ServiceAccount ${show(accountName)}`);

  const images = objects
    .filter(isWorkload)
    .filter(({ metadata }) => (metadata.namespace || namespace) === namespace)
    .flatMap(imagesOf);
  const signs = repairSigns(job, { account, images });
  const doubts = repairSigns(job, { images }).filter(
    ({ name, unknown }) => unknown && absent.length > 0 && !signs.some((sign) => sign.name === name),
  );
  return [...signs, ...doubts.map((doubt) => ({ ...doubt, evidence: `${absent[0]} is not in the input` }))];
}

/** `helm template` leaves the namespace off most objects, but a binding must spell out its subject's. */
function namespaceImplied(job: Job, objects: KubeObject[]): string {
  const subjects = objects
    .filter(({ kind }) => kind?.endsWith('RoleBinding'))
    .flatMap(
      (object) => (object as { subjects?: { kind: string; name: string; namespace?: string }[] }).subjects ?? [],
    );
  const bound = subjects.find((of) => of.kind === 'ServiceAccount' && of.name === serviceAccountOf(job));
  return bound?.namespace || 'default';
}

export async function surveyStream(
  inputs: InputFile[],
  options: { namespace?: string; sender?: Sender },
): Promise<Survey> {
  const objects = await readObjects(inputs);
  const subjects: AdvisedJob[] = [];
  for (const { name: source, jobs } of inputs) {
    for (const entry of jobs) {
      const plan = planOfInput(entry, [], options.sender);
      const namespace = entry.job.metadata.namespace || options.namespace;
      const signs = await signsAround(namespace ?? namespaceImplied(plan.sent, objects), plan.sent, objects);
      subjects.push({ plan, namespace, source, repairSigns: signs, objects });
    }
  }
  // A chart may well have no Job. No object at all is a renderer that failed.
  if (inputs.every(({ manifest }) => manifest.entries.length === 0)) {
    const names = inputs.map(({ name }) => name).join(', ');
    throw new UserError(`${names}: found no Kubernetes object. Check the command that rendered it.`);
  }
  const unmatched = selectingNone(
    inputs.flatMap(({ policies }) => policies),
    subjects.map(({ plan }) => plan.sent),
  );
  const guessed = !options.sender && subjects.some(({ plan }) => plan.origin.kind === 'direct');
  const notes = guessed
    ? ['A Job that shows no sender is taken to come from kubectl or CI. If not, pass --sender.']
    : [];
  const { mistakes, doubts } = podWaitsOf(
    objects.filter(isWorkload),
    subjects.flatMap(({ plan }) => [plan.series, plan.sent.metadata.name ?? '']),
  );
  return { subjects, unmatched, mistakes, detectRepairs: DEFAULT_CONFIG.detectRepairs, notes: [...notes, ...doubts] };
}
