// What manifest.json and tasks.json say of a run, and the copies of them that other hosts get.
import { sep } from 'node:path';
import { z } from 'zod';
import { parseJson } from '../../core/text/json-text.js';
import { validate } from '../../core/validate.js';
import { withKnownKeys } from '../../core/mail/written-fields.js';
import type { RunFolder } from './files/run-folder.js';

export const MANIFEST = 'manifest.json';
export const TASKS = 'tasks.json';
export const EVENTS = 'events.jsonl';

const ENDED = ['completed', 'failed', 'cancelled'];
const PATHS = ['cwd', 'stateRoot', 'artifactsRoot', 'tasksPath', 'eventsPath'];
const MANIFEST_KEYS = [...PATHS, 'runId', 'status', 'async', 'runtimeResolution'];
const TASK_KEYS = ['id', 'status', 'waiting', 'waitingSince', 'pendingSteers'];

export interface CrewTask {
  id: string;
  status: string;
  /** Set while it waits. `key` tells one wait from the next, where the files do. */
  wait?: { key: string; questionId?: string };
  pendingSteers: string[];
}

export interface RunState {
  hasManifest: boolean;
  isLive: boolean;
  /** Its workers are sessions inside the leader's process, which read no steering file. */
  isInProcess: boolean;
  tasks?: CrewTask[];
}

const fieldsSchema = z.record(z.string(), z.unknown());
const word = z.string().transform((text) => text.trim().toLowerCase());
const manifestSchema = z.object({
  status: word.catch('running'),
  runtimeResolution: z.object({ kind: z.string() }).optional().catch(undefined),
});
const taskSchema = z.object({
  id: z.string(),
  status: word,
  waiting: z.object({ questionId: z.string() }).optional().catch(undefined),
  waitingSince: z.union([z.string(), z.number()]).optional().catch(undefined),
  pendingSteers: z.array(z.string()).catch([]),
});

function manifestIn(text: string): Record<string, unknown> {
  return withKnownKeys(validate(fieldsSchema, parseJson(text, MANIFEST), MANIFEST), MANIFEST_KEYS, MANIFEST);
}

export function tasksIn(text: string): Record<string, unknown>[] {
  const tasks = validate(z.array(fieldsSchema), parseJson(text, TASKS), TASKS);
  return tasks.map((task, index) => withKnownKeys(task, TASK_KEYS, `Task ${index + 1} of ${TASKS}`));
}

export function crewTaskOf(task: Record<string, unknown>): CrewTask {
  const { id, status, waiting, waitingSince, pendingSteers } = validate(taskSchema, task, TASKS);
  const wait = { key: waiting?.questionId ?? String(waitingSince ?? ''), questionId: waiting?.questionId };
  return { id, status, wait: status === 'waiting' ? wait : undefined, pendingSteers };
}

/** The text of each file that is there. */
export interface StateFiles {
  manifest?: string;
  tasks?: string;
}

export function stateIn({ manifest, tasks }: StateFiles): RunState {
  const { status, runtimeResolution } = manifestSchema.parse(
    manifest === undefined ? {} : manifestIn(manifest),
  );
  return {
    hasManifest: manifest !== undefined,
    isLive: !ENDED.includes(status),
    isInProcess: runtimeResolution?.kind === 'live-session',
    tasks: tasks === undefined ? undefined : tasksIn(tasks).map(crewTaskOf),
  };
}

/** The leader's files as the tool can load them in this folder. `project` is where the leader's are. */
export function mirrored(
  files: StateFiles & { project: string },
  run: string,
  folder: RunFolder,
): StateFiles {
  const manifest = files.manifest === undefined ? undefined : manifestIn(files.manifest);
  const moves = [
    [manifest?.stateRoot, folder.stateRoot],
    [manifest?.artifactsRoot, folder.artifactsRoot],
    [manifest?.cwd, folder.project],
    [files.project, folder.project],
  ].filter((move): move is [string, string] => typeof move[0] === 'string' && move[0].length > 1);
  function localized(key: string, value: unknown): unknown {
    // A pi session here would take the leader's processes for its own, and end the run as dead.
    if (['pid', 'childPid'].includes(key) && typeof value === 'number') return undefined;
    if (typeof value !== 'string') return value;
    const move = moves.find(([from]) => value === from || value.startsWith(from + sep));
    return move ? move[1] + value.slice(move[0].length) : value;
  }
  const { stateRoot, artifactsRoot, project: cwd } = folder;
  const here = {
    cwd,
    stateRoot,
    artifactsRoot,
    tasksPath: folder.path(TASKS),
    eventsPath: folder.path(EVENTS),
  };
  const moved = (value: object): object => JSON.parse(JSON.stringify(value, localized)) as object;
  return {
    manifest:
      manifest &&
      `${JSON.stringify({ ...moved(manifest), runId: run, ...here, async: undefined }, null, 2)}\n`,
    tasks: files.tasks === undefined ? undefined : `${JSON.stringify(tasksIn(files.tasks), localized)}\n`,
  };
}
