import { closeSync, fstatSync, openSync, readSync } from 'node:fs';

/**
 * What the seam has recorded. A step's `begin` and `end` are places in the order of all events. One that a crash cut
 * short has no end, and may or may not have happened.
 */
export class Trace {
  #steps = [];
  #unended = new Map();
  #offset = 0;
  #place = 0;

  constructor(path) {
    this.path = path;
  }

  steps() {
    for (const { begins, ends, hasFailed, ...step } of this.#newEvents()) {
      this.#place++;
      if (ends) {
        Object.assign(this.#unended.get(ends), { end: this.#place, hasFailed });
        this.#unended.delete(ends);
      } else {
        this.#steps.push(Object.assign(step, { begin: this.#place, end: Infinity }));
        if (begins) this.#unended.set(begins, step);
      }
    }
    return this.#steps;
  }

  hasJustCrashed() {
    return this.steps().at(-1)?.op === 'crash';
  }

  /** The steps that begin while `work` runs. */
  async during(work) {
    const { length } = this.steps();
    await work();
    return this.steps().slice(length);
  }

  #newEvents() {
    const descriptor = openSync(this.path, 'r');
    const bytes = Buffer.alloc(fstatSync(descriptor).size - this.#offset);
    readSync(descriptor, bytes, 0, bytes.length, this.#offset);
    closeSync(descriptor);
    const whole = bytes.subarray(0, bytes.lastIndexOf('\n') + 1);
    this.#offset += whole.length;
    return whole
      .toString()
      .split('\n')
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  }
}
