import { SECOND } from '../core/duration.js';
import { hasCode, messageOf } from '../core/errors.js';
import { revokedInWords } from '../core/grants.js';
import type { HostContext } from './host-context.js';

const ASK_AGAIN_MS = 2 * SECOND;

/** NATS also turns a host away while it has yet to learn the team's account, so only the gateway's word counts. */
export function watchForRevocation({ team, host, link, gateway, log }: HostContext): void {
  let askAt = 0;
  async function ask(): Promise<void> {
    askAt = Infinity;
    try {
      await (await gateway.admin()).releaseAgents([]);
    } catch (error) {
      const cause = messageOf(error);
      if (hasCode(error, 'unauthenticated') && cause.startsWith(revokedInWords('host', host, team))) {
        log.error(
          {},
          `${cause}. Only mail between this host's own agents is still carried. To return, run "postrider join" with a new invitation, and mount again`,
        );
        await link.close();
        return;
      }
    }
    askAt = performance.now() + ASK_AGAIN_MS;
  }
  link.on('away', (cause) => {
    if (/authoriz|authenticat/i.test(cause) && performance.now() >= askAt) void ask();
  });
}
