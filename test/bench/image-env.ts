import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { builtMain, REPOSITORY } from '../e2e/testbed/tools.js';

const settings = readFileSync(join(REPOSITORY, 'Dockerfile'), 'utf8').matchAll(/^ENV (\w+)=(.*)$/gm);

/** jobgate is measured with the environment that its image gives it. */
export const IMAGE_ENV = Object.fromEntries([...settings].map(([, name, value]) => [name!, value!]));

/** Options for a replica that runs as the image does in a pod. */
export const asPod = (env = {}) => ({
  main: join(import.meta.dirname, 'as-pod.js'),
  env: { ...IMAGE_ENV, BENCH_MAIN: builtMain(), ...env },
});
