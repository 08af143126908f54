// Edits of the records in mounts.json.
import type { MountRecord } from '../config/host-home.js';

export const union = (...lists: string[][]): string[] => [...new Set(lists.flat())];
export const without = (list: string[], unwanted: string[]): string[] =>
  list.filter((name) => !unwanted.includes(name));

/** One root can be mounted for several teams, if its layout keeps them apart. */
export const isSameMount = (a: MountRecord, b: MountRecord): boolean =>
  a.root === b.root && a.team === b.team;

export function withoutAgents(mount: MountRecord, names: string[]): MountRecord {
  const gone = mount.agents.filter((agent) => names.includes(agent));
  return {
    ...mount,
    agents: without(mount.agents, gone),
    passedOver: union(mount.passedOver, gone),
    transient: without(mount.transient, gone),
    serves: mount.serves.filter(({ agent }) => !gone.includes(agent)),
  };
}
