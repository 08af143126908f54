// Statuses and replies that a line has gained here go to whoever has its other end.
import { DEFAULT_PRIORITY } from '../../../core/mail/message.js';
import { type Crew, isPiCrewPeer } from '../crew.js';
import { isFurther, type Line } from '../line-format.js';
import { lineKey, type LineRecord } from '../records.js';
import type { Run } from '../run.js';
import { type LineUpdate, updateDraft } from '../wire.js';
import type { ScanResult } from './scan-result.js';

function updateOf(run: Run, id: string, record: LineRecord, line: Line | undefined): LineUpdate | undefined {
  const { status: own, deliveredAt, repliedAt, replyContent } = line ?? {};
  const listed = record.dialect === 'real' ? run.deliveries.statusOf(id) : undefined;
  const furthest = listed && isFurther(listed, own) ? listed : own;
  const status = furthest && isFurther(furthest, record.status) ? furthest : undefined;
  const isReplied =
    repliedAt !== undefined && replyContent !== undefined && repliedAt > (record.repliedAt ?? '');
  const reply = isReplied ? { repliedAt, replyContent } : undefined;
  return (status ?? reply) && { id, status, deliveredAt, reply };
}

/** `seen` holds the ids that may have changed, each with its line if that has just been read. */
export function sendLineUpdates(
  crew: Crew,
  run: Run,
  seen: ReadonlyMap<string, Line | undefined>,
  scan: ScanResult,
): void {
  const byRoute = new Map<string, { agent: string; peer: string; updates: LineUpdate[] }>();
  for (const [id, line] of seen) {
    const key = lineKey(run.id, 'mail', id);
    const record = crew.records.lines.get(key);
    const update = record?.link && updateOf(run, id, record, line);
    if (!record?.link || !update) continue;
    const { status = record.status, reply } = update;
    crew.records.lines.put(key, { ...record, status, repliedAt: reply?.repliedAt ?? record.repliedAt });
    const { agent, peer, teamId, isOwn, isNative } = record.link;
    if (!crew.isLocal(agent)) continue;
    if (!isOwn) scan.changedInboxes.add(agent);
    if (isNative && isPiCrewPeer(crew.member(peer))) {
      const route = byRoute.get(`${agent}/${peer}`) ?? { agent, peer, updates: [] };
      byRoute.set(`${agent}/${peer}`, route);
      route.updates.push(update);
    } else if (reply && !isNative && !isOwn && !record.isAnswered && crew.member(peer)) {
      // The tool's `respond` puts its reply into the original, and writes its own line to a task.
      const head = { from: agent, to: [peer], kind: 'response' as const, priority: DEFAULT_PRIORITY };
      const replyId = scan.add({ ...head, replyTo: teamId, content: { body: reply.replyContent } });
      crew.records.references.put(replyId, { run: run.id });
    }
  }
  for (const { agent, peer, updates } of byRoute.values())
    scan.add(updateDraft(agent, peer, { type: 'news', run: run.id, news: updates }));
}
