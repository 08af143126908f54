import type { BoardLoader } from '../../board/board-loader.js';
import { holderOfAttachments } from '../../board/maintenance/task-notifier.js';
import { keepReading } from '../../broker/reading/keep-reading.js';
import type { Session, TeamLink } from '../../broker/connection/team-link.js';
import { hasCode, messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Mail } from '../../core/mail/message.js';
import { type CopyRef, receiptFor } from '../../core/mail/receipt.js';
import { taskFrom } from '../../core/task/task-mail.js';
import { digestOf } from '../../identity/secrets.js';
import type { Service } from '../../platform/async/service.js';
import { MailFeed } from '../mail/mail-feed.js';
import type { CodeRef } from '../../core/task/code.js';
import { holdCode } from './task-files.js';

export const creationKeyOf = ({ origin, id, to }: CopyRef): string => digestOf('mail', origin, id, to);

/**
 * Turns mail for queues into tasks. Every gateway does this, and a key made from the message's id lets only
 * one succeed.
 */
export class QueueIntake implements Service {
  readonly #link: TeamLink;
  readonly #boards: BoardLoader;
  readonly #log: Logger;
  readonly #stopping = new AbortController();
  readonly #readers = new Map<string, { stopping: AbortController; running: Promise<void> }>();

  constructor(link: TeamLink, boards: BoardLoader, log: Logger) {
    this.#link = link;
    this.#boards = boards;
    this.#log = log;
  }

  start(): void {
    this.#link.on('roster', ({ record }) =>
      this.#setQueues(this.#stopping.signal.aborted ? [] : record.queues),
    );
  }

  async stop(): Promise<void> {
    const running = [...this.#readers.values()].map((reader) => reader.running);
    this.#stopping.abort();
    this.#setQueues([]);
    await Promise.all(running);
  }

  /** Creates the task before it stores the receipt, so a crash between them only repeats a step. */
  async accept(session: Session, message: Mail, copy: CopyRef, sent?: CodeRef): Promise<void> {
    const { board } = await this.#boards.view(this.#stopping.signal);
    const creation = { key: creationKeyOf(copy), digest: '' };
    let refusal: string | undefined;
    try {
      const fields = taskFrom(message, { queue: copy.to, origin: copy.origin });
      const isRepeat = board.index.createdWith(creation.key) !== undefined;
      const code = sent && (await holdCode(session, sent, creation.key, { isRepeat }));
      if (!isRepeat) await session.attachments.hold(fields.attachments ?? [], holderOfAttachments(fields));
      await board.create({ ...fields, code, creation });
    } catch (error) {
      if (!hasCode(error, 'invalid')) throw error;
      refusal = messageOf(error);
    }
    await session.receipts.store([receiptFor(copy, refusal ? 'failed' : 'delivered', refusal)]);
  }

  #setQueues(queues: string[]): void {
    for (const [queue, { stopping }] of this.#readers) {
      if (queues.includes(queue)) continue;
      stopping.abort();
      this.#readers.delete(queue);
    }
    for (const queue of queues.filter((name) => !this.#readers.has(name))) {
      const stopping = new AbortController();
      const running = keepReading({
        link: this.#link,
        log: this.#log.child({ queue }),
        until: stopping.signal,
        waitsForRoom: true,
        read: (session, run) =>
          new MailFeed(queue, (message, copy) => this.accept(session, message, copy)).read(session, run),
      });
      this.#readers.set(queue, { stopping, running });
    }
  }
}
