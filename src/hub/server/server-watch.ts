import type { NatsLogin } from '../../broker/connection/dial.js';
import { whyUnfitForCluster } from '../../broker/server/server-versions.js';
import { versionsOf, whyOutOfSync } from '../../broker/server/system-link.js';
import { backoffMs, MINUTE } from '../../core/text/duration.js';
import { messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import { CLUSTER_SIZE } from '../cluster/cluster-config.js';

/** Longer than an election. */
const GRACE_MS = 15_000;

/**
 * Watches a cluster's member. Now and then nats-server 2.10 starts up with its routes, but never answers
 * a leader. The other two carry on, so only this shows that the cluster could not spare one of them.
 */
export class ServerWatch implements Service {
  readonly #login: NatsLogin;
  readonly #log: Logger;
  /** Unset for a server that somebody else runs. */
  readonly #restart: (() => void) | undefined;
  readonly #loop: Loop;
  readonly #versions: Loop;
  #outOfStepSince: number | undefined = performance.now();
  #restarts = 0;

  constructor(login: NatsLogin, restart: (() => void) | undefined, log: Logger) {
    this.#login = login;
    this.#restart = restart;
    this.#log = log;
    this.#loop = new Loop({ job: 'check nats-server', log, run: () => this.#check() });
    this.#versions = new Loop({
      job: "compare the hubs' servers",
      log,
      run: () => this.#compareVersions(),
      everyMs: GRACE_MS,
    });
  }

  start(): void {
    this.#loop.wake();
  }

  get isInStep(): boolean {
    return this.#outOfStepSince === undefined;
  }

  async stop(): Promise<void> {
    await Promise.all([this.#loop.stop(), this.#versions.stop()]);
    for (const key of [this, this.#login]) this.#log.problems.delete(key);
  }

  async #compareVersions(): Promise<void> {
    // If its own server does not answer, the other check reports that.
    const servers = await versionsOf(this.#login, CLUSTER_SIZE).catch(() => []);
    const [text, problems] = [whyUnfitForCluster(servers), this.#log.problems];
    const fix =
      'Start the first hub with --upgrade-server. Then stop both others, and start each with it too';
    if (text && !problems.has(this.#login)) this.#log.warn({ fix }, text);
    if (text) problems.set(this.#login, { code: 'cluster_servers', subject: 'nats-server', text, fix });
    else if (servers.length === CLUSTER_SIZE) problems.delete(this.#login);
  }

  async #check(): Promise<number> {
    const cause = await whyOutOfSync(this.#login).catch(messageOf);
    if (cause === undefined) {
      if (!this.isInStep) this.#versions.wake();
      this.#log.problems.delete(this);
      [this.#outOfStepSince, this.#restarts] = [undefined, 0];
      return 5000;
    }
    const since = (this.#outOfStepSince ??= performance.now());
    if (performance.now() - since > backoffMs(this.#restarts + 1, GRACE_MS, 10 * MINUTE)) {
      const advice = this.#restart ? 'starting it again' : 'if the other hubs are up, start it again';
      this.#log.warn({ cause }, `nats-server is out of step with the cluster; ${advice}`);
      this.#log.problems.set(this, {
        code: 'hub_out_of_step',
        subject: 'nats-server',
        text: `The server of the hub that answered does not follow the cluster's leader: ${cause}`,
        fix: `See that all three hubs are up, and reach each other's cluster ports${this.#restart ? '' : '. Then start that server again'}`,
      });
      this.#restart?.();
      [this.#outOfStepSince, this.#restarts] = [performance.now(), this.#restarts + 1];
    }
    return 1000;
  }
}
