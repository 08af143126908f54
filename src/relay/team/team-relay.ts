import { join } from 'node:path';
import { Mutex } from 'async-mutex';
import type { Connection } from '../../broker/connection/connection.js';
import { type Session, TeamLink } from '../../broker/connection/team-link.js';
import { PostriderError } from '../../core/errors.js';
import { type HostReport, MARK_SEEN_EVERY_MS } from '../../core/monitoring/host-report.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import type { Receipt } from '../../core/mail/receipt.js';
import type { Roster } from '../../core/team/roster.js';
import { rivalFor } from '../../config/mount-markers.js';
import type { HostHome, Membership, MountRecord } from '../../config/host-home.js';
import { noteGateways } from '../../config/known-gateways.js';
import { Loop } from '../../platform/async/loop.js';
import type { Settings } from '../../config/settings.js';
import { aborted, Scope, within } from '../../platform/async/abort.js';
import { AgentDiscovery } from '../mounts/agent-discovery.js';
import type { CopyGuard } from './copy-guard.js';
import { Coordination } from './coordination.js';
import { GatewayClients } from '../gateway-clients.js';
import { type HostContext, type MountRef, refOf, teamAccessOf } from '../host-context.js';
import { Inbound } from '../inbound/inbound.js';
import type { Journal } from '../journal/journal.js';
import { Mounts } from '../mounts/mounts.js';
import { Outbound } from '../outbound/outbound.js';
import { ReceiptSender } from '../receipts/receipt-sender.js';
import { keepingFailures, HostReporter } from '../presence/host-reporter.js';
import { watchForRevocation } from './revocation-watch.js';

const PATIENCE_MS = 2000;

export interface TeamRelayOptions {
  home: HostHome;
  membership: Membership;
  journal: Journal;
  guard: CopyGuard;
  nextArrival: () => number;
  settings: Settings['relay'];
  log: Logger;
  /** Told of each receipt that this host gives. */
  onReceipt?: (receipt: Receipt) => void;
}

/** This host's part in one team. It serves the agents that both its mounts and the roster give it. */
export class TeamRelay {
  readonly reporter: HostReporter;
  readonly #options: TeamRelayOptions;
  readonly #context: HostContext;
  readonly #receipts: ReceiptSender;
  readonly #inbound: Inbound;
  readonly #outbound: Outbound;
  readonly #open: Mounts;
  readonly #adopter: AgentDiscovery;
  readonly #coordination: Coordination;
  readonly #rosterFollower: Loop;
  readonly #marker: Loop;
  readonly #onFailedConnection: (error: unknown) => void;

  readonly #changes = new Mutex();
  readonly #stopping = new AbortController();
  /** The first attempt to reach the hub, however it ends. */
  readonly #firstContact: Promise<unknown>;
  #mounts: MountRecord[] = [];
  #agents = new Map<string, MountRef>();
  #problemsOfHome: Problem[] = [];
  #started = false;

