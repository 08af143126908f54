import { MIB } from '../../core/mail/limits.js';
import type { Mail } from '../../core/mail/message.js';
import { Scope, within } from '../../platform/async/abort.js';
import type { Caller } from '../auth/caller.js';
import { MailFeed } from './mail-feed.js';

/** The agent's unacknowledged mail, or else the first that comes within the wait. */
export async function fetchMail(
  caller: Caller,
  agent: string,
  { waitMs, limit }: { waitMs: number; limit: number },
): Promise<Mail[]> {
  const messages: Mail[] = [];
  let length = 0;
  function read(scope: Scope, { isWaiting }: { isWaiting: boolean }): Promise<void> {
    const feed = new MailFeed(agent, (message) => {
      // One that is left out must not be followed by a later one.
      if (scope.signal.aborted) return Promise.resolve();
      messages.push(message);
      length += message.content.body.length + (message.content.data?.length ?? 0);
      if (messages.length === limit || length >= MIB) scope.end();
      // After those that came with it.
      else if (isWaiting) setImmediate(() => scope.end());
      return Promise.resolve();
    });
    return within(scope, (signal) => feed.stream({ ...caller, signal }, { stopWhenEmpty: !isWaiting }));
  }
  await read(new Scope([caller.signal]), { isWaiting: false });
  if (messages.length > 0 || waitMs === 0) return messages;
  await caller.presence.addListener(caller.session, { agent }, caller.signal);
  await read(new Scope([caller.signal], waitMs), { isWaiting: true });
  return messages;
}
