import { customResource } from './condition.js';
import { crd } from './crd.js';
import { daemonSetRolledOut } from './daemon-set.js';
import { configMap, secret } from './data.js';
import { deploymentRolledOut } from './deployment.js';
import { isName, isType, type PrerequisiteKind } from './kind.js';
import { service } from './service.js';
import { statefulSetRolledOut } from './stateful-set.js';
import { claim } from './volume-claim.js';

/** By their word in `wait-for`. */
export const PREREQUISITES: Record<string, PrerequisiteKind> = {
  crd,
  job: { accepts: (text) => isName(text.replace(/@[!-~]+$/, '')), check: (awaited, reads) => reads.completed(awaited) },
  deployment: deploymentRolledOut,
  statefulset: statefulSetRolledOut,
  daemonset: daemonSetRolledOut,
  service,
  secret,
  configmap: configMap,
  pvc: claim,
};

export function prerequisiteKind(word: string): PrerequisiteKind | undefined {
  if (Object.hasOwn(PREREQUISITES, word)) return PREREQUISITES[word];
  return isType(word) ? customResource : undefined;
}
