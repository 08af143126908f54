import { EventEmitter } from 'node:events';
import { backlogOf } from '../../core/monitoring/host-report.js';
import { AWAITED_PREFIX, hasPrefix, idInGroup, newGroup, timeOf } from '../../core/mail/message-id.js';
import { type Content, type Draft, type Mail, messageFrom } from '../../core/mail/message.js';
import type { Backlog, Problem } from '../../core/monitoring/team-status.js';
import { EVERYONE, POSTMASTER } from '../../core/team/names.js';
import { problemOfHeldMail } from '../../core/monitoring/problems.js';
import type { Receipt } from '../../core/mail/receipt.js';
import type { Roster } from '../../core/team/roster.js';
import type { Accepted } from '../../layouts/port/layout.js';
import type { HostContext, MountRef } from '../host-context.js';
import { Reconciler } from './reconciler.js';
import { ApprovalQueue, type ApprovalQueueOptions } from './approval-queue.js';
import { Dispatcher, type DispatcherOptions } from './dispatcher.js';
import { SendQueues } from './send-queues.js';
import { LargeMessages } from './large-messages.js';
import { OutgoingAttachments, type Packed } from './outgoing-attachments.js';
import { type Copy, type OutboxEntry, Spool } from './spool.js';
import { Undeliverable } from './undeliverable.js';

export interface OutboundOptions
  extends Pick<DispatcherOptions, 'localInboxOf'>, Pick<ApprovalQueueOptions, 'judge' | 'report'> {
  /** Whether watchers see mail that does not pass the hub. */
  showsLocalMail: boolean;
  /** Told of each message as it is accepted. Returns whether it must be judged before it goes. */
  screen: (message: Mail, roster: Roster) => boolean;
}

