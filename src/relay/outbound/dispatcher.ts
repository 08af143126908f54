import type { MailStore } from '../../broker/mail/mail-store.js';
import type { Session } from '../../broker/connection/team-link.js';
import type { AttachmentRef } from '../../core/mail/attachment.js';
import { backoffMs, MINUTE } from '../../core/text/duration.js';
import { hasCode, messageOf } from '../../core/errors.js';
import { timeOf } from '../../core/mail/message-id.js';
import type { Envelope } from '../../core/mail/message.js';
import { Loop } from '../../platform/async/loop.js';
import { Condition } from '../../platform/async/condition.js';
import type { HostContext } from '../host-context.js';
import type { Incoming } from '../inbound/waiting-mail.js';
import { recordNoteOf } from './reconciler.js';
import { type SendQueue, type QueuedCopy, SMALL_BYTES } from './send-queue.js';
import type { SendQueues } from './send-queues.js';
import type { OutgoingAttachments } from './outgoing-attachments.js';
import type { OutboxEntry, Spool } from './spool.js';

const WINDOW_BATCHES = 64;
const BODIES_AT_ONCE = 3;

type Envelopes = [Envelope, ...Envelope[]];

export interface DispatcherOptions {
  spool: Spool;
  lanes: SendQueues;
  luggage: OutgoingAttachments;
  localInboxOf: (agent: string) => { offer(copy: Incoming): void } | undefined;
  /** Whether the lane's next copy must not be sent. */
  holdsUp: (session: Session, queue: SendQueue) => boolean;
}

/** Sends each lane's copies on: to the hub, or straight to an inbox on this host. Lanes take turns. */
export class Dispatcher {
  readonly #context: HostContext;
  readonly #options: DispatcherOptions;
  readonly #loop: Loop;
  readonly #landed = new Condition();
  /** Each has one parcel that waits for its attachments or its large body to go up, and meanwhile takes no room in the window. */
  readonly #uploading = new Map<SendQueue, OutboxEntry>();
  #batchesInFlight = 0;
  #bytesInFlight = 0;

