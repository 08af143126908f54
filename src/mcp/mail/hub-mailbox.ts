import { EventEmitter } from 'node:events';
import { Mutex } from 'async-mutex';
import type { Postrider } from '../../client/postrider.js';
import type { Message } from '../../client/types.js';
import { hasCode, messageOf } from '../../core/errors.js';
import { RecentIds } from '../../core/mail/recent-ids.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { SECOND } from '../../core/text/duration.js';
import { Scope, within } from '../../platform/async/abort.js';
import { Condition } from '../../platform/async/condition.js';
import { Loop } from '../../platform/async/loop.js';
import { leftOf, type ToolCall } from '../call.js';
import { mailText } from '../text/mail-text.js';
import { PAGE_SIZE, sizeOf } from '../text/peer-text.js';
import { Acknowledger } from './acknowledger.js';
import type { Mailbox, MailRequest } from './mailbox.js';
import type { ReceivedFiles } from './received-files.js';

const FIRST_COUNT_MS = 2 * SECOND;

export type UnreadMail = Pick<Message, 'id' | 'from' | 'replyTo'>;

/**
 * The mail of a session's own agent. It stays on the hub until it has been handed over. This only follows which
 * messages wait, and each call reads them afresh, so a backlog takes no memory and "no mail" is the hub's answer.
 * It emits `change` when the unread mail does.
 */
export class HubMailbox extends EventEmitter<{ change: [] }> implements Mailbox {
  readonly #client: Postrider;
  readonly #files: ReceivedFiles;
  readonly #log: Logger;
  readonly #acknowledger: Acknowledger;
  readonly #follower: Loop;
  readonly #waiting = new Map<string, UnreadMail>();
  /** In results that are not written yet. */
  readonly #inResults = new Map<string, Promise<void>>();
  readonly #handedOver = new RecentIds();
  readonly #questions = new RecentIds();
  readonly #reading = new Mutex();
  readonly #changes = new Condition();
  readonly #life = new Scope([]);
  /** The last message that could not be saved. It is a problem for as long as it waits. */
  #unsavedId: string | undefined;

