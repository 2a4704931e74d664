// The least that a webhook can do: parse the review and allow it. Given PATCH, /mutate also returns that.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';

const { SSL_CERT_PATH, SSL_KEY_PATH, PORT, PATCH } = process.env;
const options = { cert: readFileSync(SSL_CERT_PATH), key: readFileSync(SSL_KEY_PATH), keepAliveTimeout: 100_000 };

createServer(options, (request, response) => {
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', () => {
    const { apiVersion, kind, request: review } = JSON.parse(Buffer.concat(chunks).toString());
    const answer = { uid: review.uid, allowed: true };
    if (PATCH && request.url.startsWith('/mutate')) Object.assign(answer, { patchType: 'JSONPatch', patch: PATCH });
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ apiVersion, kind, response: answer }));
  });
}).listen(Number(PORT), '127.0.0.1');
