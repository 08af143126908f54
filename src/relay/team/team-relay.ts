import { join } from 'node:path';
import { Mutex } from 'async-mutex';
import type { Connection } from '../../broker/connection/connection.js';
import { type Session, TeamLink } from '../../broker/connection/team-link.js';
import { type HostReport, MARK_SEEN_EVERY_MS } from '../../core/monitoring/host-report.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import type { Receipt } from '../../core/mail/receipt.js';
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
import { TeamMembers } from './team-members.js';
import { Activities } from '../presence/activities.js';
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
  readonly #members: TeamMembers;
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
  #mounts: MountRecord[] = [];
  #problemsOfHome: Problem[] = [];
  #started = false;

  constructor(options: TeamRelayOptions) {
    const { home, membership, journal, guard, nextArrival, settings, onReceipt } = options;
    const { team, host } = membership;
    const failures: HostReport['failures'] = [];
    const log = keepingFailures(options.log, failures, host);
    const link = new TeamLink(teamAccessOf(membership), log);
    const members = (this.#members = new TeamMembers(team, link));
    const limits: HostContext['limits'] = () => this.#members.roster().record.limits;
    const context = {
      team,
      host,
      home,
      membership,
      settings,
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
    this.#members.roster();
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
    }));
    const inbound: Inbound = (this.#inbound = new Inbound(context, {
      nextArrival,
      report,
      onProgress: (copy, state) => coordination.onProgress(copy, state),
      onClosed: (agent) => outbound.reoffer(agent),
      sendNotice: (notice, to) => outbound.sendNotice(notice, to),
    }));
    this.#rosterFollower = new Loop({ job: 'apply the roster', log, run: () => this.#applyRoster() });
    members.on('change', this.#rosterFollower.wake);
    outbound.on('receipt', (receipt) => this.#open.hear(receipt));
    const onMembersChange = members.notifyChanged;
    const collectFrom = (agent: string): Promise<void> => this.#open.collectFrom(agent);
    const activities = new Activities(context, members);
    this.#adopter = new AgentDiscovery(home, membership, context);
    const mountsOptions = {
      ...{ settings, inbound, outbound, onMembersChange, activities, members },
      adopter: this.#adopter,
      hasRival: (mount: MountRecord) => rivalFor(mount, home) !== undefined,
      roster: () => this.#members.roster(),
      newestRoster: () => members.newestRoster(),
      agents: () => this.#members.local,
    };
    const mounts = (this.#open = new Mounts(context, mountsOptions));
    const slotContext = { ...context, inbound, outbound, mounts, collectFrom };
    const coordination: Coordination = (this.#coordination = new Coordination(slotContext, activities));
    this.reporter = new HostReporter(context, {
      home,
      mounts: this.#open,
      inbound,
      outbound,
      failures,
      agents: () => this.#members.local,
    });
    this.#onFailedConnection = watchForRevocation(context);
    this.#marker = new Loop({
      job: 'tell the hub that this host is there',
      log,
      run: () => guard.renew(),
      everyMs: MARK_SEEN_EVERY_MS,
    });
    guard.onDue = this.#marker.wake;
    this.#marker.wake();
    link.on('connect', (session) => {
      session.rollCall.answerAs(host, () => coordination.present(), this.reporter.report);
      session.handover.serve(host, () => this.#letGo(session));
      session.history.serve(host, (request) =>
        outbound.attachments.widen(session, request, this.#members.local.get(request.from)),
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
      this.#members.local = this.#agentsToServe();
      await this.#inbound.serve(this.#members.local);
      if (!this.#started) await this.#outbound.load();
      await this.#coordination.serve([...this.#members.local.keys()], this.#mounts);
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
        if (this.#members.roster().hasFolderOn(host, agent)) agents.set(agent, refOf(mount));
        else if (!this.#started || this.#members.local.has(agent)) {
          log.warn(
            { agent, mount: mount.root },
            'The agent no longer lives here, so its folder is not served',
          );
        }
      }
    }
    return agents;
  }

  async #applyRoster(): Promise<void> {
    await this.#reconcile();
    const { home, membership } = this.#options;
    if (membership.pin)
      noteGateways(
        membership.pin,
        this.#members.roster().record.hubs.flatMap(({ grpc }) => grpc),
      );
    await home.saveRoster(this.#members.roster());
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
}
