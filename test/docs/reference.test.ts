/** Whatever name jobgate shows or takes can be looked up in the manual. */
import { hash } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { REASONS } from '../../src/cluster/client/events.js';
import { KINDS } from '../../src/rules/plan/kinds.js';
import { SETTING_KEYS } from '../../src/rules/plan/setting-values.js';
import { blocksOf, read, ROOT } from './pages.js';

const missingFrom = (page, names) => names.filter((name) => !read(`docs/${page}`).includes(`\`${name}\``));

/** The first group of each match, in the source files under these directories. */
function foundIn(directories, pattern) {
  const paths = directories.flatMap((directory) =>
    readdirSync(join(ROOT, directory), { recursive: true, encoding: 'utf8' }).map((name) => join(directory, name)),
  );
  const sources = paths.filter((path) => path.endsWith('.ts')).map(read);
  return [...new Set(sources.flatMap((source) => [...source.matchAll(pattern)].map(([, name]) => name)))];
}

test('each setting and kind of Job', () => {
  expect(missingFrom('settings.md', [...SETTING_KEYS, ...Object.keys(KINDS)])).toEqual([]);
});

test('each Event', () => {
  expect(missingFrom('operations.md', Object.keys(REASONS))).toEqual([]);
});

test('each reason for a run', () => {
  const causes = foundIn(['src/rules'], /(?:\bobjection\(\s*|outcome: 'run', cause: )'(\w+)'/g);
  expect(causes).toEqual(expect.arrayContaining(['FirstRun', 'NewStorage', 'OtherRevision']));
  expect(missingFrom('troubleshooting.md', causes)).toEqual([]);
});

test('each command', () => {
  const commands = foundIn(['src/commands'], /(?:\.command|\bclusterCommand)\((?:\w+, )?'([a-z-]+)'/g);
  expect(commands).toEqual(expect.arrayContaining(['hash', 'explain', 'mark-done']));
  expect(commands.filter((name) => !new RegExp(`jobgate ${name}\\b`).test(read('docs/cli.md')))).toEqual([]);
});

test('the recipe of the version-hash gives the hash that its page shows', () => {
  const blocks = blocksOf(read('docs/settings.md'));
  const recipe = JSON.stringify(JSON.parse(blocks.find(({ body }) => body.startsWith('[1,')).body));
  expect(blocks.find(({ mark }) => mark === 'test').body).toContain(hash('sha256', recipe).slice(0, 40));
});
