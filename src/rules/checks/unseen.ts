/** The checks on what jobgate did not see. */
import { check, followsLatest, hasContext, objection } from './check.js';

/** A run without a context never justifies a skip. It justifies a rejection until an input is written. */
export const seenToStart = check(
  ['inputs', 'identities'],
  ({ run, plan, inputs, identities }) => {
    const isUnchanged = Math.max(inputs.writtenMs, identities.boundMs) <= Date.parse(run.spec.startedAt);
    const rejects = plan.settings['on-duplicate'] === 'reject';
    const hidden = inputs.inputs.find((input) => input.hidden && input.state === 'Unreadable')?.hidden;
    if (rejects && isUnchanged) return hidden ? objection('UnknownContext', 'unread', hidden) : [];
    return objection(
      'UnknownContext',
      'doubt',
      'jobgate did not see the last run start, so what it started with is not known',
    );
  },
  (match) => !hasContext(match),
);

/** Another version may have come and gone while jobgate could not see. Helm's revisions would show that. */
export const seenThroughout = check(
  ['lastGap', 'inputs', 'deploy'],
  ({ run: { spec }, lastGap = '', inputs: { keyId }, deploy }) => {
    if (deploy?.revision) return [];
    // While a new JobRun is on its way to the API server, another version can run and have its own JobRun deleted.
    if (spec.recordedLate)
      return objection(
        'Unseen',
        'doubt',
        'the last run was recorded only after it had finished, so another version may have run',
      );
    // The record of gaps is lost with jobgate's namespace, and so is its key.
    if (keyId && spec.context?.keyId && keyId !== spec.context.keyId)
      return objection(
        'Unseen',
        'doubt',
        'jobgate was installed anew since the last run, so another version may have run',
      );
    if (spec.startedAt > lastGap) return [];
    const detail = `jobgate could not see this namespace for a time around ${lastGap}, so another version may have run`;
    return objection('Unseen', 'doubt', detail);
  },
  followsLatest,
);
