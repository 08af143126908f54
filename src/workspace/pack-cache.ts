import { mkdirSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Mutex } from 'async-mutex';
import type { AttachmentRef } from '../core/mail/attachment.js';
import { DAY } from '../core/text/duration.js';
import { removeUnchangedFor } from '../platform/fs/scratch.js';
import { chunksOf, verified } from '../platform/fs/streamed-files.js';

export const CACHE_KEEP_MS = 14 * DAY;

type Download = (pack: AttachmentRef, path: string) => Promise<void>;

/** Tasks that start together mostly need the same packs, which should cross the link once. */
const downloading = new Mutex();

function isWhole(path: string, pack: AttachmentRef): Promise<boolean> {
  const discard = new Writable({ write: (_chunk, _encoding, done) => done() });
  return pipeline(verified(chunksOf(path), pack), discard).then(
    () => true,
    () => false,
  );
}

/** The paths of the packs in a cache that any number of processes may share. Each is checked before each use. */
export async function cachedPacks(
  folder: string,
  packs: AttachmentRef[],
  download: Download,
): Promise<string[]> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const paths: string[] = [];
  for (const pack of packs) {
    const path = join(folder, `${pack.sha256}.pack`);
    if (!(await isWhole(path, pack)))
      await downloading.runExclusive(async () => (await isWhole(path, pack)) || download(pack, path));
    utimesSync(path, new Date(), new Date());
    paths.push(path);
  }
  await removeUnchangedFor(folder, CACHE_KEEP_MS);
  return paths;
}
