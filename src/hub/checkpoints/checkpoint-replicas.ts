import { askForMark, giveMark, subscribeToArrivals } from '../../broker/server/checkpoints.js';
import type { Session } from '../../broker/connection/team-link.js';

/** One that has just connected answers a moment later. */
const TRIES = 5;

interface Witness {
  /** Its own mark has been judged in this session, so it may get a newer one. */
  isHeard: boolean;
  triesLeft: number;
  given?: string;
  call?: Promise<void>;
}

/** Hosts and gateways keep the hub's latest mark, since a restored hub's own files are as old as its store. */
export class CheckpointReplicas {
  readonly #session: Session;
  readonly #judge: (mark: string) => Promise<void>;
  readonly #witnesses = new Map<string, Witness>();
  #hasListed = false;

  constructor(session: Session, judge: (mark: string) => Promise<void>) {
    this.#session = session;
    this.#judge = judge;
    subscribeToArrivals(session, this.#expect);
  }

  /** Starts the calls that are due, and does not wait for them: a host may be behind a slow link. */
  async tend(mark: string | undefined): Promise<void> {
    if (!this.#hasListed) {
      const hosts = this.#session.roster().record.hosts.map(({ name }) => name);
      [...hosts, ...(await this.#session.rollCall.otherGateways())].forEach(this.#expect);
      this.#hasListed = true;
    }
    for (const [who, witness] of this.#witnesses) {
      if (witness.call || (witness.isHeard && witness.given === mark)) continue;
      if (witness.triesLeft-- === 0) this.#witnesses.delete(who);
      else
        witness.call = this.#call(who, witness, mark)
          .catch(() => undefined)
          .finally(() => (witness.call = undefined));
    }
  }

  async finishCalls(): Promise<void> {
    await Promise.all([...this.#witnesses.values()].flatMap(({ call }) => call ?? []));
  }

  readonly #expect = (who: string): void => {
    const witness = this.#witnesses.get(who) ?? { isHeard: false, triesLeft: TRIES };
    witness.triesLeft = TRIES;
    this.#witnesses.set(who, witness);
  };

  async #call(who: string, witness: Witness, mark: string | undefined): Promise<void> {
    if (!witness.isHeard) {
      const kept = await askForMark(this.#session, who);
      if (!kept) return;
      if (kept.mark) await this.#judge(kept.mark);
      witness.isHeard = true;
    }
    if (mark && !(await giveMark(this.#session, who, mark))) return;
    witness.given = mark;
    witness.triesLeft = TRIES;
  }
}
