import type { MailStore } from '../../broker/mail-store.js';
import type { Session } from '../../broker/team-link.js';
import type { Attachment } from '../../core/attachment.js';
import { backoffMs, MINUTE } from '../../core/duration.js';
import { hasCode, messageOf } from '../../core/errors.js';
import { timeOf } from '../../core/message-id.js';
import type { Envelope } from '../../core/message.js';
import { Loop } from '../../platform/loop.js';
import { Condition } from '../../platform/waiting.js';
import type { HostContext } from '../host-context.js';
import type { Incoming } from '../inbound/waiting-mail.js';
import { recordNoteOf } from './auditor.js';
import { type Lane, type Slot, SMALL_BYTES } from './lane.js';
import type { Lanes } from './lanes.js';
import type { Luggage } from './luggage.js';
import type { Letter, Spool } from './spool.js';

const WINDOW_PARCELS = 64;
const BODIES_AT_ONCE = 3;

type Envelopes = [Envelope, ...Envelope[]];

export interface DispatcherOptions {
  spool: Spool;
  lanes: Lanes;
  luggage: Luggage;
  localInboxOf: (agent: string) => { offer(copy: Incoming): void } | undefined;
  /** Whether the lane's next copy must not be sent. */
  holdsUp: (session: Session, lane: Lane) => boolean;
}

