import type { Batch, StoredEnvelope } from '../../broker/mail/mail-store.js';
import { BODY_IS_GONE, bodyLost, copyIn, type BatchFetcher } from '../../broker/mail/reading-mail.js';
import type { Session } from '../../broker/connection/team-link.js';
import { PostriderError } from '../../core/errors.js';
import { weightOf } from '../../core/mail/message.js';
import type { Incoming } from './waiting-mail.js';

export interface HubSource {
  session: Session;
  fetcher: BatchFetcher;
  /** Starts the reader afresh. */
  restart: () => void;
}

/** A copy that the hub holds. While it waits it takes next to no memory: the hub is where it is parked. */
export class HubCopy implements Incoming {
  readonly source = 'hub';
  readonly id: string;
  readonly from: string;
  readonly to: string;
  readonly origin: string;
  readonly times: Incoming['times'];
  readonly previous: string | undefined;
  readonly bytes: number;
  memory: number;
  readonly #hub: HubSource;
  readonly #sequence: number;
  /** Saves a look-up for its first fetch. A later one must see whether the parcel has expired. */
  #withoutBody: StoredEnvelope | undefined;
  #content: ReturnType<Incoming['content']>;

  constructor(hub: HubSource, batch: Batch, envelope: StoredEnvelope) {
    const { content } = envelope;
    ({ id: this.id, from: this.from, previous: this.previous } = envelope);
    ({ to: this.to, origin: this.origin, sequence: this.#sequence } = batch);
    this.times = copyIn(batch, envelope).times;
    this.bytes = 'blob' in content ? content.blob.bytes : weightOf({ ...envelope, content });
    this.memory = 'blob' in content ? 0 : this.bytes;
    this.#hub = hub;
    if ('blob' in content) this.#withoutBody = envelope;
    else this.#content = { ...envelope, content };
  }

  content(): ReturnType<Incoming['content']> {
    return this.#content;
  }

  async fetch(): Promise<void> {
    const { session, fetcher, restart } = this.#hub;
    const envelope = this.#withoutBody ?? (await fetcher.envelopeAt(this.#sequence, this.id));
    if (!envelope) {
      // It has expired or been wiped. What waits behind it must be put in order again.
      restart();
      throw new PostriderError('not_found', `The hub no longer holds message ${this.id}`);
    }
    const message = await session.mail.open(envelope);
    if (!message && (await session.mail.mustComeAgain(this, envelope))) {
      restart();
      throw bodyLost(this);
    }
    this.#content = message ?? { refusal: BODY_IS_GONE };
  }

  unload(): void {
    this.#content = this.#withoutBody = undefined;
    this.memory = 0;
  }
}
