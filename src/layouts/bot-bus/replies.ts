import { MESSAGE_ID } from '../../core/message-id.js';
import type { Message } from '../../core/message.js';
import type { MountContext } from '../layout.js';
import type { BusFile } from './bus-format.js';
import { Records } from './records.js';

const QUESTIONS_KEPT = 20;

/** What a bot has had from one sender outside the bus, and not answered. In the team's ids. */
interface Thread {
  last?: string;
  questions: string[];
}

/** A message has one id on the bus and another in the team. This translates references between the two. */
export class Replies {
  readonly #context: MountContext;
  /** By `<bot>/<bus id>`. */
  readonly #teamIds: Records<string>;
  /** By the team's id. `replyTo` is kept so that a message that is read again after a crash means the same. */
  readonly #sent: Records<{ busId: string; replyTo?: string }>;
  readonly #threads: Records<Thread>;

  constructor(context: MountContext) {
    this.#context = context;
    this.#teamIds = new Records(context, 'team-ids');
    this.#sent = new Records(context, 'sent');
    this.#threads = new Records(context, 'threads');
  }

  busIdOf(teamId: string | undefined): string | undefined {
    return teamId === undefined ? undefined : (this.#sent.get(teamId)?.busId ?? teamId);
  }

  noteReceived(bot: string, { id, from, kind }: Message, file: { busId: string; isNative: boolean }): void {
    this.#teamIds.put(`${bot}/${file.busId}`, id);
    if (file.isNative) return;
    const key = `${bot}/${from}`;
    const others = (this.#threads.get(key)?.questions ?? []).filter((other) => other !== id);
    const questions = kind === 'question' ? [...others, id].slice(-QUESTIONS_KEPT) : others;
    this.#threads.put(key, { last: id, questions });
  }

  /** Returns the team's id of the message that the file answers. */
  noteSent(id: string, to: string, file: BusFile): string | undefined {
    const sent = this.#sent.get(id) ?? { busId: file.id, replyTo: this.#answeredBy(file, to) };
    this.#sent.put(id, sent);
    return sent.replyTo;
  }

  async prune(): Promise<void> {
    for (const records of [this.#teamIds, this.#sent, this.#threads]) await records.prune();
  }

  #answeredBy({ from, reply_to: named }: BusFile, to: string): string | undefined {
    const key = `${from}/${to}`;
    const thread = this.#threads.get(key);
    if (named) {
      const id = this.#teamIds.get(`${from}/${named}`) ?? (MESSAGE_ID.test(named) ? named : undefined);
      if (thread) this.#threads.put(key, { questions: thread.questions.filter((other) => other !== id) });
      return id ?? named;
    }
    // The stock send.sh drops its fourth argument, so what is being answered must be inferred.
    if (!thread) return undefined;
    this.#threads.put(key, { questions: [] });
    if (thread.questions.length <= 1) return thread.questions[0] ?? thread.last;
    // A wrong answer is worse than none.
    this.#context.notify(
      from,
      `${to} has asked you several questions, and your message had no reply_to, so it went as ordinary mail and answered none.`,
    );
    return undefined;
  }
}
