// The hub says who holds a name, and mounts.json says in which folder. A name is claimed before it is listed.
import { realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import type { AdminClient } from '../client/admin-client.js';
import { hasCode, PostriderError } from '../core/errors.js';
import { isName } from '../core/names.js';
import type { OnHeld } from '../core/roster.js';
import type { HostHome, Membership, MountRecord } from '../identity/host-home.js';
import type { Layout } from '../layouts/layout.js';
import { createFolders } from '../platform/durable-files.js';

export interface Mounter {
  home: HostHome;
  membership: Membership;
  admin: AdminClient;
}

export interface MountRequest {
  folder: string;
  layout: Layout;
  /** None: the agents found there that nobody else holds. */
  agents: string[];
  takeover: boolean;
  /** Agents that are to serve a queue, or, with none named, to stop. */
  serves?: { agent: string; queue?: string }[];
}

const union = (...lists: string[][]): string[] => [...new Set(lists.flat())];
const without = (list: string[], unwanted: string[]): string[] =>
  list.filter((name) => !unwanted.includes(name));

export function rootOf(folder: string): string {
  try {
    return realpathSync.native(folder);
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return resolve(folder);
    throw error;
  }
}

/** Creates a mount or adds to one. `skipped` names the agents that it found and could not take. */
export async function mountFolder(
  mounter: Mounter,
  { folder, layout, agents: asked, takeover, serves = [] }: MountRequest,
): Promise<{ mount: MountRecord; skipped: string[] }> {
  const { home, membership } = mounter;
  const serving = serves.flatMap(({ agent, queue }) => (queue === undefined ? [] : { agent, queue }));
  if (serving.length > 0 && !layout.canServe) {
    throw new PostriderError(
      'invalid',
      `An agent in the ${layout.name} layout has no way to complete a task, so it cannot serve a queue`,
    );
  }
  await createFolders(resolve(folder));
  const root = rootOf(folder);
  const fresh = { root, layout: layout.name, team: membership.team, agents: [], passedOver: [], serves: [] };
  let mount: MountRecord = home.mounts().find((other) => other.root === root) ?? fresh;
  if (mount.team !== fresh.team || mount.layout !== fresh.layout) {
    const how = `for team ${mount.team} with the ${mount.layout} layout`;
    throw new PostriderError('already_exists', `${root} is mounted ${how}: unmount it first`);
  }
  const found = layout.findAgents(root);
  const agents = union(
    asked,
    serving.map(({ agent }) => agent),
  );
  const named = agents.length > 0 || serves.length > 0;
  const onHeld = takeover ? 'take over' : named ? 'refuse' : 'skip';
  const taken = await claim(mounter, {
    mount,
    layout,
    agents: named ? agents : found.filter(isName),
    onHeld,
  });
  await home.updateMounts((mounts) => {
    const current = mounts.find((other) => other.root === root) ?? mount;
    const all = union(current.agents, taken);
    const unchanged = current.serves.filter(({ agent }) => !serves.some((other) => other.agent === agent));
    mount = {
      ...current,
      agents: all,
      passedOver: without(union(current.passedOver, found), all),
      serves: [...unchanged, ...serving],
    };
    return [
      ...mounts.filter((other) => other.root !== root).map((other) => leaving(other, mount, taken)),
      mount,
    ];
  });
  return { mount, skipped: named ? [] : without(found, taken) };
}

/** Takes agents whose folders have appeared in a mount. Returns those that somebody else holds. */
export async function adoptAgents(mounter: Mounter, mount: MountRecord, layout: Layout, found: string[]) {
  const taken = await claim(mounter, { mount, layout, agents: found, onHeld: 'skip' });
  const skipped = without(found, taken);
  await mounter.home.updateMounts((mounts) =>
    mounts.map((other) =>
      other.root === mount.root
        ? { ...other, agents: union(other.agents, taken), passedOver: union(other.passedOver, skipped) }
        : other,
    ),
  );
  return skipped;
}

/** Frees the mount's names and forgets it. Its files stay. */
export async function unmountFolder({ home, admin }: Mounter, mount: MountRecord): Promise<void> {
  await admin.releaseAgents(mount.agents).catch((error: unknown) => {
    // The hub knows this host no more, as when the team was deleted.
    if (!hasCode(error, 'unauthenticated')) throw error;
  });
  await home.updateMounts((mounts) => mounts.filter(({ root }) => root !== mount.root));
}

interface Claim {
  mount: MountRecord;
  layout: Layout;
  agents: string[];
  onHeld: OnHeld;
}

async function claim({ home, membership, admin }: Mounter, { mount, layout, agents, onHeld }: Claim) {
  const siblings = home.mounts().filter(({ team, root }) => team === mount.team && root !== mount.root);
  const wanted = agents.filter((agent) => {
    const sibling = siblings.find((other) => other.agents.includes(agent));
    if (!sibling || onHeld === 'take over') return true;
    if (onHeld === 'skip') return false;
    const where = `on this host (${membership.host}), in ${sibling.root}`;
    throw new PostriderError(
      'already_exists',
      `The agent "${agent}" lives ${where}. To move it, add --takeover`,
    );
  });
  const roster = await admin.claimAgents({ agents: wanted, layout: layout.name, onHeld });
  await home.saveRoster(roster);
  const taken = wanted.filter((agent) => roster.hasFolderOn(membership.host, agent));
  for (const agent of taken) await layout.prepare(mount.root, agent);
  return taken;
}

function leaving(other: MountRecord, target: MountRecord, moved: string[]): MountRecord {
  if (other.team !== target.team) return other;
  const gone = other.agents.filter((agent) => moved.includes(agent));
  const serves = other.serves.filter(({ agent }) => !gone.includes(agent));
  return { ...other, agents: without(other.agents, gone), passedOver: union(other.passedOver, gone), serves };
}
