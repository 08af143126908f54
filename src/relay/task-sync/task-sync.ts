import { Mutex } from 'async-mutex';
import type { Assignment, TaskFiles } from '../../layouts/port/task-files.js';
import { Loop } from '../../platform/async/loop.js';
import { BoardCopy } from './board-copy.js';
import { SyncEntries, type SyncEntry, hasUnsentEdit } from './entries.js';
import { HeldEdits } from './held-edits.js';
import type { SyncContext } from './sync-context.js';
import { Puller } from './puller.js';
import { Pusher } from './pusher.js';
import { Scanner } from './scanner.js';

/** One call of a tool can be several writes: a task must not reach a runner between its owner and its blockers. */
const SETTLE_MS = 100;
const LONGEST_SETTLE_MS = 1000;
/** A scan or a pass looks at every task. With this rest for each, a stream of changes costs in line with its length. */
const REST_MS_PER_TASK = 0.1;
const LONGEST_REST_MS = 2000;

const restMsFor = (tasks: number): number => Math.min(tasks * REST_MS_PER_TASK, LONGEST_REST_MS);

/** Keeps a tool's task files and the board in line, both ways. The board decides. */
export class TaskSync {
  readonly #source: TaskFiles;
  readonly #context: SyncContext;
  readonly #stopping = new AbortController();
  readonly #entries: SyncEntries;
  readonly #board: BoardCopy;
  readonly #scanner: Scanner;
  readonly #pusher: Pusher;
  readonly #puller: Puller;
  /** Scans go on while a call waits for the hub, but not among the relay's own writes. */
  readonly #disk = new Mutex();
  readonly #atGate = new Map<SyncEntry, Promise<unknown>>();
  readonly #loops: Record<'scan' | 'sync' | 'keep', Loop>;
  readonly #held: HeldEdits;
  readonly #restsUntil = { scan: 0, sync: 0 };
  #isLoaded = false;
  #unsettledSince: number | undefined;

  constructor(source: TaskFiles, context: SyncContext) {
    const { log, store: memory, settings } = context;
    const { signal } = this.#stopping;
    this.#source = source;
    this.#context = context;
    this.#loops = {
      scan: new Loop({
        job: 'read the task files',
        log,
        run: () => this.#disk.runExclusive(() => this.#scan()),
      }),
      sync: new Loop({ job: 'keep the task files in line with the board', log, run: () => this.#sync() }),
      keep: new Loop({
        job: 'renew claims',
        log,
        run: () => this.#keepClaims([]),
        everyMs: settings.claimGrace / 4,
      }),
    };
    const entries = (this.#entries = new SyncEntries(memory));
    const board = (this.#board = new BoardCopy(context, this.#loops.sync.wake, signal));
    const parts = {
      source,
      entries,
      board,
      context,
      signal,
      atGate: this.#atGate,
      held: (this.#held = new HeldEdits(log)),
      onRuling: this.#loops.sync.wake,
    };
    this.#scanner = new Scanner(source, entries, context);
    this.#pusher = new Pusher(parts);
    this.#puller = new Puller(parts, this.#scanner);
    this.#loops.keep.wake();
  }

  start(): void {
    this.#loops.keep.wake();
  }

  hint(): void {
    this.#loops.scan.wake();
  }

  /** See `MountContext`. */
  boardIdOf({ fileNumber, subject, owner }: Assignment): number | 'refused' | undefined {
    if (!this.#isLoaded) return undefined;
    const entry = this.#entries.list().find(({ file }) => file === fileNumber);
    if (entry?.local.subject === subject) {
      const written = this.#source.readOne(fileNumber)?.view ?? entry.local;
      if (hasUnsentEdit(entry) || written.owner !== entry.local.owner) return undefined;
      return entry.refusedOwner === owner ? 'refused' : entry.task?.id;
    }
    const moved = this.#pusher
      .renumberings()
      .findLast((other) => other.from === fileNumber && other.subject === subject);
    if (moved) return moved.to;
    if (entry) return entry.task?.id;
    // The next scan will find it, unless it is gone or of no use.
    return this.#source.readOne(fileNumber)?.view ? undefined : fileNumber;
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([this.#board, ...Object.values(this.#loops)].map((part) => part.stop()));
    await Promise.all(this.#atGate.values());
    this.#held.keepOnly([]);
  }

  async #scan(): Promise<number | undefined> {
    if (!this.#isLoaded) await this.#entries.load();
    const restMs = this.#restsUntil.scan - performance.now();
    if (restMs > 0) return Math.ceil(restMs);
    const againInMs = this.#scanner.scan();
    this.#restsUntil.scan = performance.now() + restMsFor(this.#scanner.files.size);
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
    const settleMs = SETTLE_MS + restMsFor(this.#scanner.files.size);
    const settledAt = Math.min(
      this.#scanner.changedAt + settleMs,
      this.#unsettledSince + LONGEST_SETTLE_MS + settleMs,
    );
    const waitMs = Math.max(settledAt, this.#restsUntil.sync) - now;
    if (waitMs > 0) return Math.ceil(waitMs);
    this.#unsettledSince = undefined;
    this.#restsUntil.sync = now + restMsFor(tasks.size);

    const stopped = this.#context
      .members()
      .flatMap(({ name, is, hasStopped }) => (is === 'local' && hasStopped ? name : []));
    await this.#pusher.push(
      tasks,
      [...this.#scanner.files].flatMap(([number, { isPrivate }]) => (isPrivate ? number : [])),
    );
    // After the edits, among which may be the completion of its last task.
    const released = this.#context.store.table<string[]>('released');
    const newlyStopped = stopped.filter((agent) => !released.get('agents')?.includes(agent));
    if (newlyStopped.length > 0)
      await Promise.all(this.#atGate.values()).then(() => this.#keepClaims(newlyStopped));
    if (String(released.get('agents') ?? []) !== String(stopped)) released.put('agents', stopped);

    const isDone = await this.#disk.runExclusive(
      async () => this.#scanner.isUndecided || this.#board.tasks !== tasks || this.#puller.pull(tasks),
    );
    if (!isDone) this.hint();
    return undefined;
  }

  async #keepClaims(stopped: string[]): Promise<void> {
    const { gateway, settings } = this.#context;
    await (
      await gateway.mirror()
    ).keepClaims(stopped, { ttlMs: settings.claimGrace, signal: this.#stopping.signal });
  }
}
