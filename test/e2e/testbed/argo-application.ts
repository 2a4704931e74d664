import type { Client, Json } from './client.js';
import { eventually } from './eventually.js';
import { createGitRepository } from './git-repository.js';
import type { Files } from './manifests.js';
import type { Workspace } from './workspace.js';

export const ARGO_NAMESPACE = 'argocd';
const REFRESH = 'argocd.argoproj.io/refresh';
const PATIENCE = { timeoutMs: 90_000, intervalMs: 200 };

export interface ApplicationOptions {
  /** Plain manifests, or the result of chartFiles(). */
  files: Files;
  /** Default: the name of the namespace. */
  name?: string;
  /** With self-heal and pruning. */
  automated?: boolean;
  /** Such as ServerSideApply=true. */
  syncOptions?: string[];
  serverSideDiff?: boolean;
  /** Further fields of spec.source, such as helm. */
  source?: object;
}

export type Application = Awaited<ReturnType<typeof createApplication>>;

/**
 * Argo CD writes its own updates back into its cache, at times over a newer Application, and then misses a request
 * until the next change. This changes every Application that has a refresh, a sync or a deletion pending.
 */
export async function remindOfRequests(api: Client) {
  for (const { metadata, operation } of await api.list('Application')) {
    if (!operation && !metadata.deletionTimestamp && !metadata.annotations?.[REFRESH]) continue;
    const annotations = { 'example.test/reminded': new Date().toISOString() };
    await api.patch('Application', metadata.name, { metadata: { annotations } });
  }
}

/** An Application with a git repository of its own. */
export async function createApplication(
  { workspace, api }: { workspace: Workspace; api: Client },
  namespace: string,
  { files, name = namespace, automated, syncOptions, serverSideDiff, source }: ApplicationOptions,
) {
  const repository = await createGitRepository(workspace);
  let revision = await repository.commit(files);
  const annotations = serverSideDiff ? { 'argocd.argoproj.io/compare-options': 'ServerSideDiff=true' } : {};
  await api.create({
    kind: 'Application',
    metadata: { name, annotations },
    spec: {
      project: 'default',
      source: { repoURL: repository.url, targetRevision: 'main', path: '.', ...source },
      destination: { server: 'https://kubernetes.default.svc', namespace },
      syncPolicy: { syncOptions, automated: automated ? { selfHeal: true, prune: true } : undefined },
    },
  });

  const get = () => api.get('Application', name);
  const patch = (change: object) => api.patch('Application', name, change);

  const until = (goal: string, isReached: (app: Json) => boolean) =>
    eventually(async () => {
      const app = await get();
      if (isReached(app)) return app;
      const { sync, health, conditions, operationState } = app.status ?? {};
      const state = { sync: sync?.status, health: health?.status, conditions, operation: operationState?.message };
      throw new Error(`Application ${name} is not ${goal}: ${JSON.stringify(state)}`);
    }, PATIENCE);

  /** Has Argo CD compare git with the cluster, and returns the Application afterwards. */
  async function refresh() {
    await patch({ metadata: { annotations: { [REFRESH]: 'normal' } } });
    return until('refreshed', (app) => !app.metadata.annotations?.[REFRESH]);
  }

  async function startSync(options: object = {}) {
    await until('idle', (app) => !app.operation);
    // With the last operation's state still there, Argo CD would take its hooks for done.
    await patch({
      operation: { initiatedBy: { username: 'testbed' }, sync: { revision, prune: true, syncOptions, ...options } },
      status: { operationState: null },
    });
    await until('syncing', (app) => app.status?.operationState !== undefined);
  }

  /** Waits for the sync to end, well or badly, and returns status.operationState. */
  async function syncResult() {
    const app = await until('done syncing', (app) => !app.operation && app.status?.operationState?.finishedAt);
    return app.status.operationState;
  }

  return {
    name,
    get,
    patch,
    refresh,
    startSync,
    syncResult,
    async sync(options?: object) {
      await startSync(options);
      return syncResult();
    },
    /** Replaces all the files, and refreshes. */
    async commit(next: Files) {
      revision = await repository.commit(next);
      await refresh();
      return revision;
    },
    /** Waits for a status at the latest commit, such as { sync: 'Synced', health: 'Healthy' }. */
    waitFor: (wanted: { sync?: string; health?: string }) =>
      until(
        JSON.stringify(wanted),
        ({ status }) =>
          status?.sync?.revision === revision &&
          Object.entries(wanted).every(([key, value]) => status[key]?.status === value),
      ),
    /** With cascade, Argo CD first deletes what it deployed. */
    async delete({ cascade = true } = {}) {
      if (cascade) {
        const { finalizers = [] } = (await get()).metadata;
        await patch({ metadata: { finalizers: [...finalizers, 'resources-finalizer.argocd.argoproj.io/background'] } });
      }
      await api.delete('Application', name);
      await eventually(async () => !(await api.find('Application', name)));
    },
  };
}
