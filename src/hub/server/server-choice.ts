// Which nats-server runs a store. NATS does not promise that one can skip series, or go back.
import { closeSync, existsSync, openSync, readdirSync, readFileSync, readSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { OLDEST_SERVER } from '../../broker/server/server-config.js';
import { isAtLeast, isSupported, seriesOf } from '../../broker/server/server-versions.js';
import { messageOf, PostriderError } from '../../core/errors.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { writeDurably } from '../../platform/fs/durable-files.js';
import { JsonFile } from '../../config/json-file.js';
import { chunksOf } from '../../platform/fs/streamed-files.js';
import { type Binary, fetchServer, findServer, installedServers, type SearchOptions } from './find-binary.js';

const recordSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  server: z.object({ path: z.string(), version: z.string() }),
  /** A newer server is being tried on the store. */
  upgrading: z.boolean().optional(),
  /** The streams are whole in a single store, and the hub has yet to give up its cluster's. */
  leavesCluster: z.boolean().optional(),
});
type ServerRecord = z.infer<typeof recordSchema>;

export interface UpgradePlan {
  old: Binary;
  next: Binary;
}

/** Remembers the server that last ran the store in a folder, and finds one of its series again. */
export class ServerChoice {
  readonly record: JsonFile<ServerRecord>;
  readonly #folder: string;
  readonly #search: SearchOptions;
  /** An old server is copied here, since a package manager may replace it at any time. */
  readonly #keptBinary: string;

  constructor(folder: string, search: SearchOptions) {
    this.record = new JsonFile(join(folder, 'server.json'), recordSchema);
    this.#folder = folder;
    this.#search = search;
    this.#keptBinary = join(folder, 'kept-nats-server');
  }

  async choose(): Promise<Binary> {
    const last = this.record.read()?.server;
    const stores = ['jetstream', 'cluster/jetstream'].map((name) => join(this.#folder, name));
    if (!last && !stores.some(existsSync)) return findServer(this.#search);
    const installed = await installedServers(this.#search, [...(last ? [last.path] : []), this.#keptBinary]);
    // Postrider 0.1 recorded nothing, and ran the first server that it found.
    const least = last?.version ?? leastServerOf(stores);
    const version = last?.version ?? (least === OLDEST_SERVER ? least : undefined);
    const isSame = (one: Binary): boolean => seriesOf(one.version) === seriesOf(version ?? '');
    const isNewer = (one: Binary): boolean => isAtLeast(one.version, least ?? OLDEST_SERVER);
    const mayUseNewer = version === undefined || isSupported(version);
    const chosen =
      installed.find((one) => isSame(one) && (one.isNamed === true || isNewer(one))) ??
      installed.find(isSame) ??
      (mayUseNewer ? installed.find(isNewer) : undefined) ??
      (await this.#fetch(version));
    const named = installed.find(({ isNamed }) => isNamed);
    if (named && named !== chosen)
      this.#search.log.warn(
        { path: named.path },
        `Passing over the named nats-server ${named.version}, since this hub keeps to ${seriesOf(chosen.version)}`,
      );
    return chosen;
  }

  /** Undefined if the store's server needs no upgrade. */
  async planUpgrade(): Promise<UpgradePlan | undefined> {
    const old = await this.choose();
    const newer = (await installedServers(this.#search)).find(
      ({ version }) => isSupported(version) && !isAtLeast(seriesOf(old.version), seriesOf(version)),
    );
    if (!newer && isSupported(old.version)) {
      this.#search.log.info({}, `nats-server ${old.version} needs no upgrade`);
      return undefined;
    }
    const next = newer ?? (await fetchServer(this.#search));
    this.#search.log.info({}, `Upgrading nats-server from ${old.version} to ${next.version}`);
    return { old, next };
  }

  async remember(
    { path, version }: Binary,
    step: Pick<ServerRecord, 'upgrading' | 'leavesCluster'> = {},
  ): Promise<void> {
    const record: ServerRecord = { version: FORMAT_VERSION, server: { path, version }, ...step };
    const last = this.record.read();
    const lacksCopy = !existsSync(this.#keptBinary) || last?.server.version !== version;
    if (!isSupported(version) && path !== this.#keptBinary && lacksCopy) await this.#copy(path);
    if (!isDeepStrictEqual(record, last)) await this.record.write(record);
  }

  async #fetch(version: string | undefined): Promise<Binary> {
    try {
      return await fetchServer(this.#search, version);
    } catch (cause) {
      if (version === undefined || this.#search.signal?.aborted) throw cause;
      const need = `The store in ${this.#folder} needs nats-server ${seriesOf(version)}, which wrote it`;
      throw new PostriderError('unsupported', `${need}. ${messageOf(cause)}`, { cause });
    }
  }

  async #copy(path: string): Promise<void> {
    try {
      const options = { mode: statSync(path).mode, temporaryName: `${basename(this.#keptBinary)}.partial` };
      await writeDurably(this.#keptBinary, chunksOf(path, { follow: true }), options);
    } catch (error) {
      this.#search.log.warn({ cause: messageOf(error) }, `Cannot keep a copy of ${path}`);
    }
  }
}

/**
 * What the files of a store say of its server, if it has streams. Since 2.11, a stream's config has metadata
 * of the server's own, and its index has a format above 1.
 */
function leastServerOf(stores: string[]): string | undefined {
  const within = (folder: string): string[] =>
    (existsSync(folder) ? readdirSync(folder) : []).map((name) => join(folder, name));
  const streams = stores
    .flatMap(within)
    .flatMap((account) => within(join(account, 'streams')))
    .filter((stream) => existsSync(join(stream, 'meta.inf')));
  if (streams.length === 0) return undefined;
  const isNewer = (stream: string): boolean =>
    readFileSync(join(stream, 'meta.inf'), 'utf8').includes('"_nats.') ||
    formatOf(join(stream, 'msgs', 'index.db')) > 1;
  return streams.some(isNewer) ? '2.11' : OLDEST_SERVER;
}

function formatOf(index: string): number {
  if (!existsSync(index)) return 0;
  const [descriptor, head] = [openSync(index, 'r'), Buffer.alloc(2)];
  readSync(descriptor, head);
  closeSync(descriptor);
  return head.readUInt8(1);
}
