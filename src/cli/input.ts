import { buffer } from 'node:stream/consumers';
import { InvalidArgumentError } from 'commander';
import { DAY, parseDuration, SECOND } from '../core/text/duration.js';
import { messageOf, PostriderError } from '../core/errors.js';
import { decodeText } from '../platform/fs/decode-text.js';
import { remark } from './output.js';

export function duration(text: string): number {
  try {
    return parseDuration(text);
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

/** How long a token or an invitation works. */
export function lifetime(text: string): number {
  const ms = duration(text);
  if (ms >= SECOND && ms <= 3650 * DAY) return ms;
  throw new InvalidArgumentError('It must be from 1s to 3650d.');
}

export function wholeNumber(least: number, most = 2 ** 32 - 1): (text: string) => number {
  return (text) => {
    const value = /^\d+$/.test(text) ? Number(text) : NaN;
    if (value >= least && value <= most) return value;
    const range = most === 2 ** 32 - 1 ? `${least} or more` : `from ${least} to ${most}`;
    throw new InvalidArgumentError(`It must be a whole number, ${range}.`);
  };
}

export const port = wholeNumber(0, 65_535);
export const priority = wholeNumber(0, 99);

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function notEmpty(text: string): string {
  // An unset shell variable must not silently mean "no key" or "no data".
  if (text.trim() === '') throw new InvalidArgumentError('It is empty.');
  return text;
}

/** The text itself, or stdin if it is left out or `-`. */
export async function textOrStdin(text: string | undefined): Promise<string> {
  if (text !== undefined && text !== '-') return text;
  if (process.stdin.isTTY) remark('Reading from the terminal; end with Ctrl-D.');
  const bytes = await buffer(process.stdin);
  if (bytes.length > 2 ** 28) throw new PostriderError('invalid', 'The input is far too large for a message');
  return decodeText(bytes, 'The input');
}

export const optionalText = async (text: string | undefined): Promise<string | undefined> =>
  text === undefined ? undefined : textOrStdin(text);

export const taskId = wholeNumber(1);

/** Repeatable, and each value may list several with commas between them. */
export function taskIds(text: string, earlier: number[] = []): number[] {
  return [...earlier, ...text.split(',').map((id) => taskId(id.trim()))];
}
