// What this machine lets a run do to its own folders and processes.
import { execFileSync, spawnSync } from 'node:child_process';
import { closeSync, mkdirSync, openSync, rmSync, statfsSync, writeSync } from 'node:fs';
import { join } from 'node:path';

const ROOMY = 'size=4g';
const PAGE = Buffer.alloc(4096);

const works = ([program, ...args]) => spawnSync(program, args, { stdio: 'ignore' }).status === 0;

export const isInNamespace = process.env.CHAOS_NAMESPACE === '1';

/** A command that runs another in namespaces whose mounts and processes all end with it. Undefined if none is permitted. */
export function namespaceCommand(scratchFolder) {
  const own = ['--mount', '--pid', '--kill-child', '--mount-proc'];
  // As the first process, the shell reaps the orphans of those that are killed.
  const shell = ['sh', '-c', 'CHAOS_NAMESPACE=1 "$@"; exit', 'sh'];
  return [own, ['--map-root-user', ...own]]
    .map((flags) => ['unshare', ...flags, ...shell])
    .find((command) => works([...command, 'mount', '-t', 'tmpfs', 'tmpfs', scratchFolder]));
}

/** A command that runs another bound by file modes, which root is not. Undefined if there is no way. */
export function boundByModes() {
  if (process.getuid() !== 0) return [];
  const command = ['setpriv', '--bounding-set=-dac_override', '--inh-caps=-dac_override'];
  return works([...command, 'true']) ? command : undefined;
}

/** A tmpfs, which can be made small and then filled. */
export class Disk {
  constructor(folder) {
    this.folder = folder;
    mkdirSync(folder, { recursive: true });
    execFileSync('mount', ['-t', 'tmpfs', '-o', `${ROOMY},mode=700`, 'tmpfs', folder]);
  }

  /** Takes all room, and again every little while, so some writes get in between. Returns a function that frees it. */
  fill() {
    const { blocks, bfree, bsize } = statfsSync(this.folder);
    this.#resize(`size=${(blocks - bfree) * bsize + 2 ** 24}`);
    const path = join(this.folder, '.filler');
    const filler = openSync(path, 'w');
    function topUp() {
      try {
        for (;;) writeSync(filler, PAGE);
      } catch (error) {
        if (error.code !== 'ENOSPC') throw error;
      }
    }
    topUp();
    const timer = setInterval(topUp, 50);
    return () => {
      clearInterval(timer);
      closeSync(filler);
      rmSync(path);
      this.#resize(ROOMY);
    };
  }

  unmount() {
    execFileSync('umount', ['--lazy', this.folder]);
  }

  #resize(size) {
    execFileSync('mount', ['-o', `remount,${size}`, this.folder]);
  }
}
