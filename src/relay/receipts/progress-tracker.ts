import { backlogOf } from '../../core/monitoring/host-report.js';
import { HANDED_TASK_PREFIX } from '../../core/mail/message-id.js';
import type { Backlog } from '../../core/monitoring/team-status.js';
import type { Progress } from '../../layouts/port/mount.js';
import { Loop } from '../../platform/async/loop.js';
import { type HostContext, keyOf, type MountRef } from '../host-context.js';
import type { Ledger, InboxCopy } from '../inbound/ledger.js';

/** Further copies stay in the journal, and each scan reads one page of this size from there. */
const MAX_IN_MEMORY = 2500;
/** Time for a deletion that has emptied a folder to remove the folder too. */
const RESCAN_MS = 500;

export interface InboxOptions {
  agent: string;
  mount: MountRef;
  ledger: Ledger;
}

/** Turns what an agent does with its delivered mail into `taken` and `done` receipts. It scans on each hint or delivery. */
export class ProgressTracker {
  readonly #context: HostContext;
  readonly #options: InboxOptions;
  readonly #open = new Map<string, InboxCopy>();
  /** The copies that the last scan found taken and not finished, or could tell nothing about. */
  #notUnread = new Set<string>();
  #isBusy = false;
  /** For files that are gone but do not count as taken yet: when they were first missed. */
  readonly #vanishedAt = new Map<string, number>();
  readonly #loop: Loop;
  /** A pass through the journal's copies: where its next page starts, and whether it has left any there. */
  #pass: { fromId: string; hasLeftAny: boolean } | undefined = { fromId: '', hasLeftAny: false };
  #nextScanAt = 0;

  constructor(context: HostContext, options: InboxOptions) {
    this.#context = context;
    this.#options = options;
    this.#loop = new Loop({
      job: `scan ${options.agent}'s inbox`,
      log: context.log,
      run: () => this.#scan(),
    });
  }

  add(copy: InboxCopy): void {
    if (this.#isOurs(copy)) this.#keep(copy);
    this.hint();
  }

  hint(): void {
    if (this.#pass || this.#open.size > 0) this.#loop.wake();
  }

  backlog(): { unread?: Backlog; isBusy: boolean } {
    let [count, sinceMs] = [0, Infinity];
    for (const { id, stagedAtMs } of this.#open.values()) {
      if (this.#notUnread.has(id)) continue;
      count++;
      sinceMs = Math.min(sinceMs, stagedAtMs);
    }
    return { unread: backlogOf(count, sinceMs, this.#pass !== undefined), isBusy: this.#isBusy };
  }

  scanNow(): Promise<void> {
    this.#nextScanAt = 0;
    return this.#loop.runNow();
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  #isOurs(copy: InboxCopy): boolean {
    const { mount, ledger } = this.#options;
    if (copy.mount === mount || keyOf(copy.mount) === keyOf(mount)) return true;
    ledger.close(copy);
    return false;
  }

  #keep(copy: InboxCopy): void {
    // A pool must learn of a move at once.
    if (this.#open.size < MAX_IN_MEMORY || copy.id.startsWith(HANDED_TASK_PREFIX))
      this.#open.set(copy.id, copy);
    else this.#pass = { fromId: this.#pass?.fromId ?? '', hasLeftAny: true };
  }

  async #nextPage(fromId: string): Promise<{ copies: InboxCopy[]; nextId?: string }> {
    const copies: InboxCopy[] = [];
    for await (const copy of this.#options.ledger.openCopiesOf(this.#options.agent, fromId)) {
      if (copies.length === MAX_IN_MEMORY) return { copies, nextId: copy.id };
      if (!this.#open.has(copy.id) && this.#isOurs(copy)) copies.push(copy);
    }
    return { copies };
  }

  async #scan(): Promise<number | undefined> {
    const startedAt = performance.now();
    if (startedAt < this.#nextScanAt) return Math.ceil(this.#nextScanAt - startedAt);
    const page = this.#pass && (await this.#nextPage(this.#pass.fromId));
    const copies = page
      ? new Map([...this.#open, ...page.copies.map((copy) => [copy.id, copy] as const)])
      : this.#open;
    const files = this.#context.mountAt(this.#options.mount);
    const seen = copies.size > 0 ? await files.observe(this.#options.agent, copies) : [];
    const scanMs = performance.now() - startedAt;
    this.#notUnread = new Set(seen.flatMap(({ id, final }) => (final ? [] : id)));
    this.#isBusy = seen.some(({ state, final }) => state === 'taken' && !final);
    const confirmed = files.takesByDeleting ? this.#confirmed(seen, copies) : seen;
    await this.#record(confirmed, copies);
    for (const copy of page?.copies ?? []) if (copies.has(copy.id)) this.#keep(copy);
    if (page && this.#pass) {
      const { hasLeftAny } = this.#pass;
      if (page.nextId !== undefined) this.#pass = { fromId: page.nextId, hasLeftAny };
      else this.#pass = hasLeftAny ? { fromId: '', hasLeftAny: false } : undefined;
    }
    if (copies.size + seen.length === 0) return undefined;
    // A scan takes longer the fuller the inbox is, so this keeps scanning to a twentieth of the time.
    this.#nextScanAt = performance.now() + Math.min(Math.max(50, 20 * scanMs), 2000);
    return confirmed.length < seen.length ? RESCAN_MS : undefined;
  }

  /** Without the files that have only just vanished. */
  #confirmed(seen: Progress[], copies: ReadonlyMap<string, InboxCopy>): Progress[] {
    const now = performance.now();
    const vanished = new Set(seen.flatMap(({ id, state, final }) => (state === 'taken' && final ? id : [])));
    for (const id of this.#vanishedAt.keys())
      if (copies.has(id) && !vanished.has(id)) this.#vanishedAt.delete(id);
    return seen.filter(({ id }) => {
      if (!vanished.has(id)) return true;
      const since = this.#vanishedAt.get(id) ?? now;
      if (now - since < RESCAN_MS) this.#vanishedAt.set(id, since);
      else this.#vanishedAt.delete(id);
      return !this.#vanishedAt.has(id);
    });
  }

  async #record(seen: Progress[], copies: Map<string, InboxCopy>): Promise<void> {
    const { agent, ledger } = this.#options;
    const losses = [];
    for (const progress of seen) {
      const { id, state, final, reason = 'It is lost' } = progress;
      if (ledger.isBeingWithdrawn(agent, id)) continue;
      const copy = copies.get(id);
      // A copy that was withdrawn is gone, but not because the agent took it.
      const isOpen = copy !== undefined && ledger.isOpen(copy.to, id);
      if (isOpen && state === 'lost') losses.push({ copy, reason });
      else if (isOpen) ledger.markProgress(copy, progress);
      if (final || !isOpen) for (const map of [this.#open, copies]) map.delete(id);
    }
    if (losses.length > 0) await ledger.markLost(losses);
  }
}
