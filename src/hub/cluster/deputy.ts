import { existsSync, readdirSync } from 'node:fs';
import { type TeamAccess, TeamLink } from '../../broker/team-link.js';
import type { Logger } from '../../core/logger.js';
import { Loop } from '../../platform/loop.js';
import { forgetTroubles } from '../../platform/troubles.js';
import { Housekeeper, SWEEP_EVERY_MS } from '../housekeeper.js';
import { Returns, returnsOf } from '../returns.js';

/** Whether a deputy has left returned mail here for which the store had no room. Nobody else would send it. */
export const hasMailToReturn = (folder: string, team: string): boolean =>
  existsSync(returnsOf(folder, team)) &&
  readdirSync(returnsOf(folder, team)).some((name) => name.endsWith('.json'));

/**
 * Tidies a team's mail while the first hub is away, since readers rely on settled mail being removed.
 * Every step of that is safe to repeat, so it does no harm that both joined hubs take it up.
 */
export class Deputy {
  readonly #link: TeamLink;
  readonly #loop: Loop;
  readonly #log: Logger;
  #housekeeper: Housekeeper | undefined;

  constructor(access: TeamAccess, folder: string, hubLog: Logger) {
    const log = (this.#log = hubLog.child({ team: access.team }));
    this.#loop = new Loop({
      job: 'tidy the mail store',
      log,
      run: () => this.#tidy(),
      everyMs: SWEEP_EVERY_MS,
    });
    this.#link = new TeamLink(access, log).on('connect', (session) => {
      this.#housekeeper = new Housekeeper(session, new Returns(session, returnsOf(folder, access.team), log));
      this.#loop.wake();
    });
    this.#link.start();
  }

  async close(): Promise<void> {
    await Promise.all([this.#loop.stop(), this.#link.close()]);
    forgetTroubles(this.#log);
  }

  async #tidy(): Promise<number | undefined> {
    const { session } = this.#link;
    try {
      return session && (await this.#housekeeper?.sweep()) ? 0 : undefined;
    } catch (error) {
      if (session?.signal.aborted) return undefined;
      throw error;
    }
  }
}
