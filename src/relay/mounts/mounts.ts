import { Mutex } from 'async-mutex';
import { adviceOn } from '../../core/monitoring/advice.js';
import { messageOf } from '../../core/errors.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { EVERYONE } from '../../core/team/names.js';
import type { Receipt } from '../../core/mail/receipt.js';
import type { Roster } from '../../core/team/roster.js';
import { shellWord } from '../../core/text/text.js';
import type { MountRecord } from '../../config/host-home.js';
import { hashOf } from '../../identity/secrets.js';
import type { Accepted, Member, Mount, MountContext } from '../../layouts/port/layout.js';
import { layoutNamed } from '../../layouts/registry.js';
import { assertMounted } from '../../platform/fs/confined-files.js';
import type { Settings } from '../../config/settings.js';
import { allFinished } from '../../platform/async/promises.js';
import type { Activities } from '../presence/activities.js';
import type { AgentDiscovery } from './agent-discovery.js';
import { type HostContext, keyOf, type MountRef, refOf } from '../host-context.js';
import type { Inbound } from '../inbound/inbound.js';
import { TaskSync } from '../task-sync/task-sync.js';
import type { Outbound } from '../outbound/outbound.js';
import { ServedMount } from './served-mount.js';
import { StoppedAgents } from '../presence/stopped-agents.js';
import { Waker } from '../wake/waker.js';

export interface MountsOptions {
  settings: Settings['relay'];
  inbound: Inbound;
  outbound: Outbound;
  activities: Activities;
  adopter: AgentDiscovery;
  roster: () => Roster;
  /** Asks the hub, if it answers soon. */
  newestRoster: () => Promise<Roster>;
  /** Where each of this host's agents lives. */
  agents: () => ReadonlyMap<string, MountRef>;
  onMembersChange: () => void;
  /** Whether another home has the folder now. */
  hasRival: (mount: MountRecord) => boolean;
}

interface Running {
  served: ServedMount;
  waker: Waker;
  mirror?: TaskSync;
}

/** Opens one team's mounts, gives each layout what it needs of the relay, and keeps their places watched. */
export class Mounts {
  readonly #context: HostContext;
  readonly #options: MountsOptions;
  readonly #files = new Map<string, { files: Mount; context: MountContext }>();
  readonly #served = new Map<string, Running>();
  #records: MountRecord[] = [];
  #stopped: StoppedAgents | undefined;

  constructor(context: HostContext, options: MountsOptions) {
    this.#context = context;
    this.#options = options;
  }

  at(ref: MountRef): Mount {
    return this.#open(ref).files;
  }

  /** Calls must not overlap. */
  async serve(records: MountRecord[]): Promise<void> {
    const unmounted = this.#records.filter((old) => !records.some((record) => keyOf(record) === keyOf(old)));
    this.#records = records;
    await this.#close((key) => !records.some((record) => keyOf(record) === key));
    // `unmount` does this too, but we may have undone it before we noticed.
    for (const old of unmounted.filter((mount) => !this.#options.hasRival(mount)))
      await layoutNamed(old.layout)
        .setup?.cleanUp?.(old)
        .catch(() => undefined);
    const serve = (record: MountRecord): Promise<void> => {
      const running = this.#served.get(keyOf(record)) ?? this.#start(refOf(record));
      this.#served.set(keyOf(record), running);
      return running.served.serve();
    };
    const mutex = new Mutex();
    // A mount that cannot be read keeps no other from being served.
    await allFinished(records.map((record) => mutex.runExclusive(() => serve(record))));
  }

  /** The team's ids for what was sent from here under a tool's own id. */
  async teamIdsOf(ownId: string): Promise<string[]> {
    const found = this.#records.map(
      async (record) => (await this.at(refOf(record)).tracking?.teamIdsOf?.(ownId)) ?? [],
    );
    return (await Promise.all(found)).flat();
  }

  /** Takes in whatever an agent has sent by now. */
  async collectFrom(agent: string): Promise<void> {
    const ref = this.#options.agents().get(agent);
    if (ref) await this.#served.get(keyOf(ref))?.served.collectFrom(agent);
  }

  /** Tells a sender's mount how far its message has come. */
  hear({ id, from, state }: Receipt): void {
    const ref = this.#options.agents().get(from);
    if (!ref || (state !== 'taken' && state !== 'done')) return;
    this.at(ref)
      .tracking?.reportProgress?.(id, state)
      .catch((error: unknown) => {
        this.#context.log.warn(
          { id, cause: messageOf(error) },
          'Cannot show a sender how far its message has come',
        );
      });
  }

