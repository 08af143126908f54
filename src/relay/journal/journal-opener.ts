import { existsSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { ClassicLevel } from 'classic-level';
import { z } from 'zod';
import { hasCode, messageOf, PostriderError } from '../../core/errors.js';
import { MIB } from '../../core/mail/limits.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import type { HostHome } from '../../config/host-home.js';
import { createFolders, syncPath } from '../../platform/fs/durable-files.js';
import { CacheFile } from '../../config/json-file.js';
import { Journal } from './journal.js';
import { cutAtUnsyncedHole, type Damage, damageIn } from './leveldb-files.js';

export const REPAIR_ADVICE =
  'With no relay running, run "postrider doctor --repair". It keeps the damaged files';

/** The file beside the journal. It shows when the journal has been lost, or replaced by an older copy. */
const sidecarSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  /** Rises each time that the journal is opened or closed. The journal gets the new value first. */
  generation: z.int(),
  /** Damage that a relay found while it had the journal open. */
  damage: z.string().optional(),
});

export const isCorruption = (error: unknown): boolean =>
  error instanceof SyntaxError || hasCode(error, 'LEVEL_CORRUPTION');

/** Opens a home's journal only if its files and its sidecar show it to be intact. The caller must hold the relay's lock. */
export class JournalOpener {
  readonly folder: string;
  readonly #home: HostHome;
  readonly #sidecar: CacheFile<z.infer<typeof sidecarSchema>>;
  /** The path of an intact journal that is about to take the damaged one's place. */
  readonly #ready: string;
  /** The path of a marker that exists from before a salvage until the ledger has been rebuilt. */
  readonly #repairing: string;

  constructor(home: HostHome) {
    this.folder = home.journalFolder;
    this.#home = home;
    this.#sidecar = new CacheFile(`${this.folder}.json`, sidecarSchema);
    this.#ready = `${this.folder}.ready`;
    this.#repairing = `${this.folder}.repairing`;
  }

  get generation(): number {
    return this.#sidecar.read()?.generation ?? 0;
  }

  /** LevelDB does not notice this while it has the journal open. */
  get isDeleted(): boolean {
    return !existsSync(join(this.folder, 'CURRENT'));
  }

