import { execFile } from 'node:child_process';
import { randomBytes, X509Certificate } from 'node:crypto';
import { createRequire } from 'node:module';
import { isIP } from 'node:net';
import type { generate } from 'selfsigned';
import type { KeyPair } from './source.js';

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;
/** How far the clocks of the replicas and the API servers may differ. */
export const CLOCK_SKEW_MS = HOUR_MS;
export const CA_NAME = 'jobgate CA';

const ISSUE_TIMEOUT_MS = 60_000;

type Options = NonNullable<Parameters<typeof generate>[1]>;

export interface Validity {
  nowMs: number;
  lifetimeMs: number;
}

/**
 * Loading selfsigned adds 15 MiB of resident memory for good, and a worker thread that has ended still leaves 10.
 * So it runs in a process of its own. Keys travel through pipes, never as arguments.
 */
const ISSUER_SCRIPT = `
  require('node:stream/consumers').json(process.stdin).then(async ({ library, commonName, options }) => {
    const dates = { notBeforeDate: new Date(options.notBeforeDate), notAfterDate: new Date(options.notAfterDate) };
    const made = await require(library).generate([{ name: 'commonName', value: commonName }], { ...options, ...dates });
    process.stdout.write(JSON.stringify({ cert: made.cert, key: made.private }));
  }).catch((error) => {
    process.stderr.write(error.message);
    process.exitCode = 1;
  });
`;

async function issue(commonName: string, { nowMs, lifetimeMs }: Validity, particulars: Options): Promise<KeyPair> {
  const library = createRequire(import.meta.url).resolve('selfsigned');
  const options: Options = {
    keyType: 'ec',
    algorithm: 'sha256',
    notBeforeDate: new Date(nowMs - CLOCK_SKEW_MS),
    notAfterDate: new Date(nowMs + lifetimeMs),
    ...particulars,
  };
  const output = await new Promise<string>((resolve, reject) => {
    const child = execFile(
      process.execPath,
      ['--eval', ISSUER_SCRIPT],
      // An inspector or a profiler that was meant for the server must not start here too.
      { timeout: ISSUE_TIMEOUT_MS, env: { ...process.env, NODE_OPTIONS: '' } },
      (error, stdout, stderr) => {
        if (error) reject(new Error(`cannot issue a certificate: ${stderr || (error.signal ?? error.code)}`));
        else resolve(stdout);
      },
    );
    // A child that dies early breaks the pipe, and the callback reports why.
    child.stdin?.on('error', () => undefined).end(JSON.stringify({ library, commonName, options }));
  });
  const { cert, key } = JSON.parse(output) as KeyPair;
  return { cert: new X509Certificate(cert).toString(), key };
}

export function issueAuthority(validity: Validity): Promise<KeyPair> {
  // Verifiers look an issuer up by name, and two CAs share a bundle during a rotation.
  return issue(`${CA_NAME} ${randomBytes(6).toString('hex')}`, validity, {
    extensions: [
      { name: 'basicConstraints', cA: true, pathLenConstraint: 0, critical: true },
      { name: 'keyUsage', keyCertSign: true, critical: true },
    ],
  });
}

export function issueLeaf(ca: KeyPair, hosts: readonly string[], validity: Validity): Promise<KeyPair> {
  const altNames = hosts.map((host) => ({ type: isIP(host) ? (7 as const) : (2 as const), value: host }));
  return issue('jobgate', validity, {
    ca,
    extensions: [
      { name: 'basicConstraints', cA: false, critical: true },
      { name: 'keyUsage', digitalSignature: true, critical: true },
      { name: 'extKeyUsage', serverAuth: true },
      { name: 'subjectAltName', altNames },
    ],
  });
}
