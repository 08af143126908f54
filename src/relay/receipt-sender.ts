import type { Receipt } from '../core/receipt.js';
import { isPast } from '../core/vocabulary.js';
import type { Table } from '../layouts/layout.js';
import { Loop } from '../platform/loop.js';
import type { HostContext } from './host-context.js';

const BATCH_SIZE = 512;

/** Gets this host's receipts to the hub. Each stays in the journal until the hub has it. */
export class ReceiptSender {
  readonly #context: HostContext;
  readonly #table: Table<Receipt>;
  readonly #unsent = new Map<string, Receipt>();
  readonly #loop: Loop;
  readonly #onOwnMail: (receipt: Receipt) => void;

  /** `onOwnMail` hears of mail that this host sent, without waiting for the hub. */
  constructor(context: HostContext, onOwnMail: (receipt: Receipt) => void) {
    this.#context = context;
    this.#onOwnMail = onOwnMail;
    this.#table = context.journal.table(context.team, 'receipt');
    this.#loop = new Loop({ job: 'send receipts', log: context.log, run: () => this.flush() });
    context.link.on('connect', this.#loop.wake);
  }

  async load(): Promise<void> {
    for await (const [key, receipt] of this.#table.entries()) this.#unsent.set(key, receipt);
  }

  report(receipt: Receipt): void {
    const key = `${receipt.id}/${receipt.to}`;
    const unsent = this.#unsent.get(key);
    if (!unsent || isPast(receipt.state, unsent.state)) {
      this.#unsent.set(key, receipt);
      this.#table.put(key, receipt);
      this.#loop.wake();
    }
    if (receipt.origin === this.#context.host) this.#onOwnMail(receipt);
  }

  /** Does nothing while the hub is away. */
  async flush(): Promise<void> {
    const { session } = this.#context.link;
    while (session && this.#unsent.size > 0) {
      const batch: [string, Receipt][] = [];
      for (const entry of this.#unsent) if (batch.push(entry) === BATCH_SIZE) break;
      await session.receipts.store(batch.map(([, receipt]) => receipt));
      for (const [key, receipt] of batch) {
        // A further receipt may have taken its place meanwhile.
        if (this.#unsent.get(key) !== receipt) continue;
        this.#unsent.delete(key);
        this.#table.delete(key);
      }
    }
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }
}
