import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { startBalancer } from './testbed/balancer.js';
import { createContainer } from './testbed/container.js';
import { assembleImage, type Stage } from './testbed/dockerfile.js';
import {
  eventually,
  freePort,
  JOBGATE_NAMESPACE,
  REPOSITORY,
  succeeded,
  useTestbed,
  webhookAnswers,
} from './testbed/index.js';
import { isReadyAt } from './testbed/replica.js';

const { version, dependencies } = JSON.parse(readFileSync(join(REPOSITORY, 'package.json'), 'utf8'));
const JOB = readFileSync(join(REPOSITORY, 'test/fixtures/manifests/migrate.yaml'), 'utf8');
const IMAGE = 'registry.example.test/team/jobgate';
const DIGEST = `sha256:${'0123'.repeat(16)}`;
const MAX_BYTES = 25_000_000;

const bed = useTestbed({ install: false });
const inRelease = { namespace: JOBGATE_NAMESPACE };
let image: Stage;
let app: string;
let release: { manifest: string; chart: string };
let pod;
let container: Awaited<ReturnType<typeof createContainer>>;

async function packageRelease() {
  const directory = bed.workspace.directory('release');
  const script = join(REPOSITORY, 'scripts/package-chart.js');
  succeeded(await bed.workspace.run(process.execPath, [script, `${IMAGE}@${DIGEST}`, directory]));
  return { manifest: join(directory, 'jobgate.yaml'), chart: join(directory, `jobgate-chart-${version}.tgz`) };
}

const render = async (...flags: string[]) =>
  succeeded(await bed.helm4(['template', 'jobgate', release.chart, '-n', JOBGATE_NAMESPACE, '--no-hooks', ...flags]));
const jobgate = async (...args: string[]) => succeeded(await container.run([...image.entrypoint!, ...args]));

beforeAll(async () => {
  image = await assembleImage(bed.workspace);
  app = join(image.root, image.workdir);
  writeFileSync(join(image.root, 'job.yaml'), JOB);
  release = await packageRelease();
  succeeded(await bed.kubectl(['apply', '--filename', release.manifest]));
  pod = (await bed.api.get('Deployment', 'jobgate', inRelease)).spec.template.spec;
  container = await createContainer(bed, image, { ...inRelease, serviceAccount: pod.serviceAccountName });
}, 600_000);

test('the packaged chart names the image by its version, and the plain manifest by its digest', async () => {
  expect(await render()).toContain(`image: "${IMAGE}:${version}"`);
  expect(pod.containers[0].image).toBe(`${IMAGE}@${DIGEST}`);
});

test('the plain manifest holds no key, no certificate and no Job that would uninstall jobgate', async () => {
  const text = readFileSync(release.manifest, 'utf8');
  const kinds = parseAllDocuments(text).map((document) => document.get('kind'));
  expect(kinds.filter((kind) => kind === 'Secret' || kind === 'Job')).toEqual([]);
  expect(text).not.toMatch(/caBundle:|-----BEGIN/);
  expect(readFileSync((await packageRelease()).manifest, 'utf8')).toBe(text);
});

test("holds the bundle and its dependencies' licences, in under 25 MB", () => {
  expect(readdirSync(app).sort()).toEqual(['dist', 'licenses', 'package.json']);
  const files = readdirSync(app, { recursive: true }) as string[];
  expect(files.reduce((bytes, file) => bytes + statSync(join(app, file)).size, 0)).toBeLessThan(MAX_BYTES);
  const licensed = files.flatMap((file) => /^licenses\/(.+)@[^/]+\/licen[cs]e/i.exec(file)?.[1] ?? []);
  expect(licensed).toEqual(expect.arrayContaining([...Object.keys(dependencies), 'find-my-way', 'js-yaml']));
  expect(image).toMatchObject({
    base: 'node:24-slim',
    env: { NODE_OPTIONS: '--max-semi-space-size=8' },
    cmd: ['serve', '--host=', '--cert-dir=/tmp/certs'],
  });
});

