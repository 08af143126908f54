export interface Ordered {
  id: string;
  previous?: string;
}

/** Puts one recipient's mail in order: a message is held back until the one that it names has been let through. */
export class ArrivalOrder<T extends Ordered> {
  readonly #hasPassed: (id: string) => boolean;
  readonly #held = new Map<string, T>();
  readonly #followers = new Map<string, Set<T>>();

  /** `hasPassed` must know every message that `admit` has returned, and all that were settled otherwise. */
  constructor(hasPassed: (id: string) => boolean) {
    this.#hasPassed = hasPassed;
  }

  /** Returns what may go now, in order. A repeat of a held message replaces it: it may name another predecessor. */
  admit(message: T): T[] {
    this.#unhold(message.id);
    if (this.#hasPassed(message.id)) return this.release(message.id);
    const { previous } = message;
    if (previous === undefined || this.#hasPassed(previous)) return [message, ...this.release(message.id)];
    this.#held.set(message.id, message);
    this.#followers.set(previous, (this.#followers.get(previous) ?? new Set<T>()).add(message));
    return [];
  }

  /** Returns, in order, what was waiting for a message that has now passed. */
  release(id: string): T[] {
    const released: T[] = [];
    const passed = [id];
    for (const previous of passed) {
      for (const follower of [...(this.#followers.get(previous) ?? [])]) {
        this.#unhold(follower.id);
        released.push(follower);
        passed.push(follower.id);
      }
    }
    return released;
  }

  holds(id: string): boolean {
    return this.#held.has(id);
  }

  drop(unwanted: (message: T) => boolean): void {
    for (const message of this.#held.values()) if (unwanted(message)) this.#unhold(message.id);
  }

  #unhold(id: string): void {
    const message = this.#held.get(id);
    if (message?.previous === undefined) return;
    this.#held.delete(id);
    const followers = this.#followers.get(message.previous);
    followers?.delete(message);
    if (followers?.size === 0) this.#followers.delete(message.previous);
  }
}
