import type { MountRecord } from '../../config/host-home.js';
import { idSequence } from '../../core/mail/message-id.js';
import { EVERYONE } from '../../core/team/names.js';
import type { MountContext } from '../../layouts/port/mount-context.js';
import type { Accepted, Collected, Mount, WatchedFolder } from '../../layouts/port/mount.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import { FolderWatch } from '../../platform/fs/folder-watch.js';
import { type HostContext, type MountRef, refOf } from '../host-context.js';
import type { Inbound } from '../inbound/inbound.js';
import type { Outbound } from '../outbound/outbound.js';
import type { Activities } from '../presence/activities.js';
import { TaskSync } from '../task-sync/task-sync.js';
import type { TeamMembers } from '../team/team-members.js';
import { AgentWaker, type WakerContext } from '../wake/agent-waker.js';
import type { AgentDiscovery } from './agent-discovery.js';

/** What the parts that come after `Inbound` and `Outbound` share. */
export interface MailContext extends HostContext {
  inbound: Inbound;
  outbound: Outbound;
  activities: Activities;
  members: TeamMembers;
}

export interface OpenedMount {
  mount: Mount;
  mountContext: MountContext;
}

interface Watched {
  folder: WatchedFolder;
  watch: FolderWatch;
  scan: () => void;
  loop?: Loop;
}

/** Watches one mount's folders. It scans a folder on each event, and all of them on a timer, since events can be lost. */
export class ServedMount implements Service {
  /** The mount's entry in mounts.json, which changes as agents come and go. Unset once it is unmounted. */
  record: MountRecord | undefined;
  readonly taskSync: TaskSync | undefined;
  readonly #context: MailContext;
  readonly #mount: Mount;
  readonly #discovery: AgentDiscovery;
  readonly #ref: MountRef;
  readonly #wakerContext: WakerContext;
  readonly #wakers = new Map<string, AgentWaker>();
  readonly #watched = new Map<string, Watched>();
  /** One for each member, however many folders it has, so that its mail is taken in order. */
  readonly #collectors = new Map<string, Loop>();
  /** By member: a batch that `Outbound` could not take yet. The layout gives each message only once. */
  readonly #unaccepted = new Map<string, Collected>();
  #rescanTimer: NodeJS.Timeout | undefined;
  #isStopped = false;

