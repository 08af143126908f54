// Homes know nothing of each other, and a mount holds only what its layout needs. So this user's homes leave markers in
// the machine's temporary folder. A marker only says where to look: the other home's own files are the truth.
import { existsSync, mkdirSync, readlinkSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { attempt } from '../core/errors.js';
import { namesIn, statOf } from '../platform/fs/confined-files.js';
import { HostHome, type MountRecord } from './host-home.js';
import { digestOf } from '../identity/secrets.js';

export interface ForeignMount {
  home: HostHome;
  mount: MountRecord;
}

/** One root can have several mounts, if its layout keeps them apart by their options. */
const nameFor = ({ root, options }: MountRecord): string => digestOf(root, JSON.stringify(options));

/** Markers only guard against a mistake, so a machine that cannot keep them still carries mail. */
function withMarkers<T>(work: (folder: string) => T): T | undefined {
  return attempt(() => {
    const folder = join(realpathSync(tmpdir()), `postrider-mounts-${process.getuid?.() ?? 0}`);
    if (!statOf(folder)) mkdirSync(folder, { recursive: true, mode: 0o700 });
    const stats = statOf(folder);
    return stats?.isDirectory() && stats.uid === process.getuid?.() ? work(folder) : undefined;
  });
}

function foreignMountIn(name: string, own: HostHome): ForeignMount | undefined {
  return withMarkers((folder) => {
    const home = new HostHome(readlinkSync(join(folder, name)));
    if (existsSync(home.folder) && realpathSync(home.folder) === realpathSync(own.folder)) return undefined;
    const mount = home.mounts().find((other) => nameFor(other) === name);
    if (!mount) rmSync(join(folder, name));
    return mount && { home, mount };
  });
}

/** The other home that was the last to mount or serve the same folder. */
export const conflictingMountFor = (mount: MountRecord, own: HostHome): ForeignMount | undefined =>
  foreignMountIn(nameFor(mount), own);

export const foreignMounts = (own: HostHome): ForeignMount[] =>
  (withMarkers(namesIn) ?? []).flatMap((name) => foreignMountIn(name, own) ?? []);

/** Call once the home lists the mount. */
export function noteMount(mount: MountRecord, own: HostHome): void {
  withMarkers((folder) => {
    const path = join(folder, nameFor(mount));
    if (statOf(path) && readlinkSync(path) === own.folder) return;
    rmSync(path, { force: true });
    symlinkSync(own.folder, path);
  });
}
