import { join } from 'node:path';
import { HOUR } from '../../../core/duration.js';
import { messageOf } from '../../../core/errors.js';
import type { Collected, Intake } from '../../layout.js';
import type { Crew } from '../crew.js';
import { runsPathIn } from '../files/run-folder.js';
import type { Run } from '../run.js';
import { Batch } from './batch.js';
import { RunScanner } from './run-scanner.js';

/** Set once the mount has been read through. Runs that had ended before that are history. */
const HAS_BEGUN = 'has begun';
const RETRY_MS = 2000;

/** Looks at every run of a mount. */
export class Collector {
  readonly #crew: Crew;
  readonly #scanners = new Map<string, RunScanner>();
  /** The runs whose last scan failed. */
  readonly #faults = new Map<string, { cause: string; retryAt: number }>();
  #mustRecover = true;
  #pruneAt = 0;

  constructor(crew: Crew) {
    this.#crew = crew;
  }

  get folders(): string[] {
    const { root } = this.#crew;
    return [
      join(root, ...runsPathIn(root)),
      ...[...this.#scanners.values()].flatMap(({ folders }) => folders),
    ];
  }

  async collect(intake: Intake): Promise<Collected> {
    try {
      return this.#mustRecover ? await this.#recover(intake) : await this.#scan(intake);
    } catch (error) {
      // Messages may have been accepted that the relay was not given.
      this.#mustRecover = true;
      throw error;
    }
  }

  async #recover(intake: Intake): Promise<Collected> {
    const crew = this.#crew;
    const present = crew.refresh().map(({ id }) => id);
    const accepted = [];
    for await (const [id, one] of crew.records.accepted.entries())
      if (!intake.has(id) && crew.records.accepted.get(id)) accepted.push(one);
    for await (const [id, { goneAtMs }] of crew.records.runs.entries())
      if (!present.includes(id) && goneAtMs === undefined && !this.#scanners.has(id))
        this.#scanners.set(id, new RunScanner(crew, crew.run(id)));
    await crew.context.memory.sync();
    this.#mustRecover = false;
    const changedInboxes = crew.members.filter(({ is }) => is === 'local').map(({ name }) => name);
    return { accepted, changedInboxes, againInMs: 0 };
  }

  async #scan(intake: Intake): Promise<Collected> {
    const crew = this.#crew;
    const { records, context } = crew;
    const [watched, batch] = [this.folders.join(), new Batch(records, intake)];
    const runs = crew.refresh();
    for (const [id, scanner] of this.#scanners) {
      if (runs.includes(scanner.run)) continue;
      if (!runs.some((run) => run.id === id)) scanner.end(batch);
      this.#scanners.delete(id);
      this.#faults.delete(id);
    }
    const hasBegun = records.flags.get(HAS_BEGUN) === true;
    for (const run of runs) await this.#scanRun(run, batch, hasBegun);
    if (!hasBegun && batch.againInMs !== 0) records.flags.put(HAS_BEGUN, true);
    if (performance.now() >= this.#pruneAt) {
      this.#pruneAt = performance.now() + HOUR;
      await records.forgetRunsGoneBefore(Date.now() - context.limits().mailKeepMs);
    }
    // Were a record lost after its message had left, the line would be sent again under a new id.
    if (batch.accepted.length > 0) await context.memory.sync();
    const { accepted, changedInboxes, againInMs } = batch;
    return {
      accepted,
      againInMs,
      changedInboxes: [...changedInboxes],
      hasNewPlaces: this.folders.join() !== watched,
    };
  }

  /** A run that cannot be read holds up no other. */
  async #scanRun(run: Run, batch: Batch, hasBegun: boolean): Promise<void> {
    const [crew, { id }, fault] = [this.#crew, run, this.#faults.get(run.id)];
    if (fault && performance.now() < fault.retryAt) {
      batch.lookAgainIn(RETRY_MS);
      return;
    }
    const scanner = this.#scanners.get(id) ?? new RunScanner(crew, run);
    this.#scanners.set(id, scanner);
    try {
      await scanner.scan(batch, { isFirstLook: !hasBegun });
      this.#faults.delete(id);
    } catch (error) {
      const cause = messageOf(error);
      if (cause !== fault?.cause)
        crew.context.log.warn({ folder: run.folder.stateRoot, cause }, 'Cannot read a run; will keep trying');
      this.#faults.set(id, { cause, retryAt: performance.now() + RETRY_MS });
      batch.lookAgainIn(RETRY_MS);
      // Lines have been read that may not have been dealt with, and the records know which.
      crew.forget(id);
      this.#scanners.set(id, new RunScanner(crew, crew.run(id)));
    }
  }
}
