import type { Mail } from '../../core/mail/message.js';
import { type Receipt, receiptFor } from '../../core/mail/receipt.js';
import { Loop } from '../../platform/async/loop.js';
import type { HostContext } from '../host-context.js';
import type { SendQueues } from './send-queues.js';
import { isSettled, type OutboxEntry, type Spool } from './spool.js';

/** What becomes of each recipient's copy. One that is `spent` has done its work without being sent. */
export type Decision = (to: string) => 'send' | 'spent' | { refusal: string };

export interface ApprovalQueueOptions {
  spool: Spool;
  lanes: SendQueues;
  /** Safe to repeat. */
  judge: (message: Mail) => Promise<Decision>;
  report: (receipt: Receipt) => void;
}

/** Gets a verdict on each letter that must have one before it goes, in each sender's order. */
export class ApprovalQueue {
  readonly #context: HostContext;
  readonly #options: ApprovalQueueOptions;
  readonly #senders = new Map<string, { letters: OutboxEntry[]; loop: Loop }>();

  constructor(context: HostContext, options: ApprovalQueueOptions) {
    this.#context = context;
    this.#options = options;
  }

  add(entry: OutboxEntry): void {
    const { from } = entry;
    const sender = this.#senders.get(from) ?? {
      letters: [],
      loop: new Loop({
        job: `pass on mail from ${from}`,
        log: this.#context.log,
        run: () => this.#judgeNext(from),
      }),
    };
    this.#senders.set(from, sender);
    sender.letters.push(entry);
    sender.loop.wake();
  }

  holdsMailFrom(agent: string): boolean {
    return Boolean(this.#senders.get(agent)?.letters.length);
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#senders.values()].map(({ loop }) => loop.stop()));
  }

  async #judgeNext(from: string): Promise<number | undefined> {
    const { spool, lanes: queues, judge, report } = this.#options;
    const entries = this.#senders.get(from)?.letters ?? [];
    const [entry] = entries;
    if (!entry) return undefined;
    const verdict = spool.has(entry.id) ? await judge(spool.messageOf(entry)) : undefined;
    entries.shift();
    if (!verdict || !spool.has(entry.id)) return 0;
    entry.awaitsVerdict = undefined;
    spool.save(entry);
    for (const { to } of entry.copies.filter((copy) => !isSettled(copy))) {
      const [queue, fate] = [queues.between(from, to), verdict(to)];
      if (queue) queues.markBusy(queue);
      const copy = { id: entry.id, from, to, origin: this.#context.host };
      if (fate !== 'send')
        report(fate === 'spent' ? receiptFor(copy, 'done') : receiptFor(copy, 'failed', fate.refusal));
    }
    return 0;
  }
}
