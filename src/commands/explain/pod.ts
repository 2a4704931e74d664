/** Explains whether a pod waits, and for what. */
import { find } from '../../cluster/client/api.js';
import { PODS } from '../../cluster/client/resources.js';
import { WAIT_LABEL } from '../../rules/job/names.js';
import { show } from '../../rules/job/text.js';
import { isGated, podWaitsIn, workloadOf, type StoredPod } from '../../rules/pods/pod.js';
import { UserError } from '../../runtime/errors.js';
import { chainRows, createChains, type Link } from '../shared/chain.js';
import type { Cluster } from '../shared/connect.js';
import { describeMode, findMode, findOwnNamespace, type ModeSeen } from '../shared/installation.js';
import { printTable, type Io } from '../shared/output.js';

/** Scripts read these names. */
export interface PodExplanation {
  pod: string;
  namespace: string;
  mode: ModeSeen;
  workload: string;
  gated: boolean;
  waitsFor: Link[];
  notes: string[];
}

export async function explainPod({ api, namespace }: Cluster, name: string, flag?: string): Promise<PodExplanation> {
  const pod = await find<StoredPod>(api, { resource: PODS, namespace, name });
  if (!pod) throw new UserError(`namespace ${namespace} has no pod ${show(name)}. Check -n`);
  const ownNamespace = await findOwnNamespace(api, flag);
  const mode = await findMode(api, namespace, ownNamespace);
  const gated = isGated(pod);
  const waitsFor = gated ? await (await createChains(api, namespace, ownNamespace)).ofPod(pod) : [];
  const notes = [
    podWaitsIn(pod).problem,
    pod.metadata.labels?.[WAIT_LABEL] !== 'true' && `it does not have the label ${WAIT_LABEL}=true`,
    mode !== 'enforce' && describeMode(mode, namespace),
    gated && waitsFor.length === 0 && 'nothing is missing. If the gate stays on, run jobgate doctor',
  ].filter((note) => typeof note === 'string');
  return { pod: name, namespace, mode, workload: workloadOf(pod), gated, waitsFor, notes };
}

export function printPod(io: Io, { pod, namespace, workload, gated, waitsFor, notes }: PodExplanation): Promise<void> {
  return printTable(io, [
    ['Pod:', `${namespace}/${pod}`],
    ['Workload:', workload],
    ['State:', gated ? 'gated: it is not scheduled until jobgate lets it go' : 'not gated by jobgate'],
    ...chainRows(waitsFor),
    ...notes.map((note) => ['Note:', note]),
  ]);
}
