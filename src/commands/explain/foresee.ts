/** The server's decision, made with a user's permissions. What the user may not see is a doubt, never a difference. */
import { hasStatus, tolerating, type ApiRequest, type KubeApi } from '../../cluster/client/api.js';
import { createContextReader } from '../../cluster/evidence/context-reader.js';
import { createGather } from '../../cluster/evidence/gather.js';
import { objectsIn } from '../../cluster/evidence/helm-record.js';
import { createHelmReleases, type HelmReleases } from '../../cluster/evidence/helm-releases.js';
import { missingPrerequisites } from '../../cluster/evidence/awaited/prerequisites.js';
import { createClusterLedger } from '../../cluster/ledger/ledger.js';
import { readKeys } from '../../cluster/self/keys.js';
import { readConfig } from '../../cluster/self/own-state.js';
import { findGapsConfigMap, gapsIn, unseenUntil } from '../../cluster/self/gaps.js';
import { deployerOf } from '../../rules/deployers/deployers.js';
import type { KubeObject } from '../../rules/job/job.js';
import { KEYS_SECRET } from '../../rules/job/names.js';
import { listOf, show } from '../../rules/job/text.js';
import type { Plan } from '../../rules/plan/plan.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { formatSetting } from '../../rules/plan/setting-values.js';
import type { Input, RunContext } from '../../rules/runs/context.js';
import { latestOf, type JobRun } from '../../rules/runs/job-run.js';
import { objectionsTo, type AnyObjection } from '../../rules/verdict/checks/checks.js';
import { decide, differencesFrom, type Evidence } from '../../rules/verdict/decide.js';
import { say } from '../../rules/verdict/say.js';
import type { Judgement } from '../../rules/verdict/verdict.js';
import { DEFAULT_CONFIG } from '../../runtime/config.js';
import { messageOf } from '../../runtime/errors.js';
import { withSigns } from '../shared/signs.js';
import type { Forecast } from './explanation.js';
import { inNextRevision } from './release.js';
import { afterApplying, arrivingBefore, noticingRefusals } from './world.js';

export interface Foresight {
  /** With the name that it will have, and the signs around it. */
  plan: Plan;
  verdict: Forecast;
  lastRun?: JobRun;
  differences: string[];
  notes: string[];
}

/** What is sent along with a Job. */
export interface Manifests {
  /** Those in force once it is sent. */
  policies: readonly JobPolicy[];
  objects: KubeObject[];
}

export type Foresee = (namespace: string, plan: Plan, manifests: Manifests) => Promise<Foresight>;

/** What the server can see and the user cannot, in words. */
interface Hidden {
  signs: string[];
  release: string[];
}

const SOURCE_KINDS = ['Application', 'Kustomization'];

/** Evidence in which whatever is hidden from the user is as a run saw it, and what was so assumed. */
interface Supposition {
  evidence: Evidence;
  doubts: string[];
}

interface Sight {
  /** Why the user has no key to compare with, if so. */
  keyless?: string;
  serverReadsSecrets: boolean;
}

function supposing(then: RunContext | undefined, evidence: Evidence, plan: Plan, sight: Sight): Supposition {
  const now = evidence.context;
  if (!now) return { evidence, doubts: [] };
  const isHidden = ({ kind, state }: Input): boolean =>
    state === 'Unreadable' && (kind !== 'Secret' || sight.serverReadsSecrets);
  const hidden = (now.inputs ?? []).filter(isHidden).map(({ kind, name }) => `${kind} ${show(name)}`);
  const doubts =
    hidden.length > 0 ? [`${listOf(hidden)} cannot be compared: ${sight.keyless ?? 'you have no read access'}`] : [];
  if (!then) return { evidence: hidden.length > 0 ? { ...evidence, inputsWrittenMs: undefined } : evidence, doubts };

  const asRecorded = (input: Input): Input => {
    const before = then.inputs?.find(({ kind, name }) => kind === input.kind && name === input.name);
    return { ...input, digests: before?.digests, state: before?.state === 'Absent' ? 'Absent' : 'Present' };
  };
  // A Helm operator adds the owner after rendering, so a file does not show it.
  const owner = now.owner ?? (deployerOf(plan.origin).setsOwners ? then.owner : undefined);
  if (owner && !now.owner)
    doubts.push(`the last run was owned by ${owner.kind} ${owner.name}, and this Job names no owner`);
  const inputs = now.inputs?.map((input) => (isHidden(input) ? asRecorded(input) : input));
  return { evidence: { ...evidence, context: { ...now, owner, inputs, keyId: now.keyId ?? then.keyId } }, doubts };
}

