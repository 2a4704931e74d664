import { createServer } from 'node:net';

// Below the ephemeral range, so that no outgoing connection takes a port while its server restarts.
const FIRST_PORT = 10_000;
const PORTS_PER_WORKER = 1000;

let taken = 0;

function isFree(port: number) {
  return new Promise<boolean>((resolve) => {
    const server = createServer().once('error', () => resolve(false));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}

/** A port that no other test file running now will be given. */
export async function freePort() {
  const first = FIRST_PORT + Number(process.env.VITEST_POOL_ID ?? 0) * PORTS_PER_WORKER;
  while (taken < PORTS_PER_WORKER) {
    const port = first + taken++;
    if (await isFree(port)) return port;
  }
  throw new Error(`No port is left in ${first}-${first + PORTS_PER_WORKER - 1}`);
}
