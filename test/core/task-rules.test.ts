// Random histories against a model that recomputes everything from scratch. TASK_SEED tries other ones.
import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { TaskIndex } from '../../src/board/index/task-index.js';
import * as edits from '../../src/core/task/edits.js';
import * as leases from '../../src/core/task/leases.js';
import { create, stamped } from '../../src/core/task/task.js';

const NOW = new Date(0).toISOString();
const TTL = 5000;

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** The real rules and index, with a map where the store would be. */
class Real {
  tasks = new Map();
  revision = 0;
  index = new TaskIndex((id) => this.change(id, leases.expire));

  put(task) {
    this.tasks.set(task.id, task);
    this.index.apply({ id: task.id, revision: ++this.revision, bytes: 1, task });
  }

  /** Whether the rule allowed it. */
  change(id, rule) {
    const old = this.tasks.get(id);
    try {
      const next = rule(old);
      if (next !== old) this.put(stamped(next, this.index.get(id).revision, NOW));
      return true;
    } catch (error) {
      if (!['lease_lost', 'wrong_state'].includes(error.code)) throw error;
      return false;
    }
  }
}

class Model {
  tasks = [];
  leases = [];
  now = 0;

  at = (id) => this.tasks[id - 1];
  isOver = (task) => ['completed', 'failed', 'cancelled'].includes(task.status);
  frees = (blocker, task) =>
    blocker.deleted || blocker.status === 'completed' || (task.runAnyway && this.isOver(blocker));
  isClaimable = (task) =>
    task.status === 'pending' &&
    task.restsUntil <= this.now &&
    task.blockedBy.every((id) => this.frees(this.at(id), task));
  canFinish = (task) =>
    !this.isOver(task) &&
    (task.status !== 'pending' ||
      task.blockedBy.map(this.at).every((blocker) => this.frees(blocker, task) || this.canFinish(blocker)));
  reaches = (from, to) => from === to || this.at(from).blockedBy.some((next) => this.reaches(next, to));

  spendAttempt(task, at) {
    const status = task.attempts >= task.maxAttempts ? 'failed' : 'pending';
    Object.assign(task, { status, lease: undefined, restsUntil: at + 1000 * 2 ** (task.attempts - 1) });
    task.errors++;
  }
}

const pick = (items, n) => items[n % items.length];

const STEPS = {
  add(model, real, n, m) {
    const living = model.tasks.filter((task) => !task.deleted).map(({ id }) => id);
    const blockedBy = [
      ...new Set([n, m].filter((x) => living.length > 0 && x % 5 < 2).map((x) => pick(living, x >> 3))),
    ];
    const fields = {
      queue: pick(['a', 'b'], n >> 2),
      priority: m % 3,
      maxAttempts: 1 + (n % 3),
      runAnyway: m % 7 === 0,
      blockedBy,
    };
    const id = model.tasks.length + 1;
    model.tasks.push({ ...fields, id, status: 'pending', attempts: 0, fence: 0, errors: 0, restsUntil: 0 });
    real.put(create(real.index.nextId, { ...fields, subject: 's', description: '', createdBy: 'lead' }, NOW));
  },

  claim(model, real, n) {
    const queue = pick(['a', 'b'], n);
    const [best] = model.tasks
      .filter((task) => task.queue === queue && model.isClaimable(task))
      .sort((a, b) => a.priority - b.priority || a.id - b.id);
    expect(real.index.reserve({ queue })?.id).toBe(best?.id);
    if (!best) return;
    const lease = { id: best.id, secret: `s${model.leases.length}` };
    model.leases.push(lease);
    Object.assign(best, {
      status: 'in_progress',
      attempts: best.attempts + 1,
      fence: best.fence + 1,
      lease,
      expiresAt: model.now + TTL,
    });
    expect(
      real.change(best.id, (task) => leases.claim(task, 'ci', { secret: lease.secret, ttlMs: TTL })),
    ).toBe(true);
    real.index.unreserve(best.id);
  },

  /** With any of the last few leases, current or not. */
  useLease(model, real, n, m) {
    const lease = pick(model.leases.slice(-4), n);
    if (!lease) return;
    const task = model.at(lease.id);
    const how = pick(['complete', 'fail', 'fail', 'release', 'renew', 'ask'], m);
    const argument = {
      complete: { result: lease.secret },
      fail: 'oops',
      ask: { id: 'q', to: 'lead', body: '?' },
    }[how];
    const isRepeat = task.lastEnding === `${lease.secret} ${how}` && !(how === 'complete' && task.deleted);
    expect(real.change(lease.id, (stored) => leases[how](stored, lease.secret, argument))).toBe(
      task.lease === lease || isRepeat,
    );
    if (task.lease !== lease || (how === 'ask' && task.status === 'waiting')) return;
    if (how === 'renew' || how === 'ask')
      return void Object.assign(task, { expiresAt: model.now + TTL }, how === 'ask' && { status: 'waiting' });
    Object.assign(task, { lease: undefined, lastEnding: `${lease.secret} ${how}` });
    if (how === 'complete') Object.assign(task, { status: 'completed', result: lease.secret });
    if (how === 'release')
      Object.assign(task, { status: 'pending', attempts: task.attempts - 1, restsUntil: 0 });
    if (how === 'fail') model.spendAttempt(task, model.now);
  },

  edit(model, real, n, m) {
    const task = pick(
      model.tasks.filter((other) => !other.deleted),
      n,
    );
    if (!task) return;
    const how = pick(['cancel', 'retry', 'retry', 'respond', 'delete'], m);
    const rule = {
      delete: (stored) => edits.remove(stored, 'deleted', 'lead'),
      respond: (stored) => leases.closeQuestion(stored, 'q', 'lead'),
    }[how];
    const isAllowed =
      {
        cancel: !['completed', 'failed'].includes(task.status),
        retry: ['failed', 'cancelled'].includes(task.status),
      }[how] ?? true;
    expect(real.change(task.id, rule ?? ((stored) => edits[how](stored, 'lead')))).toBe(isAllowed);
    if (!isAllowed) return;
    if (how === 'respond' && task.status === 'waiting')
      Object.assign(task, { status: 'in_progress', expiresAt: model.now + TTL });
    if (how === 'retry') Object.assign(task, { status: 'pending', attempts: 0, restsUntil: 0 });
    if (how === 'delete') Object.assign(task, { deleted: true, blockedBy: [] });
    if (['cancel', 'delete'].includes(how) && !model.isOver(task))
      Object.assign(task, { status: 'cancelled', lease: undefined });
  },

  block(model, real, n, m) {
    const idle = model.tasks.filter((task) => task.status === 'pending' && task.restsUntil === 0);
    const [task, blocker] = [
      pick(idle, n),
      pick(
        model.tasks.filter((other) => !other.deleted),
        m,
      ),
    ];
    if (!task) return;
    const isCycle = model.reaches(blocker.id, task.id);
    expect(real.index.dependencies.cycleThrough(task.id, [blocker.id]) !== undefined).toBe(isCycle);
    if (isCycle) return;
    real.change(task.id, (stored) => edits.update(stored, { addBlockers: [blocker.id] }, 'lead'));
    task.blockedBy = [...new Set([...task.blockedBy, blocker.id])];
  },

  tick(model, _real, n) {
    const ms = pick([999, 1000, 2000, 4000], n);
    model.now += ms;
    for (const task of model.tasks)
      if (task.lease && task.expiresAt <= model.now) model.spendAttempt(task, task.expiresAt);
    vi.advanceTimersByTime(ms);
  },
};

