/** Jobs of programs that read their Job back, and act on a difference. */
import { DEPLOYERS, senderOf, writersOf } from '../deployers/deployers.js';
import { controllerOf, type Job } from '../job/job.js';
import { HELM_RELEASE, MANAGED_BY_LABEL } from '../job/names.js';

const CRON_ANNOTATIONS = ['cronjob.kubernetes.io/instantiate', 'batch.kubernetes.io/cronjob-scheduled-timestamp'];
const KUEUE_KEYS = ['kueue.x-k8s.io/queue-name', 'kueue.x-k8s.io/prebuilt-workload-name'];

/** Terraform and OpenTofu, Pulumi, and Argo Rollouts' analysis. Terraform's Helm provider is Helm. */
const STATEFUL_MANAGER = /^(HashiCorp|Terraform|OpenTofu|pulumi-(resource-)?kubernetes.*|rollouts-controller)$/;
const ROLLOUTS_LABEL = 'analysisrun.argoproj.io/uid';
const SKAFFOLD_LABEL = 'skaffold.dev/run-id';

/** A CronJob's, a queue's, or another Job controller's. */
export function isScheduledElsewhere(job: Job): boolean {
  const { labels = {}, annotations = {}, ownerReferences = [] } = job.metadata;
  return (
    ownerReferences.some((owner) => owner.kind === 'CronJob') ||
    CRON_ANNOTATIONS.some((key) => key in annotations) ||
    KUEUE_KEYS.some((key) => key in labels || key in annotations) ||
    (job.spec.managedBy ?? 'kubernetes.io/job-controller') !== 'kubernetes.io/job-controller'
  );
}

/**
 * Tilt and Skaffold follow their Job's pods. They label the Job, and mostly send it under kubectl's or Helm's field
 * manager. The label proves nothing where a controller copied it, or where it was committed for Argo CD or Flux.
 */
function isFromDevelopmentTool(job: Job, managers: string[]): boolean {
  const { labels = {} } = job.metadata;
  const labelled = labels[MANAGED_BY_LABEL] === 'tilt' || SKAFFOLD_LABEL in labels;
  return labelled && !controllerOf(job) && !DEPLOYERS[senderOf(job, managers)].sendsMissingJobs;
}

/** A tool that keeps its own state already runs a Job once. Pulumi also hosts Helm, which marks what it sends. */
export function isFromStatefulTool(job: Job, managers: string[]): boolean {
  const { labels = {}, annotations = {} } = job.metadata;
  return (
    isFromDevelopmentTool(job, managers) ||
    ROLLOUTS_LABEL in labels ||
    (managers.some((name) => STATEFUL_MANAGER.test(name)) && !(HELM_RELEASE in annotations))
  );
}

/** A controller copies its parent's annotations onto its Jobs, so a setting there is nobody's wish for the Job. */
export function mayOptIn(job: Job): boolean {
  return !isScheduledElsewhere(job) && (!controllerOf(job) || isFromStatefulTool(job, writersOf(job)));
}
