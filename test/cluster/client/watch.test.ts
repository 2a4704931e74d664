import { expect, onTestFinished, test } from 'vitest';
import { replay } from '../../../src/cluster/client/replay.js';
import { JOBS } from '../../../src/cluster/client/resources.js';
import { startWatch } from '../../../src/cluster/client/watch.js';
import { startLocalApi } from '../../fixtures/local-api.js';

const TIMING = { sessionSeconds: 60, graceMs: 50, minBackoffMs: 10, maxBackoffMs: 5000 };
const log = { debug() {}, info() {}, warn() {}, error() {} };

const object = (name, resourceVersion) => ({ metadata: { name, resourceVersion } });
const line = (type, of) => `${JSON.stringify({ type, object: of })}\n`;
const page =
  (resourceVersion, names, next) =>
  ({ reply }) =>
    reply(200, { metadata: { resourceVersion, continue: next }, items: names.map((name) => object(name)) });
const events =
  (...lines) =>
  ({ response }) =>
    response.end(lines.join(''));
const refusal =
  (status) =>
  ({ reply }) =>
    reply(status, {});
const silence = ({ response }) => response.flushHeaders();

/** The server plays the script, and is silent after it. Asked for its resource version alone, it gives `head`. */
async function watching(script, timing = {}, head = '100') {
  const exchanges = [];
  const checks = [];
  const { api } = await startLocalApi((exchange) => {
    if (exchange.query.limit !== '1') return (script[exchanges.push(exchange) - 1] ?? silence)(exchange);
    checks.push(exchange);
    return page(head, [])(exchange);
  });
  const told = [];
  const watch = startWatch(
    { api, log, timing: { ...TIMING, ...timing } },
    { resource: JOBS },
    {
      onObject: ({ metadata }) => told.push(metadata.name),
      onDeleted: ({ metadata }) => told.push(`-${metadata.name}`),
      onListing: () => told.push('['),
      onListed: () => told.push(']'),
    },
  );
  onTestFinished(() => watch.stop());
  const asked = () => exchanges.map(({ query }) => (query.watch ? `watch ${query.resourceVersion}` : 'list'));
  const until = (check) => expect.poll(check, { timeout: 20_000, interval: 10 });
  return { watch, exchanges, checks, told, asked, until };
}

test('lists every page, then goes on from the last event or bookmark', async () => {
  const { told, checks, asked, until } = await watching([
    page('5', ['a'], 'next'),
    page('5', ['b']),
    events(line('ADDED', object('c', '6')), line('DELETED', object('a', '7'))),
    events(line('BOOKMARK', object(undefined, '9'))),
  ]);
  await until(asked).toEqual(['list', 'list', 'watch 5', 'watch 7', 'watch 9']);
  expect(told).toEqual(['[', 'a', 'b', ']', 'c', '-a']);
  expect(checks).toEqual([]);
});

test.each([
  ['a 410 event', events(line('ERROR', { code: 410 }))],
  ['a 410 answer', refusal(410)],
  ['a resource version from before a restore', events(line('ERROR', { code: 504 }))],
])('lists again after %s', async (_, gone) => {
  const { told, asked, until } = await watching([page('5', ['a']), gone, page('8', ['b'])]);
  await until(asked).toEqual(['list', 'watch 5', 'list', 'watch 8']);
  expect(told).toEqual(['[', 'a', ']', '[', 'b', ']']);
});

test.each([
  ['a broken connection', ({ request, response }) => response.write('\n', () => request.socket.destroy())],
  ['a session in which the API server said nothing', events()],
])('lists again if the resource version has gone back, after %s', async (_, session) => {
  const { told, asked, until } = await watching([page('50', ['a']), session, page('8', ['b'])], {}, '8');
  await until(asked).toEqual(['list', 'watch 50', 'list', 'watch 8']);
  expect(told).toEqual(['[', 'a', ']', '[', 'b', ']']);
});

test('a replay from a resource version that etcd has lost fails with 410', async () => {
  const { api } = await startLocalApi(page('8', []));
  await expect(replay(api, JOBS, '50', () => {})).rejects.toMatchObject({ status: 410 });
});

test('a list whose next page has expired begins again, and is never reported as whole', async () => {
  const { told, until } = await watching([page('5', ['a'], 'next'), refusal(410), page('8', ['b'])]);
  await until(() => told).toEqual(['[', 'a', '[', 'b', ']']);
});

test.each([
  ['a 500', refusal(500)],
  ['a broken connection', ({ request }) => request.socket.destroy()],
  ['a line that is not JSON', events('<html>\n')],
])('goes on without a list after %s', async (_, fault) => {
  const { asked, until } = await watching([page('5', []), fault]);
  await until(asked).toEqual(['list', 'watch 5', 'watch 5']);
});

test('replaces a watch that outlives its session', async () => {
  const { asked, until } = await watching([page('5', [])], { sessionSeconds: 1 });
  await until(() => asked().slice(0, 3)).toEqual(['list', 'watch 5', 'watch 5']);
});

test('after a stall, being accepted again is no sign of life', async () => {
  const { watch, exchanges, until } = await watching([page('5', [])], { sessionSeconds: 1 });
  await until(() => exchanges.length >= 3 && watch.isCurrent()).toBe(true);
  const sinceFirstWatchMs = Date.now() - exchanges[1].atMs;
  expect(watch.stalenessMs()).toBeGreaterThanOrEqual(sinceFirstWatchMs);
});

test('replaces a silent watch early when a change is expected', async () => {
  const { watch, told, until } = await watching([page('5', []), silence, events(line('ADDED', object('a', '6')))]);
  await until(watch.isCurrent).toBe(true);
  watch.expectChange();
  await until(() => told).toContain('a');
});

test('waits longer after each failure, and is not current until it watches', async () => {
  const { watch, exchanges, until } = await watching([...Array(6).fill(refusal(503)), page('5', [])]);
  expect([watch.isCurrent(), watch.stalenessMs()]).toEqual([false, Infinity]);
  await until(watch.isCurrent).toBe(true);
  // Jitter takes off at most half, and timers round.
  for (let failure = 0; failure < 6; failure++)
    expect(exchanges[failure + 1].atMs - exchanges[failure].atMs).toBeGreaterThan(5 * 2 ** failure - 3);
});

test('a watch that opens only to fail is no sign of life', async () => {
  const failing = events(line('ERROR', { code: 500 }));
  const { watch, exchanges, until } = await watching([page('5', []), ...Array(4).fill(failing), () => {}]);
  await until(() => exchanges.length).toBe(6);
  const sinceFirstRetryMs = Date.now() - exchanges[2].atMs;
  expect(watch.stalenessMs()).toBeGreaterThanOrEqual(sinceFirstRetryMs);
});

test('stopping closes the connection', async () => {
  const { watch, exchanges, until } = await watching([page('5', [])]);
  await until(watch.isCurrent).toBe(true);
  watch.stop();
  await until(() => exchanges[1].request.socket.destroyed).toBe(true);
  expect(exchanges).toHaveLength(2);
});

test('a throttled watch stays away for as long as Retry-After says', async () => {
  const throttled = ({ response }) => response.writeHead(429, { 'retry-after': '1' }).end();
  const { exchanges, asked, until } = await watching([page('1', []), throttled]);
  await until(asked).toEqual(['list', 'watch 1', 'watch 1']);
  expect(exchanges[2].atMs - exchanges[1].atMs).toBeGreaterThan(990);
});
