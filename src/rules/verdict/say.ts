/** The one place where a verdict becomes words. People and their scripts rely on how each begins. */
import type { AnyObjection } from '../checks/checks.js';
import type { Missing } from '../facts/observation.js';
import type { Ground } from '../grounds/grounds.js';
import { PREFIX } from '../job/names.js';
import { listOf, show } from '../job/text.js';
import { NO_MIGRATION } from '../plan/defaults.js';
import { KINDS } from '../plan/kinds.js';
import { policiesBehind, type Plan } from '../plan/plan.js';
import { describePolicies } from '../plan/policy.js';
import { renderedRunOf } from '../plan/rendered.js';
import { partsOfName } from '../plan/setting-values.js';
import type { UnreadyState } from '../prerequisites/kind.js';
import type { JobRun } from '../runs/job-run.js';
import type { GateRemoval, Hold, Judgement, LetGo, PodVerdict, Remedy, Verdict } from './verdict.js';

/** `would` is for a verdict that is not carried out: in audit mode, in a dry run, or for a file. */
export type Mood = 'did' | 'would';

const OPENINGS: Record<Verdict['outcome'], Record<Mood, string>> = {
  run: { did: 'ran', would: 'would run' },
  skip: { did: 'skipped: same as ', would: 'would be skipped: same as ' },
  reject: { did: 'rejected: duplicate of ', would: 'would be rejected: duplicate of ' },
  wait: { did: 'waiting for ', would: 'would wait for ' },
  pass: { did: 'completed without a pod: ', would: 'would complete without a pod: ' },
  fail: { did: 'failed: ', would: 'would fail: ' },
  hold: { did: 'held: ', would: 'would be held: ' },
  admit: { did: 'admitted: ', would: 'would run' },
  patch: { did: '', would: '' },
  ignore: { did: 'untouched: ', would: 'would run: jobgate leaves alone a Job that is ' },
  refuse: { did: '', would: 'would be refused: ' },
  replace: { did: 'replaced: ', would: 'would be replaced: ' },
};

const PURPOSES: Record<Hold['purpose'], string> = {
  prerequisites: 'to check its prerequisites',
  pass: 'to complete it without a pod',
  compare: 'to compare it with earlier runs',
  claim: 'to claim its version',
  queue: 'to take its turn in the queue',
  'make-way': 'to take the name of a Job that is past its TTL',
  confirm: 'until the update that asked for it is stored',
};

const LET_GO: Record<LetGo['because'], string> = {
  'no-ledger': 'ran unchecked: jobgate could not read or write its JobRuns',
  'not-held': 'ran unchecked: jobgate did not get to hold it',
  'left-alone': 'released: jobgate is to leave this Job alone',
  mode: 'released: the namespace is not in enforce mode',
};

export function describeRun({ metadata, spec }: JobRun): string {
  return `the run of Job ${show(spec.job.name)} that completed at ${spec.finishedAt ?? spec.startedAt} (JobRun ${metadata.name})`;
}

const GATE_REMOVALS: Record<GateRemoval, string> = {
  ready: 'its prerequisites are ready',
  'let-through': 'its revision has been let through',
  unasked: 'it no longer asks to wait',
  mode: 'the namespace is not in enforce mode',
};

const STATES: Record<Exclude<UnreadyState, 'KindForbidden'>, string> = {
  NotReady: 'not ready',
  NotFound: 'not found',
  BeingDeleted: 'being deleted',
  NotEstablished: 'not established',
  NotNamespaced: 'only objects in the namespace can be waited for',
  NotComplete: 'not complete',
  Failed: 'failed',
  NotSent: 'not created yet in this deploy',
  MayBeSent: 'it ran before this rollout, which may be about to change it',
  OtherImage: 'no run with this image',
  NoRecord: 'not found, and no run is on record',
  Uninstalled: 'ran for an installation that is gone',
  SecretsForbidden: 'jobgate may not read Secrets: set the chart value rbac.readSecrets',
  Unreadable: 'cannot be checked',
};

export const describeState = ({ kind, state }: Missing): string =>
  state === 'KindForbidden'
    ? `jobgate may not read ${kind}: add it to the chart value waitFor.resources`
    : STATES[state];

const describeMissing = (missing: readonly Missing[]): string =>
  missing.map((one) => `${one.kind}/${one.name} (${describeState(one)})`).join(', ');

const describeWait = (missing: readonly Missing[], cycle?: readonly string[]): string =>
  describeMissing(missing) +
  (cycle ? `. That is a cycle, which cannot end by itself: ${cycle.join(' waits for ')}` : '');

const SHARED_REPLICAS =
  'Until this rollout ends or is undone, Kubernetes gives it a share of any added replicas, so fewer pods may run than were asked for';

/** A pod has no timeout, so it says what would end its wait. The command comes last, so that it can be copied whole. */
function remediesFor(missing: readonly Missing[], { namespace, workload }: PodPlace): string[] {
  const jobThat = (wanted: UnreadyState): string | undefined =>
    missing.filter(({ state }) => state === wanted).map((one) => partsOfName(one)[0])[0];
  const [failed, unrecorded] = [jobThat('Failed'), jobThat('NoRecord')];
  const rerun = `Deploy again, roll back, or run it now: jobgate rerun ${failed} -n ${namespace}`;
  if (failed) return workload.startsWith('deployment/') ? [SHARED_REPLICAS, rerun] : [rerun];
  const markDone = `jobgate mark-done MANIFEST --job ${unrecorded} -n ${namespace}`;
  return unrecorded ? [`Deploy it or, if it has run, as before a restore from a backup, record that: ${markDone}`] : [];
}

type PodPlace = { namespace: string; workload: string };

