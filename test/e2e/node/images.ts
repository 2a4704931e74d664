/** No registry can be reached, so the node's images are packed from programs of this machine. */
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { basename, dirname, join, normalize } from 'node:path';
import { parse } from 'yaml';
import { assembleImage, node24Prefix } from '../testbed/dockerfile.js';
import { writeFiles } from '../testbed/manifests.js';
import { REPOSITORY } from '../testbed/tools.js';
import { succeeded, type Workspace } from '../testbed/workspace.js';
import { PAUSE_IMAGE } from './config.js';

const readYaml = (path: string) => parse(fs.readFileSync(join(REPOSITORY, path), 'utf8'));

/** Two tags of one image, which has a shell and little else. */
export const SHELL_IMAGES = ['example.test/shell:1.0.0', 'example.test/shell:2.0.0'];
/** The name that examples/ordered uses. */
export const POSTGRES_IMAGE: string = readYaml('examples/ordered/values.yaml').database.image;
/** A second tag of jobgate's image, to upgrade to. */
export const NEXT_TAG = 'next';

/** Each of these is in node:24-slim and in the public postgres image too. */
const BASE_PROGRAMS = 'dash bash cat chmod chown env false id ls mkdir printenv seq setpriv sleep touch true';
const PATH = '/usr/local/bin:/usr/bin:/bin';

interface Image {
  names: string[];
  /** Directories, the lowest first. */
  layers: string[];
  env?: Record<string, string>;
  config: object;
}

/** A directory in which files lie at the paths that they have on this machine, where their programs look for them. */
function createLayer(workspace: Workspace) {
  const root = workspace.directory('layer');
  // In every layer, because one with a program from under /tmp would otherwise replace the mode.
  fs.mkdirSync(join(root, 'tmp'));
  fs.chmodSync(join(root, 'tmp'), 0o1777);
  const copy = (path: string) => fs.cpSync(path, join(root, path), { recursive: true, dereference: true });
  function link(path: string, target: string) {
    fs.mkdirSync(join(root, dirname(path)), { recursive: true });
    fs.symlinkSync(target, join(root, path));
  }
  async function addWithLibraries(files: string[]) {
    const libraries = succeeded(await workspace.run('ldd', files)).match(/(?<=^\t|=> )\/.*(?= \(0x)/gm) ?? [];
    new Set([...files, ...libraries].map(normalize)).forEach(copy);
  }
  async function addPrograms(paths: string[]) {
    await addWithLibraries(paths);
    for (const path of paths.filter((path) => !PATH.split(':').includes(dirname(path)))) {
      link(`/usr/local/bin/${basename(path)}`, path);
    }
  }
  return { root, copy, link, addWithLibraries, addPrograms };
}

async function locate(workspace: Workspace, programs: string) {
  const found = succeeded(await workspace.run('bash', ['-c', `type -P ${programs}`]));
  return found.trim().split('\n');
}

async function baseLayer(workspace: Workspace) {
  const layer = createLayer(workspace);
  await layer.addPrograms(await locate(workspace, BASE_PROGRAMS));
  layer.link('/bin/sh', (await locate(workspace, 'dash'))[0]);
  return layer.root;
}

async function postgresImage(workspace: Workspace, base: string): Promise<Image> {
  const layer = createLayer(workspace);
  const bin = dirname(fs.realpathSync((await locate(workspace, 'postgres'))[0]));
  const [share, lib] = succeeded(await workspace.run(join(bin, 'pg_config'), ['--sharedir', '--pkglibdir'])).split(
    '\n',
  );
  await layer.addPrograms(['postgres', 'initdb', 'psql', 'pg_isready'].map((name) => join(bin, name)));
  await layer.addWithLibraries(['plpgsql.so', 'dict_snowball.so'].map((name) => join(lib, name)));
  for (const name of fs.readdirSync(share)) {
    if (/\.(bki|sql|sample|txt)$|^(extension|timezonesets|tsearch_data)$/.test(name)) layer.copy(join(share, name));
  }
  const entrypoint = join(layer.root, 'usr/local/bin/docker-entrypoint.sh');
  fs.cpSync(join(import.meta.dirname, 'postgres-entrypoint'), entrypoint);
  writeFiles(layer.root, {
    'etc/passwd': 'root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/var/lib/postgresql:/bin/sh\n',
    'etc/group': 'root:x:0:\npostgres:x:999:\n',
  });
  return {
    names: [POSTGRES_IMAGE],
    layers: [base, layer.root],
    env: { PGDATA: '/var/lib/postgresql/data' },
    config: { Entrypoint: [basename(entrypoint)], Cmd: ['postgres'], StopSignal: 'SIGINT' },
  };
}

/** The Dockerfile's last stage, with Node 24 in place of its base image. */
async function jobgateImage(workspace: Workspace, base: string): Promise<Image> {
  const { root, env, user, workdir, entrypoint, cmd } = await assembleImage(workspace);
  const layer = createLayer(workspace);
  await layer.addPrograms([join(await node24Prefix(workspace), 'bin/node')]);
  const { repository } = readYaml('charts/jobgate/values.yaml').image;
  return {
    names: [readYaml('charts/jobgate/Chart.yaml').appVersion, NEXT_TAG].map((tag) => `${repository}:${tag}`),
    layers: [base, layer.root, root],
    env,
    config: { User: user, WorkingDir: workdir, Entrypoint: entrypoint, Cmd: cmd },
  };
}

/** Writes an archive as `docker save` would. */
async function pack(workspace: Workspace, images: Image[], archive: string) {
  const directory = workspace.directory('archive');
  const tar = async (from: string, to: string) =>
    succeeded(await workspace.run('tar', ['-C', from, '-cf', to, '--owner=0', '--group=0', '--mode=a+rX', '.']));
  const digests = new Map<string, string>();
  for (const layer of new Set(images.flatMap(({ layers }) => layers))) {
    const file = join(directory, basename(layer));
    await tar(layer, file);
    digests.set(layer, `sha256:${createHash('sha256').update(fs.readFileSync(file)).digest('hex')}`);
  }
  const manifest = images.map(({ names, layers, env, config }, index) => {
    const description = {
      os: 'linux',
      architecture: process.arch === 'x64' ? 'amd64' : process.arch,
      config: { ...config, Env: Object.entries({ PATH, ...env }).map((entry) => entry.join('=')) },
      rootfs: { type: 'layers', diff_ids: layers.map((layer) => digests.get(layer)) },
    };
    writeFiles(directory, { [`${index}.json`]: JSON.stringify(description) });
    return { Config: `${index}.json`, RepoTags: names, Layers: layers.map((layer) => basename(layer)) };
  });
  writeFiles(directory, { 'manifest.json': JSON.stringify(manifest) });
  await tar(directory, archive);
}

/** Writes every image that the node has to one archive. */
export async function packImages(workspace: Workspace, archive: string) {
  const base = await baseLayer(workspace);
  const images = [
    { names: [PAUSE_IMAGE], layers: [base], config: { Cmd: ['sleep', 'infinity'] } },
    { names: SHELL_IMAGES, layers: [base], config: { Cmd: ['true'] } },
    ...(await Promise.all([postgresImage(workspace, base), jobgateImage(workspace, base)])),
  ];
  await pack(workspace, images, archive);
}
