import { find, list } from '../../cluster/client/api.js';
import { canOptIn, modeOf } from '../../cluster/client/namespaces.js';
import { NAMESPACES } from '../../cluster/client/resources.js';
import type { KubeObject } from '../../rules/job/job.js';
import { MODE_LABEL, PREFIX, type Mode } from '../../rules/job/names.js';
import { listOf, nearest, quote } from '../../rules/job/text.js';
import { intendedName } from '../../rules/plan/misspellings.js';
import { optInCommand } from '../shared/installation.js';
import { failed, warning, type Diagnostic, type Finding, type Subject } from './check.js';

const MODES: Mode[] = ['enforce', 'audit'];

export async function readNamespaces({ api, namespace: name }: Subject): Promise<KubeObject[]> {
  const target = { resource: NAMESPACES, metadataOnly: true };
  if (name === undefined) return list(api, target);
  const one = await find<KubeObject>(api, { ...target, name });
  return one ? [one] : [];
}

export function namesIn(mode: Mode, namespaces: KubeObject[], { ownNamespace }: Subject): string[] {
  return namespaces.filter((one) => modeOf(one, ownNamespace) === mode).map(({ metadata }) => metadata.name ?? '');
}

function mistakesIn(namespace: KubeObject, ownNamespace: string): Finding[] {
  const { name = '', labels = {}, annotations = {}, deletionTimestamp } = namespace.metadata;
  if (deletionTimestamp || modeOf(namespace, ownNamespace)) return [];
  const value = labels[MODE_LABEL];
  if (value !== undefined && !canOptIn(name, ownNamespace)) {
    return [warning(`namespace ${name} is labelled, but is always left alone`, 'Run those Jobs in another namespace')];
  }
  if (value !== undefined) {
    const message = `namespace ${name} has the mode ${quote(value)}, which is neither enforce nor audit`;
    return [failed(message, `${optInCommand(name, nearest(value, MODES) ?? 'audit')}, or remove the label`)];
  }
  const stray = Object.entries({ ...labels, ...annotations }).find(
    ([key]) => key.startsWith(PREFIX) || intendedName(key),
  );
  if (!stray) return [];
  const what = `${stray[0] in labels ? 'label' : 'annotation'} ${stray[0]}`;
  return [
    warning(`the ${what} of namespace ${name} has no effect`, optInCommand(name, nearest(stray[1], MODES) ?? 'audit')),
  ];
}

export const checkNamespaces: Diagnostic = async (subject) => {
  const namespaces = await readNamespaces(subject);
  const { namespace: only, ownNamespace } = subject;
  if (only && namespaces.length === 0) return [failed(`there is no namespace ${only}`, 'Check -n')];
  const mistakes = namespaces.flatMap((namespace) => mistakesIn(namespace, ownNamespace));
  const optedIn = MODES.flatMap((mode) => {
    const names = namesIn(mode, namespaces, subject);
    return names.length > 0 ? `${mode}: ${listOf(names, 5)}` : [];
  });
  if (optedIn.length > 0) return [{ status: 'ok', message: optedIn.join('; ') }, ...mistakes];
  const message = only ? `namespace ${only} has not opted in` : 'no namespace has opted in';
  return mistakes.length > 0 ? mistakes : [warning(message, optInCommand(only ?? 'NAMESPACE', 'audit'))];
};
