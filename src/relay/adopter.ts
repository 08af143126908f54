import { hasCode, messageOf } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { isName, whyNotAName } from '../core/names.js';
import type { HostHome, Membership, MountRecord } from '../identity/host-home.js';
import { layoutNamed } from '../layouts/registry.js';
import type { HostContext } from './host-context.js';
import { adoptAgents } from './mounting.js';

/** Makes agents of folders that appear in a mount. */
export class Adopter {
  readonly #home: HostHome;
  readonly #membership: Membership;
  readonly #log: Logger;
  readonly #gateway: HostContext['gateway'];
  /** Folders that have been dealt with, one way or the other, while mounts.json may not show it yet. */
  readonly #seen = new WeakMap<MountRecord, Set<string>>();

  constructor(home: HostHome, membership: Membership, { gateway, log }: HostContext) {
    this.#gateway = gateway;
    this.#home = home;
    this.#membership = membership;
    this.#log = log;
  }

  async adoptIn(mount: MountRecord): Promise<void> {
    const layout = layoutNamed(mount.layout);
    const seen = this.#seen.get(mount) ?? new Set([...mount.agents, ...mount.passedOver]);
    this.#seen.set(mount, seen);
    for (const name of layout.findAgents(mount.root).filter((found) => !seen.has(found))) {
      const refusal = isName(name) ? await this.#adopt(mount, name) : whyNotAName(name);
      seen.add(name);
      if (refusal)
        this.#log.warn({ mount: mount.root, cause: refusal }, 'A new folder cannot become an agent');
      else this.#log.info({ mount: mount.root, agent: name }, 'A new folder became an agent');
    }
  }

  async #adopt(mount: MountRecord, name: string): Promise<string | undefined> {
    const admin = await this.#gateway.admin();
    try {
      const mounter = { home: this.#home, membership: this.#membership, admin };
      const skipped = await adoptAgents(mounter, mount, layoutNamed(mount.layout), [name]);
      return skipped.length > 0
        ? `The name "${name}" is taken. To move it here, mount with --takeover`
        : undefined;
    } catch (error) {
      if (hasCode(error, 'invalid')) return messageOf(error);
      throw error;
    }
  }
}
