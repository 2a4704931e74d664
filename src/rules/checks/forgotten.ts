import { check, objection } from './check.js';

export const FORGOTTEN = objection('Forgotten', 'changed', 'its finished Job was deleted');

/** Deleting a deployer's finished ordinary Job is how people ask for another run. */
export const notForgotten = check(
  ['jobs'],
  ({ run, plan, jobs }) => {
    const { name, uid } = run.spec.forgetWith!;
    // In a series that spans names, the deployer removes each Job when it creates the next. That asks for nothing.
    const wasSucceeded = plan.sources.series && (name !== plan.sent.metadata.name || run.spec.superseded);
    return jobs.has(uid) || wasSucceeded ? [] : FORGOTTEN;
  },
  ({ run }) => run.spec.forgetWith !== undefined,
);