  problems(): Problem[] {
    return this.#records.flatMap((record) => {
      const { root } = record;
      try {
        assertMounted(root);
      } catch (error) {
        const fix = `Attach its disk or put it back. If it is gone for good, run "postrider unmount ${shellWord(root)}" there`;
        return { code: 'mount_gone', subject: root, text: messageOf(error), fix };
      }
      try {
        return this.at(refOf(record)).problems();
      } catch (error) {
        const text = `Cannot look through ${root}: ${messageOf(error)}`;
        return { code: 'job_failing', subject: root, text, fix: adviceOn(error) };
      }
    });
  }

  async stop(): Promise<void> {
    await Promise.all([this.#close(() => true), this.#stopped?.stop()]);
  }

  async #close(isUnwanted: (key: string) => boolean): Promise<void> {
    const unwanted = [...this.#served].filter(([key]) => isUnwanted(key));
    for (const [key] of unwanted) this.#served.delete(key);
    await Promise.all(
      unwanted.flatMap(([, { served, waker, mirror }]) => [
        served.stop(),
        waker.stop(),
        mirror?.stop() ?? Promise.resolve(),
      ]),
    );
  }

  #open(ref: MountRef): { files: Mount; context: MountContext } {
    const key = keyOf(ref);
    const known = this.#files.get(key);
    if (known) return known;
    const { team, log, journal, limits } = this.#context;
    const { outbound, activities } = this.#options;
    const context: MountContext = {
      ...{ team, log, limits },
      store: {
        table: (name) => journal.table(team, 'mount', hashOf(key), name),
        sync: () => journal.sync(),
      },
      members: () => this.#membersSeenFrom(key),
      isConnected: () => this.#context.link.session !== undefined,
      notify: (agent, body, data) => outbound.notify(agent, { body, data }),
      collectSoon: () => this.#served.get(key)?.served.collectSoon(),
      reportActivity: (agent, activity) => activities.report(agent, activity),
      boardIdOf: (assignment) => this.#served.get(key)?.mirror?.boardIdOf(assignment),
    };
    const opened = { files: layoutNamed(ref.layout).open(ref, context), context };
    const { attachments, serving } = opened.files;
    Object.assign(opened.files, attachments, serving, { attachmentFolder: attachments?.folderFor });
    this.#files.set(key, opened);
    return opened;
  }

  #membersSeenFrom(key: string): Member[] {
    const { roster, agents: homes, activities } = this.#options;
    const { agents, queues } = roster().record;
    const members = agents.map((agent): Member => {
      const { name } = agent;
      const home = homes().get(name);
      const is = home && keyOf(home) === key ? 'local' : agent.type === 'cli' ? 'command line' : 'remote';
      const hasStopped = home ? activities.hasStopped(name) : (this.#stopped?.has(name) ?? false);
      return {
        name,
        is,
        hasStopped,
        ...(agent.type === 'folder' && { layout: agent.layout, host: agent.host }),
      };
    });
    return [...members, ...queues.map((name): Member => ({ name, is: 'queue', hasStopped: false }))];
  }

  #start(ref: MountRef): Running {
    const { settings, inbound, outbound, adopter, onMembersChange } = this.#options;
    const { files, context } = this.#open(ref);
    if (files.roster) this.#stopped ??= new StoppedAgents(this.#context, onMembersChange);
    const mirror =
      files.tasks && new TaskSync(files.tasks, { ...context, settings, gateway: this.#context.gateway });
    const record = (): MountRecord | undefined => this.#records.find((other) => keyOf(other) === keyOf(ref));
    const waker = new Waker(files.waking, {
      ...context,
      settings: settings.wake,
      wakes: () => record()?.wakes ?? [],
      isReceiving: (agent) => inbound.inboxOf(agent)?.isReceiving ?? false,
    });
    const served = new ServedMount(this.#context, {
      ref,
      settings,
      hasAccepted: outbound.has,
      accept: async (batch) => outbound.accept(batch, ref, await this.#rosterFor(batch)),
      onInboxChange(agent) {
        inbound.inboxOf(agent)?.progress.hint();
        waker.hint(agent);
      },
      onTaskChange: () => mirror?.hint(),
      onPlacesChange: onMembersChange,
      adoptNewAgents: async () => {
        const current = record();
        return current && this.#context.link.session ? adopter.adoptIn(current) : undefined;
      },
    });
    return { served, waker, mirror };
  }

  /** A broadcast asks the hub who is there now. With the hub away, it goes to those who were last known. */
  async #rosterFor(batch: Accepted[]): Promise<Roster> {
    const { roster, newestRoster } = this.#options;
    return batch.some(({ draft }) => draft.to.includes(EVERYONE)) ? newestRoster() : roster();
  }
}