/** Sends each lane's copies on: to the hub, or straight to an inbox on this host. Lanes take turns. */
export class Dispatcher {
  readonly #context: HostContext;
  readonly #options: DispatcherOptions;
  readonly #loop: Loop;
  readonly #landed = new Condition();
  /** Each has one parcel that waits for its attachments or its large body to go up, and meanwhile takes no room in the window. */
  readonly #uploading = new Map<Lane, Letter>();
  #parcelsInFlight = 0;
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
      for (const lane of options.lanes.busy) lane.retryAt = 0;
      this.wake();
    });
  }

  readonly wake = (): void => {
    this.#loop.wake();
  };

  /** Sends no more, and waits for the hub's answers until the signal is aborted. */
  async stop(patience?: AbortSignal): Promise<void> {
    await this.#loop.stop();
    await this.#landed.until(() => this.#parcelsInFlight === 0, patience);
  }

  #dispatch(): number | undefined {
    const { busy } = this.#options.lanes;
    const now = performance.now();
    let retryAt = Infinity;
    // A lane that sends goes to the back of the set, and so comes up again in this same pass.
    for (const lane of busy) {
      if (lane.local) this.#deliverLocally(lane);
      this.#options.lanes.refillIfLow(lane);
      const { session } = this.#context.link;
      if (!lane.nextUnsent()) busy.delete(lane);
      else if (!session || this.#options.holdsUp(session, lane)) continue;
      else if (lane.retryAt > now) retryAt = Math.min(retryAt, lane.retryAt);
      else if (this.#mayPublish(lane, session.connection.flow.up.size)) {
        void this.#publish(session, lane, lane.takeParcel(session.connection.flow.up.size / 2));
        busy.delete(lane);
        busy.add(lane);
      }
    }
    return retryAt === Infinity ? undefined : Math.ceil(retryAt - now);
  }

  #mayPublish(lane: Lane, windowBytes: number): boolean {
    // After a refusal, one parcel at a time: later ones could fill the room that the first one needs.
    if (lane.failures > 0 && lane.parcelsInFlight > 0) return false;
    if (this.#uploading.has(lane)) return false;
    if (this.#parcelsInFlight - this.#uploading.size >= WINDOW_PARCELS) return false;
    const next = lane.nextUnsent();
    if (next && !this.#hasRoomForBody(next.letter, windowBytes / 2)) return false;
    // A pair's single small message does not wait its turn among backlogs.
    const isLone = lane.parcelsInFlight === 0 && !next?.after && (next?.letter.bytes ?? 0) <= SMALL_BYTES;
    return this.#bytesInFlight < (isLone ? 2 : 1) * windowBytes;
  }

  /** Each body is in memory while it goes up, and many at once would all finish last. Copies of one share it. */
  #hasRoomForBody(letter: Letter, leastBytes: number): boolean {
    if (letter.bytes <= leastBytes) return true;
    const bodies = new Set([...this.#uploading.values()].filter(({ bytes }) => bytes > leastBytes));
    return bodies.has(letter) || bodies.size < BODIES_AT_ONCE;
  }

  #deliverLocally(lane: Lane): void {
    const { spool, lanes, luggage, localInboxOf } = this.#options;
    const inbox = localInboxOf(lane.to);
    if (!inbox) {
      lanes.routeThroughHub(lane);
      return;
    }
    for (let slot = lane.nextUnsent(); slot; slot = lane.nextUnsent()) {
      const { letter } = slot;
      const times: Incoming['times'] = [timeOf(letter.id), 0];
      const copy = { id: letter.id, from: lane.from, to: lane.to, origin: this.#context.host, times };
      const onDisk = {
        memory: 0,
        content: () => spool.messageOf(letter),
        fetch: () => Promise.resolve(),
        unload: () => undefined,
        read: (attachment: Attachment) => luggage.read(letter.id, attachment),
      };
      slot.inFlight = true;
      inbox.offer({ ...copy, ...onDisk, source: 'local', bytes: letter.bytes });
    }
  }

  async #publish(session: Session, lane: Lane, slots: Slot[]): Promise<void> {
    const { spool, lanes } = this.#options;
    const startedAt = performance.now();
    const bytes = slots.reduce((sum, { letter }) => sum + letter.bytes, 0);
    this.#count(lane, 1, bytes);
    try {
      const [first, ...rest] = slots.map(({ letter, before }): Envelope => {
        return { ...spool.messageOf(letter), previous: before?.letter.id };
      });
      if (!first) return;
      const envelopes: Envelopes = [first, ...rest];
      const largest = slots
        .map(({ letter }) => letter)
        .reduce((one, other) => (other.bytes > one.bytes ? other : one));
      const needsUpload = envelopes.some((one) => one.attachments ?? session.mail.travelsApart(one));
      const record = await (needsUpload
        ? this.#uploadAndStore(session, lane, { envelopes, letter: largest, parcelBytes: bytes })
        : session.mail.store(lane.to, envelopes));
      lane.failures = 0;
      lane.hindrance = undefined;
      for (const [at, slot] of slots.entries()) {
        slot.inFlight = false;
        lanes.markStored(slot, bytes > SMALL_BYTES ? recordNoteOf(record, at) : undefined);
      }
    } catch (error) {
      if (lane.failures === 0 && !session.signal.aborted) {
        this.#context.log.warn({ from: lane.from, to: lane.to, cause: messageOf(error) }, 'Mail must wait');
      }
      if (!session.signal.aborted)
        lane.hindrance = {
          from: lane.from,
          cause: messageOf(error),
          sinceMs: lane.hindrance?.sinceMs ?? Date.now(),
        };
      // An upload that a full store refuses at its end must not take up the link again and again.
      const wastedMs = hasCode(error, 'exhausted')
        ? Math.min(2 * (performance.now() - startedAt), MINUTE)
        : 0;
      lane.retryAt = performance.now() + Math.max(wastedMs, backoffMs(++lane.failures, 50, 2000));
      lanes.sendAgain(lane, slots);
    } finally {
      this.#count(lane, -1, -bytes);
      this.#landed.notify();
      if (lanes.busy.size > 0) this.wake();
    }
  }

  /** Uploads go a chunk at a time, and take turns among themselves. */
  async #uploadAndStore(
    session: Session,
    lane: Lane,
    { envelopes, letter, parcelBytes }: { envelopes: Envelopes; letter: Letter; parcelBytes: number },
  ): ReturnType<MailStore['store']> {
    this.#uploading.set(lane, letter);
    this.#bytesInFlight -= parcelBytes;
    try {
      for (const { id, attachments = [] } of envelopes)
        for (const attachment of attachments) await this.#options.luggage.upload(session, id, attachment);
      return await session.mail.store(lane.to, envelopes);
    } finally {
      this.#uploading.delete(lane);
      this.#bytesInFlight += parcelBytes;
    }
  }

  #count(lane: Lane, parcels: number, bytes: number): void {
    lane.parcelsInFlight += parcels;
    this.#parcelsInFlight += parcels;
    this.#bytesInFlight += bytes;
  }
}
