import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { builtMain, conditionOf, eventually, job, REPOSITORY, succeeded, toYaml, useTestbed } from './testbed/index.js';

const HOOK = 'argocd.argoproj.io/hook';
const POST_SYNC = {
  [HOOK]: 'PostSync',
  'argocd.argoproj.io/hook-delete-policy': 'BeforeHookCreation',
  'jobgate.dev/run': 'on-change',
  'jobgate.dev/rendered-run': 'on-change',
};

const bed = useTestbed({ argo: true });
const env = {};

beforeAll(async () => {
  const bin = bed.workspace.directory('bin');
  writeFileSync(join(bin, 'jobgate'), `#!/bin/sh\nexec '${process.execPath}' '${builtMain()}' "$@"\n`, { mode: 0o755 });
  env.PATH = `${bin}:${process.env.PATH}`;
  env.HELM_DATA_HOME = bed.workspace.directory('helm4');
  succeeded(await bed.helm4(['plugin', 'install', join(REPOSITORY, 'examples/helm-plugin')], { env }));
});

const migration = (options) =>
  job({ labels: { team: 'payments' }, podLabels: { app: 'shop' }, spec: { ttlSecondsAfterFinished: 300 }, ...options });
const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' } };

describe.concurrent('mutate', () => {
  const POST_RENDERERS = {
    helm3: ['--post-renderer=jobgate', '--post-renderer-args=mutate', '--post-renderer-args=--sender=helm'],
    helm4: ['--post-renderer=jobgate'],
  };
  const helmOptions = (helm) => ({ env: helm === 'helm4' ? env : { PATH: env.PATH } });

  test.for(['helm3', 'helm4'])('is a post-renderer for %s', async (helm) => {
    // Not opted in, so that every change is the post-renderer's.
    const ns = await bed.namespace({ mode: null });
    const hook = (name, events) => migration({ name, annotations: { 'helm.sh/hook': events } });
    const jobs = [migration(), hook('prepare', 'pre-install,pre-upgrade'), hook('clean', 'pre-delete')];
    const chart = bed.chart({ templates: { 'all.yaml': [settings, ...jobs] } });
    succeeded(await ns[helm](['install', 'shop', chart, ...POST_RENDERERS[helm]], helmOptions(helm)));

    const { metadata, spec } = await ns.complete('migrate');
    expect(metadata).toMatchObject({ labels: { team: 'payments', app: 'shop' }, annotations: POST_SYNC });
    expect(spec.ttlSecondsAfterFinished).toBeUndefined();
    // Helm 3 keeps hooks from its post-renderer.
    expect((await ns.get('Job', 'prepare')).metadata.annotations[HOOK]).toBe(helm === 'helm4' ? 'PreSync' : undefined);

    succeeded(await ns[helm](['uninstall', 'shop']));
    expect((await ns.get('Job', 'clean')).metadata.annotations).not.toHaveProperty([HOOK]);
    expect(await ns.podCount()).toBe(3);
  });

  test.for(['helm3', 'helm4'])('stops %s on a bad setting', async (helm) => {
    const chart = bed.chart({ templates: { 'job.yaml': migration({ annotations: { 'jobgate.dev/run': 'twice' } }) } });
    const { code, stderr } = await bed[helm](['template', chart, ...POST_RENDERERS[helm]], helmOptions(helm));
    expect(code).toBe(1);
    // Helm 4 discards what a plugin writes to standard error.
    expect(stderr).toContain(
      helm === 'helm4' ? 'plugin "jobgate" exited with error' : 'Job migrate: jobgate.dev/run: "twice" is not valid',
    );
  });

  test('takes another sender from the arguments of the Helm 4 plugin', async () => {
    const chart = bed.chart({ templates: { 'job.yaml': migration() } });
    const args = ['template', chart, '--post-renderer=jobgate', '--post-renderer-args=--sender=other'];
    expect(parse(succeeded(await bed.helm4(args, { env }))).metadata.annotations['jobgate.dev/run']).toBe('once');
  });

  test('is a Kustomize function', async () => {
    const args = ['build', '--enable-alpha-plugins', '--enable-exec', join(REPOSITORY, 'examples/kustomize')];
    const { metadata, spec } = parse(succeeded(await bed.kustomize(args, { env })));
    expect(metadata).toEqual({
      name: 'migrate',
      labels: { team: 'payments', app: 'shop' },
      annotations: { ...POST_SYNC, 'jobgate.dev/replace': 'true' },
    });
    expect(Object.keys(spec)).toEqual(['template']);
  });

  test('makes a PostSync hook that Argo CD runs once for each version', async () => {
    const ns = await bed.namespace();
    const files = async (image) => ({
      'all.yaml': succeeded(await bed.cli(['mutate'], { stdin: toYaml(settings, migration({ image })) })),
    });
    const app = await bed.argo.app(ns, { files: await files('example.test/app:1') });
    async function sync() {
      const { phase, syncResult } = await app.sync();
      expect([phase, syncResult.resources.find(({ kind }) => kind === 'Job')]).toMatchObject([
        'Succeeded',
        { hookType: 'PostSync', syncPhase: 'PostSync', hookPhase: 'Succeeded' },
      ]);
      return ns.get('Job', 'migrate');
    }

    await sync();
    await eventually(async () => (await ns.jobRuns()).length === 1);
    for (let again = 0; again < 2; again++) {
      expect(conditionOf(await sync(), 'Complete').reason).toBe('AlreadyCompleted');
    }
    expect(await ns.podCount()).toBe(1);

    await app.commit(await files('example.test/app:2'));
    await sync();
    expect(await ns.podCount()).toBe(2);
    await app.waitFor({ sync: 'Synced', health: 'Healthy' });
  });
});

test.concurrent(
  'the run that mutate writes out is only a default: a reinstall or a deletion runs the Job again',
  async () => {
    const ns = await bed.namespace();
    const rendered = succeeded(await bed.cli(['mutate', '--sender=helm'], { stdin: toYaml(migration()) }));
    const chart = bed.chart({ templates: { 'job.yaml': rendered } });
    const deploy = async () => {
      succeeded(await ns.helm3(['upgrade', '--install', 'shop', chart, '--wait', '--wait-for-jobs']));
      return ns.podCount('migrate');
    };
    expect([await deploy(), await deploy()]).toEqual([1, 1]);
    succeeded(await ns.helm3(['uninstall', 'shop']));
    expect(await deploy()).toBe(2);
    await ns.deleteJob('migrate');
    expect(await deploy()).toBe(3);
  },
);
