import { CAUGHT_UP } from '../broker/reading/follow.js';
import { keepReading } from '../broker/reading/keep-reading.js';
import type { Session, TeamLink } from '../broker/connection/team-link.js';
import type { Logger } from '../core/monitoring/logger.js';
import { Condition } from '../platform/async/condition.js';
import { Scope, within } from '../platform/async/abort.js';
import type { Loop } from '../platform/async/loop.js';
import type { Service } from '../platform/async/service.js';
import { Board, boardUnreachableError } from './board.js';
import { Claims } from './claims.js';
import { createTaskNotifier } from './maintenance/task-notifier.js';
import { createLeaseRevoker } from './maintenance/lease-revoker.js';
import { createPruner } from './maintenance/pruner.js';
import { createQuestionCloser } from './maintenance/question-closer.js';
import type { UsedIds } from './index/used-ids.js';

const JOBS = [createTaskNotifier, createPruner, createQuestionCloser, createLeaseRevoker];

export interface LoadedBoard {
  board: Board;
  claims: Claims;
}

/**
 * Keeps a view of the board, and runs its maintenance jobs. The view is rebuilt after every outage, so a
 * lease's time only runs while this gateway could have seen a renewal.
 */
export class BoardLoader implements Service {
  readonly #link: TeamLink;
  readonly #log: Logger;
  readonly #usedIds: UsedIds;
  readonly #changes = new Condition();
  readonly #stopping = new AbortController();
  #running: Promise<void> | undefined;
  #view: LoadedBoard | undefined;

  constructor(link: TeamLink, log: Logger, usedIds: UsedIds) {
    this.#link = link;
    this.#log = log;
    this.#usedIds = usedIds;
  }

  start(): void {
    this.#running = keepReading({
      link: this.#link,
      log: this.#log,
      until: this.#stopping.signal,
      read: (session, run) => this.#read(session, run),
    });
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#running;
  }

  /** The current view. If the board is being loaded, this waits a moment for it. */
  async view(signal: AbortSignal): Promise<LoadedBoard> {
    const live = (): LoadedBoard | false => this.#view?.board.signal.aborted === false && this.#view;
    const view = live() || (await within(new Scope([signal], 3000), (s) => this.#changes.until(live, s)));
    if (!view) throw boardUnreachableError();
    return view;
  }

  async #read(session: Session, run: Scope): Promise<void> {
    // Problems with single tasks are dropped with the view. The next view finds them again.
    const log = this.#log.child({});
    const board = new Board(session.board, run, log);
    const view = { board, claims: new Claims(board) };
    const jobs: Loop[] = [];
    try {
      for await (const entry of session.board.follow(run.signal, { isKnown: board.knows })) {
        if (entry !== CAUGHT_UP) board.onFollowed(entry);
        else if (this.#view !== view) {
          await board.finishLoading(this.#usedIds);
          const context = { board, session, log: this.#log };
          jobs.push(...JOBS.map((createJob) => createJob(context)));
          for (const job of jobs) job.wake();
          this.#view = view;
          this.#changes.notify();
        }
      }
    } finally {
      run.end();
      board.index.close();
      log.problems.close();
      this.#view = undefined;
      await Promise.all(jobs.map((job) => job.stop()));
    }
  }
}
