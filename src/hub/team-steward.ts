import { rmSync } from 'node:fs';
import { closedAccount, pushAccount } from '../broker/accounts.js';
import { Connection } from '../broker/connection.js';
import { removePushingReaders, storeRoster } from '../broker/roster-store.js';
import { deleteStreams, isProvisioned, provisionStreams, type StorageLimits } from '../broker/streams.js';
import { TeamLink } from '../broker/team-link.js';
import type { Logger } from '../core/logger.js';
import { GATEWAY } from '../core/names.js';
import { signerFor } from '../identity/signatures.js';
import { Loop } from '../platform/loop.js';
import { forgetTroubles } from '../platform/troubles.js';
import { aborted, Scope, Turns, within } from '../platform/waiting.js';
import { Housekeeper, SWEEP_EVERY_MS } from './housekeeper.js';
import type { HubIdentity } from './hub-home.js';
import { type MarkFiles, markFilesOf } from './marks/mark-files.js';
import { MarkKeeper } from './marks/mark-keeper.js';
import type { Registry } from './registry.js';
import { Returns, returnsOf } from './returns.js';

export interface StewardOptions {
  folder: string;
  identity: HubIdentity;
  registry: Registry;
  storage: StorageLimits;
  log: Logger;
}

/** Keeps one team's account, streams and roster in the store, putting back whatever goes missing, and tidies its mail. */
export class TeamSteward {
  readonly link: TeamLink;
  readonly #team: string;
  readonly #options: StewardOptions;
  readonly #loop: Loop;
  readonly #markFiles: MarkFiles;
  readonly #marks: MarkKeeper;
  readonly #publications = new Turns();
  readonly #pushes = new Turns();
  #pushedJwt = '';
  #housekeeper: Housekeeper | undefined;

  constructor(team: string, options: StewardOptions) {
    const { identity, registry, storage } = options;
    const log = options.log.child({ team });
    this.#team = team;
    this.#options = { ...options, log };
    this.#loop = new Loop({
      job: 'tidy the mail store',
      log,
      run: () => this.#tidy(),
      everyMs: SWEEP_EVERY_MS,
    });
    const access = identity.accessTo(registry.get(team));
    this.#markFiles = markFilesOf(options.folder, access);
    this.#marks = new MarkKeeper({ team, files: this.#markFiles, hubKeys: identity.keys.hub, log });
    this.link = new TeamLink(access, log).on('connect', (session) => {
      this.#housekeeper = new Housekeeper(
        session,
        new Returns(session, returnsOf(options.folder, team), log),
      );
      this.#marks.follow(session);
      this.#loop.wake();
    });
    this.link.start(async (connect) => {
      await this.publishAccount();
      const connection = await connect();
      await provisionStreams(connection, storage);
      await this.#marks.check(connection);
      // A new revision tells every relay to check that the hub still has its mail.
      await registry.change(team, () => undefined);
      await this.#storeRoster(connection);
      return connection;
    });
  }

  async publishRoster(): Promise<void> {
    await this.#storeRoster((await this.link.sessionSoon()).connection);
  }

  /** The last push wins, even that of an older account, which would undo a revocation. So they take turns. */
  publishAccount(): Promise<void> {
    const { registry, identity } = this.#options;
    return this.#pushes.take(async () => {
      const { account } = registry.get(this.#team);
      await pushAccount(identity.systemLogin, account);
      this.#pushedJwt = account.hosts.jwt;
    });
  }

  async close(): Promise<void> {
    const stopped = this.#loop.stop();
    // Closing the link ends whatever still waits for a stalled store.
    const noted = stopped.then(() => this.#marks.stop());
    await within(new Scope([], 2000), (patience) => Promise.race([noted, aborted(patience)]));
    await Promise.all([stopped, this.link.close(), this.#marks.close()]);
    forgetTroubles(this.#options.log);
  }

  /** Closes, empties the team's store, and cuts off whoever is still connected. */
  async dissolve(): Promise<void> {
    const { identity, registry, folder } = this.#options;
    const team = registry.get(this.#team);
    const { operator } = identity.keys;
    await this.close();
    rmSync(this.#markFiles.folder, { recursive: true, force: true });
    const connection = await Connection.open(identity.accessTo(team).login, team.name, GATEWAY);
    await deleteStreams(connection).finally(() => connection.close());
    await pushAccount(identity.systemLogin, await closedAccount(operator, team.account));
    rmSync(returnsOf(folder, team.name), { recursive: true, force: true });
  }

  /** In turns, so that the newest is stored last. */
  #storeRoster(connection: Connection): Promise<void> {
    const { registry, identity } = this.#options;
    const sign = signerFor(identity.keys.hub);
    return this.#publications.take(() => storeRoster(connection, registry.rosterOf(this.#team), sign));
  }

  async #tidy(): Promise<number | undefined> {
    const { session } = this.link;
    const housekeeper = this.#housekeeper;
    if (!session || !housekeeper) return undefined;
    try {
      if (!(await isProvisioned(session.connection))) {
        // Streams are only ever made by a new session, so no housekeeper acts on another stream's sequence numbers.
        this.#options.log.warn({}, 'A stream is missing; setting the team up again');
        await session.connection.close();
        return undefined;
      }
      await session.refreshRoster().catch(async () => {
        await removePushingReaders(session.connection);
        await this.publishRoster();
      });
      if (this.#pushedJwt !== this.#options.registry.get(this.#team).account.hosts.jwt)
        await this.publishAccount();
      if (session.roster().record.revision < this.#options.registry.get(this.#team).revision) {
        await this.publishRoster();
      }
      return (await housekeeper.sweep()) ? 0 : undefined;
    } catch (error) {
      if (session.signal.aborted) return undefined;
      throw error;
    }
  }
}
