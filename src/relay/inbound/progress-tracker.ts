import { Loop } from '../../platform/loop.js';
import { type HostContext, keyOf, type MountRef } from '../host-context.js';
import type { Ledger, Placed } from './ledger.js';

/** Turns what an agent does with its delivered mail into `taken` and `done` receipts. */
export class ProgressTracker {
  readonly #context: HostContext;
  readonly #ledger: Ledger;
  readonly #agent: string;
  readonly #mount: MountRef;
  readonly #open = new Map<string, Placed>();
  readonly #loop: Loop;
  #loaded = false;
  #restUntil = 0;

  constructor(context: HostContext, ledger: Ledger, { agent, mount }: { agent: string; mount: MountRef }) {
    this.#context = context;
    this.#ledger = ledger;
    this.#agent = agent;
    this.#mount = mount;
    this.#loop = new Loop({ job: `look at ${agent}'s inbox`, log: context.log, run: () => this.#look() });
  }

  add(copy: Placed): void {
    if (keyOf(copy.mount) === keyOf(this.#mount)) this.#open.set(copy.id, copy);
    else this.#ledger.close(copy);
    this.hint();
  }

  hint(): void {
    if (!this.#loaded || this.#open.size > 0) this.#loop.wake();
  }

  lookNow(): Promise<void> {
    this.#restUntil = 0;
    return this.#loop.runNow();
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #look(): Promise<number | undefined> {
    if (!this.#loaded) for await (const copy of this.#ledger.openCopiesOf(this.#agent)) this.add(copy);
    this.#loaded = true;
    const startedAt = performance.now();
    if (this.#open.size === 0) return undefined;
    if (startedAt < this.#restUntil) return Math.ceil(this.#restUntil - startedAt);
    for (const progress of await this.#context.mountAt(this.#mount).observe(this.#agent, this.#open)) {
      const copy = this.#open.get(progress.id);
      // A copy that was withdrawn is gone, but not because the agent took it.
      const isOpen = copy !== undefined && this.#ledger.isOpen(copy.to, copy.id);
      if (isOpen) this.#ledger.markProgress(copy, progress);
      if (progress.final || !isOpen) this.#open.delete(progress.id);
    }
    // A look costs as much as the inbox is full, so this keeps it to a twentieth of the time.
    const now = performance.now();
    this.#restUntil = now + Math.min(Math.max(50, 20 * (now - startedAt)), 2000);
    return undefined;
  }
}
