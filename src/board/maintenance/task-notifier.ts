import { idInGroup } from '../../core/mail/message-id.js';
import { type Receipt, receiptFor } from '../../core/mail/receipt.js';
import { owedMessage } from '../../core/task/task-mail.js';
import type { StoredTask } from '../../core/task/task.js';
import { groupFrom } from '../../identity/secrets.js';
import { type JobContext, MaintenanceJob } from './maintenance-job.js';
import { failureOfTask } from './task-scan.js';

const SCAN_EVERY_MS = 2000;
const AT_ONCE = 16;

/**
 * Sends the mail that tasks owe. The gateway that made the change goes first, and the others send it if that
 * one has not.
 */
export class TaskNotifier extends MaintenanceJob {
  /** When this gateway should send each task's mail, if nobody has by then. */
  readonly #dueAt = new Map<number, number>();
  /** By task, until its mail has gone. */
  readonly #failures = new Map<number, Error>();

  constructor(context: JobContext) {
    super(context, { job: "mail tasks' results", everyMs: SCAN_EVERY_MS });
  }

  override start(): void {
    super.start();
    this.context.board.on('written', (task) => {
      const latest = task.history.at(-1);
      // Nothing depends on the `taken` receipt, so it is not tried again.
      if (latest?.type === 'task.claimed' && latest.revision === undefined)
        this.#report(task, 'taken').catch(() => undefined);
      if (task.owed.length === 0) return;
      this.#dueAt.set(task.id, 0);
      this.loop.wake();
    });
  }

  protected async scan(): Promise<void> {
    const { owingMail } = this.context.board.index;
    const now = performance.now();
    for (const id of this.#dueAt.keys()) if (!owingMail.has(id)) this.#dueAt.delete(id);
    for (const id of owingMail.keys()) if (!this.#dueAt.has(id)) this.#dueAt.set(id, now + SCAN_EVERY_MS / 2);
    const due = [...this.#dueAt].filter(([, at]) => at <= now).map(([id]) => id);
    await Promise.all(due.slice(0, AT_ONCE).map((id) => this.#sendOrPostpone(id)));
    if (due.length > AT_ONCE) this.loop.wake();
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
    const task = (await this.context.board.read(id))?.task;
    if (!task || task.owed.length === 0) return;
    // This comes first, since it frees space that the mail may need.
    if (task.owed.some(({ about }) => about === 'attachments'))
      await this.context.session.attachments.release(task.attachments ?? [], holderOfAttachments(task));
    for (const owed of task.owed.filter(({ about }) => about !== 'attachments')) {
      // The same id each time, so that mail stored twice arrives once.
      const group = groupFrom(owed.about, task.createdAt, id, owed.event);
      await this.context.session.mail.store(owed.to, [
        { id: idInGroup(group, 0), ...owedMessage(task, owed) },
      ]);
      if (owed.about === 'ending') await this.#report(task, 'done');
    }
    const lastSent = Math.max(...task.owed.map(({ event }) => event));
    await this.context.board.changeEvenIfRemoved(id, (current) => {
      const owed = current.owed.filter(({ event }) => event > lastSent);
      return owed.length === current.owed.length ? current : { ...current, owed };
    });
  }

  async #report({ mail, createdBy: from }: StoredTask, state: Receipt['state']): Promise<void> {
    if (mail) await this.context.session.receipts.store([receiptFor({ ...mail, from }, state)]);
  }
}

/** The name under which a task holds its attachments. It is known before the task has an id. */
export const holderOfAttachments = ({
  mail,
  holdName = '',
}: Pick<StoredTask, 'mail' | 'holdName'>): string => (mail ? groupFrom(mail.id, mail.to) : holdName);
