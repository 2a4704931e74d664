/** Starts the playground as a newcomer would, and runs the manual's examples in it. */
import { readdirSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { matches, pagesWith, runExamples } from '../docs/examples.js';
import { blocksOf, read } from '../docs/pages.js';
import { runInShell } from '../docs/shell.js';
import { eventually, REPOSITORY } from './testbed/index.js';
import { createWorkspace } from './testbed/workspace.js';

let workspace, temporary, playground, env, thingsToTry;

async function mustRun(command) {
  const { output, failed } = await runInShell(command, { cwd: REPOSITORY, env });
  if (failed) throw new Error(`$ ${command}\n${output}`);
  return output;
}

beforeAll(async () => {
  workspace = createWorkspace();
  temporary = workspace.directory('playground');
  const { JOBGATE_BUILD, VITEST_POOL_ID } = process.env;
  playground = workspace.start('playground', process.execPath, ['test/playground/launch.js'], {
    cwd: REPOSITORY,
    env: { JOBGATE_BUILD, VITEST_POOL_ID, TMPDIR: temporary },
  });
  await playground.until(() => playground.output().includes('Press Ctrl-C'));

  const commands = playground.output().match(/(?<=^ {2})\S.*/gm);
  const setUp = commands.filter((command) => /^(cd|export) /.test(command));
  thingsToTry = commands.slice(setUp.length);
  env = { PATH: process.env.PATH, HOME: workspace.directory('home') };
  const [KUBECONFIG, PATH] = (await mustRun([...setUp, 'printenv KUBECONFIG', 'printenv PATH'].join('\n'))).split('\n');
  Object.assign(env, { KUBECONFIG, PATH });
});
afterAll(() => workspace?.close());

test('the playground tells the story that Getting started shows', () => {
  const { body } = blocksOf(read('docs/getting-started.md')).find((block) => block.body.includes('WITHOUT JOBGATE'));
  expect(matches(`...\n${body}...`, playground.output()), playground.output()).toBe(true);
});

test.concurrent('what the playground suggests works', async () => {
  expect(thingsToTry).not.toEqual([]);
  for (const command of thingsToTry) await mustRun(command);
});

test.concurrent.each(pagesWith('cluster').map((page, index) => [page, `manual-${index}`]))(
  '%s shows what its commands print',
  async (page, namespace) => {
    await mustRun(
      `kubectl create namespace ${namespace} && kubectl label namespace ${namespace} jobgate.dev/mode=enforce`,
    );
    await eventually(() => mustRun(`kubectl get serviceaccount default -n ${namespace}`));
    await runExamples(read(page), 'cluster', { cwd: workspace.directory('page'), env }, namespace);
  },
  240_000,
);

test.concurrent('the command that cleans up after an uninstall names the CRDs that Helm leaves', async () => {
  const { items } = JSON.parse(await mustRun('kubectl get crd -o json'));
  const kept = items.filter(({ metadata }) => metadata.annotations?.['helm.sh/resource-policy'] === 'keep');
  const [, names] = /^kubectl delete crd (.*)/m.exec(read('docs/install.md'));
  expect(names.split(' ').sort()).toEqual(kept.map(({ metadata }) => metadata.name).sort());
});

/** The playground's servers, known by the directory in their arguments. */
function servers() {
  return readdirSync('/proc').filter((pid) => {
    try {
      return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(temporary);
    } catch {
      return false;
    }
  });
}

test('Ctrl-C leaves no process and no file', async () => {
  expect(servers().length).toBeGreaterThanOrEqual(4);
  expect(await playground.end('SIGINT')).toBe(0);
  expect(servers()).toEqual([]);
  expect(readdirSync(temporary)).toEqual([]);
});
