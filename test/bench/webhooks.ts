import { once } from 'node:events';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { generate } from 'selfsigned';
import type { Client } from '../e2e/testbed/client.js';
import { freePort } from '../e2e/testbed/ports.js';

export type Pair = Awaited<ReturnType<typeof issuePair>>;

/** The same kind of key as jobgate's own. */
export async function issuePair() {
  const { cert, private: key } = await generate([{ name: 'commonName', value: 'bench' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
  });
  return { cert, key };
}

/** A mutating and a validating webhook for new Jobs in one namespace. Resolves to the function that removes them. */
export async function registerWebhooks(api: Client, namespace: string, port: number, ca: string) {
  // Mutating webhooks are called in the order of their names, and this one comes before jobgate's.
  const name = `bench-${namespace}`;
  const kinds = { mutate: 'MutatingWebhookConfiguration', validate: 'ValidatingWebhookConfiguration' };
  for (const [route, kind] of Object.entries(kinds)) {
    const webhook = {
      name: `${route}.bench.example.test`,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      failurePolicy: 'Fail',
      clientConfig: { url: `https://127.0.0.1:${port}/${route}`, caBundle: Buffer.from(ca).toString('base64') },
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      rules: [{ apiGroups: ['batch'], apiVersions: ['v1'], resources: ['jobs'], operations: ['CREATE'] }],
    };
    await api.create({ kind, metadata: { name }, webhooks: [webhook] });
  }
  return () => Promise.all(Object.values(kinds).map((kind) => api.delete(kind, name)));
}

/** Keeps the last review that the API server sent to each route, byte for byte. */
export async function startRecorder(api: Client, namespace: string, pair: Pair) {
  const reviews = { mutate: '', validate: '' };
  const server = createServer(pair, async (request, response) => {
    const body = await text(request);
    reviews[request.url!.startsWith('/mutate') ? 'mutate' : 'validate'] = body;
    const { apiVersion, kind, request: review } = JSON.parse(body);
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ apiVersion, kind, response: { uid: review.uid, allowed: true } }));
  });
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const unregister = await registerWebhooks(api, namespace, port, pair.cert);
  return { reviews, stop: () => unregister().then(() => server.unref()) };
}
