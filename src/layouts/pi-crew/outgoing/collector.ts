import { join } from 'node:path';
import { HOUR } from '../../../core/text/duration.js';
import { messageOf } from '../../../core/errors.js';
import type { Problem } from '../../../core/monitoring/team-status.js';
import { type FileProblem, FileProblems, unreadable } from '../../kit/file-problems.js';
import type { Collected, MessageIds } from '../../port/mount.js';
import { problemsOfStrayFiles } from '../../kit/outgoing/stray-files.js';
import type { Crew } from '../crew.js';
import { runsPathIn } from '../files/run-folder.js';
import { forgetRunsGoneBefore } from '../records.js';
import type { Run } from '../run.js';
import { ScanResult } from './scan-result.js';
import { RunScanner } from './run-scanner.js';

/** Set once the mount has been read through. Runs that had ended before that are history. */
const HAS_BEGUN = 'has begun';
const RETRY_MS = 2000;

/** Scans every run of a mount. */
export class Collector {
  readonly #crew: Crew;
  readonly #scanners = new Map<string, RunScanner>();
  /** The runs whose last scan failed. */
  readonly #failedRuns = new Map<string, { problem: FileProblem; retryAt: number }>();
  readonly #problems: FileProblems;
  #mustRecover = true;
  #pruneAt = 0;

  constructor(crew: Crew) {
    this.#crew = crew;
    this.#problems = new FileProblems(crew.context.log);
  }

  get folders(): string[] {
    const { root } = this.#crew;
    return [
      join(root, ...runsPathIn(root)),
      ...[...this.#scanners.values()].flatMap(({ folders }) => folders),
    ];
  }

  /** Nothing waits in a run that has ended. */
  problems(): Problem[] {
    const live = [...this.#scanners.values()].filter(({ run }) => !run.record?.hasEnded);
    const rules = { belongs: () => true, sends: "the tool's own logs" };
    return [
      ...this.#problems.problems(),
      ...live.flatMap(({ run }) => run.problems.problems()),
      ...live.flatMap(({ folders }) => folders).flatMap((folder) => problemsOfStrayFiles(folder, rules)),
    ];
  }

  async collect(intake: MessageIds): Promise<Collected> {
    try {
      return this.#mustRecover ? await this.#recover(intake) : await this.#scan(intake);
    } catch (error) {
      // Messages may have been accepted that the relay was not given.
      this.#mustRecover = true;
      throw error;
    }
  }

  async #recover(intake: MessageIds): Promise<Collected> {
    const crew = this.#crew;
    const present = crew.refresh().map(({ id }) => id);
    const accepted = [];
    for await (const [id, one] of crew.records.accepted.entries())
      if (!intake.has(id) && crew.records.accepted.get(id)) accepted.push(one);
    for await (const [id, { goneAtMs }] of crew.records.runs.entries())
      if (!present.includes(id) && goneAtMs === undefined && !this.#scanners.has(id))
        this.#scanners.set(id, new RunScanner(crew, crew.run(id)));
    await crew.context.store.sync();
    this.#mustRecover = false;
    crew.mustObserve = true;
    return { accepted, againInMs: 0 };
  }

  async #scan(intake: MessageIds): Promise<Collected> {
    const crew = this.#crew;
    const { records, context } = crew;
    const [watched, scan] = [this.folders.join(), new ScanResult(records, intake)];
    const runs = crew.refresh();
    for (const [id, scanner] of this.#scanners) {
      if (runs.includes(scanner.run)) continue;
      if (!runs.some((run) => run.id === id)) scanner.end(scan);
      this.#scanners.delete(id);
      this.#failedRuns.delete(id);
    }
    const hasBegun = records.flags.get(HAS_BEGUN) === true;
    for (const run of runs) await this.#scanRun(run, scan, hasBegun);
    for (const { problem } of this.#failedRuns.values()) this.#problems.note(problem);
    this.#problems.endScan();
    if (!hasBegun && scan.againInMs !== 0) records.flags.put(HAS_BEGUN, true);
    if (performance.now() >= this.#pruneAt) {
      this.#pruneAt = performance.now() + HOUR;
      await forgetRunsGoneBefore(records, Date.now() - context.limits().mailKeepMs);
    }
    // Were a record lost after its message had left, the line would be sent again under a new id.
    if (scan.accepted.length > 0) await context.store.sync();
    const { accepted, changedInboxes, againInMs } = scan;
    for (const { name, is } of crew.mustObserve ? crew.members : [])
      if (is === 'local') changedInboxes.add(name);
    crew.mustObserve = false;
    return {
      accepted,
      againInMs,
      changedInboxes: [...changedInboxes],
      hasNewFolders: this.folders.join() !== watched,
    };
  }

  /** A run that cannot be read holds up no other. */
  async #scanRun(run: Run, scan: ScanResult, hasBegun: boolean): Promise<void> {
    const [crew, { id }] = [this.#crew, run];
    if (performance.now() < (this.#failedRuns.get(id)?.retryAt ?? 0)) {
      scan.scanAgainIn(RETRY_MS);
      return;
    }
    const scanner = this.#scanners.get(id) ?? new RunScanner(crew, run);
    this.#scanners.set(id, scanner);
    try {
      await scanner.scan(scan, { isFirstScan: !hasBegun });
      this.#failedRuns.delete(id);
    } catch (error) {
      const problem = unreadable(run.folder.stateRoot, 'Cannot read a run', messageOf(error));
      this.#failedRuns.set(id, { problem, retryAt: performance.now() + RETRY_MS });
      scan.scanAgainIn(RETRY_MS);
      // Lines have been read that may not have been dealt with, and the records know which.
      crew.forget(id);
      this.#scanners.set(id, new RunScanner(crew, crew.run(id)));
    }
  }
}
