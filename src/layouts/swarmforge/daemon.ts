// Whether SwarmForge's own daemon drains the outboxes. Two consumers of one outbox would deliver twice.
import { existsSync, realpathSync, type Stats } from 'node:fs';
import { isAbsolute } from 'node:path';
import { SECOND } from '../../core/text/duration.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { shellWord } from '../../core/text/text.js';
import { isSameVersion, statOf } from '../../platform/fs/confined-files.js';
import { commandOf, isAlive } from '../../platform/process/processes.js';

/** The daemon empties the outboxes once a second. */
const FOREIGN_AFTER_MS = 5 * SECOND;
const STALLED_AFTER_MS = 30 * SECOND;
const BEING_WRITTEN_MS = 2 * SECOND;

/**
 * A live pid may have been given to any process. One that does not look like this project's daemon may still be a
 * fork's, so it counts as the daemon until it fails to take handoffs.
 */
export class Daemon {
  readonly #root: string;
  readonly #pidFile: string;
  readonly #readPid: () => number;
  /** The version of the pid file that has proved to name some other process. */
  #stalePidFile: Stats | undefined;
  /** What waits in the outboxes, and since when none of it has left. */
  #waiting: { paths: string[]; since: number; pidFile?: Stats } = { paths: [], since: 0 };
  #isStalled = false;

  constructor(root: string, pidFile: string, readPid: () => number) {
    this.#root = root;
    this.#pidFile = pidFile;
    this.#readPid = readPid;
  }

  get isRunning(): boolean {
    const stats = statOf(this.#pidFile);
    if (!stats?.isFile() || isSameVersion(this.#stalePidFile, stats)) return false;
    const pid = this.#readPid();
    return pid > 0 ? isAlive(pid) : Math.abs(Date.now() - stats.mtimeMs) < BEING_WRITTEN_MS;
  }

  /** Call with each listing of the handoffs that are left to it. */
  noteWaiting(paths: string[]): void {
    const [now, pidFile, present] = [performance.now(), statOf(this.#pidFile), new Set(paths)];
    const before = this.#waiting;
    const isStill =
      before.paths.length > 0 &&
      before.paths.every((path) => present.has(path)) &&
      isSameVersion(before.pidFile, pidFile);
    this.#waiting = { paths, pidFile, since: isStill ? before.since : now };
    const stillMs = now - this.#waiting.since;
    if (stillMs >= FOREIGN_AFTER_MS && !this.#looksLikeOurs()) this.#stalePidFile = pidFile;
    this.#isStalled = stillMs >= STALLED_AFTER_MS;
  }

  problems(): Problem[] {
    const subject = this.#pidFile;
    if (isSameVersion(this.#stalePidFile, statOf(subject))) {
      const text = `${subject} names process ${this.#readPid()}, which is not this swarm's daemon. The relay delivers the handoffs in its place`;
      const fix = `Remove that file, or closing the swarm will end that process: rm ${shellWord(subject)}`;
      return [{ code: 'stale_pid_file', subject, text, fix }];
    }
    if (!this.#isStalled || !this.isRunning) return [];
    const text = `SwarmForge's daemon (process ${this.#readPid()}) has stopped taking handoffs, such as ${this.#waiting.paths[0] ?? ''}`;
    const fix =
      'Read handoffd.log beside its pid file. If you end the daemon, the relay delivers in its place';
    return [{ code: 'daemon_stalled', subject, text, fix }];
  }

  /** It is started as `bb .../handoffd.bb ROOT`. */
  #looksLikeOurs(): boolean {
    const [found, root = ''] =
      /\bhandoffd(?:\.(?!log|pid)\w+)?(?: (.*))?$/s.exec(commandOf(this.#readPid())) ?? [];
    return (
      found !== undefined && !(isAbsolute(root) && existsSync(root) && realpathSync(root) !== this.#root)
    );
  }
}
