import { idSequence } from '../core/message-id.js';
import type { Accepted, Mount, Place } from '../layouts/layout.js';
import { FolderWatch } from '../platform/folder-watch.js';
import { Loop } from '../platform/loop.js';
import type { Settings } from '../platform/settings.js';
import type { HostContext, MountRef } from './host-context.js';

export interface ServedMountOptions {
  ref: MountRef;
  settings: Settings['relay'];
  hasAccepted: (id: string) => boolean;
  accept: (batch: Accepted[]) => Promise<void>;
  onInboxChange: (agent: string) => void;
  adoptNewAgents: () => Promise<number | undefined>;
  onTaskChange: () => void;
}

interface WatchedPlace {
  place: Place;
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
    const wanted = new Map(this.#files.places().map((place) => [JSON.stringify(place), place]));
    await this.#closePlaces((key) => !wanted.has(key));
    for (const [key, place] of wanted) if (!this.#places.has(key)) this.#places.set(key, this.#watch(place));
    // What a place means can depend on who is in the team.
    if (this.#files.tend) for (const { look } of this.#places.values()) look();
  }

  /** Takes in whatever an agent has sent by now. */
  async collectFrom(agent: string): Promise<void> {
    const outgoing = [...this.#places.values()].filter(({ place }) => place.holds === 'outgoing');
    const own = outgoing.filter(({ place }) => 'member' in place && place.member === agent);
    await Promise.all((own.length > 0 ? own : outgoing).map(async ({ loop }) => loop?.runNow()));
  }

  async stop(): Promise<void> {
    clearInterval(this.#rescan);
    await this.#closePlaces(() => true);
  }

  async #closePlaces(isUnwanted: (key: string) => boolean): Promise<void> {
    for (const [key, { watch, loop }] of this.#places) {
      if (!isUnwanted(key)) continue;
      this.#places.delete(key);
      await Promise.all([watch.close(), loop?.stop()]);
    }
  }

  #watch(place: Place): WatchedPlace {
    const { log } = this.#context;
    const { settings, onInboxChange, onTaskChange, adoptNewAgents } = this.#options;
    let loop: Loop | undefined;
    if (place.holds === 'agents') {
      loop = new Loop({ job: `look for new agents in ${place.folder}`, log, run: adoptNewAgents });
    } else if (place.holds === 'roster') {
      loop = new Loop({
        job: `keep the roster in ${place.folder}`,
        log,
        run: async () => this.#files.tend?.(),
      });
    } else if (place.holds === 'outgoing') {
      loop = new Loop({ job: `take mail from ${place.folder}`, log, run: () => this.#collect(place.member) });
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
    const { hasAccepted, accept } = this.#options;
    const { accepted, againInMs } = await this.#files.collect(member, {
      newId: idSequence(),
      has: hasAccepted,
    });
    if (accepted.length > 0) await accept(accepted);
    return againInMs;
  }
}