function expectAgreement(model, real) {
  const shape = (task, isClaimable, isStuck, { errors, result }) =>
    [
      task.id,
      task.status,
      task.attempts,
      task.fence,
      Boolean(task.lease),
      isClaimable,
      isStuck,
      errors,
      result,
    ].join();
  const stuck = real.index.dependencies.stuck();
  const seen = [...real.tasks.values()].map((task) =>
    shape(task, real.index.get(task.id).claimable, stuck.has(task.id), {
      errors: task.errors.length,
      result: task.result,
    }),
  );
  const expected = model.tasks.map((task) =>
    shape(
      task,
      model.isClaimable(task),
      task.status === 'pending' && !model.canFinish(task),
      task.deleted ? { errors: 0 } : task,
    ),
  );
  for (const queue of ['a', 'b']) {
    seen.push(real.index.canStillFinish(queue));
    expected.push(model.tasks.some((task) => task.queue === queue && model.canFinish(task)));
  }
  expect(seen.join('\n')).toBe(expected.join('\n'));
}

test('the task rules and the index agree with the model after every step', () => {
  const names = [
    'add',
    'add',
    'claim',
    'claim',
    'claim',
    'useLease',
    'useLease',
    'useLease',
    'edit',
    'block',
    'tick',
  ];
  const number = fc.noBias(fc.nat(10_000));
  const steps = fc.array(fc.tuple(fc.noBias(fc.constantFrom(...names)), number, number), {
    maxLength: 120,
    size: 'max',
  });
  const statusesMet = new Set();
  const property = fc.property(steps, (history) => {
    const [model, real] = [new Model(), new Real()];
    try {
      for (const [name, n, m] of history) {
        STEPS[name](model, real, n, m);
        expectAgreement(model, real);
        for (const { status } of model.tasks) statusesMet.add(status);
      }
    } finally {
      real.index.close();
    }
  });
  fc.assert(property, { seed: Number(process.env.TASK_SEED ?? 1), numRuns: 400 });
  expect(statusesMet.size).toBe(6);
});

test('a repeated ending changes nothing, and a different one is refused', () => {
  const fields = {
    queue: 'a',
    subject: 's',
    description: '',
    priority: 50,
    maxAttempts: 3,
    blockedBy: [],
    createdBy: 'lead',
  };
  const claimed = leases.claim(create(1, fields, NOW), 'ci', { secret: 'a', ttlMs: TTL });
  const done = leases.complete(claimed, 'a', { result: 'one' });
  expect(leases.complete(done, 'a', { result: 'one' })).toBe(done);
  expect(() => leases.complete(done, 'a', { result: 'another' })).toThrow('not current');
});

test('a creator that asked for the ending is told once, also of a task that was moved or done in task files', () => {
  const told = (fields, keeper?) => {
    const task = create(1, { queue: 'tasks', maxAttempts: 1, createdBy: 'codex', ...fields }, NOW);
    const claimed = leases.claim(task, 'worker', { secret: 's', ttlMs: TTL, keeper });
    return leases.complete(claimed, 's', {}).owed.map(({ to }) => to);
  };
  expect(told({ mailEnding: true, reportTo: 'codex' })).toEqual(['codex']);
  expect(told({ mailEnding: true, reportTo: 'codex' }, 'laptop')).toEqual(['codex']);
  expect(told({ mailEnding: true, reportTo: 'mover' })).toEqual(['mover', 'codex']);
  expect(told({ reportTo: 'codex' }, 'laptop')).toEqual([]);
});
