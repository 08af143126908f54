import type { Mail } from '../../core/mail/message.js';
import type { Table } from '../../layouts/port/layout.js';
import { Condition } from '../../platform/async/condition.js';
import type { HostContext } from '../host-context.js';
import type { HeldTask, ReplyOutcome, SlotRecord } from './slot-record.js';

const RULINGS_KEPT = 20;

export const slotTable = ({ journal, team }: HostContext): Table<SlotRecord> => journal.table(team, 'seat');

/** One agent's record, in memory and in the journal. */
export class SlotStore {
  /** Also notified of whatever else its seat waits for. */
  readonly changes = new Condition();
  readonly #key: string;
  readonly #table: Table<SlotRecord>;
  readonly #messages: Table<Mail>;
  #record: SlotRecord;

  constructor(context: HostContext, key: string) {
    this.#key = key;
    this.#table = slotTable(context);
    this.#messages = context.journal.table(context.team, 'seat-message');
    this.#record = this.#table.get(key) ?? { rulings: [] };
  }

  get record(): Readonly<SlotRecord> {
    return this.#record;
  }

  /** The held task, as the agent gets it. */
  message(): Mail | undefined {
    return this.#messages.get(this.#key);
  }

  setClaimKey(claimKey: string | undefined): void {
    this.#save({ claimKey });
  }

  take({ held, message }: { held: HeldTask; message: Mail }): void {
    this.#messages.put(this.#key, message);
    this.#save({ held, claimKey: undefined });
  }

  amend(changes: Partial<HeldTask>): void {
    const { held } = this.#record;
    if (held) this.#save({ held: { ...held, ...changes } });
  }

  rule(ruling: ReplyOutcome): void {
    this.#save({ rulings: [...this.#record.rulings, ruling].slice(-RULINGS_KEPT) });
  }

  letGo(): void {
    this.#messages.delete(this.#key);
    this.#save({ held: undefined });
  }

  #save(changes: Partial<SlotRecord>): void {
    this.#record = { ...this.#record, ...changes };
    this.#table.put(this.#key, this.#record);
    this.changes.notify();
  }
}
