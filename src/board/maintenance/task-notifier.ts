import type { Session } from '../../broker/connection/team-link.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { idInGroup } from '../../core/mail/message-id.js';
import { type Receipt, receiptFor } from '../../core/mail/receipt.js';
import { owedMessage } from '../../core/task/task-mail.js';
import type { StoredTask } from '../../core/task/task.js';
import { groupFrom } from '../../identity/secrets.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { Board } from '../board.js';
import { failureOfTask } from './task-scan.js';

const SCAN_EVERY_MS = 2000;
const AT_ONCE = 16;

/**
 * Sends the mail that tasks owe. The gateway that made the change goes first, and the others send it if that
 * one has not.
 */
export class TaskNotifier implements Service {
  readonly #board: Board;
  readonly #session: Session;
  readonly #loop: Loop;
  /** When this gateway should send each task's mail, if nobody has by then. */
  readonly #dueAt = new Map<number, number>();
  /** By task, until its mail has gone. */
  readonly #failures = new Map<number, Error>();

  constructor(board: Board, session: Session, log: Logger) {
    this.#board = board;
    this.#session = session;
    this.#loop = new Loop({
      job: "mail tasks' results",
      log,
      run: () => this.#sendDue(),
      everyMs: SCAN_EVERY_MS,
    });
  }

  start(): void {
    this.#loop.wake();
    this.#board.on('written', (task) => {
      const latest = task.history.at(-1);
      // Nothing depends on the `taken` receipt, so it is not tried again.
      if (latest?.type === 'task.claimed' && latest.revision === undefined)
        this.#report(task, 'taken').catch(() => undefined);
      if (task.owed.length === 0) return;
      this.#dueAt.set(task.id, 0);
      this.#loop.wake();
    });
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #sendDue(): Promise<void> {
    const { owingMail } = this.#board.index;
    const now = performance.now();
    for (const id of this.#dueAt.keys()) if (!owingMail.has(id)) this.#dueAt.delete(id);
    for (const id of owingMail.keys()) if (!this.#dueAt.has(id)) this.#dueAt.set(id, now + SCAN_EVERY_MS / 2);
    const due = [...this.#dueAt].filter(([, at]) => at <= now).map(([id]) => id);
    await Promise.all(due.slice(0, AT_ONCE).map((id) => this.#sendOrPostpone(id)));
    if (due.length > AT_ONCE) this.#loop.wake();
    for (const [id, failure] of this.#failures) {
      if (owingMail.has(id)) throw failure;
      this.#failures.delete(id);
    }
  }

  /** A task that fails goes to the back, so that it keeps no other waiting. */
  async #sendOrPostpone(id: number): Promise<void> {
    try {
      await this.#send(id);
      this.#failures.delete(id);
    } catch (error) {
      this.#failures.set(id, failureOfTask(id, error));
      this.#dueAt.delete(id);
      this.#dueAt.set(id, performance.now() + SCAN_EVERY_MS);
    }
  }

  async #send(id: number): Promise<void> {
    const task = (await this.#board.read(id))?.task;
    if (!task || task.owed.length === 0) return;
    // This comes first, since it frees space that the mail may need.
    if (task.owed.some(({ about }) => about === 'attachments'))
      await this.#session.attachments.letGo(task.attachments ?? [], holderOfAttachments(task));
    for (const owed of task.owed.filter(({ about }) => about !== 'attachments')) {
      // The same id each time, so that mail stored twice arrives once.
      const group = groupFrom(owed.about, task.createdAt, id, owed.event);
      await this.#session.mail.store(owed.to, [{ id: idInGroup(group, 0), ...owedMessage(task, owed) }]);
      if (owed.about === 'ending') await this.#report(task, 'done');
    }
    const lastSent = Math.max(...task.owed.map(({ event }) => event));
    await this.#board.changeEvenIfRemoved(id, (current) => {
      const owed = current.owed.filter(({ event }) => event > lastSent);
      return owed.length === current.owed.length ? current : { ...current, owed };
    });
  }

  async #report({ mail, createdBy: from }: StoredTask, state: Receipt['state']): Promise<void> {
    if (mail) await this.#session.receipts.store([receiptFor({ ...mail, from }, state)]);
  }
}

/** The name under which a task holds its attachments. It is known before the task has an id. */
export const holderOfAttachments = ({
  mail,
  holdName = '',
}: Pick<StoredTask, 'mail' | 'holdName'>): string => (mail ? groupFrom(mail.id, mail.to) : holdName);
