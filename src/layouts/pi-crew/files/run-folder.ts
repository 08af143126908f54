// Where pi-crew keeps a run's files.
import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { PostriderError } from '../../../core/errors.js';
import { isName } from '../../../core/team/names.js';
import { isRealPath, namesIn } from '../../../platform/fs/confined-files.js';
import { folderIn } from '../../kit/mount-root.js';
import { isLeftover } from '../../kit/leftovers.js';

/** One of a run's files of lines. Its name is the same on every host. */
export interface Log {
  name: string;
  holds: 'mail' | 'steers' | 'controls';
  task?: string;
}

const LOG_NAMES: [Log['holds'], RegExp][] = [
  ['mail', /^mailbox\/(?:steering|(?:tasks\/([^/]+)\/)?(?:inbox|outbox))\.jsonl$/],
  ['steers', /^steering\/([^/]+)\.jsonl$/],
  ['controls', /^agents\/([^/]+)\/live-control\.jsonl$/],
];

export const isId = (name: string): boolean => isName(name) && !isLeftover(name);

function findLog(name: string): Log | undefined {
  for (const [holds, pattern] of LOG_NAMES) {
    const [whole, task] = pattern.exec(name) ?? [];
    if (whole && (task === undefined || isId(task))) return { name, holds, task };
  }
  return undefined;
}

export function logNamed(name: string): Log {
  const log = findLog(name);
  if (log) return log;
  throw new PostriderError('invalid', 'It names a file that pi-crew does not have');
}

/** From the project folder, as the tool chooses it. */
export function crewPathIn(root: string): string[] {
  return !existsSync(join(root, '.crew')) && existsSync(join(root, '.pi')) ? ['.pi', 'teams'] : ['.crew'];
}

export const runsPathIn = (root: string): string[] => [...crewPathIn(root), 'state', 'runs'];

export const runIdsIn = (root: string): string[] =>
  namesIn(join(root, ...runsPathIn(root)))
    .filter(isId)
    .sort();

export class RunFolder {
  readonly project: string;
  readonly stateRoot: string;
  readonly artifactsRoot: string;
  readonly #statePath: string[];
  readonly #artifactsPath: string[];

  constructor(root: string, id: string) {
    this.project = root;
    this.#statePath = [...runsPathIn(root), id];
    this.#artifactsPath = [...crewPathIn(root), 'artifacts', id];
    this.stateRoot = join(root, ...this.#statePath);
    this.artifactsRoot = join(root, ...this.#artifactsPath);
  }

  get exists(): boolean {
    return isRealPath(this.stateRoot);
  }

  path(...names: string[]): string {
    return join(this.stateRoot, ...names);
  }

  pathOf({ name, holds }: Log): string {
    return join(holds === 'steers' ? this.artifactsRoot : this.stateRoot, name);
  }

  async create(): Promise<void> {
    await folderIn(this.project, ...this.#statePath);
    await folderIn(this.project, ...this.#artifactsPath);
  }

  /** Never the run's own folder, which the tool may just have pruned. */
  async makeFolderFor({ name, holds }: Log): Promise<void> {
    if (!this.exists) throw new PostriderError('wrong_state', `The run folder ${this.stateRoot} is missing`);
    const base = holds === 'steers' ? this.#artifactsPath : this.#statePath;
    await folderIn(this.project, ...base, ...name.split('/').slice(0, -1));
  }

  /** The logs that are there, or whose archives are, and the folders in which they or new ones can change. */
  list(): { logs: Log[]; folders: string[] } {
    const [logs, folders] = [new Map<string, Log>(), [this.stateRoot]];
    const visit = (base: string, folder: string): string[] => {
      if (!isRealPath(join(base, folder))) return [];
      folders.push(join(base, folder));
      const names = namesIn(join(base, folder));
      for (const name of names) {
        const log = findLog(`${folder}/${name.replace(/(?<=\.jsonl)\.[\w-]+\.archive\.jsonl$/, '')}`);
        if (log) logs.set(log.name, log);
      }
      return names.filter((name) => isId(name) && !/\.jsonl?$/.test(name));
    };
    visit(this.stateRoot, 'mailbox');
    for (const parent of ['mailbox/tasks', 'agents'])
      for (const task of visit(this.stateRoot, parent)) visit(this.stateRoot, `${parent}/${task}`);
    visit(this.artifactsRoot, '.');
    visit(this.artifactsRoot, 'steering');
    return { logs: [...logs.values()], folders };
  }
}

/** A rotated log's earlier parts, oldest first. */
export function archivesOf(path: string): string[] {
  const folder = dirname(path);
  return namesIn(folder)
    .filter((name) => name.startsWith(`${basename(path)}.`) && name.endsWith('.archive.jsonl'))
    .filter((name) => !isLeftover(name))
    .sort()
    .map((name) => join(folder, name));
}
