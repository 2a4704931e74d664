/** An item of `ignore-fields` or `ignore-inputs` that matches nothing is most often misspelt, and then the Job reruns. */
import { inputSourcesOf } from '../../rules/job/inputs.js';
import { PREFIX } from '../../rules/job/names.js';
import { quote, show } from '../../rules/job/text.js';
import { whyLeftAlone } from '../../rules/plan/plan.js';
import { describePolicies, isClusterPolicyId } from '../../rules/plan/policy.js';
import { formatSetting, SYNTAX } from '../../rules/plan/setting-values.js';
import { coversInput, ignoresField, type IgnoredField, type IgnoredInput } from '../../rules/version/ignored.js';
import { dataOf } from '../shared/input.js';
import { fieldsOf } from './noise.js';
import type { AdvisedJob } from './subject.js';

function matchesField({ plan: { sent } }: AdvisedJob, item: IgnoredField): boolean {
  // Two of the Job's own labels count towards its version too.
  const maps = [...fieldsOf(sent), ['label', sent.metadata.labels ?? {}] as const];
  return maps.some(([kind, map]) => Object.keys(map).some((name) => ignoresField([item], kind, name)));
}

/** Where the Job consumes every key of an object that is not at hand, any key may be one of them. */
function matchesInput({ plan: { sent }, objects }: AdvisedJob, item: IgnoredInput): boolean {
  const whole = { ...item, name: item.name.split('/')[0]! };
  const sources = inputSourcesOf(sent.spec.template.spec ?? {}).filter((source) => coversInput(whole, source));
  return (
    item.kind === 'ServiceAccount' ||
    sources.some((source) => {
      const object = objects.findLast(({ kind, metadata }) => kind === source.kind && metadata.name === source.name);
      const keys = source.keys === 'all' ? Object.keys(dataOf(object ?? { metadata: {} })) : source.keys;
      return keys.length === 0 || keys.some((key) => coversInput(item, source, key));
    })
  );
}

/** A policy's item need match only one of its Jobs. A ClusterJobPolicy's may be meant for another namespace. */
export function unusedItemsIn(subjects: AdvisedJob[]): string[] {
  const used = new Map<string, boolean>();
  for (const subject of subjects.filter(({ plan }) => !whyLeftAlone(plan))) {
    const { sent, settings, sources } = subject.plan;
    const items = [
      ...settings['ignore-fields'].map((item) => ['ignore-fields', item, matchesField(subject, item)] as const),
      ...settings['ignore-inputs'].map((item) => ['ignore-inputs', item, matchesInput(subject, item)] as const),
    ];
    for (const [key, item, matches] of items) {
      const source = sources[key];
      if (source?.from === 'policy' && isClusterPolicyId(source.policy)) continue;
      const place =
        source?.from === 'policy'
          ? `${SYNTAX[key].field} of ${describePolicies([source.policy])}`
          : `${PREFIX}${key} of Job ${show(sent.metadata.name || (sent.metadata.generateName ?? ''))}`;
      const finding = `${place}: ${quote(formatSetting([item]))} matches nothing. Correct it, or use * for a part that varies.`;
      used.set(finding, matches || (used.get(finding) ?? false));
    }
  }
  return [...used].flatMap(([finding, isUsed]) => (isUsed ? [] : finding));
}
