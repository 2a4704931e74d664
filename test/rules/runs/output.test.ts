import { expect, test } from 'vitest';
import { keptOutput } from '../../../src/rules/runs/output.js';

const PASSWORD = 'Xk4/wQ9z"Lp7';

test.each([
  ['a value', `login ${PASSWORD} refused`, [PASSWORD], 'login *** refused'],
  ['a value that ends in a newline', 'key=hunter2;', ['hunter2\n'], 'key=***;'],
  ['each line of a value', 'a: first\nb: other', ['first\nother'], 'a: ***\nb: ***'],
  ['a part of a value', `LINE 1: ...${PASSWORD.slice(3)}'`, [PASSWORD], "LINE 1: ...***'"],
  ['a value in a URL', `db://u:${encodeURIComponent(PASSWORD)}@db`, [PASSWORD], 'db://u:***@db'],
  ['a value in JSON', JSON.stringify({ p: PASSWORD }), [PASSWORD], '{"p":"***"}'],
  ['a value in base64', `Basic ${btoa(PASSWORD)}`, [PASSWORD], 'Basic ***'],
  ['a value with colours in it', 'key=hun\u001b[01;31m\u001b[Kter\u001b[m2', ['hunter2'], 'key=***'],
  ['the password of a connection string', 'bad s3cr3t', ['mysql://shop:s3cr3t@db/shop'], 'bad ***'],
  ['values that overlap', '(abcdef)', ['abcd', 'cdef'], '(***)'],
  ['a very short value, as a word only', 'db: no dbs', ['db', ''], '***: no dbs'],
])('masks %s', (_what, text, values, kept) => {
  expect(keptOutput(text, values)).toBe(kept);
});

test.each(['u', 'us', 'usr'])('masks a password in base64 after the user name %s', (user) => {
  const kept = keptOutput(btoa(`${user}:${PASSWORD}`), [PASSWORD]);
  expect(kept).toMatch(/^.{0,8}\*\*\*.{0,4}$/);
});

test('masks what is left of a value wherever the kubelet has cut it', () => {
  const filler = ` ${'-'.repeat(1500)} `;
  for (let at = 1; at < PASSWORD.length; at++)
    expect(keptOutput(PASSWORD.slice(at) + filler + PASSWORD.slice(0, at), [PASSWORD])).toBe(`***${filler}***`);
});

test('keeps the last 20 lines, and at most 2 kB of whole characters', () => {
  const lines = Array.from({ length: 80 }, (_, index) => `line ${index}`);
  expect(keptOutput(`${lines.join('\n')}\n`, [])).toBe(lines.slice(60).join('\n'));
  expect(keptOutput('語'.repeat(1300), [])).toBe('語'.repeat(666));
});