  constructor(options: TeamRelayOptions) {
    const { home, membership, journal, guard, nextArrival, settings, onReceipt } = options;
    const { team, host } = membership;
    const failures: HostReport['failures'] = [];
    const log = keepingFailures(options.log, failures, host);
    const link = new TeamLink(teamAccessOf(membership), log);
    const limits: HostContext['limits'] = () => this.#roster().record.limits;
    const context = {
      team,
      host,
      link,
      gateway: new GatewayClients(membership, this.#stopping.signal),
      journal,
      filesFolder: join(home.folder, 'attachments', team),
      log,
      limits,
      mountAt: (ref: MountRef) => this.#open.at(ref),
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
      onReceipt?.(receipt);
      coordination.onReceipt(receipt.to, receipt.id);
    };
    const outbound = (this.#outbound = new Outbound(context, {
      report,
      showsLocalMail: settings.showLocalMail,
      localInboxOf: (agent) => inbound.inboxOf(agent),
      screen: (message, roster) => coordination.screen(message, roster),
      judge: (message) => coordination.judge(message),
      onReceipt: (receipt) => this.#open.hear(receipt),
    }));
    const inbound: Inbound = (this.#inbound = new Inbound(context, {
      nextArrival,
      report,
      onProgress: (copy, state) => coordination.onProgress(copy, state),
      onClosed: (agent) => outbound.reoffer(agent),
      sendNotice: (notice, to) => outbound.sendNotice(notice, to),
    }));
    this.#rosterFollower = new Loop({ job: 'apply the roster', log, run: () => this.#applyRoster() });
    const onMembersChange = this.#rosterFollower.wake;
    const collectFrom = (agent: string): Promise<void> => this.#open.collectFrom(agent);
    const coordination: Coordination = (this.#coordination = new Coordination(
      { ...context, settings, inbound, outbound, collectFrom },
      onMembersChange,
    ));
    this.#adopter = new AgentDiscovery(home, membership, context);
    this.#open = new Mounts(context, {
      ...{ settings, inbound, outbound, onMembersChange, activities: coordination.activities },
      adopter: this.#adopter,
      hasRival: (mount) => rivalFor(mount, home) !== undefined,
      roster: () => this.#roster(),
      newestRoster: () => this.#newestRoster(),
      agents: () => this.#agents,
    });
    this.reporter = new HostReporter(context, {
      home,
      mounts: this.#open,
      inbound,
      outbound,
      failures,
      agents: () => this.#agents,
    });
    this.#firstContact = new Promise((resolve) =>
      link.once('connect', resolve).once('away', () => {
        resolve(undefined);
      }),
    );
    this.#onFailedConnection = watchForRevocation(context);
    this.#marker = new Loop({
      job: 'tell the hub that this host is there',
      log,
      run: () => guard.renew(),
      everyMs: MARK_SEEN_EVERY_MS,
    });
    guard.onDue = this.#marker.wake;
    this.#marker.wake();
    link.on('roster', this.#rosterFollower.wake).on('connect', (session) => {
      session.rollCall.answerAs(host, () => coordination.present(), this.reporter.report);
      session.handover.serve(host, () => this.#letGo(session));
      session.history.serve(host, (request) =>
        outbound.attachments.widen(session, request, this.#agents.get(request.from)),
      );
    });
  }

  async serve(mounts: MountRecord[]): Promise<void> {
    // `mount` saves the roster before the mount, so this one knows of every agent in it.
    this.#offerSavedRoster();
    this.#mounts = mounts;
    await this.#reconcile();
  }

  report(): HostReport {
    return this.reporter.report();
  }

  /** Shows in this team's report what is wrong with its mounts' places, in place of what was before. */
  showProblems(problems: Problem[]): void {
    const troubles = this.#context.log.problems;
    for (const problem of this.#problemsOfHome) troubles.delete(problem);
    for (const problem of (this.#problemsOfHome = problems)) troubles.set(problem, problem);
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    const { link } = this.#context;
    await this.#rosterFollower.stop();
    await within(new Scope([], PATIENCE_MS), async (patience) => {
      const finished = this.#changes.runExclusive(async () => {
        await this.#open.stop();
        await this.#coordination.stop();
        await this.#outbound.stopSending(patience);
        await this.#inbound.stop();
        await this.#receipts.stop();
        await this.#receipts.flush().catch(() => undefined);
        await this.#marker.stop();
        await this.#options.guard.renew().catch(() => undefined);
      });
      // Closing the link ends whatever still waits for a stalled hub. The journal has all of it.
      await Promise.race([finished, aborted(patience)]).finally(() => link.close());
      await finished;
    });
    await Promise.all([this.#outbound.stop(), this.reporter.stop()]);
    await this.#context.gateway.close();
  }

  /** No session starts on a connection until the hub's record shows that this is the host's one home. */
  async #admitted(connect: () => Promise<Connection>): Promise<Connection> {
    const connection = await connect().catch((error: unknown) => {
      this.#onFailedConnection(error);
      throw error;
    });
    await this.#options.guard.admit(connection);
    return connection;
  }

  #reconcile(): Promise<void> {
    return this.#changes.runExclusive(async () => {
      if (this.#stopping.signal.aborted) return;
      if (!this.#started) await this.#receipts.load();
      this.#agents = this.#agentsToServe();
      await this.#inbound.serve(this.#agents);
      if (!this.#started) await this.#outbound.load();
      await this.#coordination.serve([...this.#agents.keys()], this.#mounts);
      if (!this.#started) this.#context.link.start((connect) => this.#admitted(connect));
      this.#started = true;
      await this.#open.serve(this.#mounts);
      this.#adopter.keepOnly(this.#mounts);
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

  async #newestRoster(): Promise<Roster> {
    const refreshed = this.#firstContact
      .then(() => this.#context.link.session?.refreshRoster())
      .catch(() => null);
    await within(new Scope([], PATIENCE_MS), (patience) => Promise.race([refreshed, aborted(patience)]));
    return this.#roster();
  }

  async #applyRoster(): Promise<void> {
    await this.#reconcile();
    const { home, membership } = this.#options;
    if (membership.pin)
      noteGateways(
        membership.pin,
        this.#roster().record.hubs.flatMap(({ grpc }) => grpc),
      );
    await home.saveRoster(this.#roster());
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
    throw new PostriderError('wrong_state', `This home has no roster of team ${team}`);
  }
}
