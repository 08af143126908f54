import type { StoredEnvelope } from '../broker/mail-store.js';
import type { Session } from '../broker/team-link.js';
import { hasCode } from '../core/errors.js';
import { objectText } from '../core/json-text.js';
import type { Logger } from '../core/logger.js';
import { idInGroup } from '../core/message-id.js';
import type { Message } from '../core/message.js';
import { GATEWAY, POSTMASTER } from '../core/names.js';
import type { Receipt } from '../core/receipt.js';
import { groupFrom } from '../identity/secrets.js';

/** Mails failed messages back to those who sent them through a gateway. A relay returns its own, from its copy. */
export class Returns {
  readonly #session: Session;
  readonly #log: Logger;
  /** Notices for which there is no room until the mail that they return has been removed. */
  readonly #waiting = new Map<Message, string>();

  constructor(session: Session, log: Logger) {
    this.#session = session;
    this.#log = log;
  }

  async giveBack(envelope: StoredEnvelope, { id, from, to, origin, reason = '' }: Receipt): Promise<void> {
    if (origin !== GATEWAY || envelope.kind === 'notice' || !this.#session.roster().agent(from)) return;
    const { body, data } = (await this.#session.mail.open(envelope))?.content ?? { body: '' };
    const facts = Object.entries({ id, to, reason }).map(
      ([key, value]) => [key, JSON.stringify(value)] as const,
    );
    const returned = objectText(data === undefined ? facts : [...facts, ['data', data]]);
    const notice: Message = {
      // The same id each time, so that a notice stored twice arrives once.
      id: idInGroup(groupFrom('returned', id, to), 0),
      from: POSTMASTER,
      kind: 'notice',
      priority: envelope.priority,
      createdAt: new Date().toISOString(),
      replyTo: id,
      content: {
        body: `Not delivered to ${to}: ${reason}\n\n${body}`,
        data: objectText([['returned', returned]]),
      },
    };
    this.#log.warn({ id, from, to, cause: reason }, 'Returning a message to its sender');
    this.#waiting.set(notice, from);
    await this.retry();
  }

  async retry(): Promise<void> {
    for (const [notice, to] of this.#waiting) {
      try {
        await this.#session.mail.store(to, [notice]);
      } catch (error) {
        if (hasCode(error, 'exhausted')) return;
        throw error;
      }
      this.#waiting.delete(notice);
    }
  }
}
