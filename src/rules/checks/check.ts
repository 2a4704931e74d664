import type { Facts, FactValues, Observation } from '../facts/observation.js';
import type { Plan } from '../plan/plan.js';
import type { JobRun } from '../runs/job-run.js';

/** A completed run, and the Job that it would stand for. */
export interface Match extends Pick<Observation, 'runs' | 'detectRepairs'> {
  run: JobRun;
  plan: Plan;
}

/** One reason why a completed run no longer counts. */
export interface Objection<Cause extends string = string> {
  /** A metric label. */
  cause: Cause;
  /** The evidence, as a phrase. */
  detail: string;
  /**
   * `settled`: a change that the next run puts an end to, so that it is safe to bring that run about.
   * `changed`: a change that may be seen anew after every run.
   * `doubt`: no change is known, and none is ruled out.
   * `unread`: the same, but a reader with more rights could tell.
   */
  certainty: 'settled' | 'changed' | 'doubt' | 'unread';
}

export type Check<Cause extends string> = (match: Match, facts: Facts) => Objection<Cause | 'UnknownContext'>[];

/** Gives `test` the values of the facts that it names. If one of them is not known, the check objects without running it. */
export function check<Needs extends keyof Facts, Cause extends string>(
  needs: Needs[],
  test: (match: Match & Pick<FactValues, Needs>) => Objection<Cause>[],
  applies: (match: Match) => boolean = () => true,
): Check<Cause> {
  return (match, facts) => {
    if (!applies(match)) return [];
    const values: Partial<Record<Needs, unknown>> = {};
    for (const name of needs) {
      const fact = facts[name];
      if (fact.is === 'known') values[name] = fact.value;
      else {
        const detail = fact.is === 'unreadable' ? fact.why : `jobgate did not read the ${name}`;
        return [{ cause: 'UnknownContext', detail, certainty: 'unread' }];
      }
    }
    return test({ ...match, ...(values as Pick<FactValues, Needs>) });
  };
}

export const objection = <Cause extends string>(
  cause: Cause,
  certainty: Objection['certainty'],
  detail: string,
): Objection<Cause>[] => [{ cause, detail, certainty }];

export const hasContext = ({ run }: Match): boolean => run.spec.context !== undefined;

/** Whether the Job in question is the very one that ran or was skipped. While it stood, no other had its name. */
export function isStillThere({ run: { spec }, plan }: Match): boolean {
  const { uid } = plan.sent.metadata;
  return uid !== undefined && (spec.job.uid === uid || spec.forgetWith?.uid === uid);
}

/** True if another version could have run since: the Job is `on-change` or `on-deploy`, and the original Job is gone. */
export const followsLatest = (match: Match): boolean =>
  ['on-change', 'on-deploy'].includes(match.plan.settings.run) && !isStillThere(match);
