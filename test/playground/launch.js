// Node 20 cannot load TypeScript, so the playground and the testbed go through the loader that the tests use.
import { createViteServer } from 'vitest/node';

const vite = await createViteServer({
  configFile: false,
  server: { middlewareMode: true, ws: false, watch: null },
  optimizeDeps: { noDiscovery: true },
});
const { main } = await vite.ssrLoadModule('/test/playground/main.ts');
await vite.close();
const has = (flag) => process.argv.includes(flag);
process.exit(await main({ stay: !has('--exit'), containers: has('--containers') }));
