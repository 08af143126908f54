import type { NatsLogin } from '../../broker/dial.js';
import { whyOutOfStep } from '../../broker/system-link.js';
import { backoffMs, MINUTE } from '../../core/duration.js';
import { messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { Loop } from '../../platform/loop.js';

/** Longer than an election. */
const PATIENCE_MS = 15_000;

/**
 * Watches a cluster's member. Now and then nats-server 2.10 starts up mute: it has its routes, and never answers
 * a leader. The other two carry on, so only this shows that the cluster could not spare one of them.
 */
export class ServerWatch {
  readonly #login: NatsLogin;
  readonly #log: Logger;
  /** Unset for a server that somebody else runs. */
  readonly #restart: (() => void) | undefined;
  readonly #loop: Loop;
  #outOfStepSince: number | undefined = performance.now();
  #restarts = 0;

  constructor(login: NatsLogin, restart: (() => void) | undefined, log: Logger) {
    this.#login = login;
    this.#restart = restart;
    this.#log = log;
    this.#loop = new Loop({ job: 'check nats-server', log, run: () => this.#check() });
    this.#loop.wake();
  }

  get isInStep(): boolean {
    return this.#outOfStepSince === undefined;
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #check(): Promise<number> {
    const cause = await whyOutOfStep(this.#login).catch(messageOf);
    if (cause === undefined) {
      [this.#outOfStepSince, this.#restarts] = [undefined, 0];
      return 5000;
    }
    const since = (this.#outOfStepSince ??= performance.now());
    if (performance.now() - since > backoffMs(this.#restarts + 1, PATIENCE_MS, 10 * MINUTE)) {
      const advice = this.#restart ? 'starting it again' : 'if the other hubs are up, start it again';
      this.#log.warn({ cause }, `nats-server is out of step with the cluster; ${advice}`);
      this.#restart?.();
      [this.#outOfStepSince, this.#restarts] = [performance.now(), this.#restarts + 1];
    }
    return 1000;
  }
}
