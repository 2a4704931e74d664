/** Labels and annotations that look like jobgate's and have no effect. Each message names the right form. */
import { isIgnored, podLabelsOf, type Job } from '../job/job.js';
import {
  IGNORE_LABEL,
  MODE_LABEL,
  PREFIX,
  RENDERED_RUN_ANNOTATION,
  REQUEST_ANNOTATION,
  WAIT_FOR_ANNOTATION,
  WAIT_LABEL,
  WOULD_REPLACE_ANNOTATION,
} from '../job/names.js';
import { nearest, quote, show } from '../job/text.js';
import { isSettingKey, SETTING_KEYS } from './setting-values.js';

const NOT_SETTINGS = [WOULD_REPLACE_ANNOTATION, RENDERED_RUN_ANNOTATION, REQUEST_ANNOTATION];
const KEYS = [...SETTING_KEYS, 'ignore', 'wait', 'mode'];

/** Finding the nearest name is slow, and nobody reads more. */
const MAX_NAMES = 20;

/** Such as `jobgate.io/`, `JobGate.dev/`, `jobgate/`, `job-gate.dev/`, `jobgate.dev.`, `www.jobgate.dev/` and `jobagte.dev/`. */
const LIKE_PREFIX = /^(?:(?:www\.|dev\.)?job[-_.]?gates?(?:[^/]*\/|[-_.](?:dev[-_.])?)|j[obsgate]{5,7}\.dev\/)/i;

/** The name of jobgate's that this one was probably meant to be. */
export function intendedName(name: string): string | undefined {
  const key = LIKE_PREFIX.test(name) ? nearest(name.replace(LIKE_PREFIX, ''), KEYS) : undefined;
  return key && PREFIX + key;
}

const isSetting = (name: string): boolean => name.startsWith(PREFIX) && isSettingKey(name.slice(PREFIX.length));

/** How a Job's pods ask to wait. The API server gives a Job without labels those of its pod template. */
const isForPods = (job: Job, name: string): boolean =>
  podLabelsOf(job)[WAIT_LABEL] === 'true' && (name === WAIT_LABEL || name === WAIT_FOR_ANNOTATION);

/** Another prefix may be someone else's own, so it is a mistake only before one of jobgate's names. */
function unknown(what: 'label' | 'annotation', name: string): string | undefined {
  const intended = intendedName(name);
  if (intended === MODE_LABEL)
    return `${show(name)} has no effect on a Job. Give its namespace the label ${MODE_LABEL}`;
  if (intended === WAIT_LABEL)
    return `${show(name)} has no effect on a Job. For the Job to wait, give it the annotation ${WAIT_FOR_ANNOTATION}`;
  const problem = `unknown ${what} ${show(name)}`;
  if (intended) {
    const place = intended === IGNORE_LABEL ? 'label' : 'annotation';
    return `${problem}. Did you mean ${place === what ? '' : `the ${place} `}${intended}?`;
  }
  if (!name.toLowerCase().startsWith(PREFIX)) return undefined;
  return what === 'label'
    ? `${problem}. The only label for a Job is ${IGNORE_LABEL}`
    : `${problem}. Use one of ${SETTING_KEYS.join(', ')}`;
}

function inAnnotation(name: string): string | undefined {
  return name === IGNORE_LABEL
    ? `${name} has no effect as an annotation. Make it a label`
    : unknown('annotation', name);
}

function inLabel(job: Job, name: string): string | undefined {
  if (isSetting(name)) return `${name} has no effect as a label. Make it an annotation`;
  if (name !== IGNORE_LABEL) return unknown('label', name);
  const value = job.metadata.labels?.[name] ?? '';
  return isIgnored(job) || /^false$/i.test(value) ? undefined : `${name}: ${quote(value)} has no effect. Use "true"`;
}

function inPodTemplate(name: string): string | undefined {
  const intended = name.startsWith(PREFIX) ? name : intendedName(name);
  if (intended === WAIT_LABEL || intended === MODE_LABEL) return unknown('label', name);
  const form = intended === name ? '' : `, as ${intended}`;
  return intended && `${show(name)} has no effect on the pod template. Put it on the Job${form}`;
}

export function misspellingsIn(job: Job): string[] {
  const { annotations, labels } = job.metadata;
  const alike = (map: object = {}): string[] => Object.keys(map).filter((name) => LIKE_PREFIX.test(name));
  const onJob = alike(annotations).filter((name) => !isSetting(name) && !NOT_SETTINGS.includes(name));
  const notForPods = (map?: object): string[] => alike(map).filter((name) => !isForPods(job, name));
  const template = job.spec.template.metadata;
  const onTemplate = [
    ...notForPods(template?.annotations),
    ...alike(template?.labels).filter((name) => name !== WAIT_LABEL && labels?.[name] === undefined),
  ];
  return [
    ...onJob.slice(0, MAX_NAMES).map(inAnnotation),
    ...notForPods(labels)
      .slice(0, MAX_NAMES)
      .map((name) => inLabel(job, name)),
    ...onTemplate.slice(0, MAX_NAMES).map(inPodTemplate),
  ].filter((message) => message !== undefined);
}
