import { uploaderIn } from '../../broker/team/presence-store.js';
import type { Session, TeamLink } from '../../broker/connection/team-link.js';
import { summarize, type ObservedRecord } from '../../broker/mail/traffic.js';
import { MINUTE } from '../../core/text/duration.js';
import { MIB } from '../../core/mail/limits.js';
import type { TeamEvent } from '../../core/monitoring/team-status.js';
import { Condition } from '../../platform/async/condition.js';
import type { Service } from '../../platform/async/service.js';
import { TrafficMeter } from './traffic-meter.js';

const MAX_RECORDS = 5000;
const MAX_BYTES = 4 * MIB;
const MAX_FAILURES = 20;
const COUNT_EVERY_MS = 1000;

/**
 * A team's latest mail and receipts, as this gateway observed them. They are numbered from 0, and kept in
 * memory only.
 */
export class TrafficLog implements Service {
  readonly meter = new TrafficMeter();
  readonly changes = new Condition();
  /** The number of the oldest record that is kept, and that of the next. */
  first = 0;
  next = 0;
  readonly #records = new Map<number, ObservedRecord>();
  readonly #link: TeamLink;
  readonly #onRecord: (observed: ObservedRecord) => void;
  readonly #uploadingAt = new Map<string, number>();
  #countTimer: NodeJS.Timeout | undefined;
  #bytes = 0;
  /** Counted in batches, so as not to slow the mail down. */
  #uncounted: ObservedRecord[] = [];
  #failures: ObservedRecord[] = [];

  constructor(link: TeamLink, onRecord: (observed: ObservedRecord) => void) {
    this.#link = link;
    this.#onRecord = onRecord;
  }

  start(): void {
    this.#countTimer = setInterval(() => this.#count(), COUNT_EVERY_MS);
    this.#link.on('connect', (session) => session.traffic.subscribe((observed) => this.#add(observed)));
  }

  stop(): Promise<void> {
    clearInterval(this.#countTimer);
    return Promise.resolve();
  }

  /** Those of the records from `from` up to `to` that are still kept. */
  between(from: number, to: number): ObservedRecord[] {
    const start = Math.max(from, this.first);
    return Array.from({ length: to - start }, (_, at) => this.#records.get(start + at) ?? []).flat();
  }

  /** Whether that host has lately said that it has a lot to upload. */
  isUploading(host: string): boolean {
    return performance.now() - (this.#uploadingAt.get(host) ?? -Infinity) < MINUTE;
  }

  mentioning(id: string): ObservedRecord[] {
    return [...this.#records.values()].filter(({ record: { data } }) =>
      Buffer.from(data.buffer, data.byteOffset, data.byteLength).includes(id),
    );
  }

  async failures(session: Session): Promise<TeamEvent[]> {
    this.#count();
    return (await eventsIn(session, this.#failures)).filter(({ type }) => type === 'mail.failed');
  }

  #add(observed: ObservedRecord): void {
    const uploader = observed.holds === 'local mail' && uploaderIn(observed.record);
    if (uploader) {
      this.#uploadingAt.set(uploader, performance.now());
      return;
    }
    this.#onRecord(observed);
    this.#records.set(this.next++, observed);
    this.#bytes += observed.record.data.length;
    while (this.#records.size > MAX_RECORDS || this.#bytes > MAX_BYTES) {
      this.#bytes -= this.#records.get(this.first)?.record.data.length ?? 0;
      this.#records.delete(this.first++);
    }
    if (observed.holds === 'receipts') this.#uncounted.push(observed);
    this.changes.notify();
  }

  #count(): void {
    for (const observed of this.#uncounted.splice(0)) {
      const summary = summarize(observed.record);
      if (!summary) continue;
      this.meter.count(summary, observed.observedAtMs);
      if (summary.receipts.some(({ state }) => state === 'failed'))
        this.#failures = [...this.#failures, observed].slice(-MAX_FAILURES);
    }
  }
}

export async function eventsIn(session: Session, records: ObservedRecord[]): Promise<TeamEvent[]> {
  return (await Promise.all(records.map((observed) => session.traffic.eventsIn(observed)))).flat();
}
