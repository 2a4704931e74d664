/** What the hooks of one upgrade have done so far. */
import { planJob } from '../../rules/plan/plan.js';
import { requestOf } from '../../rules/runs/tokens.js';
import type { DeployQuery, ReaderDeps } from './finder.js';
import { jobOf, type HelmHook, type HelmRevision } from './helm-record.js';

/** In Helm's order, without those that start no pod. A hook for both events is listed twice. */
function upgradeHooksOf({ hooks }: HelmRevision): HelmHook[] {
  const inOrder = hooks
    .filter(({ kind }) => kind === 'Job' || kind === 'Pod')
    .toSorted((a, b) => a.weight - b.weight || Number(a.name > b.name) - Number(a.name < b.name));
  return ['pre-upgrade', 'post-upgrade'].flatMap((event) => inOrder.filter(({ events }) => events.includes(event)));
}

/** The name of the first hook before this one that is not on record as skipped in this revision. */
export async function firstHookThatRan(
  { ledger }: ReaderDeps,
  { namespace, plan: { sent, origin }, policies }: DeployQuery,
  revision: HelmRevision,
): Promise<string | undefined> {
  async function wentWithoutPod(hook: HelmHook): Promise<boolean> {
    const job = jobOf(hook);
    if (!job) return false;
    const { series, settings } = planJob(job, { policies, origin: { kind: origin.kind, sender: origin.sender } });
    if (settings.run === 'never') return true;
    const stem = series.replace(new RegExp(`-${revision.number}$`), '');
    const runs = await Promise.all([...new Set([series, stem])].map((name) => ledger.ofSeries(namespace, name)));
    return runs.flat().some(({ spec: { context: { release } = {} } }) => {
      return release?.skipped && release.revision === revision.number && release.installedAt === revision.installedAt;
    });
  }

  const hooks = upgradeHooksOf(revision);
  const isOwn = (hook: HelmHook): boolean =>
    hook.kind === 'Job' &&
    (sent.metadata.generateName
      ? hook.object?.metadata.generateName === sent.metadata.generateName
      : hook.name === sent.metadata.name);
  const before = requestOf(sent) ? [] : hooks.slice(0, Math.max(0, hooks.findIndex(isOwn)));
  const skipped = await Promise.all(before.map(wentWithoutPod));
  const ran = before.find((_, index) => !skipped[index]);
  return ran && (ran.name || (ran.object?.metadata.generateName ?? ''));
}
