import type { Postrider } from '../../client/postrider.js';
import { hasCode } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { aborted, pause, Scope } from '../../platform/async/abort.js';
import { Loop } from '../../platform/async/loop.js';
import { CLOSING_MS } from '../call.js';

const AT_ONCE = 1000;

/** Acknowledges mail that has been handed over, through any outage. */
export class Acknowledger {
  readonly #client: Postrider;
  readonly #loop: Loop;
  readonly #ids = new Set<string>();
  readonly #life = new Scope([]);

  constructor(client: Postrider, log: Logger) {
    this.#client = client;
    this.#loop = new Loop({ job: 'acknowledge mail', log, run: () => this.#acknowledge() });
  }

  add(id: string): void {
    this.#ids.add(id);
    this.#loop.wake();
  }

  /** Makes a last try once `lastAdded` has resolved. What is left comes again in the next session, with the same id. */
  async stop(lastAdded: Promise<unknown>): Promise<void> {
    void pause(CLOSING_MS, this.#life.signal).then(this.#life.end);
    await Promise.race([lastAdded, aborted(this.#life.signal)]);
    await this.#loop.runNow();
    this.#life.end();
    await this.#loop.stop();
  }

  async #acknowledge(): Promise<void> {
    while (this.#ids.size > 0) {
      const ids = [...this.#ids].slice(0, AT_ONCE);
      await this.#client.acknowledge(ids, { signal: this.#life.signal }).catch((error: unknown) => {
        // The hub has lost one, and has settled the others.
        if (!hasCode(error, 'not_found')) throw error;
      });
      for (const id of ids) this.#ids.delete(id);
    }
  }
}
