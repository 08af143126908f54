// When each step of a trace would outlast a power cut. Until then it may or may not.
import { dirname } from 'node:path';

export class PowerCut {
  #syncs = new Map();
  #makers = new Map();

  #isRewritten;

  /** `isRewritten`: the tool copies lines into a new file at the same path, so a sync of that one covers them. */
  constructor(trace, { isRewritten = false } = {}) {
    this.#isRewritten = isRewritten;
    this.steps = trace.filter(({ names, hasFailed }) => names && !hasFailed);
    const add = (map, key, step) => (map.get(key) ?? map.set(key, []).get(key)).push(step);
    for (const step of this.steps) {
      if (step.op === 'fsync') for (const key of [step.file, step.path]) add(this.#syncs, key, step);
      if (step.isSynced) add(this.#syncs, 'journal', step);
      for (const folder of step.made ?? []) add(this.#makers, folder, step);
    }
  }

  /** The place in the trace from which on it is durable. A write with `namedAt` needs its file's name to last too. */
  durableAt(step) {
    // Writes to the journal reach its log in order, and a sync covers all of that.
    if (step.op === 'journal') return this.#syncedAt('journal', step.begin);
    const isContent = step.op === 'write' || step.op === 'truncate';
    // A rename is atomic, so the sync of its new folder also takes the old name away.
    const namedAt = step.namedAt ?? (isContent && !step.isNew ? undefined : step.end);
    const name = namedAt === undefined ? 0 : this.#nameAt(step, namedAt);
    const bytes = isContent && step.text !== '' ? this.#bytesAt(step) : 0;
    return Math.max(name, bytes);
  }

  /** Whether no power cut can leave `later` without `earlier`. */
  secures(earlier, later) {
    if (earlier.op === 'journal' && later.op === 'journal') return earlier.begin <= later.begin;
    return this.durableAt(earlier) < later.begin;
  }

  /** A sync that began before the change was over may have missed it. */
  #syncedAt(key, changedAt) {
    const ends = (this.#syncs.get(key) ?? []).filter(({ begin }) => begin >= changedAt).map(({ end }) => end);
    return Math.min(...ends);
  }

  #bytesAt({ file, path, end }) {
    const own = this.#syncedAt(file ?? path, end);
    if (!this.#isRewritten) return own;
    return Math.min(own, Math.max(this.#syncedAt(path, end), this.#syncedAt(dirname(path), end)));
  }

  /** A name lasts only if those of its folders do. */
  #nameAt({ path, begin: changedAt }, namedAt) {
    let durableAt = this.#syncedAt(dirname(path), namedAt);
    for (let folder = dirname(path); folder !== dirname(folder); folder = dirname(folder)) {
      const maker = this.#makers.get(folder)?.findLast(({ begin }) => begin <= changedAt);
      if (maker) durableAt = Math.max(durableAt, this.#syncedAt(dirname(folder), maker.end));
    }
    return durableAt;
  }
}