export function sayOfPod(verdict: PodVerdict, pod: PodPlace): string {
  if (verdict.outcome === 'start') return `released: ${GATE_REMOVALS[verdict.cause]}`;
  if (verdict.outcome === 'delete') return `deleted: ${pod.workload} has moved on to another revision`;
  if (verdict.missing.length === 0)
    return `still gated: ${pod.workload} has changed, and may no longer want this revision`;
  return [`waiting for ${describeWait(verdict.missing, verdict.cycle)}`, ...remediesFor(verdict.missing, pod)].join(
    '. ',
  );
}

export const describeGround = ({ name, evidence }: Ground): string => `${name}, since ${evidence}`;

export const TO_SKIP = `To skip it when it is unchanged, set ${PREFIX}run: on-change`;

/** Why no ground holds. A Job that gives no sign may have one of its release's name. */
export function describeSigns({ signs, settings }: Plan): string {
  const evidence = (signs.length === 0 && settings.run !== 'on-deploy' ? [NO_MIGRATION] : signs).map(
    (sign) => sign.evidence,
  );
  return `it runs on every deploy, since ${listOf(evidence) || 'run is on-deploy'}`;
}

function whyNoGround(plan: Plan, after: string | undefined): string {
  const together = after === undefined ? '' : `, and Job ${show(after)} has run in this revision`;
  return describeSigns(plan) + together + (plan.sources.run ? '' : `. ${TO_SKIP}`);
}

/** The details of the first cause. */
export function describeObjections(objections: readonly AnyObjection[]): string {
  return listOf([
    ...new Set(objections.filter(({ cause }) => cause === objections[0]?.cause).map(({ detail }) => detail)),
  ]);
}

/** A policy is named at the end of the sentence. */
function whyAlways({ sent, sources, signs, origin }: Plan): string {
  if (sources.run?.from === 'policy') return '';
  if (sources.run || renderedRunOf(sent)) return `, by its annotation ${PREFIX}run`;
  return signs[0] ? `: ${signs[0].evidence}` : ` for ${KINDS[origin.kind].description}`;
}

function whyItRan(verdict: Judgement & { outcome: 'run' }, plan: Plan): string {
  if ('objections' in verdict) return ` again: ${describeObjections(verdict.objections)}`;
  switch (verdict.cause) {
    case 'FirstRun':
      return ': no earlier run is on record';
    case 'Always':
      return `: run is always${whyAlways(plan)}`;
    case 'Deploy':
      return `: ${whyNoGround(plan, verdict.after)}`;
    case 'NewVersion':
      return `: new version${verdict.differences.length > 0 ? `: ${listOf(verdict.differences)}` : ''}`;
    case 'Retry':
      return ` again: the last run of this version ${verdict.last === 'Failed' ? 'failed' : 'did not finish'}`;
  }
}

function whatFor(verdict: Judgement & { outcome: 'wait' }): string {
  if ('missing' in verdict) return describeWait(verdict.missing, verdict.cycle);
  return `Job ${show(verdict.rival.name)}, which is ${verdict.cause === 'Queued' ? 'ahead of it in the queue' : 'running the same version'}`;
}

function evidenceOf(verdict: Exclude<Verdict, LetGo>, plan: Plan, mood: Mood): string {
  switch (verdict.outcome) {
    case 'run':
      return whyItRan(verdict, plan);
    case 'skip':
    case 'reject':
      return describeRun(verdict.run);
    case 'wait':
      return whatFor(verdict);
    case 'pass':
      return 'run is never';
    case 'fail':
      return `after ${verdict.timeout}, still waiting for ${describeMissing(verdict.missing)}`;
    case 'hold':
      return PURPOSES[verdict.purpose];
    case 'admit':
      if (mood === 'would') return '';
      return verdict.cause === 'Always' ? 'run is always' : 'no run on record stops it';
    case 'patch':
      return verdict.patched ? 'patched' : 'nothing to patch';
    case 'ignore':
    case 'replace':
      return verdict.what;
    case 'refuse':
      if (verdict.cause === 'BadSetting') return verdict.errors.join('; ');
      return `Job ${plan.sent.metadata.name} must be replaced to change ${verdict.what}, but ${verdict.obstacle ?? 'cannot be'}`;
  }
}

const SENDERS_REMEDY =
  `A new value of the annotation ${PREFIX}rerun asks for one more run, ` +
  `and ${PREFIX}on-duplicate: skip completes a duplicate without an error`;

function describeRemedy({ namespace, runs, inMemory }: Remedy): string {
  const command = `kubectl delete jobrun ${runs.join(' ')} -n ${show(namespace)}`;
  return `To run it again: ${inMemory ? 'restart jobgate, which keeps its runs in memory. In a cluster: ' : ''}${command}`;
}

export function say(verdict: Verdict, plan: Plan, mood: Mood = 'did'): string {
  const sentence =
    'because' in verdict ? LET_GO[verdict.because] : OPENINGS[verdict.outcome][mood] + evidenceOf(verdict, plan, mood);
  // A bad value names its own source, and a hold is no verdict of a policy's yet.
  const policies = verdict.outcome === 'refuse' || verdict.outcome === 'hold' ? [] : policiesBehind(plan);
  const source = policies.length > 0 ? ` (${describePolicies(policies)})` : '';
  const ground = verdict.outcome === 'skip' && verdict.ground ? `; ground: ${describeGround(verdict.ground)}` : '';
  // What the sender can do with no further right comes first, and the command last, so that it can be copied whole.
  const own = verdict.outcome === 'reject' ? `. ${SENDERS_REMEDY}` : '';
  return sentence + source + ground + own + ('remedy' in verdict ? `. ${describeRemedy(verdict.remedy)}` : '');
}
