import { join } from 'node:path';
import { z } from 'zod';
import { hasCode, messageOf, PostriderError } from '../../core/errors.js';
import { DEFAULT_PRIORITY } from '../../core/mail/message.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { shortened } from '../../core/text/text.js';
import { isRealPath, removeFile, statOf } from '../../platform/fs/confined-files.js';
import { assertMounted, folderIn } from '../kit/mount-root.js';
import type { Accepted, Outcome, Ticket } from '../port/mount.js';
import {
  acceptedName,
  type IntakeSource,
  oldestFirst,
  RenameIntake,
  type SendableFile,
} from '../kit/outgoing/rename-intake.js';
import { problemsOfStrayFiles } from '../kit/outgoing/stray-files.js';
import { type BusFile, contentOf, readBusFile } from './bus-format.js';
import { type Bus, BusFileReader, QUIET_MS } from './bus.js';
import { acceptedOf, ELSEWHERE, inboxOf, isCopy, isMessageName, messagesIn } from './folders.js';

/** So that no search for `*.msg` finds an accepted file. */
const ENDING = '.taken';

const ticketSchema = z.object({ to: z.string(), file: z.string() });

/** Takes the files that bots put in the inbox of a name that lives elsewhere. */
export class BusOutbox implements IntakeSource {
  readonly intake: RenameIntake;
  readonly #bus: Bus;
  readonly #to: string;
  readonly #reader: BusFileReader;
  readonly #accepted: string[];
  /** The bots that live here, as of the current batch. */
  #bots = new Set<string>();

  constructor(bus: Bus, to: string) {
    this.#bus = bus;
    this.#to = to;
    this.#reader = new BusFileReader(bus, to);
    this.#accepted = [...acceptedOf(bus.context.team), to];
    this.intake = new RenameIntake(bus.root, this.#accepted, this);
  }

  problems(): Problem[] {
    const inbox = join(this.#bus.root, ...inboxOf(this.#to));
    return problemsOfStrayFiles(inbox, { belongs: isMessageName, sends: 'files named *.msg', isCopy });
  }

  async openOutbox(): Promise<string | undefined> {
    const { root, context } = this.#bus;
    assertMounted(root);
    const inbox = join(root, ...inboxOf(this.#to));
    const members = context.members();
    if (!members.some(({ name, is }) => name === this.#to && is !== 'local') || !isRealPath(inbox))
      return undefined;
    this.#bots = new Set(members.flatMap(({ name, is }) => (is === 'local' ? name : [])));
    await folderIn(root, ...ELSEWHERE, this.#to);
    return inbox;
  }

  list(inbox: string): string[] {
    // Not by name: where send.sh has BSD's `date`, the names do not order the files of one second.
    const names = oldestFirst(inbox, messagesIn);
    this.#reader.forgetAllBut(names);
    return names;
  }

  read(inbox: string, name: string): SendableFile | undefined {
    const { context, unsent } = this.#bus;
    const file = this.#reader.read(inbox, name, context.limits());
    if (!file) return undefined;
    if (this.#bots.has(file.from))
      return { name: file.name + ENDING, accept: (_path, id) => this.#asAccepted(id, file) };
    // A new bot is registered in a moment, and its mail then goes. This host may not send in any other name.
    if (Date.now() - file.stats.ctimeMs > 2 * QUIET_MS) {
      const reason = `Its sender, ${file.from}, is not a bot of this mount`;
      unsent.reportFile(join(inbox, name), file.stats, { to: this.#to, reason });
    }
    return undefined;
  }

  openAccepted(): string {
    assertMounted(this.#bus.root);
    return join(this.#bus.root, ...this.#accepted);
  }

  readAccepted(path: string, id: string, name: string): Accepted | undefined {
    try {
      return this.#asAccepted(id, readBusFile(path, name.slice(0, -ENDING.length)));
    } catch (error) {
      if (hasCode(error, 'ENOENT')) return undefined;
      if (!(error instanceof PostriderError) && !hasCode(error, 'EACCES', 'EPERM')) throw error;
      const stats = statOf(path);
      const reason = `It was damaged after the relay took it: ${messageOf(error)}`;
      if (stats) this.#bus.unsent.reportFile(path, stats, { to: this.#to, reason });
      return undefined;
    }
  }

  sizeOf({ draft }: Accepted): number {
    return draft.content.body.length;
  }

  #asAccepted(id: string, file: BusFile): Accepted {
    const { from, name, content } = file;
    const to = this.#to;
    // The stock send.sh drops its fourth argument, so `reply_to` is mostly missing.
    const sent = { from, to, ownId: file.id, named: file.reply_to ?? undefined };
    const replyTo = this.#bus.replies.noteSent(id, sent);
    const head = { from, to: [to], kind: 'message' as const, priority: DEFAULT_PRIORITY };
    return {
      id,
      draft: { ...head, replyTo, content: contentOf(file) },
      ticket: { id, from, to, file: acceptedName(id, name + ENDING), start: shortened(content, 2000) },
    };
  }
}

export async function reportOutcome(bus: Bus, ticket: Ticket, outcome: Outcome): Promise<void> {
  const { to, file } = ticketSchema.parse(ticket);
  const folder = await folderIn(bus.root, ...acceptedOf(bus.context.team), to);
  bus.unsent.reportFailures(ticket, outcome);
  // No sync: if a power cut undoes this, the message is offered again under its id, and is dropped as a repeat.
  removeFile(join(folder, file));
}
