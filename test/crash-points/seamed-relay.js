// One host's relay, run with the seam through all of its lives. They share one trace.
import { once } from 'node:events';
import { join } from 'node:path';
import { preload } from '../support/processes.js';
import { Trace } from './trace.js';

/** While the journal has one of these, a message is on its way. */
const PENDING = ['letter', 'staged', 'receipt'];

export function withSeam({ trace, crash }) {
  const env = { STEPS_TRACE: trace ?? '', STEPS_CRASH: crash ? JSON.stringify(crash) : '' };
  return { node: preload('../crash-points/seam/preload.js'), env };
}

/** Options for a relay that dies at its first rename into a folder, given as "before:sent" or "after:inbox/new". */
export function crashAtRename(where) {
  const [moment, folder] = where.split(':');
  return withSeam({ crash: { moment, nth: 1, pattern: `^rename .* > .*/${folder}/` } });
}

export class SeamedRelay {
  #child;

  constructor(host) {
    this.host = host;
    this.trace = new Trace(join(host.home, '../trace.jsonl'));
  }

  /** It never counts as dead unless the seam killed it. */
  get hasCrashed() {
    if (!this.#child.hasEnded) return false;
    if (this.trace.hasJustCrashed()) return true;
    throw new Error(`The relay ended by itself:\n${this.#child.stderr}`);
  }

  async start(crash) {
    // A sweep starts hundreds, and only the last one's log is of use.
    const { world } = this.host;
    world.children = world.children.filter((child) => child !== this.#child);
    this.#child = this.host.spawn(['relay', '--json'], withSeam({ trace: this.trace.path, crash }));
    await this.#child.ready().catch((error) => this.hasCrashed || Promise.reject(error));
  }

  kill() {
    return this.#child.stop('SIGKILL');
  }

  /** So that it finds all that `work` does at one look. */
  async whileStopped(work) {
    this.#child.process.kill('SIGSTOP');
    try {
      await work();
    } finally {
      this.#child.process.kill('SIGCONT');
    }
  }

  arm(crash) {
    return this.#ask({ crash: crash ?? null });
  }

  /** Whether it has nothing left to do for any message, nor any record in those further tables. */
  async isIdle(...further) {
    const state = await this.#ask({});
    return state?.isBusy === false && ![...PENDING, ...further].some((table) => state.tables.includes(table));
  }

  /** Undefined if it dies first. */
  async #ask(request) {
    const { process, ended, hasEnded } = this.#child;
    if (hasEnded) return undefined;
    const answer = once(process, 'message');
    process.send(request, () => undefined);
    return Promise.race([answer.then(([state]) => state), ended.then(() => undefined)]);
  }
}
