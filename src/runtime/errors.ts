/** A fault that the user can mend. Its message names the cause and the remedy, and is printed without a stack. */
export class UserError extends Error {
  constructor(
    message: string,
    readonly exitCode = 1,
  ) {
    super(message);
  }
}

/** Of the commands that follow a Job or a deploy to its end. */
export const EXIT_CODES = { failed: 4, timedOut: 5 };

/** One of jobgate's own objects in the cluster cannot be used. */
export class DamagedObject extends UserError {
  constructor(
    readonly problem: string,
    readonly remedy: string,
  ) {
    super(`${problem}. ${remedy}`);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
