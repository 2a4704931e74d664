/** From an update, which is the stored Job with changes, back to the manifest that its sender would have created. */
import { direct } from '../deployers/direct.js';
import { defaultPullPolicy } from '../job/image.js';
import {
  lastAppliedOf,
  podLabelsOf,
  without,
  type Container,
  type Job,
  type JobSpec,
  type JsonObject,
  type ManagedFieldsEntry,
} from '../job/job.js';
import {
  FIELD_MANAGER,
  GENERATED_LABELS,
  LAST_APPLIED,
  PREFIX,
  REQUEST_ANNOTATION,
  STAMP_ANNOTATION,
  WOULD_REPLACE_ANNOTATION,
} from '../job/names.js';
import { shapeProblem } from '../job/shape.js';
import type { Origin } from '../plan/kinds.js';
import { asSent, newStamp, readStamp } from '../plan/stamp.js';
import { ownedPart, writesTemplate } from './owned-fields.js';
import { isManifestPut, isServerSideApply } from './replacement.js';

const NO_BACKOFF_LIMIT = 2 ** 31 - 1;

function withoutOldPullPolicy(
  containers: Container[] | undefined,
  old: Container[] | undefined,
): Container[] | undefined {
  const byName = new Map(old?.map((container) => [container.name, container]));
  return containers?.map((container) => {
    const { image = '', imagePullPolicy } = byName.get(container.name) ?? {};
    const derived = container.imagePullPolicy === imagePullPolicy && imagePullPolicy === defaultPullPolicy(image);
    return derived ? { ...container, imagePullPolicy: undefined } : container;
  });
}

/** A patch leaves in place what the API server derived from the old Job. A value that only looks so is lost with them. */
function withoutOldDefaults({ spec: old }: Job, job: Job): Job {
  const defaults: JsonObject = {
    podReplacementPolicy: old.podFailurePolicy ? 'Failed' : 'TerminatingOrFailed',
    backoffLimit: old.backoffLimitPerIndex === undefined ? 6 : NO_BACKOFF_LIMIT,
    ...(old.parallelism === 1 && job.spec.completionMode !== 'Indexed' && { completions: 1 }),
    ...(job.spec.completions === old.completions && old.completions === 1 && { parallelism: 1 }),
  };
  const spec = { ...job.spec };
  for (const [field, value] of Object.entries(defaults))
    if (old[field] === value && spec[field] === value) delete spec[field];
  if (spec.selector && !old.manualSelector)
    spec.selector = { ...spec.selector, matchLabels: without(spec.selector.matchLabels, GENERATED_LABELS) };
  const [pod, oldPod] = [spec.template.spec, old.template.spec];
  const containers = withoutOldPullPolicy(pod?.containers, oldPod?.containers);
  const initContainers = withoutOldPullPolicy(pod?.initContainers, oldPod?.initContainers);
  return { ...job, spec: { ...spec, template: { ...spec.template, spec: { ...pod, containers, initContainers } } } };
}

/**
 * A client-side apply carries its whole manifest. `kubectl edit` rewrites that note too, but with the stored Job. The
 * dry run of `kubectl diff` has the field manager of an apply, but leaves the old manifest in the note.
 */
function appliedManifest(old: Job, updated: Job, { manager, dryRun }: FreshOptions): Job | undefined {
  const text = updated.metadata.annotations?.[LAST_APPLIED];
  const applies = text !== old.metadata.annotations?.[LAST_APPLIED] || (!dryRun && direct.reapplies?.(manager));
  const manifest = applies && manager !== 'kubectl-edit' ? lastAppliedOf(updated) : undefined;
  if (text === undefined || !manifest || shapeProblem(manifest)) return undefined;
  const { metadata, spec } = manifest as unknown as Job;
  return { metadata: { ...metadata, annotations: { ...metadata.annotations, [LAST_APPLIED]: text } }, spec };
}

/** What the update's senders wrote: not what other webhooks, the API server, jobgate or passers-by added. */
function writtenBySenders(old: Job, updated: Job, manager: string | undefined, serverSide: boolean): Job {
  const sent = asSent(updated);
  const before = new Set(old.metadata.managedFields?.map((entry) => JSON.stringify(entry)));
  const isThisWrite = (entry: ManagedFieldsEntry): boolean =>
    !before.has(JSON.stringify(entry)) && entry.manager !== FIELD_MANAGER && !entry.subresource;
  const entries = (updated.metadata.managedFields ?? []).filter((entry) =>
    serverSide ? entry.manager === manager && entry.operation === 'Apply' : writesTemplate(entry) || isThisWrite(entry),
  );
  const job =
    isManifestPut(updated) || !(serverSide || old.metadata.managedFields?.some(writesTemplate))
      ? sent
      : ownedPart(sent, entries);
  // The API server copied these from the old template.
  const copied = Object.entries(readStamp(old)?.bare && !serverSide ? podLabelsOf(old) : {})
    .filter(([key, value]) => job.metadata.labels?.[key] === value)
    .map(([key]) => key);
  const labels = without(job.metadata.labels, [...copied, ...(readStamp(updated)?.labels ?? [])]);
  const written = { ...job, metadata: { ...job.metadata, labels } };
  return serverSide || isManifestPut(updated) ? written : withoutOldDefaults(asSent(old), written);
}

export interface FreshOptions {
  origin: Origin;
  manager: string | undefined;
  /** The spec in the sender's manifest, where its deployer keeps that. */
  spec?: JobSpec;
  dryRun?: boolean;
}

/** The Job to create in place of `old`. Its stamp carries the old Job's kind and resource version, and nothing else. */
export function freshJob(old: Job, updated: Job, options: FreshOptions): Job {
  const { origin, manager, spec: known } = options;
  const serverSide = isServerSideApply(old, updated, manager);
  const applied = serverSide ? undefined : appliedManifest(old, updated, options);
  const manifest = applied ?? writtenBySenders(old, updated, manager, serverSide);
  const { selector, template, ...spec } = known ?? manifest.spec;
  const generated = spec.manualSelector ? [] : GENERATED_LABELS;
  const stamp = JSON.stringify({ ...newStamp(origin), replaces: updated.metadata.resourceVersion ?? '' });
  const { name, generateName, namespace } = updated.metadata;
  const { labels, annotations, ownerReferences, finalizers } = manifest.metadata;
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: {
      name,
      generateName,
      namespace,
      ownerReferences,
      finalizers,
      labels: without(labels, generated),
      annotations: {
        ...without(annotations, [WOULD_REPLACE_ANNOTATION, REQUEST_ANNOTATION]),
        [STAMP_ANNOTATION]: stamp,
      },
    },
    spec: {
      ...spec,
      selector: spec.manualSelector ? selector : undefined,
      template: {
        ...template,
        metadata: { ...template.metadata, labels: without(template.metadata?.labels, generated) },
      },
    },
  };
}

/** A stored Job as its sender would create it again, with the settings and labels that anyone has given it since. */
export function sameJobAgain(job: Job, origin: Origin): Job {
  const fresh = freshJob(job, job, { origin, manager: undefined });
  const { labels, annotations } = asSent(job).metadata;
  const settings = Object.entries(without(annotations, [REQUEST_ANNOTATION])).filter(([key]) => key.startsWith(PREFIX));
  const metadata = {
    ...fresh.metadata,
    labels: without(labels, job.spec.manualSelector ? [] : GENERATED_LABELS),
    annotations: { ...fresh.metadata.annotations, ...Object.fromEntries(settings) },
  };
  return { ...fresh, metadata };
}