  constructor(context: MailContext, record: MountRecord, opened: OpenedMount, discovery: AgentDiscovery) {
    const { settings, gateway, inbound } = context;
    const { mount, mountContext } = opened;
    this.record = record;
    this.#context = context;
    this.#mount = mount;
    this.#discovery = discovery;
    this.#ref = refOf(record);
    const codeFolder = (): string | undefined => mount.codeFolder?.();
    this.taskSync =
      mount.tasks && new TaskSync({ ...mountContext, settings, gateway, source: mount.tasks, codeFolder });
    this.#wakerContext = {
      ...mountContext,
      settings: settings.wake,
      wakes: () => this.record?.wakes ?? [],
      isReceiving: (agent) => inbound.inboxOf(agent)?.isReceiving ?? false,
    };
  }

  start(): void {
    this.taskSync?.start();
    this.#rescanTimer = setInterval(() => {
      for (const { watch, scan } of this.#watched.values()) {
        watch.refresh();
        scan();
      }
    }, this.#context.settings.rescan);
  }

  async stop(): Promise<void> {
    clearInterval(this.#rescanTimer);
    this.#isStopped = true;
    const wakers = [...this.#wakers.values()];
    await Promise.all([this.#unwatch(() => true), ...wakers.map((one) => one.stop()), this.taskSync?.stop()]);
  }

  /** Watches the folders that the layout names now. Calls must not overlap. */
  async updateWatches(): Promise<void> {
    const wanted = new Map(this.#mount.watchedFolders().map((folder) => [JSON.stringify(folder), folder]));
    await this.#unwatch((key) => !wanted.has(key));
    for (const [key, folder] of wanted)
      if (!this.#watched.has(key)) this.#watched.set(key, this.#watch(folder));
    // What a folder's files mean can depend on who is in the team.
    if (this.#mount.roster) for (const { scan } of this.#watched.values()) scan();
    else this.collectSoon();
  }

  /** Takes in whatever an agent has sent by now. */
  async collectFrom(agent: string): Promise<void> {
    await (this.#collectors.get(agent) ?? this.#collectors.get('*'))?.runNow();
  }

  collectSoon(): void {
    this.#collectors.get('*')?.wake();
  }

  async #collect(member: string): Promise<number | undefined> {
    const { outbound, members } = this.#context;
    const collected =
      this.#unaccepted.get(member) ??
      (await this.#mount.collect(member, { newId: idSequence(), has: outbound.has }));
    this.#unaccepted.set(member, { ...collected, againInMs: 0 });
    const accepted = collected.accepted.filter(({ id }) => !outbound.has(id));
    if (accepted.length > 0) await this.#accept(accepted);
    this.#unaccepted.delete(member);
    for (const agent of collected.changedInboxes ?? []) this.#onInboxChange(agent);
    if (collected.hasNewFolders) members.notifyChanged();
    return collected.againInMs;
  }

  async #accept(batch: Accepted[]): Promise<void> {
    const { outbound, members } = this.#context;
    // A broadcast asks the hub who is in the team now. With the hub away, it goes to those who were last known.
    const isBroadcast = batch.some(({ draft }) => draft.to.includes(EVERYONE));
    await outbound.accept(batch, this.#ref, isBroadcast ? await members.newestRoster() : members.roster());
  }

  #onInboxChange(agent: string): void {
    this.#context.inbound.inboxOf(agent)?.progress.hint();
    const { waking } = this.#mount;
    if (this.#isStopped || (!waking.targetOf && !this.record?.wakes.length)) return;
    const waker = this.#wakers.get(agent) ?? new AgentWaker(this.#wakerContext, waking, agent);
    this.#wakers.set(agent, waker);
    waker.hint();
  }

  async #discoverAgents(): Promise<number | undefined> {
    return this.record && this.#context.link.session ? this.#discovery.scan(this.record) : undefined;
  }

  async #syncRoster(): Promise<void> {
    await this.#mount.roster?.sync();
    if (this.#mount.watchedFolders().some((folder) => !this.#watched.has(JSON.stringify(folder))))
      this.#context.members.notifyChanged();
  }

  #watch(folder: WatchedFolder): Watched {
    const { log, settings } = this.#context;
    const path = folder.folder;
    let loop: Loop | undefined;
    if (folder.holds === 'agents') {
      loop = new Loop({ job: `look for new agents in ${path}`, log, run: () => this.#discoverAgents() });
    } else if (folder.holds === 'roster') {
      loop = new Loop({ job: `keep the roster in ${path}`, log, run: () => this.#syncRoster() });
    } else if (folder.holds === 'outgoing') {
      const { member } = folder;
      loop =
        this.#collectors.get(member) ??
        new Loop({ job: `take mail from ${path}`, log, run: () => this.#collect(member) });
      this.#collectors.set(member, loop);
    }
    const scan = (): void => {
      if (folder.holds === 'delivered') this.#onInboxChange(folder.member);
      else if (folder.holds === 'tasks') this.taskSync?.hint();
      else loop?.wake();
    };
    scan();
    return { folder, scan, loop, watch: new FolderWatch(path, scan, { backend: settings.watch, log }) };
  }

  async #unwatch(isUnwanted: (key: string) => boolean): Promise<void> {
    for (const [key, { folder, watch, loop }] of this.#watched) {
      if (!isUnwanted(key)) continue;
      this.#watched.delete(key);
      const isShared = [...this.#watched.values()].some((other) => other.loop === loop);
      if (folder.holds === 'outgoing' && !isShared) this.#collectors.delete(folder.member);
      await Promise.all([watch.close(), isShared ? undefined : loop?.stop()]);
    }
  }
}
