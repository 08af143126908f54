import type { Session } from '../../broker/connection/team-link.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { Board } from '../board.js';

export interface JobContext {
  board: Board;
  session: Session;
  log: Logger;
}

/** Scans one view of the board again and again. Every gateway runs every job, so each must be safe to repeat. */
export abstract class MaintenanceJob implements Service {
  protected readonly context: JobContext;
  protected readonly loop: Loop;

  constructor(context: JobContext, options: { job: string; everyMs?: number }) {
    this.context = context;
    this.loop = new Loop({ ...options, log: context.log, run: () => this.scan() });
  }

  start(): void {
    this.loop.wake();
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  /** May return the most milliseconds that should pass before the next scan. */
  protected abstract scan(): Promise<number> | Promise<void>;
}
