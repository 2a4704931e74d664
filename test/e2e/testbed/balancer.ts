import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';

export interface Backend {
  port: number;
  isReady(): Promise<boolean>;
}

/** Does what a Service does: gives each new connection to the next ready backend, and leaves open ones alone. */
export async function startBalancer(host: string, port: number, backends: Backend[]) {
  const sockets = new Set<Socket>();
  let turn = 0;

  function track(socket: Socket) {
    sockets.add(socket);
    return socket.on('error', () => socket.destroy()).on('close', () => sockets.delete(socket));
  }

  async function route(client: Socket) {
    const readiness = await Promise.all(backends.map((backend) => backend.isReady()));
    const ready = backends.filter((_, index) => readiness[index]);
    if (ready.length === 0 || client.destroyed) return client.destroy();
    const upstream = track(connect({ host: '127.0.0.1', port: ready[turn++ % ready.length]!.port, noDelay: true }));
    client.on('close', () => upstream.destroy()).pipe(upstream);
    upstream.on('error', () => client.destroy()).pipe(client);
  }

  const server = createServer({ noDelay: true }, (client) => void route(track(client)));
  await once(server.listen(port, host), 'listening');
  const dropConnections = () => sockets.forEach((socket) => socket.destroy());
  return {
    /** The API server keeps its connections, and so its replica, until this is called. */
    dropConnections,
    close() {
      server.close();
      dropConnections();
    },
  };
}
