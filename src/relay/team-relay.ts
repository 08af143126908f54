import { type Session, TeamLink } from '../broker/team-link.js';
import { PostriderError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { EVERYONE } from '../core/names.js';
import type { Receipt } from '../core/receipt.js';
import type { Roster } from '../core/roster.js';
import type { HostHome, Membership, MountRecord } from '../identity/host-home.js';
import type { Accepted, Mount } from '../layouts/layout.js';
import { layoutNamed } from '../layouts/registry.js';
import { Loop } from '../platform/loop.js';
import type { Settings } from '../platform/settings.js';
import { aborted, Scope, Turns, within } from '../platform/waiting.js';
import { Adopter } from './adopter.js';
import { Coordination } from './coordination.js';
import { GatewayClients } from './gateway-clients.js';
import type { HostContext, MountRef } from './host-context.js';
import { Inbound } from './inbound/inbound.js';
import type { Journal } from './journal.js';
import { Outbound } from './outbound/outbound.js';
import { ReceiptSender } from './receipt-sender.js';
import { ServedMount } from './served-mount.js';

const PATIENCE_MS = 2000;

export interface TeamRelayOptions {
  home: HostHome;
  membership: Membership;
  journal: Journal;
  nextArrival: () => number;
  settings: Settings['relay'];
  log: Logger;
}

const refOf = ({ root, layout }: MountRecord): MountRef => ({ root, layout });
const keyOf = ({ root, layout }: MountRef): string => `${layout}:${root}`;

/** This host's part in one team. It serves the agents that both its mounts and the roster give it. */
export class TeamRelay {
  readonly #options: TeamRelayOptions;
  readonly #context: HostContext;
  readonly #receipts: ReceiptSender;
  readonly #inbound: Inbound;
  readonly #outbound: Outbound;
  readonly #adopter: Adopter;
  readonly #coordination: Coordination;
  readonly #rosterFollower: Loop;
  readonly #files = new Map<string, Mount>();
  readonly #served = new Map<string, ServedMount>();
  readonly #changes = new Turns();
  readonly #stopping = new AbortController();
  /** The first attempt to reach the hub, however it ends. */
  readonly #firstContact: Promise<unknown>;
  #mounts: MountRecord[] = [];
  #agents = new Map<string, MountRef>();
  #started = false;

  constructor(options: TeamRelayOptions) {
    const { home, membership, journal, nextArrival, settings, log } = options;
    const {
      team,
      host,
      natsAddress: address,
      natsJwt: jwt,
      natsSeed: seed,
      signingKeys,
      hubKey,
    } = membership;
    const link = new TeamLink(
      { team, login: { address, jwt, seed }, signer: host, signingKeys, hubKey },
      log,
    );
    const limits: HostContext['limits'] = () => this.#roster().record.limits;
    const context = {
      team,
      host,
      link,
      gateway: new GatewayClients(membership, this.#stopping.signal),
      journal,
      log,
      limits,
      mountAt: (ref: MountRef) => this.#mountAt(ref),
    };
    this.#options = options;
    this.#context = context;
    this.#offerSavedRoster();
    this.#roster();
    const receipts = (this.#receipts = new ReceiptSender(context, (receipt) => {
      this.#outbound.settle(receipt);
    }));
    const report = (receipt: Receipt): void => {
      receipts.report(receipt);
      coordination.onReceipt(receipt.to, receipt.id);
    };
    const outbound = (this.#outbound = new Outbound(context, {
      report,
      localInboxOf: (agent) => inbound.inboxOf(agent),
      screen: (message, roster) => coordination.screen(message, roster),
      judge: (message) => coordination.judge(message),
    }));
    const inbound: Inbound = (this.#inbound = new Inbound(context, {
      nextArrival,
      report,
      onProgress: (copy, state) => coordination.onProgress(copy, state),
      onClosed: (agent) => outbound.reoffer(agent),
    }));
    const collectFrom = async (agent: string): Promise<void> => {
      await Promise.all([...this.#served.values()].map((mount) => mount.collectFrom(agent)));
    };
    const coordination: Coordination = (this.#coordination = new Coordination({
      ...context,
      settings,
      inbound,
      outbound,
      collectFrom,
    }));
    this.#adopter = new Adopter(home, membership, context);
    this.#rosterFollower = new Loop({ job: 'apply the roster', log, run: () => this.#applyRoster() });
    this.#firstContact = new Promise((resolve) =>
      link.once('connect', resolve).once('away', () => {
        resolve(undefined);
      }),
    );
    link.on('roster', this.#rosterFollower.wake).on('connect', (session) => {
      session.handover.serve(host, () => this.#letGo(session));
    });
  }

  async serve(mounts: MountRecord[]): Promise<void> {
    // `mount` saves the roster before the mount, so this one knows of every agent in it.
    this.#offerSavedRoster();
    this.#mounts = mounts;
    await this.#reconcile();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    const { link } = this.#context;
    await this.#rosterFollower.stop();
    await within(new Scope([], PATIENCE_MS), async (patience) => {
      const finished = this.#changes.take(async () => {
        await Promise.all([...this.#served.values()].map((mount) => mount.stop()));
        await this.#coordination.stop();
        await this.#outbound.stopSending(patience);
        await this.#inbound.stop();
        await this.#receipts.stop();
        await this.#receipts.flush().catch(() => undefined);
      });
      // Closing the link ends whatever still waits for a stalled hub. The journal has all of it.
      await Promise.race([finished, aborted(patience)]).finally(() => link.close());
      await finished;
    });
    await this.#outbound.stop();
    await this.#context.gateway.close();
  }

  #reconcile(): Promise<void> {
    return this.#changes.take(async () => {
      if (this.#stopping.signal.aborted) return;
      if (!this.#started) await this.#receipts.load();
      this.#agents = this.#agentsToServe();
      await this.#inbound.serve(this.#agents);
      if (!this.#started) await this.#outbound.load();
      await this.#coordination.serve([...this.#agents.keys()], this.#mounts);
      if (!this.#started) this.#context.link.start();
      this.#started = true;
      await this.#serveMounts();
    });
  }

  #agentsToServe(): Map<string, MountRef> {
    const { host, log } = this.#context;
    const agents = new Map<string, MountRef>();
    for (const mount of this.#mounts) {
      for (const agent of mount.agents) {
        if (this.#roster().hasFolderOn(host, agent)) agents.set(agent, refOf(mount));
        else if (!this.#started || this.#agents.has(agent)) {
          log.warn(
            { agent, mount: mount.root },
            'The agent no longer lives here, so its folder is not served',
          );
        }
      }
    }
    return agents;
  }

  async #serveMounts(): Promise<void> {
    for (const [key, served] of this.#served) {
      if (this.#mounts.some((mount) => keyOf(mount) === key)) continue;
      this.#served.delete(key);
      await served.stop();
    }
    const { agents, queues } = this.#roster().record;
    const members = [...agents.map(({ name }) => name), ...queues];
    for (const mount of this.#mounts) {
      const served = this.#served.get(keyOf(mount)) ?? this.#serveMount(refOf(mount));
      this.#served.set(keyOf(mount), served);
      const isLocal = (name: string): boolean => this.#agents.get(name)?.root === mount.root;
      await served.serve({
        local: members.filter(isLocal),
        remote: members.filter((name) => !isLocal(name)),
      });
    }
  }

  #serveMount(ref: MountRef): ServedMount {
    return new ServedMount(this.#context, {
      ref,
      settings: this.#options.settings,
      hasAccepted: this.#outbound.has,
      accept: async (batch) => this.#outbound.accept(batch, ref, await this.#rosterFor(batch)),
      onInboxChange: (agent) => this.#inbound.inboxOf(agent)?.progress.hint(),
      adoptNewAgents: async () => {
        const mount = this.#mounts.find(({ root }) => root === ref.root);
        const { session } = this.#context.link;
        if (mount && session) await this.#adopter.adoptIn(mount);
      },
    });
  }

  /** A broadcast asks the hub who is there now. With the hub away, it goes to those who were last known. */
  async #rosterFor(batch: Accepted[]): Promise<Roster> {
    if (batch.some(({ draft }) => draft.to.includes(EVERYONE))) {
      const refreshed = this.#firstContact
        .then(() => this.#context.link.session?.refreshRoster())
        .catch(() => null);
      await within(new Scope([], PATIENCE_MS), (patience) => Promise.race([refreshed, aborted(patience)]));
    }
    return this.#roster();
  }

  async #applyRoster(): Promise<void> {
    await this.#reconcile();
    await this.#options.home.saveRoster(this.#roster());
  }

  async #letGo(session: Session): Promise<void> {
    await session.refreshRoster();
    await this.#reconcile();
    await this.#receipts.flush();
  }

  #offerSavedRoster(): void {
    const saved = this.#options.home.savedRoster(this.#context.team);
    if (saved) this.#context.link.offerRoster(saved);
  }

  #roster(): Roster {
    const { link, team } = this.#context;
    if (link.roster) return link.roster;
    throw new PostriderError(
      'wrong_state',
      `This home has no roster of team ${team}: run "postrider mount" again`,
    );
  }

  #mountAt(ref: MountRef): Mount {
    const mount = this.#files.get(keyOf(ref)) ?? layoutNamed(ref.layout).open(ref.root, this.#context);
    this.#files.set(keyOf(ref), mount);
    return mount;
  }
}
