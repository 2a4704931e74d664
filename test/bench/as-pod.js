// Starts the server as a pod does, with a mounted ServiceAccount. A kubeconfig would load the client library too.
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';

const [flag] = process.argv.splice(
  process.argv.findIndex((arg) => arg.startsWith('--kubeconfig=')),
  1,
);
const { clusters, users, contexts } = JSON.parse(readFileSync(flag.slice('--kubeconfig='.length), 'utf8'));
const files = {
  token: users[0].user.token,
  namespace: contexts[0].context.namespace,
  'ca.crt': readFileSync(clusters[0].cluster['certificate-authority']),
};
// In a mount namespace of its own, `run` links a pod's path to the working directory. So each server has its own account.
process.chdir(mkdtempSync('/var/run/account-'));
for (const [name, content] of Object.entries(files)) writeFileSync(name, content);
const { hostname, port } = new URL(clusters[0].cluster.server);
Object.assign(process.env, { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port });
await import(process.env.BENCH_MAIN);
