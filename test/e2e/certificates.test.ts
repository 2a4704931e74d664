import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';
import { expect, test } from 'vitest';
import { DAY_MS, issueAuthority, issueLeaf } from '../../src/tls/issue.js';
import { certificatesIn } from '../../src/tls/pem.js';
import { CHART, eventually, JOBGATE_NAMESPACE, succeeded, useTestbed } from './testbed/index.js';

// The replicas start at once, and the tests follow one another on the same installation.
const bed = useTestbed({ replicas: 2, values: { failurePolicy: 'Fail' } });

const KINDS = ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration'];
const own = { namespace: JOBGATE_NAMESPACE };
const configurations = () => Promise.all(KINDS.map((kind) => bed.api.get(kind, 'jobgate')));
const rotate = (value) =>
  bed.api.patch('Secret', 'jobgate-ca', { metadata: { annotations: { 'jobgate.dev/rotate': value } } }, own);

/** The CAs in the caBundle, once every entry of both configurations has the same. */
const bundle = () =>
  eventually(async () => {
    const entries = (await configurations()).flatMap(({ webhooks }) => webhooks);
    const [first, ...others] = entries.map(({ clientConfig }) => clientConfig.caBundle);
    if (!first || others.some((other) => other !== first)) return false;
    return certificatesIn(Buffer.from(first, 'base64').toString());
  });

/** The serial number of each replica's certificate. Rejects unless `ca` verifies them all. */
const served = (ca) =>
  Promise.all(
    bed.jobgate.replicas.map(async ({ port }) => {
      const socket = connect({ host: '127.0.0.1', port, ca });
      await once(socket, 'secureConnect');
      const { serialNumber } = socket.getPeerCertificate();
      socket.end();
      return serialNumber;
    }),
  );

/** Open connections outlive a bad certificate, so the load also makes new ones, with the caBundle of the moment. */
async function withNoFailure(change) {
  const ns = await bed.namespace();
  const failures = [];
  let changing = true;
  let admitted = 0;
  async function keep(call) {
    for (; changing; await sleep(50)) await call().catch((error) => failures.push(error.message));
  }
  const admit = () => ns.createJob({}, { dryRun: true }).then(() => admitted++);
  const load = Promise.all([keep(admit), keep(admit), keep(async () => served(await bundle()))]);
  try {
    await change();
    const before = admitted;
    await eventually(() => admitted >= before + 10 || failures.length > 0);
  } finally {
    changing = false;
    await load;
  }
  expect(failures).toEqual([]);
}

async function servedByNewCa(old) {
  await expect.poll(bundle).toEqual([expect.any(String), ...old]);
  const [fresh] = await bundle();
  await eventually(() => served(fresh));
  return fresh;
}

test('two replicas that start at once share one CA, each with a certificate of its own', async () => {
  const cas = await bundle();
  expect(cas).toHaveLength(1);
  expect(new Set(await served(cas)).size).toBe(2);
  expect(await bed.jobgate.logged({ msg: 'created a CA' })).toHaveLength(1);
});

test('serving certificates rotate with no failed admission', async () => {
  const cas = await bundle();
  const before = await served(cas);
  await withNoFailure(async () => {
    await rotate('serving');
    await eventually(async () => (await served(cas)).every((serial) => !before.includes(serial)));
  });
  expect(await bundle()).toEqual(cas);
});

test('the CA rotates, and the old one is dropped, with no failed admission', async () => {
  const old = await bundle();
  await withNoFailure(async () => {
    await rotate('ca');
    const fresh = await servedByNewCa(old);
    await rotate('drop-old');
    await expect.poll(bundle).toEqual([fresh]);
  });
});

test('a deleted CA Secret is replaced with no failed admission', async () => {
  const old = await bundle();
  await withNoFailure(async () => {
    await bed.api.delete('Secret', 'jobgate-ca', own);
    await servedByNewCa(old);
  });
});

test('a wiped caBundle is put back', async () => {
  const before = await bundle();
  for (const { kind, webhooks } of await configurations()) {
    const wipe = webhooks.map((_, index) => ({ op: 'remove', path: `/webhooks/${index}/clientConfig/caBundle` }));
    await bed.api.patch(kind, 'jobgate', wipe);
  }
  expect(await bundle()).toEqual(before);
  await bed.jobgate.ready();
});

test('an upgrade by server-side apply keeps the caBundle, with no conflict and no failed admission', async () => {
  const before = await bundle();
  await withNoFailure(() => bed.jobgate.upgrade({ webhook: { timeoutSeconds: 12 } }));
  expect(await bundle()).toEqual(before);
});

test('a CA Secret deleted while no replica runs is replaced at the next start', async () => {
  const old = await bundle();
  await bed.jobgate.kill();
  await bed.api.delete('Secret', 'jobgate-ca', own);
  await bed.jobgate.start();
  expect(old).not.toContain(await servedByNewCa(old));
});

test('an installation moves to mounted files, which are then reloaded with no failed admission', async () => {
  const validity = { nowMs: Date.now(), lifetimeMs: DAY_MS };
  const ca = await issueAuthority(validity);
  const [first, second] = await Promise.all([1, 2].map(() => issueLeaf(ca, ['127.0.0.1'], validity)));
  const [certFile, keyFile] = [bed.workspace.file('tls.crt', first.cert), bed.workspace.file('tls.key', first.key)];
  const flags = ['--reuse-values', '--force-conflicts', `--set-file=tls.caBundle=${bed.workspace.file('ca', ca.cert)}`];
  succeeded(await bed.helm4(['upgrade', 'jobgate', CHART, '-n', JOBGATE_NAMESPACE, ...flags]));
  // The old replicas were running during the upgrade, and must have left the new caBundle alone.
  await bed.jobgate.kill();
  await bed.jobgate.start({ args: [`--tls-cert-file=${certFile}`, `--tls-key-file=${keyFile}`] });
  expect(await bundle()).toEqual([ca.cert]);

  await withNoFailure(async () => {
    writeFileSync(certFile, second.cert);
    writeFileSync(keyFile, second.key);
    const { serialNumber } = new X509Certificate(second.cert);
    await expect.poll(() => served(ca.cert)).toEqual([serialNumber, serialNumber]);
  });
});
