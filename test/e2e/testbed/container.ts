import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ControlPlane } from './control-plane.js';
import { node24Prefix, type Stage } from './dockerfile.js';
import { writeFiles } from './manifests.js';
import type { Workspace } from './workspace.js';

// Runs in a mount namespace of its own. Everything goes under a new /var/run, which any user can reach.
const MOUNT_AND_RUN = `
  set -e
  mount --no-mtab -t tmpfs -o mode=755 tmpfs /var/run
  bind() { mkdir -p "/var/run/$2"; mount --no-mtab --bind -o ro "$1" "/var/run/$2"; }
  bind "$1" image
  bind "$2" node
  bind "$3" secrets/kubernetes.io/serviceaccount
  cd "/var/run/image$4"
  shift 4
  exec "$@"
`;

function becomeUser(user: string) {
  const [uid, gid = uid] = user.split(':');
  const hasEveryUid = readFileSync('/proc/self/uid_map', 'utf8').trim().split(/\s+/)[2] !== '1';
  // A change of user clears the signal that ends a process with its parent.
  const restrict = ['setpriv', '--no-new-privs', '--pdeathsig=KILL'];
  return hasEveryUid
    ? [...restrict, `--reuid=${uid}`, `--regid=${gid}`, '--clear-groups']
    : ['unshare', `--map-user=${uid}`, `--map-group=${gid}`, ...restrict];
}

/** Runs commands as a pod would: as the image's user, with the image read-only and a ServiceAccount mounted. */
export async function createContainer(
  { workspace, cluster }: { workspace: Workspace; cluster: ControlPlane },
  image: Stage,
  { namespace, serviceAccount }: { namespace: string; serviceAccount: string },
) {
  const credentials = writeFiles(workspace.directory('serviceaccount'), {
    token: await cluster.serviceAccountToken(namespace, serviceAccount),
    'ca.crt': readFileSync(cluster.certFile, 'utf8'),
    namespace,
  });
  for (const directory of [image.root, credentials]) chmodSync(directory, 0o755);

  const mounts = [image.root, await node24Prefix(workspace), credentials];
  const home = join('/var/run/image', image.workdir);
  const wrapper = ['--mount', 'sh', '-c', MOUNT_AND_RUN, 'sh', ...mounts, image.workdir, ...becomeUser(image.user!)];
  const env = {
    ...image.env,
    PATH: '/var/run/node/bin:/usr/bin:/bin',
    HOME: home,
    TMPDIR: home,
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: String(cluster.port),
  };
  return {
    run: (command: string[]) => workspace.run('unshare', [...wrapper, ...command], { env }),
    start: (name: string, command: string[]) => workspace.start(name, 'unshare', [...wrapper, ...command], { env }),
  };
}
