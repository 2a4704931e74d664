/** Mistakes in what the pods of a workload ask to wait for. A controller shows nobody the webhook's warnings. */
import { helmEventsOf } from '../../rules/job/hooks.js';
import { imagesOf } from '../../rules/job/image.js';
import type { KubeObject } from '../../rules/job/job.js';
import { IGNORE_LABEL, WAIT_FOR_ANNOTATION, WAIT_LABEL } from '../../rules/job/names.js';
import { listOf, show } from '../../rules/job/text.js';
import { roleOf } from '../../rules/plan/kinds.js';
import { intendedName } from '../../rules/plan/misspellings.js';
import { inputsThatCount, type Plan } from '../../rules/plan/plan.js';
import { objectOf, partsOfName, type Prerequisite } from '../../rules/plan/setting-values.js';
import { podWaitsIn, type Pod } from '../../rules/pods/pod.js';
import { versionsOf, versionWithImage } from '../../rules/runs/job-run.js';

type Strategy = { type?: string; rollingUpdate?: { maxUnavailable?: number | string } };
type Workload = KubeObject & { spec?: { template?: Partial<Pod>; replicas?: number; strategy?: Strategy } };

/** `mistakes` are certain. `doubts` may be what the chart's author wants, or be met by another release. */
export interface Findings {
  mistakes: string[];
  doubts: string[];
}

const templateOf = ({ spec }: Workload): Pod => ({
  metadata: spec?.template?.metadata ?? {},
  spec: spec?.template?.spec,
});

function mistakeIn(pod: Pod): string | undefined {
  const { labels, annotations } = pod.metadata;
  if (annotations?.[WAIT_FOR_ANNOTATION] !== undefined && labels?.[WAIT_LABEL] !== 'true')
    return `${WAIT_FOR_ANNOTATION} has no effect on a pod without the label ${WAIT_LABEL}: "true"`;
  const { problem, prerequisites } = podWaitsIn(pod);
  return prerequisites.length > 0 && pod.spec?.nodeName
    ? 'a pod that sets nodeName cannot wait. Use a nodeSelector'
    : problem;
}

const namesOn = ({ metadata: { labels, annotations } }: KubeObject): string[] =>
  Object.keys({ ...labels, ...annotations }).filter((name) => intendedName(name));

/** A chart may give the workload the same labels and annotations as its pods, which does no harm. */
function misspellingsOn(workload: Workload): string[] {
  const onPod = namesOn(templateOf(workload));
  const isRead = (name = ''): boolean => [WAIT_LABEL, WAIT_FOR_ANNOTATION, IGNORE_LABEL].includes(name);
  const remedy = `For the pods to wait, give their template the label ${WAIT_LABEL}: "true" and the annotation ${WAIT_FOR_ANNOTATION}`;
  const misplaced = namesOn(workload).filter((name) => !onPod.includes(name) && /\/wait/.test(intendedName(name)!));
  return [
    ...(misplaced.length > 0 ? [`${listOf(misplaced.map(show))} on the workload itself has no effect. ${remedy}`] : []),
    ...onPod
      .filter((name) => !isRead(name) && isRead(intendedName(name)))
      .map((name) => `${show(name)} has no effect. Did you mean ${intendedName(name)}?`),
  ];
}

/** Kubernetes rounds a percentage of unavailable pods down. A StatefulSet and a DaemonSet replace one pod at a time. */
function strategyMistakeIn({ kind, spec }: Workload): string | undefined {
  const { type, rollingUpdate: { maxUnavailable = '25%' } = {} } = spec?.strategy ?? {};
  const share = String(maxUnavailable).endsWith('%') ? (spec?.replicas ?? 1) / 100 : 1;
  const removesFirst = type === 'Recreate' || Number.parseInt(String(maxUnavailable)) * share >= 1;
  if (kind !== 'Deployment' || !removesFirst) return undefined;
  return 'its strategy removes old pods while the new ones still wait, so a failed Job costs replicas. Use RollingUpdate with maxUnavailable: 0';
}

function findingsOnJob(pod: Pod, awaited: Prerequisite, plans: readonly Plan[]): Partial<Findings> {
  const [name, named] = partsOfName(awaited);
  const plan = plans.find(({ series, sent }) => series === name || sent.metadata.name === name);
  const waits = `its pods wait, with no timeout, for ${show(objectOf(awaited))}`;
  if (!plan) return { doubts: [`${waits}, which is not in the input`] };
  const { sent: job, origin } = plan;
  const [version, versions] = [
    named ?? versionWithImage(imagesOf(pod), imagesOf(job.spec.template)),
    [...new Set(versionsOf(plan))],
  ];
  if (version !== undefined && !versions.includes(version)) {
    const which = named === undefined ? `with their own image, ${show(version)}` : `of version ${show(version)}`;
    return {
      mistakes: [`${waits} ${which}, but that Job's is ${listOf(versions.map((one) => show(one)))}. Name that version`],
    };
  }
  if (helmEventsOf(job).some((event) => event === 'post-install' || event === 'post-upgrade'))
    return {
      doubts: [`${waits}, a post- hook, which helm --wait creates only once they are ready. Make it an ordinary Job`],
    };
  const [input] = inputsThatCount(plan).filter(({ kind }) => kind === 'ConfigMap');
  const mayFollowIt = job.spec.ttlSecondsAfterFinished !== undefined || job.spec.template.metadata?.annotations;
  // Kustomize ends the name of a generated ConfigMap in a digest of its content.
  if (!input || mayFollowIt || /-[2-9b-t]{10}$/.test(input.name) || roleOf(origin) === 'hook') return {};
  const remedy = "Put a checksum of it in an annotation of the Job's pod template";
  return { doubts: [`${waits}, which does not run again when only ConfigMap ${show(input.name)} changes. ${remedy}`] };
}

export function podWaitsOf(workloads: Workload[], plans: readonly Plan[]): Findings {
  const findings: Findings = { mistakes: [], doubts: [] };
  for (const workload of workloads) {
    const pod = templateOf(workload);
    const about = (text: string): string =>
      `${workload.kind} ${show(workload.metadata.name ?? '')}: ${text}${text.endsWith('?') ? '' : '.'}`;
    const jobs = podWaitsIn(pod).prerequisites.filter(({ kind }) => kind === 'job');
    const onJobs = jobs.map((awaited) => findingsOnJob(pod, awaited, plans));
    const own = [mistakeIn(pod), jobs.length > 0 ? strategyMistakeIn(workload) : undefined].filter(
      (one) => one !== undefined,
    );
    findings.mistakes.push(
      ...[...misspellingsOn(workload), ...own, ...onJobs.flatMap(({ mistakes = [] }) => mistakes)].map(about),
    );
    findings.doubts.push(...onJobs.flatMap(({ doubts = [] }) => doubts).map(about));
  }
  return findings;
}
