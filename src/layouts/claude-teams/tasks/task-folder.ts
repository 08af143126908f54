import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../../core/errors.js';
import type { Problem } from '../../../core/monitoring/team-status.js';
import { isRealPath, statOf } from '../../../platform/fs/confined-files.js';
import { folderIn } from '../../kit/mount-root.js';
import { decodeText } from '../../../platform/fs/decode-text.js';
import { FileProblems, unreadable } from '../../kit/file-problems.js';
import type { Member, Table } from '../../port/mount-context.js';
import type { ShownTask, TaskFile, TaskFiles } from '../../port/task-files.js';
import { byAlias } from '../aliases.js';
import type { MountParts } from '../mount-parts.js';
import type { TeamPaths } from '../files/paths.js';
import { MISSING, removeShared, replaceShared, snapshotOf, versionOf } from '../files/shared-file.js';
import { taskIn, taskText } from './task-format.js';

const BROKEN_AFTER_MS = 2000;
const MARK = '.highwatermark';

/** tasks/<team>/, with a file for each task. */
export class TaskFolder implements TaskFiles {
  readonly #parts: MountParts;
  readonly #folder: string;
  readonly #marks: Table<number>;
  /** Who last gave each task an owner, as the client's own mail says. The files do not. */
  readonly #assigners = new Map<number, string>();
  readonly #parseErrors = new Map<number, { cause: string; since: number }>();
  readonly #problems: FileProblems;
  #files = new Map<number, TaskFile>();

  constructor(parts: MountParts) {
    this.#parts = parts;
    this.#problems = new FileProblems(parts.context.log);
    this.#folder = parts.paths.folder('tasks');
    this.#marks = parts.context.store.table('marks');
  }

  noteAssignment(id: number, by: string): void {
    this.#assigners.set(id, by);
  }

  problems(): Problem[] {
    return this.#problems.problems();
  }

  read(): ReadonlyMap<number, TaskFile> | undefined {
    const isThere = isRealPath(this.#folder);
    const [files, members] = [new Map<number, TaskFile>(), byAlias(this.#parts.context.members())];
    for (const name of isThere ? readdirSync(this.#folder) : []) {
      const id = Number(/^([1-9]\d{0,11})\.json$/.exec(name)?.[1]);
      const file = id ? this.#current(id, members) : undefined;
      if (file) files.set(id, file);
    }
    this.#files = files;
    this.#reportParseErrors();
    return isThere ? files : undefined;
  }

  readOne(id: number): TaskFile | undefined {
    return isRealPath(this.#folder) ? this.#current(id, byAlias(this.#parts.context.members())) : undefined;
  }

  async ensureFolder(): Promise<boolean> {
    if (!isRealPath(this.#folder) && this.#parts.paths.isAlive) await makeTaskFolder(this.#parts.paths);
    return isRealPath(this.#folder);
  }

  async write(id: number, task: ShownTask, over: TaskFile | undefined): Promise<TaskFile | undefined> {
    const members = byAlias(this.#parts.context.members());
    const view = { ...task.view, owner: task.view.owner && this.#parts.names.inClient(task.view.owner) };
    const [path, text] = [this.#pathOf(id), taskText(id, { ...task, view }, members)];
    // The client makes a new task under the folder's lock, and changes one under its own.
    const guard = over ? { version: over.version } : { version: MISSING, lock: this.#folderLock };
    if (!(await replaceShared(path, text, guard))) return undefined;
    // No file has this version, so the next scan reads what is there by then.
    return { view: task.view, blocks: task.blocks, isPrivate: false, version: '' };
  }

  remove(id: number, { version }: TaskFile): Promise<boolean> {
    return removeShared(this.#pathOf(id), { version });
  }

  /** The client's next id is one above its highest file or this mark. */
  async reserveUpTo(id: number): Promise<void> {
    const { version, mark } = this.#mark();
    const isSet =
      id <= mark ||
      (await replaceShared(join(this.#folder, MARK), String(id), { version, lock: this.#folderLock }));
    if (isSet && this.#marks.get('last') !== id) this.#marks.put('last', id);
  }

  wasEmptied(): boolean {
    return this.#mark().version === MISSING && (this.#marks.get('last') ?? 0) > 0;
  }

  authorOf(id?: number): string | undefined {
    const local = this.#parts.context.members().filter(({ is }) => is === 'local');
    const running = local.filter(({ hasStopped }) => !hasStopped).map(({ name }) => name);
    const likely = [id === undefined ? undefined : this.#assigners.get(id), this.#parts.paths.lead].find(
      (name) => name && running.includes(name),
    );
    return likely ?? running[0] ?? local[0]?.name;
  }

  #mark(): { version: string; mark: number } {
    const { version, bytes } = snapshotOf(join(this.#folder, MARK));
    return { version, mark: Number(bytes?.toString()) || 0 };
  }

  get #folderLock(): string {
    return join(this.#folder, '.lock.lock');
  }

  #pathOf(id: number): string {
    return `${this.#folder}/${id}.json`;
  }

  #reportParseErrors(): void {
    for (const [id, { cause, since }] of this.#parseErrors) {
      if (!this.#files.has(id)) this.#parseErrors.delete(id);
      else if (performance.now() - since >= BROKEN_AFTER_MS) {
        const [path, author] = [this.#pathOf(id), this.authorOf(id)];
        const problem = unreadable(path, 'A task file cannot be read, and is left out until it can', cause);
        const notice = `${path} is not shared with the team until it is mended or deleted: ${cause}`;
        if (this.#problems.note(problem) && author) this.#parts.context.notify(author, notice);
      }
    }
    this.#problems.endScan();
  }

  #current(id: number, members: Map<string, Member>): TaskFile | undefined {
    const [seenVersion, known] = [versionOf(this.#pathOf(id)), this.#files.get(id)];
    if (seenVersion === MISSING) return undefined;
    if (seenVersion === known?.version) return known;
    try {
      const { version, bytes = Buffer.alloc(0) } = snapshotOf(this.#pathOf(id));
      const file = { ...taskIn(decodeText(bytes, 'The file'), members), version };
      if (file.view?.owner) file.view.owner = this.#parts.names.ownerInTeam(file.view.owner);
      this.#parseErrors.delete(id);
      return file;
    } catch (error) {
      this.#parseErrors.set(id, { cause: messageOf(error), since: performance.now() });
      return { blocks: [], isPrivate: false, version: seenVersion };
    }
  }
}

export async function makeTaskFolder({ root, names }: TeamPaths): Promise<void> {
  // Empty, and there only to give the lock its name.
  const lock = join(await folderIn(root, ...names.tasks), '.lock');
  if (!statOf(lock)) writeFileSync(lock, '', { flag: 'a' });
}
