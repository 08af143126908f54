// Moves statuses and replies forward, in delivery.json or in the lines themselves.
import { PostriderError } from '../../../core/errors.js';
import type { Crew } from '../crew.js';
import { logNamed } from '../files/run-folder.js';
import { isFurther, readLine, type Status, withFields } from '../line-format.js';
import { lineKey } from '../records.js';
import type { Run } from '../run.js';
import type { Amendment } from './plan.js';

function amended(row: string, { dialect, status, deliveredAt, reply }: Amendment): string {
  try {
    const line = readLine(row, 'mail');
    const moves = dialect === 'described' && status !== undefined && isFurther(status, line.status);
    const isReplied = reply !== undefined && reply.repliedAt > (line.repliedAt ?? '');
    if (!moves && !isReplied) return row;
    const moved = { status, deliveredAt: line.deliveredAt ?? deliveredAt };
    return withFields(line.text, { ...(moves && moved), ...(isReplied && reply) });
  } catch (error) {
    if (error instanceof PostriderError) return row;
    throw error;
  }
}

/** Safe to repeat. */
export async function amend({ records }: Crew, run: Run, amendments: Amendment[]): Promise<void> {
  const statuses = new Map<string, Status>();
  const byLog = new Map<string, Amendment[]>();
  for (const amendment of amendments) {
    const { id, log, dialect, status, reply } = amendment;
    // Noted first, so that the change is not taken for one of the tool's and sent back.
    const record = records.lines.get(lineKey(run.id, 'mail', id));
    if (record?.link) {
      const furthest = status && isFurther(status, record.status) ? status : record.status;
      const repliedAt =
        reply && reply.repliedAt > (record.repliedAt ?? '') ? reply.repliedAt : record.repliedAt;
      records.lines.put(lineKey(run.id, 'mail', id), { ...record, status: furthest, repliedAt });
    }
    if (dialect === 'real' && status && status !== 'rejected' && isFurther(status, statuses.get(id)))
      statuses.set(id, status);
    if (dialect === 'described' || reply) byLog.set(log, [...(byLog.get(log) ?? []), amendment]);
  }
  if (statuses.size > 0) {
    await run.folder.makeFolderFor(logNamed('mailbox/inbox.jsonl'));
    await run.deliveries.raise(statuses);
  }
  for (const [log, some] of byLog) {
    const edits = new Map<string, (row: string) => string>();
    for (const amendment of some) {
      const earlier = edits.get(amendment.id) ?? String;
      edits.set(amendment.id, (row) => amended(earlier(row), amendment));
    }
    await run.folder.makeFolderFor(logNamed(log));
    const hasUnlockedWriters = some.some(({ dialect }) => dialect === 'described');
    await run.writer(log).edit(edits, { hasUnlockedWriters });
  }
}
