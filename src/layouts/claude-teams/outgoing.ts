import { readdirSync } from 'node:fs';
import { z } from 'zod';
import { activityShownBy } from '../../core/activity.js';
import { messageOf } from '../../core/errors.js';
import { assertMessageSize } from '../../core/limits.js';
import { GROUP_SIZE } from '../../core/message-id.js';
import { quoted, shortened } from '../../core/text.js';
import { validate } from '../../core/validate.js';
import { isRealPath } from '../../platform/confined-files.js';
import { ignoresCase } from '../../platform/letter-case.js';
import { ExpiringTable } from '../expiring-table.js';
import type { Accepted, Collected, Intake, Member, MountContext, Outcome, Table, Ticket } from '../layout.js';
import { byAlias } from './aliases.js';
import { cleanEntry, entryFrom, entryJson, type InboxEntry } from './inbox-file.js';
import { controlIn, draftFor, taskNumberIn, textIn } from './outgoing-entry.js';
import { OutgoingInbox } from './outgoing-inbox.js';
import { LEAD, type TeamPaths } from './paths.js';
import type { Threads } from './threads.js';

const LOOK_AGAIN_MS = 100;
/** 2.1.47 writes a broadcast's entries one after another. */
const BROADCAST_MS = 500;
const STRAY_AFTER_MS = 10_000;

const ticketSchema = z.object({ id: z.string(), from: z.string(), kind: z.string(), start: z.string() });

export interface OutgoingOptions {
  paths: TeamPaths;
  context: MountContext;
  threads: Threads;
  /** The names in the client's roster. */
  listed: () => string[];
  onAssignment: (fileNumber: number, by: string) => void;
}

type Handling = 'leave' | 'wait' | 'drop' | { send: InboxEntry };

/** Takes mail from the inboxes of members that live elsewhere. An entry is accepted once the journal has it. */
export class Outgoing {
  readonly #options: OutgoingOptions;
  readonly #accepted: Table<Accepted>;
  /** How many of a message's failures its sender has been told of. */
  readonly #returned: ExpiringTable<number>;
  readonly #inboxes = new Map<string, OutgoingInbox>();
  readonly #complaints = new Set<string>();
  #hasRecovered = false;

  constructor(options: OutgoingOptions) {
    this.#options = options;
    this.#accepted = options.context.memory.table('accepted');
    this.#returned = new ExpiringTable(options.context, 'returned');
  }

