/** Finds the application that a Job of Argo CD's or Flux's is part of, by its witnesses and its source. */
import { hash } from 'node:crypto';
import type { ReleaseSource } from '../../rules/deployers/deployer.js';
import { deployerOf, type Sender } from '../../rules/deployers/deployers.js';
import { known, unreadable } from '../../rules/facts/fact.js';
import type { JsonObject, KubeObject } from '../../rules/job/job.js';
import { followsSource } from '../../rules/questions/finished-job.js';
import { releaseOf, witnessesIn } from '../../rules/runs/context.js';
import { releaseWitnessedBy, WITNESS_KINDS, type Witness } from '../../rules/runs/installation.js';
import type { JobRun } from '../../rules/runs/job-run.js';
import { find, hasStatus, tolerating, visit, type KubeApi } from '../client/api.js';
import { CONTEXT_RESOURCES } from '../client/resources.js';
import type { DeployFinder, ReaderDeps } from './finder.js';

/** Every witness of the application in the namespace. */
export async function listWitnesses(
  api: KubeApi,
  namespace: string,
  sender: Sender,
  release: string,
): Promise<Witness[]> {
  const ofKind = async (kind: Witness['kind']): Promise<Witness[]> => {
    const found: Witness[] = [];
    await visit(api, { resource: CONTEXT_RESOURCES[kind], namespace, metadataOnly: true }, (object) => {
      const { name = '', uid = '', creationTimestamp: createdAt = '' } = object.metadata;
      if (releaseWitnessedBy(kind, object, sender) === release) found.push({ kind, name, uid, createdAt });
    });
    return found;
  };
  return (await Promise.all(WITNESS_KINDS.map(ofKind))).flat();
}

export function createGitOpsFinder(deps: ReaderDeps, sender: Sender): DeployFinder {
  const { api } = deps;
  const { releases } = deployerOf({ sender });

  /** While the run's first witness stands, one read replaces a survey of the namespace. */
  async function witnessesOf(namespace: string, release: string, run: JobRun | undefined): Promise<Witness[]> {
    const recorded = releaseOf(run?.spec.context) === release ? witnessesIn(run?.spec.context) : [];
    const { kind, name = '', uid } = recorded[0] ?? {};
    const object =
      kind && (await find<KubeObject>(api, { resource: CONTEXT_RESOURCES[kind], namespace, name, metadataOnly: true }));
    const stands = object && object.metadata.uid === uid && releaseWitnessedBy(kind, object, sender) === release;
    return stands ? recorded : listWitnesses(api, namespace, sender, release);
  }

  const sourceOf = (release: string): ReleaseSource | undefined =>
    releases?.source?.(release, deps.config().argoCdNamespace);

  async function read(source: ReleaseSource, namespace: string): Promise<(JsonObject & KubeObject) | undefined> {
    const object = await find<JsonObject & KubeObject>(api, source);
    return object && source.deploysTo(object, namespace) ? object : undefined;
  }

  return {
    async ofJob({ namespace, plan, run }) {
      const release = releases?.of(plan.sent, 'Job');
      if (!release) return known(undefined);
      const witnesses = await witnessesOf(namespace, release, run);
      const source = followsSource(plan) ? sourceOf(release) : undefined;
      let revision: unknown;
      try {
        const object = source && (await read(source, namespace));
        revision = object && source.revisionOf(object);
      } catch (error) {
        if (!hasStatus(error, 403)) throw error;
        if (deps.person) return unreadable(`you may not read the ${source?.resource.kind} that deploys it`);
      }
      const digest = revision ? `revision:${hash('sha256', JSON.stringify(revision)).slice(0, 20)}` : undefined;
      return known({ release, operation: 'sync', witnesses, source: digest });
    },

    async ofRelease({ namespace, release, name, run }) {
      const source = sourceOf(release);
      const [witnesses, object] = await Promise.all([
        witnessesIn(run?.spec.context).length === 0 ? [] : witnessesOf(namespace, release, run),
        source?.syncOf && tolerating([403], read(source, namespace)),
      ]);
      const sync = object && source?.syncOf?.(object, namespace, name);
      if (!source || !sync) return known({ release, operation: 'none', witnesses });
      const { resource, namespace: home, name: application } = source;
      const trigger = { resource, namespace: home, name: application, polledFrom: object.metadata.resourceVersion };
      const underWay = { ...sync, intent: { to: 'sync' as const }, trigger };
      return known({ release, operation: 'sync', witnesses, underWay });
    },
  };
}
