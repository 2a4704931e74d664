#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import { write } from './commands/output.js';
import { run } from './commands/program.js';

// Left alone, V8 lets the heap grow to four times what is live before it collects, which a pod's memory limit must cover.
if (process.argv[2] === 'serve') setFlagsFromString('--heap-growing-percent=30');

const exitCode = await run(process.argv.slice(2), process);
// A server that failed half-way through its start still holds sockets, so the process is ended, once its output is out.
await Promise.all([write(process.stdout, ''), write(process.stderr, '')]);
process.exit(exitCode);
