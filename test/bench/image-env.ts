import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { parse } from 'yaml';
import { CHART } from '../e2e/testbed/jobgate.js';
import { builtMain } from '../e2e/testbed/tools.js';

const rendering = ['template', 'jobgate', CHART, '--kube-version=1.30.0', '--show-only=templates/deployment.yaml'];
const [{ env }] = parse(execFileSync('helm4', rendering, { encoding: 'utf8' })).spec.template.spec.containers;

/** jobgate is measured with the environment that its image and the chart's default values give it. */
export const IMAGE_ENV = { NODE_ENV: 'production', ...Object.fromEntries(env.map(({ name, value }) => [name, value])) };

/** Options for a replica that runs as the image does in a pod. */
export const asPod = (env = {}) => ({
  main: join(import.meta.dirname, 'as-pod.js'),
  env: { ...IMAGE_ENV, BENCH_MAIN: builtMain(), ...env },
});
