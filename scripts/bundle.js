// Usage: node scripts/bundle.js DIRECTORY
// Writes the image's /app: dist/ joined with the code that it uses from its dependencies, and their licences.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { build } from 'rolldown';

const ROOT = join(import.meta.dirname, '..');
const DIST = join(ROOT, 'dist');

/** Chunks lie directly in dist/. A module that finds a file from its own address is given the address that it had. */
const keepAddresses = {
  name: 'keep-addresses',
  transform: (code, id) =>
    id.startsWith(DIST)
      ? code.replaceAll('import.meta.url', `new URL(${JSON.stringify(relative(DIST, id))}, import.meta.url).href`)
      : undefined,
};

async function bundle(target) {
  const { output } = await build({
    input: join(DIST, 'main.js'),
    platform: 'node',
    plugins: [keepAddresses],
    // The bundler would only warn, and the image would fail when it came to that import.
    onLog: (level, log, report) => report(log.code === 'UNRESOLVED_IMPORT' ? 'error' : level, log),
    output: { dir: join(target, 'dist'), format: 'esm', keepNames: true },
  });
  return output.flatMap((chunk) => chunk.moduleIds ?? []);
}

/** package.json goes along so that scanners, and with them the SBOM, can tell what the bundle holds. */
function copyNotices(packageDirectory, target) {
  const { name, version } = JSON.parse(readFileSync(join(packageDirectory, 'package.json'), 'utf8'));
  const named = (pattern) => readdirSync(packageDirectory).filter((file) => pattern.test(file));
  const notices = named(/licen[cs]e|notice|copying/i);
  for (const file of ['package.json', ...(notices.length > 0 ? notices : named(/^readme/i))]) {
    cpSync(join(packageDirectory, file), join(target, 'licenses', `${name}@${version}`, file), { recursive: true });
  }
}

if (process.argv.length !== 3) {
  console.error('Usage: node scripts/bundle.js DIRECTORY');
  process.exit(2);
}
const target = resolve(process.argv[2]);
const modules = await bundle(target);
const packages = new Set(modules.flatMap((id) => /^\/.*\/node_modules\/(?:@[^/]+\/)?[^/]+/.exec(id) ?? []));
for (const packageDirectory of packages) copyNotices(packageDirectory, target);
cpSync(join(ROOT, 'package.json'), join(target, 'package.json'));
