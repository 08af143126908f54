// A bot is just a folder, and so is a mistyped recipient. This tells them apart.
import { join } from 'node:path';
import { hasCode } from '../../core/errors.js';
import { nearestNames, POSTMASTER } from '../../core/team/names.js';
import { quoted } from '../../core/text/text.js';
import { isRealPath, statOf } from '../../platform/fs/confined-files.js';
import { type Bus, QUIET_MS } from './bus.js';
import {
  ELSEWHERE,
  inboxOf,
  messagesIn,
  namesIn,
  OWN,
  SESSIONS,
  stagingOf,
  withoutLeftovers,
} from './folders.js';

function inReadableFolders<T>(root: string, scan: (name: string) => T[]): T[] {
  return withoutLeftovers(join(root, SESSIONS)).flatMap((name) => {
    try {
      return scan(name);
    } catch (error) {
      if (hasCode(error, 'EACCES', 'EPERM', 'ENOENT', 'ENOTDIR')) return [];
      throw error;
    }
  });
}

export function findBots(root: string): string[] {
  const wasMounted = isRealPath(join(root, ...OWN));
  return inReadableFolders(root, (name) => {
    const inbox = join(root, ...inboxOf(name));
    const stats = isRealPath(inbox) ? statOf(inbox) : undefined;
    if (!stats?.isDirectory() || name === POSTMASTER || isRealPath(join(root, ...ELSEWHERE, name))) return [];
    // send.sh makes nothing but the inbox.
    if (isRealPath(join(root, ...stagingOf(name))) || withoutLeftovers(join(root, SESSIONS, name)).length > 1)
      return [name];
    // It makes that a moment before the file, and a running relay would see it in between.
    const isSettled = !wasMounted || Math.abs(Date.now() - stats.mtimeMs) >= QUIET_MS;
    return isSettled && namesIn(inbox).length === 0 ? [name] : [];
  });
}

/** Mail for a name that the team does not know stays, because that bot may yet be mounted here or elsewhere. */
export class MisaddressedMail {
  readonly #bus: Bus;
  /** When each file was first seen. Its own age does not count, since at a start the roster may be older than the file. */
  #firstSeen = new Map<string, number>();

  constructor(bus: Bus) {
    this.#bus = bus;
  }

  report(): void {
    const { root, context, unsent } = this.#bus;
    const known = context.members().map(({ name }) => name);
    const now = performance.now();
    const files = inReadableFolders(root, (to) => {
      const inbox = join(root, ...inboxOf(to));
      return known.includes(to) ? [] : messagesIn(inbox).map((name) => ({ to, path: join(inbox, name) }));
    }).map((file) => ({ ...file, since: this.#firstSeen.get(file.path) ?? now }));
    this.#firstSeen = new Map(files.map(({ path, since }) => [path, since]));
    for (const { to, path, since } of files) {
      const stats = statOf(path);
      if (!stats || now - since < Math.max(QUIET_MS, context.limits().unknownNameGraceMs)) continue;
      const nearest = nearestNames(to, known).join(', ');
      const reason = `This host knows nobody named ${quoted(to)} (nearest: ${nearest}). The message waits, and goes if that name joins`;
      // A notice about an answer to a notice would be answered in turn.
      unsent.reportFile(path, stats, { to: quoted(to), reason, withoutNotice: to === POSTMASTER });
    }
  }
}
