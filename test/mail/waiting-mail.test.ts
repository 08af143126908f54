import { expect, test } from 'vitest';
import { WaitingMail } from '../../src/relay/inbound/waiting-mail.js';

const MIB = 1024 * 1024;

function setUp(settled = []) {
  const clock = { now: 1000 };
  const waiting = new WaitingMail(
    (id) => settled.includes(id),
    () => clock.now,
  );
  /** The sender is the first letter of the id. */
  const add = (id, { previous, source = 'hub', bytes = 1 } = {}) => {
    const copy = { id, from: id[0], previous, source, bytes, memory: bytes, unload: () => (copy.memory = 0) };
    waiting.add(copy);
    return copy;
  };
  return { clock, waiting, add, batch: () => waiting.nextBatch().map(({ id }) => id) };
}

test('a copy waits, unloaded, for its predecessor, and holds up no other sender', () => {
  const { add, batch } = setUp(['b0']);
  expect(add('a2', { previous: 'a1' }).memory).toBe(0);
  add('b1', { previous: 'b0' });
  expect(batch()).toEqual(['b1']);
  add('a1');
  add('a1');
  expect(batch()).toEqual(['b1', 'a1', 'a2']);
});

test('a sender that is being fetched for is passed over, and counts as flowing for ten seconds', () => {
  const { clock, waiting, add, batch } = setUp();
  add('a1');
  waiting.transition('a', { name: 'fetch started' });
  expect([batch(), waiting.nextDueInMs(), waiting.isFlowing]).toEqual([[], undefined, true]);
  clock.now += 10_000;
  waiting.failAllDue();
  expect([waiting.nextDueInMs(), waiting.isFlowing]).toEqual([undefined, false]);
  waiting.transition('a', { name: 'fetch ended' });
  expect([batch(), waiting.nextDueInMs(), waiting.isFlowing]).toEqual([['a1'], 0, true]);
});

test('a sender backs off for longer after each failure, until one of its copies is delivered', () => {
  const { clock, waiting, add, batch } = setUp();
  const [first] = [add('a1'), add('a2')];
  const fail = () => waiting.transition('a', { name: 'failed', cause: 'The disk is full' });
  for (const [index, delayMs] of [100, 200, 400].entries()) {
    expect([fail(), waiting.nextDueInMs(), waiting.isFlowing]).toEqual([index + 1, delayMs, false]);
    clock.now += delayMs - 1;
    expect(batch()).toEqual([]);
    clock.now += 1;
    expect(batch()).toEqual(['a1', 'a2']);
  }
  expect(waiting.blockedReasons()).toMatchObject([{ from: 'a', cause: 'The disk is full' }]);
  waiting.remove(first);
  expect([waiting.blockedReasons(), fail()]).toEqual([[], 1]);
});

test.each(['failed', 'fetch started'])('after "%s", a full queue makes room for the reader', (name) => {
  const { waiting, add } = setUp();
  add('a1', { bytes: 4 * MIB });
  expect(waiting.hasRoom).toBe(false);
  waiting.transition('a', { name });
  expect(waiting.hasRoom).toBe(true);
});

test("withdrawing the hub's mail drops held copies too, and leaves local mail", () => {
  const { waiting, add, batch } = setUp();
  add('a1');
  add('b2', { previous: 'b1' });
  add('c1', { source: 'local' });
  waiting.withdraw('hub');
  expect([batch(), waiting.has('a1'), waiting.has('b2')]).toEqual([['c1'], false, false]);
});
