import type { JSX } from 'preact';
import { between } from '../../../core/text/duration.js';
import type { Overview } from '../../../core/monitoring/overview.js';
import { stageOf, type TeamEvent } from '../../../core/monitoring/team-status.js';
import { printable } from '../../../core/text/text.js';
import { Panel, Quiet } from './panel.js';

const MAX_THREADS = 50;

interface Post {
  id: string;
  sent: TeamEvent;
  /** The furthest event of each recipient's copy. */
  copies: Map<string, TeamEvent>;
}

/** A reply joins the thread of what it answers. The thread with the latest post comes first. */
function threadsIn(events: TeamEvent[]): [Post, ...Post[]][] {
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

function Message({ post: { id, sent, copies }, now }: { post: Post; now: string }): JSX.Element {
  return (
    <li class="post">
      <p class="head">
        <strong>{sent.from}</strong> to
        {[...copies].map(([to, { type, reason }]) => (
          <span key={to}>
            <strong>{to}</strong>{' '}
            <span class={`tag ${type.slice('mail.'.length)}`} title={reason}>
              {type.slice('mail.'.length)}
            </span>
          </span>
        ))}
        {sent.kind !== 'message' && <span class="tag">{sent.kind}</span>}
        <time dateTime={sent.at} title={`${sent.at}, id ${id}`}>
          {between(sent.at, now)} ago
        </time>
      </p>
      <p class="body" dir="auto">
        {printable((sent.text ?? '').replaceAll('\r\n', '\n'))}
      </p>
    </li>
  );
}

export function Conversations({
  overview,
  chosen,
  showAll,
}: {
  overview: Overview;
  chosen?: string;
  showAll: () => void;
}): JSX.Element {
  const concerns = ({ sent, copies }: Post): boolean =>
    chosen === undefined || sent.from === chosen || copies.has(chosen);
  const threads = threadsIn(overview.mail).filter((thread) => thread.some(concerns));
  return (
    <Panel id="conversations" title={chosen === undefined ? 'Conversations' : `Conversations of ${chosen}`}>
      {chosen !== undefined && <button onClick={showAll}>Show everybody's</button>}
      {threads.length === 0 && (
        <Quiet>None lately. The hub remembers only what has passed since it started.</Quiet>
      )}
      <div class="scroller" tabindex={0} role="group" aria-label="Threads, latest first">
        {threads.slice(0, MAX_THREADS).map((thread) => (
          <ol key={thread[0].id} class="thread">
            {thread.map((post) => (
              <Message key={post.id} post={post} now={overview.status.at} />
            ))}
          </ol>
        ))}
      </div>
    </Panel>
  );
}
