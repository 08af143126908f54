import type { Crew } from '../crew.js';
import type { Line } from '../line-format.js';
import type { Run } from '../run.js';
import type { ScanResult } from './scan-result.js';
import { sendLineUpdates } from './line-updates.js';
import { CrewQuestions } from './questions.js';
import { notePendingSteers } from './respawns.js';
import { route } from './routing.js';
import { RunReader } from './run-reader.js';
import { StateSharing } from './state-sharing.js';

/** A run that has ended is not watched, and is scanned no more often than this. */
const ENDED_SCAN_MS = 1000;

/** Finds all that one run has to send: its state, new lines, updates of old ones, and questions, in that order. */
export class RunScanner {
  readonly run: Run;
  /** The folders to watch. */
  folders: string[] = [];
  readonly #crew: Crew;
  readonly #reader: RunReader;
  readonly #sharing: StateSharing;
  readonly #questions: CrewQuestions;
  readonly #logsWithParkedLines = new Set<string>();
  #routes = '';
  #nextScanAt = 0;
  #hasMore = false;

  constructor(crew: Crew, run: Run) {
    this.#crew = crew;
    this.run = run;
    this.#reader = new RunReader(crew, run);
    this.#sharing = new StateSharing(crew, run);
    this.#questions = new CrewQuestions(crew, run);
  }

  async scan(scan: ScanResult, { isFirstScan }: { isFirstScan: boolean }): Promise<void> {
    const [crew, run] = [this.#crew, this.run];
    const { state } = run;
    const { isLive } = state;
    if (!isLive && !this.#hasMore && performance.now() < this.#nextScanAt) return;
    this.#nextScanAt = isLive ? 0 : performance.now() + ENDED_SCAN_MS;
    const { logs, folders } = run.folder.list();
    for (const log of logs)
      if (log.holds === 'mail' && (await run.writer(log.name).recoverLateLines())) scan.scanAgainIn(250);
    this.folders = isLive ? folders : [];
    if (run.record?.hasEnded === isLive) crew.mustObserve = true;
    run.note({ goneAtMs: undefined, hasEnded: !isLive });
    this.#reconsiderParkedLines();
    if (!run.isMirrored) notePendingSteers(crew.records, run);

    const seen = new Map<string, Line | undefined>(
      [...run.deliveries.takeChanged()].map((id) => [id, undefined]),
    );
    if (run.deliveries.corruption) crew.reportBadInput(run, run.deliveries.corruption);
    const { found, hasMore } = this.#reader.read(logs, scan);
    this.#hasMore = hasMore;
    run.endScan();
    this.#sharing.share(scan);
    const shareStateWith = (agent: string): void => this.#sharing.share(scan, agent);
    for (const one of found) {
      const record = route(crew, run, one, { scan, isFirstScan, shareStateWith });
      // A refused line may also become sendable when the team changes, as when its sender moves here.
      if (!record || record.isParked) this.#logsWithParkedLines.add(one.log.name);
      if (!record || one.log.holds !== 'mail') continue;
      seen.set(one.line.id, one.line);
      this.#questions.see(one);
    }
    sendLineUpdates(crew, run, seen, scan);
    this.#questions.review(scan, hasMore ? undefined : state);
  }

  /** Its folder has gone. */
  end(scan: ScanResult): void {
    this.run.note({ goneAtMs: Date.now() });
    this.#crew.mustObserve = true;
    this.#sharing.shareEnd(scan);
  }

  #reconsiderParkedLines(): void {
    const names = this.#crew.members.map(({ name, is }) => `${name} ${is}`);
    const routes = [this.run.isMirrored, this.#crew.knowsAllMembers, ...names].join();
    if (routes === this.#routes) return;
    this.#routes = routes;
    for (const log of this.#logsWithParkedLines) this.#reader.rewind(log);
    this.#logsWithParkedLines.clear();
  }
}
