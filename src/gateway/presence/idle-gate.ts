import { idInGroup, newGroup } from '../../core/mail/message-id.js';
import { POSTMASTER } from '../../core/team/names.js';
import { groupFrom } from '../../identity/secrets.js';
import type { Caller } from '../auth/caller.js';

/** Undefined if the agent's idle notice may go on. Otherwise the gate's feedback, which has been mailed to it. */
export async function checkIdle(
  { gates, session, signal }: Caller,
  agent: string,
  key: string | undefined,
): Promise<string | undefined> {
  const feedback = await gates.find('TeammateIdle', session.roster())?.({ teammate_name: agent }, signal);
  if (feedback === undefined) return undefined;
  const id = idInGroup(key === undefined ? newGroup() : groupFrom('idle refused', agent, key), 0);
  const content = { body: feedback, data: JSON.stringify({ gate: 'TeammateIdle' }) };
  const createdAt = new Date().toISOString();
  await session.mail.store(agent, [
    { id, from: POSTMASTER, kind: 'notice', priority: 0, createdAt, content },
  ]);
  return feedback;
}
