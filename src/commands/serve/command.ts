import { once } from 'node:events';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { DEFAULT_NAMESPACE } from '../../rules/job/names.js';
import type { Io } from '../shared/output.js';
import type { ServeOptions } from './server.js';

const EXAMPLES = `
Examples:
  jobgate serve
  jobgate serve --kubeconfig jobgate.kubeconfig --namespace jobgate-system

Outside a pod and without --kubeconfig it serves no cluster, and keeps its runs in memory.`;

function wholeNumber(most: number, least = 0): (text: string) => number {
  return (text) => {
    if (!/^\d+$/.test(text) || Number(text) < least || Number(text) > most)
      throw new InvalidArgumentError(`Use a whole number from ${least} to ${most}.`);
    return Number(text);
  };
}

export function register(program: Command, io: Io): void {
  program
    .command('serve')
    .description('run the admission webhook and its controller')
    .option('--kubeconfig <file>', 'serve this cluster from outside it')
    .option('--namespace <name>', `where the chart is installed (default: the pod's own, or ${DEFAULT_NAMESPACE})`)
    .option('--host <address>', 'the address to listen on. Empty means every address, IPv4 and IPv6', '127.0.0.1')
    .option('--port <port>', 'HTTPS port of the webhook', wholeNumber(65535), 8443)
    .option('--metrics-port <port>', 'HTTP port for /healthz, /readyz and /metrics', wholeNumber(65535), 9090)
    .option('--tls-cert-file <file>', 'serve this certificate, and reload it when it changes')
    .option('--tls-key-file <file>', 'the key of --tls-cert-file')
    .option('--cert-dir <directory>', 'where the certificate is kept without a cluster', 'certs')
    .addOption(
      new Option('--log-level <level>', 'the least to log').choices(['debug', 'info', 'warn', 'error']).default('info'),
    )
    .option('--shutdown-delay <seconds>', 'how long to go on serving after SIGTERM', wholeNumber(300), 0)
    .option(
      '--kube-api-qps <rate>',
      'requests a second to the API server, or 0 for no limit',
      wholeNumber(100_000),
      300,
    )
    .option('--kube-api-burst <count>', 'requests that may go at once, above that rate', wholeNumber(100_000, 1), 1000)
    .addHelpText('after', EXAMPLES)
    .action(async (options: ServeOptions) => {
      const stopRequested = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
      const { serve } = await import('./server.js');
      await serve(options, io.env, stopRequested);
    });
}
