import { Mutex } from 'async-mutex';
import type { Assignment } from '../../layouts/port/task-files.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import { BoardCopy } from './board-copy.js';
import { SyncEntries, hasUnsentEdit } from './entries.js';
import type { SyncContext } from './sync-context.js';
import { Puller } from './puller.js';
import { Pusher } from './pusher.js';
import { Scanner } from './scanner.js';

/** One call of a tool can be several writes: a task must not reach a runner between its owner and its blockers. */
const SETTLE_MS = 100;
const MAX_SETTLE_MS = 1000;
/** Each scan or sync reads every task, so the pause after it grows with their number. That bounds the CPU share. */
const PAUSE_MS_PER_TASK = 0.1;
const MAX_PAUSE_MS = 2000;

const pauseMsFor = (tasks: number): number => Math.min(tasks * PAUSE_MS_PER_TASK, MAX_PAUSE_MS);

/** Keeps a tool's task files and the board in sync, both ways. The board decides. */
export class TaskSync implements Service {
  readonly #context: SyncContext;
  readonly #stopping = new AbortController();
  readonly #board: BoardCopy;
  readonly #scanner: Scanner;
  readonly #pusher: Pusher;
  readonly #puller: Puller;
  /** Scans go on while a call waits for the hub, but never in the middle of the relay's own writes. */
  readonly #disk = new Mutex();
  readonly #loops: Record<'scan' | 'sync' | 'renew', Loop>;
  readonly #notBefore = { scan: 0, sync: 0 };
  #isLoaded = false;
  #unsettledSince: number | undefined;

  constructor(shared: Omit<SyncContext, 'entries' | 'signal'>) {
    const { log, store, settings } = shared;
    this.#loops = {
      scan: new Loop({
        job: 'read the task files',
        log,
        run: () => this.#disk.runExclusive(() => this.#scan()),
      }),
      sync: new Loop({ job: 'keep the task files in line with the board', log, run: () => this.#sync() }),
      renew: new Loop({
        job: 'renew claims',
        log,
        run: () => this.#renewClaims([]),
        everyMs: settings.claimGrace / 4,
      }),
    };
    const entries = new SyncEntries(store);
    const context = (this.#context = { ...shared, entries, signal: this.#stopping.signal });
    const board = (this.#board = new BoardCopy(context).on('change', this.#loops.sync.wake));
    const scanner = (this.#scanner = new Scanner(context));
    const pusher = (this.#pusher = new Pusher(context, board).on('completionEnded', this.#loops.sync.wake));
    this.#puller = new Puller({ ...context, board, scanner, pusher });
  }

  start(): void {
    this.#board.start();
    this.#loops.renew.wake();
  }

  /** Call when the task files may have changed. */
  hint(): void {
    this.#loops.scan.wake();
  }

  /** See `MountContext`. */
  boardIdOf({ fileNumber, subject, owner }: Assignment): number | 'refused' | undefined {
    if (!this.#isLoaded) return undefined;
    const entry = this.#context.entries.list().find(({ file }) => file === fileNumber);
    if (entry?.local.subject === subject) {
      const written = this.#context.source.readOne(fileNumber)?.view ?? entry.local;
      if (hasUnsentEdit(entry) || written.owner !== entry.local.owner) return undefined;
      return entry.refusedOwner === owner ? 'refused' : entry.task?.id;
    }
    const moved = this.#pusher
      .renumberings()
      .findLast((other) => other.from === fileNumber && other.subject === subject);
    if (moved) return moved.to;
    if (entry) return entry.task?.id;
    // The next scan will find it, unless it is gone or of no use.
    return this.#context.source.readOne(fileNumber)?.view ? undefined : fileNumber;
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([this.#board, ...Object.values(this.#loops)].map((part) => part.stop()));
    await Promise.all(this.#pusher.completing.values());
    this.#pusher.failed.keepOnly([]);
  }

  async #scan(): Promise<number | undefined> {
    if (!this.#isLoaded) await this.#context.entries.load();
    const pauseMs = this.#notBefore.scan - performance.now();
    if (pauseMs > 0) return Math.ceil(pauseMs);
    const againInMs = this.#scanner.scan();
    this.#notBefore.scan = performance.now() + pauseMsFor(this.#scanner.files.size);
    this.#isLoaded = true;
    this.#loops.sync.wake();
    return againInMs;
  }

  async #sync(): Promise<number | undefined> {
    const { tasks } = this.#board;
    if (!tasks || !this.#isLoaded) return undefined;
    const now = performance.now();
    this.#unsettledSince ??= now;
    // Only the next scan can show that the tool has written no more.
    const settleMs = SETTLE_MS + pauseMsFor(this.#scanner.files.size);
    const settledAt = Math.min(
      this.#scanner.changedAt + settleMs,
      this.#unsettledSince + MAX_SETTLE_MS + settleMs,
    );
    const waitMs = Math.max(settledAt, this.#notBefore.sync) - now;
    if (waitMs > 0) return Math.ceil(waitMs);
    this.#unsettledSince = undefined;
    this.#notBefore.sync = now + pauseMsFor(tasks.size);

    const stopped = this.#context
      .members()
      .flatMap(({ name, is, hasStopped }) => (is === 'local' && hasStopped ? name : []));
    await this.#pusher.push(
      tasks,
      [...this.#scanner.files].flatMap(([number, { isPrivate }]) => (isPrivate ? number : [])),
    );
    // A stopped agent's claims are released after the edits, since one of those may complete its last task.
    const released = this.#context.store.table<string[]>('released');
    const newlyStopped = stopped.filter((agent) => !released.get('agents')?.includes(agent));
    if (newlyStopped.length > 0)
      await Promise.all(this.#pusher.completing.values()).then(() => this.#renewClaims(newlyStopped));
    if (String(released.get('agents') ?? []) !== String(stopped)) released.put('agents', stopped);

    const isDone = await this.#disk.runExclusive(
      async () => this.#scanner.isUndecided || this.#board.tasks !== tasks || this.#puller.pull(tasks),
    );
    if (!isDone) this.hint();
    return undefined;
  }

  /** Renews the claims of this host's agents, and releases those of the `stopped` ones. */
  async #renewClaims(stopped: string[]): Promise<void> {
    const { gateway, settings } = this.#context;
    const client = await gateway.taskSync();
    await client.keepClaims(stopped, { ttlMs: settings.claimGrace, signal: this.#stopping.signal });
  }
}
