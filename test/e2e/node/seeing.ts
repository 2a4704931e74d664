/** Why a deploy failed or is stuck, with real containers. These tests run on the node of node.test.ts. */
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import {
  builtMain,
  conditionOf,
  eventually,
  job,
  JOBGATE_NAMESPACE,
  REPOSITORY,
  succeeded,
  toYaml,
} from '../testbed/index.js';
import type { JobOptions } from '../testbed/manifests.js';
import { POSTGRES_IMAGE, SHELL_IMAGES } from './images.js';
import type { NodeNamespace, NodeTestbed } from './testbed.js';

const [SHELL] = SHELL_IMAGES;
/** Nothing listens there, on the node's own loopback. */
const ABSENT_IMAGE = '127.0.0.1:1/absent:1';
const PATIENCE = { timeoutMs: 180_000, intervalMs: 1000 };
const SERVICE = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'app' }, spec: { ports: [{ port: 80 }] } };

const script = (text: string, { container, ...options }: JobOptions = {}): JobOptions => ({
  image: SHELL,
  container: { command: ['sh', '-c', text], ...container },
  ...options,
});
const hook = (events: string, annotations = {}) => ({ annotations: { 'helm.sh/hook': events, ...annotations } });

const failureIn = (ns: NodeNamespace, series = 'migrate') =>
  eventually(
    async () => (await ns.jobRuns()).find(({ spec }) => spec.series === series)?.spec.failure ?? false,
    PATIENCE,
  );

