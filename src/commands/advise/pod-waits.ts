/** Mistakes in what the pods of a workload ask to wait for. A controller shows nobody the webhook's warnings. */
import type { KubeObject } from '../../rules/job/job.js';
import { WAIT_FOR_ANNOTATION, WAIT_LABEL } from '../../rules/job/names.js';
import { show } from '../../rules/job/text.js';
import { objectOf } from '../../rules/plan/setting-values.js';
import { podWaitsIn, type Pod } from '../../rules/pods/pod.js';

type Workload = KubeObject & { spec?: { template?: Partial<Pod> } };

function templateOf({ spec }: Workload): Pod {
  return { metadata: spec?.template?.metadata ?? {} };
}

function mistakeIn(pod: Pod): string | undefined {
  const { labels, annotations } = pod.metadata;
  if (annotations?.[WAIT_FOR_ANNOTATION] !== undefined && labels?.[WAIT_LABEL] !== 'true')
    return `${WAIT_FOR_ANNOTATION} has no effect on a pod without the label ${WAIT_LABEL}: "true"`;
  return podWaitsIn(pod).problem;
}

/** `mistakes` are certain. A Job that is not in the input may come with another release, so `doubts` are not. */
export function podWaitsOf(workloads: Workload[], jobNames: string[]): { mistakes: string[]; doubts: string[] } {
  const known = new Set(jobNames.map((name) => `job/${name}`));
  const about = (workload: Workload, text: string): string =>
    `${workload.kind} ${show(workload.metadata.name ?? '')}: ${text}.`;
  return {
    mistakes: workloads.flatMap((workload) => {
      const mistake = mistakeIn(templateOf(workload));
      return mistake ? about(workload, mistake) : [];
    }),
    doubts: workloads.flatMap((workload) =>
      podWaitsIn(templateOf(workload))
        .prerequisites.filter((one) => one.kind === 'job' && !known.has(objectOf(one)))
        .map((one) =>
          about(workload, `its pods wait, with no timeout, for ${show(objectOf(one))}, which is not in the input`),
        ),
    ),
  };
}
