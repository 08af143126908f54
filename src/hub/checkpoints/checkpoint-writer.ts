import { existsSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { highestIdIn } from '../../board/index/used-ids.js';
import { BoardStore } from '../../broker/board-store.js';
import type { Connection } from '../../broker/connection/connection.js';
import { streamPositions } from '../../broker/server/checkpoints.js';
import type { Session } from '../../broker/connection/team-link.js';
import { SECOND } from '../../core/text/duration.js';
import { hasCode, messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import {
  type Loss,
  partsBehind,
  problemOfLoss,
  STORE_PARTS,
  type Checkpoint,
  checkpointSchema,
  type StorePart,
} from '../../core/monitoring/checkpoint.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { isSignedBy, signerFor, type SigningKeys } from '../../identity/signatures.js';
import type { JsonFile } from '../../config/json-file.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { CheckpointFiles, CheckpointRecord } from './checkpoint-files.js';
import { checkStore } from './store-check.js';
import { CheckpointReplicas } from './checkpoint-replicas.js';

const QUIET_MS = 5 * SECOND;
/** After a task has been added, the replicas are updated at once. */
const REPLICATE_EVERY_MS = 10 * SECOND;
const STARTS_KEPT = 50;

interface CheckpointWriterOptions {
  team: string;
  files: CheckpointFiles;
  hubKeys: SigningKeys;
  log: Logger;
}

function checkpointIn({ atMs, streams, highestTaskId }: Omit<CheckpointRecord, 'starts'>): Checkpoint {
  const { mail, board, blobs } = streams;
  const sequences = { mail: mail.sequence, board: board.sequence, blobs: blobs.sequence };
  return { atMs, sequences, highestTaskId };
}

/** Notes each second how far a team's store has come, and reports a store that has gone backwards until that is accepted. */
export class CheckpointWriter implements Service {
  readonly #options: CheckpointWriterOptions;
  readonly #loop: Loop;
  #record: CheckpointRecord | undefined;
  #saved: CheckpointRecord | undefined;
  #loss: Loss | undefined;
  #savedLoss: Loss | undefined;
  #signed: { checkpoint: Checkpoint; text: string; at: number } | undefined;
  #changedAt = performance.now();
  #current: { session: Session; replicas: CheckpointReplicas } | undefined;
  #isStopping = false;

  constructor(options: CheckpointWriterOptions) {
    this.#options = options;
    this.#loop = new Loop({
      job: 'note how far the store has come',
      log: options.log,
      run: () => this.#update(),
      everyMs: SECOND,
    });
  }

  start(): void {
    const { files } = this.#options;
    this.#record = this.#saved = this.#read(files.checkpoint);
    this.#savedLoss = this.#read(files.loss);
    this.#setLoss(this.#savedLoss);
  }

  /** Call with each new connection, before the roster is stored: after a wipe, no gateway gives out an id until then. */
  async check(connection: Connection): Promise<void> {
    const { files, log } = this.#options;
    this.#current = undefined;
    const old = this.#record;
    const usedId = Math.max(old?.highestTaskId ?? 0, highestIdIn(files.usedIds));
    const board = new BoardStore({ connection, log });
    const { behind, ...reading } = await checkStore({ connection, board }, old, usedId);
    if (behind.length > 0) this.#report(behind, { atMs: old?.atMs ?? Date.now(), highestTaskId: usedId });
    if (reading.highestTaskId < usedId) await this.#raiseFloor(board, usedId);
    const now = {
      version: FORMAT_VERSION,
      ...reading,
      atMs: this.#nextTime(),
      highestTaskId: Math.max(usedId, reading.highestTaskId),
    } as const;
    const start = { ...checkpointIn(now), hadLoss: behind.length > 0 };
    this.#record = { ...now, starts: [...(old?.starts ?? []), start].slice(-STARTS_KEPT) };
    this.#changedAt = performance.now();
    // A full disk must not keep the team down. The loop tries again, and reports it.
    await this.#loop.runNow();
  }

  follow(session: Session): void {
    this.#current = {
      session,
      replicas: new CheckpointReplicas(session, (text) => this.#compare(session, text)),
    };
    this.#loop.wake();
  }

  /** Writes the last checkpoint. Call once the cleaner has stopped, while the session still lasts. */
  async flush(): Promise<void> {
    this.#isStopping = true;
    await this.#loop.runNow();
    await this.#current?.replicas.finishCalls();
  }

  /** Call once the session has ended. */
  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #update(): Promise<void> {
    const current = this.#current;
    try {
      if (current?.session.signal.aborted === false) await this.#advance(current.session);
    } catch (error) {
      if (!current?.session.signal.aborted) throw error;
    }
    await this.#save();
    if (current?.session.signal.aborted === false) await current.replicas.sync(this.#checkpointForReplicas());
  }

  async #advance(session: Session): Promise<void> {
    const isStopping = this.#isStopping;
    const streams = await streamPositions(session.connection);
    const old = this.#record;
    // It never moves back: the next session must find whatever has gone missing.
    if (!old || !streams || STORE_PARTS.some((part) => streams[part].sequence < old.streams[part].sequence))
      return;
    const boardRevision = isDeepStrictEqual(streams.board, old.streams.board)
      ? old.boardRevision
      : await session.board.latestRevision();
    if (this.#current?.session !== session || this.#record !== old) return;
    const highestTaskId = Math.max(old.highestTaskId, highestIdIn(this.#options.files.usedIds));
    const hasChanged = highestTaskId !== old.highestTaskId || !isDeepStrictEqual(streams, old.streams);
    if (hasChanged) this.#changedAt = performance.now();
    const quiet = performance.now() - this.#changedAt > QUIET_MS ? 'quiet' : undefined;
    // A cluster's other hubs go on cleaning up, and its store may be a single one when this checkpoint is next read.
    const rest = session.connection.isClustered ? undefined : isStopping ? 'stopped' : quiet;
    if (hasChanged || rest !== old.rest)
      this.#record = { ...old, atMs: this.#nextTime(), streams, boardRevision, highestTaskId, rest };
  }

  /** Writes the loss first, so that no crash leaves a checkpoint that hides it. */
  async #save(): Promise<void> {
    const { files } = this.#options;
    const [record, loss] = [this.#record, this.#loss];
    if (loss && loss !== this.#savedLoss) await files.loss.write({ version: FORMAT_VERSION, ...loss });
    else if (loss && !existsSync(files.loss.path)) this.#setLoss(undefined);
    this.#savedLoss = loss;
    if (record && record !== this.#saved) await files.checkpoint.write(record);
    this.#saved = record;
  }

  /** Replicas only get a checkpoint that is on the disk, or a crash would leave a replica ahead of the hub. */
  #checkpointForReplicas(): string | undefined {
    const [checkpoint, signed] = [this.#saved && checkpointIn(this.#saved), this.#signed];
    if (!checkpoint) return undefined;
    const hasChanged =
      !signed || !isDeepStrictEqual({ ...checkpoint, atMs: 0 }, { ...signed.checkpoint, atMs: 0 });
    const isDue =
      !signed ||
      this.#isStopping ||
      checkpoint.highestTaskId !== signed.checkpoint.highestTaskId ||
      performance.now() - signed.at > REPLICATE_EVERY_MS;
    if (hasChanged && isDue) {
      const json = JSON.stringify(checkpoint);
      const signature = signerFor(this.#options.hubKeys)(this.#signedBytes(json));
      this.#signed = { checkpoint, text: `${signature} ${json}`, at: performance.now() };
    }
    return this.#signed?.text;
  }

  async #compare(session: Session, text: string): Promise<void> {
    const [signature = '', json = ''] = text.split(' ');
    if (!isSignedBy(this.#options.hubKeys.public, this.#signedBytes(json), signature)) return;
    const checkpoint = checkpointSchema.safeParse(JSON.parse(json)).data;
    const start = checkpoint && this.#record?.starts.find(({ atMs }) => atMs > checkpoint.atMs);
    const behind = start ? partsBehind(start, checkpoint) : [];
    if (!start || behind.length === 0) return;
    if (checkpoint.highestTaskId > start.highestTaskId)
      await this.#raiseFloor(session.board, checkpoint.highestTaskId);
    // A host that comes back late must not bring back a loss that has been accepted.
    if (!start.hadLoss || this.#loss) this.#report(behind, checkpoint);
    this.#record &&= {
      ...this.#record,
      starts: this.#record.starts.map((one) => (one.atMs === start.atMs ? { ...one, hadLoss: true } : one)),
    };
    await this.#loop.runNow();
    if (this.#savedLoss !== this.#loss)
      throw new Error('The replica must keep its checkpoint until the loss is on the disk');
  }

  /** Gateways that know of those ids keep to them anyway, so a board that takes no writes need not keep the team down. */
  async #raiseFloor(board: BoardStore, highestId: number): Promise<void> {
    await board.raiseFloor(highestId).catch((error: unknown) => {
      if (!hasCode(error, 'exhausted')) throw error;
    });
  }

  #report(parts: StorePart[], { atMs, highestTaskId }: Pick<Checkpoint, 'atMs' | 'highestTaskId'>): void {
    const earlier = this.#loss;
    this.#options.log.error(
      { parts, highestTaskId },
      'The store has gone backwards; "postrider status" says what may be lost',
    );
    this.#setLoss({
      parts: STORE_PARTS.filter((part) => parts.includes(part) || earlier?.parts.includes(part)),
      foundAtMs: Date.now(),
      knownAtMs: Math.max(atMs, earlier?.knownAtMs ?? 0),
      highestTaskId: Math.max(highestTaskId, earlier?.highestTaskId ?? 0),
    });
  }

  #setLoss(loss: Loss | undefined): void {
    const { team, log } = this.#options;
    this.#loss = loss;
    if (loss) log.problems.set(this, problemOfLoss(team, loss));
    else log.problems.delete(this);
  }

  #nextTime(): number {
    return Math.max(Date.now(), (this.#record?.atMs ?? 0) + 1);
  }

  #signedBytes(json: string): Buffer {
    return Buffer.from(`postrider mark\n${this.#options.files.identity}\n${json}`);
  }

  /** A damaged file only costs what it knew, which the replicas know too. */
  #read<T>(file: JsonFile<T>): T | undefined {
    try {
      return file.read();
    } catch (error) {
      this.#options.log.warn({ cause: messageOf(error) }, 'Skipped a damaged checkpoint file');
      return undefined;
    }
  }
}
