import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { recipientsOf, writesInPlace } from '../cast.js';
import { randomFrom } from '../random.js';

const MEAN_GAP_MS = 500;
const FILLER = 'Text with "quotes", \\, 日本語 and 🙂\n';

const digestOf = (text) => createHash('sha256').update(text).digest('base64url').slice(0, 12);

/** What one agent writes, and its record of what it reads. */
export class Correspondent {
  #member;
  #record;
  #random;
  #counts = new Map();

  constructor(member, { record, seed }) {
    this.#member = member;
    this.#record = record;
    this.#random = randomFrom(seed, member.name);
  }

  /**
   * Writes to each recipient in turn until `ending` is aborted, and then once more to each: whatever is
   * doubled comes before that. `send` resolves with whether the message was accepted for sure.
   */
  async write(send, ending) {
    const everybody = () => this.#random.shuffled(recipientsOf(this.#member));
    for (let due = []; !ending.aborted;) {
      if (due.length === 0) due = everybody();
      const to = due.pop();
      // Messages that follow closely travel as a group, and are the likeliest to swap places.
      const count = this.#random.chance(0.1) ? this.#random.between(2, 6) : 1;
      for (let sent = 0; sent < count; sent++) await this.#writeOne(to, send);
      await sleep(this.#random.between(0, 2 * MEAN_GAP_MS));
    }
    for (const to of everybody()) while (!(await this.#writeOne(to, send))) await sleep(MEAN_GAP_MS);
  }

  read({ from: shownSender, text = '', id }) {
    const by = this.#member.name;
    if (shownSender === 'postrider') return this.#record('notice', { by, text: text.slice(0, 500) });
    const [, to, n] = /^To (\S+), number (\d+)\n/.exec(text) ?? [];
    this.#record('read', { by, from: shownSender, to, n: Number(n), digest: digestOf(text), id });
  }

  async #writeOne(to, send) {
    const n = (this.#counts.get(to) ?? 0) + 1;
    this.#counts.set(to, n);
    const body = `To ${to.name}, number ${n}\n${FILLER.repeat(this.#linesFor(to))}From ${this.#member.name}`;
    const message = { from: this.#member.name, to: to.name, n };
    const viaGateway = this.#member.layout === 'gateway' || undefined;
    this.#record('sending', { ...message, digest: digestOf(body), viaGateway });
    const isAccepted = await send(to, body, `${to.name}/${n}`);
    if (isAccepted) this.#record('sent', message);
    return isAccepted;
  }

  /** The longest travel as blobs. A file that only grows gets short ones. */
  #linesFor(to) {
    if (writesInPlace(to) || writesInPlace(this.#member)) return this.#random.between(0, 3);
    return this.#random.chance(0.005) ? 15_000 : this.#random.between(0, 100);
  }
}
