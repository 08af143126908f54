// A real exFAT disk in a file. Like a Mac's, it keeps the letter case of a name and ignores it.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

export const NO_DISK = 'a disk that ignores case needs root, FUSE, exfat-fuse and exfatprogs';

/** Undefined if this machine cannot make one. */
export function caseFoldingDisk() {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'postrider-test-')));
  const [image, disk] = [join(scratch, 'image'), join(scratch, 'disk')];
  mkdirSync(disk);
  writeFileSync(image, '');
  truncateSync(image, 16 * 2 ** 20);
  const isMounted =
    spawnSync('mkfs.exfat', [image]).status === 0 &&
    spawnSync('mount', ['-t', 'exfat-fuse', '-o', 'loop', image, disk], { stdio: 'ignore' }).status === 0;
  onTestFinished(() => {
    if (isMounted) execFileSync('umount', ['--lazy', disk]);
    rmSync(scratch, { recursive: true });
  });
  return isMounted ? disk : undefined;
}
