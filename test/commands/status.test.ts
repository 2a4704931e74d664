import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { lastDeployOf } from '../../src/commands/status/report.js';
import { screenOf } from '../../src/commands/status/screen.js';

const at = (second: number) => `2026-01-01T00:00:${String(second).padStart(2, '0')}Z`;
const step = (name, state, second, more = {}) => ({
  name,
  series: name,
  state,
  createdAt: at(second),
  startedAt: at(second),
  finishedAt: at(second + 1),
  ...more,
});

test('the last deploy leaves out what an earlier one finished, but not what it left running', () => {
  const { state, steps } = lastDeployOf('shop', 'helm/shop', [
    step('job/migrate', 'Skipped', 20, { deploy: '2' }),
    step('job/migrate', 'Failed', 1),
    step('job/dropped', 'Failed', 3, { deploy: '1' }),
    step('job/hangs', 'Running', 5, { deploy: '1' }),
  ]);
  expect([state, ...steps.map(({ name }) => name)]).toEqual(['Progressing', 'job/hangs', 'job/migrate']);
});

test('long names and hostile output fit 100 columns, and the command can still be pasted', () => {
  const [name, namespace] = ['j'.repeat(63), 'n'.repeat(63)];
  const command = `echo kubectl describe pod ${name} -n ${namespace} ${'x'.repeat(150)}`;
  const message = `\u001b[31mred\u001b[0m\u009b2J\u202e\r\b\n${'語'.repeat(120)}`;
  const failed = step(`job/${name}`, 'Abandoned', 0, {
    version: `\n${'9'.repeat(128)}`,
    failure: { container: 'main', message },
    next: { remedy: 'Run', command },
  });
  const lines = screenOf([lastDeployOf(namespace, `helm/${name}`, [failed])], Date.parse(at(30)));
  expect(lines.filter((line) => line.replaceAll('語', '..').length > 100 || /[\p{Cc}\p{Cf}]/u.test(line))).toEqual([]);
  expect(lines).toContain('    | red\\u202e\\u000d\\u0008');
  const pasted = lines.slice(lines.indexOf('    Run:') + 1).join('\n');
  expect(`echo ${execFileSync('sh', ['-c', pasted], { encoding: 'utf8' })}`).toBe(`${command}\n`);
});
