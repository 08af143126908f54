import { z } from 'zod';
import { activityShownBy } from '../../../core/team/activity.js';
import { messageOf } from '../../../core/errors.js';
import { failureText } from '../../../core/mail/failure-notice.js';
import { assertMessageSize } from '../../../core/mail/limits.js';
import { GROUP_SIZE } from '../../../core/mail/message-id.js';
import type { Problem } from '../../../core/monitoring/team-status.js';
import { shortened } from '../../../core/text/text.js';
import { validate } from '../../../core/validate.js';
import { ExpiringTable } from '../../kit/expiring-table.js';
import { notifyOfFailures } from '../../kit/outgoing/failure-notices.js';
import { FileProblems, unreadable } from '../../kit/file-problems.js';
import { onePerName } from '../../kit/one-per-name.js';
import type { Accepted, Collected, MessageIds, Outcome, Ticket } from '../../port/mount.js';
import type { Member, Table } from '../../port/mount-context.js';
import { cleanEntry, entryFrom, entryJson, type InboxEntry } from '../files/inbox-file.js';
import type { MountParts } from '../mount-parts.js';
import { controlIn, draftFor, taskNumberIn, textIn } from './outgoing-entry.js';
import { OutgoingInbox } from './outgoing-inbox.js';
import { inboxNameOf, LEAD } from '../files/paths.js';
import type { TaskFolder } from '../tasks/task-folder.js';
import { StrandedMail } from './stranded-mail.js';

const SCAN_AGAIN_MS = 100;
/** 2.1.47 writes a broadcast's entries one after another. */
const BROADCAST_MS = 500;
const STRAY_AFTER_MS = 10_000;

const ticketSchema = z.object({ id: z.string(), from: z.string(), kind: z.string(), start: z.string() });

interface Scan {
  /** By the client's names. */
  members: Map<string, Member>;
  intake: MessageIds;
  accepted: Accepted[];
}

interface Route {
  sender: Member;
  to: Member;
  inbox: OutgoingInbox;
}

type Handling = 'leave' | 'wait' | 'drop' | { send: InboxEntry };

/** Takes mail from the inboxes of members that live elsewhere. An entry is accepted once the journal has it. */
export class InboxCollector {
  readonly #parts: MountParts;
  readonly #tasks: TaskFolder;
  readonly #accepted: Table<Accepted>;
  /** How many of a message's failures its sender has been told of. */
  readonly #returned: ExpiringTable<number>;
  readonly #inboxAt = onePerName((alias) => new OutgoingInbox(alias, this.#parts));
  readonly #problems: FileProblems;
  readonly #stranded: StrandedMail;
  #hasRecovered = false;

  constructor(parts: MountParts, tasks: TaskFolder) {
    this.#parts = parts;
    this.#tasks = tasks;
    this.#accepted = parts.context.store.table('accepted');
    this.#returned = new ExpiringTable(parts.context, 'returned');
    this.#problems = new FileProblems(parts.context.log);
    this.#stranded = new StrandedMail(parts, this.#problems);
  }

