// One JSON Lines file that every process appends to. So a line that stands before another was written before it.
import { appendFileSync, closeSync, fstatSync, openSync, readSync } from 'node:fs';

/** The machine's monotonic clock, which all processes share and no fault touches. */
export const nowMs = () => Number(process.hrtime.bigint() / 1_000_000n);

export function recorderTo(path) {
  const descriptor = openSync(path, 'a');
  return (type, facts) =>
    appendFileSync(descriptor, `${JSON.stringify({ type, ...facts, atMs: nowMs() })}\n`);
}

/** Returns a function that gives every event so far. */
export function readerOf(path) {
  const events = [];
  let offset = 0;
  return () => {
    const descriptor = openSync(path, 'r');
    const bytes = Buffer.alloc(fstatSync(descriptor).size - offset);
    readSync(descriptor, bytes, { position: offset });
    closeSync(descriptor);
    const end = bytes.lastIndexOf('\n') + 1;
    offset += end;
    for (const line of bytes.toString('utf8', 0, end).split('\n')) if (line) events.push(JSON.parse(line));
    return events;
  };
}
