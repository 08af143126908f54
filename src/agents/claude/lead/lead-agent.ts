import { Mutex } from 'async-mutex';
import { environment } from '../../../config/environment.js';
import type { Problem } from '../../../core/monitoring/team-status.js';
import type { ProjectMount } from '../../../layouts/claude-teams/project-mount.js';
import { Loop } from '../../../platform/async/loop.js';
import type { Service } from '../../../platform/async/service.js';
import { FolderWatch } from '../../../platform/fs/folder-watch.js';
import type { WakeBlocker } from '../../../tmux/blockers.js';
import type { MountedAgent, SessionContext } from '../../port.js';
import type { ClientWindow } from '../session/client-window.js';
import { UPDATE_CLIENT, whyNotBySocket } from '../session/session-socket.js';
import { LeadInbox, type LeadMessage } from './lead-inbox.js';
import { LeadNudger } from './lead-nudger.js';
import { askersOf, nudgeText, requestText } from './lead-texts.js';
import type { SessionLinks } from './session-links.js';
import { SocketDelivery } from './socket-delivery.js';

const RESCAN_MS = 1000;
const CONFIRM_MS = 200;
/** The socket drops a line of a megabyte or so. A longer message is left to `read_mail`, which gives it in pages. */
const MAX_CHARACTERS = 100_000;

type PausedAmong = Parameters<MountedAgent['startWaking']>[0];

function firstThatFit(messages: LeadMessage[]): LeadMessage[] {
  let characters = 0;
  return messages.filter(({ body }) => (characters += body.length + 100) <= MAX_CHARACTERS);
}

/** The window that leads: keeps its folders linked to the mount, and gives it its mail when it is idle. */
export class LeadAgent implements MountedAgent, Service {
  readonly name: string;
  readonly #context: SessionContext;
  readonly #mount: ProjectMount;
  readonly #window: ClientWindow;
  readonly #links: SessionLinks;
  readonly #inbox: LeadInbox;
  readonly #delivery: SocketDelivery;
  readonly #nudger: LeadNudger;
  readonly #loops: Record<'link' | 'wake', Loop>;
  /** Held by whatever takes mail out of the files. */
  readonly #mutex = new Mutex();
  readonly #stopping = new AbortController();
  #watch: FolderWatch | undefined;
  #pausedAmong: PausedAmong | undefined;
  #hasTeam = true;
  /** Set if the last mail did not go by the socket, with the `failure` if that was tried. */
  #fallback: { failure?: WakeBlocker } | undefined;
  #announcedRequest: string | undefined;

