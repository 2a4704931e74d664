import { afterAll, beforeAll, expect, test } from 'vitest';
import { mayI } from '../../src/cluster/client/access.js';
import { createHttpApi } from '../../src/cluster/client/http-api.js';
import { credentialsFromKubeconfig } from '../../src/cluster/client/kubeconfig.js';
import { createClusterLedger } from '../../src/cluster/ledger/ledger.js';
import { NAMESPACE_ROLE, ROLE_MARK } from '../../src/cluster/self/bindings.js';
import { aJob } from '../fixtures/jobs.js';
import { ledgerContract } from '../fixtures/ledger-contract.js';
import { RUN_V1 } from '../fixtures/stored-v1.js';
import { eventually, JOBGATE_NAMESPACE, useTestbed } from './testbed/index.js';

const bed = useTestbed({ values: { history: { maxAgeDays: 36_500 } } });

let api, ledger;
beforeAll(async () => {
  const files = [await bed.cluster.serviceAccountKubeconfig(JOBGATE_NAMESPACE, 'jobgate')];
  const credentials = await credentialsFromKubeconfig({ files }, {});
  api = createHttpApi(async () => credentials);
  ledger = createClusterLedger(api);
});
afterAll(() => api?.close());

const storedIn = (namespace, spec) => ({ ...RUN_V1, metadata: { ...RUN_V1.metadata, namespace }, spec });

/** A namespace in which the chart's role is in effect. By default it has not opted in, so the controller leaves its runs alone. */
async function writable(mode = null) {
  const ns = await bed.namespace({ mode });
  await ns.create({
    kind: 'RoleBinding',
    metadata: { name: 'test' },
    roleRef: { kind: 'ClusterRole', name: NAMESPACE_ROLE },
    subjects: [{ kind: 'ServiceAccount', name: 'jobgate', namespace: JOBGATE_NAMESPACE }],
  });
  await eventually(() => mayI(api, { ...ROLE_MARK, namespace: ns.name }));
  return ns;
}

ledgerContract(async () => ({ ledger, namespace: (await writable()).name }));

test('the CRD keeps every field of a version 1 JobRun', async () => {
  const { name } = await writable();
  await ledger.save(storedIn(name, RUN_V1.spec));
  expect((await ledger.ofSeries(name, 'migrate')).map(({ spec }) => spec)).toEqual([RUN_V1.spec]);
});

test('a version 1 JobRun still stops its Job', async () => {
  const ns = await writable('enforce');
  await ledger.save(
    storedIn(ns.name, { ...RUN_V1.spec, undoneBy: undefined, forgetWith: undefined, context: undefined }),
  );
  await bed.jobgate.stop();
  await bed.jobgate.start();
  await expect(ns.create(aJob({ metadata: { namespace: ns.name } }))).rejects.toThrow(
    `(JobRun ${RUN_V1.metadata.name})`,
  );
  expect(await ns.podCount('migrate')).toBe(0);
});
