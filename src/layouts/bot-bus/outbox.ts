import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { hasCode, messageOf, PostriderError } from '../../core/errors.js';
import { MIB } from '../../core/mail/limits.js';
import { GROUP_SIZE, MESSAGE_ID } from '../../core/mail/message-id.js';
import { DEFAULT_PRIORITY } from '../../core/mail/message.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { shortened } from '../../core/text/text.js';
import { assertMounted, folderIn, isRealPath, removeFile, statOf } from '../../platform/fs/confined-files.js';
import { syncPath } from '../../platform/fs/durable-files.js';
import type { Accepted, Collected, Intake, Outcome, Ticket } from '../port/layout.js';
import { oldestFirst } from '../kit/oldest-first.js';
import { problemsOfStrayFiles } from '../kit/stray-files.js';
import { type BusFile, contentOf, readBusFile } from './bus-format.js';
import { type Bus, BusFileReader, QUIET_MS } from './bus.js';
import { acceptedOf, ELSEWHERE, inboxOf, isCopy, isMessageName, messagesIn, namesIn } from './folders.js';

const BATCH_CHARACTERS = 4 * MIB;
/** So that no search for `*.msg` finds an accepted file. */
const ENDING = '.taken';

const ticketSchema = z.object({ to: z.string(), file: z.string() });

/** Takes from the end of `names`, which it uses up. */
function takeBatch(names: string[], take: (name: string) => Accepted | undefined): Accepted[] {
  const accepted: Accepted[] = [];
  for (let size = 0; names.length > 0 && accepted.length < GROUP_SIZE && size < BATCH_CHARACTERS;) {
    const one = take(names.pop() ?? '');
    if (one) accepted.push(one);
    size += one?.draft.content.body.length ?? 0;
  }
  return accepted;
}

/** The local inbox of a name that lives elsewhere. A file is accepted by its rename into a private folder, under its id. */
export class BusOutbox {
  readonly #bus: Bus;
  readonly #to: string;
  readonly #reader: BusFileReader;
  readonly #accepted: string[];
  /** The rest of the last listing, next file last. */
  #listed: string[] = [];
  /** Files that were accepted before a crash or an error, next file last. Undefined until looked for. */
  #leftovers: string[] | undefined;

  constructor(bus: Bus, to: string) {
    this.#bus = bus;
    this.#to = to;
    this.#reader = new BusFileReader(bus, to);
    this.#accepted = [...acceptedOf(bus.context.team), to];
  }

  async collect(intake: Intake): Promise<Collected> {
    try {
      assertMounted(this.#bus.root);
      if (this.#leftovers?.length !== 0) return { accepted: await this.#recover(intake), againInMs: 0 };
      return await this.#acceptSome(intake);
    } catch (error) {
      this.#leftovers = undefined;
      this.#listed = [];
      throw error;
    }
  }

  problems(): Problem[] {
    const inbox = join(this.#bus.root, ...inboxOf(this.#to));
    return problemsOfStrayFiles(inbox, { belongs: isMessageName, sends: 'files named *.msg', isCopy });
  }

  async #acceptSome(intake: Intake): Promise<Collected> {
    const { root, context } = this.#bus;
    const inbox = join(root, ...inboxOf(this.#to));
    const members = context.members();
    if (!members.some(({ name, is }) => name === this.#to && is !== 'local') || !isRealPath(inbox))
      return { accepted: [] };
    await folderIn(root, ...ELSEWHERE, this.#to);
    const resumed = this.#listed.length > 0;
    if (!resumed) {
      // BSD's `ts` does not order the files of one second.
      this.#listed = oldestFirst(inbox, messagesIn).reverse();
      this.#reader.forgetAllBut(this.#listed);
    }
    if (this.#listed.length === 0) return { accepted: [] };
    const folder = await folderIn(root, ...this.#accepted);
    const bots = new Set(members.flatMap(({ name, is }) => (is === 'local' ? name : [])));
    const accepted = takeBatch(this.#listed, (name) => {
      const file = this.#read(inbox, name, bots);
      if (!file) return undefined;
      const id = intake.newId();
      try {
        renameSync(join(inbox, name), join(folder, `${id}.${file.name}${ENDING}`));
      } catch (error) {
        if (hasCode(error, 'ENOENT') && !statOf(join(inbox, name))) return undefined;
        throw error;
      }
      return this.#asAccepted(id, file);
    });
    // Were the rename lost in a power cut after the message had left, the file would be sent again under a new id.
    if (accepted.length > 0) await syncPath(folder);
    // Hints that came while we worked through an old listing have been spent, so one more listing is due.
    const more = this.#listed.length > 0 || resumed;
    return { accepted, againInMs: more ? 0 : undefined };
  }

  #read(inbox: string, name: string, bots: Set<string>): BusFile | undefined {
    const { context, complaints } = this.#bus;
    const file = this.#reader.read(inbox, name, context.limits());
    if (!file || bots.has(file.from)) return file;
    // A new bot is adopted in a moment, and its mail then goes. Any other name is not this host's to speak for.
    if (Date.now() - file.stats.ctimeMs > 2 * QUIET_MS) {
      const reason = `Its sender, ${file.from}, is not a bot of this mount`;
      complaints.leftAlone(join(inbox, name), file.stats, { to: this.#to, reason });
    }
    return undefined;
  }

  async #recover(intake: Intake): Promise<Accepted[]> {
    const { root, complaints } = this.#bus;
    const folder = join(root, ...this.#accepted);
    this.#leftovers ??= namesIn(folder).sort().reverse();
    const accepted = takeBatch(this.#leftovers, (file) => {
      const [id = ''] = file.split('.', 1);
      if (!MESSAGE_ID.test(id) || intake.has(id)) return undefined;
      const path = join(folder, file);
      try {
        return this.#asAccepted(id, readBusFile(path, file.slice(id.length + 1, -ENDING.length)));
      } catch (error) {
        if (hasCode(error, 'ENOENT')) return undefined;
        if (!(error instanceof PostriderError) && !hasCode(error, 'EACCES', 'EPERM')) throw error;
        const stats = statOf(path);
        const reason = `It was damaged after the relay took it: ${messageOf(error)}`;
        if (stats) complaints.leftAlone(path, stats, { to: this.#to, reason });
        return undefined;
      }
    });
    if (accepted.length > 0) await syncPath(folder);
    return accepted;
  }

  #asAccepted(id: string, file: BusFile): Accepted {
    const { from, name, content } = file;
    const to = this.#to;
    // The stock send.sh drops its fourth argument, so `reply_to` is mostly missing.
    const replyTo = this.#bus.replies.noteSent(id, {
      from,
      to,
      ownId: file.id,
      named: file.reply_to ?? undefined,
    });
    return {
      id,
      draft: {
        from,
        to: [to],
        kind: 'message',
        priority: DEFAULT_PRIORITY,
        replyTo,
        content: contentOf(file),
      },
      ticket: { id, from, to, file: `${id}.${name}${ENDING}`, start: shortened(content, 2000) },
    };
  }
}

export async function reportOutcome(bus: Bus, ticket: Ticket, outcome: Outcome): Promise<void> {
  const { to, file } = ticketSchema.parse(ticket);
  const folder = await folderIn(bus.root, ...acceptedOf(bus.context.team), to);
  bus.complaints.failed(ticket, outcome);
  // No sync: if a power cut undoes this, the message is offered again under its id, and is dropped as a repeat.
  removeFile(join(folder, file));
}
