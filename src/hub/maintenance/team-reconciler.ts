import { rmSync } from 'node:fs';
import { Mutex } from 'async-mutex';
import { closedAccount, pushAccount } from '../../broker/server/accounts.js';
import { Connection } from '../../broker/connection/connection.js';
import { removePushingReaders, storeRoster } from '../../broker/team/roster-store.js';
import { deleteStreams, isProvisioned, provisionStreams, type StorageLimits } from '../../broker/streams.js';
import { TeamLink } from '../../broker/connection/team-link.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { GATEWAY } from '../../core/team/names.js';
import { signerFor } from '../../identity/signatures.js';
import { Loop } from '../../platform/async/loop.js';
import { aborted, Scope, within } from '../../platform/async/abort.js';
import { MailCleaner, SWEEP_EVERY_MS } from './mail-cleaner.js';
import type { HubIdentity } from '../node/hub-home.js';
import { type CheckpointFiles, checkpointFilesOf } from '../checkpoints/checkpoint-files.js';
import { CheckpointWriter } from '../checkpoints/checkpoint-writer.js';
import type { Registry } from '../admin/registry.js';
import { ReturnedMail, returnsOf } from './returned-mail.js';

export interface TeamReconcilerOptions {
  folder: string;
  identity: HubIdentity;
  registry: Registry;
  storage: StorageLimits;
  log: Logger;
}

/** Keeps one team's account, streams and roster in the store, putting back whatever goes missing, and tidies its mail. */
export class TeamReconciler {
  readonly link: TeamLink;
  readonly #team: string;
  readonly #options: TeamReconcilerOptions;
  readonly #loop: Loop;
  readonly #markFiles: CheckpointFiles;
  readonly #marks: CheckpointWriter;
  readonly #publications = new Mutex();
  readonly #pushes = new Mutex();
  #pushedJwt = '';
  #mailCleaner: MailCleaner | undefined;

  constructor(team: string, options: TeamReconcilerOptions) {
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
    this.#markFiles = checkpointFilesOf(options.folder, access);
    this.#marks = new CheckpointWriter({ team, files: this.#markFiles, hubKeys: identity.keys.hub, log });
    this.link = new TeamLink(access, log).on('connect', (session) => {
      this.#mailCleaner = new MailCleaner(
        session,
        new ReturnedMail(session, returnsOf(options.folder, team), log),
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
    return this.#pushes.runExclusive(async () => {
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
    this.#options.log.problems.close();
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
    return this.#publications.runExclusive(() =>
      storeRoster(connection, registry.rosterOf(this.#team), sign),
    );
  }

  async #tidy(): Promise<number | undefined> {
    const { session } = this.link;
    const mailCleaner = this.#mailCleaner;
    if (!session || !mailCleaner) return undefined;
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
      return (await mailCleaner.sweep()) ? 0 : undefined;
    } catch (error) {
      if (session.signal.aborted) return undefined;
      throw error;
    }
  }
}
