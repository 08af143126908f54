import { isDeepStrictEqual } from 'node:util';
import type { Present } from '../../broker/team/presence-poll.js';
import { offerOf, profilesIn } from '../../config/profiles.js';
import { SpawnFolder } from '../../config/spawn-folder.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { Spawner } from '../../spawner/spawner.js';
import type { HostContext } from '../host-context.js';

/** Whether a home has profiles for that team, or agents that it has started for it. */
export const spawnsFor = (home: string, team: string): boolean =>
  profilesIn(home, team).length > 0 || SpawnFolder.allIn(home, team).length > 0;

/** Keeps the roster in line with this home's profiles, and runs a `Spawner` once there is use for one. */
export class Spawning implements Service {
  readonly #context: HostContext;
  readonly #loop: Loop;
  #spawner: Spawner | undefined;

  constructor(context: HostContext) {
    this.#context = context;
    this.#loop = new Loop({ job: "offer this home's profiles", log: context.log, run: () => this.#run() });
  }

  /** Nothing happens before the hub has admitted this home, since a copy of it must start no agent. */
  start(): void {
    this.#context.link.on('connect', this.hint).on('roster', this.hint);
  }

  readonly hint = (): void => this.#loop.wake();

  async stop(): Promise<void> {
    await this.#loop.stop();
    await this.#spawner?.stop();
  }

  present(): Present[] {
    return this.#spawner?.commands().map((agent) => ({ agent, session: { client: 'command' } })) ?? [];
  }

  async #run(): Promise<void> {
    const { home, team, host, membership, link, gateway, log } = this.#context;
    const roster = link.session?.roster();
    if (!roster) return;
    if (!this.#spawner && spawnsFor(home.folder, team)) {
      const { Spawner } = await import('../../spawner/spawner.js');
      const mounter = { home, membership, admin: await gateway.admin() };
      this.#spawner = new Spawner({ sdk: await gateway.sdk(), mounter, log });
      this.#spawner.start();
    }
    const offers = profilesIn(home.folder, team).map(offerOf);
    const listed = roster.record.profiles.filter((profile) => profile.host === host).map(offerOf);
    if (!isDeepStrictEqual(offers, listed)) await (await gateway.admin()).setProfiles(offers);
  }
}