  async collect(intake: MessageIds): Promise<Collected> {
    const { paths, context, names } = this.#parts;
    const accepted: Accepted[] = [];
    if (!this.#hasRecovered) {
      for await (const [id, earlier] of this.#accepted.entries())
        if (!intake.has(id) && this.#accepted.get(id)) accepted.push(earlier);
      this.#hasRecovered = true;
      return { accepted, againInMs: 0 };
    }
    await this.#returned.prune();
    const members = names.members();
    const owners = new Map([...members].map(([name, member]) => [inboxNameOf(name), member]));
    let againInMs = Infinity;
    for (const alias of this.#stranded.usableInboxes(members)) {
      try {
        const [inbox, owner] = [this.#inboxOf(alias), owners.get(alias)];
        if (this.#takeFrom(inbox, owner, { members, intake, accepted })) againInMs = SCAN_AGAIN_MS;
        if (accepted.length >= GROUP_SIZE) againInMs = 0;
        // Trimming takes the client's lock and a sync, so it waits for a scan in which nothing is to be sent.
        if (accepted.length > 0) againInMs = Math.min(againInMs, SCAN_AGAIN_MS);
        else if (owner && owner.is !== 'local')
          againInMs = Math.min(againInMs, (await inbox.trim()) ?? Infinity);
      } catch (error) {
        // One bad file holds up no other.
        this.#problems.note(
          unreadable(paths.inboxOf(alias), 'Cannot take mail from an inbox', messageOf(error)),
        );
      }
    }
    // A scan that has stopped at a full group has not met every problem.
    if (accepted.length < GROUP_SIZE) this.#problems.endScan();
    if (accepted.length > 0) await context.store.sync();
    return { accepted, againInMs: againInMs === Infinity ? undefined : againInMs };
  }

  problems(): Problem[] {
    return [...this.#problems.problems(), ...this.#stranded.conflictCopies()];
  }

  /** The client has no place for failed mail, so its sender gets a notice. */
  reportOutcome(ticket: Ticket, { failures }: Outcome): void {
    const { id, from, kind, start } = ticketSchema.parse(ticket);
    this.#accepted.delete(id);
    // Its model never sent an idle notice, and a gate's feedback reaches it anyway.
    if (kind === 'idle') return;
    notifyOfFailures({ id, from, start }, failures, { context: this.#parts.context, told: this.#returned });
  }

  /** An agent that has come to live here must not find the entries that were sent on to it. */
  async dropSentTo(agent: string): Promise<void> {
    await this.#inboxOf(this.#parts.names.inClient(agent)).trim({ now: true });
  }

  #inboxOf(clientName: string): OutgoingInbox {
    return this.#inboxAt(inboxNameOf(clientName));
  }

  /** Returns whether something in it must be scanned again soon. */
  #takeFrom(inbox: OutgoingInbox, owner: Member | undefined, scan: Scan): boolean {
    const { members, accepted } = scan;
    const to = owner?.is === 'local' ? undefined : owner;
    if (owner && !to && inbox.alias !== LEAD) return false;
    const fresh = inbox.unhandled();
    if (!fresh) return this.#waitForWriter(inbox);
    const [waiting, handled] = [new Set<unknown>(), [] as InboxEntry[]];
    try {
      for (const entry of fresh) {
        const { from } = entry.fields;
        const sender = typeof from === 'string' ? members.get(from) : undefined;
        if (accepted.length >= GROUP_SIZE) return true;
        if (waiting.has(from)) continue;
        // A teammate that has just been spawned is registered in a moment. Any other name is not this host's to speak for.
        if (sender?.is !== 'local') {
          if (to && inbox.msSinceFirstSeen(entry) > STRAY_AFTER_MS)
            this.#stranded.noteStray(entry, { alias: inbox.alias, to, members });
          continue;
        }
        const handling = to
          ? this.#handlingOf(entry, { sender, to, inbox }, members)
          : this.#handlingHere(entry, inbox, sender);
        if (handling === 'wait') waiting.add(from);
        if (handling === 'wait' || handling === 'leave') continue;
        if (handling !== 'drop') this.#accept(handling.send, { sender, to }, scan);
        handled.push(entry);
      }
      return waiting.size > 0;
    } finally {
      inbox.markHandled(handled, { isSent: to !== undefined });
    }
  }

  #accept(entry: InboxEntry, { sender, to }: { sender: Member; to?: Member }, scan: Scan): void {
    const { context, threads } = this.#parts;
    const [id, from] = [scan.intake.newId(), sender.name];
    const draft = draftFor(entry, { id, from, to, threads });
    if (draft.to.length === 0) {
      const activity = activityShownBy(draft);
      if (activity) context.reportActivity(from, activity);
      return;
    }
    const ticket = { id, from, kind: draft.kind, start: shortened(draft.content.body, 2000) };
    this.#accepted.put(id, { id, draft, ticket });
    scan.accepted.push({ id, draft, ticket });
  }

  #waitForWriter({ quietMs, alias, error = '' }: OutgoingInbox): boolean {
    if (quietMs < STRAY_AFTER_MS) return true;
    const what = 'An inbox is not a JSON array, and nothing in it is sent';
    this.#problems.note(unreadable(this.#parts.paths.inboxOf(alias), what, error));
    return false;
  }

  #handlingOf(entry: InboxEntry, { sender, to, inbox }: Route, members: Map<string, Member>): Handling {
    const { paths, context } = this.#parts;
    try {
      validate(z.object({ text: z.string() }), entry.fields, 'The entry');
      assertMessageSize(Buffer.byteLength(entry.json), context.limits());
      // The receiver makes it clean, and would refuse it.
      cleanEntry(entry.json, '');
    } catch (error) {
      const start = `In ${paths.inboxOf(inbox.alias)}, the entry began:\n\n${shortened(entry.json, 2000)}`;
      context.notify(sender.name, failureText([{ to: to.name, reason: messageOf(error) }], start));
      return 'drop';
    }
    const control = controlIn(entry);
    if (control.type === 'task_assignment') {
      const fileNumber = taskNumberIn(control);
      this.#tasks.noteAssignment(fileNumber, sender.name);
      // The task's own file puts it in the queue. As mail it would become a second task.
      if (to.is === 'queue') return 'drop';
      const id = Number.isInteger(fileNumber)
        ? context.boardIdOf({ fileNumber, subject: textIn(control.subject), owner: to.name })
        : fileNumber;
      if (id === undefined) return 'wait';
      if (id === 'refused') return 'drop';
      if (Object.is(id, fileNumber)) return { send: entry };
      const text = JSON.stringify({ ...control, taskId: String(id) });
      return { send: entryFrom(entryJson({ ...entry.fields, text })) };
    }
    if (entry.fields.msgV !== undefined || to.is === 'remote') return { send: entry };
    if (inbox.msSinceFirstSeen(entry) < BROADCAST_MS) return 'wait';
    return this.#isBroadcast(entry, members) ? 'drop' : { send: entry };
  }

  /** A broadcast is for agents. Nobody writes the same to a queue and a command line on purpose. */
  #isBroadcast({ fields }: InboxEntry, members: Map<string, Member>): boolean {
    const isCopy = ({ fields: other }: InboxEntry): boolean =>
      other.from === fields.from &&
      other.text === fields.text &&
      Math.abs(Date.parse(textIn(other.timestamp)) - Date.parse(textIn(fields.timestamp))) < 2000;
    const hasCopyIn = (kind: Member['is']): boolean =>
      [...members].some(([alias, { is }]) => is === kind && this.#inboxOf(alias).entries()?.some(isCopy));
    return hasCopyIn('queue') && hasCopyIn('command line');
  }

  /** For the lead's inbox when the lead is here or nowhere, and for names that the team does not know. */
  #handlingHere(entry: InboxEntry, inbox: OutgoingInbox, sender: Member): Handling {
    const { context, names } = this.#parts;
    if (inbox.alias === LEAD) {
      const { type } = controlIn(entry);
      return ['idle_notification', 'shutdown_approved', 'shutdown_rejected'].includes(type as string) &&
        !inbox.wasObserved(entry)
        ? { send: entry }
        : 'leave';
    }
    if (
      inbox.wasObserved(entry) ||
      inbox.msSinceFirstSeen(entry) < context.limits().unknownNameGraceMs ||
      names.listed().map(inboxNameOf).includes(inbox.alias)
    )
      return 'leave';
    context.notify(
      sender.name,
      `Team ${context.team} has nobody named "${inbox.alias}". Your message waits here, and goes only if that name joins.`,
    );
    return 'drop';
  }
}
