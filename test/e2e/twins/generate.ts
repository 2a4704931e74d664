/** Seeded sequences of steps, on Jobs whose manifests change a little each time that they are sent. */
import { createHash } from 'node:crypto';
import { job, type Json } from '../testbed/index.js';
import * as steps from './steps.js';

const STEPS = 16;
const NAMES = ['one', 'one', 'one', 'two'];
const indexed = { completionMode: 'Indexed', completions: 2 };
const failJob = { rules: [{ action: 'FailJob', onExitCodes: { operator: 'In', values: [42] } }] };

/** Options for `job()`. A Job has one choice of each trait, and mostly starts with the first. */
export const TRAITS: Record<string, Json[]> = {
  image: ['app:1.0', 'app:2.0', 'app:3.0', 'app:latest'].map((image) => ({ image: `example.test/${image}` })),
  ttl: [0, 1, 3600, undefined].map((ttlSecondsAfterFinished) => ({ spec: { ttlSecondsAfterFinished } })),
  size: [
    {},
    { completions: 2 },
    { parallelism: 2 },
    { parallelism: 0, completions: 1 },
    { ...indexed, parallelism: 2 },
    { ...indexed, successPolicy: { rules: [{ succeededCount: 1 }] } },
    { ...indexed, backoffLimit: undefined, backoffLimitPerIndex: 1, maxFailedIndexes: 1 },
  ].map((spec) => ({ spec })),
  failure: [
    {},
    { backoffLimit: undefined },
    { podFailurePolicy: failJob },
    { podReplacementPolicy: 'Failed' },
    { activeDeadlineSeconds: 3600 },
  ].map((spec) => ({ spec })),
  control: [
    {},
    { spec: { suspend: true } },
    { spec: { managedBy: 'kubernetes.io/job-controller' } },
    { spec: { managedBy: 'example.test/queue' } },
    { spec: { manualSelector: true, selector: { matchLabels: { pick: 'NAME' } } }, podLabels: { pick: 'NAME' } },
  ],
  labels: [
    {},
    { podLabels: { app: 'shop' } },
    { labels: { team: 'a' } },
    { labels: { team: 'b' }, podLabels: { app: 'cart' } },
  ],
  annotations: [{}, { annotations: { note: 'a' } }, { annotations: { 'jobgate.dev/on-duplicate': 'skip' } }],
  pod: [
    {},
    { pod: { serviceAccountName: 'runner' } },
    { pod: { nodeSelector: { disk: 'ssd' } } },
    { pod: { tolerations: [{ key: 'spot', operator: 'Exists' }] } },
    { container: { env: [{ name: 'MODE', value: 'fast' }] } },
    { container: { resources: { limits: { cpu: '0.5' } } } },
  ],
};

function manifestOf(name: string, choices: Record<string, Json>) {
  // Each name has its own work. Of two like Jobs that run at once, timing decides which one waits.
  const options: Json = { name, container: { args: [name] } };
  for (const [key, value] of Object.values(choices).flatMap((choice) => Object.entries<Json>(choice))) {
    options[key] = typeof value === 'object' ? { ...options[key], ...value } : value;
  }
  return JSON.parse(JSON.stringify(job(options)).replaceAll('"NAME"', JSON.stringify(name)));
}

export function sequenceOf(seed: number): steps.Step[] {
  let draws = 0;
  const below = (limit: number) => createHash('sha256').update(`${seed}/${draws++}`).digest().readUInt32BE() % limit;
  const pick = <T>(choices: T[]) => choices[below(choices.length)]!;
  const firstChoices = () =>
    Object.fromEntries(
      Object.entries(TRAITS).map(([trait, all]) => [trait, trait !== 'ttl' && below(3) ? all[0] : pick(all)]),
    );

  const choicesByName = new Map<string, Record<string, Json>>();
  function nextManifest(name: string) {
    const choices = choicesByName.get(name) ?? firstChoices();
    choicesByName.set(name, choices);
    for (let changes = below(3); changes > 0; changes--) {
      const trait = pick(['image', 'image', ...Object.keys(TRAITS)]);
      choices[trait] = pick(TRAITS[trait]!);
    }
    return manifestOf(name, choices);
  }

  // Under a quota, --force races with the quota controller, which frees the deleted Job's place.
  const hasQuota = below(4) === 0;
  const senders = [
    steps.create,
    steps.apply,
    (manifest: Json) => steps.applyAs('deployer', manifest),
    (manifest: Json) => steps.applyAs('deployer', manifest, true),
    ...(hasQuota ? [] : [steps.applyForce]),
  ];
  const usualSender = pick(senders);
  const send = (name: string) => (below(4) ? usualSender : pick([...senders, steps.put]))(nextManifest(name));
  const finish = (name: string) => steps.finish(below(5) ? 'succeed' : 'fail', name);
  const others: ((name: string) => steps.Step)[] = [
    (name) => steps.put(nextManifest(name)),
    (name) => steps.edit(name, pick(['a', 'b'])),
    (name) => steps.patch(name, { metadata: { labels: { team: pick(['c', null]) } } }),
    (name) => steps.patch(name, { spec: { suspend: pick([true, false]) } }),
    (name) => steps.patch(name, { spec: { parallelism: below(3) } }),
    (name) => steps.patch(name, { spec: pick([1, 3].map((size) => ({ completions: size, parallelism: size }))) }),
    // Never null: no webhook can see a patch remove a field that is not there. The manual says so.
    (name) => steps.patch(name, { spec: { ttlSecondsAfterFinished: pick([0, 3600]) } }),
    (name) => steps.remove(name, pick(['Background', 'Foreground'])),
  ];

  const sequence: steps.Step[] = [];
  while (sequence.length < STEPS) {
    const name = pick(NAMES);
    if (hasQuota && below(2)) sequence.push(steps.quota(1 + below(2)));
    sequence.push(send(name));
    if (below(3) === 0) sequence.push(pick(others)(name));
    if (below(6)) sequence.push(finish(name));
    if (below(6) === 0) sequence.push(steps.remove(name));
    if (below(4) === 0) sequence.push(pick(others)(name));
  }
  return sequence;
}
