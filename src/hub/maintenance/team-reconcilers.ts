import { PostriderError } from '../../core/errors.js';
import { type TeamReconcilerOptions, TeamReconciler } from './team-reconciler.js';

/** Runs a reconciler for each team, except while the store is being moved. */
export class TeamReconcilers {
  readonly #options: TeamReconcilerOptions;
  readonly #reconcilers = new Map<string, TeamReconciler>();
  #isPaused = true;

  constructor(options: TeamReconcilerOptions) {
    this.#options = options;
  }

  assertRunning(): void {
    if (this.#isPaused)
      throw new PostriderError('unreachable', "The hub's store is moving into its cluster: try again");
  }

  of(team: string): TeamReconciler {
    this.assertRunning();
    let reconciler = this.#reconcilers.get(team);
    if (!reconciler) {
      reconciler = new TeamReconciler(team, this.#options);
      this.#reconcilers.set(team, reconciler);
      reconciler.start();
    }
    return reconciler;
  }

  async remove(team: string): Promise<void> {
    const reconciler = this.#reconcilers.get(team);
    this.#reconcilers.delete(team);
    await reconciler?.stop();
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
    await Promise.all([...this.#reconcilers.keys()].map((team) => this.remove(team)));
  }
}
