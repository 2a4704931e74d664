import { describe, expect, test } from 'vitest';
import { planJob } from '../../../src/rules/plan/plan.js';
import { formatSetting, SYNTAX } from '../../../src/rules/plan/setting-values.js';
import { say } from '../../../src/rules/verdict/say.js';

const job = (annotations = {}, metadata = {}, template = {}) => ({
  metadata: { name: 'migrate', annotations, ...metadata },
  spec: { template: { spec: { containers: [{ name: 'main', image: 'app:1' }] }, ...template } },
});
const policy = (name, settings, selector = {}) => ({ metadata: { name }, spec: { selector, settings } });
const plan = (sent, ...policies) => planJob(sent, { policies });
const annotated = (key, text) => plan(job({ [`jobgate.dev/${key}`]: text }));

describe('values', () => {
  test.for([
    ['run', ' never ', 'never'],
    ['on-duplicate', 'skip', 'skip'],
    ['version', '1.4.2, hotfix', '1.4.2, hotfix'],
    ['series', 'DB / migrate', 'DB / migrate'],
    [
      'ignore-fields',
      'label/a.io/b,env/ID',
      [
        { kind: 'label', name: 'a.io/b' },
        { kind: 'env', name: 'ID' },
      ],
    ],
    ['bound-to', 'pvc/data', [{ kind: 'PersistentVolumeClaim', name: 'data' }]],
    [
      'wait-for',
      'crd/a.b.c\njob/init, job/init,',
      [
        { kind: 'crd', name: 'a.b.c' },
        { kind: 'job', name: 'init' },
      ],
    ],
    ['wait-for', '', []],
    ['wait-timeout', '1h2m3s', { text: '1h2m3s', ms: 3_723_000 }],
    ['ttl', 'guard', 'guard'],
    ['argo-hook', 'PreSync', 'PreSync'],
    ['replace', 'false', false],
  ])('%s: %j', ([key, text, value]) => {
    const { settings, sources, errors, warnings } = annotated(key, text);
    expect([settings[key], sources, errors, warnings]).toEqual([value, { [key]: { from: 'annotation' } }, [], []]);
    expect(SYNTAX[key].parse(formatSetting(value))).toEqual(value);
  });

  const duration = 'a duration above zero in h, m and s, such as "90s", "5m" or "1h30m"';
  const prerequisites =
    'up to 32 of KIND/NAME, where KIND is crd, job, deployment, statefulset, daemonset, service, secret, configmap, pvc or PLURAL.GROUP, such as "statefulset/db, job/migrate@1.4.2, secret/db/password"';

  test.for([
    ['run', 'twice', 'one of once, on-change, on-deploy, once-ever, always, never'],
    ['on-duplicate', '', 'one of reject, skip'],
    ['version', ' ', 'a text that is not empty and that the template has filled in, such as "1.4.2"'],
    ['series', '', 'a text of 1 to 253 characters that the template has filled in, such as "db-migrate"'],
    [
      'ignore-fields',
      'rollme',
      'up to 32 of label/KEY, annotation/KEY and env/NAME, such as "annotation/rollme, env/BUILD_ID"',
    ],
    [
      'bound-to',
      'constructor/a',
      'up to 32 of KIND/NAME, where KIND is pvc, configmap, secret, service, statefulset or deployment, such as "pvc/data-db-0"',
    ],
    ['wait-for', 'crd/widgets', prerequisites],
    ['wait-for', 'job/a job/b', prerequisites],
    ['wait-for', 'job/../b', prerequisites],
    ['wait-timeout', '300', duration],
    ['wait-timeout', '0s', duration],
    ['wait-timeout', '1.5h', duration],
    ['ttl', '60', 'one of remove, guard, keep'],
    ['argo-hook', 'presync', 'one of PreSync, Sync, PostSync, none'],
    ['replace', 'yes', 'one of true, false'],
  ])('%s: %j is refused', ([key, text, expected]) => {
    const { errors, settings } = annotated(key, text);
    expect(errors).toEqual([`jobgate.dev/${key}: "${text}" is not valid. Use ${expected}`]);
    expect(settings).toEqual(plan(job()).settings);
  });

  test('a bad value is shown short and without control characters', () => {
    expect(annotated('replace', `\u001b\n${'a'.repeat(500)}`).errors).toEqual([
      `jobgate.dev/replace: "\\u001b\\n${'a'.repeat(77)}…" is not valid. Use one of true, false`,
    ]);
  });

  test('a bad value in a policy names the policy and its field', () => {
    expect(plan(job(), policy('slow', { waitTimeout: '1d' })).errors).toEqual([
      `waitTimeout of JobPolicy slow: "1d" is not valid. Use ${duration}`,
    ]);
  });

  test('a Job may not name itself, but a policy may name one of its Jobs', () => {
    expect(annotated('wait-for', 'job/migrate').errors).toEqual([
      'jobgate.dev/wait-for: "job/migrate" is this Job. Name another, such as "job/db-init"',
    ]);
    const { settings, errors } = plan(job(), policy('all', { waitFor: ['job/migrate', 'job/init'] }));
    expect([settings['wait-for'], errors]).toEqual([[{ kind: 'job', name: 'init' }], []]);
  });
});

