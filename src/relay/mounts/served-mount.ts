import { idSequence } from '../../core/mail/message-id.js';
import type { Accepted, Collected, Mount, WatchedFolder } from '../../layouts/port/layout.js';
import { FolderWatch } from '../../platform/fs/folder-watch.js';
import { Loop } from '../../platform/async/loop.js';
import type { Settings } from '../../config/settings.js';
import type { HostContext, MountRef } from '../host-context.js';

export interface ServedMountOptions {
  ref: MountRef;
  settings: Settings['relay'];
  hasAccepted: (id: string) => boolean;
  accept: (batch: Accepted[]) => Promise<void>;
  onInboxChange: (agent: string) => void;
  adoptNewAgents: () => Promise<number | undefined>;
  onTaskChange: () => void;
  onPlacesChange: () => void;
}

interface WatchedPlace {
  place: WatchedFolder;
  watch: FolderWatch;
  look: () => void;
  loop?: Loop;
}

/** Looks at one mount's places on each hint, and at all of them on a timer. The timer is the truth. */
export class ServedMount {
  readonly #context: HostContext;
  readonly #options: ServedMountOptions;
  readonly #files: Mount;
  readonly #places = new Map<string, WatchedPlace>();
  readonly #rescan: NodeJS.Timeout;
  readonly #unaccepted = new Map<string, Collected>();
  /** One for each member, however many places it has, so that its mail is taken in order. */
  readonly #collectors = new Map<string, Loop>();

  constructor(context: HostContext, options: ServedMountOptions) {
    this.#context = context;
    this.#options = options;
    this.#files = context.mountAt(options.ref);
    this.#rescan = setInterval(() => {
      for (const { watch, look } of this.#places.values()) {
        watch.refresh();
        look();
      }
    }, options.settings.rescan);
  }

  /** Calls must not overlap. */
  async serve(): Promise<void> {
    const wanted = new Map(this.#files.watchedFolders().map((place) => [JSON.stringify(place), place]));
    await this.#closePlaces((key) => !wanted.has(key));
    for (const [key, place] of wanted) if (!this.#places.has(key)) this.#places.set(key, this.#watch(place));
    // What a place means can depend on who is in the team.
    if (this.#files.roster) for (const { look } of this.#places.values()) look();
    else this.collectSoon();
  }

  /** Takes in whatever an agent has sent by now. */
  async collectFrom(agent: string): Promise<void> {
    await (this.#collectors.get(agent) ?? this.#collectors.get('*'))?.runNow();
  }

  collectSoon(): void {
    this.#collectors.get('*')?.wake();
  }

  async stop(): Promise<void> {
    clearInterval(this.#rescan);
    await this.#closePlaces(() => true);
  }

  async #closePlaces(isUnwanted: (key: string) => boolean): Promise<void> {
    for (const [key, { place, watch, loop }] of this.#places) {
      if (!isUnwanted(key)) continue;
      this.#places.delete(key);
      const isShared = [...this.#places.values()].some((other) => other.loop === loop);
      if (place.holds === 'outgoing' && !isShared) this.#collectors.delete(place.member);
      await Promise.all([watch.close(), isShared ? undefined : loop?.stop()]);
    }
  }

  #watch(place: WatchedFolder): WatchedPlace {
    const { log } = this.#context;
    const { settings, onInboxChange, onTaskChange, adoptNewAgents } = this.#options;
    let loop: Loop | undefined;
    if (place.holds === 'agents') {
      loop = new Loop({ job: `look for new agents in ${place.folder}`, log, run: adoptNewAgents });
    } else if (place.holds === 'roster') {
      loop = new Loop({
        job: `keep the roster in ${place.folder}`,
        log,
        run: () => this.#tend(),
      });
    } else if (place.holds === 'outgoing') {
      const { member } = place;
      loop =
        this.#collectors.get(member) ??
        new Loop({ job: `take mail from ${place.folder}`, log, run: () => this.#collect(member) });
      this.#collectors.set(member, loop);
    }
    const look = (): void => {
      if (place.holds === 'delivered') onInboxChange(place.member);
      else if (place.holds === 'tasks') onTaskChange();
      else loop?.wake();
    };
    look();
    return {
      place,
      look,
      loop,
      watch: new FolderWatch(place.folder, look, { backend: settings.watch, log }),
    };
  }

  async #collect(member: string): Promise<number | undefined> {
    const { hasAccepted, accept, onInboxChange, onPlacesChange } = this.#options;
    const collected =
      this.#unaccepted.get(member) ??
      (await this.#files.collect(member, { newId: idSequence(), has: hasAccepted }));
    // The layout gives each message once, so a batch that cannot be taken yet is kept.
    this.#unaccepted.set(member, { ...collected, againInMs: 0 });
    const accepted = collected.accepted.filter(({ id }) => !hasAccepted(id));
    if (accepted.length > 0) await accept(accepted);
    this.#unaccepted.delete(member);
    for (const agent of collected.changedInboxes ?? []) onInboxChange(agent);
    if (collected.hasNewFolders) onPlacesChange();
    return collected.againInMs;
  }

  async #tend(): Promise<void> {
    await this.#files.roster?.sync();
    const wanted = this.#files.watchedFolders().map((place) => JSON.stringify(place));
    if (wanted.some((key) => !this.#places.has(key))) this.#options.onPlacesChange();
  }
}