/** Whether the Job runs again only for a reason that a sight of its release could take away. */
function restsOnRelease(verdict: Judgement, { origin, sent }: Plan): boolean {
  const rests = ({ cause, certainty }: AnyObjection): boolean =>
    certainty === 'doubt' || cause === 'Reinstalled' || (cause === 'Deploy' && deployerOf(origin).reconciles(sent));
  return 'objections' in verdict && verdict.objections.every(rests);
}

/** A reason to run stands whatever is hidden. A match does not. */
function forecast(plan: Plan, suppositions: Supposition[], hidden: Hidden, doubtsOfAnyVerdict: string[]): Forecast {
  const cases = suppositions.map(({ evidence, doubts }) => ({ verdict: decide(plan, evidence), doubts }));
  const match = cases.find(({ verdict }) => verdict.cause === 'Duplicate');
  const { verdict } = match ?? cases.at(-1)!;
  const ofMatch = match ? [...match.doubts, ...hidden.signs] : [];
  const doubts = [...doubtsOfAnyVerdict, ...ofMatch, ...(match || restsOnRelease(verdict, plan) ? hidden.release : [])];
  const message = say(verdict, plan, 'would');
  if (doubts.length === 0) return { kind: verdict.outcome, message };
  return { kind: 'uncertain', message: `uncertain: ${doubts.join('; ')}. If that makes no difference, it ${message}` };
}

function hiddenBy(denied: ApiRequest[], { signs = [], context }: Evidence): Hidden {
  const isRecord = ({ name, query }: ApiRequest): boolean =>
    /^(sh\.helm\.release\.|owner=helm)/.test(name ?? query?.labelSelector ?? '');
  const source = denied.find(({ resource }) => SOURCE_KINDS.includes(resource.kind));
  const unknown = denied.length > 0 ? signs.filter((sign) => sign.unknown) : [];
  return {
    signs: unknown.map(({ evidence }) => `${evidence} by you, and may make it run on every deploy`),
    release: [
      ...(denied.some(isRecord) && !context?.release ? ["you may not read Helm's record of its release"] : []),
      ...(source ? [`you may not read the ${source.resource.kind} that deploys it`] : []),
    ],
  };
}

function differencesOf(last: JobRun, plan: Plan, seen: Evidence, supposed: Evidence): string[] {
  const objections = objectionsTo(last, { ...supposed, plan }).filter(
    // A sign is no difference, and is shown by itself.
    ({ cause, certainty }) => certainty !== 'doubt' && cause !== 'Deploy',
  );
  const parts = last.spec.versionHash === plan.hash ? [] : differencesFrom(last, seen);
  // The parts say more than that the version changed.
  const others = objections.filter(({ cause }) => cause !== 'NewVersion' || parts.length === 0);
  return [...parts, ...others.map(({ detail }) => detail)];
}

/** Resolves to the cause of a refusal, in place of the result. */
function unlessForbidden<T>(call: Promise<T>): Promise<T | string> {
  return call.catch((error) => {
    if (hasStatus(error, 403)) return messageOf(error);
    throw error;
  });
}