export function testSeeing(bed: NodeTestbed) {
  /** `jobgate status`, for someone who has the built-in role view and nothing else. */
  async function viewerOf(ns: NodeNamespace) {
    const metadata = { name: 'viewer' };
    await ns.create({ kind: 'ServiceAccount', metadata });
    await ns.create({
      kind: 'RoleBinding',
      metadata,
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
      subjects: [{ kind: 'ServiceAccount', name: 'viewer', namespace: ns.name }],
    });
    const kubeconfig = await bed.cluster.serviceAccountKubeconfig(ns.name, 'viewer');
    const status = (...args: string[]) => bed.cli(['status', '-n', ns.name, ...args], { kubeconfig });
    async function inTerminal(...args: string[]) {
      const command = [process.execPath, builtMain(), 'status', '-n', ns.name, ...args].map((word) => `'${word}'`);
      const flags = ['--quiet', '--return', '--command', command.join(' '), '/dev/null'];
      const { code, stdout } = await bed.workspace.run('script', flags, { env: { KUBECONFIG: kubeconfig } });
      const screen = stdout.replaceAll('\r\n', '\n');
      expect(screen.split('\n').filter((line) => line.length > 100 || /\p{Cc}/u.test(line))).toEqual([]);
      return { code, screen };
    }
    return { status, inTerminal, items: async () => JSON.parse(succeeded(await status('-o', 'json'))).items };
  }

  test('status gives the SQL error of a failed migration, also of a hook that Helm has deleted', async () => {
    const ns = await bed.namespace();
    const { status, inTerminal } = await viewerOf(ns);
    const upgrade = (version: string) =>
      ns.helm4([
        'upgrade',
        '--install',
        'shop',
        join(REPOSITORY, 'examples/ordered'),
        `--set-string=version=${version}`,
        '--set=replicas=1',
      ]);
    succeeded(await upgrade('1.0'));
    await eventually(async () => conditionOf(await ns.get('Job', 'migrate'), 'Complete') !== undefined, PATIENCE);
    const settled = await inTerminal('shop', '--wait');
    expect(settled).toMatchObject({
      code: 0,
      screen: expect.stringMatching(/job\/migrate +1\.0 +Complete[^]*deployment\/app +1\.0 +Started/),
    });

    succeeded(await upgrade('3.0'));
    const { code, screen } = await inTerminal('shop', '--wait');
    expect(code).toBe(4);
    expect(screen).toMatch(/^helm\/shop, revision 2, in namespace \S+: Failed/);
    expect(screen).toMatch(/job\/migrate +3\.0 +Failed[^]*deployment\/app +3\.0 +Blocked/);
    expect(screen).toContain('| ERROR:  column "sku" of relation "products" contains null values');
    expect(screen).toContain(`jobgate rerun migrate -n ${ns.name}`);
    expect(await status('--watch', '--wait')).toMatchObject({ code: 4, stdout: expect.stringContaining('Blocked') });
    expect(succeeded(await bed.cli(['status', '-A']))).toContain(`in namespace ${ns.name}: Failed`);
    expect(await status('shpo')).toMatchObject({ code: 1, stderr: expect.stringContaining('release shpo has no Job') });

    const report = job({
      name: 'report',
      image: POSTGRES_IMAGE,
      container: { command: ['psql', '--command', 'TABLE orders'], envFrom: [{ secretRef: { name: 'db' } }] },
      ...hook('pre-install', { 'helm.sh/hook-delete-policy': 'hook-failed' }),
    });
    expect((await ns.helm3(['install', 'reports', bed.chart({ templates: { 'job.yaml': report } })])).code).toBe(1);
    await ns.gone('report');
    const gone = await inTerminal('reports', '--wait');
    expect(gone).toMatchObject({
      code: 4,
      screen: expect.stringContaining('| ERROR:  relation "orders" does not exist'),
    });
  });

  test('a Job that restarts its container keeps the exit code and the output, which holds no Secret', async () => {
    const ns = await bed.namespace();
    const { inTerminal, items } = await viewerOf(ns);
    const lines = ['Zq8vK2mW9xTf4LpR', 'Yh3nB7cJ5sGd1VeA'];
    const stringData = { password: 'Xk4!wQ9z', key: lines.join('\n'), token: 'Nu6'.repeat(900) + 'Fo0' };
    await ns.create({ kind: 'Secret', metadata: { name: 'db' }, stringData });
    // The kubelet keeps the last 2 kB, and so cuts the token.
    const text = String.raw`echo "$token"; echo "login $password"; cat /db/key; printf '\n\033[2J\rno\bpe\n' >&2; sleep 1; exit 3`;
    await ns.createJob(
      script(text, {
        spec: { backoffLimit: 1 },
        pod: { restartPolicy: 'OnFailure', volumes: [{ name: 'db', secret: { secretName: 'db' } }] },
        container: { envFrom: [{ secretRef: { name: 'db' } }], volumeMounts: [{ name: 'db', mountPath: '/db' }] },
      }),
    );
    const failure = await failureIn(ns);
    expect(failure).toMatchObject({ container: 'main', exitCode: 3 });
    expect(failure.message).toContain('***\nlogin ***\n***');
    await eventually(async () => expect(await ns.list('Pod')).toEqual([]), PATIENCE);
    expect((await inTerminal()).screen).toContain('| \\u000dno\\u0008pe');
    expect(await items()).toMatchObject([{ release: null, state: 'Failed', steps: [{ failure }] }]);

    const stored = JSON.stringify([await ns.jobRuns(), await ns.events()]) + (await bed.jobgate.output());
    for (const value of [stringData.password, ...lines, 'Nu6Nu6', 'Nu6Fo0']) expect(stored).not.toContain(value);
  });

  test('no output is kept of a container whose Secret has changed since it started', async () => {
    const ns = await bed.namespace();
    await ns.create({ kind: 'Secret', metadata: { name: 'db' }, stringData: { password: 'Xk4!wQ9z' } });
    const text = 'echo "$password"; until [ -e /tmp/end ]; do sleep 1; done; exit 1';
    const pod = { volumes: [{ name: 'tmp', emptyDir: {} }] };
    const container = { envFrom: [{ secretRef: { name: 'db' } }], volumeMounts: [{ name: 'tmp', mountPath: '/tmp' }] };
    await ns.createJob(script(text, { pod, container }));
    await eventually(async () => (await ns.get('Job', 'migrate')).status.ready === 1, PATIENCE);
    await ns.patch('Secret', 'db', { stringData: { password: 'rotated' } });
    await ns.kubectl(['exec', 'job/migrate', '--', 'sh', '-c', ': > /tmp/end']);
    expect(await failureIn(ns)).toEqual({ container: 'main', exitCode: 1, reason: 'Error' });
  });

  test('a Job whose pod cannot start is stuck, says why, and is replaced by an apply', async () => {
    const ns = await bed.namespace();
    const { status, inTerminal } = await viewerOf(ns);
    const hard = { 'requests.ephemeral-storage': '1Mi' };
    await ns.create({ kind: 'ResourceQuota', metadata: { name: 'disk' }, spec: { hard } });
    await eventually(async () => expect((await ns.get('ResourceQuota', 'disk')).status.hard).toEqual(hard));
    const stuck = {
      image: [{ image: ABSENT_IMAGE }, `its image cannot be pulled: .*${ABSENT_IMAGE}`],
      secret: [{ container: { envFrom: [{ secretRef: { name: 'absent' } }] } }, 'secret "absent" not found'],
      volume: [
        {
          pod: { volumes: [{ name: 'db', secret: { secretName: 'absent' } }] },
          container: { volumeMounts: [{ name: 'db', mountPath: '/db' }] },
        },
        'a volume cannot be mounted: .*secret "absent" not found',
      ],
      node: [{ pod: { nodeSelector: { pool: 'absent' } } }, 'no node can take its pod: 0/1 nodes'],
      quota: [{ container: { resources: { requests: { 'ephemeral-storage': '2Mi' } } } }, 'exceeded quota: disk'],
    } satisfies Record<string, [JobOptions, string]>;
    const names = Object.keys(stuck);
    const apply = async (optionsOf: (name: string) => JobOptions) => {
      const jobs = names.map((name) => job(script(`echo ${name}`, { name, ...optionsOf(name) })));
      succeeded(await ns.kubectl(['apply', '--filename=-'], { stdin: toYaml(...jobs) }));
    };
    await apply((name) => stuck[name][0]);

    const told = async (name: string) => (await ns.events(name)).filter(({ reason }) => reason === 'Stuck');
    for (const name of names) await eventually(async () => expect(await told(name)).toHaveLength(1), PATIENCE);
    const doctor = await bed.cli(['doctor', '-n', ns.name]);
    for (const [name, [, why]] of Object.entries(stuck)) {
      expect(await told(name)).toMatchObject([{ type: 'Warning', message: expect.stringMatching(why) }]);
      expect(doctor.stdout).toMatch(new RegExp(`failed +jobs +Job ${ns.name}/${name} has been stuck .*${why}`));
    }
    expect(succeeded(await bed.cli(['explain', 'job/secret', '-n', ns.name]))).toMatch(
      /Stuck: .*secret "absent" not found/,
    );
    const { code, screen } = await inTerminal('--wait');
    expect([code, screen.match(/job\/\w+ +\S+ +Stuck/g)?.length]).toEqual([4, names.length]);
    expect(await stuckGauge()).toBeGreaterThanOrEqual(names.length);

    await apply(() => ({}));
    expect((await status('--wait')).code).toBe(0);
    for (const name of names) await ns.complete(name);
    await eventually(async () => expect(await stuckGauge()).toBe(0), PATIENCE);
  });

  async function stuckGauge() {
    const gaugeOf = async ({ metadata }) => {
      const ask = `fetch('http://127.0.0.1:9090/metrics').then((answer) => answer.text()).then(console.log)`;
      const text = succeeded(
        await bed.kubectl(['exec', '-n', JOBGATE_NAMESPACE, metadata.name, '--', 'node', '--eval', ask]),
      );
      return Number(/^jobgate_stuck_jobs (\d+)$/m.exec(text)![1]);
    };
    return Math.max(...(await Promise.all((await bed.jobgate.pods()).map(gaugeOf))));
  }

  test('start-timeout ends a hook that cannot start, and neither it nor an apply stops a Job at work', async () => {
    const ns = await bed.namespace();
    const policy = { apiVersion: 'jobgate.dev/v1', kind: 'JobPolicy', metadata: { name: 'all' } };
    await ns.create({ ...policy, spec: { selector: {}, settings: { startTimeout: '20s' } } });
    const apply = (text: string) =>
      ns.kubectl(['apply', '--filename=-'], { stdin: toYaml(job(script(text, { name: 'work' }))) });
    succeeded(await apply('sleep 600'));
    await eventually(async () => (await ns.get('Job', 'work')).status.ready === 1, PATIENCE);
    expect((await apply('true')).stderr).toContain('it has not finished');

    const chart = bed.chart({ templates: { 'job.yaml': job({ image: ABSENT_IMAGE, ...hook('pre-install') }) } });
    const { stderr } = await ns.helm3(['install', 'shop', chart, '--timeout=3m'], { timeoutMs: 200_000 });
    expect(stderr).toContain('StartTimeout');
    expect(await failureIn(ns)).toEqual({
      reason: 'StartTimeout',
      message: expect.stringMatching(/^failed: after 20s, its image cannot be pulled/),
    });
    expect(await ns.podsEver('work')).toMatchObject([{ status: { phase: 'Running' } }]);
    await ns.deleteJob('work');
  });

  test('nothing stops a container that runs while its pod is still said to be waiting', async () => {
    const ns = await bed.namespace();
    // The kubelet reports nothing until this hook ends.
    const lifecycle = { postStart: { exec: { command: ['sh', '-c', 'sleep 600'] } } };
    const options = { container: { lifecycle, envFrom: [{ secretRef: { name: 'db' } }] } };
    const apply = (text: string) =>
      ns.kubectl(['apply', '--filename=-'], { stdin: toYaml(job(script(text, options))) });
    const reasonOfWait = async () => (await ns.list('Pod'))[0].status.containerStatuses[0].state.waiting.reason;
    succeeded(await apply('sleep 600'));
    await eventually(async () => expect(await reasonOfWait()).toBe('CreateContainerConfigError'), PATIENCE);
    await ns.create({ kind: 'Secret', metadata: { name: 'db' } });
    await eventually(async () => (await ns.events()).some(({ reason }) => reason === 'Started'), PATIENCE);

    expect((await apply('true')).stderr).toContain('it has not finished');
    await ns.patch('Job', 'migrate', { metadata: { annotations: { 'jobgate.dev/start-timeout': '1s' } } });
    await sleep(15_000);
    expect(await reasonOfWait()).toBe('CreateContainerConfigError');
    expect((await ns.get('Job', 'migrate')).status.conditions).toBeUndefined();
  });

  test('an apply replaces a Job that is still held', async () => {
    const ns = await bed.namespace();
    const apply = async (options: JobOptions) =>
      succeeded(await ns.kubectl(['apply', '--filename=-'], { stdin: toYaml(job(options)) }));
    await apply(script('echo old', { annotations: { 'jobgate.dev/wait-for': 'secret/absent' } }));
    await apply(script('echo new'));
    await ns.complete('migrate');
    expect(await ns.podsEver()).toMatchObject([{ spec: { containers: [{ command: ['sh', '-c', 'echo new'] }] } }]);
  });

  test('only the pods of a Job that jobgate records are changed, and never the Job', async () => {
    const ns = await bed.namespace();
    const jobs = [
      await ns.runJob(script('true')),
      await ns.runJob(script('true', { name: 'ignored', labels: { 'jobgate.dev/ignore': 'true' } })),
      await ns.runJob(script('true', { name: 'cron', annotations: { 'cronjob.kubernetes.io/instantiate': 'manual' } })),
    ];
    const policyOf = ({ spec }) => spec.containers[0].terminationMessagePolicy;
    expect(jobs.map(({ spec }) => policyOf(spec.template))).toEqual(['File', 'File', 'File']);
    expect((await ns.podsEver()).map(policyOf)).toEqual(['FallbackToLogsOnError', 'File', 'File']);
  });

  test('a Job stays past its TTL while Helm waits for it', async () => {
    const ns = await bed.namespace();
    const spec = { ttlSecondsAfterFinished: 3 };
    const templates = {
      'failing.yaml': job(script('exit 1', { spec })),
      'quick.yaml': job(script('true', { name: 'quick', spec })),
    };
    const flags = ['--wait', '--wait-for-jobs', '--timeout=50s'];
    const { code, stderr } = await ns.helm3(['install', 'shop', bed.chart({ templates }), ...flags]);
    expect([code, stderr]).toEqual([1, expect.not.stringContaining('not found')]);
    expect(await failureIn(ns)).toMatchObject({ exitCode: 1 });
    await Promise.all([ns.gone('migrate'), ns.gone('quick')]);
  });

  test('status shows a hook that has outlived its release, and the command that stops it', async () => {
    const ns = await bed.namespace();
    const { status, inTerminal } = await viewerOf(ns);
    const templates = { 'service.yaml': SERVICE, 'job.yaml': job(script('sleep 600', hook('post-install'))) };
    expect((await ns.helm3(['install', 'shop', bed.chart({ templates }), '--timeout=10s'])).code).toBe(1);
    await eventually(async () => (await ns.get('Job', 'migrate')).status.ready === 1, PATIENCE);
    expect(await status('shop', '--wait', '--timeout=1s')).toMatchObject({
      code: 5,
      stdout: expect.not.stringContaining('kubectl delete'),
    });
    succeeded(await ns.helm3(['uninstall', 'shop']));

    const { screen } = await inTerminal();
    expect(screen).toMatch(/^helm\/shop[^]*job\/migrate +\S+ +Running[^]*If the release was uninstalled, stop it/);
    succeeded(await bed.kubectl(/kubectl (delete .*)/.exec(screen)![1]!.split(' ')));
    await eventually(async () => expect(await ns.list('Pod')).toEqual([]), PATIENCE);
  });
}
