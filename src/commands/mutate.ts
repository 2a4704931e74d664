import { Option, type Command } from 'commander';
import { SENDERS } from '../rules/deployers/deployers.js';
import { renderEdits, type RenderOptions } from '../rules/edits/render.js';
import { describePolicies, isClusterPolicyId } from '../rules/plan/policy.js';
import { UserError } from '../runtime/errors.js';
import { inFile, jobError, jobWarning, nameOf, readInputs } from './shared/input.js';
import { printLines, write, type Io } from './shared/output.js';

type MutateOptions = Omit<RenderOptions, 'policies'>;

const EXAMPLES = `
Examples:
  jobgate mutate job.yaml
  helm template shop ./chart | jobgate mutate --sender argo-cd > rendered/shop.yaml
  kustomize build . | jobgate mutate | kubectl diff -f -

It also works as a Helm post-renderer and a Kustomize function: see docs/other-tools.md.`;

async function mutate(files: string[], options: MutateOptions, io: Io): Promise<void> {
  if (files.length === 0 && io.stdin.isTTY) {
    throw new UserError('there is nothing to read. Name a file, or pipe manifests into "jobgate mutate".', 2);
  }
  const inputs = await readInputs(files.length > 0 ? files : ['-'], io);
  const { editDocuments } = await import('../manifests/edit.js');
  const { writeManifests } = await import('../manifests/stream.js');
  const results = [];
  const warnings: string[] = [];
  for (const input of inputs) {
    const { name, manifest, jobs } = input;
    const edits = jobs.map(
      (entry) => [entry, renderEdits(entry.job, { ...options, policies: entry.policies })] as const,
    );
    for (const [entry, { errors, warnings: notes, policies }] of edits) {
      if (errors.length > 0) throw await jobError(input, entry, errors);
      warnings.push(...[...notes, ...entry.assumptions].map((note) => jobWarning(input, entry, note)));
      // A ClusterJobPolicy is usually someone else's, so its effect may come as a surprise.
      if (policies.some(isClusterPolicyId))
        warnings.push(`note: ${name}: Job ${nameOf(entry)} has settings from ${describePolicies(policies)}`);
    }
    results.push({ encoding: manifest.encoding, documents: inFile(name, () => editDocuments(manifest, edits)) });
  }
  await printLines(io.stderr, warnings);
  await write(io.stdout, writeManifests(results));
}

export function register(program: Command, io: Io): void {
  program
    .command('mutate')
    .summary('patch the Jobs in manifests at render time')
    .description(
      "Give each Job its pod template's labels and Argo CD hook annotations, and remove its TTL. " +
        'Prints the manifests, with everything else as it was. Needs no cluster.',
    )
    .argument('[file...]', 'YAML or JSON manifests, or - for standard input (the default)')
    .addOption(
      new Option('--sender <tool>', 'who will create the Jobs; by default as the Job shows, or else argo-cd').choices(
        SENDERS,
      ),
    )
    .option('--argo-cd-label-tracking', 'Argo CD tracks by app.kubernetes.io/instance, so do not copy that label')
    .addHelpText('after', EXAMPLES)
    .action((files: string[], options: MutateOptions) => mutate(files, options, io));
}
