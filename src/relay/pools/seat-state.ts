import type { Message } from '../../core/message.js';
import type { Table } from '../../layouts/layout.js';
import { Condition } from '../../platform/waiting.js';
import type { HostContext } from '../host-context.js';
import type { HeldTask, Ruling, SeatRecord } from './seat-record.js';

const RULINGS_KEPT = 20;

export const seatTable = ({ journal, team }: HostContext): Table<SeatRecord> => journal.table(team, 'seat');

/** One agent's record, in memory and in the journal. */
export class SeatState {
  /** Also notified of whatever else its seat waits for. */
  readonly changes = new Condition();
  readonly #key: string;
  readonly #table: Table<SeatRecord>;
  readonly #messages: Table<Message>;
  #record: SeatRecord;

  constructor(context: HostContext, key: string) {
    this.#key = key;
    this.#table = seatTable(context);
    this.#messages = context.journal.table(context.team, 'seat-message');
    this.#record = this.#table.get(key) ?? { rulings: [] };
  }

  get record(): Readonly<SeatRecord> {
    return this.#record;
  }

  /** The held task, as the agent gets it. */
  message(): Message | undefined {
    return this.#messages.get(this.#key);
  }

  setClaimKey(claimKey: string | undefined): void {
    this.#save({ claimKey });
  }

  take({ held, message }: { held: HeldTask; message: Message }): void {
    this.#messages.put(this.#key, message);
    this.#save({ held, claimKey: undefined });
  }

  amend(changes: Partial<HeldTask>): void {
    const { held } = this.#record;
    if (held) this.#save({ held: { ...held, ...changes } });
  }

  rule(ruling: Ruling): void {
    this.#save({ rulings: [...this.#record.rulings, ruling].slice(-RULINGS_KEPT) });
  }

  letGo(): void {
    this.#messages.delete(this.#key);
    this.#save({ held: undefined });
  }

  #save(changes: Partial<SeatRecord>): void {
    this.#record = { ...this.#record, ...changes };
    this.#table.put(this.#key, this.#record);
    this.changes.notify();
  }
}
