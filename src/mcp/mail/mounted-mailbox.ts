import type { MountedAgent } from '../../agents/port.js';
import { messageOf } from '../../core/errors.js';
import { idInGroup, MESSAGE_ID, newGroup } from '../../core/mail/message-id.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { pause } from '../../platform/async/abort.js';
import { leftOf, type ToolCall } from '../call.js';
import { nameText } from '../text/mail-text.js';
import { peerText } from '../text/peer-text.js';
import type { Mailbox, MailRequest } from './mailbox.js';
import type { ReceivedFiles } from './received-files.js';

const POLL_MS = 200;

type MountedMail = Parameters<Parameters<MountedAgent['readMail']>[0]>[0][number];

function textOf({ id = '', from, body, replyTo = '' }: MountedMail): string {
  const head = [
    `Message from ${nameText(from)}`,
    ...(MESSAGE_ID.test(id) ? [`id ${id}`] : []),
    ...(MESSAGE_ID.test(replyTo) ? [`in reply to ${replyTo}`] : []),
  ];
  return `${head.join(', ')}:\n${peerText(body)}`;
}

/** Thrown to the mount, so that it leaves its mail unread. */
class NotHandedOver extends Error {}

/** The mail that a relay delivers to the client's own files. */
export class MountedMailbox implements Mailbox {
  readonly #agent: MountedAgent;
  readonly #files: ReceivedFiles;
  readonly #log: Logger;
  /** The read whose mail is in a result that is not written yet. */
  #reading: { count: number; done: Promise<void> } | undefined;

  constructor(agent: MountedAgent, files: ReceivedFiles, log: Logger) {
    this.#agent = agent;
    this.#files = files;
    this.#log = log;
  }

  start(): void {
    // The relay fills it.
  }

  async stop(): Promise<void> {
    await this.#reading?.done;
  }

  unreadCount(): number {
    return Math.max(0, this.#agent.unreadCount() - (this.#reading?.count ?? 0));
  }

  isQuestion(): boolean {
    return false;
  }

  /** The mount hands over all or nothing, so an answer comes with the other mail. */
  async handOver({ waitMs, answerTo }: MailRequest, call: ToolCall): Promise<string | undefined> {
    for (;;) {
      while (this.#reading) await this.#reading.done;
      const text = this.#agent.unreadCount() > 0 ? await this.#read(answerTo, call) : undefined;
      if (text !== undefined || leftOf(waitMs, call) === 0 || call.signal.aborted) return text;
      await pause(Math.min(POLL_MS, leftOf(waitMs, call)), call.signal);
    }
  }

  #read(answerTo: string | undefined, { written }: ToolCall): Promise<string | undefined> {
    return new Promise((resolve, reject) => {
      const reading = { count: 0, done: Promise.resolve() };
      this.#reading = reading;
      const handOver = async (messages: MountedMail[]): Promise<void> => {
        if (!messages.some(({ replyTo }) => !answerTo || replyTo === answerTo)) throw new NotHandedOver();
        const page = await this.#files.firstPage(idInGroup(newGroup(), 0), messages.map(textOf).join('\n\n'));
        reading.count = messages.length;
        resolve(page);
        if (!(await written)) throw new NotHandedOver();
      };
      reading.done = this.#agent
        .readMail(handOver)
        .catch((error: unknown) => {
          if (error instanceof NotHandedOver) return;
          this.#log.warn({ cause: messageOf(error) }, 'Cannot read the mail, or cannot mark it as read');
          reject(error instanceof Error ? error : new Error(messageOf(error)));
        })
        .finally(() => {
          this.#reading = undefined;
          resolve(undefined);
        });
    });
  }
}
