import { GROUND_NAMES } from '../rules/grounds/grounds.js';
import type { Mode } from '../rules/job/names.js';
import { storedOrigin } from '../rules/plan/kinds.js';
import type { Plan } from '../rules/plan/plan.js';
import { durationSecondsOf } from '../rules/runs/totals.js';
import { say } from '../rules/verdict/say.js';
import type { Verdict } from '../rules/verdict/verdict.js';
import type { Logger } from './logger.js';
import type { Metrics } from './metrics.js';

export interface Decision {
  /** The route, or `controller`. */
  stage: string;
  mode: Mode;
  namespace: string;
  plan: Plan;
  verdict: Verdict;
  /** The verdict as it was worded when it was given, where that is on record. */
  words?: string;
  dryRun?: boolean;
}

export type ReportDecision = (decision: Decision) => void;

/** Logs and metrics have fewer outcomes than the code. */
export function publicOutcome({ outcome }: Verdict): string {
  return outcome === 'wait' ? 'hold' : outcome === 'admit' ? 'run' : outcome;
}

/** One log line for each decision, and a count of those that are real verdicts. */
export function createDecisionReporter(log: Logger, metrics: Metrics): ReportDecision {
  // A series that Prometheus first sees at 1 shows no increase.
  for (const mode of ['enforce', 'audit']) {
    metrics.savedSeconds.inc({ mode }, 0);
    for (const ground of GROUND_NAMES) metrics.skips.inc({ mode, ground }, 0);
  }
  return ({ stage, mode, namespace, plan, verdict, words, dryRun }) => {
    const { series, hash, origin, sent } = plan;
    const job = sent.metadata.name ?? sent.metadata.generateName;
    const labels = { mode, verdict: publicOutcome(verdict), reason: verdict.cause };
    const subject = { namespace, job, series, hash, kind: origin.kind, row: storedOrigin(origin).row };
    log.info(
      { stage, ...subject, ...labels, dryRun: dryRun || undefined },
      words ?? say(verdict, plan, mode === 'audit' ? 'would' : 'did'),
    );
    // A hold is counted at admission, and not again each time that its reason changes.
    const repeated = verdict.outcome === 'wait' && stage === 'controller';
    if (!dryRun && verdict.outcome !== 'patch' && !repeated) metrics.verdicts.inc(labels);
    if (dryRun || verdict.cause !== 'Duplicate') return;
    metrics.savedSeconds.inc({ mode }, durationSecondsOf(verdict.run));
    if (verdict.outcome === 'skip' && verdict.ground) metrics.skips.inc({ mode, ground: verdict.ground.name });
  };
}
