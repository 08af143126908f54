const GENERATION_SIZE = 50_000;

/** A set that remembers at least its last 50,000 ids, so that an endless stream needs no endless memory. */
export class RecentIds {
  #newer = new Set<string>();
  #older = new Set<string>();

  has(id: string): boolean {
    return this.#newer.has(id) || this.#older.has(id);
  }

  add(id: string): void {
    if (this.#newer.size >= GENERATION_SIZE) [this.#older, this.#newer] = [this.#newer, new Set()];
    this.#newer.add(id);
  }
}
