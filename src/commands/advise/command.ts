import { Option, type Command } from 'commander';
import { SENDERS, type Sender } from '../../rules/deployers/deployers.js';
import type { JobPolicy } from '../../rules/plan/policy.js';
import { UserError } from '../../runtime/errors.js';
import {
  clusterCommand,
  namespaceOption,
  ownNamespaceOption,
  withCluster,
  type ClusterOptions,
} from '../shared/connect.js';
import { readInputs } from '../shared/input.js';
import { outputOption, printData, printLines, type Io } from '../shared/output.js';
import { describeUnmatched, UNMATCHED_REMEDY } from '../shared/unmatched.js';
import { adviceOn } from './advice.js';
import { surveyNamespace } from './live.js';
import { policiesOf } from './policies.js';
import { reportOf } from './report.js';
import { surveyStream } from './stream.js';
import type { Survey } from './subject.js';
import { unusedItemsIn } from './unused.js';

interface AdviseOptions extends ClusterOptions {
  sender?: Sender;
  policies?: boolean;
  strict?: boolean;
}

async function survey(files: string[], options: AdviseOptions, io: Io): Promise<Survey> {
  if (files.length > 0) return surveyStream(await readInputs(files, io, options.namespace), options);
  if (options.sender) throw new UserError('--sender is for files. Pass one, or - for standard input', 2);
  if (!options.namespace) throw new UserError('pass manifest files, - for standard input, or -n with a namespace', 2);
  return withCluster(options, io, (cluster) => surveyNamespace(cluster, options.jobgateNamespace));
}

async function printPolicies(io: Io, items: JobPolicy[], { output }: AdviseOptions): Promise<void> {
  if (output === 'json') return printData(io, output, { apiVersion: 'v1', kind: 'List', items });
  if (items.length === 0) await printLines(io.stderr, ['No Job needs a JobPolicy.']);
  for (const policy of items) {
    await printLines(io.stdout, ['---']);
    await printData(io, 'yaml', policy);
  }
}

async function advise(files: string[], options: AdviseOptions, io: Io): Promise<void> {
  const { subjects, unmatched, detectRepairs, mistakes: found = [], notes: remarks } = await survey(files, options, io);
  const mistakes = [...found, ...unusedItemsIn(subjects)];
  const notes = [...mistakes, ...remarks];
  const items = subjects.map((subject) => adviceOn(subject, detectRepairs));
  const warnings = unmatched.map((policy) => `${describeUnmatched(policy)}. ${UNMATCHED_REMEDY}.`);

  if (options.policies) {
    await printPolicies(io, policiesOf(items.map((item, index) => [subjects[index]!.plan.sent, item])), options);
    await printLines(io.stderr, [...warnings, ...notes]);
  } else if (options.output) {
    const unmatchedPolicies = unmatched.map(({ kind, metadata: { name, namespace } }) => ({
      kind,
      name,
      namespace: namespace || undefined,
    }));
    await printData(io, options.output, { items, unmatchedPolicies, notes });
  } else await printLines(io.stdout, reportOf(items, [...warnings, ...notes]));

  const wanting = items.some((item) => item.errors.length + item.mistakes.length + item.recommendations.length > 0);
  if (options.strict && (wanting || unmatched.length + mistakes.length > 0)) io.exitCode = 1;
}

const EXAMPLES = `
Examples:
  helm template shop ./chart | jobgate advise - --sender helm
  kustomize build overlays/prod | jobgate advise - --sender argo-cd
  jobgate advise -n shop
  jobgate advise rendered.yaml --sender helm --policies > policies.yaml
  jobgate advise rendered.yaml policies.yaml --sender helm --strict

Files need no cluster, and a namespace does not need jobgate yet. It changes nothing, and prints no
value of a Secret or of the environment.`;

export function register(program: Command, io: Io): void {
  clusterCommand(program, 'advise')
    .summary('say what jobgate will do with each Job, and what to set')
    .description(
      'For each Job in manifests or in a namespace, show its kind, what jobgate will do, why, and what to set.',
    )
    .argument('[file...]', 'rendered manifests, or - for standard input')
    .addOption(namespaceOption('the namespace to look at or, with files, the one that they are for'))
    .addOption(
      new Option('--sender <sender>', 'who will create the Jobs (default: as the files show)').choices(SENDERS),
    )
    .option('--policies', 'print the recommended settings as JobPolicies')
    .option('--strict', 'exit with 1 for a recommended, bad or unknown setting, or a policy that matches no Job')
    .addOption(ownNamespaceOption())
    .addOption(outputOption())
    .addHelpText('after', EXAMPLES)
    .action((files: string[], options: AdviseOptions) => advise(files, options, io));
}