  constructor(client: Postrider, files: ReceivedFiles, log: Logger) {
    super();
    this.#client = client;
    this.#files = files;
    this.#log = log;
    this.#acknowledger = new Acknowledger(client, log);
    const run = async (): Promise<void> => {
      // A run that works never ends, so the loop would not see that its problem is over.
      if (log.problems.has(this.#follower)) await this.#follow(false, this.#life.signal);
      log.problems.delete(this.#follower);
      await this.#follow(true, this.#life.signal);
    };
    this.#follower = new Loop({ job: 'follow the mail', log, run, everyMs: SECOND });
    this.on('change', this.#changes.notify);
  }

  /** Counts the mail first, so that a session's first result tells of it. */
  async start(): Promise<void> {
    const counting = new Scope([this.#life.signal], FIRST_COUNT_MS);
    // The follower meets the same error, and reports it.
    await within(counting, (signal) => this.#follow(false, signal)).catch(() => undefined);
    this.#follower.wake();
  }

  async stop(): Promise<void> {
    this.#life.end();
    await this.#follower.stop();
    this.#log.problems.delete(this);
    await this.#acknowledger.stop(Promise.all(this.#inResults.values()));
  }

  unread(): UnreadMail[] {
    return [...this.#waiting.values()].filter(({ id }) => !this.#inResults.has(id));
  }

  unreadCount(): number {
    return this.unread().length;
  }

  isQuestion(id: string): boolean {
    return this.#questions.has(id);
  }

  async handOver({ waitMs, answerTo }: MailRequest, call: ToolCall): Promise<string | undefined> {
    const isWanted = ({ replyTo }: UnreadMail): boolean => !answerTo || replyTo === answerTo;
    const read = () => this.#reading.runExclusive(() => this.#read(isWanted, call));
    let text = answerTo ? undefined : await read();
    while (text === undefined && leftOf(waitMs, call) > 0) {
      const waiting = new Scope([call.signal, this.#life.signal], leftOf(waitMs, call));
      if (
        !(await within(waiting, (signal) => this.#changes.until(() => this.unread().some(isWanted), signal)))
      )
        break;
      text = await read();
    }
    return text;
  }

  async #follow(follow: boolean, signal: AbortSignal): Promise<void> {
    try {
      for await (const message of this.#client.receive({ follow, signal })) this.#note(message);
    } catch (error) {
      if (!hasCode(error, 'cancelled')) throw error;
    }
  }

  #note({ id, from, replyTo }: Message): void {
    // A hub that has lost the acknowledgement offers the message again.
    if (this.#handedOver.has(id)) this.#acknowledger.add(id);
    else if (!this.#waiting.has(id)) {
      this.#waiting.set(id, { id, from, replyTo });
      this.emit('change');
    }
  }

  /** Reserves nothing before its last step, so that an error on the way hands nothing over. */
  async #read(isWanted: (message: UnreadMail) => boolean, call: ToolCall): Promise<string | undefined> {
    const unseen = new Set(this.#waiting.keys());
    const taken = new Map<Message, string>();
    /** Why a sender's next message cannot be handed over yet. Its later ones wait too. */
    const delays = new Map<string, string>();
    let room = PAGE_SIZE;
    for await (const message of this.#client.receive({ follow: false, signal: call.signal })) {
      const { id, from } = message;
      unseen.delete(id);
      this.#note(message);
      if (!this.#waiting.has(id) || this.#inResults.has(id) || !isWanted(message) || delays.has(from))
        continue;
      const { text, delay } = await this.#prepare(message, call);
      if (delay !== undefined) delays.set(from, `Mail from ${from} is kept for a later read_mail: ${delay}`);
      else if (taken.size === 0 || sizeOf(text) < room) {
        taken.set(message, text);
        room -= sizeOf(text);
      } else {
        unseen.clear();
        break;
      }
    }
    // These have expired, or another reader has acknowledged them.
    for (const id of unseen) this.#waiting.delete(id);
    for (const message of taken.keys()) this.#reserve(message, call);
    if (!this.unread().some(({ id }) => id === this.#unsavedId)) this.#log.problems.delete(this);
    this.emit('change');
    return [...taken.values(), ...[...delays.values()].slice(0, 3)].join('\n\n') || undefined;
  }

  async #prepare(
    message: Message,
    call: ToolCall,
  ): Promise<{ text: string; delay?: undefined } | { text?: undefined; delay: string }> {
    try {
      const files = await this.#files.save(message.id, message.attachments, call);
      if (!files) return { delay: 'its attachments are still on their way.' };
      return { text: await this.#files.firstPage(message.id, mailText(message, files)) };
    } catch (error) {
      if (hasCode(error, 'unreachable', 'cancelled')) throw error;
      this.#reportUnsaved(message, error);
      return { delay: `it cannot be saved. Tell your user: ${JSON.stringify(messageOf(error))}` };
    }
  }

  #reportUnsaved({ id, from, to }: Message, error: unknown): void {
    const { problems } = this.#log;
    this.#unsavedId = id;
    problems.set(this, {
      code: 'job_failing',
      subject: to,
      text: `Mail from ${from} waits for ${to}, whose MCP server cannot save it: ${messageOf(error)}`,
      fix: `Make sure that ${this.#files.folder} can be written and has room, and tell the agent to call read_mail`,
      since: problems.get(this)?.since ?? new Date().toISOString(),
    });
  }

  #reserve({ id, kind }: Message, { written }: ToolCall): void {
    if (kind === 'question') this.#questions.add(id);
    const settled = written.then((isWritten) => {
      this.#inResults.delete(id);
      if (isWritten) {
        this.#waiting.delete(id);
        this.#handedOver.add(id);
        this.#acknowledger.add(id);
      }
      this.emit('change');
    });
    this.#inResults.set(id, settled);
  }
}
