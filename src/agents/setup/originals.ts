// Taking our entries out cannot tell whether a file was missing or empty, or held `"hooks": {}` already. So the way
// back to each file's first bytes is noted. The note is no copy, since a client's settings may hold secrets.
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { diffChars } from 'diff';
import { parse, type ParseError } from 'jsonc-parser';
import { z } from 'zod';
import { CacheFile } from '../../config/json-file.js';
import { isObject } from '../../core/text/json-text.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { digestOf } from '../../identity/secrets.js';
import type { SettingsEdit } from '../port.js';

const noteSchema = z.object({
  path: z.string(),
  /** Of the text that `setup` has left. The note is void for any other. */
  digest: z.string(),
  /** The original, as ranges of that text and pieces that it lacks. Unset if there was no file. */
  pieces: z.array(z.union([z.tuple([z.int(), z.int()]), z.string()])).optional(),
});
type Note = z.infer<typeof noteSchema>;

const originalsSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  files: z.array(noteSchema),
  /** Those that `setup` has created. */
  folders: z.array(z.string()),
});

function piecesOf(original: string, text: string): Note['pieces'] {
  let at = 0;
  return diffChars(text, original).flatMap(({ added, removed, value }): NonNullable<Note['pieces']> => {
    if (added) return [value];
    at += value.length;
    return removed ? [] : [[at - value.length, at]];
  });
}

function withoutEmpty(value: unknown): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value : undefined;
  if (!isObject(value)) return value;
  const entries = Object.entries(value).map(([key, inner]) => [key, withoutEmpty(inner)]);
  const left = entries.filter(([, inner]) => inner !== undefined);
  return left.length > 0 ? Object.fromEntries(left) : undefined;
}

/** What a file says, whatever its spacing, its empty objects and the version of its format. */
function meaningOf(text = ''): unknown {
  const errors: ParseError[] = [];
  const value: unknown = parse(text.trim(), errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors.length > 0) return text.trim();
  return withoutEmpty(isObject(value) ? { ...value, version: undefined } : value);
}

export class Originals {
  readonly createdFolders: Set<string>;
  readonly #file: CacheFile<z.infer<typeof originalsSchema>>;
  readonly #notes: Map<string, Note>;

  constructor(home: string) {
    this.#file = new CacheFile(join(home, 'setup-originals.json'), originalsSchema);
    const { files = [], folders = [] } = this.#file.read() ?? {};
    this.#notes = new Map(files.map((note) => [note.path, note]));
    this.createdFolders = new Set(folders);
  }

  /** The same edit, ending in the file's original bytes if those say the same. */
  restoring(edit: SettingsEdit): SettingsEdit {
    const original = this.#originalOf(edit);
    const isSame = original && isDeepStrictEqual(meaningOf(original.text), meaningOf(edit.after));
    return isSame ? { ...edit, after: original.text } : edit;
  }

  note(edit: SettingsEdit, direction: 'setup' | 'undo'): void {
    const { path, before, after } = edit;
    const original = this.#originalOf(edit) ?? (direction === 'setup' ? { text: before } : undefined);
    this.#notes.delete(path);
    if (!original || after === undefined || after === original.text) return;
    const pieces = original.text === undefined ? undefined : piecesOf(original.text, after);
    this.#notes.set(path, { path, digest: digestOf(after), pieces });
  }

  save(): Promise<void> {
    const [files, folders] = [[...this.#notes.values()], [...this.createdFolders]];
    return this.#file.write({ version: FORMAT_VERSION, files, folders });
  }

  #originalOf({ path, before }: SettingsEdit): { text: string | undefined } | undefined {
    const note = this.#notes.get(path);
    if (before === undefined || note?.digest !== digestOf(before)) return undefined;
    const pieces = note.pieces?.map((piece) => (typeof piece === 'string' ? piece : before.slice(...piece)));
    return { text: pieces?.join('') };
  }
}
