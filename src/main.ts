#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import { write } from './commands/shared/output.js';
import { run } from './commands/program.js';

// A report keeps little of the pages that it reads, but on a large machine V8 lets hundreds of MiB of them pile up.
if (process.argv.includes('report')) setFlagsFromString('--optimize-for-size');

const exitCode = await run(process.argv.slice(2), process);
// A server that failed half-way through its start still holds sockets, so the process is ended, once its output is out.
await Promise.all([write(process.stdout, ''), write(process.stderr, '')]);
process.exit(exitCode);
