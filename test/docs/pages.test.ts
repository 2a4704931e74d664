import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { anchorsOf, blocksOf, linksOf, PAGES, read, ROOT } from './pages.js';

function leadsSomewhere(page, link) {
  const [file, anchor] = link.split('#').map(decodeURIComponent);
  const target = file ? join(dirname(page), file) : page;
  if (!existsSync(join(ROOT, target))) return false;
  return !anchor || !target.endsWith('.md') || anchorsOf(read(target)).includes(anchor);
}

describe.each(PAGES)('%s', (page) => {
  const markdown = read(page);

  test('has no broken link', () => {
    expect(linksOf(markdown).filter((link) => !leadsSomewhere(page, link))).toEqual([]);
  });

  test('calls kinds of Job by name', () => {
    expect(markdown.match(/\brows?\s+\d+/gi)).toBeNull();
  });

  test('has no example that a misspelt mark keeps from running', () => {
    expect(blocksOf(markdown).filter(({ mark }) => mark && !/^(test|cluster|file=.+)$/.test(mark))).toEqual([]);
  });
});

describe('the README', () => {
  const readme = read('README.md');

  test('links to every page', () => {
    const linked = linksOf(readme).map((link) => link.split('#')[0]);
    expect(PAGES.filter((page) => page !== 'README.md' && !linked.includes(page))).toEqual([]);
  });

  test('quotes files as they are', () => {
    const quotes = blocksOf(readme).filter(({ mark }) => mark?.startsWith('file=examples/'));
    expect(quotes).not.toEqual([]);
    for (const { mark, body } of quotes) expect(body).toBe(read(mark.slice('file='.length)));
  });
});

test('links and anchors are read as GitHub reads them', () => {
  const markdown =
    '# `run: once`, again?\n## Limits\n## Limits\n```sh\n# no [a](b)\n```\n[`c`](d.md#e) `[f](g)` [h](https://i)';
  expect(anchorsOf(markdown)).toEqual(['run-once-again', 'limits', 'limits-1']);
  expect(linksOf(markdown)).toEqual(['d.md#e']);
  expect(leadsSomewhere('README.md', '#no-such-heading')).toBe(false);
  expect(leadsSomewhere('README.md', 'docs/no-such-page.md')).toBe(false);
});
