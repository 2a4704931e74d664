import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createBodyReader } from '../../src/admission/body.js';
import { parseBody, readReview } from '../../src/admission/review.js';
import { mutate, validate } from '../../src/admission/routes.js';
import { planJob } from '../../src/rules/plan/plan.js';
import { aJob, aReview } from '../fixtures/jobs.js';

const MIB = 2 ** 20;

/** Answers a body that it has read only when the test lets it. */
async function startServer() {
  const readBody = createBodyReader();
  const inHand = [];
  const server = createServer((incoming, response) =>
    readBody(incoming, response).then(
      (body) => inHand.push({ bytes: body.length, answer: () => response.end() }),
      ({ statusCode = 400, message }) => response.writeHead(statusCode).end(message),
    ),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  function send(body, headers = {}) {
    const call = request({ host: '127.0.0.1', port: server.address().port, method: 'POST', headers, agent: false });
    call.on('error', () => {}).end(body);
    return call;
  }
  const holding = (...sizes) =>
    vi.waitFor(() => expect(inHand.map(({ bytes }) => bytes)).toEqual(sizes), { timeout: 20_000 });
  return { send, inHand, holding };
}

test.for([{}, { 'transfer-encoding': 'chunked' }])('a sender of 7.9 MiB gets to read its 413: %j', async (headers) => {
  const { send } = await startServer();
  const call = send(Buffer.alloc(7.9 * MIB), headers);
  const [[response]] = await Promise.all([once(call, 'response'), once(call, 'finish')]);
  expect([response.statusCode, await text(response)]).toEqual([413, expect.stringContaining('larger than 7 MiB')]);
});

test('large reviews take turns, a small one passes them, and a sender that leaves gives its room back', async () => {
  const { send, inHand, holding } = await startServer();
  const large = Buffer.alloc(5 * MIB);
  const first = send(large);
  await holding(large.length);
  for (const body of [large, large, Buffer.alloc(5000)]) send(body);
  await holding(large.length, 5000);
  first.destroy();
  await holding(large.length, 5000, large.length);
  inHand[2].answer();
  await holding(large.length, 5000, large.length, large.length);
});

test('when 100 large reviews wait, the next is told to come again', async () => {
  const { send, holding } = await startServer();
  send(Buffer.alloc(7 * MIB));
  await holding(7 * MIB);
  const body = Buffer.alloc(MIB + 1);
  const response = await new Promise((resolve) => {
    for (let count = 0; count <= 100; count++) send(body).on('response', resolve);
  });
  expect([response.statusCode, response.headers['retry-after']]).toEqual([429, '1']);
});

test('a body of too many values is refused unparsed, and commas in a text are no values', () => {
  expect(() => parseBody(Buffer.from(`[${'{},'.repeat(MIB)}`))).toThrow('more than 100000 values');
  expect(parseBody(Buffer.from(`"${','.repeat(MIB)}"`))).toHaveLength(MIB);
});

test.for(['name', 'generateName'])('a %s of 400,000 characters is refused before any policy is read', async (field) => {
  const named = (length) =>
    readReview(aReview('CREATE', { object: aJob({ metadata: { [field]: 'a'.repeat(length) } }) }));
  const message = `metadata.${field} is longer than 253 characters. Shorten it.`;
  for (const route of [mutate, validate])
    expect(await route({}, named(400_000))).toEqual({ allowed: false, code: 400, message });
  expect(named(253).operation).toBe('CREATE');
});

test.for([
  ['CREATE', 499, true],
  ['CREATE', 500, false],
  ['UPDATE', 600, true],
  ['DELETE', 600, true],
])('%s of a JobPolicy beside %i others is allowed: %s', async ([operation, count, allowed]) => {
  const review = readReview(aReview(operation, { kind: { group: 'jobgate.dev', version: 'v1', kind: 'JobPolicy' } }));
  const cluster = { policyCountIn: () => count, expectPolicy() {} };
  expect((await validate({ gate: { cluster } }, review)).allowed).toBe(allowed);
});

test('a version of 1 MB is refused as an annotation, and counts in a policy that is already stored', () => {
  const version = 'v'.repeat(1_000_000);
  expect(planJob(aJob({ annotations: { 'jobgate.dev/version': version } }), { policies: [] }).errors).toEqual([
    'jobgate.dev/version is longer than 262144 characters. Shorten it',
  ]);
  const { errors, settings } = planJob(aJob(), { policies: [{ metadata: {}, spec: { settings: { version } } }] });
  expect([errors, settings.version === version]).toEqual([[], true]);
});

test('only the first unknown annotations get a suggestion', () => {
  const annotations = Object.fromEntries(Array.from({ length: 1000 }, (_, index) => [`jobgate.dev/x${index}`, '']));
  expect(planJob(aJob({ annotations }), { policies: [] }).warnings).toHaveLength(20);
});
