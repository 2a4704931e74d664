import { InvalidArgumentError } from 'commander';
import { SYNTAX } from '../../rules/plan/setting-values.js';

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
  ['s', 1],
] as const;

/** The largest unit, and the next while it still matters: 45s, 3m20s, 14h, 2d5h. */
export function formatDuration(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const index = UNITS.findIndex(([, size]) => seconds >= size);
  const [major, minor] = [UNITS[index], UNITS[index + 1]];
  if (!major) return '0s';
  const count = Math.floor(seconds / major[1]);
  const rest = minor && count < 10 ? Math.floor((seconds % major[1]) / minor[1]) : 0;
  return `${count}${major[0]}${minor && rest > 0 ? `${rest}${minor[0]}` : ''}`;
}

export function parseTimeout(text: string): number {
  const timeout = SYNTAX['wait-timeout'].parse(text);
  if (!timeout) throw new InvalidArgumentError(`Use ${SYNTAX['wait-timeout'].expected}.`);
  return timeout.ms;
}
