import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { JOB_RUNS, NAMESPACES } from '../../src/cluster/client/resources.js';
import { readReport } from '../../src/commands/report/command.js';
import { layoutOf } from '../../src/commands/report/layout.js';
import { printForTerminal, printJson, printMarkdown, printYaml } from '../../src/commands/report/print.js';
import { createTally } from '../../src/commands/report/tally.js';
import { NAMESPACE } from '../fixtures/cluster/jobs.js';
import { hook, plainJob } from '../fixtures/cluster/manifests.js';
import { scenario, SECOND } from '../fixtures/cluster/scenario.js';

const reportOf = async ({ api }) => (await readReport({ api, namespace: NAMESPACE }, false, { stderr: {} }))[0];
const setMode = ({ patch }, mode) =>
  patch(NAMESPACES, NAMESPACE, { metadata: { labels: { 'jobgate.dev/mode': mode } } });

/** Resolves to the seconds that are on record for it. */
async function runFor(stage, sent, seconds, outcome = 'Complete') {
  const name = await stage.send(sent);
  await stage.after(seconds * SECOND);
  await stage.finish(name, outcome);
  const { startedAt, finishedAt } = stage.runs().find(({ job }) => job.name === name);
  expect((Date.parse(finishedAt) - Date.parse(startedAt)) / SECOND - seconds).toBeOneOf([0, 1]);
  return (Date.parse(finishedAt) - Date.parse(startedAt)) / SECOND;
}

test('each stopped duplicate saves what the run took that it matched, also once that version has run again', () =>
  scenario(async (stage) => {
    const first = await runFor(stage, hook('migrate'), 60);
    await stage.send(hook('migrate'));
    await stage.send(hook('migrate'));
    const again = hook('migrate', { settings: { rerun: '1' } });
    const second = await runFor(stage, again, 10);
    await stage.send(again);
    const direct = await runFor(stage, plainJob('task'), 5);
    await stage.deleteJob('task');
    await expect(stage.send(plainJob('task'))).rejects.toThrow('rejected');

    expect(stage.pods()).toHaveLength(3);
    expect(await reportOf(stage)).toMatchObject({
      ...{ mode: 'enforce', ran: 3, failed: 0, skipped: 3, rejected: 1, wouldSkip: 0, wouldReject: 0 },
      secondsSaved: 2 * first + second + direct,
      series: [
        { name: 'migrate', ground: 'migration', skipped: 3 },
        { name: 'task', ground: null, rejected: 1 },
      ],
    });
  }));

test('runs and failures are counted past the attempts that a JobRun keeps', () =>
  scenario(async (stage) => {
    for (let attempt = 0; attempt < 7; attempt++) await runFor(stage, hook('migrate'), 1, 'Failed');
    await runFor(stage, hook('migrate'), 1);
    expect(await reportOf(stage)).toMatchObject({ ran: 8, failed: 7 });
  }));

test('audit tells skips from rejections, and names a Job that would be refused or would wait', () =>
  scenario(async (stage) => {
    await setMode(stage, 'audit');
    for (let deploy = 0; deploy < 2; deploy++) {
      await runFor(stage, hook('migrate'), 1);
      await runFor(stage, plainJob('task'), 1);
      await stage.deleteJob('task');
    }
    await runFor(stage, plainJob('typo', { settings: { run: 'onec' } }), 1);
    await runFor(stage, plainJob('waiter', { settings: { 'wait-for': 'job/absent' } }), 1);
    expect(await reportOf(stage)).toMatchObject({
      ...{ mode: 'audit', ran: 6, skipped: 0, rejected: 0, wouldSkip: 1, wouldReject: 1, secondsSaved: 0 },
      seriesSeenOnce: 2,
      series: [
        { name: 'migrate', wouldSkip: 1, ground: 'migration' },
        { name: 'task', wouldReject: 1 },
        { name: 'typo', would: 'refuse' },
        { name: 'waiter', would: 'wait' },
      ],
    });
  }));

test('a duplicate under a new name is no series that came only once', () =>
  scenario(async (stage) => {
    await setMode(stage, 'audit');
    const { manifest, ...rest } = plainJob('task');
    for (const name of ['task-1', 'task-2', 'task-3'])
      await runFor(stage, { ...rest, manifest: { ...manifest, metadata: { ...manifest.metadata, name } } }, 1);
    expect(await reportOf(stage)).toMatchObject({ ran: 3, wouldReject: 2, seriesSeenOnce: 0 });
  }));

test.for(['kube-system', 'jobgate-system'])('it does not invite %s to opt in', (namespace) =>
  scenario(({ api }) => expect(readReport({ api, namespace }, false, {})).rejects.toThrow('always leaves namespace')),
);

