// The log of a home's hub and relay: one file of JSON Lines, and the one before it.
import { appendFileSync, readFileSync, renameSync, statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { attempt } from '../core/errors.js';
import { MIB } from '../core/mail/limits.js';
import { isObject } from '../core/text/json-text.js';
import { pause } from '../platform/async/abort.js';
import type { Part } from './service-home.js';

const FILE_BYTES = 10 * MIB;
const LOOK_EVERY_MS = 200;

const olderOf = (path: string): string => `${path}.1`;

/** `line` is a line of the part's own log, or any text. A full disk loses the line, and must not stop the mail. */
export function appendToLog(path: string, part: Part, line: string, level = 'warn'): void {
  const given = attempt((): unknown => JSON.parse(line));
  const entry = { time: new Date().toISOString(), level, ...(isObject(given) ? given : { msg: line }), part };
  attempt(() => {
    if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) > FILE_BYTES) renameSync(path, olderOf(path));
    appendFileSync(path, `${JSON.stringify(entry)}\n`, { mode: 0o600 });
  });
}

/** The last lines and, with `follow`, those that come until it is aborted. */
export async function* readLog(path: string, count: number, follow?: AbortSignal): AsyncGenerator<string> {
  let file = await open(path);
  let rest = Buffer.alloc(0);
  async function newLines(): Promise<string[]> {
    const bytes = Buffer.concat([rest, await file.readFile()]);
    const end = bytes.lastIndexOf('\n') + 1;
    rest = bytes.subarray(end);
    return bytes.toString('utf8', 0, end).split('\n').slice(0, -1);
  }
  try {
    const lines = await newLines();
    const older =
      lines.length < count ? attempt(() => readFileSync(olderOf(path), 'utf8').match(/[^\n]+/g)) : [];
    yield* [...(older ?? []), ...lines].slice(-count);
    while (follow && !follow.aborted) {
      await pause(LOOK_EVERY_MS, follow);
      const { ino } = await file.stat();
      // Asked first, so that the old file is read to its very end.
      const isReplaced = (statSync(path, { throwIfNoEntry: false })?.ino ?? ino) !== ino;
      yield* await newLines();
      if (!isReplaced) continue;
      await file.close();
      file = await open(path);
    }
  } finally {
    await file.close();
  }
}
