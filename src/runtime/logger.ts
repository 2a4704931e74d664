import { pino, destination, type Logger as PinoLogger } from 'pino';

export type Logger = Pick<PinoLogger, 'debug' | 'info' | 'warn' | 'error'>;

/** Lines are written together at the end of each turn of the event loop, since a write costs more than a verdict. */
export function createLogger(level: string): Logger {
  const stdout = destination({ dest: 1, sync: true });
  let pending = '';
  function flush(): void {
    if (pending !== '') stdout.write(pending);
    pending = '';
  }
  function write(line: string): void {
    if (pending === '') setImmediate(flush);
    pending += line;
  }
  process.on('exit', flush);
  return pino({ level, base: undefined, formatters: { level: (label) => ({ level: label }) } }, { write });
}
