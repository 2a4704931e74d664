import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { stringify } from 'yaml';
import type { Json } from './client.js';

/** By path: text as it is, an object as YAML, or an array as several YAML documents. */
export type Files = Record<string, string | object>;

export interface JobOptions {
  name?: string;
  generateName?: string;
  image?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  podLabels?: Record<string, string>;
  /** Further fields of the Job's spec, the pod's spec and the container. */
  spec?: object;
  pod?: object;
  container?: object;
}

/** It has no retries, because the Job controller waits 10 s before the first. */
export function job(options: JobOptions = {}): Json {
  const { generateName, name = generateName ? undefined : 'migrate', image = 'example.test/app:1.0' } = options;
  const manifest = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name, generateName, labels: options.labels, annotations: options.annotations },
    spec: {
      backoffLimit: 0,
      template: {
        metadata: options.podLabels && { labels: options.podLabels },
        spec: { restartPolicy: 'Never', containers: [{ name: 'main', image, ...options.container }], ...options.pod },
      },
      ...options.spec,
    },
  };
  // Drops the undefined fields.
  return JSON.parse(JSON.stringify(manifest));
}

/** Long lines stay whole, so that a string may hold a Helm template. */
export const toYaml = (...objects: object[]) =>
  objects.map((object) => stringify(object, { lineWidth: 0, aliasDuplicateObjects: false })).join('---\n');

export interface ChartOptions {
  name?: string;
  version?: string;
  appVersion?: string;
  values?: object;
  /** By file name within templates/. */
  templates: Files;
}

export function chartFiles({ name = 'app', version = '1.0.0', appVersion, values = {}, templates }: ChartOptions) {
  const files: Files = { 'Chart.yaml': { apiVersion: 'v2', name, version, appVersion }, 'values.yaml': values };
  for (const [file, content] of Object.entries(templates)) files[`templates/${file}`] = content;
  return files;
}

export function writeFiles(directory: string, files: Files) {
  for (const [name, content] of Object.entries(files)) {
    const path = join(directory, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof content === 'string' ? content : toYaml(...[content].flat()));
  }
  return directory;
}
