import { describe, expect, it } from 'vitest';
import { job, toYaml } from '../e2e/testbed/manifests.js';
import { runProgram } from '../fixtures/run-program.js';

const explain = (objects, ...args) => runProgram(['explain', '-', ...args], { stdin: toYaml(...objects) });
const explained = async (objects, ...args) => JSON.parse((await explain(objects, '-o', 'json', ...args)).stdout).items;

describe('jobgate explain without a cluster', () => {
  it('gives the kind and each setting with its source, and no verdict', async () => {
    const spec = { selector: { names: ['migrate'] }, settings: { ttl: 'keep', run: 'always' } };
    const policy = { apiVersion: 'jobgate.dev/v1', kind: 'JobPolicy', metadata: { name: 'keep' }, spec };
    const { code, stdout } = await explain([job({ annotations: { 'jobgate.dev/run': 'on-change' } }), policy]);
    expect(code).toBe(0);
    expect(stdout).toMatch(/^Verdict: +uncertain: without the cluster, /m);
    expect(stdout).toMatch(/^Note: +found no kubeconfig/m);
    expect(stdout).toMatch(/^Kind: +direct: created by kubectl, CI or an API client$/m);
    expect(stdout).toMatch(/^run +on-change +annotation$/m);
    expect(stdout).toMatch(/^ttl +keep +JobPolicy keep$/m);
    expect(stdout).toMatch(/^on-duplicate +reject +default$/m);
  });

  it.each([
    ['helm', 5],
    ['argo-cd', 4],
    ['flux', 5],
    ['other', 6],
  ])('takes the row from --sender %s', async (sender, row) => {
    expect(await explained([job()], '--sender', sender)).toMatchObject([{ sender, row }]);
  });

  it('gives the verdicts that a manifest settles by itself', async () => {
    const jobs = [
      job({ labels: { 'jobgate.dev/ignore': 'true' } }),
      job({ annotations: { 'jobgate.dev/run': 'onec' } }),
    ];
    expect((await explained(jobs)).map(({ verdict }) => verdict.message)).toEqual([
      'would run: jobgate leaves alone a Job that is labelled jobgate.dev/ignore',
      'would be refused: jobgate.dev/run: "onec" is not valid. Use one of once, on-change, on-deploy, once-ever, always, never',
    ]);
  });

  it('spells out control characters', async () => {
    const { stdout } = await explain([job({ annotations: { 'jobgate.dev/series': 'a\u001b[2J' } })]);
    expect(stdout).toMatch(/^Series: +a\\u001b\[2J$/m);
  });

  it('refuses input without a Job, and a namespace that contradicts the manifest', async () => {
    expect(await explain([{ apiVersion: 'v1', kind: 'ConfigMap' }])).toMatchObject({ code: 1, stdout: '' });
    expect(await explain([{ ...job(), metadata: { name: 'a', namespace: 'shop' } }], '-n', 'bank')).toEqual({
      code: 2,
      stdout: '',
      stderr: 'jobgate: standard input: Job a is in namespace shop, not bank. Leave out -n\n',
    });
  });
});
