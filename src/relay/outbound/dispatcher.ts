import type { Session } from '../../broker/team-link.js';
import type { Attachment } from '../../core/attachment.js';
import { backoffMs } from '../../core/duration.js';
import { messageOf } from '../../core/errors.js';
import { MIB } from '../../core/limits.js';
import { timeOf } from '../../core/message-id.js';
import type { Envelope } from '../../core/message.js';
import { Loop } from '../../platform/loop.js';
import { Condition } from '../../platform/waiting.js';
import type { HostContext } from '../host-context.js';
import type { Incoming } from '../inbound/waiting-mail.js';
import type { Lane, Slot } from './lane.js';
import type { Lanes } from './lanes.js';
import type { Luggage } from './luggage.js';
import type { Spool } from './spool.js';

// Enough to fill a long pipe, and little enough that a slow one does not starve its own pings.
const WINDOW_PARCELS = 64;
const WINDOW_BYTES = MIB;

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
  /** Each has one parcel that waits for its attachments to go up, and meanwhile takes no room in the window. */
  readonly #uploading = new Set<Lane>();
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
      const { session } = this.#context.link;
      if (!lane.nextUnsent()) busy.delete(lane);
      else if (!session || this.#options.holdsUp(session, lane)) continue;
      else if (lane.retryAt > now) retryAt = Math.min(retryAt, lane.retryAt);
      else if (this.#mayPublish(lane)) {
        void this.#publish(session, lane, lane.takeParcel());
        busy.delete(lane);
        busy.add(lane);
      }
    }
    return retryAt === Infinity ? undefined : Math.ceil(retryAt - now);
  }

  #mayPublish(lane: Lane): boolean {
    // After a refusal, one parcel at a time: later ones could fill the room that the first one needs.
    if (lane.failures > 0 && lane.parcelsInFlight > 0) return false;
    if (this.#uploading.has(lane)) return false;
    return (
      this.#parcelsInFlight - this.#uploading.size < WINDOW_PARCELS && this.#bytesInFlight < WINDOW_BYTES
    );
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
    // A blob goes up a chunk at a time, so it does not take the whole window from other lanes.
    const bytes = Math.min(
      WINDOW_BYTES / 2,
      slots.reduce((sum, { letter }) => sum + letter.bytes, 0),
    );
    this.#count(lane, 1, bytes);
    try {
      const [first, ...rest] = slots.map(({ letter, before }): Envelope => {
        return { ...spool.messageOf(letter), previous: before?.letter.id };
      });
      const laden = (first ? [first, ...rest] : []).filter(({ attachments }) => attachments);
      if (laden.length > 0) await this.#upload(session, lane, laden, bytes);
      if (first) await session.mail.store(lane.to, [first, ...rest]);
      lane.failures = 0;
      lane.hindrance = undefined;
      for (const slot of slots) {
        slot.inFlight = false;
        lanes.markStored(slot);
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
      lane.retryAt = performance.now() + backoffMs(++lane.failures, 50, 2000);
      lanes.sendAgain(lane, slots);
    } finally {
      this.#count(lane, -1, -bytes);
      this.#landed.notify();
      if (lanes.busy.size > 0) this.wake();
    }
  }

  async #upload(session: Session, lane: Lane, envelopes: Envelope[], parcelBytes: number): Promise<void> {
    this.#uploading.add(lane);
    this.#bytesInFlight -= parcelBytes;
    try {
      for (const { id, attachments = [] } of envelopes)
        for (const attachment of attachments) await this.#options.luggage.upload(session, id, attachment);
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
