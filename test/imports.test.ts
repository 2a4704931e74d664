import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';

/** Takes the text of each file by its path. Imports of types, re-exports and `import()` all count. */
function circlesIn(sources) {
  const circles = [];
  const seen = new Set();
  function visit(file, trail) {
    if (trail.includes(file)) circles.push([...trail.slice(trail.indexOf(file)), file].join(' > '));
    if (seen.has(file)) return;
    seen.add(file);
    for (const { fileName } of ts.preProcessFile(sources[file]).importedFiles) {
      if (fileName.startsWith('.')) visit(join(dirname(file), fileName.replace(/\.js$/, '.ts')), [...trail, file]);
    }
  }
  for (const file of Object.keys(sources)) visit(file, []);
  return circles;
}

test.each([
  "import { a } from '../a.js';",
  "import type { A } from '../a.js';",
  "import { type A } from '../a.js';",
  "export type { A } from '../a.js';",
  "type A = import('../a.js').A;",
  "const { a } = await import('../a.js');",
])('a circle is found through %s', (line) => {
  const sources = { 'a.ts': "import type { B } from './room/b.js';", 'room/b.ts': line };
  expect(circlesIn(sources)).toEqual(['a.ts > room/b.ts > a.ts']);
});

test('no files in src import each other in a circle', () => {
  const root = join(import.meta.dirname, '../src');
  const files = readdirSync(root, { recursive: true }).filter((file) => file.endsWith('.ts'));
  const sources = Object.fromEntries(files.map((file) => [file, readFileSync(join(root, file), 'utf8')]));
  expect(circlesIn(sources)).toEqual([]);
});

test("every folder of src is under ESLint's import rule", async () => {
  const { LAYERS } = await import('../eslint.config.js');
  const files = readdirSync(join(import.meta.dirname, '../src'), { recursive: true }).filter((file) =>
    /\/.*\.ts$/.test(file),
  );
  const isCovered = (file) => LAYERS.some((layer) => file.startsWith(`${layer}/`) || file === `${layer}.ts`);
  expect(files.filter((file) => !isCovered(file))).toEqual([]);
});
