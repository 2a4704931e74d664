/** A client that speaks just enough HTTP to cost less than the fastest server that it measures. */
import { once } from 'node:events';
import { connect } from 'node:tls';
import { cpuMicros } from './usage.js';
import { SERIAL } from './workload.js';

export interface Target {
  pid: number;
  port: number;
  path: string;
  ca: string;
  /** The body. Each copy gets a number of its own in place of SERIAL, and so is a Job that nobody has seen. */
  review: string;
}

const CONNECTIONS = 16;
const SILENCE_MS = 30_000;
let sent = 0;

function requestsFor({ path, review }: Target) {
  const head = `POST ${path}?timeout=10s HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json`;
  const template = Buffer.from(`${head}\r\ncontent-length: ${Buffer.byteLength(review)}\r\n\r\n${review}`);
  const offsets = [...template.toString('latin1').matchAll(new RegExp(SERIAL, 'g'))].map(({ index }) => index);
  return () => {
    const request = Buffer.from(template);
    const serial = String(++sent).padStart(SERIAL.length, '0');
    for (const offset of offsets) request.write(serial, offset, 'latin1');
    return request;
  };
}

async function open({ port, ca }: Target) {
  const socket = connect({ host: '127.0.0.1', port, ca }).setNoDelay();
  socket.setTimeout(SILENCE_MS, () => socket.destroy(new Error(`port ${port} does not answer`)));
  await once(socket, 'secureConnect');
  let pending: { resolve(body: string): void; reject(error: Error): void } | undefined;
  let received = '';
  socket.on('error', (error) => pending?.reject(error));
  socket.on('close', () => pending?.reject(new Error(`port ${port} closed the connection`)));
  socket.on('data', (chunk: Buffer) => {
    received += chunk.toString('latin1');
    const bodyAt = received.indexOf('\r\n\r\n') + 4;
    if (bodyAt < 4 || received.length < bodyAt + Number(/content-length: (\d+)/i.exec(received)?.[1])) return;
    if (received.startsWith('HTTP/1.1 200') && received.includes('"allowed":true')) {
      pending?.resolve(received.slice(bodyAt));
    } else pending?.reject(new Error(`port ${port} did not allow the Job: ${received}`));
    received = '';
  });
  return {
    close: () => socket.destroy(),
    send: (request: Buffer) =>
      new Promise<string>((resolve, reject) => {
        pending = { resolve, reject };
        socket.write(request);
      }),
  };
}

export async function sendOne(target: Target) {
  const connection = await open(target);
  return JSON.parse(await connection.send(requestsFor(target)()).finally(connection.close)).response;
}

/** Sends `count` reviews as fast as they are answered. Handshakes are outside the measurement. */
export async function sendMany(target: Target, count: number) {
  const next = requestsFor(target);
  const connections = await Promise.all(Array.from({ length: CONNECTIONS }, () => open(target)));
  try {
    await Promise.all(connections.map(({ send }) => send(next())));
    const [startedMs, startedMicros] = [performance.now(), cpuMicros(target.pid)];
    let left = count;
    await Promise.all(
      connections.map(async ({ send }) => {
        while (left-- > 0) await send(next());
      }),
    );
    return {
      perSecond: (count * 1000) / (performance.now() - startedMs),
      cpuMicros: (cpuMicros(target.pid) - startedMicros) / count,
    };
  } finally {
    for (const { close } of connections) close();
  }
}
