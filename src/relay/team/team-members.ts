import { EventEmitter } from 'node:events';
import type { TeamLink } from '../../broker/connection/team-link.js';
import { PostriderError } from '../../core/errors.js';
import type { Roster } from '../../core/team/roster.js';
import { aborted, Scope, within } from '../../platform/async/abort.js';
import type { MountRef } from '../host-context.js';

const REFRESH_TIMEOUT_MS = 2000;

/** Who is in the team, and which of them this host serves. On `change`, `TeamRelay` serves its mounts again. */
export class TeamMembers extends EventEmitter<{ change: [] }> {
  /** The mount of each agent that this host serves. */
  local: ReadonlyMap<string, MountRef> = new Map();
  readonly #team: string;
  readonly #link: TeamLink;
  /** Resolves when the first attempt to reach the hub has ended, whether or not it succeeded. */
  readonly #firstAttempt: Promise<unknown>;

  constructor(team: string, link: TeamLink) {
    super();
    this.#team = team;
    this.#link = link;
    this.#firstAttempt = new Promise((resolve) => link.once('connect', resolve).once('away', resolve));
    link.on('roster', this.notifyChanged);
  }

  /** Call when an agent has shut down or come back, or when a mount has new folders to watch. */
  readonly notifyChanged = (): void => {
    this.emit('change');
  };

  roster(): Roster {
    if (this.#link.roster) return this.#link.roster;
    throw new PostriderError('wrong_state', `This home has no roster of team ${this.#team}`);
  }

  /** Asks the hub, and falls back on the last known roster if no answer comes soon. */
  async newestRoster(): Promise<Roster> {
    const refreshed = this.#firstAttempt.then(() => this.#link.session?.refreshRoster()).catch(() => null);
    await within(new Scope([], REFRESH_TIMEOUT_MS), (timeout) => Promise.race([refreshed, aborted(timeout)]));
    return this.roster();
  }
}
