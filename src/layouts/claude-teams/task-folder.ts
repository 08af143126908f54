import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../core/errors.js';
import { folderIn, isRealPath, statOf } from '../../platform/confined-files.js';
import { decodeText } from '../../platform/decode-text.js';
import type { MountContext, Table } from '../layout.js';
import type { ShownTask, TaskFile, TaskFiles } from '../task-files.js';
import { byAlias } from './aliases.js';
import { LEAD, type TeamPaths } from './paths.js';
import { MISSING, removeShared, replaceShared, snapshotOf, versionOf } from './shared-file.js';
import { taskIn, taskText } from './task-format.js';

const BROKEN_AFTER_MS = 2000;
const MARK = '.highwatermark';

/** tasks/<team>/, with a file for each task. */
export class TaskFolder implements TaskFiles {
  readonly #paths: TeamPaths;
  readonly #context: MountContext;
  readonly #folder: string;
  readonly #marks: Table<number>;
  /** Who last gave each task an owner, as the client's own mail says. The files do not. */
  readonly #assigners = new Map<number, string>();
  readonly #faults = new Map<number, { cause: string; since: number }>();
  #files = new Map<number, TaskFile>();

  constructor(paths: TeamPaths, context: MountContext) {
    this.#paths = paths;
    this.#context = context;
    this.#folder = paths.folder('tasks');
    this.#marks = context.memory.table('marks');
  }

  noteAssignment(id: number, by: string): void {
    this.#assigners.set(id, by);
  }

  read(): ReadonlyMap<number, TaskFile> | undefined {
    if (!isRealPath(this.#folder)) return undefined;
    const files = new Map<number, TaskFile>();
    for (const name of readdirSync(this.#folder)) {
      const id = Number(/^([1-9]\d{0,11})\.json$/.exec(name)?.[1]);
      const version = id ? versionOf(this.#pathOf(id)) : MISSING;
      if (version === MISSING) continue;
      const known = this.#files.get(id);
      files.set(id, known?.version === version ? known : this.#readOne(id, version));
    }
    for (const [id, { cause, since }] of this.#faults) {
      if (performance.now() - since < BROKEN_AFTER_MS) continue;
      const author = files.has(id) ? this.authorOf(id) : undefined;
      if (author) {
        this.#context.log.warn(
          { file: this.#pathOf(id), cause },
          'A task file cannot be read, and is left out until it can',
        );
        this.#context.notify(
          author,
          `${this.#pathOf(id)} is not shared with the team until it is mended or deleted: ${cause}`,
        );
      }
      this.#faults.delete(id);
    }
    return (this.#files = files);
  }

  async ensureFolder(): Promise<boolean> {
    if (!isRealPath(this.#folder) && this.#paths.isAlive) await makeTaskFolder(this.#paths);
    return isRealPath(this.#folder);
  }

  async write(id: number, task: ShownTask, over: TaskFile | undefined): Promise<TaskFile | undefined> {
    const members = byAlias(this.#context.members());
    const [path, text] = [this.#pathOf(id), taskText(id, task, members)];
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
    const local = this.#context.members().filter(({ is }) => is === 'local');
    const running = local.filter(({ hasStopped }) => !hasStopped).map(({ name }) => name);
    const likely = [id === undefined ? undefined : this.#assigners.get(id), LEAD].find(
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
    return join(this.#folder, `${id}.json`);
  }

  #readOne(id: number, seenVersion: string): TaskFile {
    try {
      const { version, bytes = Buffer.alloc(0) } = snapshotOf(this.#pathOf(id));
      const file = { ...taskIn(decodeText(bytes, 'The file'), byAlias(this.#context.members())), version };
      this.#faults.delete(id);
      return file;
    } catch (error) {
      this.#faults.set(id, { cause: messageOf(error), since: performance.now() });
      return { blocks: [], isPrivate: false, version: seenVersion };
    }
  }
}

export async function makeTaskFolder({ root, names }: TeamPaths): Promise<void> {
  // Empty, and there only to give the lock its name.
  const lock = join(await folderIn(root, ...names.tasks), '.lock');
  if (!statOf(lock)) writeFileSync(lock, '', { flag: 'a' });
}
