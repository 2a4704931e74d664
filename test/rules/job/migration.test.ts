import { expect, test } from 'vitest';
import { movingImageOf } from '../../../src/rules/job/image.js';
import { migrationEvidence } from '../../../src/rules/job/migration.js';
import { aJob } from '../../fixtures/jobs.js';

const isMigration = (options, release = undefined) => migrationEvidence(aJob(options), release) !== undefined;

test.for([
  'migrate',
  'shop-db-migrations-7',
  'schema',
  'db-init',
  'init-db',
  'keystone-db-sync',
  'automigrate',
  'flyway',
  'migration-job',
  'flyway-migrate-postgres',
  'db-migrate-pre-upgrade-hook',
  'schema-1-6-0-x7kq2',
])('the name %s says migration', (name) => expect(isMigration({ name })).toBe(true));

test.for([
  'clear-cache',
  'sync-permissions',
  'restore-db',
  'init-replication',
  'post-release',
  'db-check',
  'wait-for-migrations',
  'pre-migration-backup',
  'schema-check',
  'migrate-and-seed',
  'schema-registry',
  'immigration',
  'migration-unlock',
  'migrate-maintenance-on',
  'post-migration-scale-up',
  'schema-cache-reload',
  'graphql-schema-publish',
  'db-sync-from-prod',
  'db-init-permissions',
  'flyway-repair',
  'migration-gate',
  'await-migrations',
  'delete-migration-job',
  'reload-schema',
  'drop-schema',
])('the name %s does not', (name) => expect(isMigration({ name })).toBe(false));

test('the name of a release or a chart says nothing about its Job', () => {
  const instance = (name) => ({ 'app.kubernetes.io/instance': name });
  expect(isMigration({ name: 'migrator-ping' }, 'migrator')).toBe(false);
  expect(isMigration({ name: 'migrator' }, 'migrator')).toBe(false);
  expect(isMigration({ name: 'migrator-ping', labels: instance('migrator') })).toBe(false);
  expect(
    isMigration({ name: 'a-migrator-ping', labels: { ...instance('a'), 'helm.sh/chart': 'migrator-1.2.3' } }),
  ).toBe(false);
  expect(isMigration({ name: 'backup-migrate', labels: instance('backup') })).toBe(true);
  expect(isMigration({ name: 'migrate', labels: instance('migrate') })).toBe(true);
});

test('what follows the series in a name is noise, unless it rules a migration out', () => {
  expect(migrationEvidence(aJob({ name: 'shop-migrate-qwert' }))).toBeUndefined();
  expect(migrationEvidence(aJob({ name: 'shop-migrate-qwert' }), undefined, 'migrate')).toBeDefined();
  expect(migrationEvidence(aJob({ name: 'shop-migrate-backup' }), undefined, 'migrate')).toBeUndefined();
});

const runs = (line) => isMigration({ name: 'job', container: { command: ['sh', '-c', line] } });

test.for([
  'python manage.py migrate --noinput',
  'set -e\ncd /app\nexec bundle exec rake db:migrate\n',
  'alembic -c alembic.ini upgrade head',
  'npx prisma migrate deploy',
  'npm run migrate',
  'php artisan migrate --force',
  'migrate -path /sql -database $(URL) up',
  'airflow db migrate',
  'kong migrations up',
])('%j runs one migration command', (line) => expect(runs(line)).toBe(true));

test.for([
  'python manage.py migrate && python manage.py clear_cache',
  'drush updatedb; drush cr',
  'rake db:migrate db:seed',
  'rake db:migrate assets:precompile',
  'rake db:migrate --trace assets:precompile',
  'php artisan migrate --seed',
  'python manage.py migrate --check',
  'migrate -path /sql down',
  'manage.py migrate | tee log',
  'manage.py migrate $(touch x)',
  'echo migrate',
  './run.sh',
  `manage.py migrate ${'-v '.repeat(2000)}`,
])('%j does not', (line) => expect(runs(line)).toBe(false));

test('each main container must run one, and without a command the image is the program', () => {
  const flyway = { name: 'a', image: 'flyway/flyway:10.1.0', args: ['-url=x', 'migrate'] };
  expect(isMigration({ name: 'job', pod: { containers: [flyway] } })).toBe(true);
  expect(isMigration({ name: 'job', pod: { containers: [flyway, { name: 'b', image: 'tools:1' }] } })).toBe(false);
});

test.for([
  ['shop', 'IfNotPresent', true],
  ['shop:latest', 'IfNotPresent', true],
  ['shop:main', 'IfNotPresent', false],
  ['shop:main', 'Always', true],
  ['shop:1.4', 'Always', true],
  ['shop:1.5.0-SNAPSHOT', 'Always', true],
  ['shop:1.5.0-dev', 'Always', true],
  ['shop:1.5.0-nightly', 'Always', true],
  ['shop:v1.5.0', 'Always', false],
  ['shop:1.5.0-debian-12-r3', 'Always', false],
  ['shop:main-9f86d08', 'Always', false],
  [`shop:latest@sha256:${'0'.repeat(64)}`, 'Always', false],
])('%s, pulled %s, can move: %s', ([image, imagePullPolicy, moves]) => {
  const container = { name: 'init', image, imagePullPolicy };
  expect(movingImageOf(aJob({ container }))).toBe(moves ? image : undefined);
  expect(movingImageOf(aJob({ pod: { initContainers: [container] } }))).toBe(moves ? image : undefined);
});

test('a tag that begins with latest can move in a main container, and by its pull policy in an init container', () => {
  const container = { name: 'a', image: 'shop:latest-slim', imagePullPolicy: 'IfNotPresent' };
  const asInit = (imagePullPolicy) => aJob({ pod: { initContainers: [{ ...container, imagePullPolicy }] } });
  expect(movingImageOf(aJob({ container }))).toBe('shop:latest-slim');
  expect(movingImageOf(asInit('Always'))).toBe('shop:latest-slim');
  expect(movingImageOf(asInit('IfNotPresent'))).toBeUndefined();
});

test.for([
  [{ reference: 'sql:latest' }, true],
  [{ reference: 'sql:main', pullPolicy: 'Always' }, true],
  [{ reference: 'sql:1.4.0', pullPolicy: 'Always' }, false],
])('the image volume %j can move: %s', ([image, moves]) => {
  const job = aJob({ pod: { volumes: [{ name: 'sql', image }] } });
  expect(movingImageOf(job)).toBe(moves ? image.reference : undefined);
});
