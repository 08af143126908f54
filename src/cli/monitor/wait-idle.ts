import type { Postrider } from '../../client/postrider.js';
import { hasCode } from '../../core/errors.js';
import type { TeamStatus } from '../../core/monitoring/team-status.js';
import { pause } from '../../platform/async/abort.js';

const POLL_EVERY_MS = 500;

/** Who is at work or is about to be, and whose state nobody knows. */
export function whoIsBusy({ agents, hosts }: TeamStatus, asker: string | undefined): string[] {
  return agents.flatMap(({ name, host, layout, state, undelivered, unread, unsent }) => {
    if (name === asker || (host && !layout)) return [];
    if (host && !hosts.some((one) => one.name === host && one.online)) return `${name} (its host is offline)`;
    if (state === 'working') return name;
    return (unsent ?? (state === 'idle' ? (undelivered ?? unread) : undefined)) ? `${name} (mail waits)` : [];
  });
}

/** Two polls in a row must agree, since work can pass from one agent to another while a single poll is under way. */
export async function awaitIdle(
  client: Postrider,
  { asker, signal }: { asker: string | undefined; signal: AbortSignal },
): Promise<boolean> {
  for (let idlePolls = 0; !signal.aborted;) {
    try {
      idlePolls = whoIsBusy(await client.teamStatus({ signal }), asker).length === 0 ? idlePolls + 1 : 0;
    } catch (error) {
      if (!hasCode(error, 'unreachable', 'cancelled')) throw error;
      idlePolls = 0;
    }
    if (idlePolls === 2) return true;
    await pause(POLL_EVERY_MS, signal);
  }
  return false;
}
