import { PostriderError } from '../core/errors.js';
import { type StewardOptions, TeamSteward } from './team-steward.js';

/** A steward for each team, except while the store is being moved. */
export class Stewards {
  readonly #options: StewardOptions;
  readonly #stewards = new Map<string, TeamSteward>();
  #isPaused = true;

  constructor(options: StewardOptions) {
    this.#options = options;
  }

  assertRunning(): void {
    if (this.#isPaused)
      throw new PostriderError('unreachable', "The hub's store is moving into its cluster: try again");
  }

  readonly of = (team: string): TeamSteward => {
    this.assertRunning();
    const steward = this.#stewards.get(team) ?? new TeamSteward(team, this.#options);
    this.#stewards.set(team, steward);
    return steward;
  };

  async dismiss(team: string): Promise<void> {
    const steward = this.#stewards.get(team);
    this.#stewards.delete(team);
    await steward?.close();
  }

  /** A team that cannot be set up keeps trying, and does not keep the others waiting. */
  async resume(signal: AbortSignal): Promise<void> {
    this.#isPaused = false;
    await Promise.allSettled(
      this.#options.registry.names().map((team) => this.of(team).link.sessionSoon(signal)),
    );
  }

  async pause(): Promise<void> {
    this.#isPaused = true;
    const stewards = [...this.#stewards.values()];
    this.#stewards.clear();
    await Promise.all(stewards.map((steward) => steward.close()));
  }
}
