import { MESSAGE_ID } from '../core/message-id.js';
import type { Message } from '../core/message.js';
import type { Memory, Table } from './layout.js';

const KEPT = 20;

interface Thread {
  /** The other side's latest message that has had no reply. */
  last?: string;
  questions: string[];
}

export interface ReplyReading {
  body: string;
  replyTo?: string;
  /** The open questions, if there are several and the text names none. */
  ambiguous?: string[];
}

/** For a tool whose mail has no reference to an earlier message: remembers what each agent could be answering. */
export class ReplyGuesses {
  readonly #threads: Table<Thread>;

  constructor(memory: Memory) {
    this.#threads = memory.table('threads');
  }

  noteReceived(agent: string, { id, from, kind }: Message): void {
    const questions = (this.#threads.get(`${agent}/${from}`)?.questions ?? []).filter(
      (other) => other !== id,
    );
    this.#threads.put(`${agent}/${from}`, {
      last: id,
      questions: kind === 'question' ? [...questions, id].slice(-KEPT) : questions,
    });
  }

  /** A wrong answer is worse than none, so with several questions open it guesses nothing. */
  readReply(agent: string, to: string, text: string): ReplyReading {
    const key = `${agent}/${to}`;
    const { last, questions = [] } = this.#threads.get(key) ?? {};
    const [marker = '', named = ''] = /^re:? +([\w-]+):?\s*/i.exec(text) ?? [];
    if (MESSAGE_ID.test(named)) {
      this.#threads.put(key, { questions: questions.filter((id) => id !== named) });
      return { body: text.slice(marker.length), replyTo: named };
    }
    this.#threads.delete(key);
    return questions.length > 1
      ? { body: text, ambiguous: questions }
      : { body: text, replyTo: questions[0] ?? last };
  }
}
