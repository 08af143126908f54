import type { Session } from '../../broker/team-link.js';
import { Loop } from '../../platform/loop.js';
import type { HostContext } from '../host-context.js';
import type { GiveUp } from './auditor.js';
import type { Slot } from './lane.js';
import type { Lanes } from './lanes.js';

/** Fails mail for a name that the team does not know, once the hub has said so for a while: it may be joining now. */
export class UnknownRecipients {
  readonly #context: HostContext;
  readonly #lanes: Lanes;
  readonly #giveUp: GiveUp;
  readonly #loop: Loop;
  /** Time without the hub does not count, so each session starts the clocks afresh. */
  readonly #firstDenied = new WeakMap<Slot, { session: Session; at: number }>();
  #isWatching = false;

  constructor(context: HostContext, lanes: Lanes, giveUp: GiveUp) {
    this.#context = context;
    this.#lanes = lanes;
    this.#giveUp = giveUp;
    this.#loop = new Loop({ job: 'look up recipients', log: context.log, run: () => this.#check() });
  }

  readonly watch = (): void => {
    if (!this.#isWatching) this.#loop.wake();
    this.#isWatching = true;
  };

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #check(): Promise<number | undefined> {
    const { session } = this.#context.link;
    const roster = await session?.refreshRoster();
    const unknown = this.#lanes
      .all()
      .filter((lane) => !lane.local && lane.nextUnsent() && !roster?.agent(lane.to));
    this.#isWatching = session !== undefined && unknown.length > 0;
    if (!session || !roster || !this.#isWatching) return undefined;
    const now = performance.now();
    for (const lane of unknown) {
      for (const slot of [...lane.slots()].filter(
        ({ copy, inFlight }) => copy.state === 'queued' && !inFlight,
      )) {
        const denied = this.#firstDenied.get(slot);
        if (denied?.session !== session) this.#firstDenied.set(slot, { session, at: now });
        else if (now - denied.at >= roster.record.limits.unknownNameGraceMs) {
          this.#giveUp(lane, slot, roster.whyNoRecipient(lane.to));
        }
      }
    }
    return 250;
  }
}
