import { readdirSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { z } from 'zod';
import { messageOf, PostriderError } from '../../core/errors.js';
import { newGroup } from '../../core/message-id.js';
import { assertMounted, folderIn, isRealPath, removeFile, statOf } from '../../platform/confined-files.js';
import { syncPath } from '../../platform/durable-files.js';
import type { Delivery, Mount, Progress, Staged, Ticket } from '../layout.js';
import { StagingFolder } from '../staging-folder.js';
import type { Prompt } from '../waking.js';
import { nativeFileIn, promptText, translated } from './bus-format.js';
import { type Bus, InboxReader } from './bus.js';
import { ELSEWHERE, inboxOf, messagesIn, stagingOf } from './folders.js';

const ticketSchema = z.object({ staging: z.string(), staged: z.string(), name: z.string() });

/** The inbox of a bot that lives here. The drain deletes what it reads, so only the staging folder can tell what went in. */
export class Inbox {
  readonly #bus: Bus;
  readonly #bot: string;
  readonly #reader: InboxReader;
  #staging: StagingFolder | undefined;

  constructor(bus: Bus, bot: string) {
    this.#bus = bus;
    this.#bot = bot;
    this.#reader = new InboxReader(bus, bot);
  }

  async stage(deliveries: Delivery[]): Promise<Staged[]> {
    if (!this.#staging || !isRealPath(this.#staging.path)) {
      // A name that is never used again, so that a deleted folder is never mistaken for an emptied one.
      this.#staging = new StagingFolder(await folderIn(this.#bus.root, ...stagingOf(this.#bot), newGroup()));
    }
    const staging = this.#staging;
    const inbox = await this.#folder();
    const names = new Set<string>();
    const isTaken = (name: string): boolean => names.has(name) || statOf(join(inbox, name)) !== undefined;
    const results = deliveries.map((delivery): Staged => {
      try {
        const { name, text } = this.#fileFor(delivery, isTaken);
        names.add(name);
        const ticket = { staging: basename(staging.path), staged: staging.write(text), name };
        return { result: 'staged', ticket };
      } catch (error) {
        return { result: error instanceof PostriderError ? 'refused' : 'wait', reason: messageOf(error) };
      }
    });
    await staging.syncNames();
    return results;
  }

  async commit(tickets: Ticket[]): Promise<void> {
    const staging = this.#staging;
    if (!staging) throw new PostriderError('internal', 'Nothing is staged');
    const moves = tickets.map((ticket) => ticketSchema.parse(ticket));
    await staging.moveOut(moves, await this.#folder());
    if (tickets.length === 1) await staging.prepareSpare();
  }

  async fateOf(ticket: Ticket): ReturnType<Mount['fateOf']> {
    const { root } = this.#bus;
    const { staging, staged, name } = ticketSchema.parse(ticket);
    const stagingPath = join(root, ...stagingOf(this.#bot), staging);
    if (this.#staging?.path === stagingPath && this.#staging.wasNotMoved(staged)) return 'not committed';
    assertMounted(root);
    if (statOf(join(stagingPath, staged))) return 'not committed';
    if (!isRealPath(stagingPath) && !isRealPath(join(root, ...inboxOf(this.#bot), name))) return 'unknown';
    // The crash may have come between the rename and its sync.
    await syncPath(await this.#folder());
    return 'committed';
  }

  async discardStaged(): Promise<void> {
    const { root } = this.#bus;
    this.#staging = undefined;
    const folder = await folderIn(root, ...stagingOf(this.#bot));
    for (const name of readdirSync(folder)) rmSync(join(folder, name), { recursive: true, force: true });
    // The bot may have moved here.
    rmSync(join(await folderIn(root, ...ELSEWHERE), this.#bot), { recursive: true, force: true });
  }

  /** Disappearance is the only receipt. */
  async observe(delivered: ReadonlyMap<string, { ticket: Ticket }>): Promise<Progress[]> {
    const waiting = new Set(messagesIn(await this.#folder()));
    return [...delivered].flatMap(([id, { ticket }]) =>
      waiting.has(ticket.name ?? '') ? [] : { id, state: 'taken', final: true },
    );
  }

  /** The first message in name order, as the drain would inject it. */
  async prompt(): Promise<Prompt | undefined> {
    const inbox = await this.#folder();
    const names = messagesIn(inbox).sort();
    this.#reader.forgetAllBut(names);
    const team = this.#bus.context.limits();
    // JSON can take six bytes for one of a body that was within the limit.
    const limits = { ...team, messageBytes: 7 * team.messageBytes };
    for (const name of names) {
      const file = this.#reader.read(inbox, name, limits);
      if (!file) continue;
      const onSubmitted = async (): Promise<void> => {
        removeFile(join(inbox, name));
        await syncPath(inbox);
      };
      return { key: `${name} ${file.stats.mtimeMs}`, text: promptText(file, this.#bot), onSubmitted };
    }
    return undefined;
  }

  #fileFor(
    { message, arrival }: Delivery,
    isTaken: (name: string) => boolean,
  ): { name: string; text: string } {
    const { replies } = this.#bus;
    const native = nativeFileIn(message);
    const file =
      native ?? translated(message, { to: this.#bot, arrival, replyTo: replies.busIdOf(message.replyTo) });
    replies.noteReceived(this.#bot, message, { busId: file.id, isNative: native !== undefined });
    // The sender chose the name, and must not be able to replace somebody's waiting mail with it.
    const name = isTaken(file.name)
      ? `${file.name.slice(0, -'.msg'.length).slice(0, 100)}_${arrival}.msg`
      : file.name;
    return { name, text: file.text };
  }

  #folder(): Promise<string> {
    return folderIn(this.#bus.root, ...inboxOf(this.#bot));
  }
}
