import { CAUGHT_UP } from '../broker/reading/follow.js';
import { keepReading } from '../broker/reading/keep-reading.js';
import type { Session, TeamLink } from '../broker/connection/team-link.js';
import type { Logger } from '../core/monitoring/logger.js';
import { Condition } from '../platform/async/condition.js';
import { Scope, within } from '../platform/async/abort.js';
import { Board, boardIsAway } from './board.js';
import { Claims } from './claims.js';
import { TaskNotifier } from './maintenance/task-notifier.js';
import { startLeaseRevoker } from './maintenance/lease-revoker.js';
import { Pruner } from './maintenance/pruner.js';
import { startQuestionCloser } from './maintenance/question-closer.js';
import type { UsedIds } from './index/used-ids.js';

export interface LoadedBoard {
  board: Board;
  claims: Claims;
}

/** Keeps a view of the board, built afresh after every outage. So a lease runs only while we could see a renewal. */
export class BoardLoader {
  readonly #log: Logger;
  readonly #usedIds: UsedIds;
  readonly #changes = new Condition();
  readonly #closing = new AbortController();
  readonly #running: Promise<void>;
  #view: LoadedBoard | undefined;

  constructor(link: TeamLink, log: Logger, usedIds: UsedIds) {
    this.#log = log;
    this.#usedIds = usedIds;
    this.#running = keepReading({
      link,
      log,
      until: this.#closing.signal,
      read: (s, run) => this.#read(s, run),
    });
  }

  async view(signal: AbortSignal): Promise<LoadedBoard> {
    const live = (): LoadedBoard | false => this.#view?.board.signal.aborted === false && this.#view;
    const view = live() || (await within(new Scope([signal], 3000), (s) => this.#changes.until(live, s)));
    if (!view) throw boardIsAway();
    return view;
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.#running;
  }

  async #read(session: Session, run: Scope): Promise<void> {
    // What is wrong with single tasks ends with the view, and the next finds it again.
    const log = this.#log.child({});
    const board = new Board(session.board, run, log);
    const view = { board, claims: new Claims(board) };
    const chores: { stop(): Promise<void> }[] = [];
    try {
      for await (const entry of session.board.follow(run.signal, { isKnown: board.knows })) {
        if (entry !== CAUGHT_UP) board.onFollowed(entry);
        else if (this.#view !== view) {
          await board.finishLoading(this.#usedIds);
          chores.push(
            new TaskNotifier(board, session, this.#log),
            new Pruner(board, session, this.#log),
            startQuestionCloser(board, session, this.#log),
            startLeaseRevoker(board, session, this.#log),
          );
          this.#view = view;
          this.#changes.notify();
        }
      }
    } finally {
      run.end();
      board.index.close();
      log.problems.close();
      this.#view = undefined;
      await Promise.all(chores.map((chore) => chore.stop()));
    }
  }
}
