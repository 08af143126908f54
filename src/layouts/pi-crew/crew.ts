import { Mutex } from 'async-mutex';
import { printable } from '../../core/text/text.js';
import { assertMounted } from '../kit/mount-root.js';
import type { Member, MountContext } from '../port/mount-context.js';
import { runIdsIn } from './files/run-folder.js';
import { LAYOUT_NAME, LEADER } from './line-format.js';
import { digest, type Records, recordsIn } from './records.js';
import { type BadInput, Run } from './run.js';

export const isPiCrewPeer = (member: Member | undefined): boolean =>
  member?.is === 'remote' && member.layout === LAYOUT_NAME;

/** What the parts of one mount share: its runs, its records and who is in the team. */
export class Crew {
  readonly root: string;
  readonly context: MountContext;
  readonly records: Records;
  /** Several agents' inboxes can bring a run's state at once. */
  readonly mirrorMutex = new Mutex();
  readonly #runs = new Map<string, Run>();
  #members = new Map<string, Member>();
  /** Only the hub can say that a name is unknown. */
  knowsAllMembers = false;
  /** Something other than a line's status has changed what can be said of delivered mail, such as the end of a run. */
  mustObserve = false;

  constructor(root: string, context: MountContext) {
    this.root = root;
    this.context = context;
    this.records = recordsIn(context.store);
  }

  /** Call before each piece of work. Returns the runs that have folders, oldest first. */
  refresh(): Run[] {
    assertMounted(this.root);
    this.#members = new Map(this.context.members().map((member) => [member.name, member]));
    this.knowsAllMembers = this.context.isConnected();
    const ids = runIdsIn(this.root);
    for (const id of this.#runs.keys()) if (!ids.includes(id)) this.#runs.delete(id);
    return ids.map((id) => this.run(id)).filter(({ folder }) => folder.exists);
  }

  run(id: string): Run {
    const run = this.#runs.get(id) ?? new Run(this, id);
    this.#runs.set(id, run);
    return run;
  }

  /** Drops what has been read of a run's files. */
  forget(id: string): void {
    this.#runs.delete(id);
  }

  get members(): Member[] {
    return [...this.#members.values()];
  }

  member(name: string | undefined): Member | undefined {
    return name === undefined ? undefined : this.#members.get(name);
  }

  isLocal(name: string | undefined): name is string {
    return this.member(name)?.is === 'local';
  }

  get holdsLeader(): boolean {
    return this.isLocal(LEADER);
  }

  /** Who sends what the tool writes under a name that is nobody's, such as `api`. */
  defaultSenderFor(task: string | undefined): string | undefined {
    return [LEADER, task, ...this.#members.keys()].find((name) => this.isLocal(name));
  }

  /** Logs what is wrong in one of the run's files, and tells the agent if there is one: once, even across restarts. */
  reportBadInput(run: Run, { file, line, cause, text, agent }: BadInput): void {
    const key = `${run.id}/${digest(text ?? file, cause)}`;
    if (this.records.reported.get(key)) return;
    this.records.reported.put(key, true);
    const what = line === undefined ? 'Cannot read a file of a run' : 'A line is not sent';
    this.context.log.warn({ file: printable(file), line, cause }, what);
    if (agent) this.notify(agent, run.id, `Not sent: line ${line ?? 0} of ${file}. ${cause}`);
  }

  notify(agent: string, runId: string, body: string): void {
    this.context.notify(agent, body, JSON.stringify({ runId }));
  }
}