  /** Checks the journal without changing it. */
  damage(): Damage[] {
    const [sidecar, names] = [this.#sidecar.read(), existsSync(this.folder) ? readdirSync(this.folder) : []];
    if (existsSync(this.#ready)) return [];
    const recorded = sidecar?.damage === undefined ? [] : [{ text: sidecar.damage }];
    if (names.some((name) => /\.(ldb|log)$/.test(name))) {
      const found = damageIn(this.folder, { isStamped: sidecar !== undefined });
      return found.length > 0 ? found : recorded;
    }
    // Earlier releases left no sidecar, and wrote reports only once they had a journal.
    const hadOne = sidecar !== undefined || existsSync(join(this.#home.folder, 'reports'));
    return hadOne ? [{ text: existsSync(this.folder) ? 'its records are missing' : 'it is missing' }] : [];
  }

  /** Such a journal opens, but a relay on it would deliver mail twice. */
  unfinishedRepair(): Damage[] {
    return existsSync(this.#repairing) ? [{ text: 'its repair has not finished' }] : [];
  }

  assertRepaired(): void {
    const damage = this.unfinishedRepair();
    if (damage.length > 0) throw this.#damagedError(damage);
  }

  async beginRepair(): Promise<void> {
    writeFileSync(this.#repairing, '');
    await syncPath(dirname(this.folder));
  }

  async endRepair(): Promise<void> {
    rmSync(this.#repairing, { force: true });
    await syncPath(dirname(this.folder));
  }

  /** Where the latest damaged files are, or a new name if none were kept. */
  keptFolder(): string {
    const parent = dirname(this.folder);
    const kept = readdirSync(parent).filter((name) => name.startsWith(`${basename(this.folder)}.damaged-`));
    const latest = kept.sort().at(-1);
    return latest ? join(parent, latest) : this.#newKeptFolder();
  }

  describe(damage: Damage[]): string {
    return `The journal in ${this.folder} is damaged: ${damage.map(({ text }) => text).join(', and ')}`;
  }

  async open(): Promise<Journal> {
    await this.#finishReplacing();
    const damage = this.damage();
    if (damage.length > 0) throw this.#damagedError(damage);
    if (existsSync(this.folder)) cutAtUnsyncedHole(this.folder);
    const journal = await Journal.open(this.folder).catch(async (error: unknown) => {
      throw isCorruption(error) ? await this.markDamaged(messageOf(error)) : error;
    });
    try {
      await this.#advanceGeneration(journal);
      return journal;
    } catch (error) {
      await journal.close();
      throw error;
    }
  }

  async close(journal: Journal): Promise<void> {
    if (!journal.broken.aborted && !this.isDeleted)
      await this.#advanceGeneration(journal).catch(() => undefined);
    await journal.close();
  }

  /** Keeps every relay off the journal until it has been repaired. Returns the error that says so. */
  async markDamaged(text: string): Promise<PostriderError> {
    const sidecar = { version: FORMAT_VERSION, generation: this.generation, damage: text } as const;
    await this.#sidecar.write(sidecar).catch(() => undefined);
    return this.#damagedError([{ text }]);
  }

  /** Makes a new journal of these records. Returns where the old one's files are kept, if it had any. */
  async replaceWith(records: AsyncIterable<[string, string]>): Promise<string | undefined> {
    const fresh = `${this.folder}.new`;
    rmSync(fresh, { recursive: true, force: true });
    await createFolders(fresh, 0o700);
    try {
      await fill(fresh, records);
      // Opening moves the log into a table and syncs it.
      const journal = await Journal.open(fresh);
      generationsOf(journal).put('generation', this.generation);
      await journal.sync().finally(() => journal.close());
    } catch (error) {
      rmSync(fresh, { recursive: true, force: true });
      throw error;
    }
    renameSync(fresh, this.#ready);
    return this.#finishReplacing();
  }

  /** Safe to repeat after a crash. */
  async #finishReplacing(): Promise<string | undefined> {
    if (!existsSync(this.#ready)) return undefined;
    const kept = existsSync(this.folder) ? this.#newKeptFolder() : undefined;
    if (kept) renameSync(this.folder, kept);
    await this.#sidecar.write({ version: FORMAT_VERSION, generation: this.generation });
    renameSync(this.#ready, this.folder);
    await syncPath(dirname(this.folder));
    return kept;
  }

  #newKeptFolder(): string {
    return `${this.folder}.damaged-${new Date().toISOString().replace(/[-:.]/g, '')}`;
  }

  async #advanceGeneration(journal: Journal): Promise<void> {
    const generation = generationsOf(journal).get('generation') ?? 0;
    if (generation < this.generation) throw await this.markDamaged('its latest records are missing');
    generationsOf(journal).put('generation', generation + 1);
    await journal.sync();
    // A sidecar that lags behind is harmless. It only detects less.
    await this.#sidecar.write({ version: FORMAT_VERSION, generation: generation + 1 }).catch(() => undefined);
  }

  #damagedError(damage: Damage[]): PostriderError {
    const details = { reason: 'journal_damaged', subject: this.folder };
    return new PostriderError('wrong_state', `${this.describe(damage)}. ${REPAIR_ADVICE}`, details);
  }
}

export const GENERATION_KEY = '@counter/generation';
const generationsOf = (journal: Journal) => journal.table<number>('@counter');

async function fill(folder: string, records: AsyncIterable<[string, string]>): Promise<void> {
  const database = new ClassicLevel(folder);
  await database.open();
  try {
    let [batch, bytes] = [database.batch(), 0];
    for await (const [key, value] of records) {
      batch.put(key, value);
      if ((bytes += value.length) < MIB) continue;
      await batch.write();
      [batch, bytes] = [database.batch(), 0];
    }
    await batch.write();
  } finally {
    await database.close();
  }
}
