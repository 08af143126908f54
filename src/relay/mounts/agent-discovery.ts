import { hasCode, messageOf } from '../../core/errors.js';
import { isName, whyNotAName } from '../../core/team/names.js';
import { quoted } from '../../core/text/text.js';
import type { MountRecord } from '../../config/host-home.js';
import { layoutNamed } from '../../layouts/registry.js';
import { type Mounter, registerAgents, releaseAgents } from '../../host/agent-names.js';
import type { HostContext } from '../host-context.js';

/** How long an agent must be missing before it is released, so that its last mail has been taken in. */
const GONE_AFTER_MS = 1000;

/** Registers the agents that appear in a mount, and releases those that a tool has started and then ended. */
export class AgentDiscovery {
  readonly #context: HostContext;
  /** Names that have been registered or refused, while mounts.json may not show it yet. */
  readonly #seen = new WeakMap<MountRecord, Set<string>>();
  /** By root: the refused names that are still there, each with the time at which `mount` had last run. */
  readonly #refused = new Map<string, Map<string, number>>();
  readonly #missingSince = new Map<string, number>();

  constructor(context: HostContext) {
    this.#context = context;
  }

  /** May return how soon to scan again. */
  async scan(mount: MountRecord): Promise<number | undefined> {
    const { log } = this.#context;
    const layout = layoutNamed(mount.layout);
    const found = layout.findAgents(mount);
    if (!found) return undefined;
    const seen =
      this.#seen.get(mount) ??
      new Set([...mount.agents, ...(layout.agents?.areSpawned ? [] : mount.passedOver)]);
    this.#seen.set(mount, seen);
    const errors: unknown[] = [];
    for (const name of found.filter((other) => !seen.has(other))) {
      let refusal: string | undefined;
      try {
        refusal = isName(name)
          ? (layout.agents?.whyNot?.(name) ?? (await this.#register(mount, name)))
          : whyNotAName(name);
      } catch (error) {
        // One newcomer whose folders cannot be made holds up no other.
        if (hasCode(error, 'unreachable', 'cancelled')) throw error;
        errors.push(error);
        continue;
      }
      seen.add(name);
      if (refusal) log.warn({ mount: mount.root, cause: refusal }, 'A newcomer cannot become an agent');
      else log.info({ mount: mount.root, agent: name }, 'A newcomer became an agent');
      if (refusal) this.#showRefusal(mount, name, refusal);
    }
    this.#clearRefusals(
      mount.root,
      (name, atMs) => !found.includes(name) || mount.agents.includes(name) || atMs !== mount.mountedAtMs,
    );
    const againInMs = await this.#releaseEnded(mount, found);
    for (const error of errors) throw error;
    return againInMs;
  }

  /** Clears the problems of mounts that are gone. */
  keepOnly(mounts: MountRecord[]): void {
    for (const root of this.#refused.keys())
      if (!mounts.some((mount) => mount.root === root)) this.#clearRefusals(root, () => true);
  }

  #showRefusal({ root, mountedAtMs }: MountRecord, name: string, refusal: string): void {
    this.#refused.set(root, (this.#refused.get(root) ?? new Map<string, number>()).set(name, mountedAtMs));
    this.#context.log.problems.set(`newcomer ${root}/${name}`, {
      code: 'agent_refused',
      subject: root,
      text: `${quoted(name)} has appeared in ${root} and cannot become an agent, so its mail is not carried. ${refusal}`,
      fix: 'Rename or remove it. To leave it out of the team, run "postrider mount" on that folder again',
    });
  }

  #clearRefusals(root: string, isOver: (name: string, mountedAtMs: number) => boolean): void {
    const refused = this.#refused.get(root);
    for (const [name, mountedAtMs] of refused ?? []) {
      if (!isOver(name, mountedAtMs)) continue;
      refused?.delete(name);
      this.#context.log.problems.delete(`newcomer ${root}/${name}`);
    }
  }

  async #releaseEnded(mount: MountRecord, found: string[]): Promise<number | undefined> {
    const now = performance.now();
    const missing = mount.transient.filter((name) => !found.includes(name));
    for (const name of found) this.#missingSince.delete(name);
    for (const name of missing) if (!this.#missingSince.has(name)) this.#missingSince.set(name, now);
    const ended = missing.filter((name) => now - (this.#missingSince.get(name) ?? now) >= GONE_AFTER_MS);
    if (ended.length > 0) {
      await releaseAgents(await this.#mounter(), mount, ended);
      this.#context.log.info({ mount: mount.root, agents: ended }, 'Agents that have ended left the team');
    }
    return missing.length > ended.length ? GONE_AFTER_MS : undefined;
  }

  /** Returns the reason, if the name is refused. */
  async #register(mount: MountRecord, name: string): Promise<string | undefined> {
    const layout = layoutNamed(mount.layout);
    try {
      const skipped = await registerAgents(await this.#mounter(), mount, layout, [name]);
      return skipped.length > 0
        ? `The name "${name}" is taken. To move it here, mount with --takeover. ${layout.agents?.adviceOnHeldName?.(mount, name) ?? ''}`.trim()
        : undefined;
    } catch (error) {
      if (hasCode(error, 'invalid')) return messageOf(error);
      throw error;
    }
  }

  async #mounter(): Promise<Mounter> {
    const { home, membership, gateway } = this.#context;
    return { home, membership, admin: await gateway.admin() };
  }
}
