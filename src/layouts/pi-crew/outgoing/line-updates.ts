// Statuses and replies that a line has gained here go to whoever has its other end.
import { DEFAULT_PRIORITY } from '../../../core/mail/message.js';
import { type Crew, isCrewmate } from '../crew.js';
import { isFurther, type Line } from '../line-format.js';
import { lineKey, type LineRecord } from '../records.js';
import type { Run } from '../run.js';
import { type News, updateDraft } from '../wire.js';
import type { ScanResult } from './scan-result.js';

function newsOf(run: Run, id: string, record: LineRecord, line: Line | undefined): News | undefined {
  const { status: own, deliveredAt, repliedAt, replyContent } = line ?? {};
  const listed = record.dialect === 'real' ? run.deliveries.statusOf(id) : undefined;
  const furthest = listed && isFurther(listed, own) ? listed : own;
  const status = furthest && isFurther(furthest, record.status) ? furthest : undefined;
  const isReplied =
    repliedAt !== undefined && replyContent !== undefined && repliedAt > (record.repliedAt ?? '');
  const reply = isReplied ? { repliedAt, replyContent } : undefined;
  return (status ?? reply) && { id, status, deliveredAt, reply };
}

/** `seen` holds the ids worth a look, each with its line if that has just been read. */
export function passOnNews(
  crew: Crew,
  run: Run,
  seen: ReadonlyMap<string, Line | undefined>,
  batch: ScanResult,
): void {
  const byRoute = new Map<string, { agent: string; peer: string; news: News[] }>();
  for (const [id, line] of seen) {
    const key = lineKey(run.id, 'mail', id);
    const record = crew.records.lines.get(key);
    const news = record?.link && newsOf(run, id, record, line);
    if (!record?.link || !news) continue;
    const { status = record.status, reply } = news;
    crew.records.lines.put(key, { ...record, status, repliedAt: reply?.repliedAt ?? record.repliedAt });
    const { agent, peer, teamId, isOwn, isNative } = record.link;
    if (!crew.isLocal(agent)) continue;
    if (!isOwn) batch.changedInboxes.add(agent);
    if (isNative && isCrewmate(crew.member(peer))) {
      const route = byRoute.get(`${agent}/${peer}`) ?? { agent, peer, news: [] };
      byRoute.set(`${agent}/${peer}`, route);
      route.news.push(news);
    } else if (reply && !isNative && !isOwn && !record.isAnswered && crew.member(peer)) {
      // The tool's `respond` puts its reply into the original, and writes its own line to a task.
      const head = { from: agent, to: [peer], kind: 'response' as const, priority: DEFAULT_PRIORITY };
      const replyId = batch.add({ ...head, replyTo: teamId, content: { body: reply.replyContent } });
      crew.records.references.put(replyId, { run: run.id });
    }
  }
  for (const { agent, peer, news } of byRoute.values())
    batch.add(updateDraft(agent, peer, { type: 'news', run: run.id, news }));
}
