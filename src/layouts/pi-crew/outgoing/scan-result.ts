import type { Draft } from '../../../core/mail/message.js';
import type { Accepted, MessageIds } from '../../port/mount.js';
import type { Records } from '../records.js';

/** What one scan of the runs has found. A message is accepted by its record, in one write with what led to it. */
export class ScanResult {
  readonly accepted: Accepted[] = [];
  /** Agents whose mail has moved on. */
  readonly changedInboxes = new Set<string>();
  readonly #records: Records;
  readonly #intake: MessageIds;
  againInMs: number | undefined;

  constructor(records: Records, intake: MessageIds) {
    this.#records = records;
    this.#intake = intake;
  }

  add(draft: Draft): string {
    const id = this.#intake.newId();
    const accepted = { id, draft, ticket: { id } };
    this.#records.accepted.put(id, accepted);
    this.accepted.push(accepted);
    return id;
  }

  isOnItsWay(id: string): boolean {
    return this.#intake.has(id) || this.#records.accepted.get(id) !== undefined;
  }

  scanAgainIn(ms: number): void {
    this.againInMs = Math.min(this.againInMs ?? Infinity, Math.ceil(ms));
  }
}