export async function createForesee(api: KubeApi, ownNamespace: string): Promise<Foresee> {
  const [keys, config, unseen] = await Promise.all([
    unlessForbidden(readKeys(api, ownNamespace)),
    tolerating([403], readConfig(api, ownNamespace)),
    tolerating([403], findGapsConfigMap(api, ownNamespace)).then(gapsIn),
  ]);
  const secret = `Secret ${ownNamespace}/${KEYS_SECRET}`;
  const digester = typeof keys === 'object' ? keys.digester : undefined;
  const keyless = keys ? `you may not read ${secret}` : `there is no ${secret} (see --jobgate-namespace)`;
  const sight: Sight = { keyless: digester ? undefined : keyless, serverReadsSecrets: config?.readSecrets ?? true };
  const ledger = createClusterLedger(api);
  const base = { digester: () => digester, config: () => config ?? DEFAULT_CONFIG, nowMs: () => api.nowMs() };

  async function evidenceFor(
    through: KubeApi,
    releases: HelmReleases,
    namespace: string,
    plan: Plan,
    objects: KubeObject[],
  ): Promise<Supposition> {
    // Without a file, the hooks of the last revision are the best guess at those of the next.
    const hooks = (await releases.of(namespace, plan, { upcoming: true }))?.record.hooks ?? [];
    const recorded = await objectsIn(
      hooks.map(({ manifest }) => manifest),
      ['ConfigMap', 'Secret', 'ServiceAccount'],
    );
    const upcoming = arrivingBefore(plan, objects);
    const future = afterApplying(through, namespace, plan, [...(recorded ?? []), ...upcoming]);
    const gather = createGather({
      ...base,
      api: through,
      ledger,
      releases,
      contexts: createContextReader({ ...base, api: future, releases }),
      unseenUntil: (name) => unseenUntil(unseen, name),
    });
    const whole = await unlessForbidden(gather(namespace, plan, { prerequisites: 'not', upcoming }));
    if (typeof whole !== 'string') return { evidence: whole, doubts: [] };
    const evidence = await gather(namespace, plan, { prerequisites: 'not', context: false });
    return { evidence, doubts: [`the run's context cannot be compared: ${whole}`] };
  }

  return async (namespace, written, { policies, objects }) => {
    const denied: ApiRequest[] = [];
    const watched = noticingRefusals(api, denied);
    const releases = createHelmReleases({ ...base, api: watched });
    const { plan, unconfirmed } = await inNextRevision({ ledger, releases }, namespace, written, policies);
    const prerequisites = plan.settings['wait-for'];
    const [gathered, missing] = await Promise.all([
      evidenceFor(watched, releases, namespace, plan, objects),
      unlessForbidden(missingPrerequisites({ ...base, api, ledger, releases }, namespace, prerequisites, plan.sent)),
    ]);
    const hidden = hiddenBy(denied, gathered.evidence);
    const { signs = [] } = gathered.evidence;
    const certain = hidden.signs.length > 0 ? signs.filter(({ unknown }) => !unknown) : signs;
    const seen = { ...gathered.evidence, signs: certain, missing: typeof missing === 'string' ? [] : missing };
    const twins = seen.runs.filter(({ spec }) => spec.versionHash === plan.hash && spec.outcome === 'Complete');
    const suppositions = [gathered, ...twins.toReversed()].map((twin) =>
      'spec' in twin ? supposing(twin.spec.context, seen, plan, sight) : { ...twin, evidence: seen },
    );
    const verdict = forecast(plan, suppositions, hidden, [
      ...(typeof missing === 'string' ? [`${formatSetting(prerequisites)} cannot be checked: ${missing}`] : []),
      ...(unconfirmed ? hidden.release.map((cause) => `${cause}, which says whether its name ends in a revision`) : []),
    ]);

    const lastRun = latestOf(seen.runs.filter(({ spec }) => spec.series === plan.series));
    const foresight = { plan: withSigns(plan, certain), verdict, lastRun, differences: [], notes: hidden.signs };
    if (!lastRun) return foresight;
    const { evidence } = supposing(lastRun.spec.context, seen, plan, sight);
    const partial = sight.keyless && lastRun.spec.versionHash !== plan.hash;
    return {
      ...foresight,
      differences: differencesOf(lastRun, plan, seen, evidence),
      notes: [
        ...hidden.signs,
        ...(partial ? [`more may differ, such as commands, env and inputs: ${sight.keyless}`] : []),
      ],
    };
  };
}