  async collect(intake: Intake): Promise<Collected> {
    const { paths, context } = this.#options;
    const accepted: Accepted[] = [];
    if (!this.#hasRecovered) {
      for await (const [id, earlier] of this.#accepted.entries())
        if (!intake.has(id) && this.#accepted.get(id)) accepted.push(earlier);
      this.#hasRecovered = true;
      return { accepted, againInMs: 0 };
    }
    await this.#returned.prune();
    const folder = paths.folder('inboxes');
    const names = isRealPath(folder)
      ? readdirSync(folder).flatMap((name) => /^([\w-]+)\.json$/.exec(name)?.[1] ?? [])
      : [];
    const members = byAlias(context.members());
    const strangers = this.#options.listed().filter((name) => !members.has(name));
    let againInMs = Infinity;
    for (const alias of names) {
      try {
        if (this.#isShared(alias, strangers, members)) continue;
        const inbox = this.#inboxOf(alias);
        if (this.#takeFrom(inbox, members, { intake, accepted })) againInMs = LOOK_AGAIN_MS;
        if (accepted.length >= GROUP_SIZE) againInMs = 0;
        // Trimming takes the client's lock and a sync, so it waits for a pass in which nothing is to be sent.
        if (accepted.length > 0) againInMs = Math.min(againInMs, LOOK_AGAIN_MS);
        else if (members.has(alias) && members.get(alias)?.is !== 'local')
          againInMs = Math.min(againInMs, (await inbox.trim()) ?? Infinity);
      } catch (error) {
        // One bad file holds up no other.
        this.#complain(
          `${alias} ${messageOf(error)}`,
          { file: paths.inboxOf(alias), cause: messageOf(error) },
          'Cannot take mail from an inbox',
        );
      }
    }
    if (accepted.length > 0) await context.memory.sync();
    return { accepted, againInMs: againInMs === Infinity ? undefined : againInMs };
  }

  /** The client has no place for failed mail, so its sender gets a notice. */
  conclude(ticket: Ticket, { failures }: Outcome): void {
    const { id, from, kind, start } = ticketSchema.parse(ticket);
    this.#accepted.delete(id);
    // Its model never sent an idle notice, and a gate's feedback reaches it anyway.
    if (kind === 'idle' || failures.length <= (this.#returned.get(id) ?? 0)) return;
    this.#returned.put(id, failures.length);
    const lines = failures.map(({ to, reason }) => `Not delivered to ${to}: ${reason}`);
    this.#options.context.notify(from, `${lines.join('\n')}\n\n${start}`);
  }

  /** An agent that has come to live here must not find the entries that were sent on to it. */
  async dropSentTo(agent: string): Promise<void> {
    await this.#inboxOf(agent).trim({ now: true });
  }

  /** The hub refuses a teammate `qa` beside `QA` on a disk that ignores case, but the client has started it by then. */
  #isShared(alias: string, strangers: string[], members: Map<string, Member>): boolean {
    const { paths, context } = this.#options;
    const isAlike = (name: string): boolean => name.toLowerCase() === alias.toLowerCase();
    const stranger = strangers.find(isAlike);
    const member = stranger && [...members.keys()].find(isAlike);
    if (!stranger || !member || !ignoresCase(paths.root)) return false;
    const advice = `"${member}" and the teammate "${stranger}" share one inbox, because this disk ignores letter case. Nothing in it is sent on, and the teammate may read it all. Shut the teammate down, and spawn it under another name`;
    if (!this.#complaints.has(advice) && members.get(LEAD)?.is === 'local') context.notify(LEAD, advice);
    this.#complain(advice, { file: paths.inboxOf(alias) }, advice);
    return true;
  }

  #inboxOf(alias: string): OutgoingInbox {
    const { paths, context } = this.#options;
    const inbox = this.#inboxes.get(alias) ?? new OutgoingInbox(alias, paths.inboxOf(alias), context.memory);
    this.#inboxes.set(alias, inbox);
    return inbox;
  }

  /** Returns whether something in it must be looked at again soon. */
  #takeFrom(
    inbox: OutgoingInbox,
    members: Map<string, Member>,
    { intake, accepted }: { intake: Intake; accepted: Accepted[] },
  ): boolean {
    const { context, threads } = this.#options;
    const member = members.get(inbox.alias);
    const to = member?.is === 'local' ? undefined : member;
    if (member && !to && inbox.alias !== LEAD) return false;
    const fresh = inbox.unhandled();
    if (!fresh) return this.#waitForWriter(inbox);
    const waiting = new Set<unknown>();
    for (const entry of fresh) {
      const { from } = entry.fields;
      const sender = typeof from === 'string' ? members.get(from) : undefined;
      if (accepted.length >= GROUP_SIZE) return true;
      if (waiting.has(from)) continue;
      // A teammate that has just been spawned is adopted in a moment. Any other name is not this host's to speak for.
      if (sender?.is !== 'local') {
        if (to && !sender && inbox.msSinceFirstSeen(entry) > STRAY_AFTER_MS)
          this.#reportStray(entry, to, members);
        continue;
      }
      const handling = to
        ? this.#handlingOf(entry, { sender, to, inbox, members })
        : this.#handlingHere(entry, inbox, sender);
      if (handling === 'wait') waiting.add(from);
      if (handling === 'wait' || handling === 'leave') continue;
      inbox.markHandled(entry, { isSent: to !== undefined });
      if (handling === 'drop') continue;
      const id = intake.newId();
      const draft = draftFor(handling.send, { id, from: sender.name, to, threads });
      const activity = draft.to.length === 0 ? activityShownBy(draft) : undefined;
      if (activity) context.reportActivity(sender.name, activity);
      if (draft.to.length === 0) continue;
      const one = {
        id,
        draft,
        ticket: { id, from: sender.name, kind: draft.kind, start: shortened(draft.content.body, 2000) },
      };
      this.#accepted.put(id, one);
      accepted.push(one);
    }
    return waiting.size > 0;
  }

  #reportStray({ fields, json }: InboxEntry, to: Member, members: Map<string, Member>): void {
    const { context, listed } = this.#options;
    const from = textIn(fields.from);
    const key = `${to.name} ${from}`;
    if (this.#complaints.has(key) || listed().includes(from)) return;
    this.#complain(key, { to: to.name }, 'An entry is not from an agent of this mount, and is not sent');
    const body = `Mail for ${to.name} from ${quoted(from)}, who is not in the team, was not sent. It began:\n\n${shortened(textIn(fields.text) || json, 2000)}`;
    if (members.get(LEAD)?.is === 'local') context.notify(LEAD, body);
  }

  #waitForWriter({ quietMs, alias, fault }: OutgoingInbox): boolean {
    if (quietMs < STRAY_AFTER_MS) return true;
    this.#complain(
      `${alias} ${fault}`,
      { file: this.#options.paths.inboxOf(alias), cause: fault },
      'An inbox is not a JSON array, and nothing in it is sent',
    );
    return false;
  }

  #handlingOf(
    entry: InboxEntry,
    {
      sender,
      to,
      inbox,
      members,
    }: { sender: Member; to: Member; inbox: OutgoingInbox; members: Map<string, Member> },
  ): Handling {
    const { paths, context, onAssignment } = this.#options;
    try {
      validate(z.object({ text: z.string() }), entry.fields, 'The entry');
      assertMessageSize(Buffer.byteLength(entry.json), context.limits());
      // The receiver makes it clean, and would refuse it.
      cleanEntry(entry.json, '');
    } catch (error) {
      const start = `In ${paths.inboxOf(inbox.alias)}, the entry began:\n\n${shortened(entry.json, 2000)}`;
      context.notify(sender.name, `Not delivered to ${to.name}: ${messageOf(error)}\n\n${start}`);
      return 'drop';
    }
    const control = controlIn(entry);
    if (control.type === 'task_assignment') {
      const fileNumber = taskNumberIn(control);
      onAssignment(fileNumber, sender.name);
      // The task's own file puts it in the queue. As mail it would become a second task.
      if (to.is === 'queue') return 'drop';
      const id = Number.isInteger(fileNumber)
        ? context.boardIdOf({ fileNumber, subject: textIn(control.subject), owner: to.name })
        : fileNumber;
      if (id === undefined) return 'wait';
      if (id === 'refused') return 'drop';
      if (Object.is(id, fileNumber)) return { send: entry };
      return {
        send: entryFrom(
          entryJson({ ...entry.fields, text: JSON.stringify({ ...control, taskId: String(id) }) }),
        ),
      };
    }
    if (entry.fields.msgV !== undefined || to.is === 'remote') return { send: entry };
    if (inbox.msSinceFirstSeen(entry) < BROADCAST_MS) return 'wait';
    return this.#isBroadcast(entry, members) ? 'drop' : { send: entry };
  }

  /** A broadcast is for agents. Nobody writes the same to a queue and a command line on purpose. */
  #isBroadcast({ fields }: InboxEntry, members: Map<string, Member>): boolean {
    const isTwin = ({ fields: other }: InboxEntry): boolean =>
      other.from === fields.from &&
      other.text === fields.text &&
      Math.abs(Date.parse(textIn(other.timestamp)) - Date.parse(textIn(fields.timestamp))) < 2000;
    const hasTwinIn = (kind: Member['is']): boolean =>
      [...members].some(([alias, { is }]) => is === kind && this.#inboxOf(alias).entries()?.some(isTwin));
    return hasTwinIn('queue') && hasTwinIn('command line');
  }

  /** For the lead's inbox when the lead is here or nowhere, and for names that the team does not know. */
  #handlingHere(entry: InboxEntry, inbox: OutgoingInbox, sender: Member): Handling {
    const { context, listed } = this.#options;
    if (inbox.alias === LEAD) {
      const { type } = controlIn(entry);
      return ['idle_notification', 'shutdown_approved', 'shutdown_rejected'].includes(type as string) &&
        !inbox.wasOverheard(entry)
        ? { send: entry }
        : 'leave';
    }
    if (
      inbox.wasOverheard(entry) ||
      inbox.msSinceFirstSeen(entry) < context.limits().unknownNameGraceMs ||
      listed().includes(inbox.alias)
    )
      return 'leave';
    context.notify(
      sender.name,
      `Team ${context.team} has nobody named "${inbox.alias}". Your message waits here, and goes only if that name joins.`,
    );
    return 'drop';
  }

  #complain(key: string, fields: Record<string, unknown>, message: string): void {
    if (!this.#complaints.has(key)) this.#options.context.log.warn(fields, message);
    this.#complaints.add(key);
  }
}
