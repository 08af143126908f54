// Mail from one agent to another, in rounds, through relays that may crash. All is judged by what the agents see.
import { deepStrictEqual } from 'node:assert';
import { readdirSync, readFileSync, rmSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { until } from '../support/wait.js';
import { SeamedRelay } from './seamed-relay.js';

/** By which a message is known in a trace. */
export const MARK = /<m\d+>/g;

/** A lock that does not name its dead holder is broken after 10 or 30 s. This lets that time pass. */
function ageLocks(root) {
  const locks = readdirSync(root, { recursive: true })
    .filter((name) => /\.jsonl?\.f?lock$/.test(name))
    .map((name) => join(root, name))
    .filter((path) => path.endsWith('.lock') || readFileSync(path).length === 0);
  for (const lock of locks) utimesSync(lock, 1, 1);
  return locks;
}

/** As the tool does with one that the relay has had no need to break. */
function breakLocks(locks) {
  for (const lock of locks)
    if (statSync(lock, { throwIfNoEntry: false })?.mtimeMs === 1000) rmSync(lock, { recursive: true });
}

export class Course {
  #sent = [];
  #consumed = [];

  constructor(agents) {
    this.agents = agents;
    this.sender = new SeamedRelay(agents.from);
    this.receiver = agents.to === agents.from ? this.sender : new SeamedRelay(agents.to);
    this.relays = [...new Set([this.sender, this.receiver])];
  }

  /** Starts the relays for the first time, and carries the first message, unless `victim` crashes on the way. */
  async begin(victim, crash) {
    await Promise.all(this.relays.map((relay) => relay.start(relay === victim ? crash : undefined)));
    await until('a way to send', () => victim?.hasCrashed || this.agents.isReady?.() !== false);
    await this.send(this.agents.isReady?.() === false ? 0 : 1);
    await this.carry(victim);
  }

  /** The sender's relay takes them as one group. */
  send(count) {
    return this.sender.whileStopped(async () => {
      for (let left = count; left > 0; left--) {
        const body = `<m${this.#sent.length}> ${'Wörds that must all arrive. '.repeat(3)}End.`;
        this.#sent.push(body);
        await this.agents.send(body);
      }
    });
  }

  /** Waits until all that was sent has arrived and no relay has more to do for it, or until `victim` has crashed. */
  carry(victim) {
    const hasArrived = () => {
      const seen = [...this.#consumed, ...this.agents.waiting()];
      if (this.#sent.length === 0) return this.agents.isReady();
      return seen.includes(this.#sent.at(-1)) && this.agents.isFiled({ isConsumed: false });
    };
    const isOver = async () => victim?.hasCrashed || (hasArrived() && (await this.#isIdle()));
    return until('the mail to arrive, and its originals to be filed', isOver, { everyMs: 5 });
  }

  /** Restarts a crashed relay. Returns how many messages the recipient consumed while it was down. */
  async recover(victim, { consumes }) {
    const [locks, { length }] = [ageLocks(victim.host.root), this.#consumed];
    if (consumes) {
      breakLocks(locks);
      this.#consumed.push(...this.agents.consume({ isRelayDown: true }));
    }
    await victim.start();
    await this.carry();
    breakLocks(locks);
    return this.#consumed.length - length;
  }

  /** Sends one more message, which anything doubled would come before, and has the recipient consume them all. */
  async finish() {
    await this.send(1);
    await this.carry();
    this.#consumed.push(...this.agents.consume());
    const isOver = async () => this.agents.isFiled({ isConsumed: true }) && (await this.#isIdle('open'));
    await until('the sender to hear that all was consumed', isOver, { everyMs: 5 });
    deepStrictEqual([...this.#consumed, ...this.agents.waiting()], this.#sent);
  }

  /** Twice over, since either may give the other something to do. */
  async #isIdle(...tables) {
    for (const relay of [...this.relays, ...this.relays]) if (!(await relay.isIdle(...tables))) return false;
    return true;
  }
}
