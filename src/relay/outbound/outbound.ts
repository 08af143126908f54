import { EventEmitter } from 'node:events';
import { backlogOf } from '../../core/host-report.js';
import { AWAITED_PREFIX, hasPrefix, idInGroup, newGroup, timeOf } from '../../core/message-id.js';
import { type Content, type Draft, type Message, messageFrom } from '../../core/message.js';
import type { Backlog, Problem } from '../../core/monitoring.js';
import { EVERYONE, POSTMASTER } from '../../core/names.js';
import { problemOfHeldMail } from '../../core/problems.js';
import type { Receipt } from '../../core/receipt.js';
import type { Roster } from '../../core/roster.js';
import type { Accepted } from '../../layouts/layout.js';
import type { HostContext, MountRef } from '../host-context.js';
import { Auditor } from './auditor.js';
import { Clearance, type ClearanceOptions } from './clearance.js';
import { Dispatcher, type DispatcherOptions } from './dispatcher.js';
import { Lanes } from './lanes.js';
import { LargeMessages } from './large-messages.js';
import { Luggage, type Packed } from './luggage.js';
import { type Copy, type Letter, Spool } from './spool.js';
import { Undeliverable } from './undeliverable.js';

export interface OutboundOptions
  extends Pick<DispatcherOptions, 'localInboxOf'>, Pick<ClearanceOptions, 'judge' | 'report'> {
  /** Whether watchers see mail that does not pass the hub. */
  showsLocalMail: boolean;
  /** Told of each message as it is accepted. Returns whether it must be judged before it goes. */
  screen: (message: Message, roster: Roster) => boolean;
  /** Told of each receipt for this host's mail, also after the message is settled. */
  onReceipt: (receipt: Receipt) => void;
}

/** Everything between a layout's acceptance of a message and its last receipt, for one team. */
export class Outbound extends EventEmitter<{ accepted: [message: Message, recipients: string[]] }> {
  readonly clearance: Clearance;
  readonly luggage: Luggage;
  readonly #context: HostContext;
  readonly #options: OutboundOptions;
  readonly #spool: Spool;
  readonly #lanes: Lanes;
  readonly #dispatcher: Dispatcher;
  readonly #auditor: Auditor;
  readonly #undeliverable: Undeliverable;

  constructor(context: HostContext, options: OutboundOptions) {
    super();
    const { host, link, log } = context;
    this.#context = context;
    this.#options = options;
    const luggage = (this.luggage = new Luggage(context));
    const spool = (this.#spool = new Spool(context, luggage));
    const lanes = (this.#lanes = new Lanes(spool, log, () => {
      this.#dispatcher.wake();
    }));
    this.clearance = new Clearance(context, { ...options, spool, lanes });
    this.#auditor = new Auditor(context, lanes);
    const { holdsUp } = (this.#undeliverable = new Undeliverable(context, lanes, options.report));
    this.#dispatcher = new Dispatcher(context, {
      spool,
      lanes,
      luggage,
      holdsUp,
      localInboxOf: options.localInboxOf,
    });
    link.on('connect', (session) => {
      session.receipts.overhear({ origin: host }, (receipts) => {
        for (const receipt of receipts) this.settle(receipt);
      });
    });
  }

  /** Call once the local inboxes are open, and before anything is accepted. */
  async load(): Promise<void> {
    for await (const letter of this.#spool.load()) this.#add(letter);
    this.luggage.discardAllBut(this.has);
  }

  readonly has = (id: string): boolean => this.#spool.has(id);

  /** Sending starts at once: until the journal is synced, the layout's own copy stands in for ours. */
  async accept(batch: Accepted[], mount: MountRef, roster: Roster): Promise<void> {
    const packed = new Map<string, Packed>();
    for (const one of batch)
      if (one.files?.length || one.commit !== undefined)
        packed.set(one.id, await this.luggage.pack(one, mount));
    for (const one of batch) if (LargeMessages.isLarge(one.draft.content)) await this.#spool.large.keep(one);
    const createdAt = new Date().toISOString();
    const local: { message: Message; to: string }[] = [];
    for (const { id, draft: written, ticket } of batch) {
      const { refusal, ...luggage } = packed.get(id) ?? {};
      const draft = { ...written, ...luggage };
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
    return mountAt(mount).acceptsIntoMemory ? journal.written() : journal.sync();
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
  sendNotice(message: Message, to: string): void {
    const copy: Copy = { to, local: this.#isLocal({ ...message, to: [to] }, to), state: 'queued' };
    this.#add(this.#spool.add({ message, ticket: {} }, { copies: [copy] }));
  }

  settle(receipt: Receipt): void {
    this.#lanes.settle(receipt);
    this.#options.onReceipt(receipt);
  }

  /** By sender: the copies that are neither on the hub nor in an inbox. */
  unsent(): Map<string, Backlog | undefined> {
    const tallies = new Map<string, { count: number; sinceMs: number }>();
    for (const lane of this.#lanes.all()) {
      const tally = tallies.get(lane.from) ?? { count: 0, sinceMs: Infinity };
      tallies.set(lane.from, tally);
      tally.sinceMs = Math.min(tally.sinceMs, lane.overflow?.sinceMs ?? Infinity);
      tally.count += lane.overflow?.count ?? 0;
      for (const { copy, letter } of lane.slots()) {
        if (copy.state !== 'queued' || letter.awaitsVerdict) continue;
        tally.count++;
        tally.sinceMs = Math.min(tally.sinceMs, timeOf(letter.id));
      }
    }
    return new Map([...tallies].map(([from, { count, sinceMs }]) => [from, backlogOf(count, sinceMs)]));
  }

  problems(): Problem[] {
    return this.#lanes
      .all()
      .flatMap(({ hindrance, to }) => (hindrance ? problemOfHeldMail(hindrance, to) : []));
  }

  /** Offers again what a closed inbox had been given. */
  reoffer(agent: string): void {
    for (const lane of this.#lanes.all()) {
      if (lane.local && lane.to === agent) this.#lanes.sendAgain(lane, lane.slots());
    }
  }

  stopSending(patience: AbortSignal): Promise<void> {
    return this.#dispatcher.stop(patience);
  }

  /** Call once the link is closed, so that nothing waits for the hub. */
  async stop(): Promise<void> {
    await Promise.all([
      this.#dispatcher.stop(),
      this.#auditor.stop(),
      this.#undeliverable.stop(),
      this.clearance.stop(),
      this.#lanes.stop(),
    ]);
    await this.#spool.stop();
  }

  #add(letter: Letter): void {
    this.#lanes.add(letter);
    if (letter.awaitsVerdict) this.clearance.add(letter);
  }

  #isLocal({ from, replyTo }: Draft, to: string): boolean {
    // Whoever waits for this reply does so at a gateway, which sees only what passes the hub.
    if (hasPrefix(replyTo, AWAITED_PREFIX)) return false;
    return this.#lanes.between(from, to)?.local ?? this.#options.localInboxOf(to) !== undefined;
  }
}