  constructor(context: HostContext, options: DispatcherOptions) {
    this.#context = context;
    this.#options = options;
    this.#loop = new Loop({
      job: 'send mail',
      log: context.log,
      run: () => Promise.resolve(this.#dispatch()),
    });
    context.link.on('roster', this.wake).on('connect', () => {
      for (const queue of options.lanes.busy) queue.retryAt = 0;
      this.wake();
    });
  }

  readonly wake = (): void => {
    this.#loop.wake();
  };

  /** Sends no more, and waits for the hub's answers until the signal is aborted. */
  async stop(patience?: AbortSignal): Promise<void> {
    await this.#loop.stop();
    await this.#landed.until(() => this.#batchesInFlight === 0, patience);
  }

  #dispatch(): number | undefined {
    const { busy } = this.#options.lanes;
    const now = performance.now();
    let retryAt = Infinity;
    // A lane that sends goes to the back of the set, and so comes up again in this same pass.
    for (const queue of busy) {
      if (queue.local) this.#deliverLocally(queue);
      this.#options.lanes.refillIfLow(queue);
      const { session } = this.#context.link;
      if (!queue.nextUnsent()) busy.delete(queue);
      else if (!session || this.#options.holdsUp(session, queue)) continue;
      else if (queue.retryAt > now) retryAt = Math.min(retryAt, queue.retryAt);
      else if (this.#mayPublish(queue, session.connection.flow.up.size)) {
        void this.#publish(session, queue, queue.takeBatch(session.connection.flow.up.size / 2));
        busy.delete(queue);
        busy.add(queue);
      }
    }
    return retryAt === Infinity ? undefined : Math.ceil(retryAt - now);
  }

  #mayPublish(queue: SendQueue, windowBytes: number): boolean {
    // After a refusal, one parcel at a time: later ones could fill the room that the first one needs.
    if (queue.failures > 0 && queue.batchesInFlight > 0) return false;
    if (this.#uploading.has(queue)) return false;
    if (this.#batchesInFlight - this.#uploading.size >= WINDOW_BATCHES) return false;
    const next = queue.nextUnsent();
    if (next && !this.#hasRoomForBody(next.letter, windowBytes / 2)) return false;
    // A pair's single small message does not wait its turn among backlogs.
    const isLone = queue.batchesInFlight === 0 && !next?.after && (next?.letter.bytes ?? 0) <= SMALL_BYTES;
    return this.#bytesInFlight < (isLone ? 2 : 1) * windowBytes;
  }

  /** Each body is in memory while it goes up, and many at once would all finish last. Copies of one share it. */
  #hasRoomForBody(entry: OutboxEntry, leastBytes: number): boolean {
    if (entry.bytes <= leastBytes) return true;
    const bodies = new Set([...this.#uploading.values()].filter(({ bytes }) => bytes > leastBytes));
    return bodies.has(entry) || bodies.size < BODIES_AT_ONCE;
  }

  #deliverLocally(queue: SendQueue): void {
    const { spool, lanes: queues, luggage, localInboxOf } = this.#options;
    const inbox = localInboxOf(queue.to);
    if (!inbox) {
      queues.routeThroughHub(queue);
      return;
    }
    for (let slot = queue.nextUnsent(); slot; slot = queue.nextUnsent()) {
      const { letter: entry } = slot;
      const times: Incoming['times'] = [timeOf(entry.id), 0];
      const copy = { id: entry.id, from: queue.from, to: queue.to, origin: this.#context.host, times };
      const onDisk = {
        memory: 0,
        content: () => spool.messageOf(entry),
        fetch: () => Promise.resolve(),
        unload: () => undefined,
        read: (attachment: AttachmentRef) => luggage.read(entry.id, attachment),
      };
      slot.inFlight = true;
      inbox.offer({ ...copy, ...onDisk, source: 'local', bytes: entry.bytes });
    }
  }

  async #publish(session: Session, queue: SendQueue, slots: QueuedCopy[]): Promise<void> {
    const { spool, lanes: queues } = this.#options;
    const startedAt = performance.now();
    const bytes = slots.reduce((sum, { letter: entry }) => sum + entry.bytes, 0);
    this.#count(queue, 1, bytes);
    try {
      const [first, ...rest] = slots.map(({ letter: entry, before }): Envelope => {
        return { ...spool.messageOf(entry), previous: before?.letter.id };
      });
      if (!first) return;
      const envelopes: Envelopes = [first, ...rest];
      const largest = slots
        .map(({ letter: entry }) => entry)
        .reduce((one, other) => (other.bytes > one.bytes ? other : one));
      const needsUpload = envelopes.some((one) => one.attachments ?? session.mail.travelsApart(one));
      const record = await (needsUpload
        ? this.#uploadAndStore(session, queue, { envelopes, letter: largest, parcelBytes: bytes })
        : session.mail.store(queue.to, envelopes));
      queue.failures = 0;
      queue.blockedReason = undefined;
      for (const [at, slot] of slots.entries()) {
        slot.inFlight = false;
        queues.markStored(slot, bytes > SMALL_BYTES ? recordNoteOf(record, at) : undefined);
      }
    } catch (error) {
      if (queue.failures === 0 && !session.signal.aborted) {
        this.#context.log.warn({ from: queue.from, to: queue.to, cause: messageOf(error) }, 'Mail must wait');
      }
      if (!session.signal.aborted)
        queue.blockedReason = {
          from: queue.from,
          cause: messageOf(error),
          sinceMs: queue.blockedReason?.sinceMs ?? Date.now(),
        };
      // An upload that a full store refuses at its end must not take up the link again and again.
      const wastedMs = hasCode(error, 'exhausted')
        ? Math.min(2 * (performance.now() - startedAt), MINUTE)
        : 0;
      queue.retryAt = performance.now() + Math.max(wastedMs, backoffMs(++queue.failures, 50, 2000));
      queues.sendAgain(queue, slots);
    } finally {
      this.#count(queue, -1, -bytes);
      this.#landed.notify();
      if (queues.busy.size > 0) this.wake();
    }
  }

  /** Uploads go a chunk at a time, and take turns among themselves. */
  async #uploadAndStore(
    session: Session,
    queue: SendQueue,
    {
      envelopes,
      letter: entry,
      parcelBytes: batchBytes,
    }: { envelopes: Envelopes; letter: OutboxEntry; parcelBytes: number },
  ): ReturnType<MailStore['store']> {
    this.#uploading.set(queue, entry);
    this.#bytesInFlight -= batchBytes;
    try {
      for (const { id, attachments = [] } of envelopes)
        for (const attachment of attachments) await this.#options.luggage.upload(session, id, attachment);
      return await session.mail.store(queue.to, envelopes);
    } finally {
      this.#uploading.delete(queue);
      this.#bytesInFlight += batchBytes;
    }
  }

  #count(queue: SendQueue, batches: number, bytes: number): void {
    queue.batchesInFlight += batches;
    this.#batchesInFlight += batches;
    this.#bytesInFlight += bytes;
  }
}
