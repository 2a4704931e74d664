/** The ways in which kubectl lets people write a type. The CRDs of the policies accept the same. */

/** By jobgate's word for each type: its API group, its kind in lower case, and its short name. */
const TYPES = {
  configmap: ['', 'configmap', 'cm'],
  crd: ['apiextensions.k8s.io', 'customresourcedefinition', 'crd', 'crds'],
  daemonset: ['apps', 'daemonset', 'ds'],
  deployment: ['apps', 'deployment', 'deploy'],
  job: ['batch', 'job'],
  pod: ['', 'pod', 'po'],
  pvc: ['', 'persistentvolumeclaim', 'pvc'],
  secret: ['', 'secret'],
  service: ['', 'service', 'svc'],
  serviceaccount: ['', 'serviceaccount', 'sa'],
  statefulset: ['apps', 'statefulset', 'sts'],
} as const;

const BY_NAME = new Map(
  Object.entries(TYPES).flatMap(([word, [group, kind, ...short]]) =>
    [kind, `${kind}s`, ...short].map((name) => [name, { word, group }] as const),
  ),
);

/**
 * `Job`, `jobs`, `job.batch` and `jobs.v1.batch` all give `job`. As for kubectl, the start of a group will do. A type
 * that is not built in comes back in lower case.
 */
export function typeWord(text: string): string {
  const type = text.toLowerCase();
  const [, name = '', group = ''] = /^([a-z]+)(?:\.(?:v1\.)?(.*))?$/.exec(type) ?? [];
  const known = BY_NAME.get(name);
  return known?.group.startsWith(group) ? known.word : type;
}

/** The name in `TYPE/NAME`, if the type is this one. */
export function nameIn(text: string, word: keyof typeof TYPES): string | undefined {
  const [, type = '', name] = /^([^/]+)\/([^/]+)$/.exec(text) ?? [];
  return typeWord(type) === word ? name : undefined;
}
