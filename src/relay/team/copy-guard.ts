import { randomUUID } from 'node:crypto';
import { Mutex } from 'async-mutex';
import { Connection } from '../../broker/connection/connection.js';
import { Handover } from '../../broker/team/handover.js';
import { readHostRecord, writeHostRecord } from '../../broker/team/host-record.js';
import { PostriderError } from '../../core/errors.js';
import type { HostHome, Membership } from '../../config/host-home.js';
import { isOwnRun, placeOf, type RelayRun, type RelayRuns, withRun } from '../../config/relay-runs.js';
import { signerFor } from '../../identity/signatures.js';
import { release } from '../../config/environment.js';
import { teamAccessOf } from '../host-context.js';

const WRITE_TRIES = 3;

type Reading = Awaited<ReturnType<typeof readHostRecord>>;

export interface CopyGuardOptions {
  home: HostHome;
  membership: Membership;
  /** Rises whenever the home's state changes, which leaves any copy of it behind. */
  changes: () => number;
  onRefused: () => void;
}

/**
 * Lets only one copy of a home be its host in a team. The hub's record decides, by compare-and-set, and a relay that
 * answers keeps its place. Silence refuses nobody: it may be this home's own earlier connection.
 */
export class CopyGuard {
  /** Has `renew` called soon. */
  onDue = (): void => undefined;
  readonly #options: CopyGuardOptions;
  readonly #place: string;
  readonly #release = release();
  readonly #mutex = new Mutex();
  #runs: RelayRuns;
  #connection: Connection | undefined;
  #hasAsked = false;
  /** As of the latest run that the hub has stored. Undefined while a new one is due anyway. */
  #changes: number | undefined;

  constructor(options: CopyGuardOptions) {
    this.#options = options;
    this.#place = placeOf(options.home.folder);
    this.#runs = options.home.runs(options.membership.team);
  }

  get refusal(): RelayRuns['refusal'] {
    return this.#runs.refusal;
  }

  /** A home in a new place may be a stale copy that shares the folders, so it asks before it touches them, if it can. */
  async askIfMoved(): Promise<void> {
    if (this.refusal || (this.#runs.runs.at(-1)?.place ?? this.#place) === this.#place) return;
    const { login, team, signer } = teamAccessOf(this.#options.membership);
    const connection = await Connection.open(login, team, signer).catch(() => undefined);
    if (!connection) return;
    await this.admit(connection).catch(() => undefined);
    await connection.close();
  }

  /** Throws if the connection must not be used. */
  admit(connection: Connection): Promise<void> {
    const { host } = this.#options.membership;
    const handover = new Handover(connection);
    return this.#mutex.runExclusive(async () => {
      this.#connection = undefined;
      const reading = await this.#read(connection);
      // A copy of a running home knows the hub's run too. Only at first: a reconnection must not wait for its own past.
      const rival = this.#hasAsked || this.#runs.takesOver ? undefined : await handover.findCopy(host);
      if (rival) await this.#refuse(connection, rival.place);
      this.#hasAsked = true;
      this.#changes = undefined;
      this.#connection = connection;
      this.#hearCopies(connection, handover);
      // A full disk, here or on the hub, must not cut this host off. `renew` goes on trying.
      await this.#write(connection, reading).catch((error: unknown) => {
        if (this.refusal) throw error;
        this.onDue();
      });
    });
  }

  /** Tells the hub that this host is there, with a new run if the home has changed. Does nothing while it is away. */
  renew(): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      const connection = this.#connection;
      if (!connection || connection.signal.aborted || this.refusal) return;
      try {
        await this.#write(connection, await this.#read(connection));
      } catch (error) {
        if (!connection.nats.isClosed()) throw error;
      }
    });
  }

  #hearCopies(connection: Connection, handover: Handover): void {
    handover.hearCopies(this.#options.membership.host, {
      onAsked: () => {
        if (this.#connection !== connection) return undefined;
        // The asker's runs must be out of date by the time that this relay is away.
        this.#changes = undefined;
        this.onDue();
        return this.#place;
      },
      onRun: (id) => {
        if (this.#runs.runs.some((run) => run.id === id)) return;
        // No more mail may come in. The next connection finds out whose place it is.
        this.#connection = undefined;
        void connection.close();
      },
    });
  }

  async #read(connection: Connection): Promise<Reading> {
    const { host: name, signingKeys } = this.#options.membership;
    const reading = await readHostRecord(connection, { name, signingKey: signingKeys.public });
    const run = reading.record?.run;
    if (this.refusal || !isOwnRun(this.#runs, run)) await this.#refuse(connection, run?.place);
    return reading;
  }

  async #write(
    connection: Connection,
    { sequence: after, record }: Reading,
    tries = WRITE_TRIES,
  ): Promise<void> {
    const { host: name, signingKeys } = this.#options.membership;
    const changes = this.#options.changes();
    const isNew = changes !== this.#changes || record?.run?.id !== this.#runs.runs.at(-1)?.id;
    const run = isNew ? await this.#newRun(record?.run) : record?.run;
    const next = { release: this.#release, run, copy: record?.copy };
    if (!(await writeHostRecord(connection, next, { name, sign: signerFor(signingKeys), after }))) {
      const reading = await this.#read(connection);
      if (tries > 1) return this.#write(connection, reading, tries - 1);
      throw new PostriderError('wrong_state', "This host's record on the hub keeps changing");
    }
    this.#changes = changes;
    if (isNew && run) new Handover(connection).announceRun(name, run.id);
  }

  /** On disk before the hub hears of it, so that no crash leaves the hub with a run that this home does not know. */
  async #newRun(onHub: RelayRun | undefined): Promise<RelayRun | undefined> {
    const { home, membership } = this.#options;
    const runs = withRun(this.#runs, onHub, { id: randomUUID(), place: this.#place });
    await home.saveRuns(membership.team, runs);
    this.#runs = runs;
    return runs.runs.at(-1);
  }

  async #refuse(connection: Connection, holder: string | undefined): Promise<never> {
    const { home, membership, onRefused } = this.#options;
    await connection.close();
    if (!this.refusal) {
      this.#runs = { ...this.#runs, refusal: { holder } };
      // If this is lost, the hub's record gives the same verdict at the next start.
      await home.saveRuns(membership.team, this.#runs).catch(() => undefined);
      onRefused();
    }
    throw new PostriderError('wrong_state', `Another copy of this home is host ${membership.host}`);
  }
}
