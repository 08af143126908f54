import { isoAt } from '../../core/text/duration.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Problem } from '../../core/monitoring/team-status.js';

export interface FileProblem {
  code: string;
  file: string;
  /** A sentence with no full stop. */
  what: string;
  cause: string;
  fix: string;
}

export const unreadable = (file: string, what: string, cause: string): FileProblem => ({
  ...{ code: 'file_unreadable', file, what, cause },
  fix: 'Mend that file, or move it away. The relay then goes on by itself',
});

/** What a reader finds wrong in a tool's files. Each problem is logged once, and lasts until a scan no longer notes it. */
export class FileProblems {
  readonly #log: Logger | undefined;
  readonly #problems = new Map<string, Problem>();
  readonly #noted = new Set<string>();

  /** With no log, the reader logs them itself. */
  constructor(log?: Logger) {
    this.#log = log;
  }

  /** Returns whether it is new. */
  note({ code, file, what, cause, fix }: FileProblem): boolean {
    const text = `${what}: ${file}: ${cause}`;
    this.#noted.add(text);
    if (this.#problems.has(text)) return false;
    this.#problems.set(text, { code, subject: file, text, fix, since: isoAt(Date.now()) });
    this.#log?.warn({ file, cause }, what);
    return true;
  }

  endScan(): void {
    for (const text of this.#problems.keys()) if (!this.#noted.has(text)) this.#problems.delete(text);
    this.#noted.clear();
  }

  problems(): Problem[] {
    return [...this.#problems.values()];
  }
}
