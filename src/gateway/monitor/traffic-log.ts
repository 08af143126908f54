import { uploaderIn } from '../../broker/team/presence-store.js';
import type { Session, TeamLink } from '../../broker/connection/team-link.js';
import { summarize, type ObservedRecord } from '../../broker/mail/traffic.js';
import { MINUTE } from '../../core/text/duration.js';
import { MIB } from '../../core/mail/limits.js';
import type { TeamEvent } from '../../core/monitoring/team-status.js';
import { Condition } from '../../platform/async/condition.js';
import type { Service } from '../../platform/async/service.js';
import { TrafficMeter } from './traffic-meter.js';

const MOST_RECORDS = 5000;
const MOST_BYTES = 4 * MIB;
const MOST_FAILURES = 20;
const COUNT_EVERY_MS = 1000;

/** A team's latest mail and receipts, as this gateway overheard them. They are numbered from 0, and die with the process. */
export class TrafficLog implements Service {
  readonly meter = new TrafficMeter();
  readonly news = new Condition();
  /** The number of the oldest record that is kept, and that of the next. */
  first = 0;
  next = 0;
  readonly #records = new Map<number, ObservedRecord>();
  readonly #link: TeamLink;
  readonly #uploadingAt = new Map<string, number>();
  #countTimer: NodeJS.Timeout | undefined;
  #bytes = 0;
  /** Counted in batches, to stay out of the mail's way. */
  #uncounted: ObservedRecord[] = [];
  #failures: ObservedRecord[] = [];

  constructor(link: TeamLink) {
    this.#link = link;
  }

  start(): void {
    this.#countTimer = setInterval(() => this.#count(), COUNT_EVERY_MS);
    this.#link.on('connect', (session) => session.traffic.subscribeTo((overheard) => this.#add(overheard)));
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

  #add(overheard: ObservedRecord): void {
    const uploader = overheard.holds === 'local mail' && uploaderIn(overheard.record);
    if (uploader) {
      this.#uploadingAt.set(uploader, performance.now());
      return;
    }
    this.#records.set(this.next++, overheard);
    this.#bytes += overheard.record.data.length;
    while (this.#records.size > MOST_RECORDS || this.#bytes > MOST_BYTES) {
      this.#bytes -= this.#records.get(this.first)?.record.data.length ?? 0;
      this.#records.delete(this.first++);
    }
    if (overheard.holds === 'receipts') this.#uncounted.push(overheard);
    this.news.notify();
  }

  #count(): void {
    for (const overheard of this.#uncounted.splice(0)) {
      const glance = summarize(overheard.record);
      if (!glance) continue;
      this.meter.count(glance, overheard.heardAtMs);
      if (glance.receipts.some(({ state }) => state === 'failed'))
        this.#failures = [...this.#failures, overheard].slice(-MOST_FAILURES);
    }
  }
}

export async function eventsIn(session: Session, records: ObservedRecord[]): Promise<TeamEvent[]> {
  return (await Promise.all(records.map((overheard) => session.traffic.eventsIn(overheard)))).flat();
}
