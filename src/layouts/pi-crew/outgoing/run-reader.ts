import { hasCode, messageOf, PostriderError } from '../../../core/errors.js';
import { compareText } from '../../../core/text/text.js';
import type { Crew } from '../crew.js';
import { LogCursor, type RawLine } from '../files/log-cursor.js';
import { linesInRow } from '../files/rows.js';
import type { Log } from '../files/run-folder.js';
import { type Line, readLine, withFields } from '../line-format.js';
import { digest } from '../records.js';
import type { Run } from '../run.js';
import type { ScanResult } from './scan-result.js';

/** A last line with no newline is taken once it has been left alone this long, if it is whole. */
const QUIET_MS = 2000;

export interface FoundLine {
  log: Log;
  file: string;
  number: number;
  line: Line & { id: string };
  /** The line had none, and got one of ours. */
  hasOurId: boolean;
}

interface Found {
  found: FoundLine[];
  hasMore: boolean;
}

/** Gives the lines that a run's logs have gained. After a rewrite or a restart it gives old ones again. */
export class RunReader {
  readonly #crew: Crew;
  readonly #run: Run;
  /** By the log's name. `repeats` says how often each steer with no id has come so far in the file. */
  readonly #followed = new Map<string, { cursor: LogCursor; repeats: Map<string, number> }>();

  constructor(crew: Crew, run: Run) {
    this.#crew = crew;
    this.#run = run;
  }

  rewind(log: string): void {
    this.#followed.delete(log);
  }

  /** In each file's own order, and between files by the times in the lines. */
  read(logs: Log[], scan: ScanResult): Found {
    const timed: { time: string; found: FoundLine }[] = [];
    let hasMore = false;
    for (const log of logs) {
      const chunk = this.#inOrderOfWriting(log, this.#readOn(log, scan));
      let time = '';
      for (const found of chunk.found) {
        if ((found.line.time ?? '') > time) time = found.line.time ?? '';
        timed.push({ time, found });
      }
      hasMore ||= chunk.hasMore;
    }
    if (hasMore) scan.scanAgainIn(0);
    return { found: timed.sort((a, b) => compareText(a.time, b.time)).map(({ found }) => found), hasMore };
  }

  /** A line that met our rewrite of its file is added late, and no later line may leave before it. */
  #inOrderOfWriting(log: Log, chunk: Found): Found {
    if (log.holds !== 'mail' || chunk.found.length === 0) return chunk;
    const writer = this.#run.writer(log.name);
    if (writer.hasLateLines) {
      this.rewind(log.name);
      return { found: [], hasMore: true };
    }
    const isLate = ({ line }: FoundLine): boolean => writer.recovered.has(line.id);
    const found = chunk.found.filter((one) => !isLate(one));
    for (const late of chunk.found.filter(isLate)) {
      const after = writer.recovered.get(late.line.id);
      found.splice(found.findIndex(({ line }) => line.id === after) + 1, 0, late);
    }
    return { ...chunk, found };
  }

  #readOn(log: Log, scan: ScanResult): Found {
    const file = this.#run.folder.pathOf(log);
    const followed = this.#followed.get(log.name) ?? {
      cursor: new LogCursor(file),
      repeats: new Map<string, number>(),
    };
    this.#followed.set(log.name, followed);
    try {
      const { lines, isFromTheTop, hasMore, unended } = followed.cursor.read();
      if (isFromTheTop) followed.repeats.clear();
      const found = lines.flatMap((raw) => this.#parse(log, raw, followed.repeats));
      const waitMs = unended ? unended.sinceMs + QUIET_MS - performance.now() : 0;
      if (waitMs > 0) scan.scanAgainIn(waitMs);
      const last = unended && waitMs <= 0 ? this.#parse(log, unended, new Map(followed.repeats)) : [];
      return { found: [...found, ...last], hasMore };
    } catch (error) {
      if (!(error instanceof PostriderError) && !hasCode(error, 'EACCES', 'EPERM', 'ELOOP')) throw error;
      this.#run.noteUnreadable(file, messageOf(error));
      return { found: [], hasMore: false };
    }
  }

  #parse(log: Log, raw: RawLine, repeats: Map<string, number>): FoundLine[] {
    const { file, number } = raw;
    const rows = this.#orReport(raw, `${file}:${number}`, () => linesInRow(raw.text())).flat();
    const parseRow = (row: string): FoundLine => ({
      log,
      file,
      number,
      ...withId(readLine(row, log.holds), repeats),
    });
    return rows.filter(Boolean).flatMap((row) => this.#orReport(raw, row, () => parseRow(row)));
  }

  /** `text` tells one bad line from another. */
  #orReport<T>({ file, number }: RawLine, text: string, read: () => T): T[] {
    try {
      return [read()];
    } catch (error) {
      if (!(error instanceof PostriderError)) throw error;
      const cause = error.message.replace('at line 1, column', 'at column');
      this.#crew.reportBadInput(this.#run, { file, line: number, cause, text });
      return [];
    }
  }
}

function withId(line: Line, repeats: Map<string, number>): Pick<FoundLine, 'line' | 'hasOurId'> {
  if (line.id !== undefined) return { line: { ...line, id: line.id }, hasOurId: false };
  const same = digest(line.time, line.body);
  const earlier = repeats.get(same) ?? 0;
  repeats.set(same, earlier + 1);
  const id = `steer_${digest(same, earlier)}`;
  return { line: { ...line, id, text: withFields(line.text, { id }) }, hasOurId: true };
}
