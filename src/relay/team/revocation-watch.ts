import { SECOND } from '../../core/text/duration.js';
import { hasReason, messageOf } from '../../core/errors.js';
import type { HostContext } from '../host-context.js';

const ASK_AGAIN_MS = 2 * SECOND;

/**
 * NATS also turns a host away while it has yet to learn the team's account, so only the gateway's word counts.
 * Returns a listener for each failure to connect.
 */
export function watchForRevocation(context: HostContext): (error: unknown) => void {
  const { host, link, gateway, log } = context;
  let askAt = 0;
  async function ask(): Promise<void> {
    askAt = Infinity;
    try {
      await (await gateway.admin()).releaseAgents([]);
    } catch (error) {
      if (hasReason(error, 'revoked')) {
        const text = `${messageOf(error)}. Only mail between this host's own agents is still carried`;
        const fix = 'To return, run "postrider join" with a new invitation, and mount again';
        log.error({}, `${text}. ${fix}`);
        log.problems.set(ask, { code: 'host_revoked', subject: host, text, fix });
        await link.close();
        return;
      }
    }
    askAt = performance.now() + ASK_AGAIN_MS;
  }
  return (error) => {
    if (hasReason(error, 'turned_away') && performance.now() >= askAt) void ask();
  };
}
