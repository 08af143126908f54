import { createHash } from 'node:crypto';
import { rmdirSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { isRealPath, namesIn, removeFile, statOf } from '../../platform/fs/confined-files.js';
import { assertMounted } from '../kit/mount-root.js';
import { syncPath } from '../../platform/fs/durable-files.js';
import { InboxMarker } from '../kit/incoming/inbox-marker.js';
import type { IncomingDelivery, Mount, Progress, Staged, Ticket } from '../port/mount.js';
import { onePerName } from '../kit/one-per-name.js';
import { RenameDelivery } from '../kit/incoming/rename-delivery.js';
import type { Replies } from '../kit/replies.js';
import type { Prompt } from '../port/waking.js';
import { ENDING, fingerprintOf, handoffText, isHandoffName, parseHandoff } from './handoff/format.js';
import { handoffsOf, PRIVATE, type Swarm, textAt } from './swarm.js';
import { handoffFor, type NamedHandoff } from './handoff/translation.js';

const WAKE_TEXT = 'You have new handoff mail. If idle, run ready_for_next.sh.';
const STAGES = ['new', 'in_process', 'completed'] as const;
type Stage = (typeof STAGES)[number];

/** One role's inbox. A file name that arrives a second time leaves the role stuck, so none does. */
export class RoleInbox {
  readonly #swarm: Swarm;
  readonly #agent: string;
  readonly #replies: Replies;
  readonly #delivery: RenameDelivery;
  /** By the folder of new mail, since a launch may give the role another worktree. */
  readonly #markers: (folder: string) => InboxMarker;
  /** Whatever has come later than this was not put there by the relay. */
  #lastCommitMs = Date.now();

  constructor(swarm: Swarm, agent: string, replies: Replies) {
    this.#swarm = swarm;
    this.#agent = agent;
    this.#replies = replies;
    this.#delivery = new RenameDelivery(swarm.root, [...PRIVATE, 'staging', agent]);
    this.#markers = onePerName((folder) => new InboxMarker(swarm.root, folder.split('/')));
  }

  async stage(deliveries: IncomingDelivery[]): Promise<Staged[]> {
    assertMounted(this.#swarm.root);
    const worktree = this.#swarm.worktreeOf(this.#agent);
    // git would refuse to put a worktree in a folder that the relay had made.
    const reason = `Its worktree ${this.#swarm.path(...worktree)} is not there yet: launch the swarm`;
    if (!isRealPath(this.#swarm.path(...worktree))) return deliveries.map(() => ({ result: 'wait', reason }));
    const inBatch = new Map<string, string>();
    return this.#marker.addToTickets(() =>
      this.#delivery.stage(deliveries, (delivery) => {
        const handoff = handoffFor(delivery, this.#agent, this.#replies);
        const { name, isRepeat } = this.#nameFor(handoff, inBatch);
        inBatch.set(name, fingerprintOf(handoff));
        return isRepeat ? { result: 'staged', ticket: { name } } : { name, text: handoffText(handoff) };
      }),
    );
  }

  async commit(tickets: Ticket[]): Promise<void> {
    const files = tickets.filter(({ staged }) => staged);
    // With none, as while the worktree is missing, no folder may be made.
    if (files.length === 0) return;
    this.#lastCommitMs = Date.now();
    await this.#delivery.commit(files, await this.#marker.unreadFolder());
  }

  commitStatus(ticket: Ticket): ReturnType<Mount['commitStatus']> {
    const has = (name: string): boolean => this.#find(name) !== undefined;
    if (!ticket.staged) return Promise.resolve(has(ticket.name ?? '') ? 'committed' : 'not committed');
    return this.#delivery.commitStatus(ticket, { has, folder: () => this.#marker.unreadFolder() });
  }

  discardStaged(): Promise<void> {
    return this.#delivery.discardStaged();
  }

  observe(delivered: ReadonlyMap<string, { ticket: Ticket }>): Promise<Progress[]> {
    assertMounted(this.#swarm.root);
    const inbox = this.#inbox();
    const hasInbox = isRealPath(inbox);
    const untouched = new Set(namesIn(join(inbox, 'new')));
    const seen = [...delivered].flatMap(([id, { ticket }]): Progress[] => {
      // Without a mark, what has gone with the whole inbox would pass for taken.
      if (!hasInbox && !ticket.mark) return [];
      const name = ticket.name ?? '';
      const stage = untouched.has(name) ? 'new' : this.#find(name, inbox)?.stage;
      if (stage === 'new') return [];
      return [{ id, state: stage === 'completed' ? 'done' : 'taken', final: stage !== 'in_process' }];
    });
    return this.#marker.detectLosses(seen, delivered);
  }

  async withdraw({ name = '' }: Ticket, { evenIfTaken }: { evenIfTaken: boolean }): Promise<boolean> {
    for (;;) {
      const found = this.#find(name);
      if (!found || found.stage === 'completed' || (found.stage === 'in_process' && !evenIfTaken))
        return false;
      if (!removeFile(found.path)) continue;
      const folder = dirname(found.path);
      await syncPath(folder);
      // The helper would take an empty batch for the role's current work.
      if (basename(folder).startsWith('batch_') && namesIn(folder).length === 0) rmdirSync(folder);
      return true;
    }
  }

  /** A role with work in hand claims the next when it is done. */
  prompt(): Prompt | undefined {
    const inbox = this.#inbox();
    const [key] = namesIn(join(inbox, 'new')).filter(isHandoffName).sort();
    const isBusy = namesIn(join(inbox, 'in_process')).some(
      (name) => isHandoffName(name) || name.startsWith('batch_'),
    );
    if (key === undefined || isBusy) return undefined;
    // The daemon wakes a role for each handoff that it delivers itself.
    const writtenAtMs = statOf(join(inbox, 'new', key))?.mtimeMs ?? 0;
    const isDaemons = Math.floor(writtenAtMs) > this.#lastCommitMs && this.#swarm.daemon.isRunning;
    return { key, text: WAKE_TEXT, announcedAtMs: isDaemons ? writtenAtMs : undefined };
  }

  /** The daemon may have delivered this very handoff. Another of the same name gets a name of its own. */
  #nameFor(handoff: NamedHandoff, inBatch: Map<string, string>): { name: string; isRepeat: boolean } {
    const fingerprint = fingerprintOf(handoff);
    const other = `${handoff.name.slice(0, -ENDING.length).slice(0, 200)}_${createHash('sha256').update(fingerprint).digest('hex').slice(0, 8)}${ENDING}`;
    const there = inBatch.get(handoff.name) ?? this.#fingerprintAt(handoff.name);
    if (there === undefined || there === fingerprint)
      return { name: handoff.name, isRepeat: there !== undefined };
    return { name: other, isRepeat: inBatch.has(other) || this.#find(other) !== undefined };
  }

  #fingerprintAt(name: string): string | undefined {
    for (let found = this.#find(name); found; found = this.#find(name)) {
      const text = textAt(found.path);
      if (text !== undefined) return fingerprintOf(parseHandoff(text));
    }
    return undefined;
  }

  /** Searches in the direction in which files move, so that a moving file is seen somewhere. */
  #find(name: string, inbox = this.#inbox()): { stage: Stage; path: string } | undefined {
    for (const stage of STAGES) {
      const folder = join(inbox, stage);
      const at = (...names: string[]): string | undefined =>
        statOf(join(folder, ...names, name))?.isFile() ? join(folder, ...names, name) : undefined;
      let path = at();
      const batches =
        path || stage === 'new' ? [] : namesIn(folder).filter((other) => /^batch_[^.]*$/.test(other));
      for (const batch of batches.sort().reverse()) path ??= at(batch);
      if (path) return { stage, path };
    }
    return undefined;
  }

  #inbox(): string {
    return this.#swarm.path(...handoffsOf(this.#swarm.worktreeOf(this.#agent), 'inbox'));
  }

  get #marker(): InboxMarker {
    return this.#markers(handoffsOf(this.#swarm.worktreeOf(this.#agent), 'inbox', 'new').join('/'));
  }
}
