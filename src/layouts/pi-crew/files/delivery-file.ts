import { renameSync, type Stats } from 'node:fs';
import { z } from 'zod';
import { Mutex } from 'async-mutex';
import { hasCode, messageOf, PostriderError } from '../../../core/errors.js';
import { parseJson } from '../../../core/text/json-text.js';
import { validate } from '../../../core/validate.js';
import { withKnownKeys } from '../../../core/mail/written-fields.js';
import { isSameVersion, readRegularFile, statOf } from '../../../platform/fs/confined-files.js';
import { decodeText } from '../../../platform/fs/decode-text.js';
import { isFurther, type Status, statusIn } from '../line-format.js';
import { waitForToolCreation, replaceShared } from './replace-shared.js';
import { lockOf } from './tool-lock.js';

/** The tool's own limit, past which it drops acknowledged entries first. */
const MAX_ENTRIES = 10_000;

const entriesSchema = z.looseObject({ messages: z.record(z.string(), z.unknown()).default({}) });
const entryText = ([id, status]: [string, unknown]): string =>
  `\n    ${JSON.stringify(id)}: ${JSON.stringify(status)}`;

/** A run's delivery.json, which holds the statuses of the real dialect. Only single entries ever travel. */
export class DeliveryFile {
  readonly #path: string;
  readonly #mutex = new Mutex();
  #stats: Stats | undefined;
  #error: string | undefined;
  #entries = new Map<string, unknown>();
  /** The entries as they are written, kept so that adding one formats no other. */
  #text: string | undefined;
  #changed = new Set<string>();

  constructor(path: string) {
    this.#path = path;
  }

  /** Why the file counts as empty, if it is corrupt. */
  get corruption(): { file: string; cause: string } | undefined {
    return this.#error === undefined ? undefined : { file: this.#path, cause: this.#error };
  }

  /** As of the last `takeChanged`. Undefined also for one that the tool has redacted. */
  statusOf(id: string): Status | undefined {
    return statusIn(this.#entries.get(id));
  }

  /** The ids whose entries the tool has added or changed since the last call. */
  takeChanged(): Set<string> {
    this.#refresh();
    const changed = this.#changed;
    this.#changed = new Set();
    return changed;
  }

  /** Adds these entries, or moves them forward. */
  raise(statuses: ReadonlyMap<string, Status>): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      const replace = (): Promise<void> =>
        replaceShared(this.#path, lockOf(this.#path), () => this.#raised(statuses));
      const isNew = !statOf(this.#path);
      await replace();
      if (!isNew) return;
      await waitForToolCreation(this.#path);
      await replace();
    });
  }

  #raised(statuses: ReadonlyMap<string, Status>) {
    this.#refresh();
    const raised = [...statuses].filter(([id, status]) => isFurther(status, this.statusOf(id)));
    if (raised.length === 0) return undefined;
    const dropped = this.#entries.size + raised.length > MAX_ENTRIES ? this.#oldestAcknowledged() : [];
    const apply = (entries: Map<string, unknown>): Map<string, unknown> => {
      for (const id of dropped) entries.delete(id);
      for (const [id, status] of raised) entries.set(id, status);
      return entries;
    };
    const onlyAdds = dropped.length === 0 && !raised.some(([id]) => this.#entries.has(id));
    const text =
      onlyAdds && this.#text
        ? [this.#text, ...raised.map(entryText)].join(',')
        : [...apply(new Map(this.#entries))].map(entryText).join(',');
    return {
      bytes: `{\n  "messages": {${text}\n  },\n  "updatedAt": "${new Date().toISOString()}"\n}\n`,
      over: this.#stats,
      before: () => {
        if (this.#error) renameSync(this.#path, `${this.#path}.corrupt-${Date.now()}`);
      },
      after: () => {
        apply(this.#entries);
        [this.#text, this.#stats, this.#error] = [text, statOf(this.#path), undefined];
      },
    };
  }

  /** Not those whose acknowledgement has yet to be passed on. */
  #oldestAcknowledged(): string[] {
    const ids: string[] = [];
    for (const [id, status] of this.#entries)
      if (status === 'acknowledged' && !this.#changed.has(id) && ids.push(id) >= MAX_ENTRIES / 10) break;
    return ids;
  }

  #refresh(): void {
    const stats = statOf(this.#path);
    if (isSameVersion(this.#stats, stats)) return;
    this.#error = undefined;
    const entries = stats && this.#read();
    for (const [id, status] of entries ?? []) if (this.#entries.get(id) !== status) this.#changed.add(id);
    this.#entries = entries ?? new Map<string, unknown>();
    [this.#text, this.#stats] = [undefined, stats];
  }

  #read(): Map<string, unknown> | undefined {
    let bytes: Buffer;
    try {
      bytes = readRegularFile(this.#path);
    } catch (error) {
      if (hasCode(error, 'ENOENT')) return undefined;
      throw new PostriderError('wrong_state', `Cannot read ${this.#path}: ${messageOf(error)}`);
    }
    try {
      const fields = withKnownKeys(
        validate(z.looseObject({}), parseJson(decodeText(bytes, 'It'), 'It')),
        ['messages'],
        'It',
      );
      return new Map(Object.entries(validate(entriesSchema, fields).messages));
    } catch (error) {
      this.#error = messageOf(error);
      // As the tool has it: a corrupt file is an empty one, and is set aside by the next write.
      return undefined;
    }
  }
}
