import { appendFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Child } from '../support/processes.js';
import { until } from '../support/wait.js';
import { nowMs } from './history.js';

const PATIENCE = { timeoutMs: 120_000, everyMs: 25 };

/** A process that is started again when it ends, as a service manager would. */
export class Service {
  /** Exits that nobody asked for, after it had begun to serve. Failing to start amid a fault is no such exit. */
  crashes = [];
  #options;
  #isWanted = false;
  #serial = 0;

  /** `options` are a `Child`'s, and `args`, `logFile`, `onLine`, and `serves`, which tells from its output. */
  constructor(name, options) {
    this.name = name;
    this.#options = options;
  }

  start() {
    const { args, logFile, onLine, ...options } = this.#options;
    const child = (this.child = new Child(args, { ...options, ipc: true }));
    const log = (line) => appendFileSync(logFile, `${nowMs()} ${line}\n`);
    this.#isWanted = true;
    log(`--- started as ${child.process.pid}`);
    createInterface({ input: child.process.stderr }).on('line', (line) => {
      log(line);
      onLine(line);
    });
    void child.ended.then(async ({ code, signal, stderr }) => {
      const isOurs = () => this.#isWanted && this.child === child;
      log(`--- ended with ${code ?? signal}`);
      if (isOurs() && this.#hasServed(child))
        this.crashes.push(`${this.name} ended with ${code ?? signal}: ${stderr.slice(-600).trim()}`);
      await sleep(500);
      if (isOurs()) this.start();
    });
  }

  kill() {
    this.#isWanted = false;
    return this.child?.stop('SIGKILL');
  }

  running() {
    return until(`${this.name} to run`, () => !this.child.hasEnded && this.child.process, PATIENCE);
  }

  serving() {
    return until(
      `${this.name} to serve`,
      () => !this.child.hasEnded && this.#hasServed(this.child),
      PATIENCE,
    );
  }

  /** For the processes of test/chaos/load. */
  async ask(request, value) {
    await this.serving();
    const { child } = this;
    const serial = ++this.#serial;
    let [isAnswered, hasProgressed] = [false, true];
    function listener(answer) {
      isAnswered ||= answer.serial === serial;
      hasProgressed ||= answer.progressOf === request;
    }
    child.process.on('message', listener).send({ request, value, serial });
    // How long all of it takes depends on the other faults, so only standing still is a failure.
    while (hasProgressed) {
      hasProgressed = false;
      await until(
        `${this.name} to ${request}`,
        () => isAnswered || hasProgressed || child.hasEnded,
        PATIENCE,
      );
    }
    child.process.off('message', listener);
  }

  #hasServed(child) {
    return this.#options.serves?.(child) ?? child.stdout.includes('"ready"');
  }
}
