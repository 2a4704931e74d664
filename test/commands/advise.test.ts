import { describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { job, toYaml } from '../e2e/testbed/manifests.js';
import { runProgram } from '../fixtures/run-program.js';

const advise = (objects, ...args) => runProgram(['advise', '-', ...args], { stdin: toYaml(...objects) });
const advised = async (objects, sender = 'helm') =>
  JSON.parse((await advise(objects, '--sender', sender, '-o', 'json')).stdout).items;

const object = (apiVersion, kind, name, rest = {}) => ({ apiVersion, kind, metadata: { name }, ...rest });
const APP = object('apps/v1', 'Deployment', 'shop', { spec: { template: job().spec.template } });
const hook = (options = {}) => job({ annotations: { 'helm.sh/hook': 'post-install,post-upgrade' }, ...options });
const policy = (name, names, settings) =>
  object('jobgate.dev/v1', 'JobPolicy', name, { spec: { selector: { names }, settings } });
const withEnv = (env, options = {}) =>
  hook({ container: { env: Object.entries(env).map(([name, value]) => ({ name, value })) }, ...options });

describe('jobgate advise', () => {
  it.each([
    ['true', 'job/migrate', 0, /no setting is needed\.\n$/],
    ['true', 'job/migrate@7', 1, /for job\/migrate of version 7, but that Job's is\s1\.0\. Name that version/],
    ['true', 'job/migrat', 0, /Deployment shop: its pods wait, with no timeout, for job\/migrat, which is not in the/],
    ['true', 'jbo/migrate', 1, /Deployment shop: jobgate.dev\/wait-for: "jbo\/migrate" is not valid/],
    ['true', undefined, 1, /Deployment shop: the label jobgate.dev\/wait has no effect without/],
    [undefined, 'job/migrate', 1, /Deployment shop: jobgate.dev\/wait-for has no effect on a pod without the label/],
  ])('checks a pod template with wait: %s and wait-for: %s', async (label, waitFor, code, told) => {
    const metadata = { labels: { 'jobgate.dev/wait': label }, annotations: { 'jobgate.dev/wait-for': waitFor } };
    const app = { ...APP, spec: { template: { ...APP.spec.template, metadata } } };
    expect(await advise([app, job()], '--sender', 'helm', '--strict')).toMatchObject({
      code,
      stdout: expect.stringMatching(told),
    });
  });

  const ownImage = {
    containers: [{ name: 'app', image: APP.spec.template.spec.containers[0].image.replace(/:.*/, ':7') }],
  };
  it.each([
    [{ strategy: { type: 'Recreate' } }, {}, job(), 1, 'its strategy removes old pods'],
    [{ replicas: 4 }, {}, job(), 1, 'its strategy removes old pods'],
    [{ strategy: { rollingUpdate: { maxUnavailable: 1 } } }, {}, job(), 1, 'its strategy removes old pods'],
    [{ replicas: 3 }, {}, job(), 0, 'no setting is needed'],
    [{ replicas: 9, strategy: { rollingUpdate: { maxUnavailable: 0 } } }, {}, job(), 0, 'no setting is needed'],
    [{}, ownImage, job(), 1, 'with their own image, 7'],
    [{}, { nodeName: 'node' }, job(), 1, 'sets nodeName cannot wait'],
    [{}, {}, hook(), 0, 'a post- hook'],
    [{}, {}, job({ container: { envFrom: [{ configMapRef: { name: 'sql' } }] } }), 0, 'ConfigMap sql changes'],
  ])('checks a waiting Deployment with %j and %j (%#)', async (spec, pod, awaited, code, told) => {
    const metadata = { labels: { 'jobgate.dev/wait': 'true' }, annotations: { 'jobgate.dev/wait-for': 'job/migrate' } };
    const app = { ...APP, spec: { ...spec, template: { metadata, spec: { ...APP.spec.template.spec, ...pod } } } };
    expect(await advise([app, awaited], '--sender', 'helm', '--strict')).toMatchObject({
      code,
      stdout: expect.stringContaining(told),
    });
  });

  it('prints a row for each Job, with its ground and settings under it', async () => {
    const objects = [APP, hook(), hook({ name: 'seal' }), job({ name: 'schema-x7kq2' })];
    expect(await advise(objects, '--sender', 'helm')).toEqual({
      code: 0,
      stderr: '',
      stdout: `JOB            KIND           JOBGATE WILL
migrate        upgrade-hook   run it on a change, skip repeats
  ground migration, since its name says "migrate"

seal           upgrade-hook   run it on every deploy
  ground none, so it runs on every deploy, since it is not plainly a migration. To skip it when it
         is unchanged, set jobgate.dev/run: on-change

schema-x7kq2   release        run it on a change, skip repeats
  ground migration, since its name says "schema"
  noisy  the end of its name looks random
  set    jobgate.dev/series: schema
         (otherwise each new name runs, although the work is the same)

3 Jobs: 1 could use a setting, which --policies writes as a JobPolicy.
What is noisy may differ each time, and then reruns the Job. To be sure, render twice and compare.
`,
    });
  });

  it('keeps to 100 columns, and spells out control characters', async () => {
    const jobs = [
      hook({ name: 'a'.repeat(63), image: 'tools' }),
      job({ name: 'b'.repeat(44) }),
      job({ name: 'c\u001b[2J' }),
    ];
    const { stdout } = await advise(jobs);
    expect(Math.max(...stdout.split('\n').map(({ length }) => length))).toBeLessThanOrEqual(100);
    expect(stdout).toContain('c\\u001b[2J');
  });

  it('names the ground of each Job, and lets a setting give one', async () => {
    const tool = hook({ name: 'storage' });
    expect(await advised([tool])).toMatchObject([
      { run: 'on-deploy', ground: null, signs: [{ name: 'no-migration' }] },
    ]);
    expect(await advised([tool, policy('once', ['storage'], { run: 'on-change' })])).toMatchObject([
      { run: 'on-change', ground: 'setting', signs: [], policies: ['once'] },
    ]);
    expect(await advised([job({ name: 'storage' })], 'argo-cd')).toMatchObject([
      { run: 'on-change', ground: 'repeat' },
    ]);
  });

  it('says that a new image will not run a Job whose version is set', async () => {
    expect(await advised([job({ annotations: { 'jobgate.dev/version': '7' } })])).toMatchObject([
      {
        action: 'run it for a new version, skip repeats',
        notes: [expect.stringContaining('a new image will not run it')],
      },
    ]);
  });

  it('flags noise without its value, and ignores only what marks a rendering', async () => {
    const values = { DEPLOY_TIME: '2026-01-05T10:00:00Z', HELM_REVISION: '4711', TOKEN: 'q7XkP2mZr9LwB4nT' };
    const steady = { GIT_SHA: '9f86d081884c7d659a2feaa0c55ad015', MODE: 'ReadWriteOnce', PORT: '5432', RANDOM: 'true' };
    const noisy = withEnv({ ...values, ...steady });
    noisy.spec.template.metadata = { annotations: { rollme: 'x7Kq2', 'checksum/config': 'ab12'.repeat(16) } };
    noisy.spec.template.spec.containers[0].envFrom = [{ secretRef: { name: 'db' } }];
    const password = 'Zk3vQ8rT1xWm5LpA';
    const data = { password: Buffer.from(password).toString('base64') };
    const objects = [noisy, object('v1', 'Secret', 'db', { data, stringData: { user: 'shop' } })];

    const [{ noise, recommendations }] = await advised(objects);
    expect(noise.map(({ field }) => field)).toEqual([
      'annotation/rollme',
      'env/DEPLOY_TIME',
      'env/HELM_REVISION',
      'env/TOKEN',
      'secret/db',
    ]);
    expect(noise.at(-1).evidence).toBe('key password of Secret db looks generated');
    expect(recommendations).toMatchObject([{ value: 'annotation/rollme, env/DEPLOY_TIME, env/HELM_REVISION' }]);
    for (const args of [[], ['-o', 'json'], ['--policies']]) {
      const { stdout, stderr } = await advise(objects, ...args);
      for (const value of [...Object.values(values), password, data.password])
        expect(stdout + stderr).not.toContain(value);
    }
  });

  it.each([
    ['schema-1', 'a revision number', undefined],
    ['schema-20260105100000', 'a time', 'schema'],
    ['schema-2026-01-05-10-00-00', 'a time', 'schema'],
    ['schema-x7kq2', 'random', 'schema'],
    ['schema-oauth2', undefined, undefined],
  ])('judges the name %s', async (name, look, series) => {
    expect(await advised([job({ name })])).toMatchObject([
      {
        noise: look ? [{ field: 'name', evidence: expect.stringContaining(look) }] : [],
        recommendations: series ? [{ setting: 'series', value: series }] : [],
      },
    ]);
  });

  it('writes policies that satisfy --strict, on the next rendering too', async () => {
    const rendered = (suffix, revision) => [
      job({ name: `schema-${suffix}` }),
      withEnv({ HELM_REVISION: `${revision}` }, { name: `migrate-${revision}` }),
    ];
    const strictly = async (objects) => (await advise(objects, '--sender', 'helm', '--strict')).code;
    const { stdout } = await advise(rendered('x7kq2', 1), '--sender', 'helm', '--policies');
    const policies = parseAllDocuments(stdout).map((document) => document.toJS());
    expect(policies.map(({ spec }) => spec.settings)).toEqual([
      { series: 'schema' },
      { ignoreFields: ['env/HELM_REVISION'] },
    ]);
    expect(await strictly(rendered('x7kq2', 1))).toBe(1);
    expect(await strictly([...rendered('p0zr9', 12), ...policies])).toBe(0);
  });

  it('flags a policy that matches no Job, and a bad setting', async () => {
    const objects = [hook(), policy('typo', ['migarte'], { run: 'always' }), policy('all', undefined, { ttl: 'keep' })];
    expect(await advise(objects)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('JobPolicy typo matches no Job.'),
    });
    const { code, stdout } = await advise(objects, '--strict', '-o', 'json');
    expect([code, JSON.parse(stdout).unmatchedPolicies]).toEqual([1, [{ kind: 'JobPolicy', name: 'typo' }]]);
    expect(await advise([job({ annotations: { 'jobgate.dev/run': 'onec' } })], '--strict')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/refuse it\n {2}error {2}jobgate.dev\/run: "onec" is not valid/),
    });
  });

  it('accepts a chart with no Job, and refuses what it cannot judge', async () => {
    expect(await advise([APP], '--strict')).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Found no Job/) });
    expect(await advise([])).toMatchObject({ code: 1, stderr: expect.stringContaining('found no Kubernetes object') });
    expect((await runProgram(['advise'])).code).toBe(2);
    expect((await runProgram(['advise', '-n', 'shop', '--sender', 'helm'])).code).toBe(2);
    expect((await advise([object('v1', 'Secret', 'db', { stringData: { pin: 1234 } })])).stderr).toBe(
      'jobgate: standard input:6: stringData.pin of a Secret must be text. Put it in quotes.\n',
    );
  });
});