/** Everything between a layout's acceptance of a message and its last receipt, for one team. */
export class Outbound extends EventEmitter<{
  accepted: [message: Mail, recipients: string[]];
  receipt: [Receipt];
}> {
  readonly approvals: ApprovalQueue;
  readonly attachments: OutgoingAttachments;
  readonly #context: HostContext;
  readonly #options: OutboundOptions;
  readonly #spool: Spool;
  readonly #queues: SendQueues;
  readonly #dispatcher: Dispatcher;
  readonly #reconciler: Reconciler;
  readonly #undeliverable: Undeliverable;

  constructor(context: HostContext, options: OutboundOptions) {
    super();
    const { host, link, log } = context;
    this.#context = context;
    this.#options = options;
    const attachments = (this.attachments = new OutgoingAttachments(context));
    const spool = (this.#spool = new Spool(context, attachments));
    const queues = (this.#queues = new SendQueues(spool, log, () => {
      this.#dispatcher.wake();
    }));
    this.approvals = new ApprovalQueue(context, { ...options, spool, lanes: queues });
    this.#reconciler = new Reconciler(context, queues);
    const { holdsUp } = (this.#undeliverable = new Undeliverable(context, queues, options.report));
    this.#dispatcher = new Dispatcher(context, {
      spool,
      lanes: queues,
      luggage: attachments,
      holdsUp,
      localInboxOf: options.localInboxOf,
    });
    link.on('connect', (session) => {
      session.receipts.subscribeTo({ origin: host }, (receipts) => {
        for (const receipt of receipts) this.settle(receipt);
      });
    });
  }

  /** Call once the local inboxes are open, and before anything is accepted. */
  async load(): Promise<void> {
    for await (const entry of this.#spool.load()) this.#add(entry);
    this.attachments.discardAllBut(this.has);
  }

  readonly has = (id: string): boolean => this.#spool.has(id);

  /** Sending starts at once: until the journal is synced, the layout's own copy stands in for ours. */
  async accept(batch: Accepted[], mount: MountRef, roster: Roster): Promise<void> {
    const packed = new Map<string, Packed>();
    for (const one of batch)
      if (one.files?.length || one.commit !== undefined)
        packed.set(one.id, await this.attachments.pack(one, mount));
    for (const one of batch) if (LargeMessages.isLarge(one.draft.content)) await this.#spool.large.keep(one);
    const createdAt = new Date().toISOString();
    const local: { message: Mail; to: string }[] = [];
    for (const { id, draft: written, ticket } of batch) {
      const { refusal, ...attachments } = packed.get(id) ?? {};
      const draft = { ...written, ...attachments };
      const recipients = roster.recipientsOf(draft.from, draft.to);
      const copies = recipients.map((to): Copy => ({
        to,
        local: this.#isLocal(draft, to),
        state: refusal ? 'failed' : 'queued',
        reason: refusal,
      }));
      if (copies.length === 0)
        copies.push({ to: EVERYONE, local: false, state: 'failed', reason: roster.whyNobody() });
      const message = messageFrom(draft, { id, recipients, createdAt });
      if (!refusal) this.emit('accepted', message, recipients);
      const isApart = LargeMessages.isLarge(draft.content) || undefined;
      const awaitsVerdict = (!refusal && this.#options.screen(message, roster)) || undefined;
      this.#add(
        this.#spool.add(
          { message, ticket, isApart },
          { mount, copies, awaitsVerdict, hasLuggage: packed.has(id) || isApart },
        ),
      );
      if (!refusal) local.push(...copies.flatMap((copy) => (copy.local ? { message, to: copy.to } : [])));
      this.#context.log.debug({ id, from: draft.from, to: recipients }, 'Accepted');
    }
    const { journal, link, mountAt } = this.#context;
    if (this.#options.showsLocalMail) link.session?.traffic.showLocal(local);
    return mountAt(mount).acceptsIntoStore ? journal.written() : journal.sync();
  }

  /** Tells an agent of this host something. It is journaled with whatever else changes in this turn of the event loop. */
  notify(agent: string, content: Content): void {
    if (!this.#options.localInboxOf(agent)) return;
    const head = { id: idInGroup(newGroup(), 0), from: POSTMASTER, kind: 'notice', priority: 0 } as const;
    const message = { ...head, createdAt: new Date().toISOString(), content };
    this.#add(
      this.#spool.add({ message, ticket: {} }, { copies: [{ to: agent, local: true, state: 'queued' }] }),
    );
  }

  /** Sends a notice in the name of an agent of this host, to anybody. It is journaled like `notify`'s. */
  sendNotice(message: Mail, to: string): void {
    const copy: Copy = { to, local: this.#isLocal({ ...message, to: [to] }, to), state: 'queued' };
    this.#add(this.#spool.add({ message, ticket: {} }, { copies: [copy] }));
  }

  settle(receipt: Receipt): void {
    this.#queues.settle(receipt);
    this.emit('receipt', receipt);
  }

  /** By sender: the copies that are neither on the hub nor in an inbox. */
  unsent(): Map<string, Backlog | undefined> {
    const tallies = new Map<string, { count: number; sinceMs: number }>();
    for (const queue of this.#queues.all()) {
      const tally = tallies.get(queue.from) ?? { count: 0, sinceMs: Infinity };
      tallies.set(queue.from, tally);
      tally.sinceMs = Math.min(tally.sinceMs, queue.overflow?.sinceMs ?? Infinity);
      tally.count += queue.overflow?.count ?? 0;
      for (const { copy, letter: entry } of queue.slots()) {
        if (copy.state !== 'queued' || entry.awaitsVerdict) continue;
        tally.count++;
        tally.sinceMs = Math.min(tally.sinceMs, timeOf(entry.id));
      }
    }
    return new Map([...tallies].map(([from, { count, sinceMs }]) => [from, backlogOf(count, sinceMs)]));
  }

  problems(): Problem[] {
    return this.#queues
      .all()
      .flatMap(({ blockedReason, to }) => (blockedReason ? problemOfHeldMail(blockedReason, to) : []));
  }

  /** Offers again what a closed inbox had been given. */
  reoffer(agent: string): void {
    for (const queue of this.#queues.all()) {
      if (queue.local && queue.to === agent) this.#queues.sendAgain(queue, queue.slots());
    }
  }

  stopSending(patience: AbortSignal): Promise<void> {
    return this.#dispatcher.stop(patience);
  }

  /** Call once the link is closed, so that nothing waits for the hub. */
  async stop(): Promise<void> {
    await Promise.all([
      this.#dispatcher.stop(),
      this.#reconciler.stop(),
      this.#undeliverable.stop(),
      this.approvals.stop(),
      this.#queues.stop(),
    ]);
    await this.#spool.stop();
  }

  #add(entry: OutboxEntry): void {
    this.#queues.add(entry);
    if (entry.awaitsVerdict) this.approvals.add(entry);
  }

  #isLocal({ from, replyTo }: Draft, to: string): boolean {
    // Whoever waits for this reply does so at a gateway, which sees only what passes the hub.
    if (hasPrefix(replyTo, AWAITED_PREFIX)) return false;
    return this.#queues.between(from, to)?.local ?? this.#options.localInboxOf(to) !== undefined;
  }
}
