import { ATTACHMENT_PREFIX } from '../broker/attachment-store.js';
import type { Parcel } from '../broker/mail-store.js';
import { ObjectStore } from '../broker/object-store.js';
import type { Session } from '../broker/team-link.js';
import { MINUTE } from '../core/duration.js';
import { allFinished } from '../platform/waiting.js';
import { AttachmentSweeper } from './attachment-sweeper.js';
import { BodySweeper } from './body-sweeper.js';

/** An upload that has been silent for this long has lost its connection. */
const STALLED_MS = 10 * MINUTE;

/** Tidies the store of large bodies and attachments. None of that needs room in it. */
export class BlobSweeper {
  readonly #session: Session;
  readonly #objects: ObjectStore;
  readonly #attachments: AttachmentSweeper;
  readonly #bodies: BodySweeper;
  #straysDueAt = 0;
  #uploads: string[] = [];

  constructor(session: Session) {
    this.#session = session;
    this.#objects = new ObjectStore(session.connection);
    this.#attachments = new AttachmentSweeper(session);
    this.#bodies = new BodySweeper(session, this.#objects);
  }

  note(parcel: Parcel, how: { isHeld: boolean }): void {
    this.#attachments.note(parcel, how);
    this.#bodies.note(parcel, how);
  }

  forget(sequence: number): void {
    this.#attachments.forget(sequence);
    this.#bodies.forget(sequence);
  }

  removeSettledBodies(): Promise<void> {
    return this.#bodies.removeSettled();
  }

  /** Call only when every parcel but the newest has been noted. */
  async sweep(): Promise<void> {
    const names = await this.#objects.names();
    const isAttachment = (name: string): boolean => name.startsWith(ATTACHMENT_PREFIX);
    await allFinished([
      this.#removeStrays(),
      this.#attachments.sweep(names.filter(isAttachment).map((name) => name.slice(ATTACHMENT_PREFIX.length))),
      this.#bodies.removeSpares(names.filter((name) => !isAttachment(name))),
    ]);
  }

  async #removeStrays(): Promise<void> {
    if (performance.now() < this.#straysDueAt) return;
    const stalledMs = Math.min(STALLED_MS, 2 * this.#session.roster().record.limits.mailKeepMs);
    this.#straysDueAt = performance.now() + stalledMs / 2;
    const uploads = await this.#objects.removeStrays(stalledMs);
    // A slow upload may be the last file of a message whose first ones wait for it.
    if (uploads.some((upload) => this.#uploads.includes(upload))) this.#attachments.waitLonger();
    this.#uploads = uploads;
  }
}
