// When the leader spawns a worker, it empties the steering file and writes the task's pending steers again, with
// new times. The file on the worker's host is never emptied, so it must not get those a second time.
import { digest, type Records, type SteerRecord } from '../records.js';
import type { Run } from '../run.js';
import type { FoundLine } from './run-reader.js';

const KEPT = 200;
const NONE: SteerRecord = { written: [], pending: [], replays: [] };

export function notePendingSteers({ steers }: Records, run: Run): void {
  for (const { id, pendingSteers } of run.state.tasks ?? []) {
    if (pendingSteers.length === 0) continue;
    const record = steers.get(`${run.id}/${id}`) ?? NONE;
    const pending = pendingSteers.slice(-KEPT).map((text) => digest(text));
    if (pending.join() !== record.pending.join()) steers.put(`${run.id}/${id}`, { ...record, pending });
  }
}

function take(digests: string[], wanted: string): boolean {
  return digests.includes(wanted) && digests.splice(digests.indexOf(wanted), 1).length > 0;
}

/** Call once for each new line of a steering file, in order. */
export function isReplay({ steers }: Records, run: Run, { log, number, line, hasOurId }: FoundLine): boolean {
  const key = `${run.id}/${log.task ?? ''}`;
  let record = structuredClone(steers.get(key) ?? NONE);
  if (number === 1 && record.firstId !== line.id) {
    const { written, pending, firstId } = record;
    const replays = pending.filter((one) => take(written, one));
    record = { firstId: line.id, written: [], pending: firstId === undefined ? pending : [], replays };
  }
  const isRepeated = hasOurId && take(record.replays, digest(line.body));
  if (!isRepeated) record = { ...record, written: [...record.written, digest(line.body)].slice(-KEPT) };
  steers.put(key, record);
  return isRepeated;
}
