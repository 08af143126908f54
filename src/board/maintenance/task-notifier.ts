import { idInGroup } from '../../core/mail/message-id.js';
import { type Receipt, receiptFor } from '../../core/mail/receipt.js';
import { owedMessage } from '../../core/task/task-mail.js';
import type { StoredTask } from '../../core/task/task.js';
import { groupFrom } from '../../identity/secrets.js';
import { Loop } from '../../platform/async/loop.js';
import { failureOfTask, type JobContext, SCAN_EVERY_MS } from './task-scan.js';

const AT_ONCE = 16;

/**
 * Sends the mail that tasks owe. The gateway that made the change goes first, and the others send it if that
 * one has not.
 */
export function createTaskNotifier({ board, session, log }: JobContext): Loop {
  /** When this gateway should send each task's mail, if nobody has by then. */
  const dueAt = new Map<number, number>();
  /** By task, until its mail has gone. */
  const failures = new Map<number, Error>();
  const loop = new Loop({ job: "mail tasks' results", log, run, everyMs: SCAN_EVERY_MS });

  function onWritten(task: StoredTask): void {
    const latest = task.history.at(-1);
    // Nothing depends on the `taken` receipt, so it is not tried again.
    if (latest?.type === 'task.claimed' && latest.revision === undefined)
      report(task, 'taken').catch(() => undefined);
    // Nor on this: a log is only shown with its task, and ages out.
    if (latest?.type === 'task.deleted' && latest.revision === undefined && task.fence > 0)
      session.logs.remove(task.id).catch(() => undefined);
    if (task.owed.length === 0) return;
    dueAt.set(task.id, 0);
    loop.wake();
  }

  async function run(): Promise<void> {
    const { withUnsentMail: owingMail } = board.index;
    const now = performance.now();
    for (const id of dueAt.keys()) if (!owingMail.has(id)) dueAt.delete(id);
    for (const id of owingMail.keys()) if (!dueAt.has(id)) dueAt.set(id, now + SCAN_EVERY_MS / 2);
    const due = [...dueAt].filter(([, at]) => at <= now).map(([id]) => id);
    await Promise.all(due.slice(0, AT_ONCE).map((id) => sendOrPostpone(id)));
    if (due.length > AT_ONCE) loop.wake();
    for (const [id, failure] of failures) {
      if (owingMail.has(id)) throw failure;
      failures.delete(id);
    }
  }

  /** A task that fails goes to the back, so that it keeps no other waiting. */
  async function sendOrPostpone(id: number): Promise<void> {
    try {
      await send(id);
      failures.delete(id);
    } catch (error) {
      failures.set(id, failureOfTask(id, error));
      dueAt.delete(id);
      dueAt.set(id, performance.now() + SCAN_EVERY_MS);
    }
  }

  async function send(id: number): Promise<void> {
    const task = (await board.read(id))?.task;
    if (!task || task.owed.length === 0) return;
    // This comes first, since it frees space that the mail may need.
    if (task.owed.some(({ about }) => about === 'attachments'))
      await session.attachments.release(task.attachments ?? [], holderOfAttachments(task));
    for (const { files } of task.owed)
      if (files)
        await session.attachments.release(
          files.ids.map((id) => ({ id })),
          files.holdName,
        );
    for (const owed of task.owed.filter(({ about }) => about === 'ending' || about === 'recall')) {
      // The same id each time, so that mail stored twice arrives once.
      const group = groupFrom(owed.about, task.createdAt, id, owed.event);
      await session.mail.store(owed.to, [{ id: idInGroup(group, 0), ...owedMessage(task, owed) }]);
      if (owed.about === 'ending') await report(task, 'done');
    }
    const lastSent = Math.max(...task.owed.map(({ event }) => event));
    await board.changeEvenIfRemoved(id, (current) => {
      const owed = current.owed.filter(({ event }) => event > lastSent);
      return owed.length === current.owed.length ? current : { ...current, owed };
    });
  }

  async function report({ mail, createdBy: from }: StoredTask, state: Receipt['state']): Promise<void> {
    if (mail) await session.receipts.store([receiptFor({ ...mail, from }, state)]);
  }

  board.on('written', onWritten);
  return loop;
}

/** The name under which a task holds its attachments. It is known before the task has an id. */
export const holderOfAttachments = ({
  mail,
  holdName = '',
}: Pick<StoredTask, 'mail' | 'holdName'>): string => (mail ? groupFrom(mail.id, mail.to) : holdName);
