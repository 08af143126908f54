import type { BoardEntry } from '../../broker/board-store.js';
import { MIB } from '../../core/mail/limits.js';
import { isFinished } from '../../core/vocabulary.js';

const MOST_BYTES = 8 * MIB;

/** The unfinished tasks that changed last, whole. A change to one of them needs no read before its compare-and-set. */
export class RecentEntries {
  readonly #entries = new Map<number, BoardEntry>();
  #bytes = 0;

  get(id: number): BoardEntry | undefined {
    return this.#entries.get(id);
  }

  note(entry: BoardEntry): void {
    this.#forget(entry.id);
    if (!entry.task || isFinished(entry.task.status)) return;
    this.#entries.set(entry.id, entry);
    this.#bytes += entry.bytes;
    if (this.#bytes <= MOST_BYTES) return;
    for (const oldest of this.#entries.keys()) {
      this.#forget(oldest);
      if (this.#bytes <= 0.75 * MOST_BYTES) return;
    }
  }

  #forget(id: number): void {
    this.#bytes -= this.#entries.get(id)?.bytes ?? 0;
    this.#entries.delete(id);
  }
}
