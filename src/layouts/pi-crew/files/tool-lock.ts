// pi-crew's own locks. Some of its writers fail at once on a held lock, so ours never span an `await`.
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, writeFileSync } from 'node:fs';
import { hasCode, PostriderError } from '../../../core/errors.js';
import { fieldsIn } from '../../../core/text/json-text.js';
import { isSameVersion, readRegularFile, removeFile, statOf } from '../../../platform/fs/confined-files.js';
import { isAlive } from '../../../platform/process/processes.js';
import { pause } from '../../../platform/async/abort.js';

const STALE_AFTER_MS = 30_000;
const TIMEOUT_MS = 2000;

export const lockOf = (file: string): string => `${file}.flock`;

function tryToTake(lock: string): boolean {
  const kind = lock.endsWith('.flock') ? 'file' : 'run';
  let descriptor: number;
  try {
    descriptor = openSync(lock, 'wx', 0o600);
  } catch (error) {
    if (hasCode(error, 'EEXIST')) return false;
    throw error;
  }
  try {
    const createdAt = new Date().toISOString();
    writeFileSync(descriptor, JSON.stringify({ kind, pid: process.pid, createdAt, token: randomUUID() }));
    return true;
  } catch (error) {
    removeFile(lock);
    throw error;
  } finally {
    closeSync(descriptor);
  }
}

function removeIfStale(lock: string): void {
  const stats = statOf(lock);
  if (!stats) return;
  try {
    const { pid, createdAt } = fieldsIn(readRegularFile(lock).toString());
    const ageMs = Date.now() - (Date.parse(String(createdAt)) || stats.mtimeMs);
    const isDead = Number.isInteger(pid) && Number(pid) > 0 && !isAlive(Number(pid));
    if ((isDead || ageMs > STALE_AFTER_MS) && isSameVersion(stats, statOf(lock))) removeFile(lock);
  } catch (error) {
    if (!hasCode(error, 'ENOENT')) throw error;
  }
}

export async function underLock<T>(lock: string, work: () => T): Promise<T> {
  const giveUpAt = performance.now() + TIMEOUT_MS;
  while (!tryToTake(lock)) {
    if (performance.now() > giveUpAt)
      throw new PostriderError('wrong_state', `pi-crew holds the lock ${lock}`);
    removeIfStale(lock);
    await pause(2 + 8 * Math.random());
  }
  try {
    return work();
  } finally {
    removeFile(lock);
  }
}
