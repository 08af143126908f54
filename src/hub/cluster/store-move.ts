import { closeSync, createReadStream, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { Connection } from '../../broker/connection.js';
import {
  freeze,
  lastSequenceOf,
  MOVED_STREAMS,
  replicate,
  restore,
  snapshot,
  SNAPSHOT_CHUNK_BYTES,
  type SnapshotHead,
} from '../../broker/snapshots.js';
import type { TeamAccess } from '../../broker/team-link.js';
import { PostriderError } from '../../core/errors.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { createFolders, syncPath } from '../../platform/durable-files.js';
import { JsonFile } from '../../platform/json-file.js';
import { onAbort, pause } from '../../platform/waiting.js';

const headsSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  heads: z.array(z.custom<SnapshotHead>()),
  restored: z.array(z.string()),
});

/** One team's streams on their way from the single server to the cluster. */
export class StoreMove {
  readonly #access: TeamAccess;
  readonly #folder: string;
  readonly #signal: AbortSignal;
  readonly #index: JsonFile<z.infer<typeof headsSchema>>;

  constructor(access: TeamAccess, folder: string, signal: AbortSignal) {
    this.#access = access;
    this.#folder = folder;
    this.#signal = signal;
    this.#index = new JsonFile(join(folder, 'streams.json'), headsSchema);
  }

  save(): Promise<void> {
    return this.#connected(async (connection) => {
      await createFolders(this.#folder, 0o700);
      await freeze(connection);
      const heads: SnapshotHead[] = [];
      for (const stream of MOVED_STREAMS) {
        const descriptor = openSync(this.#pathOf(stream), 'w', 0o600);
        const write = (chunk: Uint8Array): void => writeFileSync(descriptor, chunk);
        heads.push(await snapshot(connection, stream, write).finally(() => closeSync(descriptor)));
        await syncPath(this.#pathOf(stream));
      }
      // What the server had taken in before the freeze may have been stored, and acknowledged, after the snapshot.
      for (const { config, state } of heads)
        if ((await lastSequenceOf(connection, config.name)) !== state.last_seq)
          throw new PostriderError('unreachable', `${config.name} changed while it was saved`);
      await this.#index.write({ version: FORMAT_VERSION, heads, restored: [] });
    });
  }

  restore(): Promise<void> {
    return this.#connected(async (connection) => {
      // A team that was made as the move began has nothing saved.
      const index = this.#index.read();
      if (!index) return;
      for (const head of index.heads.filter(({ config }) => !index.restored.includes(config.name))) {
        await restore(
          connection,
          head,
          createReadStream(this.#pathOf(head.config.name), { highWaterMark: SNAPSHOT_CHUNK_BYTES }),
        );
        index.restored.push(head.config.name);
        await this.#index.write(index);
      }
      for (let left = index.heads; left.length > 0; await pause(100)) {
        const done = await Promise.all(left.map((head) => replicate(connection, head)));
        left = left.filter((_head, at) => !done[at]);
      }
    });
  }

  #pathOf(stream: string): string {
    return join(this.#folder, `${stream}.snapshot`);
  }

  async #connected(work: (connection: Connection) => Promise<void>): Promise<void> {
    const { login, team, signer } = this.#access;
    const connection = await Connection.open(login, team, signer);
    const detach = onAbort(this.#signal, () => void connection.close());
    try {
      await work(connection);
    } finally {
      detach();
      await connection.close();
    }
  }
}
