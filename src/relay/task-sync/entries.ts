import { isSameView, type TaskView } from '../../core/task/task-view.js';
import type { LayoutStore, Table } from '../../layouts/port/mount-context.js';

/** What this host knows of one task that it shows, or showed, in a file. */
export interface SyncEntry {
  /** Also the task's creation key, if it is made here. */
  key: string;
  /** Unset until the board has it. `born` is its creation time, which tells it from a task on a wiped board. */
  task?: { id: number; born: string; queue: string };
  /** The number of its file, while it has one. */
  file?: number;
  /** The number under which it was made, for as long as other files may mean it by that. */
  madeAs?: number;
  /** What the file said when it was last in sync with the board. An edit is the difference from this. */
  base?: TaskView;
  /** What the file said when it was last read. Kept, because the tool may delete it before the hub has the edit. */
  local: TaskView;
  /** Journaled before the relay writes the file, so that after a crash it is not taken for an edit. */
  writing?: TaskView;
  /** The owner that its last edit named, if the board did not take that. */
  refusedOwner?: string;
  /** Why it has no file: the tool cleaned it up (`swept`), or it was deleted and the board must still be told. */
  fate?: 'swept' | 'deleted';
}

/** The entries of one mount, in memory and in the journal. */
export class SyncEntries {
  readonly #table: Table<SyncEntry>;
  readonly #all = new Map<string, SyncEntry>();

  constructor(store: LayoutStore) {
    this.#table = store.table('tasks');
  }

  async load(): Promise<void> {
    for await (const [key, entry] of this.#table.entries()) this.#all.set(key, entry);
  }

  list(): SyncEntry[] {
    return [...this.#all.values()];
  }

  save(entry: SyncEntry, changes: Partial<SyncEntry> = {}): SyncEntry {
    Object.assign(entry, changes);
    this.#all.set(entry.key, entry);
    this.#table.put(entry.key, entry);
    return entry;
  }

  delete({ key }: SyncEntry): void {
    this.#all.delete(key);
    this.#table.delete(key);
  }
}

export const hasUnsentEdit = ({ base, local, fate }: SyncEntry): boolean =>
  fate === 'deleted' || !isSameView(base, local);

/** After an interrupted write, each field that has changed in the file is compared with what was being written. */
export function rebased(base: TaskView, writing: TaskView, local: TaskView): TaskView {
  const pick = <Key extends keyof TaskView>(key: Key): TaskView[Key] =>
    JSON.stringify(local[key]) === JSON.stringify(base[key]) ? base[key] : writing[key];
  return {
    subject: pick('subject'),
    description: pick('description'),
    status: pick('status'),
    owner: pick('owner'),
    blockedBy: pick('blockedBy'),
    extras: pick('extras'),
  };
}
