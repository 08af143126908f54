import { CAUGHT_UP } from '../../broker/reading/follow.js';
import { keepReading } from '../../broker/reading/keep-reading.js';
import type { Batch } from '../../broker/mail/mail-store.js';
import { isSettledOnHub, BatchFetcher, refusalOf } from '../../broker/mail/reading-mail.js';
import type { Session } from '../../broker/connection/team-link.js';
import { isoAt } from '../../core/text/duration.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { GATEWAY } from '../../core/team/names.js';
import type { Scope } from '../../platform/async/abort.js';
import type { Service } from '../../platform/async/service.js';
import type { HostContext } from '../host-context.js';
import type { AgentInbox } from './agent-inbox.js';
import { HubCopy, type HubSource } from './hub-copy.js';

/** A reader is replaced whenever an agent comes or goes, and that is no fault. */
const RESTART_MS = 1000;

/**
 * Offers the hub's mail to a fixed set of inboxes. It keeps no cursor: the hub removes settled mail within seconds,
 * so each run reads from the start and the ledger drops repeats. No wipe, restore or takeover can make it skip.
 */
export class HubReader implements Service {
  readonly #context: HostContext;
  readonly #inboxes: ReadonlyMap<string, AgentInbox>;
  /** Shared by this relay's readers, so that each takeover is looked into once. */
  readonly #handovers: Set<string>;
  readonly #stopping = new AbortController();
  #running = Promise.resolve();
  #downSinceMs: number | undefined = Date.now();

  constructor(context: HostContext, inboxes: ReadonlyMap<string, AgentInbox>, handovers: Set<string>) {
    this.#context = context;
    this.#inboxes = inboxes;
    this.#handovers = handovers;
  }

  start(): void {
    const { link, log } = this.#context;
    const until = this.#stopping.signal;
    this.#running = keepReading({
      link,
      log,
      until,
      waitsForRoom: true,
      read: (...run) => this.#read(...run),
    });
  }

  problems(): Problem[] {
    const { link, host } = this.#context;
    if (!link.session || Date.now() - (this.#downSinceMs ?? Infinity) < RESTART_MS) return [];
    const text = "The relay is connected, but cannot read the hub's mail";
    const fix = "Read that relay's log and the hub's. The relay keeps trying";
    return [{ code: 'reader_down', subject: host, text, fix, since: isoAt(this.#downSinceMs ?? 0) }];
  }

  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#running;
  }

  async #read(session: Session, run: Scope): Promise<void> {
    await this.#awaitHandovers(session);
    const hub = { session, fetcher: new BatchFetcher(session), restart: run.end };
    try {
      for await (const batch of session.mail.follow([...this.#inboxes.keys()], { signal: run.signal })) {
        this.#downSinceMs = undefined;
        if (batch === CAUGHT_UP) continue;
        const inbox = this.#inboxes.get(batch.to);
        if (!inbox) continue;
        await this.#offer(hub, batch, inbox);
        await inbox.room(run.signal);
      }
    } finally {
      this.#downSinceMs ??= Date.now();
      await Promise.all([...this.#inboxes.values()].map((inbox) => inbox.withdrawHubMail()));
    }
  }

  async #offer(hub: HubSource, batch: Batch, inbox: AgentInbox): Promise<void> {
    const { session } = hub;
    // What a former holder delivered is in the hub's receipts, not in our ledger.
    const moved = this.#otherHoldersOf(session, batch.to).length > 0;
    const settledElsewhere = moved ? await session.receipts.settledOn(batch) : undefined;
    for (const envelope of batch.envelopes) {
      if (settledElsewhere?.has(envelope.id)) {
        inbox.skip(envelope.id);
        continue;
      }
      if (!inbox.knows(envelope.id) && (await session.mail.mustComeAgain(batch, envelope))) continue;
      const refusal = await refusalOf(session, batch, envelope);
      if (refusal) {
        inbox.refuse(refusal);
        continue;
      }
      const { previous } = envelope;
      const isFree = previous && !inbox.knows(previous) && (await isSettledOnHub(session, batch, previous));
      inbox.offer(new HubCopy(hub, batch, isFree ? { ...envelope, previous: undefined } : envelope));
    }
  }

  async #awaitHandovers(session: Session): Promise<void> {
    const answers = new Map<string, Promise<boolean>>();
    const handOver = async (agent: string): Promise<void> => {
      const { holder, until } = this.#otherHoldersOf(session, agent).at(-1) ?? { holder: GATEWAY, until: 0 };
      const tenure = `${agent}@${until}`;
      if (holder === GATEWAY || this.#handovers.has(tenure)) return;
      const answer = answers.get(holder) ?? session.handover.request(holder);
      answers.set(holder, answer);
      if (!(await answer)) {
        const warning =
          "The agent's former host does not answer: mail that it delivered unreported will come again";
        this.#context.log.warn({ agent, formerHost: holder }, warning);
      }
      this.#handovers.add(tenure);
    };
    await Promise.all([...this.#inboxes.keys()].map(handOver));
  }

  #otherHoldersOf(session: Session, agent: string): { holder: string; until: number }[] {
    const holders = session.roster().formerHoldersOf(agent);
    return holders.filter(({ holder }) => holder !== this.#context.host);
  }
}
