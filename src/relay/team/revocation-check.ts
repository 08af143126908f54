import { SECOND } from '../../core/text/duration.js';
import { hasReason, messageOf } from '../../core/errors.js';
import type { HostContext } from '../host-context.js';

const ASK_AGAIN_MS = 2 * SECOND;

/** Asks the gateway whether this host is revoked. A refusal by NATS is no proof: it may not know the team's account yet. */
export class RevocationCheck {
  readonly #context: HostContext;
  #askAt = 0;

  constructor(context: HostContext) {
    this.#context = context;
  }

  onFailedConnection(error: unknown): void {
    if (hasReason(error, 'turned_away') && performance.now() >= this.#askAt) void this.#ask();
  }

  async #ask(): Promise<void> {
    const { host, link, gateway, log } = this.#context;
    this.#askAt = Infinity;
    try {
      // This call changes nothing, and fails for a revoked host.
      await (await gateway.admin()).releaseAgents([]);
    } catch (error) {
      if (hasReason(error, 'revoked')) {
        const text = `${messageOf(error)}. Only mail between this host's own agents is still carried`;
        const fix = 'To return, run "postrider join" with a new invitation, and mount again';
        log.error({}, `${text}. ${fix}`);
        log.problems.set(this, { code: 'host_revoked', subject: host, text, fix });
        await link.stop();
        return;
      }
    }
    this.#askAt = performance.now() + ASK_AGAIN_MS;
  }
}
