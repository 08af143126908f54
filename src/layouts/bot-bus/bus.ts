import type { Stats } from 'node:fs';
import { join } from 'node:path';
import { hasCode, messageOf, PostriderError } from '../../core/errors.js';
import type { Limits } from '../../core/mail/limits.js';
import { assertRegular, isSameVersion, statOf } from '../../platform/fs/confined-files.js';
import type { MountContext } from '../port/mount-context.js';
import type { Replies } from '../kit/replies.js';
import { type BusFile, readBusFile } from './bus-format.js';
import type { UnsentMail } from './unsent-mail.js';

/** send.sh renames a whole file into place, but other writers may still be at work. */
export const QUIET_MS = 2000;

/** What the parts of one mount share. */
export interface Bus {
  root: string;
  context: MountContext;
  replies: Replies;
  unsent: UnsentMail;
}

/** Reads the files of one inbox. Those that are no messages stay, are reported, and are not read again unless they change. */
export class BusFileReader {
  readonly #bus: Bus;
  readonly #to: string;
  readonly #bad = new Map<string, { stats: Stats; reason: string; since: number }>();

  constructor(bus: Bus, to: string) {
    this.#bus = bus;
    this.#to = to;
  }

  /** Call with each listing. */
  forgetAllBut(names: string[]): void {
    const kept = new Set(this.#bad.size > 0 ? names : []);
    for (const name of this.#bad.keys()) if (!kept.has(name)) this.#bad.delete(name);
  }

  read(folder: string, name: string, limits?: Limits): (BusFile & { stats: Stats }) | undefined {
    const path = join(folder, name);
    const stats = statOf(path);
    if (!stats) return undefined;
    const bad = this.#bad.get(name);
    if (bad && isSameVersion(bad.stats, stats)) {
      if (performance.now() - bad.since >= QUIET_MS)
        this.#bus.unsent.reportFile(path, stats, { to: this.#to, reason: bad.reason });
      return undefined;
    }
    try {
      assertRegular(stats);
      return { ...readBusFile(path, name, limits), stats };
    } catch (error) {
      if (hasCode(error, 'ENOENT', 'ELOOP')) return undefined;
      if (!(error instanceof PostriderError) && !hasCode(error, 'EACCES', 'EPERM')) throw error;
      this.#bad.set(name, { stats, reason: messageOf(error), since: performance.now() });
      return undefined;
    }
  }
}
