import { hasCode, PostriderError } from '../../../core/errors.js';
import { fieldsIn } from '../../../core/text/json-text.js';
import { DEFAULT_PRIORITY } from '../../../core/mail/message.js';
import { type Crew, isPiCrewPeer } from '../crew.js';
import { FileCursor } from '../files/log-cursor.js';
import { fieldOf, LEADER, nameIn } from '../line-format.js';
import type { WaitRecord } from '../records.js';
import { EVENTS, type RunState, type CrewTask } from '../run-state.js';
import type { Run } from '../run.js';
import { updateDraft } from '../wire.js';
import type { ScanResult } from './scan-result.js';
import type { FoundLine } from './run-reader.js';

/** If the team has an agent of this name, it alone gets the workers' questions. */
const QUESTIONS_AGENT = 'questions';
/** The tool logs a question just after it has made the task wait. */
const EVENT_LAG_MS = 2000;

/** Makes a question of each wait, for the agents outside pi-crew, which cannot see the run. */
export class CrewQuestions {
  readonly #crew: Crew;
  readonly #run: Run;
  /** Each task's latest message to the leader, for the described dialect, whose waits have no text. */
  readonly #lastMessages = new Map<string, string>();
  readonly #noEventSince = new Map<string, number>();

  constructor(crew: Crew, run: Run) {
    this.#crew = crew;
    this.#run = run;
  }

  see({ line, log }: FoundLine): void {
    const [from, to] = [line.from, line.to].map((address) => nameIn(address ?? '', this.#run.id));
    if (from && to === LEADER) this.#lastMessages.set(from, line.body);
    const task = this.#run.task(fieldOf(line, 'kind') === 'response' ? (log.task ?? to) : undefined);
    // The tool's own `respond` has been here, and the task waits on until its worker has read that.
    if (!task?.wait?.questionId || task.wait.questionId !== fieldOf(line, 'questionId')) return;
    const record = this.#recordOf(task);
    if (!record.answerId) this.#crew.records.waits.put(this.#keyOf(task), { ...record, answerId: line.id });
  }

  /** `before` is the state from before the logs were read to their ends. A later wait's message may be unread. */
  review(scan: ScanResult, before: RunState | undefined): void {
    const { waits } = this.#crew.records;
    const { tasks = [], isLive } = this.#run.state;
    for (const task of tasks) {
      const [key, run] = [this.#keyOf(task), this.#run.id];
      const record = waits.get(key);
      if (record?.untold !== undefined && this.#crew.isLocal(task.id)) {
        const { key: waitKey, answerId: id = '', untold: body } = record;
        scan.add(
          updateDraft(task.id, LEADER, { type: 'answered', run, task: task.id, key: waitKey, id, body }),
        );
        waits.put(key, { ...record, untold: undefined });
      }
      if (record && record.key !== task.wait?.key) waits.delete(key);
      if (!task.wait || !isLive || this.#run.isMirrored) continue;
      if (before?.tasks?.find(({ id }) => id === task.id)?.wait?.key === task.wait.key) this.#ask(task, scan);
      else scan.scanAgainIn(0);
    }
  }

  #ask(task: CrewTask, scan: ScanResult): void {
    const crew = this.#crew;
    const record = this.#recordOf(task);
    const from = [task.id, LEADER].find((name) => crew.isLocal(name));
    const others = crew.members.filter(
      (one) => one.is === 'remote' && !isPiCrewPeer(one) && one.name !== task.id,
    );
    const dedicated = others.filter(({ name }) => name === QUESTIONS_AGENT);
    const to = (dedicated.length > 0 ? dedicated : others).map(({ name }) => name);
    if ((record.questionTeamId ?? record.answerId) !== undefined || !from || to.length === 0) return;
    const event = this.#eventOf(task);
    const since = this.#noEventSince.get(record.key) ?? performance.now();
    if (!event && task.wait?.questionId && performance.now() - since < EVENT_LAG_MS) {
      this.#noEventSince.set(record.key, since);
      scan.scanAgainIn(100);
      return;
    }
    this.#noEventSince.delete(record.key);
    const { id: runId } = this.#run;
    const body = event?.message ?? this.#lastMessages.get(task.id) ?? `Task ${task.id} waits for an answer.`;
    const questionId = task.wait?.questionId;
    const data = JSON.stringify({ runId, taskId: task.id, questionId, options: event?.options });
    const id = scan.add({ from, to, kind: 'question', priority: DEFAULT_PRIORITY, content: { body, data } });
    crew.records.references.put(id, { run: runId, askedBy: task.id, waitKey: record.key });
    const asked = { type: 'asked', run: runId, task: task.id, key: record.key, teamId: id } as const;
    if (isPiCrewPeer(crew.member(task.id))) scan.add(updateDraft(LEADER, task.id, asked));
    crew.records.waits.put(this.#keyOf(task), { ...record, questionTeamId: id });
  }

  /** The question's text is nowhere else. */
  #eventOf({ id, wait }: CrewTask): { message: string; options?: unknown } | undefined {
    const cursor = new FileCursor(this.#run.folder.path(EVENTS));
    let found: { message: string; options?: unknown } | undefined;
    try {
      for (let hasMore = true; hasMore;) {
        const chunk = cursor.read();
        for (const { text } of [...chunk.lines, ...(chunk.unended ? [chunk.unended] : [])]) {
          const { type, taskId, message, data } = fieldsIn(text());
          if (taskId !== id || typeof message !== 'string') continue;
          const { questionId, options } = fieldsIn(JSON.stringify(data));
          const isAsked = wait?.questionId
            ? type === 'ask.requested' && questionId === wait.questionId
            : type === 'supervisor.contact';
          if (isAsked) found = { message, options };
          else if (type === 'task.responded') found = undefined;
        }
        ({ hasMore } = chunk);
      }
    } catch (error) {
      if (!(error instanceof PostriderError) && !hasCode(error, 'EACCES', 'ELOOP')) throw error;
    }
    return found;
  }

  #keyOf({ id }: CrewTask): string {
    return `${this.#run.id}/${id}`;
  }

  #recordOf(task: CrewTask): WaitRecord {
    const record = this.#crew.records.waits.get(this.#keyOf(task));
    return record && record.key === task.wait?.key ? record : { key: task.wait?.key ?? '' };
  }
}
