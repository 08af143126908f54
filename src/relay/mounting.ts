// The hub says who holds a name, and mounts.json says in which folder. A name is claimed before it is listed.
import { realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { hasCode, messageOf, PostriderError } from '../core/errors.js';
import { isName } from '../core/names.js';
import type { MountRecord } from '../identity/host-home.js';
import type { Layout, LayoutOptions } from '../layouts/layout.js';
import { layoutNamed } from '../layouts/registry.js';
import { isMountPoint } from '../platform/confined-files.js';
import { createFolders } from '../platform/durable-files.js';
import { claim, type Mounter } from './claiming.js';

export interface MountRequest {
  folder: string;
  layout: Layout;
  /** None: the agents found there that nobody else holds. */
  agents: string[];
  takeover: boolean;
  options?: LayoutOptions;
  /** An empty target turns waking off. */
  wakes?: MountRecord['wakes'];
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

/** One root can be mounted for several teams, if its layout keeps them apart. */
const isSameMount = (a: MountRecord, b: MountRecord): boolean => a.root === b.root && a.team === b.team;

/** Creates a mount or adds to one. `skipped` names the agents that it found and could not take. */
export async function mountFolder(
  mounter: Mounter,
  request: MountRequest,
): Promise<{ mount: MountRecord; skipped: string[] }> {
  const { layout, takeover, serves = [], wakes = [] } = request;
  const serving = serves.flatMap(({ agent, queue }) => (queue === undefined ? [] : { agent, queue }));
  if (serving.length > 0 && !layout.canServe) {
    throw new PostriderError(
      'invalid',
      `An agent in the ${layout.name} layout has no way to complete a task, so it cannot serve a queue`,
    );
  }
  const agents = union(
    request.agents,
    serving.map(({ agent }) => agent),
  );
  const [unfit] = agents.flatMap((agent) => layout.whyNotAnAgent?.(agent) ?? []);
  if (unfit) throw new PostriderError('invalid', unfit);

  let mount = await recordFor(mounter, request);
  const found = layout.findAgents(mount) ?? [];
  const named = agents.length > 0 || serves.length > 0;
  const onHeld = takeover ? 'take over' : named ? 'refuse' : 'skip';
  const fits = (name: string): boolean => isName(name) && !layout.whyNotAnAgent?.(name);
  const shared = Object.keys(request.options ?? {}).length > 0 ? mount.options : undefined;
  const taken = await claim(mounter, {
    mount,
    layout,
    agents: named ? agents : found.filter(fits),
    onHeld,
    shared,
  }).catch((cause: unknown) => {
    const held = hasCode(cause, 'already_exists')
      ? agents.find((agent) => messageOf(cause).includes(`"${agent}"`))
      : undefined;
    const advice = held && layout.adviceOnHeldName?.(mount, held);
    throw advice ? new PostriderError('already_exists', `${messageOf(cause)}. ${advice}`, { cause }) : cause;
  });
  await layout.prepare(mount, taken);

  await mounter.home.updateMounts((mounts) => {
    const current = mounts.find((other) => isSameMount(other, mount)) ?? mount;
    const all = union(current.agents, taken);
    const unchanged = current.serves.filter(({ agent }) => !serves.some((other) => other.agent === agent));
    const spawned = layout.spawnsAgents && !named ? without(taken, current.agents) : [];
    mount = {
      ...current,
      options: mount.options,
      isOwnDisk: isMountPoint(mount.root),
      mountedAtMs: Date.now(),
      agents: all,
      passedOver: without(union(current.passedOver, found), all),
      transient: without(union(current.transient, spawned), agents),
      serves: [...unchanged, ...serving],
      wakes: [
        ...current.wakes.filter(({ agent }) => !wakes.some((other) => other.agent === agent)),
        ...wakes,
      ],
    };
    const others = mounts.filter((other) => !isSameMount(other, mount));
    return [...others.map((other) => (other.team === mount.team ? leaving(other, taken) : other)), mount];
  });
  return { mount, skipped: named ? [] : without(found, taken) };
}

/** The mount as it is, or as it starts, with the options that it is to have. */
async function recordFor(
  { home, membership: { team }, admin }: Mounter,
  { folder, layout, options: asked = {} }: MountRequest,
): Promise<MountRecord> {
  if (!layout.chooseOptions && Object.keys(asked).length > 0) {
    throw new PostriderError(
      'invalid',
      `The ${layout.name} layout has no team of its own to name: leave out --native-team`,
    );
  }
  await createFolders(resolve(folder));
  const root = rootOf(folder);
  const atRoot = home.mounts().filter((other) => other.root === root);
  const existing = atRoot.find((other) => other.team === team && other.layout === layout.name);
  const told =
    layout.chooseOptions &&
    (await admin.claimAgents({ agents: [], layout: layout.name, onHeld: 'skip' })).record.layoutOptions[
      layout.name
    ];
  const options = layout.chooseOptions?.(root, team, { ...existing?.options, ...told, ...asked }) ?? {};
  const rival = atRoot.find(
    (other) =>
      other !== existing && (other.layout !== layout.name || isDeepStrictEqual(other.options, options)),
  );
  if (rival) {
    throw new PostriderError(
      'already_exists',
      `${root} is mounted for team ${rival.team} with the ${rival.layout} layout: unmount it first`,
    );
  }
  return {
    mountedAtMs: 0,
    isOwnDisk: false,
    agents: [],
    passedOver: [],
    transient: [],
    serves: [],
    wakes: [],
    ...existing,
    root,
    layout: layout.name,
    team,
    options,
  };
}

/** Takes agents that have appeared in a mount. Returns those that somebody else holds. */
export async function adoptAgents(mounter: Mounter, mount: MountRecord, layout: Layout, found: string[]) {
  const taken = await claim(mounter, { mount, layout, agents: found, onHeld: 'skip' });
  // A tool that starts its own agents has made what they need, and may have deleted it again by now.
  if (!layout.spawnsAgents) await layout.prepare(mount, taken);
  const skipped = without(found, taken);
  await changeMount(mounter, mount, (current) => ({
    ...current,
    agents: union(current.agents, taken),
    transient: union(current.transient, layout.spawnsAgents ? without(taken, current.agents) : []),
    passedOver: union(current.passedOver, skipped),
  }));
  return skipped;
}

export async function dropAgents(mounter: Mounter, mount: MountRecord, agents: string[]): Promise<void> {
  await mounter.admin.releaseAgents(agents);
  await changeMount(mounter, mount, (current) => leaving(current, agents));
}

/** Frees the mount's names and forgets it. Its files stay. */
export async function unmountFolder({ home, admin }: Mounter, mount: MountRecord): Promise<void> {
  await admin.releaseAgents(mount.agents).catch((error: unknown) => {
    // The hub knows this host no more, as when the team was deleted.
    if (!hasCode(error, 'unauthenticated')) throw error;
  });
  await home.updateMounts((mounts) => mounts.filter((other) => !isSameMount(other, mount)));
  await layoutNamed(mount.layout).cleanUp?.(mount);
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

function leaving(mount: MountRecord, names: string[]): MountRecord {
  const gone = mount.agents.filter((agent) => names.includes(agent));
  return {
    ...mount,
    agents: without(mount.agents, gone),
    passedOver: union(mount.passedOver, gone),
    transient: without(mount.transient, gone),
    serves: mount.serves.filter(({ agent }) => !gone.includes(agent)),
  };
}
