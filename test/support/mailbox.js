import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { until } from './wait.js';

/** An agent's folder in the plain layout, used as an agent would use it. */
export class Mailbox {
  #dropped = 0;

  constructor(root, name) {
    this.name = name;
    this.folder = join(root, name);
  }

  path(...parts) {
    return join(this.folder, ...parts);
  }

  list(folder) {
    return readdirSync(this.path(folder)).sort();
  }

  read(...parts) {
    return readFileSync(this.path(...parts), 'utf8');
  }

  /** Returns the file's name. */
  drop(message, name = `${String(++this.#dropped).padStart(6, '0')}.json`) {
    const bytes = typeof message === 'string' || Buffer.isBuffer(message) ? message : JSON.stringify(message);
    writeFileSync(this.path('outbox/tmp', name), bytes);
    renameSync(this.path('outbox/tmp', name), this.path('outbox', name));
    return name;
  }

  inbox() {
    return this.list('inbox/new').map((name) => JSON.parse(this.read('inbox/new', name)));
  }

  /** Waits until the inbox has at least that many messages, and returns them all. */
  async receives(count, options) {
    await until(
      `${count} message(s) for ${this.name}`,
      () => this.list('inbox/new').length >= count,
      options,
    );
    return this.inbox();
  }

  async bodies(count, options) {
    return (await this.receives(count, options)).map(({ body }) => body);
  }

  consume(name) {
    const text = this.read('inbox/new', name);
    rmSync(this.path('inbox/new', name));
    return text;
  }

  /** Waits for a message that fits, and returns it with its file's name. */
  async finds(fits, folder = 'inbox/new') {
    const read = (file) => {
      try {
        return { ...JSON.parse(this.read(folder, file)), file };
      } catch {
        // It was withdrawn after the listing.
        return {};
      }
    };
    return until(`${this.name} to get ${fits}`, () =>
      this.list(folder)
        .map(read)
        .find((message) => message.file && fits(message)),
    );
  }

  move({ file }, from, to) {
    renameSync(this.path('inbox', from, file), this.path('inbox', to, file));
  }

  async has(folder, name) {
    await until(`${this.name}/${folder}/${name}`, () => this.list(folder).includes(name));
  }

  /** Waits for a file to fail, and returns the reason. */
  async failure(name) {
    await this.has('failed', name);
    return this.read('failed', `${name}.err`);
  }
}
