// Two relays in one folder would throw away each other's staged files, and take each other's mail.
import { sep } from 'node:path';
import { PostriderError } from '../core/errors.js';
import type { Problem } from '../core/monitoring/team-status.js';
import { shellWord } from '../core/text/text.js';
import { type ForeignMount, foreignMounts, conflictingMountFor } from '../config/mount-markers.js';
import type { HostHome, Membership, MountRecord } from '../config/host-home.js';
import { layoutNamed } from '../layouts/registry.js';
import { isLocked } from '../platform/fs/process-lock.js';

const isInside = (inner: string, outer: string): boolean =>
  inner !== outer && inner.startsWith(outer.endsWith(sep) ? outer : outer + sep);

const unmountIn = ({ home, mount }: ForeignMount): string =>
  `POSTRIDER_HOME=${shellWord(home.folder)} postrider unmount ${shellWord(mount.root)}`;

/** For a new mount. A folder may pass to another team's home while the relay of its first is stopped. */
export async function assertNoOverlap(
  { home, membership }: { home: HostHome; membership: Membership },
  { mount, takeover }: { mount: MountRecord; takeover: boolean },
): Promise<void> {
  const { root, layout, options } = mount;
  const foreign = foreignMounts(home);
  for (const other of [...home.mounts().map((own) => ({ home, mount: own })), ...foreign]) {
    const relation = isInside(root, other.mount.root)
      ? 'lies inside'
      : isInside(other.mount.root, root) && 'holds';
    if (!relation) continue;
    throw new PostriderError(
      'already_exists',
      `${root} ${relation} ${other.mount.root}, which is mounted. Choose a folder apart from it, or first run: ${unmountIn(other)}`,
      { reason: 'folder_mounted', subject: other.mount.root },
    );
  }
  for (const other of foreign.filter((one) => one.mount.root === root)) {
    if (other.mount.layout === layout && JSON.stringify(other.mount.options) !== JSON.stringify(options))
      continue;
    const isInTeam = other.mount.team === membership.team && !takeover;
    if (!isInTeam && !(await isServing(other))) continue;
    throw new PostriderError(
      'already_exists',
      `${root} is mounted by another home, ${other.home.folder}. Choose another folder, or first run: ${unmountIn(other)}`,
      { reason: 'folder_mounted', subject: root },
    );
  }
}

/** All the agents that the mount lists have moved away, as far as its home knows. */
export function hasLostAgents({ team, agents }: MountRecord, home: HostHome): boolean {
  const [roster, membership] = [home.savedRoster(team), home.memberships().find((one) => one.team === team)];
  if (!roster || !membership || agents.length === 0) return false;
  return !agents.some((agent) => roster.hasFolderOn(membership.host, agent));
}

async function isServing({ home, mount }: ForeignMount): Promise<boolean> {
  try {
    if (home.runs(mount.team).refusal || hasLostAgents(mount, home)) return false;
    return await isLocked(home.relayLockFolder);
  } catch {
    // Another home's error is no reason to stop this one.
    return false;
  }
}

/** The problem to show if another home's relay is serving the folder. */
export async function whyNotOurs(mount: MountRecord, home: HostHome): Promise<Problem | undefined> {
  const rival = conflictingMountFor(mount, home);
  if (!rival || !(await isServing(rival))) return undefined;
  return {
    code: 'mount_shared',
    subject: mount.root,
    text: `${mount.root} is not served from ${home.folder}, since the relay of another home, ${rival.home.folder}, serves it`,
    fix: `Unmount it in one of the two homes, or stop that relay. For the other home: ${unmountIn(rival)}`,
  };
}

/** Earlier releases let mounts nest, and those go on working. It is a problem if one lies in the other's mail. */
export function problemsOfNesting(mount: MountRecord, all: MountRecord[]): Problem[] {
  const { root } = mount;
  const isInMailOf = (outer: MountRecord): boolean =>
    layoutNamed(outer.layout)
      .needs(outer, outer.agents)
      .folders.some((folder) => folder === root || isInside(root, folder) || isInside(folder, root));
  return all
    .filter((outer) => isInside(root, outer.root) && isInMailOf(outer))
    .map((outer) => ({
      code: 'mount_shared',
      subject: root,
      text: `${root} is mounted among the mail folders of another mount, ${outer.root}, so each may take the other's files`,
      fix: `Run "postrider unmount ${shellWord(root)}", move that folder out, and mount it again`,
    }));
}
