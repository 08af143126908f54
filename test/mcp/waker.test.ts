import { EventEmitter } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { wakeSettingsSchema } from '../../dist/config/wake-settings.js';
import { Waker } from '../../dist/mcp/waker.js';
import { BLOCKERS } from '../../dist/tmux/blockers.js';
import { silentLog, StandInSession } from './stand-in-session.js';

const pass = (seconds = 0.01) => vi.advanceTimersByTimeAsync(seconds * 1000);

function startWaker(fields = {}) {
  vi.useFakeTimers();
  const session = Object.assign(new StandInSession(), fields);
  const [mail, paused, log] = [[], new Set(), silentLog()];
  const mailbox = Object.assign(new EventEmitter(), { unread: () => [...mail] });
  const pane = {
    typed: 0,
    blocker: undefined,
    async nudge() {
      if (pane.blocker) return pane.blocker;
      pane.typed++;
      session.become('working');
    },
  };
  const pausedAmong = async (some) => new Set(some.map(({ id }) => id).filter((id) => paused.has(id)));
  const settings = wakeSettingsSchema.parse({});
  const waker = new Waker({ agent: 'bob', session, mailbox, pausedAmong, pane, settings, log });
  waker.start();
  onTestFinished(async () => {
    await Promise.all([waker.stop(), pass()]);
    vi.useRealTimers();
  });
  return {
    ...{ session, pane, paused },
    problems: () => log.problems.ofTeam().map(({ code }) => code),
    arrive(id) {
      mail.push({ id, from: 'alice' });
      mailbox.emit('change');
      return pass();
    },
    endTurn({ hasRead }) {
      if (hasRead) mail.length = 0;
      session.become('idle');
      return pass();
    },
  };
}

test('an idle session is nudged once for a burst of mail, and reminded with growing pauses', async () => {
  const { session, arrive, endTurn } = startWaker({ onWake() {} });
  await arrive('a');
  await arrive('b');
  expect(session.wakes).toHaveLength(1);
  session.onWake = () => session.become('working');
  session.become('working');
  await pass();
  await endTurn({ hasRead: false });
  expect(session.wakes).toEqual([
    expect.stringContaining('1 message'),
    expect.stringContaining('2 messages'),
  ]);
  for (const [index, seconds] of [30, 60, 120].entries()) {
    await endTurn({ hasRead: false });
    await pass(seconds - 1);
    expect(session.wakes).toHaveLength(2 + index);
    await pass(1);
    expect(session.wakes).toHaveLength(3 + index);
  }
  await endTurn({ hasRead: true });
  await pass(3600);
  expect(session.wakes).toHaveLength(5);
});

test.each(['working', 'waiting', 'gone'])(
  'a session that is %s is left alone until it is idle',
  async (state) => {
    const { session, pane, arrive, endTurn, problems } = startWaker({ state, ownsPane: true });
    await arrive('a');
    await pass(3600);
    expect([session.wakes.length, pane.typed, problems()]).toEqual([0, 0, []]);
    await endTurn({ hasRead: false });
    expect([session.wakes.length, pane.typed]).toEqual([1, 0]);
  },
);

test('mail of a paused thread wakes nobody until that is resumed', async () => {
  const { session, paused, arrive } = startWaker();
  paused.add('a');
  await arrive('a');
  await pass(100);
  expect(session.wakes).toEqual([]);
  paused.clear();
  await pass(2);
  expect(session.wakes).toHaveLength(1);
});

test.each([
  ['throws', () => expect.fail('refused')],
  ['has no effect', () => undefined],
])('a wake that %s falls back to the pane, and is a problem until it works again', async (_, onWake) => {
  const { session, pane, arrive, endTurn, problems } = startWaker({ ownsPane: true, onWake });
  await arrive('a');
  await pass(13);
  await endTurn({ hasRead: true });
  expect([session.wakes.length, pane.typed, problems()]).toEqual([1, 1, ['wake_failing']]);
  session.onWake = () => session.become('working');
  await arrive('b');
  expect([session.wakes.length, pane.typed, problems()]).toEqual([2, 1, []]);
});

test('a pane that stays blocked is a problem, until it is typed into', async () => {
  const { pane, arrive, problems } = startWaker({ state: undefined, ownsPane: true });
  pane.blocker = BLOCKERS.draft;
  await arrive('a');
  await pass(50);
  expect(problems()).toEqual([]);
  await pass(20);
  expect(problems()).toEqual(['cannot_wake']);
  pane.blocker = undefined;
  await pass(2);
  expect([pane.typed, problems()]).toEqual([1, []]);
});

test("a pane that is not the session's own is never typed into, which is a problem while mail waits", async () => {
  const { pane, arrive, endTurn, problems } = startWaker({ wake: undefined });
  await arrive('a');
  expect([pane.typed, problems()]).toEqual([0, ['cannot_wake']]);
  await endTurn({ hasRead: true });
  expect(problems()).toEqual([]);
});
