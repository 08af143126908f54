import { homedir } from 'node:os';
import { join } from 'node:path';
import type { ClientSession, MountedAgent, SessionContext } from '../agents/port.js';
import type { AgentSession, Postrider } from '../client/postrider.js';
import type { WakeSettings } from '../config/wake-settings.js';
import type { Logger } from '../core/monitoring/logger.js';
import type { Problem } from '../core/monitoring/team-status.js';
import { DAY, SECOND } from '../core/text/duration.js';
import { Scope } from '../platform/async/abort.js';
import { Loop } from '../platform/async/loop.js';
import type { Service } from '../platform/async/service.js';
import { OwnPane } from '../tmux/own-pane.js';
import { attachable } from './attachable.js';
import { HeldTasks } from './held-tasks.js';
import { HubMailbox } from './mail/hub-mailbox.js';
import type { Mailbox } from './mail/mailbox.js';
import { MountedMailbox } from './mail/mounted-mailbox.js';
import { pruneReceived } from './mail/pruning.js';
import { ReceivedFiles } from './mail/received-files.js';
import { RetryKeys } from './retry-keys.js';
import { Waker } from './waker.js';

/** Problems give no event, so they are looked at this often. Only a change goes to the hub. */
const REPORT_EVERY_MS = SECOND;

interface MemberOptions {
  team: string;
  context: SessionContext;
  hubSession: AgentSession;
  clientSession: ClientSession | undefined;
  mounted: MountedAgent | undefined;
  wakeSettings: WakeSettings;
  /** Puts a line in the model's next result. */
  tell: (news: string) => void;
}

/** The session as a member of its team, for as long as it holds one name: what the tools work with. */
export class SessionMember implements Service {
  readonly name: string;
  readonly team: string;
  readonly client: Postrider;
  readonly files: ReceivedFiles;
  readonly mailbox: Mailbox;
  readonly tasks: HeldTasks;
  readonly retryKeys = new RetryKeys();
  readonly #options: MemberOptions;
  readonly #waker: Waker | undefined;
  readonly #reporter: Loop;
  readonly #pruner: Loop;
  readonly #life = new Scope([]);
  #lastReport = '';

  constructor(options: MemberOptions) {
    const { team, context, hubSession, mounted, tell } = options;
    const { home, log } = context;
    this.#options = options;
    this.name = hubSession.agent;
    this.team = team;
    this.client = hubSession.client;
    const received = join(home, 'received', team);
    this.files = new ReceivedFiles(this.client, join(received, this.name));
    const prune = (): Promise<void> => pruneReceived(received, log);
    this.#pruner = new Loop({ job: 'delete old received files', log, run: prune, everyMs: DAY });
    this.tasks = new HeldTasks(this.client, tell);
    const run = (): Promise<void> => {
      this.#report();
      return Promise.resolve();
    };
    this.#reporter = new Loop({ job: "report the session's state", log, run, everyMs: REPORT_EVERY_MS });
    if (mounted) this.mailbox = new MountedMailbox(mounted, this.files, log);
    else {
      const mailbox = (this.mailbox = new HubMailbox(this.client, this.files, log));
      this.#waker = this.#wakerFor(mailbox, log);
    }
  }

  get isConnected(): boolean {
    return this.#options.hubSession.isConnected;
  }

  async start(): Promise<void> {
    this.#options.clientSession?.on('change', this.#reporter.wake);
    this.#reporter.wake();
    this.#pruner.wake();
    await this.mailbox.start();
    this.#waker?.start();
  }

  /** The hub's session is closed after this, so that the next one finds the mail acknowledged and the tasks free. */
  async stop(): Promise<void> {
    this.#options.clientSession?.off('change', this.#reporter.wake);
    this.#life.end();
    const parts = [this.#waker, this.mailbox, this.tasks, this.#reporter, this.#pruner];
    await Promise.all(parts.map(async (part) => part?.stop()));
  }

  problems(): Problem[] {
    const { context, mounted } = this.#options;
    return [...context.log.problems.ofTeam(), ...(mounted?.problems() ?? [])];
  }

  attachable(paths: string[] | undefined): ReturnType<typeof attachable> {
    const { folder: project, home } = this.#options.context;
    return attachable(paths, { project, home, user: homedir(), received: this.files.folder });
  }

  projectFolder(): string {
    return this.#options.context.folder;
  }

  #report(): void {
    const report = { state: this.#options.clientSession?.state, problems: this.problems() };
    const text = JSON.stringify(report);
    if (text !== this.#lastReport) this.#options.hubSession.report(report);
    this.#lastReport = text;
  }

  #wakerFor(mailbox: HubMailbox, log: Logger): Waker | undefined {
    const { context, clientSession: session, wakeSettings: settings } = this.#options;
    if (!context.project || !session) return undefined;
    return new Waker({
      ...{ agent: this.name, session, mailbox, settings, log },
      // With the hub away, the agent would spend a turn and get no mail.
      pausedAmong: async (mail, signal) =>
        this.isConnected
          ? this.client.threads.pausedAmong(mail, { signal })
          : new Set(mail.map(({ id }) => id)),
      pane: new OwnPane({ settings, signal: this.#life.signal }),
    });
  }
}
