import { isFinished } from '../../core/vocabulary.js';
import { IdSets, type TaskSummary } from './task-summary.js';

type Blocked = Pick<TaskSummary, 'blockedBy' | 'runAnyway'>;

interface Lookup {
  get(id: number): TaskSummary | undefined;
  /** Whether the task was removed so long ago that nothing is left of it. */
  isErased(id: number): boolean;
}

const isDead = ({ status, removed }: TaskSummary): boolean =>
  (status === 'failed' || status === 'cancelled') && removed !== 'deleted';

/** Which tasks wait for which, and which can never start. */
export class Dependencies {
  readonly #tasks: Lookup;
  readonly #dependents = new IdSets<number>();
  /** Failed and cancelled tasks that others name as blockers. */
  readonly #deadBlockers = new Set<number>();
  #stuck: Map<number, TaskSummary> | undefined;

  constructor(tasks: Lookup) {
    this.#tasks = tasks;
  }

  /** Call once the lookup shows the change. */
  onChanged(id: number, old: TaskSummary | undefined): void {
    const now = this.#tasks.get(id);
    const neighbours = [id, ...(old?.blockedBy ?? []), ...(now?.blockedBy ?? [])];
    const isNearDeadBlocker = (): boolean =>
      neighbours.some((other) => this.#deadBlockers.has(other) || this.#stuck?.has(other));
    const wasNearDeadBlocker = isNearDeadBlocker();
    for (const blocker of old?.blockedBy ?? []) this.#dependents.set(blocker, id, false);
    for (const blocker of now?.blockedBy ?? []) this.#dependents.set(blocker, id, true);
    for (const touched of neighbours) {
      const task = this.#tasks.get(touched);
      if (task && isDead(task) && this.#dependents.count(touched) > 0) this.#deadBlockers.add(touched);
      else this.#deadBlockers.delete(touched);
    }
    if (wasNearDeadBlocker || isNearDeadBlocker()) this.#stuck = undefined;
  }

  dependentsOf(id: number): TaskSummary[] {
    return this.#dependents.get(id).flatMap((dependent) => this.#tasks.get(dependent) ?? []);
  }

  /** A blocker that this gateway has not seen yet, or cannot read, still blocks the task. */
  blocks(blockerId: number, { runAnyway }: Blocked): boolean {
    const blocker = this.#tasks.get(blockerId);
    if (!blocker) return !this.#tasks.isErased(blockerId);
    return !isFinished(blocker.status) || (isDead(blocker) && !runAnyway);
  }

  openBlockers(task: Blocked): number[] {
    return task.blockedBy.filter((id) => this.blocks(id, task));
  }

  /** The open blockers that will stay so unless somebody steps in. */
  deadBlockers(task: Blocked): number[] {
    return this.openBlockers(task).filter((id) => this.#deadBlockers.has(id) || this.stuck().has(id));
  }

  /** Pending tasks behind a failed or cancelled one, however far. */
  stuck(): ReadonlyMap<number, TaskSummary> {
    if (this.#stuck) return this.#stuck;
    const stuck = (this.#stuck = new Map<number, TaskSummary>());
    const causes = [...this.#deadBlockers];
    for (const cause of causes) {
      for (const task of this.dependentsOf(cause)) {
        if (task.status !== 'pending' || stuck.has(task.id) || !this.blocks(cause, task)) continue;
        stuck.set(task.id, task);
        causes.push(task.id);
      }
    }
    return stuck;
  }

  /** If waiting for these blockers would make the task wait for itself: the ids of that cycle. */
  cycleThrough(id: number, blockers: number[]): number[] | undefined {
    const reachedFrom = new Map(blockers.map((blocker) => [blocker, id]));
    for (const [current] of reachedFrom) {
      if (current === id) break;
      for (const next of this.#tasks.get(current)?.blockedBy ?? [])
        if (!reachedFrom.has(next)) reachedFrom.set(next, current);
    }
    if (!reachedFrom.has(id)) return undefined;
    const cycle = [id];
    for (let at = reachedFrom.get(id); at !== undefined && at !== id; at = reachedFrom.get(at))
      cycle.push(at);
    return [id, ...cycle.reverse()];
  }
}
