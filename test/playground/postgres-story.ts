import { playShop, type Scene } from '../e2e/node/shop.js';
import type { NodeTestbed } from '../e2e/node/testbed.js';

const row = (step: string, migration: string, rows: string, app: string, restarts: string) =>
  step.padEnd(27) + migration.padEnd(12) + rows.padEnd(14) + app.padEnd(10) + restarts;

/** Yields a line as soon as each scene is over. */
export async function* tableOf(scenes: AsyncIterable<Scene> | Scene[]) {
  yield row('HELM', 'MIGRATION', 'PRODUCTS', 'APP PODS', 'RESTARTS');
  let runs = 0;
  for await (const { step, migrations, error, rows, serving, restarts } of scenes) {
    const outcome = error ? 'failed' : 'ran';
    const products = rows.map((columns) => columns.split('|')[0]).join(', ');
    yield row(step, migrations.length > runs ? outcome : 'no pod', products, serving.join(' '), String(restarts));
    if (error) yield `  ${error.trim()}`;
    runs = migrations.length;
  }
}

export async function* playPostgresStory(bed: NodeTestbed) {
  yield '\nHelm deploys examples/ordered: PostgreSQL, a migration that is not safe to repeat, and an app that needs it.\n';
  yield* tableOf(playShop(await bed.namespace({ name: 'ordered' })));
}
