/** Lets work start in the order in which it asks, while the bytes of all that runs fit a capacity. */
export class ByteSemaphore {
  used = 0;
  readonly #capacity: () => number;
  readonly #waiting = new Set<{ bytes: number; start: () => void }>();

  constructor(capacity: () => number) {
    this.#capacity = capacity;
  }

  /** Resolves with a function that releases the bytes, and is safe to call twice. Work that is too large runs alone. */
  async acquire(bytes: number): Promise<() => void> {
    await new Promise<void>((start) => {
      this.#waiting.add({ bytes, start });
      this.#admit();
    });
    let held = bytes;
    return () => {
      this.used -= held;
      held = 0;
      this.#admit();
    };
  }

  async run<T>(bytes: number, work: () => Promise<T>): Promise<T> {
    const release = await this.acquire(bytes);
    return work().finally(release);
  }

  #admit(): void {
    for (const next of this.#waiting) {
      if (this.used > 0 && this.used + next.bytes > this.#capacity()) return;
      this.#waiting.delete(next);
      this.used += next.bytes;
      next.start();
    }
  }
}
