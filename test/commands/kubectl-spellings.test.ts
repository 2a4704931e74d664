import { expect, test } from 'vitest';
import { inCommanderOrder } from '../../src/commands/kubectl-spellings.js';

test.for([
  ['-n shop runs', 'runs -n shop'],
  ['--context=prod -A runs -o=json', 'runs --context=prod -A -o json'],
  ['-nshop forget migrate --dry-run=client', 'forget -nshop migrate --dry-run'],
  ['explain job migrate -n=shop', 'explain job/migrate -n shop'],
  ['explain -n shop Jobs.v1.batch migrate', 'explain -n shop job/migrate'],
  ['explain po app-0', 'explain pod/app-0'],
  ['rerun job migrate', 'rerun job/migrate'],
  ['explain job -n shop', 'explain job -n shop'],
  ['forget migrate --dry-run=none', 'forget migrate --dry-run=none'],
  ['forget -- -n=odd', 'forget -- -n=odd'],
  ['--help', '--help'],
  ['-n shop', '-n shop'],
])('%s is read as %s', ([typed, read]) => {
  expect(inCommanderOrder(typed.split(' ')).join(' ')).toBe(read);
});
