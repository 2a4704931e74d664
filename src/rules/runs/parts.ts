/** Digests of the parts of a Job, kept with its run so that a later Job can be told what differs. They decide nothing. */
import { hash } from 'node:crypto';
import type { Digester } from '../job/inputs.js';
import type { Container, StringMap } from '../job/job.js';
import type { Plan } from '../plan/plan.js';
import { clip, show } from '../job/text.js';
import { workOf } from '../version/version-hash.js';

type Part = { name: string; value: unknown; sensitive?: boolean };

const VERSION_PART = 'jobgate.dev/version';
const KEYED = 'k:';
const DIGEST_LENGTH = 8;
const MAX_PARTS = 150;

function containerParts({ name, env = [], ...fields }: Container): Part[] {
  const container = `container ${show(name ?? '')}`;
  const plain = ['image', 'imagePullPolicy', 'envFrom', 'volumeMounts', 'securityContext', 'ports', 'workingDir'];
  return [
    ...Object.entries(fields).map(([key, value]) => ({
      name: `${key} of ${container}`,
      value,
      sensitive: !plain.includes(key),
    })),
    ...env.map((value) => ({ name: `env ${show(value.name ?? '')} of ${container}`, value, sensitive: true })),
  ];
}

function partsOf({ sent, settings }: Plan): Part[] {
  if (settings.version !== undefined) return [{ name: VERSION_PART, value: settings.version }];
  const work = workOf(sent, settings);
  const { containers = [], initContainers = [], ...pod } = work.pod;
  const pairs = (what: string, map: unknown[], sensitive: boolean): Part[] =>
    (map as string[][]).map(([key = '', value]) => ({ name: `pod ${what} ${show(key)}`, value, sensitive }));
  return [
    { name: 'the label app.kubernetes.io/version', value: work.release[0] },
    { name: 'the label helm.sh/chart', value: work.release[1] },
    { name: 'the hook events', value: [work.helmHook, work.argoHook] },
    { name: 'the completions', value: [work.completions, work.completionMode] },
    ...Object.entries(pod).map(([key, value]) => ({ name: `${key} of the pod`, value })),
    ...pairs('label', work.labels, false),
    ...pairs('annotation', work.annotations, true),
    ...[...containers, ...initContainers].flatMap(containerParts),
  ];
}

/** Parts that may hold a password are digested with jobgate's key, and left out without it. */
export function digestParts(plan: Plan, namespace: string, digester: Digester | undefined): StringMap {
  const digests = partsOf(plan).flatMap(({ name, value, sensitive }) => {
    const subject = [namespace, plan.series, name, value];
    const digest = sensitive ? digester?.digest(...subject) : hash('sha256', JSON.stringify(subject));
    return digest ? [[clip(name, 253), (sensitive ? KEYED : '') + digest.slice(0, DIGEST_LENGTH)] as const] : [];
  });
  return Object.fromEntries(digests.slice(0, MAX_PARTS));
}

/** `keyed` says whether both sides were digested with the same key. */
export function changedParts(then: StringMap, now: StringMap, keyed: boolean): string[] {
  if (VERSION_PART in then !== VERSION_PART in now)
    return [`${VERSION_PART} was ${VERSION_PART in now ? 'added' : 'removed'}`];
  const truncated = [then, now].some((parts) => Object.keys(parts).length >= MAX_PARTS);
  return Object.keys({ ...now, ...then }).flatMap((name) => {
    const [before, after] = [then[name], now[name]];
    if (before === after || (!keyed && (before ?? after)?.startsWith(KEYED))) return [];
    if (before !== undefined && after !== undefined) return `${name} changed`;
    return truncated ? [] : `${name} was ${before === undefined ? 'added' : 'removed'}`;
  });
}

/** The parts of a version that an UPDATE can change in place. */
const MUTABLE_PARTS = ['the label app.kubernetes.io/version', 'the label helm.sh/chart', VERSION_PART];

export function changedMutableParts(then: StringMap, now: StringMap): string[] {
  return MUTABLE_PARTS.filter((name) => name in then && name in now && then[name] !== now[name]).map(
    (name) => `${name} changed`,
  );
}
