import { pino, destination, type Logger as PinoLogger } from 'pino';

export type Logger = Pick<PinoLogger, 'debug' | 'info' | 'warn' | 'error'>;

export function createLogger(level: string): Logger {
  return pino({ level, base: undefined, formatters: { level: (label) => ({ level: label }) } }, destination(1));
}