test('every part of the bundle loads, also those that only a kubeconfig needs', async () => {
  const chunks = readdirSync(join(app, 'dist')).filter((file) => file.endsWith('.js') && file !== 'main.js');
  const script = 'for (const chunk of process.argv.slice(1)) await import(`./dist/${chunk}`); console.log("loaded")';
  expect(succeeded(await container.run(['node', '--input-type=module', '--eval', script, ...chunks]))).toBe('loaded\n');
});

test('reads manifests as the unbundled build does', async () => {
  expect(await jobgate('--version')).toBe(`${version}\n`);
  for (const command of ['hash', 'mutate', 'advise']) {
    const unbundled = succeeded(await bed.cli([command, '-'], { stdin: JOB }));
    expect(await jobgate(command, '/var/run/image/job.yaml')).toBe(unbundled);
  }
});

test('runs on Node 24 as a user who cannot write to it', async () => {
  const identity = await container.run(['node', '--print', '`${process.getuid()} ${process.version}`']);
  expect(succeeded(identity)).toMatch(/^65532 v24\./);
  expect((await container.run(['touch', 'dist/new'])).stderr).toContain('Read-only file system');
});

test("as the chart's pod, runs a Job once and rejects its duplicate", async ({ onTestFinished }) => {
  const [{ args, ports, readinessProbe }] = pod.containers;
  const portNamed = (wanted) => ports.find(({ name }) => name === wanted).containerPort;
  const isReady = () => isReadyAt(portNamed(readinessProbe.httpGet.port));
  const server = container.start('jobgate-image', [...image.entrypoint!, ...args]);

  const { spec: service } = await bed.api.get('Service', 'jobgate', inRelease);
  const { port, targetPort } = service.ports.find(({ name }) => name === 'webhook');
  const balancer = await startBalancer(service.clusterIP, port, [{ port: portNamed(targetPort), isReady }]);
  onTestFinished(balancer.close);
  await server.until(isReady);
  await webhookAnswers(bed.api);

  const ns = await bed.namespace();
  await ns.runJob();
  await eventually(async () => (await ns.jobRuns()).length === 1);
  await ns.deleteJob('migrate');
  await expect(ns.createJob()).rejects.toMatchObject({
    status: 403,
    message: expect.stringContaining('admission webhook "trusted-validate.jobgate.dev" denied the request'),
  });
  expect(await ns.podCount()).toBe(1);
  expect(await jobgate('runs', '-n', ns.name)).toMatch(/^migrate /m);

  // The same process, now called over IPv6 alone.
  const url = `https://[::1]:${portNamed(targetPort)}`;
  succeeded(await bed.kubectl(['apply', '--filename=-'], { stdin: await render(`--set-json=webhook.url="${url}"`) }));
  balancer.close();
  await webhookAnswers(bed.api);
  await eventually(() => expect(ns.createJob({}, { dryRun: true })).rejects.toMatchObject({ status: 403 }));
  expect((await fetch(`http://[::1]:${portNamed(readinessProbe.httpGet.port)}/healthz`)).status).toBe(200);
  expect(await server.end('SIGTERM')).toBe(0);
});

test('with a kubeconfig, serves and then uninstalls', async () => {
  const source = await bed.cluster.serviceAccountKubeconfig(JOBGATE_NAMESPACE, pod.serviceAccountName);
  const flattened = await bed.kubectl(['config', 'view', '--flatten'], { kubeconfig: source });
  writeFileSync(join(image.root, 'kubeconfig'), succeeded(flattened));
  const connection = ['--kubeconfig=/var/run/image/kubeconfig', `--namespace=${JOBGATE_NAMESPACE}`];
  const [port, metricsPort] = [await freePort(), await freePort()];
  const flags = [...connection, `--port=${port}`, `--metrics-port=${metricsPort}`];
  const server = container.start('jobgate-kubeconfig', [...image.entrypoint!, 'serve', ...flags]);
  await server.until(() => isReadyAt(metricsPort));
  await server.until(() => server.output().includes('"msg":"listening"'));
  expect(await server.end('SIGTERM')).toBe(0);

  await jobgate('uninstall', ...connection, '--yes');
  expect(await bed.api.list('MutatingWebhookConfiguration')).toEqual([]);
});
