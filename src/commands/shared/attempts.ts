import type { Attempt, Failure } from '../../rules/runs/attempts.js';

/** It holds the user's own text, so it is for `printLines` and `printTable` alone. */
export function describeFailure({ container, exitCode, reason, message }: Failure): string {
  const exit = container && `container ${container} exited with ${exitCode}${reason ? ` (${reason})` : ''}`;
  return [exit ?? reason, message?.trim().replace(/\s*\n\s*/g, ' | ')].filter(Boolean).join(': ');
}

function describeAttempt({ startedAt, finishedAt, outcome, reason, failure }: Attempt): string {
  const why = failure && describeFailure(failure);
  return `${startedAt}${finishedAt ? ` to ${finishedAt}` : ''}, ${reason}. ${outcome}${why ? `: ${why}` : ''}`;
}

/** Nothing for a single attempt that did not fail, of which the run itself says all. */
export function describeAttempts(attempts: readonly Attempt[] = []): string[] {
  return attempts.length > 1 || attempts[0]?.failure ? attempts.map(describeAttempt) : [];
}
