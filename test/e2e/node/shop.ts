/** The life of examples/ordered, on a real PostgreSQL. The end-to-end test and the playground both play it. */
import { join } from 'node:path';
import { eventually } from '../testbed/eventually.js';
import { REPOSITORY } from '../testbed/tools.js';
import { succeeded } from '../testbed/workspace.js';
import { isReady, restartsOf } from './pods.js';
import type { NodeNamespace } from './testbed.js';

const EXAMPLE = join(REPOSITORY, 'examples/ordered');
const TTL_SECONDS = 10;
const PATIENCE = { timeoutMs: 150_000, intervalMs: 250 };

export type Scene = Awaited<ReturnType<typeof observe>> & { step: string; error?: string };

const appPods = (ns: NodeNamespace) => ns.list('Pod', { labelSelector: 'app=app' });
const versionOf = (pod) => pod.metadata.labels['app.kubernetes.io/version'];

async function observe(ns: NodeNamespace) {
  const psql = ['psql', '--username=postgres', '--no-align', '--tuples-only', '--command=TABLE products'];
  const pods = await ns.podsEver();
  return {
    /** The version of each migration pod that there ever was. */
    migrations: (await ns.podsEver('migrate')).map(versionOf),
    rows: succeeded(await ns.kubectl(['exec', 'db-0', '--', ...psql]))
      .split('\n')
      .filter(Boolean),
    /** The version of each app pod that is ready. */
    serving: (await appPods(ns)).filter((pod) => isReady(pod) && !pod.metadata.deletionTimestamp).map(versionOf),
    /** The versions of the app that were ever given to the node. */
    started: [...new Set(pods.filter((pod) => pod.metadata.labels.app === 'app' && pod.spec.nodeName).map(versionOf))],
    restarts: restartsOf(pods),
  };
}

export async function* playShop(ns: NodeNamespace): AsyncGenerator<Scene> {
  const helm = (args: string[], timeout = '3m') =>
    ns.helm4([...args, '--wait', '--wait-for-jobs', `--timeout=${timeout}`], { timeoutMs: 200_000 });
  const upgrade = (version: string, timeout?: string) =>
    helm(
      ['upgrade', '--install', 'shop', EXAMPLE, `--set-string=version=${version},ttlSeconds=${TTL_SECONDS}`],
      timeout,
    );
  /** Without jobgate, the Job is gone from then on, and the next upgrade runs it again. */
  const ttlPassed = () =>
    eventually(async () => {
      const found = await ns.find('Job', 'migrate');
      return !found || Date.now() > Date.parse(found.status.completionTime) + (TTL_SECONDS + 1) * 1000;
    }, PATIENCE);
  const scene = async (step: string) => ({ step, ...(await observe(ns)) });

  succeeded(await upgrade('1.0'));
  yield scene('install 1.0');

  await ttlPassed();
  succeeded(await upgrade('1.0'));
  yield scene('upgrade, no change');

  succeeded(await upgrade('2.0'));
  yield scene('upgrade to 2.0');

  const failure = eventually(async () => {
    const pod = (await ns.podsEver('migrate')).find(({ status }) => status.phase === 'Failed');
    return succeeded(await ns.kubectl(['logs', pod.metadata.name]));
  }, PATIENCE);
  // Helm 4 waits for the gated app until its timeout, although the Job has failed.
  const [{ code }, error] = await Promise.all([upgrade('3.0', '10s'), failure]);
  if (code === 0) throw new Error('Helm reported success, although the migration failed');
  yield { ...(await scene('3.0 fails')), error };

  succeeded(await helm(['rollback', 'shop', '3']));
  yield scene('roll back to 2.0');

  const lost = await ns.get('Pod', 'db-0');
  await ns.delete('PersistentVolumeClaim', 'data-db-0');
  await ns.delete('Pod', 'db-0');
  await eventually(async () => {
    const pod = await ns.get('Pod', 'db-0');
    return pod.metadata.uid !== lost.metadata.uid && isReady(pod) && !(await appPods(ns)).some(isReady);
  }, PATIENCE);
  await ttlPassed();
  succeeded(await upgrade('2.0'));
  yield scene('lose the volume, upgrade');
}
