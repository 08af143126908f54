import type { TeamLink } from '../../broker/connection/team-link.js';
import { MINUTE } from '../../core/text/duration.js';
import type { Roster } from '../../core/team/roster.js';
import { onAbort } from '../../platform/async/abort.js';
import type { Call } from '../server/calls.js';
import { principalOf, refusalOfToken } from './principal.js';

/** Ends a call at the moment when its token is revoked, replaced or expires. */
export function watchToken(call: Call, link: TeamLink, first: Roster, secretHash: string): void {
  let timer: NodeJS.Timeout | undefined;
  function check(): void {
    clearTimeout(timer);
    const roster = link.roster ?? first;
    const grant = principalOf(roster, secretHash)?.grant;
    if (!grant) call.refuse(refusalOfToken(roster, secretHash));
    // Timers do not follow the wall clock through a suspension or a correction.
    else if (grant.expiresAtMs) timer = setTimeout(check, Math.min(grant.expiresAtMs - Date.now(), MINUTE));
  }
  link.on('roster', check);
  check();
  onAbort(call.signal, () => {
    clearTimeout(timer);
    link.off('roster', check);
  });
}
