// LevelDB takes a folder without CURRENT for a new database and deletes what is in it, passes over a lost or damaged
// log in silence, and finds a cut table only when it reads there. So its files are checked before it opens them.
// The formats are those of its doc/log_format.md and db/version_edit.cc.
import { closeSync, openSync, readdirSync, readFileSync, readSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';

const BLOCK_BYTES = 32_768;
const HEADER_BYTES = 7;
const TYPE_AT = 6;
const [WHOLE, FIRST, LAST, UNKNOWN] = [1, 2, 4, 127];
const TABLE_MAGIC = 0xdb4775248b80fb57n;

/**
 * A key that never exists. The batch after each sync begins by deleting it, which shows that the log up to there
 * had reached the disk. The synced batch cannot show that itself, since the power may fail during its sync.
 */
export const SYNC_STAMP = '\0synced\0';

const CRC32C = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

function checksumOf(bytes: Buffer): number {
  const crc = ~bytes.reduce((sum, byte) => (sum >>> 8) ^ (CRC32C[(sum ^ byte) & 0xff] ?? 0), -1);
  return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
}

/** A log's records are cut into fragments at the ends of its blocks. */
function* fragmentsIn(log: Buffer): Generator<{ fragment: Buffer; isValid: boolean }> {
  for (let start = 0; start < log.length; start += BLOCK_BYTES) {
    const block = log.subarray(start, start + BLOCK_BYTES);
    for (let at = 0, end; at + HEADER_BYTES <= block.length; at = end) {
      end = at + HEADER_BYTES + block.readUInt16LE(at + 4);
      const fragment = block.subarray(at, end);
      const isValid =
        end <= block.length && fragment.readUInt32LE() === checksumOf(fragment.subarray(TYPE_AT));
      yield { fragment, isValid };
    }
  }
}

/** A crash leaves a torn end. A hole has valid records after it. */
function readLog(path: string): { records: Buffer[]; hole?: { at: number; wasSynced: boolean } } {
  const log = readFileSync(path);
  const records: Buffer[] = [];
  let parts: Buffer[] = [];
  let tornAt: number | undefined;
  for (const { fragment, isValid } of fragmentsIn(log)) {
    const at = fragment.byteOffset - log.byteOffset;
    if (!isValid) {
      tornAt ??= at;
      continue;
    }
    if (tornAt !== undefined)
      return { records, hole: { at: tornAt, wasSynced: log.includes(SYNC_STAMP, at) } };
    const type = fragment[TYPE_AT];
    parts = [...(type === WHOLE || type === FIRST ? [] : parts), fragment.subarray(HEADER_BYTES)];
    if (type === WHOLE || type === LAST) records.push(Buffer.concat(parts));
  }
  return { records };
}

/** LevelDB's repair checks no checksum, but it passes over a fragment of an unknown type. */
export function validPartOf(logPath: string): Buffer {
  const log = readFileSync(logPath);
  for (const { fragment, isValid } of fragmentsIn(log)) if (!isValid) fragment[TYPE_AT] = UNKNOWN;
  return log;
}

/** The fields that follow each tag of a manifest's record: `n` is a number, and `s` a string. */
const FIELDS: Record<number, string> = {
  1: 's',
  2: 'n',
  3: 'n',
  4: 'n',
  5: 'ns',
  6: 'nn',
  7: 'nnnss',
  9: 'n',
};
const [LOG_NUMBER, DELETED_TABLE, NEW_TABLE] = [2, 6, 7];

/** The number of the oldest log in use, and the size of each table by its number. */
function filesIn(records: Buffer[]): { log?: number; tables: Map<number, number> } {
  const files: ReturnType<typeof filesIn> = { tables: new Map() };
  for (const record of records) {
    let at = 0;
    const number = (): number => {
      const byte = record[at++] ?? 0;
      return byte < 128 ? byte : byte - 128 + 128 * number();
    };
    const field = (kind: string): number => {
      const value = number();
      if (kind === 's') at += value;
      return value;
    };
    while (at < record.length) {
      const tag = number();
      const [first = 0, table = 0, size = 0] = Array.from(FIELDS[tag] ?? '', field);
      if (tag === LOG_NUMBER) files.log = first;
      if (tag === DELETED_TABLE) files.tables.delete(table);
      if (tag === NEW_TABLE) files.tables.set(table, size);
    }
  }
  return files;
}

export function isIntactTable(path: string): boolean {
  const [end, descriptor] = [Buffer.alloc(8), openSync(path, 'r')];
  try {
    readSync(descriptor, end, 0, 8, Math.max(0, statSync(path).size - 8));
    return end.readBigUInt64LE() === TABLE_MAGIC;
  } finally {
    closeSync(descriptor);
  }
}

export const hasHole = (log: string): boolean => readLog(log).hole !== undefined;

const logsAmong = (names: string[]): string[] =>
  names.filter((name) => /^\d+\.log$/.test(name)).sort((a, b) => parseInt(a) - parseInt(b));

/** In a power cut, a later unsynced page may reach the disk without an earlier one. LevelDB would apply it. */
export function cutAtUnsyncedHole(folder: string): void {
  const newest = logsAmong(readdirSync(folder)).at(-1);
  if (newest === undefined) return;
  const { hole } = readLog(join(folder, newest));
  if (hole && !hole.wasSynced) truncateSync(join(folder, newest), hole.at);
}

export interface Damage {
  text: string;
  /** Only the list of the files is damaged, and the records may all be there. */
  isOnlyIndex?: boolean;
}

/** For a database that has been opened before, and that no process has open. Earlier releases stamped no sync. */
export function damageIn(folder: string, { isStamped }: { isStamped: boolean }): Damage[] {
  const names = readdirSync(folder);
  const index = (text: string): Damage[] => [{ text, isOnlyIndex: true }];
  if (!names.includes('CURRENT')) return index('its file CURRENT is missing');
  const [, manifest = ''] = /^(MANIFEST-\d+)\n$/.exec(readFileSync(join(folder, 'CURRENT'), 'latin1')) ?? [];
  if (!manifest) return index('its file CURRENT is garbled');
  if (!names.includes(manifest)) return index(`its file ${manifest} is missing`);
  const listing = readLog(join(folder, manifest));
  const { log, tables } = filesIn(listing.records);
  if (listing.hole || log === undefined) return index(`its file ${manifest} is garbled or cut short`);

  const nameOf = (number: number, ending: string): string => String(number).padStart(6, '0') + ending;
  const findings = [...tables].flatMap(([number, size]) => {
    const name = nameOf(number, '.ldb');
    if (!names.includes(name)) return `${name} is missing`;
    const found = statSync(join(folder, name)).size;
    if (found < size) return `${name} has ${found} of its ${size} bytes`;
    return found === size && isIntactTable(join(folder, name)) ? [] : `${name} is garbled`;
  });
  if (log > 0 && !names.includes(nameOf(log, '.log'))) findings.push(`${nameOf(log, '.log')} is missing`);
  const logs = logsAmong(names).filter((name) => parseInt(name) >= log);
  for (const name of logs) {
    const { hole } = readLog(join(folder, name));
    if (hole && (hole.wasSynced || !isStamped || name !== logs.at(-1))) findings.push(`${name} is garbled`);
  }
  return findings.map((finding) => ({ text: `its file ${finding}` }));
}
