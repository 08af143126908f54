import { statSync, watch as watchNatively } from 'node:fs';
import { type FSWatcher, watch } from 'chokidar';
import { attempt, messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { aborted, Scope, within } from '../async/abort.js';

interface WatchOptions {
  /** Polling serves network mounts, which give no events. */
  backend: 'native' | 'polling';
  log: Logger;
}

function identityOfTarget(folder: string): string | undefined {
  const stats = attempt(() => statSync(folder));
  return stats && `${stats.dev}:${stats.ino}:${stats.birthtimeMs}`;
}

/** Whether the system reports a change to a folder within two seconds. */
export async function givesEvents(folder: string, change: () => void): Promise<boolean> {
  const scope = new Scope([], 2000);
  let hasEvent = false;
  await within(scope, (signal) => {
    watchNatively(folder, { signal }, () => {
      hasEvent = true;
      scope.end();
    });
    change();
    return aborted(signal);
  });
  return hasEvent;
}

/** Hints that a folder's entries have changed. Hints get lost, so the owner must also rescan. */
export class FolderWatch {
  readonly #folder: string;
  readonly #onHint: () => void;
  readonly #options: WatchOptions;
  #watcher: FSWatcher | undefined;
  #identity: string | undefined;

  constructor(folder: string, onHint: () => void, options: WatchOptions) {
    this.#folder = folder;
    this.#onHint = onHint;
    this.#options = options;
    this.refresh();
  }

  /** A watch dies with its folder, so this moves it to whatever folder now has the name. */
  refresh(): void {
    const identity = identityOfTarget(this.#folder);
    if (identity === this.#identity) return;
    this.#identity = identity;
    void this.close();
    if (identity === undefined) return;
    const { backend, log } = this.#options;
    // Ignoring the entries leaves only raw events, which cost a fifth as much and come sooner.
    const ignored = (path: string): boolean => path !== this.#folder;
    this.#watcher = watch(this.#folder, { backend, ignored, depth: 0, atomic: false, ignoreInitial: true })
      .on('raw', this.#onHint)
      .on('ready', this.#onHint)
      .on('error', (error) => {
        log.warn(
          { folder: this.#folder, cause: messageOf(error) },
          'Cannot watch a folder; rescans cover it',
        );
      });
  }

  async close(): Promise<void> {
    const watcher = this.#watcher;
    this.#watcher = undefined;
    await watcher?.close();
  }
}
