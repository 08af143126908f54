import { adviceOn } from '../../../core/monitoring/advice.js';
import { isoAt } from '../../../core/text/duration.js';
import { messageOf } from '../../../core/errors.js';
import type { Problem } from '../../../core/monitoring/team-status.js';
import { printable } from '../../../core/text/text.js';

/** The handoffs and folders at which the last scan failed. Each is a problem, and holds up no other folder. */
export class StuckFiles {
  #last = new Map<string, Problem>();
  #current = new Map<string, Problem>();

  /** `action` completes "Cannot ...". Returns whether this is new. */
  note(path: string, action: string, error: unknown): boolean {
    const known = this.#last.get(path);
    const subject = printable(path);
    this.#current.set(path, {
      code: 'handoff_stuck',
      subject,
      text: `Cannot ${action} ${subject}: ${messageOf(error)}`,
      fix: adviceOn(error),
      since: known?.since ?? isoAt(Date.now()),
    });
    return known === undefined;
  }

  has(path: string): boolean {
    return this.#last.has(path);
  }

  /** Forgets whatever has not been noted again. */
  endScan(): void {
    this.#last = this.#current;
    this.#current = new Map();
  }

  problems(): Problem[] {
    return [...this.#last.values()];
  }
}
