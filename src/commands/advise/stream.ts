/** Surveys rendered manifests, with no cluster. They are taken to be one release. */
import type { Sender } from '../../rules/deployers/deployers.js';
import { type KubeObject } from '../../rules/job/job.js';
import { DEFAULT_CONFIG } from '../../runtime/config.js';
import { UserError } from '../../runtime/errors.js';
import { planOfInput, readObjects, type InputFile } from '../shared/input.js';
import { selectingNone } from '../shared/unmatched.js';
import { podWaitsOf } from './pod-waits.js';
import type { AdvisedJob, Survey } from './subject.js';

const isWorkload = ({ kind = '' }: KubeObject): boolean => ['Deployment', 'StatefulSet', 'DaemonSet'].includes(kind);

export async function surveyStream(
  inputs: InputFile[],
  options: { namespace?: string; sender?: Sender },
): Promise<Survey> {
  const objects = await readObjects(inputs);
  const subjects: AdvisedJob[] = [];
  for (const { name: source, jobs } of inputs) {
    for (const entry of jobs) {
      const plan = planOfInput(entry, options.sender);
      const namespace = entry.job.metadata.namespace || options.namespace;
      subjects.push({
        plan,
        namespace,
        source,
        objects,
        isSenderGuessed: !options.sender && plan.origin.kind === 'direct',
      });
    }
  }
  // A chart may well have no Job. No object at all is a renderer that failed.
  if (inputs.every(({ manifest }) => manifest.entries.length === 0)) {
    const names = inputs.map(({ name }) => name).join(', ');
    throw new UserError(`${names}: found no Kubernetes object. Check the command that rendered it.`);
  }
  const unmatched = selectingNone(
    inputs.flatMap(({ policies }) => policies),
    subjects.map(({ plan: { sent }, namespace }) => ({ ...sent, metadata: { ...sent.metadata, namespace } })),
  );
  const guessed = subjects.some(({ isSenderGuessed }) => isSenderGuessed);
  const notes = guessed
    ? ['A Job that shows no deployer is taken to come from kubectl or CI. If not, pass --sender.']
    : [];
  const assumptions = new Set(
    inputs.flatMap(({ jobs }) => jobs.flatMap((job) => job.assumptions.map((one) => `${one}.`))),
  );
  const { mistakes, doubts } = podWaitsOf(
    objects.filter(isWorkload),
    subjects.map(({ plan }) => plan),
  );
  return {
    subjects,
    unmatched,
    mistakes,
    detectRepairs: DEFAULT_CONFIG.detectRepairs,
    notes: [...notes, ...assumptions, ...doubts],
  };
}
