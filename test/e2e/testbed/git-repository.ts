import { pathToFileURL } from 'node:url';
import { writeFiles, type Files } from './manifests.js';
import { succeeded, type Workspace } from './workspace.js';

export async function createGitRepository(workspace: Workspace) {
  const cwd = workspace.directory('repository');
  const identity = ['-c', 'user.name=testbed', '-c', 'user.email=testbed@example.test'];
  const git = async (...args: string[]) => succeeded(await workspace.run('git', [...identity, ...args], { cwd }));
  await git('init', '--initial-branch=main');
  return {
    url: pathToFileURL(cwd).href,
    /** Makes these files the whole content, and returns the revision. */
    async commit(files: Files) {
      await git('rm', '-r', '--ignore-unmatch', '.');
      writeFiles(cwd, files);
      await git('add', '.');
      await git('commit', '--allow-empty', '--message=Change the manifests');
      return (await git('rev-parse', 'HEAD')).trim();
    },
  };
}
