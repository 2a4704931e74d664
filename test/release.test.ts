import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import semver from 'semver';
import { expect, test } from 'vitest';
import { parse } from 'yaml';

const textOf = (path) => readFileSync(join(import.meta.dirname, '..', path), 'utf8');
const { version, engines } = JSON.parse(textOf('package.json'));
const lock = JSON.parse(textOf('package-lock.json'));

test('the package, the chart and the image have one version', () => {
  expect(lock.version).toBe(version);
  expect(parse(textOf('charts/jobgate/Chart.yaml'))).toMatchObject({ version, appVersion: version });
  // With neither, the chart asks for the image whose tag is its appVersion.
  expect(parse(textOf('charts/jobgate/values.yaml')).image).toMatchObject({ tag: '', digest: '' });
});

test('versions are held by dependencies, since npm ignores the overrides of a package that it installs', () => {
  const { overrides, dependencies } = JSON.parse(textOf('package.json'));
  expect(overrides).toBeUndefined();
  // Fastify's. Its later versions need a cookie that asks for Node 22.
  expect(dependencies['light-my-request']).toMatch(/^~/);
});

test('the lock file names no registry', () => {
  expect(Object.values(lock.packages).filter(({ resolved }) => resolved)).toEqual([]);
});

test('npm ci has nothing to warn of on the oldest Node that jobgate supports', () => {
  const oldest = semver.minVersion(engines.node);
  const warned = Object.entries(lock.packages).filter(
    ([, entry]) => entry.deprecated || !semver.satisfies(oldest, entry.engines?.node ?? '*'),
  );
  expect(warned.map(([path]) => path)).toEqual([]);
});

test.each(readdirSync(join(import.meta.dirname, '../.github/workflows')))(
  '%s pins each action to a commit, and uses no stored secret',
  (file) => {
    const text = textOf(`.github/workflows/${file}`);
    const actions = Object.values(parse(text).jobs).flatMap(({ steps = [] }) =>
      steps.flatMap(({ uses }) => uses ?? []),
    );
    expect(actions.length).toBeGreaterThan(0);
    expect(actions.filter((action) => !/@[0-9a-f]{40}$/.test(action))).toEqual([]);
    expect(text).not.toMatch(/secrets[.:[]/);
  },
);
