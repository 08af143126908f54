import { describe, expect, test } from 'vitest';
import { stateOf, transition } from '../../src/relay/pools/task-state.js';

const TAKE_BY = 1000;
const claimed = { id: 1, lease: 'l', subject: 's', fence: 1, group: 'g', round: 0, informed: ['tasks'] };
const result = { replyId: 'r1', text: 'done', failed: false };
const replied = { type: 'result', result };
const refused = (isInInbox) => ({ type: 'refused', feedback: 'no tests', retryText: 'done', isInInbox });
const [moved, withdraw, keep] = ['moved', 'withdraw', 'keep'].map((type) => ({ type }));

/** The record as a relay reads it back from the journal. */
const after = (...events) => JSON.parse(JSON.stringify(events.reduce(transition, claimed)));
const stateAt = (now, held, { copy, isServing = true } = {}) =>
  stateOf(held, { copy: copy && { state: copy, reason: 'too large' }, isServing, takeBy: TAKE_BY }, now);

describe('the state of a pooled task', () => {
  test.each([undefined, 'delivered'])(
    'with a copy that is %s, it is offered until its time is up',
    (copy) => {
      expect(stateAt(TAKE_BY - 1, claimed, { copy })).toEqual({ is: 'offered', msLeft: 1 });
      expect(stateAt(TAKE_BY, claimed, { copy })).toEqual({ is: 'overdue' });
    },
  );

  test.each([
    [{ copy: 'taken' }, { is: 'taken' }],
    [{ copy: 'done' }, { is: 'moved' }],
    [{ copy: 'failed' }, { is: 'undeliverable', reason: 'too large' }],
    [{ copy: 'done', isServing: false }, { is: 'moved' }],
    [{ copy: 'taken', isServing: false }, { is: 'abandoned' }],
    [{ copy: 'failed', isServing: false }, { is: 'abandoned' }],
  ])('%j makes it %j, however late it is', (facts, state) => {
    expect(stateAt(2 * TAKE_BY, claimed, facts)).toEqual(state);
  });

  test('a step in the journal is resumed, whatever has happened since', () => {
    const facts = { copy: 'done', isServing: false };
    expect(stateAt(TAKE_BY, { ...claimed, finishing: result }, facts)).toEqual({ is: 'finishing', result });
    expect(stateAt(TAKE_BY, { ...claimed, leaving: true }, facts)).toEqual({ is: 'withdrawing' });
  });
});

describe('the transitions of a pooled task', () => {
  test('a reply or a move is stored as its result', () => {
    expect(after(replied)).toEqual({ ...claimed, finishing: result });
    expect(after(moved)).toEqual({ ...claimed, finishing: { text: '', failed: false } });
  });

  test.each([replied, moved, withdraw])('after $type, a further result changes nothing', (first) => {
    const held = after(first);
    for (const late of [replied, moved]) expect(transition(held, late)).toBe(held);
  });

  test('a refused reply leaves the task taken, and a move then submits the same text', () => {
    const held = after(replied, refused(true));
    expect(held).toEqual({ ...claimed, refusedText: 'done', hasReplied: true });
    expect(stateAt(TAKE_BY, held, { copy: 'delivered' })).toEqual({ is: 'taken' });
    expect(transition(held, moved).finishing).toEqual({ text: 'done', failed: false });
  });

  test.each([replied, moved])('a refused $type whose file has left the inbox is offered anew', (event) => {
    const held = after(event, refused(false));
    expect([held.round, stateAt(0, held).is]).toEqual([1, 'offered']);
  });

  test('the hundredth refusal fails the task', () => {
    const refusals = (count) =>
      Array(count)
        .fill([moved, refused(false)])
        .flat();
    expect(after(...refusals(99)).finishing).toBeUndefined();
    expect(after(...refusals(100)).finishing).toEqual({ failed: true, text: 'no tests' });
  });

  test('a withdrawal drops a result, and can be undone', () => {
    expect(after(replied, withdraw)).toEqual({ ...claimed, leaving: true });
    expect(after(withdraw, keep)).toEqual(claimed);
  });
});
