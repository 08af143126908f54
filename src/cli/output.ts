// Results go to stdout and everything else to stderr. Nothing that an agent wrote can steer the terminal.
import type { Command } from 'commander';
import { adviceOn } from '../core/monitoring/advice.js';
import { hasCode, messageOf, PostriderError } from '../core/errors.js';
import { jsonWithData } from '../core/text/json-text.js';
import { printable } from '../core/text/text.js';
import { environment } from '../config/environment.js';

interface GlobalOptions {
  team?: string;
  from?: string;
  json?: boolean;
}

export const globalsOf = (command: Command): GlobalOptions => command.optsWithGlobals<GlobalOptions>();

// A failed write reaches its caller through `print`.
process.stdout.on('error', () => undefined);

export const print = (text: string): Promise<void> => printPart(`${text}\n`);

/** Resolves once the text has left this process. */
export function printPart(text: string): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(printable(text), (error) => {
      if (error) reject(error);
      else resolve();
    });
  });
}

export function printResult(command: Command, result: object, text: string): Promise<void> {
  if (globalsOf(command).json) return print(jsonWithData(result));
  return text === '' ? Promise.resolve() : print(text);
}

/** Ends quietly when the stream is cancelled, or when the reader of stdout has gone. */
export async function printEvents<T extends object>(
  command: Command,
  events: AsyncIterable<T>,
  textOf: (event: T) => string,
  count = Infinity,
): Promise<void> {
  try {
    for await (const event of events) {
      await printResult(command, event, textOf(event));
      if (--count === 0) return;
    }
  } catch (error) {
    if (!hasCode(error, 'cancelled', 'EPIPE')) throw error;
  }
}

/** For a server's ready line. It keeps serving even if nobody reads that. */
export function printReady(command: Command, result: object, text: string): void {
  printResult(command, result, text).catch(() => undefined);
}

export function remark(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

/** Adds general advice, unless the message names a command or a flag, or the error is a refusal with no reason. */
export function printError(error: unknown): void {
  const message = messageOf(error);
  remark(`postrider: ${message}`);
  const isPlainRefusal = error instanceof PostriderError && error.code === 'denied' && !error.reason;
  if (!isPlainRefusal && !/"postrider |(?<![\w-])--[a-z]/.test(message)) remark(`${adviceOn(error)}.`);
  if (environment('POSTRIDER_LOG') === 'debug' && error instanceof Error) remark(error.stack ?? '');
}

/** Pads each column but the last. */
export function table(rows: string[][]): string {
  const widthOf = (column: number): number =>
    rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0);
  const widths = rows[0]?.map((_, column) => widthOf(column)) ?? [];
  const padded = (row: string[]): string[] => row.map((cell, column) => cell.padEnd(widths[column] ?? 0));
  return rows.map((row) => padded(row).join('  ').trimEnd()).join('\n');
}

export function example(...lines: string[]): string {
  return `\nExample:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}

/** For those of a command's subcommands that are named: the arguments of each one's example. */
export function addExamples(parent: Command, examples: Record<string, string>): void {
  for (const command of parent.commands) {
    const args = examples[command.name()];
    if (args !== undefined)
      command.addHelpText('after', example(`postrider ${parent.name()} ${command.name()} ${args}`.trim()));
  }
}

export const oneLine = (text: string): string => text.replace(/\s+/g, ' ');
