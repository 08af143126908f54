import { z } from 'zod';
import { PostriderError } from '../../../core/errors.js';
import { identityOf, statOf } from '../../../platform/fs/confined-files.js';
import type { IncomingDelivery, Mount, Progress, Staged, Ticket } from '../../port/mount.js';
import { onePerName } from '../../kit/one-per-name.js';
import type { Prompt } from '../../port/waking.js';
import type { Crew } from '../crew.js';
import { logNamed } from '../files/run-folder.js';
import { lineKey } from '../records.js';
import { commitPlans } from './commit-plans.js';
import type { Plan } from './plan.js';
import { type Arrival, planFor } from './planner.js';

/** A run's state comes from the leader, and mail from elsewhere can overtake it. */
const STATE_GRACE_MS = 3000;

const ticketSchema = z.object({ plan: z.string(), run: z.string(), line: z.string().optional() });

/** Mail for this mount's agents. Staging journals a plan, so no file is touched before the commit. */
export class Deliveries {
  readonly #crew: Crew;
  readonly #waitingSince = new Map<string, number>();
  /** By agent. */
  readonly #oldestUnread = new Map<string, { id: string; run: string }>();

  constructor(crew: Crew) {
    this.#crew = crew;
  }

  async stage(agent: string, deliveries: IncomingDelivery[]): Promise<Staged[]> {
    const crew = this.#crew;
    const results: Staged[] = [];
    const heldSenders = new Set<string>();
    let runs = crew.refresh();
    for (const { message } of deliveries) {
      const result: Staged = heldSenders.has(message.from)
        ? { result: 'wait', reason: 'Earlier mail waits' }
        : await this.#stage({ crew, runs, agent, message });
      if (result.result === 'wait') heldSenders.add(message.from);
      if (message.kind === 'notice') runs = crew.refresh();
      results.push(result);
    }
    return results;
  }

  async commit(tickets: Ticket[]): Promise<void> {
    const { plans } = this.#crew.records;
    const keys = tickets.map((ticket) => ticketSchema.parse(ticket).plan);
    this.#crew.refresh();
    const staged = keys.flatMap((key) => plans.get(key) ?? []);
    await commitPlans(this.#crew, staged);
    for (const key of keys) plans.delete(key);
    this.#crew.context.collectSoon();
  }

  /** A delivery that has begun is finished here. */
  async commitStatus(ticket: Ticket): ReturnType<Mount['commitStatus']> {
    this.#crew.refresh();
    const plan = this.#crew.records.plans.get(ticketSchema.parse(ticket).plan);
    if (!plan) return 'committed';
    const [first] = plan.lines;
    // Staged afresh, an update comes after the lines that it may be about.
    if (!first && !plan.answer) return 'not committed';
    const run = this.#crew.run(plan.run);
    if (first && !(await run.writer(first.log).has(first.id))) {
      const [then, now] = [plan.witness, this.#fileState(plan)];
      const hasOnlyGrown = then?.folder === now?.folder && (then?.file ?? now?.file) === now?.file;
      return hasOnlyGrown && (then?.size ?? 0) <= (now?.size ?? 0) ? 'not committed' : 'unknown';
    }
    await this.commit([ticket]);
    return 'committed';
  }

  async discardStaged(agent: string): Promise<void> {
    const { plans } = this.#crew.records;
    for await (const [key] of plans.entries(`${agent}/`)) plans.delete(key);
  }

  /** The collector keeps the status in each line's record up to date. */
  observe(agent: string, delivered: ReadonlyMap<string, { ticket: Ticket }>): Progress[] {
    const { lines, runs } = this.#crew.records;
    const runOf = onePerName((run) => runs.get(run));
    this.#oldestUnread.delete(agent);
    return [...delivered].flatMap(([id, { ticket }]): Progress | [] => {
      const { line = '', run = '' } = ticket;
      const { status, dialect, isSteered, refusal } = lines.get(line) ?? {};
      if (status === 'acknowledged' || status === 'rejected')
        return { id, state: status === 'rejected' ? 'taken' : 'done', final: true };
      const { goneAtMs, hasEnded } = runOf(run) ?? {};
      const isFinal = status === undefined || goneAtMs !== undefined;
      if (status === 'delivered') return { id, state: 'taken', final: isFinal };
      // A steer may well have been acted on, and the tool prunes ended runs by itself.
      const isDeleted = status && isFinal && !hasEnded && !isSteered;
      const reason =
        refusal ??
        (isDeleted ? `The folder of run ${run} was deleted before it was acknowledged` : undefined);
      if (reason) return { id, state: 'lost', reason, final: true };
      if (isFinal || hasEnded) return { id, state: 'delivered', final: isFinal };
      if (!this.#oldestUnread.has(agent)) this.#oldestUnread.set(agent, { id, run });
      // The real tool's workers acknowledge nothing, even what they act on.
      return dialect === 'real' ? { id, state: 'delivered', final: false } : [];
    });
  }

  promptFor(agent: string): Prompt | undefined {
    const unread = this.#oldestUnread.get(agent);
    const text = `You have mail in the mailbox of pi-crew run ${unread?.run ?? ''}. Read it and acknowledge it.`;
    return unread && { key: unread.id, text };
  }

  async #stage(arrival: Arrival): Promise<Staged> {
    const key = `${arrival.agent}/${arrival.message.id}`;
    const since = this.#waitingSince.get(key) ?? performance.now();
    this.#waitingSince.delete(key);
    try {
      const plan = await planFor(arrival);
      this.#crew.records.plans.put(key, { ...plan, witness: this.#fileState(plan) });
      const [first] = plan.lines;
      const line = first && { line: lineKey(plan.run, logNamed(first.log), first.id) };
      return { result: 'staged', ticket: { plan: key, run: plan.run, ...line } };
    } catch (error) {
      // A file in a folder's way is for a person to move.
      if (!(error instanceof PostriderError) || error.code === 'wrong_state') throw error;
      if (error.code !== 'not_found' || performance.now() - since > STATE_GRACE_MS)
        return { result: 'refused', reason: error.message };
      this.#waitingSince.set(key, since);
      return { result: 'wait', reason: error.message };
    }
  }

  #fileState({ run, lines: [first] }: Plan): Plan['witness'] {
    if (!first) return undefined;
    const { folder } = this.#crew.run(run);
    const path = folder.pathOf(logNamed(first.log));
    return {
      folder: identityOf(folder.stateRoot) ?? '',
      file: identityOf(path),
      size: statOf(path)?.size ?? 0,
    };
  }
}
