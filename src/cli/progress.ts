import type { TransferOptions } from '../client/types.js';
import { MIB } from '../core/mail/limits.js';
import { printable } from '../core/text/text.js';

const REDRAW_MS = 100;
const CLEAR_LINE = '\r\x1b[K';

/** One line on stderr that follows a transfer, at a terminal only. */
export function progressLine(verb: string): TransferOptions['onProgress'] {
  if (!process.stderr.isTTY) return undefined;
  let drawnAt = -Infinity;
  return ({ name, bytes, totalBytes }) => {
    const isDone = bytes >= totalBytes;
    if (!isDone && performance.now() - drawnAt < REDRAW_MS) return;
    drawnAt = performance.now();
    const share = `${Math.floor((100 * bytes) / Math.max(totalBytes, 1))}% of ${(totalBytes / MIB).toFixed(1)} MiB`;
    process.stderr.write(`${CLEAR_LINE}${verb} ${printable(name)}: ${share}${isDone ? '\n' : ''}`);
  };
}
