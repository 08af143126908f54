import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { git } from '../../code/repositories.js';
import { nowMs } from '../history.js';
import { persistently } from './persistently.js';

const MEAN_GAP_MS = 250;
const TTL_MS = 1500;
const WITH_CODE_EVERY = 8;

const identityOf = ({ subject, id, createdAt }) => ({ task: subject, made: `${id} ${createdAt}` });

/** Undefined if the board no longer has that very task. */
export async function lookUp(tasks, task) {
  const now = await persistently(() => tasks.get(task.id)).catch((error) => {
    if (error.code !== 'not_found') throw error;
  });
  return now?.subject === task.subject && now.createdAt === task.createdAt ? now : undefined;
}

/** Undefined if the task's files have gone with the store. */
async function unlessWiped(tasks, task, call) {
  try {
    return await persistently(call);
  } catch (error) {
    if (await lookUp(tasks, task)) throw error;
  }
}

/** Adds tasks, and follows each to its end. */
export class Author {
  #tasks;
  #record;
  #repository;
  #open = new Set();
  #finished = [];

  constructor(tasks, record, repository) {
    this.#repository = repository;
    this.#tasks = tasks;
    this.#record = record;
    void this.#follow();
  }

  async write(random, ending) {
    // The last is added once the faults are over.
    for (let n = 1, isLast = false; !isLast; n++) {
      isLast = ending.aborted;
      const subject = `t${n}`;
      this.#record('adding', { task: subject });
      const codeFrom = isLast || n % WITH_CODE_EVERY === 0 ? this.#repository : undefined;
      const task = await persistently(() =>
        this.#tasks.create({ subject, codeFrom, maxAttempts: 100, idempotencyKey: subject }),
      );
      this.#record('added', identityOf(task));
      this.#open.add(task);
      await sleep(random.between(0, 2 * MEAN_GAP_MS));
    }
  }

  /** A result may have been replaced, or a task lost, after it was first seen. */
  async reread() {
    for (const task of this.#finished.splice(0)) await this.#look(task);
  }

  async #follow() {
    for (;;) {
      for (const task of [...this.#open]) await this.#look(task);
      await sleep(1000);
    }
  }

  async #look(task) {
    const now = await lookUp(this.#tasks, task);
    if (now && now.status !== 'completed') {
      if (!this.#open.has(task)) this.#record('missing', { ...identityOf(task), status: now.status });
      return;
    }
    if (now?.code && this.#open.has(task)) await this.#pull(now);
    if (now) this.#record('finished', { ...identityOf(task), fence: now.fence, result: now.result });
    else this.#record('missing', identityOf(task));
    if (this.#open.delete(task) && now) this.#finished.push(task);
  }

  async #pull(task) {
    const folder = this.#repository;
    const pulled = await unlessWiped(this.#tasks, task, () => this.#tasks.pull(task.id, { folder }));
    if (pulled?.task.createdAt !== task.createdAt) return;
    const result = pulled.commit && git(folder, 'show', `${pulled.commit}:result.txt`);
    this.#record('pulled', { ...identityOf(task), fence: task.fence, result });
  }
}

/** Now and then it lets a lease run out, waits for the next holder, and then goes on as if nothing had happened. */
export async function claimForEver(tasks, { name, record, random, scratch }) {
  async function underLease(task, type, call, facts) {
    const lease = { ...identityOf(task), fence: task.fence };
    const askedAtMs = nowMs();
    try {
      await persistently(call);
      record(type, { ...lease, askedAtMs, ...facts });
    } catch (error) {
      if (!['lease_lost', 'not_found'].includes(error.code)) throw error;
      record('refused', lease);
    }
  }

  async function commitOf(task, result) {
    const workTree = mkdtempSync(join(scratch, 'tree-'));
    try {
      await tasks.checkOut(task, workTree);
      writeFileSync(join(workTree, 'result.txt'), result);
      return await tasks.uploadOutputs(task, { workTree });
    } finally {
      rmSync(workTree, { recursive: true });
    }
  }

  async function finish(task) {
    const result = `${task.subject} ${task.fence} ${name}`;
    if (random.chance(0.5)) await underLease(task, 'renewed', () => tasks.renew(task), { ttlMs: TTL_MS });
    const outputs = task.code && (await unlessWiped(tasks, task, () => commitOf(task, result)));
    if (task.code && !outputs) return;
    await underLease(task, 'accepted', () => tasks.complete(task, { result, outputs }), { result });
  }

  async function oversleep(task) {
    do await sleep(200);
    while ((await lookUp(tasks, task))?.fence === task.fence);
    await finish(task);
  }

  for (;;) {
    const askedAtMs = nowMs();
    const task = await persistently(() =>
      tasks.claim({ instance: name, ttlMs: TTL_MS, waitMs: 500, takesCode: random.chance(0.3) }),
    );
    if (!task) continue;
    record('held', { ...identityOf(task), fence: task.fence, by: name, askedAtMs, ttlMs: TTL_MS });
    if (task.fence === 1 && random.chance(0.2)) void oversleep(task);
    else await sleep(random.between(0, 400)).then(() => finish(task));
  }
}
