import { DAY, isoAt } from '../../core/text/duration.js';
import { MAX_LISTED } from '../../core/monitoring/host-report.js';
import type { Mail } from '../../core/mail/message.js';
import { questionOf, type QuestionStatus } from '../../core/monitoring/team-status.js';
import type { Table } from '../../layouts/port/mount-context.js';
import type { HostContext } from '../host-context.js';

/** A tool may give up on a question without saying so. */
const KEPT_MS = DAY;
const OPEN = 'open';

/** The unanswered questions that this host's agents have asked, and those to them whose askers have no relay. */
export class Questions {
  readonly #context: HostContext;
  readonly #table: Table<QuestionStatus[]>;
  /** The latest, as many as a report lists. */
  #open: QuestionStatus[];

  constructor(context: HostContext) {
    this.#context = context;
    this.#table = context.journal.table(context.team, 'questions');
    this.#open = this.#table.get(OPEN) ?? [];
  }

  open(): QuestionStatus[] {
    const { roster } = this.#context.link;
    const oldest = isoAt(Date.now() - KEPT_MS);
    return this.#open.filter(
      ({ from, to, since }) => since > oldest && roster?.agent(from) && roster.agent(to),
    );
  }

  readonly onAccepted = (message: Mail, recipients: string[]): void => {
    for (const to of recipients) this.#closeAnswered(message, to);
    const [to] = recipients;
    if (to) this.#add(message, to);
  };

  readonly onDelivering = (message: Mail, to: string): void => {
    this.#closeAnswered(message, to);
    if (this.#context.link.roster?.agent(message.from)?.type !== 'folder') this.#add(message, to);
  };

  #add({ id, from, kind, content: { body } }: Mail, to: string): void {
    if (kind !== 'question') return;
    const others = this.open().filter((question) => question.id !== id);
    const question = questionOf({ id, from, to, body, since: isoAt(Date.now()) });
    this.#save([...others, question].slice(-MAX_LISTED));
  }

  /** Not every tool names what it answers, so any other message from the one who was asked counts too. */
  #closeAnswered({ from, kind, replyTo }: Mail, to: string): void {
    const mayAnswer = replyTo === undefined && (kind === 'response' || kind === 'message');
    const isAnswered = (question: QuestionStatus): boolean =>
      question.from === to && (question.id === replyTo || (mayAnswer && question.to === from));
    if (this.#open.some(isAnswered)) this.#save(this.#open.filter((question) => !isAnswered(question)));
  }

  #save(open: QuestionStatus[]): void {
    this.#open = open;
    this.#table.put(OPEN, open);
  }
}
