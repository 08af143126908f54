// The part of the port for a tool that has task files of its own. The relay keeps them in line with the board.
import type { TaskView } from '../../core/task/task-view.js';

export interface TaskFile {
  /** Unset if the file is being written, is broken, or is private. */
  view?: TaskView;
  blocks: number[];
  /** The tool's own bookkeeping, which takes up a number. */
  isPrivate: boolean;
  /** The layout's own, to tell whether the file has changed since. */
  version: string;
}

export interface ShownTask {
  view: TaskView;
  blocks: number[];
  /** Why it failed. */
  reason?: string;
}

export interface Assignment {
  fileNumber: number;
  subject: string;
  owner: string;
}

export interface TaskFiles {
  /** By number. Undefined while there is no folder. */
  read(): ReadonlyMap<number, TaskFile> | undefined;
  /** Undefined if there is no such file. */
  readOne(id: number): TaskFile | undefined;
  /** Whether the tool has emptied the folder since the last `reserveUpTo`, so that a number may mean a new task. */
  wasEmptied(): boolean;
  /** Makes the folder again, unless the tool has ended the team. Returns whether it is there. */
  ensureFolder(): Promise<boolean>;
  /** Returns the new file, or undefined if the old one is no longer `over`. */
  write(id: number, task: ShownTask, over: TaskFile | undefined): Promise<TaskFile | undefined>;
  /** False if the file has changed. */
  remove(id: number, over: TaskFile): Promise<boolean>;
  /** Makes the tool number its next task above this. */
  reserveUpTo(id: number): Promise<void>;
  /** The agent here that most likely changed that file; with no number, the one that speaks for this mount. */
  authorOf(id?: number): string | undefined;
}
