import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { hasCode } from '../../../core/errors.js';
import { newGroup } from '../../../core/mail/message-id.js';
import { isRealPath, namesIn, statOf } from '../../../platform/fs/confined-files.js';
import { folderIn } from '../mount-root.js';
import type { Progress, Staged, Ticket } from '../../port/mount.js';

const PREFIX = '.postrider-';
/** Long enough for a deletion that began with the mark to have reached the mail. */
const MARK_ALONE_MS = 5000;

/**
 * Tells mail that an agent has deleted from mail that was deleted with its folder. The mark is an empty folder
 * beside the unread mail's, under a name that is never used again. Each ticket names the mark that was there at delivery.
 * Unlike an inode it survives a copy, and git cannot bring it back.
 */
export class InboxMarker {
  readonly #root: string;
  readonly #unread: string[];
  readonly #parent: string[];
  #current: string | undefined;
  /** Since when a mark has been gone while some of its mail is still there. */
  #aloneSince: number | undefined;

  /** `unread` leads from the root to the folder of unread mail, whose parent is this agent's alone. */
  constructor(root: string, unread: string[]) {
    this.#root = root;
    this.#unread = unread;
    this.#parent = unread.slice(0, -1);
  }

  /** The folder of unread mail. If that must be made again, its marks go first. */
  async unreadFolder(): Promise<string> {
    const [unread, parent] = [join(this.#root, ...this.#unread), join(this.#root, ...this.#parent)];
    if (!isRealPath(unread) && isRealPath(parent) && statOf(parent)?.isDirectory() && !statOf(unread))
      for (const mark of this.#marks()) rmSync(this.#pathOf(mark), { recursive: true, force: true });
    return folderIn(this.#root, ...this.#unread);
  }

  /** Adds the mark to each ticket that `stage` gives. */
  async addToTickets(stage: () => Promise<Staged[]>): Promise<Staged[]> {
    const mark = await this.#make();
    return (await stage()).map((one) =>
      mark && 'ticket' in one ? { ...one, ticket: { ...one.ticket, mark } } : one,
    );
  }

  /** Corrects what a scan of the folders has just found: a file that has vanished with its mark is lost, not taken. */
  async detectLosses(
    seen: Progress[],
    delivered: ReadonlyMap<string, { ticket: Ticket }>,
  ): Promise<Progress[]> {
    const marks = new Set(Array.from(delivered.values(), ({ ticket }) => ticket.mark ?? ''));
    const hasFolder = isRealPath(join(this.#root, ...this.#unread));
    const gone = [...marks].filter((mark) => mark !== '' && !(hasFolder && isRealPath(this.#pathOf(mark))));
    const markOf = (id: string): string => delivered.get(id)?.ticket.mark ?? '';
    const touched = new Set(seen.map(({ id }) => id));
    const withUnread = new Set(
      [...delivered.keys()].filter((id) => hasFolder && !touched.has(id)).map(markOf),
    );
    const hasVanished = ({ id, state, final }: Progress): boolean =>
      state === 'taken' && final && gone.includes(markOf(id));
    const isLost = (one: Progress): boolean => hasVanished(one) && !withUnread.has(markOf(one.id));
    if (gone.length === 0 || !hasFolder || seen.some(isLost)) this.#aloneSince = undefined;
    else if (await this.#putBack(gone)) return seen;
    const reason = 'The inbox was deleted, and the message with it';
    // Beside unread mail, a file was either read or is the first of a deletion. A later scan tells which.
    return seen
      .filter((one) => isLost(one) || !hasVanished(one))
      .map((one) => (isLost(one) ? { ...one, state: 'lost', reason } : one));
  }

  /** For marks that are gone while their mail is not, as after a cleaner of empty folders. Returns whether they are back. */
  async #putBack(marks: string[]): Promise<boolean> {
    this.#aloneSince ??= performance.now();
    if (performance.now() - this.#aloneSince < MARK_ALONE_MS) return false;
    for (const mark of marks) await folderIn(this.#root, ...this.#parent, mark);
    this.#aloneSince = undefined;
    return true;
  }

  async #make(): Promise<string | undefined> {
    await this.unreadFolder();
    if (this.#current && isRealPath(this.#pathOf(this.#current))) return this.#current;
    const [mark = PREFIX + newGroup()] = this.#marks();
    try {
      await folderIn(this.#root, ...this.#parent, mark);
    } catch (error) {
      // Mail needs only its own folder to be writable.
      if (hasCode(error, 'EACCES', 'EPERM')) return undefined;
      throw error;
    }
    return (this.#current = mark);
  }

  #marks(): string[] {
    return namesIn(join(this.#root, ...this.#parent)).filter((name) => name.startsWith(PREFIX));
  }

  #pathOf(mark: string): string {
    return join(this.#root, ...this.#parent, mark);
  }
}
