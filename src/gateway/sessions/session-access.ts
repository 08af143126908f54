// Whom a session may act as, and for how long.
import { PostriderError } from '../../core/errors.js';
import type { Roster } from '../../core/team/roster.js';
import { registrationOf } from '../../core/team/session-names.js';
import { quoted } from '../../core/text/text.js';
import type { SessionClaim } from '../../identity/session-tokens.js';
import { onAbort } from '../../platform/async/abort.js';
import type { Caller } from '../auth/caller.js';
import type { Principal } from '../auth/principal.js';
import type { SessionCall } from './mailboxes.js';

export const nameReleased = (agent: string): PostriderError =>
  new PostriderError('wrong_state', `The name ${quoted(agent)} was released, or has moved elsewhere`, {
    reason: 'name_released',
    subject: agent,
  });

/** Throws that error now, or ends the call with it later, unless the roster passes the test. */
export async function requireThroughout(
  { session, link }: Caller,
  call: SessionCall,
  test: (roster: Roster) => boolean,
  refusal: () => PostriderError,
): Promise<void> {
  if (!(await session.rosterAllows(test))) throw refusal();
  const check = (roster: Roster): void => {
    if (!test(roster)) call.refuse(refusal());
  };
  link.on('roster', check);
  onAbort(call.signal, () => link.off('roster', check));
  check(session.roster());
}

/** `caller` is the host or the token from which the session's token was made. */
export async function sessionPrincipal(
  caller: Caller,
  { agent, id }: SessionClaim,
  call: SessionCall,
): Promise<Principal> {
  const { principal, session, mailboxes } = caller;
  const { type, name, grant, task, isSpawned } = principal;
  if (task) throw new PostriderError('denied', "A task's token has no sessions", { reason: 'task_token' });
  function isRegistered(roster: Roster): boolean {
    const { owner, origin } = registrationOf(roster.agent(agent)) ?? {};
    // A spawned agent has its host's grant, and must not speak for the host's other sessions.
    return (
      owner === grant.secretHash && (!isSpawned || origin === registrationOf(roster.agent(name))?.origin)
    );
  }
  const isOwn = (roster: Roster): boolean =>
    id === undefined
      ? type === 'host' && roster.hasFolderOn(name, agent)
      : (type === 'agent' && name === agent) || isRegistered(roster);
  await requireThroughout(caller, call, isOwn, () => nameReleased(agent));
  if (id !== undefined)
    await mailboxes.admit(
      session,
      { agent, id, call },
      registrationOf(session.roster().agent(agent))?.origin,
    );
  return { type: 'agent', name: agent, grant, isSession: true };
}
