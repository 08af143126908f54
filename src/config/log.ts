import { pino } from 'pino';
import { z } from 'zod';
import { type Logger, loggerOn } from '../core/monitoring/logger.js';
import { printable } from '../core/text/text.js';
import { validate } from '../core/validate.js';
import { environment } from './environment.js';

const levelSchema = z.enum(['debug', 'info', 'warn', 'error', 'silent']).default('info');

/** A line of the log as people read it. */
export function readable(line: string): string {
  const { time, level, msg, ...fields } = JSON.parse(line) as { time: string; level: string; msg: string };
  const details = Object.entries(fields).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
  const clock = new Date(time).toTimeString().slice(0, 8);
  return `${printable([clock, level.padEnd(5), msg, ...details].join(' '))}\n`;
}

/** Logs to stderr: plain lines at a terminal, JSON elsewhere. */
export function createLog(wanted = environment('POSTRIDER_LOG')): Logger {
  const level = validate(levelSchema, wanted, 'POSTRIDER_LOG');
  // A closed pipe or a full disk under the log must not stop the mail.
  process.stderr.on('error', () => undefined);
  const log = pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write: (line) => void process.stderr.write(process.stderr.isTTY ? readable(line) : line) },
  );
  return loggerOn(log);
}
