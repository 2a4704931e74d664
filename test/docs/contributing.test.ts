import { basename, dirname, join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { blocksOf, read, ROOT } from './pages.js';

/** By folder: the file that holds its table, and the table's name. */
const TABLES = {
  'src/rules/deployers': ['deployers.ts', 'DEPLOYERS'],
  'src/rules/grounds': ['grounds.ts', 'GROUNDS'],
  'src/rules/prerequisites': ['kinds.ts', 'PREREQUISITES'],
};

/** The example's file, and its table's with the one line added. */
function filesOf({ path, body }) {
  const [file, table] = TABLES[dirname(path)];
  const [name, tablePath] = [basename(path, '.ts'), join(dirname(path), file)];
  const listed = read(tablePath).replace(new RegExp(`const ${table}\\b[^=]*= \\{`), `$& ${name},`);
  expect(listed).not.toBe(read(tablePath));
  return [
    [join(ROOT, path), body],
    [join(ROOT, tablePath), `import { ${name} } from './${name}.js';\n${listed}`],
  ];
}

test('the examples of a deployer, a ground and a prerequisite compile, each with its line in a table', () => {
  const examples = blocksOf(read('CONTRIBUTING.md'))
    .filter(({ mark }) => mark?.startsWith('file=src/'))
    .map(({ mark, body }) => ({ path: mark.slice('file='.length), body }));
  expect(examples.map(({ path }) => dirname(path))).toEqual(Object.keys(TABLES));

  const files = new Map<string, string>(examples.flatMap(filesOf));
  const { options, fileNames } = ts.parseJsonConfigFileContent(JSON.parse(read('tsconfig.json')), ts.sys, ROOT);
  const host = ts.createCompilerHost(options);
  host.fileExists = (path) => files.has(path) || ts.sys.fileExists(path);
  host.readFile = (path) => files.get(path) ?? ts.sys.readFile(path);
  const program = ts.createProgram(fileNames, { ...options, noEmit: true }, host);
  expect([...files.keys()].filter((path) => !program.getSourceFile(path))).toEqual([]);
  expect(ts.formatDiagnostics(ts.getPreEmitDiagnostics(program), host)).toBe('');
}, 180_000);