test("audit counts every hook of an operator's idle upgrade, as many as enforce then skips", () =>
  scenario(async (stage) => {
    const objects = [
      hook('close').manifest,
      hook('open').manifest,
      hook('twice', { annotations: { 'helm.sh/hook': 'pre-install,post-install,pre-upgrade,post-upgrade' } }).manifest,
    ];
    async function upgrade() {
      let isDone = false;
      const upgrading = stage.helm.upgrade({ objects, sender: 'helm-operator' }).finally(() => (isDone = true));
      while (!isDone) {
        await stage.after(2 * SECOND);
        for (const name of ['twice', 'close', 'open']) if (stage.stateOf(name) === 'Running') await stage.finish(name);
      }
      await upgrading;
    }
    await setMode(stage, 'audit');
    await upgrade();
    await upgrade();
    expect(await reportOf(stage)).toMatchObject({ ran: 8, wouldSkip: 4 });
    expect(stage.audits().slice(4)).toEqual(Array(4).fill('skip'));
    await setMode(stage, 'enforce');
    await upgrade();
    expect(await reportOf(stage)).toMatchObject({ ran: 8, wouldSkip: 4, skipped: 4 });
    expect(stage.pods()).toHaveLength(8);
  }));

test("a JobRun without the newer counters is read by its sender's default, and counts on from there", () =>
  scenario(async (stage) => {
    const [skipped, rejected] = [await runFor(stage, hook('migrate'), 30), await runFor(stage, plainJob('task'), 5)];
    const duplicates = { stopped: 3, audited: 2, rejected: null, wouldReject: null, secondsSaved: null };
    for (const { metadata } of stage.objects(JOB_RUNS))
      await stage.patch(JOB_RUNS, metadata.name, { spec: { duplicates } });
    const before = { skipped: 3, rejected: 3, wouldSkip: 2, wouldReject: 2, secondsSaved: 3 * (skipped + rejected) };
    expect(await reportOf(stage)).toMatchObject({ ran: 2, ...before });
    await stage.send(hook('migrate'));
    await runFor(stage, hook('migrate', { settings: { rerun: '1' } }), 1);
    expect(await reportOf(stage)).toMatchObject({
      ...before,
      ran: 3,
      skipped: 4,
      secondsSaved: before.secondsSaved + skipped,
    });
  }));

const audited = (namespace, series, duplicates = {}) => ({
  metadata: { namespace },
  spec: {
    ...{ series, sender: 'helm', outcome: 'Complete', sequence: 2 },
    ...{ startedAt: '2026-01-01T00:00:00Z', finishedAt: '2026-01-01T00:01:30Z' },
    duplicates: { stopped: 0, audited: 2, ground: 'migration', lastAt: '2026-01-02T00:00:00Z', ...duplicates },
  },
});

function itemsOf(...runs) {
  const tally = createTally((namespace) => `enforce ${namespace}`);
  runs.forEach(tally.add);
  return tally.reports(new Map(), 'audit');
}

async function printed(print) {
  const stdout = new PassThrough();
  const all = text(stdout);
  await print({ stdout });
  stdout.end();
  return all;
}

test("a series' name stays text in Markdown, on a terminal and in YAML", async () => {
  const name = 'a|b `c` <img src=x> @team\n# [d](e)\u001b[2J';
  const items = itemsOf(audited('shop', name));
  const markdown = await printed((io) => printMarkdown(io, layoutOf(items, true), '2026-01-02'));
  expect(markdown.split('\n')).toContain(
    '| `"a\\u007cb \\u0060c\\u0060 <img src=x> @team\\n# [d](e)\\u001b[2J"` | skip 2 duplicates | migration |',
  );
  expect(markdown).toContain('Enforce would have saved 3m.\n\nTo enforce:\n\n```sh\nenforce shop\n```\n');
  expect(await printed((io) => printForTerminal(io, layoutOf(items, true)))).not.toContain('\u001b');
  expect(parse(await printed((io) => printYaml(io, items)))).toEqual({ items });
  for (const some of [[], items, [...items, ...itemsOf(audited('bank', 'migrate'))]])
    expect(await printed((io) => printJson(io, some))).toBe(`${JSON.stringify({ items: some }, null, 2)}\n`);
});

test('a report on all namespaces shows ten series of each, a rejection first', async () => {
  const skips = Array.from({ length: 12 }, (_, index) => audited('shop', `migrate-${index}`));
  const items = itemsOf(...skips, audited('shop', 'task', { audited: 1, wouldReject: 1, ground: undefined }));
  const output = await printed((io) => printForTerminal(io, layoutOf(items, true)));
  expect(output).toMatch(/GROUND\ntask +reject 1 duplicate +none needed\n(migrate.*\n){9}\nTo see 3 more:\n/);
});

test.for([true, false])('it reads page after page, and shows progress only on a terminal: %s', async (isTTY) => {
  async function send({ resource, query }) {
    if (resource !== JOB_RUNS) return { metadata: {}, items: [] };
    const page = Number(query.continue ?? 0);
    const items = Array.from({ length: Number(query.limit) }, () => audited(`team-${page}`, 'migrate'));
    return { metadata: { continue: page < 2 ? String(page + 1) : undefined }, items };
  }
  const written: string[] = [];
  const items = await readReport({ api: { send } }, true, { stderr: { isTTY, write: (part) => written.push(part) } });
  expect(items.map(({ wouldSkip }) => wouldSkip)).toEqual([1000, 1000, 1000]);
  const shown = [0, 1, 2].map((page) => `Read ${500 * (page + 1)} JobRuns, up to namespace team-${page}`);
  expect(written).toEqual(isTTY ? [...shown, ''].map((line) => `\r\u001b[K${line}`) : []);
});
