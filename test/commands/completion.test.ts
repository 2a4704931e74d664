import { expect, test } from 'vitest';
import { runProgram } from '../fixtures/run-program.js';

test.each([
  ['r', 'report rerun runs :4'],
  ['-n shop mark', 'mark-done :4'],
  ['rerun --no', '--no-wait :4'],
  ['runs -o ', 'json yaml :4'],
  ['runs --output =', 'json yaml :4'],
  ['runs --output = y', 'yaml :4'],
  ['mark-done ', ':0'],
  ['completion ', 'bash zsh :4'],
  ['rerun mig', ':4'],
])('"%s" completes to %s, without a cluster', async (typed, offered) => {
  const result = await runProgram(['__complete', '--', ...typed.split(' ')]);
  expect(result).toEqual({ code: 0, stdout: `${offered.replaceAll(' ', '\n')}\n`, stderr: '' });
});
