import { createHash } from 'node:crypto';

const LINE = 'Text with "quotes", \\, 日本語 and 🙂\n';

/** So many make over 512 KiB, which travels as a blob. */
export const LARGE_LINES = 15_000;

export const filler = (lines) => LINE.repeat(lines);

export const digestOf = (text) => createHash('sha256').update(text).digest('base64url').slice(0, 12);

/** Says yes at first, and then at most once in that time. So what is costly comes in every run, and stays rare. */
export function onceEvery(ms) {
  let dueAt = 0;
  return () => {
    if (performance.now() < dueAt) return false;
    dueAt = performance.now() + ms;
    return true;
  };
}
