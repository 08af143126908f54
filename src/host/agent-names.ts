// Asks the hub for the names of a mount's agents, and releases them.
import type { AdminClient } from '../client/admin-client.js';
import { PostriderError } from '../core/errors.js';
import { caseCollisionIn } from '../core/team/names.js';
import type { OnHeld } from '../core/team/roster.js';
import type { HostHome, Membership, MountRecord } from '../config/host-home.js';
import type { Layout, LayoutOptions } from '../layouts/port/layout.js';
import { ignoresCase } from '../platform/fs/letter-case.js';
import { isSameMount, union, without, withoutAgents } from './mount-records.js';

export interface Mounter {
  home: HostHome;
  membership: Membership;
  admin: AdminClient;
}

interface Claim {
  mount: MountRecord;
  layout: Layout;
  agents: string[];
  onHeld: OnHeld;
  /** Options that the team's later mounts take as their defaults. */
  shared?: LayoutOptions;
  /** Changes nothing, and answers as if it had. */
  checkOnly?: boolean;
}

/** Returns the wanted names that this host holds now, and the roster that says so. */
export async function claim(
  { home, membership, admin }: Mounter,
  { mount, layout, agents, onHeld, shared, checkOnly }: Claim,
) {
  const siblings = home.mounts().filter(({ team, root }) => team === mount.team && root !== mount.root);
  const wanted = agents.filter((agent) => {
    const sibling = siblings.find((other) => other.agents.includes(agent));
    if (!sibling || onHeld === 'take over') return true;
    if (onHeld === 'skip') return false;
    const where = `on this host (${membership.host}), in ${sibling.root}`;
    throw new PostriderError(
      'already_exists',
      `The agent "${agent}" lives ${where}. To move it, add --takeover`,
      { reason: 'name_held', subject: agent },
    );
  });
  const isCaseIgnored = ignoresCase(mount.root);
  if (isCaseIgnored) assertOwnMailboxes(mount, layout, wanted);
  const roster = await admin.claimAgents({
    agents: wanted,
    layout: layout.name,
    onHeld,
    options: shared,
    ignoresCase: isCaseIgnored && !layout.agents?.namesOnlyLocal,
    checkOnly,
  });
  if (!checkOnly) await home.saveRoster(roster);
  return { taken: wanted.filter((agent) => roster.hasFolderOn(membership.host, agent)), roster };
}

/** An agent that is only found there counts too: its mailbox would become the newcomer's. */
function assertOwnMailboxes(mount: MountRecord, layout: Layout, agents: string[]): void {
  const present = [...mount.agents, ...(layout.findAgents(mount) ?? []), ...agents];
  for (const agent of agents) {
    const collision = caseCollisionIn(present.filter((name) => name.toLowerCase() === agent.toLowerCase()));
    if (!collision) continue;
    throw new PostriderError(
      'invalid',
      `${mount.root} cannot have both "${collision[0]}" and "${collision[1]}": its disk ignores letter case, and would give them one mailbox. Rename one of them, or mount it in another folder`,
    );
  }
}

/** Claims and lists agents that have appeared in a mount. Returns those that somebody else holds. */
export async function registerAgents(mounter: Mounter, mount: MountRecord, layout: Layout, found: string[]) {
  const request = { mount, layout, agents: found, onHeld: 'skip' } as const;
  // A tool that starts its own agents has made what they need, and may have deleted it again by now.
  if (!layout.agents?.areSpawned)
    await layout.prepare(mount, (await claim(mounter, { ...request, checkOnly: true })).taken);
  const { taken } = await claim(mounter, request);
  const skipped = without(found, taken);
  await changeMount(mounter, mount, (current) => ({
    ...current,
    agents: union(current.agents, taken),
    transient: union(current.transient, layout.agents?.areSpawned ? without(taken, current.agents) : []),
    passedOver: union(current.passedOver, skipped),
  }));
  return skipped;
}

export async function releaseAgents(mounter: Mounter, mount: MountRecord, agents: string[]): Promise<void> {
  await mounter.admin.releaseAgents(agents);
  await changeMount(mounter, mount, (current) => withoutAgents(current, agents));
}

function changeMount(
  { home }: Mounter,
  mount: MountRecord,
  change: (current: MountRecord) => MountRecord,
): Promise<void> {
  return home.updateMounts((mounts) =>
    mounts.map((other) => (isSameMount(other, mount) ? change(other) : other)),
  );
}
