import { join } from 'node:path';
import type { Json } from './client.js';
import { CHART } from './jobgate.js';
import { toYaml } from './manifests.js';
import { freePort } from './ports.js';
import type { Workspace } from './workspace.js';

/** Scrapes one replica, and evaluates the chart's alerts, every second. It ends with the workspace. */
export async function startPrometheus(workspace: Workspace, metricsPort: number) {
  const port = await freePort();
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [join(CHART, 'files/alerts.yaml')],
    scrape_configs: [{ job_name: 'jobgate', static_configs: [{ targets: [`127.0.0.1:${metricsPort}`] }] }],
  };
  const daemon = workspace.start(`prometheus-${port}`, 'prometheus', [
    `--config.file=${workspace.file('prometheus.yaml', toYaml(config))}`,
    `--storage.tsdb.path=${workspace.directory('prometheus')}`,
    `--web.listen-address=127.0.0.1:${port}`,
  ]);

  async function get(path: string): Promise<Json> {
    const response = await fetch(`http://127.0.0.1:${port}/api/v1/${path}`, { signal: AbortSignal.timeout(10_000) });
    const { data, error } = (await response.json()) as Json;
    if (!response.ok) throw new Error(`Prometheus refused ${decodeURIComponent(path)}: ${error}`);
    return data;
  }
  const query = async (query: string): Promise<Json[]> => (await get(`query?${new URLSearchParams({ query })}`)).result;

  await daemon.until(async () => (await query('up == 1')).length === 1);
  return {
    query,
    /** By name: `inactive`, `pending` or `firing`, or why the rule has no state. */
    async alerts(): Promise<Record<string, string>> {
      const rules: Json[] = (await get('rules')).groups.flatMap((group: Json) => group.rules);
      return Object.fromEntries(
        rules.map(({ name, health, state, lastError }) => [name, health === 'ok' ? state : (lastError ?? health)]),
      );
    },
  };
}
