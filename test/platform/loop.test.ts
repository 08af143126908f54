import { expect, test, vi } from 'vitest';
import { loggerOn } from '../../src/core/monitoring/logger.js';
import { Loop } from '../../src/platform/async/loop.js';

/** Lets the loop do all that needs no timer. */
async function settle() {
  for (let turn = 0; turn < 10; turn++) await new Promise(setImmediate);
}

function loopOf(work, { everyMs = undefined, fields = { team: 'red' } } = {}) {
  const timers = new Set();
  const clock = {
    nowMs: 0,
    now: () => clock.nowMs,
    after(ms, call) {
      const timer = { ms, call };
      timers.add(timer);
      return () => timers.delete(timer);
    },
    pending: () => [...timers].map(({ ms }) => ms),
    async fire() {
      const [timer] = timers;
      timers.delete(timer);
      clock.nowMs += timer.ms;
      timer.call();
      await settle();
    },
  };
  const sink = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn(), child: () => sink };
  const [log, run] = [loggerOn(sink).child(fields), vi.fn(work)];
  return { loop: new Loop({ job: 'scan', log, run, everyMs, clock }), run, clock, sink, log };
}

function heldWork() {
  const held = { work: () => new Promise((resolve) => (held.finish = resolve)) };
  return held;
}

test('it runs only once woken, and wakes that come together make one run', async () => {
  const { loop, run, clock } = loopOf(async () => undefined);
  await settle();
  expect(run).not.toHaveBeenCalled();
  loop.wake();
  loop.wake();
  await settle();
  expect(run).toHaveBeenCalledTimes(1);
  expect(clock.pending()).toEqual([]);
});

test('wakes during a run make one more run after it, which runNow waits for', async () => {
  const held = heldWork();
  const { loop, run } = loopOf(held.work);
  const ended = vi.fn();
  loop.wake();
  await settle();
  loop.wake();
  loop.runNow().then(ended);
  await settle();
  expect(run).toHaveBeenCalledTimes(1);
  held.finish();
  await settle();
  expect(ended).not.toHaveBeenCalled();
  held.finish();
  await settle();
  expect(ended).toHaveBeenCalled();
  expect(run).toHaveBeenCalledTimes(2);
});

test('the next run comes after the sooner of its period and the pause that a run asks for', async () => {
  const pauses = [0, 30, 5000];
  const { loop, run, clock } = loopOf(async () => pauses.shift(), { everyMs: 1000 });
  await loop.runNow();
  expect(run).toHaveBeenCalledTimes(2);
  expect(clock.pending()).toEqual([30]);
  await loop.runNow();
  expect(clock.pending()).toEqual([1000]);
  await clock.fire();
  expect(run).toHaveBeenCalledTimes(4);
});

test('a failing run is retried ever later, logged once, and is a problem until it succeeds', async () => {
  const { loop, run, clock, sink, log } = loopOf(() => Promise.reject(new Error('no disk')));
  await loop.runNow();
  for (const pauseMs of [100, 200, 400, 800, 1600, 2000]) {
    expect(clock.pending()).toEqual([pauseMs]);
    await clock.fire();
  }
  expect(sink.warn).toHaveBeenCalledTimes(1);
  expect(log.problems.ofTeam()).toMatchObject([
    { code: 'job_failing', text: 'Cannot scan: no disk', since: new Date(0).toISOString() },
  ]);
  run.mockResolvedValueOnce(undefined);
  await clock.fire();
  expect(log.problems.ofTeam()).toEqual([]);
  await loop.runNow();
  expect(clock.pending()).toEqual([100]);
});

test('a problem that every team sees does not quote its error', async () => {
  const { loop, log } = loopOf(() => Promise.reject(new Error('team red is broken')), { fields: {} });
  await loop.runNow();
  expect(log.problems.ofTeam()).toMatchObject([{ text: 'Cannot scan: its log has the cause' }]);
});

test('stop waits for the run in progress, and nothing runs after it', async () => {
  const held = heldWork();
  const { loop, run, clock } = loopOf(held.work, { everyMs: 1000 });
  const stopped = vi.fn();
  loop.wake();
  await settle();
  loop.stop().then(stopped);
  await settle();
  expect(stopped).not.toHaveBeenCalled();
  held.finish();
  await settle();
  await loop.runNow();
  expect(stopped).toHaveBeenCalled();
  expect(run).toHaveBeenCalledTimes(1);
  expect(clock.pending()).toEqual([]);
});

test('stop cancels a retry and withdraws the problem', async () => {
  const { loop, clock, log } = loopOf(() => Promise.reject(new Error('no disk')));
  await loop.runNow();
  await loop.stop();
  expect(clock.pending()).toEqual([]);
  expect(log.problems.ofTeam()).toEqual([]);
});