test.for([
  [
    'unknown annotation jobgate.dev/waitFor. Did you mean jobgate.dev/wait-for?',
    job({ 'jobgate.dev/waitFor': 'job/a' }),
  ],
  ['jobgate.dev/ignore has no effect as an annotation. Make it a label', job({ 'jobgate.dev/ignore': 'true' })],
  [
    'jobgate.dev/run has no effect as a label. Make it an annotation',
    job({}, { labels: { 'jobgate.dev/run': 'always' } }),
  ],
  [
    'unknown label jobgate.dev/skip. The only label for a Job is jobgate.dev/ignore',
    job({}, { labels: { 'jobgate.dev/skip': 'true' } }),
  ],
  [
    'jobgate.dev/run has no effect on the pod template. Put it on the Job',
    job({}, {}, { metadata: { annotations: { 'jobgate.dev/run': 'always' } } }),
  ],
])('warns: %s', ([warning, sent]) => {
  expect(plan(sent)).toMatchObject({ warnings: [warning], errors: [], settings: plan(job()).settings });
});

describe('precedence', () => {
  test('each setting comes from the annotation, else the strongest policy that has it, else the default', () => {
    const resolved = plan(
      job({ 'jobgate.dev/run': 'on-change' }),
      policy('default', { run: 'always', ttl: 'keep', replace: false, waitFor: ['job/a'] }),
      policy('unused', { ttl: 'remove' }),
      policy('named', { run: 'never', ttl: 'guard', waitFor: [] }, { names: ['migrate'] }),
      policy('other', { series: 'seed' }, { names: ['seed'] }),
    );
    expect(resolved.settings).toMatchObject({
      run: 'on-change',
      ttl: 'guard',
      replace: false,
      'wait-for': [],
      series: 'migrate',
    });
    expect(say({ outcome: 'run', cause: 'NewVersion', differences: [] }, resolved)).toBe(
      'ran: new version (JobPolicy named, default)',
    );
  });

  test.for([
    { 'helm.sh/hook': 'test' },
    { 'helm.sh/hook': 'test-success' },
    { 'helm.sh/hook': 'pre-delete' },
    { 'helm.sh/hook': 'post-upgrade, post-rollback' },
    { 'argocd.argoproj.io/hook': 'PostDelete' },
  ])('no policy makes the hook %j skippable, but its own annotation does', (hook) => {
    for (const run of ['once', 'on-change', 'never']) {
      expect(plan(job(hook), policy('all', { run, version: '1', onDuplicate: 'skip' })).settings.run).toBe('always');
    }
    expect(plan(job({ ...hook, 'jobgate.dev/run': 'once' })).settings.run).toBe('once');
  });

  test.for([{ 'helm.sh/hook': 'post-install' }, { 'argocd.argoproj.io/hook': 'PreSync' }])(
    'a policy can make the hook %j skippable',
    (hook) => {
      expect(plan(job(hook)).settings.run).toBe('always');
      expect(plan(job(hook), policy('all', { run: 'once' })).settings.run).toBe('once');
    },
  );

  test('no setting applies to the Job of a CronJob', () => {
    const ownerReferences = [{ kind: 'CronJob', name: 'nightly', uid: '1', controller: true }];
    const resolved = plan(job({ 'jobgate.dev/run': 'twice' }, { ownerReferences }), policy('all', { run: 'once' }));
    expect([resolved.settings.run, resolved.sources, resolved.errors, resolved.warnings]).toEqual([
      'always',
      {},
      [],
      ['its settings have no effect on a Job that another controller runs'],
    ]);
  });
});