  constructor(
    context: SessionContext,
    parts: { mount: ProjectMount; window: ClientWindow; links: SessionLinks },
  ) {
    const { mount, window, links } = parts;
    const { log, home } = context;
    this.name = mount.paths.lead;
    this.#context = context;
    this.#mount = mount;
    this.#window = window;
    this.#links = links;
    this.#inbox = new LeadInbox(mount.paths);
    this.#delivery = new SocketDelivery(mount.paths.root, window, this.#inbox);
    this.#nudger = new LeadNudger(window, { home, signal: this.#stopping.signal });
    const everyMs = RESCAN_MS;
    this.#loops = {
      link: new Loop({
        job: "link the session's folders to the mount",
        log,
        everyMs,
        run: () => this.#link(),
      }),
      wake: new Loop({ job: 'give the lead its mail', log, everyMs, run: () => this.#wake() }),
    };
  }

  async start(): Promise<void> {
    const { link, wake } = this.#loops;
    await link.runNow();
    await this.#delivery.recover();
    this.#window.on('change', link.wake).on('change', wake.wake);
    this.#window.onPrompt = async () => {
      // Before the model can call a tool, so that the first one after `/resume` reaches the team too.
      await Promise.all([link.runNow(), this.#mutex.runExclusive(() => this.#delivery.settle())]);
    };
    const options = { backend: 'native', log: this.#context.log } as const;
    this.#watch = new FolderWatch(this.#mount.paths.folder('inboxes'), wake.wake, options);
  }

  /** The links stay, since the client may only be starting its MCP server again. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([this.#watch?.close(), this.#loops.link.stop(), this.#loops.wake.stop()]);
  }

  startWaking(pausedAmong: PausedAmong): void {
    this.#pausedAmong = pausedAmong;
    this.#loops.wake.wake();
  }

  unreadCount(): number {
    return this.#waiting().length;
  }

  readMail(handOver: Parameters<MountedAgent['readMail']>[0]): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      await this.#delivery.settle();
      const messages = this.#waiting();
      await handOver(messages);
      await this.#inbox.remove(messages.map(({ identity }) => identity));
    });
  }

  problems(): Problem[] {
    const { name: subject } = this;
    const problems: Problem[] = [];
    if (!this.#hasTeam || environment('CLAUDE_CODE_TASK_LIST_ID')) {
      const text = `The session of ${subject} has no team or no task list of its own, so its stock tools do not reach the team`;
      const fix =
        'Run "postrider setup claude" in the project, unset CLAUDE_CODE_TASK_LIST_ID, and start "claude" again. It needs 2.1.178 or newer';
      problems.push({ code: 'lead_outside_team', subject, text, fix });
    }
    const socket = this.#fallback && (whyNotBySocket(this.#context.folder) ?? this.#fallback.failure);
    const pane = this.#nudger.paneBlocker;
    if (socket) {
      const isStuck = pane && this.unreadCount() > 0;
      const text = isStuck
        ? `Cannot wake ${subject}: ${socket.reason}. Its pane cannot be used, since ${pane.reason}`
        : `${subject} can be woken only through tmux, since ${socket.reason}`;
      problems.push({ code: isStuck ? 'cannot_wake' : 'wake_failing', subject, text, fix: socket.fix });
    }
    const requests = this.#inbox.unshownRequests();
    if (requests.length > 0) {
      const text = `A permission request from ${askersOf(requests)} waits, and Claude Code shows it to ${subject} only while a teammate that it spawned is alive`;
      problems.push({
        code: 'request_unshown',
        subject,
        text,
        fix: `Have ${subject} spawn a teammate and leave it idle`,
      });
    }
    return problems;
  }

  /** The server of a client that was killed lives a moment longer, in which the next window may lead already. */
  #isOrphan(): boolean {
    return process.ppid !== this.#window.pid || this.#window.state === 'gone';
  }

  async #link(): Promise<void> {
    if (!this.#isOrphan()) this.#hasTeam = await this.#links.follow(this.#window.sessionId);
  }

  #waiting(): LeadMessage[] {
    const { state } = this.#delivery;
    const onTheirWay = state.is === 'sent' ? state.record.identities : [];
    return this.#inbox.messages().filter(({ identity }) => !onTheirWay.includes(identity));
  }

  #canWake(): boolean {
    this.#window.refresh();
    return (
      !this.#isOrphan() && (this.#window.state ?? 'idle') === 'idle' && this.#delivery.state.is !== 'sent'
    );
  }

  async #wake(): Promise<number | undefined> {
    if (this.#isOrphan()) return undefined;
    await this.#mutex.runExclusive(() => this.#delivery.settle().then(() => this.#inbox.sort()));
    if (this.#pausedAmong && this.#canWake()) {
      // What comes meanwhile goes in the same text.
      const waitMs = this.#window.msUntilWritable();
      if (waitMs > 0) return waitMs;
      const waiting = this.#waiting();
      const paused = await this.#pausedAmong(
        waiting.flatMap(({ id, replyTo }) => (id ? { id, replyTo } : [])),
      );
      const due = waiting.filter(({ id = '' }) => !paused.has(id));
      await (due.length > 0 ? this.#deliver(due) : this.#announceRequests());
    }
    return this.#delivery.state.is === 'sent' && this.#window.state === 'idle' ? CONFIRM_MS : undefined;
  }

  async #deliver(due: LeadMessage[]): Promise<void> {
    const { state } = this.#delivery;
    const failure = state.is === 'failed' ? { reason: state.reason, fix: UPDATE_CLIENT } : undefined;
    const prefersPane = (whyNotBySocket(this.#context.folder) ?? failure) !== undefined;
    this.#fallback = prefersPane ? { failure } : undefined;
    const fitting = prefersPane ? [] : firstThatFit(due);
    if (fitting.length === 0) {
      if (this.#canWake())
        await this.#nudger.nudge(due.at(-1)?.identity ?? '', nudgeText(due.length), { prefersPane });
      return;
    }
    await this.#mutex.runExclusive(async () => {
      // While the hub was asked, the session may have started a turn, and read them.
      const unread = new Set(this.#waiting().map(({ identity }) => identity));
      if (this.#canWake() && fitting.every(({ identity }) => unread.has(identity)))
        await this.#delivery.send(fitting);
    });
  }

  async #announceRequests(): Promise<void> {
    const requests = this.#inbox.unshownRequests();
    const key = requests.at(-1)?.identity;
    if (key === undefined || key === this.#announcedRequest) return;
    if (await this.#nudger.nudge(key, requestText(requests), { prefersPane: false }))
      this.#announcedRequest = key;
  }
}
