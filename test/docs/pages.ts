import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export const ROOT = join(import.meta.dirname, '../..');

const FENCED = /^( *)(`{3,})(.*)\n([^]*?)^\1\2$/gm;

const pagesIn = (directory: string) =>
  readdirSync(join(ROOT, directory), { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith('.md'))
    .map((path) => join(directory, path));

/** Every page of the manual, as a path from the root. */
export const PAGES = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...['docs', 'charts', 'examples'].flatMap(pagesIn)];

export const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');

/** Each fenced block, with the word that follows its language. */
export const blocksOf = (markdown: string) =>
  [...markdown.matchAll(FENCED)].map(([, indent, , info, body]) => ({
    mark: info!.trim().split(/\s+/)[1],
    body: body!.replace(new RegExp(`^${indent}`, 'gm'), ''),
  }));

const proseOf = (markdown: string) => markdown.replace(FENCED, '');

/** The targets of its links, less those to other sites. */
export function linksOf(markdown: string) {
  const prose = proseOf(markdown).replace(/`[^`\n]*`/g, '');
  return [...prose.matchAll(/\]\(([^)\s]+)|^\[[^\]]+\]: +(\S+)/gm)]
    .map(([, inline, reference]) => (inline ?? reference)!)
    .filter((target) => !/^[a-z]+:/.test(target));
}

/** As GitHub makes them from headings. */
export function anchorsOf(markdown: string) {
  const slugs = [...proseOf(markdown).matchAll(/^#+ +(.*?) *$/gm)].map(([, heading]) =>
    heading!
      .replace(/\]\([^)]*\)/g, '')
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier ? `${slug}-${earlier}` : slug;
  });
}
