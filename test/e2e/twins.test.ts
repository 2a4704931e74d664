/** Apart from a short list of differences, an enforced namespace behaves like one without the label. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { job, REPOSITORY, useTestbed, type Json } from './testbed/index.js';
import { CHANGES } from './twins/defaults.js';
import { DIFFERENCES, type Difference } from './twins/differences.js';
import { sequenceOf, TRAITS } from './twins/generate.js';
import * as steps from './twins/steps.js';
import { createTwins } from './twins/twins.js';

const { JOBGATE_TWINS_SEED: seed, JOBGATE_TWINS_SEQUENCES: sequences } = process.env;
const SEEDS = Array.from({ length: Number(sequences ?? (seed ? 1 : 8)) }, (_, index) => Number(seed ?? 1) + index);
const TIMEOUT_MS = 300_000;

// On a loaded machine, a webhook that timed out would look like a difference.
const bed = useTestbed({ values: { webhook: { timeoutSeconds: 30 } } });

async function twinsWithRunner(title?: string) {
  const twins = await createTwins(bed, title);
  for (const ns of [twins.gated, twins.plain])
    await ns.create({ kind: 'ServiceAccount', metadata: { name: 'runner' } });
  return twins;
}

test('the manual lists the allowed differences, and no others', () => {
  const tables = readFileSync(join(REPOSITORY, 'docs/concepts.md'), 'utf8').match(/(^\|.*\n)+/gm) ?? [];
  const firstColumns = tables.map((table) => [...table.matchAll(/^\| `([^`]+)` +\|/gm)].map(([, name]) => name));
  const listed = firstColumns.find((names) => names.includes('duplicate')) ?? [];
  expect(listed.sort()).toEqual(Object.keys(DIFFERENCES).sort());
});

describe('the harness', () => {
  const only = (change: Json): steps.Step => ({
    ...steps.patch('migrate', change),
    send: async (ns) => {
      const { labels } = (await ns.get('Namespace', ns.name)).metadata;
      return labels['jobgate.dev/mode'] ? steps.patch('migrate', change).send!(ns) : steps.FINE;
    },
  });

  test.concurrent.for([
    ['a status code', { spec: { completionMode: 'Unknown' } }, /code is \d+ with jobgate, and 200 without/],
    ['a field', { spec: { backoffLimit: 3 } }, /spec.backoffLimit is 3 with jobgate, and 0 without/],
    ['a label', { metadata: { labels: { extra: 'yes' } } }, /labels.extra is "yes" with jobgate/],
    ['the pods started', { spec: { parallelism: 2 } }, /podsStarted is 1 with jobgate, and 0 without/],
  ] as const)('notices a difference in %s', async ([, change, message]) => {
    const twins = await createTwins(bed);
    await twins.play(steps.create(job({ spec: { completions: 2 } })));
    // A second step with unlike answers ends the wait for the twins to agree.
    const { send, ...step } = only(change);
    const refused = only({ spec: { backoffLimit: -1 } }).send!;
    await expect(twins.play({ ...step, send: (ns) => send!(ns).then(() => refused(ns)) })).rejects.toThrow(message);
  });
});

describe('each allowed difference occurs', () => {
  const succeed = steps.finish('succeed', 'migrate');
  const expiring = job({ spec: { ttlSecondsAfterFinished: 0 } });
  const suspended = job({
    labels: { team: 'a' },
    annotations: { 'jobgate.dev/series': 'nightly' },
    spec: { suspend: true },
  });
  const samples: Record<Difference, steps.Step[]> = {
    duplicate: [steps.create(job()), succeed, steps.remove('migrate'), steps.create(job())],
    kept: [steps.create(expiring), succeed],
    replaced: [steps.applyAs('ci', job()), succeed, steps.applyAs('ci', job({ image: 'example.test/app:2.0' }))],
    held: [steps.create(suspended)],
    'inherited-labels': [steps.create(job({ labels: { team: 'a' }, podLabels: { app: 'shop' } }))],
    'argo-annotations': [steps.create(job())],
    'ttl-removed': [steps.create(expiring)],
  };

  test.concurrent.for(Object.entries(samples))('%s', async ([name, sample]) => {
    const twins = await createTwins(bed);
    expect((await twins.play(...sample)).differences).toContain(name);
  });
});

describe('generated twins', () => {
  test.concurrent('vary every field of the Job spec', async () => {
    const { components } = await bed.api.request('GET', '/openapi/v3/apis/batch/v1');
    const fields = Object.keys(components.schemas['io.k8s.api.batch.v1.JobSpec'].properties);
    const varied = Object.values(TRAITS).flatMap((choices) => choices.flatMap(({ spec = {} }) => Object.keys(spec)));
    expect(fields.filter((field) => !varied.includes(field))).toEqual(['template']);
  });

  test.concurrent.for(SEEDS)('seed %i', { timeout: TIMEOUT_MS }, async (seed) => {
    const twins = await twinsWithRunner(`Replay with JOBGATE_TWINS_SEED=${seed}`);
    await twins.play(...sequenceOf(seed));
  });
});

describe('a Job that is replaced past its TTL is the Job that a fresh create makes', () => {
  const helm = (program: 'helm3' | 'helm4') => (manifests: Json[]) =>
    steps.helmUpgrade(program, bed.chart({ templates: { 'jobs.yaml': manifests } }), manifests);

  test.concurrent.for([
    ['client-side apply', (manifests: Json[]) => steps.apply(...manifests)],
    ['server-side apply', (manifests: Json[]) => steps.applyServerSide(...manifests)],
    ['Helm 3', helm('helm3')],
    ['Helm 4', helm('helm4')],
  ] as const)('under %s', { timeout: TIMEOUT_MS }, async ([, send]) => {
    const twins = await twinsWithRunner();
    const [first, second] = [0, 1].map((index) => send(CHANGES.map((change) => change[index])));
    expect(await twins.play(first!)).toMatchObject(steps.FINE);
    await twins.play(steps.finish('succeed', ...first!.names));
    expect(await twins.gated.list('Job')).toHaveLength(CHANGES.length);
    expect(await twins.plain.list('Job')).toEqual([]);

    expect(await twins.play(second!)).toMatchObject(steps.FINE);
    expect(await twins.gated.podCount()).toBe(2 * CHANGES.length);
  });
});
