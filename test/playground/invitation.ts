import { realpathSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { POSTGRES_IMAGE, SHELL_IMAGES } from '../e2e/node/images.js';
import type { NodeTestbed } from '../e2e/node/testbed.js';
import type { Testbed } from '../e2e/testbed/testbed.js';
import { builtMain, REPOSITORY } from '../e2e/testbed/tools.js';
import { succeeded } from '../e2e/testbed/workspace.js';
import { quoted, writeCommand } from '../docs/shell.js';

const THINGS_TO_TRY = [
  'jobgate runs -n with-jobgate',
  'helm upgrade shop examples/chart -n with-jobgate --reuse-values',
  'jobgate explain job/migrate -n with-jobgate',
  'kubectl events -n with-jobgate --for job/migrate',
  'helm install shop examples/ordered -n ordered --wait   # the database, then the migration, then the app',
  'kubectl events -n ordered',
  'jobgate doctor',
];

const THINGS_TO_TRY_ON_A_NODE = [
  'jobgate runs -n ordered',
  'jobgate explain job/migrate -n ordered',
  "kubectl exec -n ordered db-0 -- psql -U postgres -c 'TABLE products'",
  'kubectl get pods -A',
  'jobgate doctor',
];

/** A directory with kubectl, helm and jobgate, and none of the testbed's other programs. */
async function programsFor({ workspace }: Testbed | NodeTestbed) {
  const bin = workspace.directory('bin');
  for (const [name, tool] of Object.entries({ kubectl: 'kubectl', helm: 'helm4' })) {
    const path = succeeded(await workspace.run('sh', ['-c', `command -v ${tool}`])).trim();
    symlinkSync(realpathSync(path), join(bin, name));
  }
  writeCommand(bin, builtMain());
  return bin;
}

/** Nothing here provisions volumes, and the database of examples/ordered claims one. */
const DATABASE_VOLUME = {
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  metadata: { name: 'ordered' },
  spec: {
    capacity: { storage: '1Gi' },
    accessModes: ['ReadWriteOnce'],
    hostPath: { path: '/unused' },
    claimRef: { namespace: 'ordered', name: 'data-db-0' },
  },
};

async function invitation(bed: Testbed | NodeTestbed, lead: string, commands: string[]) {
  return `
The cluster is yours. In another terminal${process.env.SUDO_USER ? ', as root' : ''}:

  cd ${quoted(REPOSITORY)}
  export KUBECONFIG=${quoted(bed.cluster.kubeconfig)}
  export PATH=${quoted(await programsFor(bed))}:"$PATH"

${lead}

${commands.map((command) => `  ${command}`).join('\n')}

The servers' logs are in ${bed.workspace.logs}
Press Ctrl-C to stop.`;
}

/** Makes the cluster ready for a visitor, and returns the way in. */
export async function inviteToStandIn(bed: Testbed) {
  for (const name of ['shop', 'ordered']) await bed.namespace({ name });
  await bed.api.create(DATABASE_VOLUME);
  const lead = "Then try these, or the README's examples, for which the namespace shop is ready:";
  return invitation(bed, lead, THINGS_TO_TRY);
}

export function inviteToNode(bed: NodeTestbed) {
  const lead = `The node can pull no image. It has ${POSTGRES_IMAGE} and ${SHELL_IMAGES[0]}. Try these:`;
  return invitation(bed, lead, THINGS_TO_TRY_ON_A_NODE);
}
