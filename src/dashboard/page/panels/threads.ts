import { stageOf, type TeamEvent } from '../../../core/monitoring/team-status.js';

export interface Post {
  id: string;
  sent: TeamEvent;
  /** The furthest event of each recipient's copy. */
  copies: Map<string, TeamEvent>;
}

/** A reply joins the thread of what it answers. The thread with the latest post comes first. */
export function threadsIn(events: TeamEvent[]): [Post, ...Post[]][] {
  const posts = new Map<string, Post>();
  for (const event of events) {
    const { messageId: id = '', type, to = '' } = event;
    if (type === 'mail.sent' && !posts.has(id)) posts.set(id, { id, sent: event, copies: new Map() });
    const copies = posts.get(id)?.copies;
    if (stageOf(event) > stageOf(copies?.get(to))) copies?.set(to, event);
  }
  const roots = new Map<string, string>();
  const threads = new Map<string, [Post, ...Post[]]>();
  for (const post of posts.values()) {
    const { replyTo = post.id } = post.sent;
    const root = roots.get(replyTo) ?? replyTo;
    roots.set(post.id, root);
    const earlier = threads.get(root);
    threads.delete(root);
    threads.set(root, earlier ? [...earlier, post] : [post]);
  }
  return [...threads.values()].reverse();
}
