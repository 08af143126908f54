import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Problem } from '../../../core/monitoring/team-status.js';
import { quoted, shortened } from '../../../core/text/text.js';
import { namesIn } from '../../../platform/fs/confined-files.js';
import { ignoresCase } from '../../../platform/fs/letter-case.js';
import type { FileProblems } from '../../kit/file-problems.js';
import type { Member } from '../../port/mount-context.js';
import { isConflictCopy, possibleOriginalOf } from '../../kit/leftovers.js';
import { problemsOfStrayFiles } from '../../kit/outgoing/stray-files.js';
import type { InboxEntry } from '../files/inbox-file.js';
import type { MountParts } from '../mount-parts.js';
import { textIn } from './outgoing-entry.js';
import { inboxNameOf, LEAD } from '../files/paths.js';

const code = 'mail_stranded';

function isCopyIn(folder: string, file: string): boolean {
  const original = possibleOriginalOf(file)?.name;
  return isConflictCopy(file) || (original !== undefined && existsSync(join(folder, original)));
}

/** Finds the mail that must not be sent from where it lies, and says why. `members` go by the client's names. */
export class StrandedMail {
  readonly #parts: MountParts;
  readonly #problems: FileProblems;

  constructor(parts: MountParts, problems: FileProblems) {
    this.#parts = parts;
    this.#problems = problems;
  }

  /** The inboxes from which mail may be taken, by their files' names without the ending. */
  usableInboxes(members: Map<string, Member>): string[] {
    const { paths, names } = this.#parts;
    const known = [...new Set([...members.keys(), ...names.listed()])];
    const folder = paths.folder('inboxes');
    const files = namesIn(folder).filter((file) => /^[^.].*\.json$/.test(file));
    const holders = new Map<string, string[]>();
    for (const name of known) {
      const key = inboxNameOf(name).toLowerCase();
      holders.set(key, [...(holders.get(key) ?? []), name]);
    }
    return files.flatMap((file) => {
      const alias = file.slice(0, -'.json'.length);
      const alike = holders.get(alias.toLowerCase());
      if (alike ? this.#isShared(alias, alike, members) : isCopyIn(folder, file)) return [];
      return alias === inboxNameOf(alias) ? alias : [];
    });
  }

  conflictCopies(): Problem[] {
    return (['inboxes', 'tasks'] as const).flatMap((which) => {
      const folder = this.#parts.paths.folder(which);
      const isCopy = (file: string): boolean => isCopyIn(folder, file);
      return problemsOfStrayFiles(folder, { belongs: () => true, sends: 'files named *.json', isCopy });
    });
  }

  noteStray(
    { fields, json }: InboxEntry,
    { alias, to, members }: { alias: string; to: Member; members: Map<string, Member> },
  ): void {
    const from = textIn(fields.from);
    const isNew = this.#problems.note({
      ...{ code, file: this.#parts.paths.inboxOf(alias) },
      what: 'An entry is not from an agent of this mount, and is not sent',
      cause: `it is from ${quoted(from)}`,
      fix: 'Make its writer an agent here with "postrider mount --agent", or remove the entry from that file',
    });
    const body = `Mail for ${to.name} from ${quoted(from)}, who is not in the team, was not sent. It began:\n\n${shortened(textIn(fields.text) || json, 2000)}`;
    if (isNew && !members.has(from)) this.#tellLead(members, body);
  }

  /**
   * `Cart Tester` and `Cart-Tester` get one file, and so do `qa` and `QA` on a disk that ignores case. The client has
   * started its teammate by the time that anybody could object.
   */
  #isShared(alias: string, alike: string[], members: Map<string, Member>): boolean {
    const { paths } = this.#parts;
    const isHere = (name: string): boolean => (members.get(name)?.is ?? 'local') === 'local';
    const sharers =
      alike.length > 1 && ignoresCase(paths.root)
        ? alike
        : alike.filter((name) => inboxNameOf(name) === alias);
    const teammate = sharers.findLast(isHere);
    const member = sharers.find((name) => name !== teammate && members.has(name));
    if (!teammate || !member) return false;
    const cause =
      inboxNameOf(member) === inboxNameOf(teammate)
        ? 'the client gives both names one file'
        : 'this disk ignores letter case';
    const what = `"${member}" and the teammate "${teammate}" share one inbox, because ${cause}`;
    const risk = 'Nothing in it is sent on, and the teammate may read it all';
    const fix = 'Shut the teammate down, and spawn it under another name';
    if (this.#problems.note({ code, file: paths.inboxOf(alias), what, cause: risk, fix }))
      this.#tellLead(members, `${what}. ${risk}. ${fix}`);
    return true;
  }

  #tellLead(members: Map<string, Member>, body: string): void {
    if (members.get(LEAD)?.is === 'local') this.#parts.context.notify(this.#parts.paths.lead, body);
  }
}
