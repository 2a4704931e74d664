// Starts the real server, and sends it the reviews in this directory in order, as an API server would.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { request } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import jsonPatch from 'fast-json-patch';

const directory = process.argv[2] ?? import.meta.dirname;
const certDir = mkdtempSync(join(tmpdir(), 'jobgate-demo-'));
const main = join(import.meta.dirname, '../../dist/main.js');
const server = spawn(process.execPath, [main, 'serve', '--port', '0', '--metrics-port', '0', '--cert-dir', certDir], {
  env: { ...process.env, KUBERNETES_SERVICE_HOST: '' },
  stdio: ['ignore', 'pipe', 'inherit'],
});
const exited = once(server, 'exit');

async function portOfServer() {
  for await (const line of createInterface({ input: server.stdout })) {
    const { msg, port } = JSON.parse(line);
    if (msg === 'listening') return port;
  }
  throw new Error('the server did not start');
}

async function post(port, path, body) {
  const options = {
    method: 'POST',
    ca: readFileSync(join(certDir, 'ca.crt')),
    headers: { 'content-type': 'application/json' },
  };
  const [reply] = await once(request(`https://127.0.0.1:${port}${path}`, options).end(body), 'response');
  const answer = await json(reply);
  if (reply.statusCode !== 200) throw new Error(`HTTP ${reply.statusCode}: ${answer.message}`);
  return answer.response;
}

function describe({ op, path, value }) {
  const field = path.split('/').slice(2).map(jsonPatch.unescapePathComponent).join(' ');
  if (op === 'remove') return [`- ${field}`];
  if (typeof value === 'object')
    return Object.entries(value).flatMap(([key, item]) =>
      describe({ op, path: `${path}/${jsonPatch.escapePathComponent(key)}`, value: item }),
    );
  return [`+ ${field}: ${field.endsWith('jobgate.dev/stamp') ? '{…}' : value}`];
}

async function send(port, text) {
  const mutated = await post(port, '/mutate', text);
  const review = JSON.parse(text);
  const { operation, object, oldObject } = review.request;
  const { metadata, spec, status } = object ?? oldObject;
  const ended = status?.conditions?.find(({ type }) => type === 'Complete' || type === 'Failed')?.type;
  const heading = `${operation} Job ${metadata.name ?? metadata.generateName} (${spec?.template.spec?.containers?.[0]?.image})`;

  const patch = mutated.patch ? JSON.parse(Buffer.from(mutated.patch, 'base64').toString()) : [];
  if (object) jsonPatch.applyPatch(object, patch);
  const answer = mutated.allowed ? await post(port, '/validate', JSON.stringify(review)) : mutated;
  if (!answer.allowed) return [heading, `${answer.status.code} ${answer.status.message}`];
  const warnings = (mutated.warnings ?? []).map((warning) => `warning: ${warning}`);
  const verdict = operation === 'CREATE' ? 'admitted' : `allowed${ended ? `, with the outcome ${ended}` : ''}`;
  return [heading, ...patch.flatMap(describe), ...warnings, verdict];
}

let file = 'start-up';
try {
  const port = await portOfServer();
  server.stdout.resume();
  console.log(`jobgate is listening on https://127.0.0.1:${port}, and keeps its runs in memory`);
  for (file of readdirSync(directory)
    .filter((name) => name.endsWith('.json'))
    .sort()) {
    const [heading, ...lines] = await send(port, readFileSync(join(directory, file), 'utf8').replace(/^\uFEFF/, ''));
    console.log(`\n${file}: ${heading}\n${lines.map((line) => `  ${line}`).join('\n')}`);
  }
} catch (error) {
  console.error(`\n${file}: ${error.message}`);
  process.exitCode = 1;
} finally {
  server.kill();
  await exited;
  rmSync(certDir, { recursive: true });
}
