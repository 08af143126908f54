import type { Message } from '../../core/message.js';
import { type Receipt, receiptFor } from '../../core/receipt.js';
import { Loop } from '../../platform/loop.js';
import type { HostContext } from '../host-context.js';
import type { Lanes } from './lanes.js';
import { isSettled, type Letter, type Spool } from './spool.js';

/** What becomes of each recipient's copy. One that is `spent` has done its work without being sent. */
export type Verdict = (to: string) => 'send' | 'spent' | { refusal: string };

export interface ClearanceOptions {
  spool: Spool;
  lanes: Lanes;
  /** Safe to repeat. */
  judge: (message: Message) => Promise<Verdict>;
  report: (receipt: Receipt) => void;
}

/** Gets a verdict on each letter that must have one before it goes, in each sender's order. */
export class Clearance {
  readonly #context: HostContext;
  readonly #options: ClearanceOptions;
  readonly #senders = new Map<string, { letters: Letter[]; loop: Loop }>();

  constructor(context: HostContext, options: ClearanceOptions) {
    this.#context = context;
    this.#options = options;
  }

  add(letter: Letter): void {
    const { from } = letter;
    const sender = this.#senders.get(from) ?? {
      letters: [],
      loop: new Loop({
        job: `pass on mail from ${from}`,
        log: this.#context.log,
        run: () => this.#judgeNext(from),
      }),
    };
    this.#senders.set(from, sender);
    sender.letters.push(letter);
    sender.loop.wake();
  }

  holdsMailFrom(agent: string): boolean {
    return Boolean(this.#senders.get(agent)?.letters.length);
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#senders.values()].map(({ loop }) => loop.stop()));
  }

  async #judgeNext(from: string): Promise<number | undefined> {
    const { spool, lanes, judge, report } = this.#options;
    const letters = this.#senders.get(from)?.letters ?? [];
    const [letter] = letters;
    if (!letter) return undefined;
    const verdict = spool.has(letter.id) ? await judge(spool.messageOf(letter)) : undefined;
    letters.shift();
    if (!verdict || !spool.has(letter.id)) return 0;
    letter.awaitsVerdict = undefined;
    spool.save(letter);
    for (const { to } of letter.copies.filter((copy) => !isSettled(copy))) {
      const [lane, fate] = [lanes.between(from, to), verdict(to)];
      if (lane) lanes.markBusy(lane);
      const copy = { id: letter.id, from, to, origin: this.#context.host };
      if (fate !== 'send')
        report(fate === 'spent' ? receiptFor(copy, 'done') : receiptFor(copy, 'failed', fate.refusal));
    }
    return 0;
  }
}
